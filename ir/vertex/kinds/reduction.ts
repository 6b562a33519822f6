// The loops of a nest's reduction: which are written out, and how workers share their terms.
import type { DType } from "../../base/dtype.js";
import { type Combiner, identityOf } from "../../base/scalar-ops.js";
import { ceilDiv, product, range, roundUp } from "../../base/shape.js";
import { apply, constant, int, plus, times } from "../build.js";
import { computeType, type Expr } from "../ir.js";
import { type Binder, mostOf, type PerVertex, VECTOR_BYTES } from "./bound.js";

export interface Reduction {
  readonly fn: Combiner;
  readonly dtype: DType;
  /** Terms and their sums may be rounded to f16 on the way. */
  readonly inHalves?: boolean;
  /** Outermost first. */
  readonly counts: readonly PerVertex[];
  /** Neighbours in memory are terms of one result, so vectors run along the last loop. */
  readonly runsAlongTerms: boolean;
  /** Which of `count` slices of the terms this iteration takes. */
  readonly share?: { readonly index: Expr; readonly count: number };
  /** The size of a term's code. */
  readonly operations: number;
  termAt(counters: readonly Expr[]): Expr;
}

/** A loop over a small window costs more to enter than to run, so it is written out, within these bounds on its code. */
const MOST_UNROLLED = { terms: 15, operations: 54 } as const;

/** How many terms of this size are written out. */
const mostUnrolled = (operations: number): number =>
  Math.min(MOST_UNROLLED.terms, Math.floor(MOST_UNROLLED.operations / operations));

/** The last loop is a grain of the matrix unit. The emitters write out its vectors, if they can see its length. */
function endsInGrain({ counts, runsAlongTerms, operations }: Reduction): boolean {
  const row = counts[counts.length - 1];
  return (
    runsAlongTerms && counts.length > 1 && (row === 8 || row === 16) && operations <= MOST_UNROLLED.terms
  );
}

/** For each loop, how many of its terms are written out in one trip. */
function unrollingOf(reduction: Reduction): number[] {
  const { counts, share, inHalves, runsAlongTerms, operations } = reduction;
  const none = counts.map(() => 1);
  if (share || endsInGrain(reduction)) return none;
  const most = mostUnrolled(operations);
  const isShort = (inner: readonly PerVertex[]): boolean =>
    inner.every((count) => typeof count === "number") && product(inner) <= most;
  const kept = range(counts.length).find((outer) => isShort(counts.slice(outer)));
  if (kept !== undefined) return counts.map((count, i) => (i < kept ? 1 : (count as number)));
  const last = counts[counts.length - 1];
  // Only terms that are written out together can be summed without widening.
  return inHalves && !runsAlongTerms && typeof last === "number"
    ? none.with(-1, range(most, 1).findLast((group) => last % group === 0) ?? 1)
    : none;
}

function sumInHalves(b: Binder, terms: readonly Expr[]): Expr {
  const middle = terms.length >> 1;
  const exact = middle
    ? apply("add", sumInHalves(b, terms.slice(0, middle)), sumInHalves(b, terms.slice(middle)))
    : terms[0];
  return b.let(apply("roundHalf", exact));
}

export function writeReduction(b: Binder, reduction: Reduction): Expr {
  const { fn, dtype, inHalves, counts, runsAlongTerms, share, termAt } = reduction;
  const unrolling = unrollingOf(reduction);
  const isLoop = (i: number): boolean => counts[i] !== unrolling[i];
  const loops = range(counts.length).filter((i) => isLoop(i) || share);
  const steps = unrolling.reduce<number[][]>(
    (outer, count) => outer.flatMap((at) => range(count).map((step) => [...at, step])),
    [[]],
  );
  const trip = (counters: readonly Expr[]): Expr => {
    const starts = unrolling.map((count, i) => times(counters[loops.indexOf(i)] ?? int(0), int(count)));
    const terms = steps.map((at) => termAt(at.map((step, i) => plus(starts[i], int(step)))));
    return inHalves && terms.length > 1
      ? sumInHalves(b, terms)
      : terms.reduce((a, c) => b.let(apply(fn, a, c)));
  };
  const identity = constant(computeType(dtype), identityOf(fn, dtype));
  // The greatest of NaNs is the identity, as it is after a loop.
  if (!loops.length) return fn === "min" || fn === "max" ? apply(fn, identity, trip([])) : trip([]);

  const last = counts.length - 1;
  const trips = loops.map((i) => {
    const count = counts[i];
    if (i === last && endsInGrain(reduction)) return int(count as number);
    return b.value(`terms${i}`, typeof count === "number" ? count / unrolling[i] : count);
  });
  const firsts = loops.map(() => int(0));
  if (share) {
    const lengths = counts.map(mostOf);
    const longest = lengths.indexOf(Math.max(...lengths));
    const multiple = longest === last && runsAlongTerms ? VECTOR_BYTES / 2 : 1;
    const slice = b.value("slice", roundUp(ceilDiv(lengths[longest], share.count), multiple));
    firsts[longest] = times(share.index, slice);
    trips[longest] = apply("min", slice, apply("sub", trips[longest], firsts[longest]));
  }
  const total = b.let(identity);
  b.reduce(total, fn, trips, (counters) => trip(counters.map((counter, i) => plus(firsts[i], counter))));
  return total;
}
