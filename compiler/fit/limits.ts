// Finds the loosest limits under which a graph fits its tiles. Limits cost cycles, so they start loose.
// While the mapped graph overflows a tile or its code region, they tighten where it does and by what it
// lacks, and the graph is mapped again. Whatever the new limits do not touch is only looked up.

import type { ResolvedOptions } from "../../ir/program/options.js";
import type { Allocation } from "../../ir/program/program.js";
import { type Target, targetNamed } from "../../ir/program/target.js";
import { CYCLES_PER_CODE_BYTE } from "../cost/exchange-cost.js";
import type { TileNeeds } from "../cost/mapped-memory.js";
import { LEAST_TEMPORARY_SHARE, type Limits } from "../mapped/limits.js";
import { hashOf } from "../mapped/memo.js";

const MOST_ROUNDS = 7;
/** An attempt is allocated if it leaves this share of the bytes that gaps are expected to take. */
const NEAR_MISS = 0.3;
/** A round must remove this share of the overflow. After two that do not, the search gives up. */
const LEAST_PROGRESS = 0.1;
/** Until they have been measured: the shares of a tile that code and vertex state take, and that the allocator leaves in gaps. */
const FIRST_SHARES = { overhead: 0.04, gaps: 0.02 } as const;
/** A mapped graph's exchange code is that of an average tile. The fullest has about this much more. */
const UNEVEN_CODE = 1.06;
/** An op's limit leaves this share of a tile for the code that its leaner plan will add. */
const MARGIN_SHARE = 1 / 256;
/** An op that overflows under a limit of its own keeps at most this share of it. */
const SECOND_CUT = 0.9;
/** A large op's cycles hardly depend on its limit, so one that overflows is cut well at once. */
const LARGE_OP = { share: 1 / 3, cut: 2 / 3 } as const;
/** The prices of code, in steps: while memory is plentiful, when it is short, and when code overflows its own region. */
export const CODE_PRICES = [1, 4, 16].map((times) => times * CYCLES_PER_CODE_BYTE);
/** The price rises until code is expected to fill no more than this share of its region. */
const MOST_CROWDING = 0.97;
/** Each step leaves about this share of the code. */
const CODE_LEFT = 0.75;

export function looseLimits({ target, ipus }: ResolvedOptions, trials: boolean): Limits {
  const { tileBytes } = targetNamed(target);
  const variableBytes = new Array<number>(ipus).fill((1 - FIRST_SHARES.overhead) * tileBytes);
  return {
    variableBytes,
    tensorBytes: variableBytes,
    temporaryBytes: variableBytes.map(() => new Map()),
    gapBytes: FIRST_SHARES.gaps * tileBytes,
    cyclesPerCodeByte: CYCLES_PER_CODE_BYTE,
    tight: false,
    trials,
  };
}

/** For each IPU, the bytes by which its fullest tile or its code overflows. */
export function overflowsOf(
  needs: readonly TileNeeds[],
  target: Target,
  gapBytes: number,
  extraCodeBytes = 0,
): number[] {
  return needs.map(({ bytes, codeBytes }) =>
    Math.max(
      bytes + gapBytes - target.tileBytes,
      UNEVEN_CODE * codeBytes + extraCodeBytes + gapBytes / 4 - target.interleavedStart,
    ),
  );
}

/** Addresses and, for each IPU, the most code that a tile really has. */
export type Allocated = Allocation & { readonly codeBytes?: readonly number[] };

export interface Attempt {
  readonly needs: readonly TileNeeds[];
  /** For each IPU, what a tile would need if every tensor of the graph were spread evenly. */
  readonly evenBytes: readonly number[];
  /** No limits can help: the graph's own tensors are too large. */
  readonly hopeless: boolean;
}

/** How many steps the price of code should rise. */
function codeSteps({ needs }: Attempt, limits: Limits, target: Target): number {
  const crowding =
    Math.max(...needs.map(({ codeBytes }) => UNEVEN_CODE * codeBytes)) / target.interleavedStart;
  if (crowding > MOST_CROWDING) return Math.ceil(Math.log(crowding / MOST_CROWDING) / -Math.log(CODE_LEFT));
  // Code that takes as much of a full tile as an op's temporaries do is worth more cycles too.
  const competes = needs.some(({ bytes, overheadBytes, peaks }) =>
    peaks.some(
      (peak) =>
        peak.bytes === bytes &&
        bytes + limits.gapBytes > target.tileBytes &&
        2 * overheadBytes > peak.ownBytes,
    ),
  );
  return Number(competes && limits.cyclesPerCodeByte === CODE_PRICES[0]);
}

/** What an op does not make itself hardly depends on its plan, so the rest of the tile is what its temporaries may take. */
function tightened(limits: Limits, attempt: Attempt, target: Target): Limits {
  const step = CODE_PRICES.indexOf(limits.cyclesPerCodeByte) + codeSteps(attempt, limits, target);
  const cyclesPerCodeByte = CODE_PRICES[Math.min(step, CODE_PRICES.length - 1)];
  const temporaryBytes = limits.temporaryBytes.map((own) => new Map(own));
  const least = LEAST_TEMPORARY_SHARE * target.tileBytes;
  const tensorBytes = attempt.needs.map(({ peaks, overheadBytes, codeBytes }, ipu) => {
    // Code beyond its region has to go anyway, so nothing else need make room for it.
    const room =
      target.tileBytes - limits.gapBytes + Math.max(0, UNEVEN_CODE * codeBytes - target.interleavedStart);
    /** The overflow that the ops at which it happens cannot mend by themselves. */
    let left = 0;
    for (const { bytes, ownBytes, structure } of peaks) {
      if (structure === undefined) {
        left = Math.max(left, bytes - room - limits.gapBytes / 2);
        continue;
      }
      const before = limits.temporaryBytes[ipu].get(structure) ?? Infinity;
      const spare = room - bytes - MARGIN_SHARE * target.tileBytes;
      const wanted = Math.min(
        Math.min(ownBytes, before) + spare,
        bytes > room ? SECOND_CUT * before : Infinity,
        bytes > room && ownBytes > LARGE_OP.share * target.tileBytes ? LARGE_OP.cut * ownBytes : Infinity,
      );
      if (before < Infinity && bytes <= room) continue;
      temporaryBytes[ipu].set(
        structure,
        Math.min(Math.max(least, wanted), temporaryBytes[ipu].get(structure) ?? Infinity),
      );
      if (bytes > room) left = Math.max(left, least - wanted);
    }
    // Slices would only cost cycles on an IPU that fits.
    if (attempt.needs[ipu].bytes <= room + limits.gapBytes / 2) return limits.tensorBytes[ipu];
    const allowed = Math.min(limits.tensorBytes[ipu], Math.floor(room - overheadBytes));
    // Slices cost the most cycles, so a higher price of code has its chance first.
    return left > 0 && cyclesPerCodeByte === limits.cyclesPerCodeByte
      ? Math.min(allowed, attempt.evenBytes[ipu] - left)
      : allowed;
  });
  return { ...limits, tensorBytes, temporaryBytes, cyclesPerCodeByte, tight: true };
}

/** Learns from addresses that did not fit. Code that overflows its region must be shared, and leaner ops would only add to it. */
function corrected(limits: Limits, { needs }: Attempt, allocated: Allocated, target: Target): Limits {
  const margin = MARGIN_SHARE * target.tileBytes;
  const expected = overflowsOf(needs, target, limits.gapBytes);
  let { gapBytes, extraCodeBytes = 0 } = limits;
  for (const [ipu, tiles] of allocated.tileBytes.entries()) {
    const [overflow, code] = [Math.max(...tiles) - target.tileBytes, allocated.codeBytes?.[ipu] ?? 0];
    if (code > target.interleavedStart)
      extraCodeBytes = Math.max(extraCodeBytes, code - UNEVEN_CODE * needs[ipu].codeBytes + margin);
    if (overflow > (code > target.interleavedStart ? code - target.interleavedStart + margin : 0)) {
      const surprise = Math.min(Math.max(0, overflow - expected[ipu]) + margin, target.tileBytes / 8);
      gapBytes = Math.max(gapBytes, limits.gapBytes + surprise);
    }
  }
  return { ...limits, gapBytes, extraCodeBytes };
}

/**
 * The first attempt that fits or, if none does, the one that comes nearest. `allocate` is asked about an attempt
 * that should fit. It may answer with its addresses, which show the gaps, or with nothing if it trusts the attempt.
 */
export async function searchLimits<A extends Attempt>(
  first: Limits,
  target: Target,
  attempt: (limits: Limits) => Promise<A>,
  allocate: (attempt: A) => Promise<Allocated | undefined>,
): Promise<A> {
  let limits = first;
  let best: { attempt: A; overflow: number } | undefined;
  let previous: A | undefined;
  for (let round = 0, setbacks = 0; round < MOST_ROUNDS && setbacks < 2; round++) {
    const last = await attempt(limits);
    let overflow = Math.max(...overflowsOf(last.needs, target, limits.gapBytes)) - limits.gapBytes;
    const isSame = previous !== undefined && hashOf(previous.needs) === hashOf(last.needs);
    // Addresses take about as long as another round, so a near miss is worth trying.
    if (
      !isSame &&
      last.needs.every(
        ({ bytes, codeBytes }) =>
          bytes + NEAR_MISS * limits.gapBytes <= target.tileBytes && codeBytes <= target.interleavedStart,
      )
    ) {
      const allocation = await allocate(last);
      if (!allocation || allocation.fits) return last;
      limits = corrected(limits, last, allocation, target);
      overflow = Math.max(...allocation.tileBytes.map((tiles) => Math.max(...tiles))) - target.tileBytes;
    } else if (best && overflow > Math.max(0, best.overflow - LEAST_PROGRESS * Math.abs(best.overflow)))
      setbacks++;
    if (limits.spare) {
      // There was less memory to spare than it seemed. If spending it may be the cause, the search starts afresh.
      const mayBeCause = overflow <= limits.spare.bytes && !last.hopeless;
      limits = { ...limits, spare: undefined, cyclesPerCodeByte: CODE_PRICES[0] };
      if (mayBeCause) return searchLimits(limits, target, attempt, allocate);
    }
    if (!best || overflow < best.overflow) best = { attempt: last, overflow };
    if (last.hopeless || (isSame && setbacks)) break;
    previous = last;
    limits = tightened(limits, last, target);
  }
  return best?.attempt as A;
}
