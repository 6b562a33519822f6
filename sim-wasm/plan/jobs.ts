// The host's view of a program's work. A job is one step's work of one kind, cut into units that
// are independent of each other. It says which blocks each unit touches, and can write the records
// for any of its units once the blocks have addresses.
import { groupBy, picked } from "../../ir/base/columns.js";
import { roundUp } from "../../ir/base/shape.js";
import type { Boxes, PortId } from "../../ir/program/program.js";
import type { MatmulVertex } from "../../ir/vertex/ir.js";
import type { Records } from "./records.js";

/** For each block, a block of another store and a byte in it. */
export interface Alias {
  readonly of: Store;
  readonly blocks: Int32Array;
  readonly offsets: Int32Array;
}

function addressesOf({ of, blocks, offsets }: Alias): Uint32Array {
  const source = of.addresses;
  const addresses = new Uint32Array(blocks.length);
  for (let block = 0; block < blocks.length; block++)
    addresses[block] = source[blocks[block]] + offsets[block];
  return addresses;
}

/** Equal blocks of host memory: a variable's parts, a port's slice, or a matmul's unpacked operand. */
export class Store {
  /** The bytes from one block to the next when they lie side by side. */
  readonly pitch: number;
  /** Set when the blocks are only names for places in another store. */
  alias: Alias | undefined;
  private placed: Uint32Array | undefined;

  constructor(
    readonly blocks: number,
    readonly blockBytes: number,
    /** A "local" value is needed within one segment only. A "slice" is too, but JavaScript touches it. */
    public kind: "local" | "slice" | "lasting",
    /** Checked mode's name for the variable; otherwise 0. */
    readonly tag = 0,
  ) {
    this.pitch = roundUp(blockBytes, 8);
  }

  /** With a gap, so that stores of round sizes do not all start in one set of the host's cache. */
  get bytes(): number {
    return roundUp(this.blocks * this.pitch, 64) + 64;
  }

  get addresses(): Uint32Array {
    if (this.alias && !this.placed) this.placed = addressesOf(this.alias);
    return this.placed as Uint32Array;
  }

  set addresses(addresses: Uint32Array) {
    this.placed = addresses;
  }

  placeAt(start: number): void {
    this.placed = new Uint32Array(this.blocks);
    for (let block = 0; block < this.blocks; block++) this.placed[block] = start + block * this.pitch;
  }
}

/** Unit i works on block `blocks[i]`. */
export interface Operand {
  readonly store: Store;
  readonly blocks: Int32Array;
}

export interface Access extends Operand {
  readonly writes: boolean;
  /** The unit that touches each of `blocks`, where a unit touches several. */
  readonly units?: Int32Array;
}

/** Bytes `start` to `end` of a port's slice, which JavaScript moves before or after the job. */
export interface Staging {
  readonly port: PortId;
  readonly store: Store;
  readonly start: number;
  readonly end: number;
  /** An outward port that leaves gaps, which must keep what other ports have put there. */
  readonly partial: boolean;
}

export interface Job {
  readonly units: number;
  /** Rough nanoseconds for each unit. They decide only how work is shared between threads. */
  readonly cost: number | Float32Array;
  readonly accesses: readonly Access[];
  readonly staging?: Staging;
  /** Set when it makes an operand ready for the matmul kernel: the size of that copy. */
  readonly packedBytes?: number;
  /** It may stop the run, so it must run only where the program says. */
  readonly mayFault?: boolean;
  /** Set when all it does is fill each block of a store with one run of another. */
  readonly copies?: { readonly to: Store; readonly alias: Alias };
  /** Set when it reads `from` by boxes, and nothing else. `thinned` reads a store of every `step`th element instead. */
  readonly reads?: { readonly from: Store; readonly boxes: Boxes; thinned(from: Store, step: number): Job };
  /** Whether it only reads a store, and only at multiples of `step`. */
  readsEvery?(step: number, store: Store): boolean;
  /** Set for a matmul, whose real jobs depend on what is read of its result. */
  readonly matmul?: { readonly type: MatmulVertex; readonly operands: readonly Operand[] };
  /** `units` ascend. */
  write(records: Records, units: Int32Array): void;
}

/** The first position of each value. */
export function firstOfEach(values: Int32Array, limit: number): Int32Array {
  const seen = new Uint8Array(limit);
  const positions: number[] = [];
  for (let i = 0; i < values.length; i++) if (!seen[values[i]] && ++seen[values[i]]) positions.push(i);
  return new Int32Array(positions);
}

/** The words that start a record, and the cost of each unit in it. */
export interface Variant {
  readonly words: readonly number[];
  readonly cost: number;
}

function writeList(
  records: Records,
  kind: number,
  { words }: Variant,
  operands: readonly Operand[],
  units: Int32Array,
): void {
  records.open(kind);
  records.addAll(words);
  const first = records.claim(units.length * operands.length);
  for (let edge = 0; edge < operands.length; edge++) {
    const { store, blocks } = operands[edge];
    const { addresses } = store;
    for (let i = 0, at = first + edge; i < units.length; i++, at += operands.length)
      records.words[at] = addresses[blocks[units[i]]];
  }
  records.close();
}

/**
 * A job whose records are a variant's words and then some units' addresses. It writes its last operand.
 * `variantOf` gives each unit's variant, if there are several.
 */
export function listJob(
  kind: number,
  variants: readonly Variant[],
  operands: readonly Operand[],
  variantOf?: Int32Array,
): Job {
  const choices = variants.length > 1 ? variantOf : undefined;
  return {
    units: operands[0].blocks.length,
    cost: choices ? new Float32Array(choices).map((variant) => variants[variant].cost) : variants[0].cost,
    accesses: operands.map(({ store, blocks }, i) => ({ store, blocks, writes: i === operands.length - 1 })),
    write(records, units) {
      if (!choices) return writeList(records, kind, variants[0], operands, units);
      const { order, starts } = groupBy(picked(choices, units), variants.length);
      const sorted = picked(units, order);
      for (let i = 0; i < variants.length; i++)
        if (starts[i] < starts[i + 1])
          writeList(records, kind, variants[i], operands, sorted.subarray(starts[i], starts[i + 1]));
    },
  };
}
