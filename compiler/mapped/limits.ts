/** The constraints and prices that one mapping is made under. They start loose, and tighten while a tile overflows. */
export interface Limits {
  /** For each IPU, the bytes of a tile that variables may take: what code, vertex state and gaps are expected to leave. */
  readonly variableBytes: readonly number[];
  /** For each IPU, the bytes of those that the graph's tensors may take if they were spread evenly. Chains are sliced to keep within it. */
  readonly tensorBytes: readonly number[];
  /** The most that an op's temporaries may take on a tile, for the ops at which one overflowed. By IPU and then by structure, so that repeated layers stay alike. */
  readonly temporaryBytes: readonly ReadonlyMap<number, number>[];
  /** The bytes of a tile that are kept free for the gaps which the allocator leaves. */
  readonly gapBytes: number;
  /** The bytes by which the code of the fullest tile has turned out to exceed what was expected of it. */
  readonly extraCodeBytes?: number;
  /** What the search would pay, in cycles, to save a byte of code on a tile. */
  readonly cyclesPerCodeByte: number;
  /** Set if memory is plentiful: the bytes of a tile that may keep multicast copies of weights, in all, for a product and for any other op. */
  readonly spare?: { readonly bytes: number; readonly bytesPerMac: number; readonly bytesPerOperand: number };
  /** Memory is short: slices prefer loops, and repeated regions are given the same tiles, so that they can share code. */
  readonly tight: boolean;
  /** Without trials, each rule's first candidate stands. That is quicker, and nearly always as small. */
  readonly trials: boolean;
}

/** With less of a tile than this for its temporaries, an op's slices cost more than they save. */
export const LEAST_TEMPORARY_SHARE = 0.04;
