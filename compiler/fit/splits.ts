// The outermost search. It looks for limits under one split over the IPUs and, if nothing fits, asks for
// another split that moves work away from the IPUs that overflowed.
import type { Target } from "../../ir/program/target.js";
import type { Limits } from "../mapped/limits.js";
import { type Allocated, type Attempt, overflowsOf, searchLimits } from "./limits.js";

/** A graph with its stages. */
export interface SplitGraph<A extends Attempt> {
  readonly firstLimits: Limits;
  readonly map: (limits: Limits) => Promise<A>;
  /** Another split, given the bytes by which a tile of each IPU overflowed under this one. */
  recut(overflows: readonly number[]): Promise<SplitGraph<A> | undefined>;
}

/** The first attempt that fits or, if none does, the one that comes nearest. `allocate` is as for `searchLimits`. */
export async function searchSplits<A extends Attempt>(
  first: SplitGraph<A>,
  target: Target,
  allocate: (attempt: A) => Promise<Allocated | undefined>,
): Promise<A> {
  let nearest: { attempt: A; overflow: number } | undefined;
  for (let split: SplitGraph<A> | undefined = first; split; ) {
    let fits = false;
    const attempt: A = await searchLimits(split.firstLimits, target, split.map, async (each) => {
      const allocation = await allocate(each);
      fits = allocation?.fits ?? true;
      return allocation;
    });
    if (fits) return attempt;
    const overflows = overflowsOf(attempt.needs, target, split.firstLimits.gapBytes);
    const overflow = Math.max(...overflows);
    if (!nearest || overflow < nearest.overflow) nearest = { attempt, overflow };
    split = await split.recut(overflows);
  }
  return nearest?.attempt as A;
}
