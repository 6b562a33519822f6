// Times two contenders against each other, and checks that they agree.
import { setTimeout as sleep } from "node:timers/promises";
import type { Contender } from "./contenders.js";

export interface Result {
  readonly work: string;
  readonly ms: number;
  readonly against?: { readonly name: string; readonly ms: number };
  readonly note: string;
}

export type Row = () => Promise<Result>;

export const ONNXRUNTIME = "onnxruntime-web";
export const ROUNDS = 3;
export const ROUND_MS = 700;
export const WARM_UP_MS = 1000;

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

export async function timesOf(work: () => Promise<unknown>, leastMs: number): Promise<number[]> {
  const times: number[] = [];
  for (const end = performance.now() + leastMs; times.length < 2 || performance.now() < end; ) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return times;
}

/** The greatest difference, as a share of the greatest expected size. */
function differenceOf(actual: ArrayLike<number>, expected: ArrayLike<number>): number {
  let [difference, size] = [actual.length === expected.length ? 0 : Number.NaN, Number.MIN_VALUE];
  for (let i = 0; i < expected.length; i++) {
    difference = Math.max(difference, Math.abs(actual[i] - expected[i]));
    size = Math.max(size, Math.abs(expected[i]));
  }
  return difference / size;
}

/** Throws unless the two agree, and gives a note for the table. */
export function agreement(
  work: string,
  pairs: readonly (readonly ArrayLike<number>[])[],
  tolerance: number,
): string {
  const difference = Math.max(...pairs.map(([ours, theirs]) => differenceOf(ours, theirs)));
  if (!(difference <= tolerance)) throw new Error(`${work}: the two sides' outputs differ by ${difference}`);
  return difference ? `outputs within ${difference.toExponential(0)}` : "the same outputs";
}

/** Median times. The two take turns, so that a noisy spell of the machine's falls on both. */
export async function race(
  work: string,
  ours: Contender,
  name: string,
  theirs: Contender,
  tolerance: number,
): Promise<Result> {
  const pairs: ArrayLike<number>[][] = [];
  for (let run = 0; run < 3; run++) pairs.push([await ours(), await theirs()]);
  const note = agreement(work, pairs, tolerance);
  const times: number[][] = [[], []];
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [i, contender] of [ours, theirs].entries()) {
      // The other's threads may spin for a while.
      await sleep(100);
      const taken = await timesOf(contender, round ? ROUND_MS : WARM_UP_MS);
      if (round) times[i].push(...taken);
    }
  }
  return { work, ms: median(times[0]), against: { name, ms: median(times[1]) }, note };
}
