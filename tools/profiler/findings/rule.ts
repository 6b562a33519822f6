// What a rule gives, and the thresholds and phrases that rules share.
import { sum } from "../../../ir/base/shape.js";
import { showCount } from "../../../ir/base/table.js";
import type { CompileOptions } from "../../../ir/program/options.js";
import type { Finding, ListedOps, Total } from "../types.js";
import type { Facts } from "./facts.js";

/** A change of options that may help. Compiling with it tells whether it does. */
export interface Trial {
  readonly options: CompileOptions;
  readonly goal: "speed" | "memory";
  /** What else it changes. */
  readonly caveat?: string;
}

/** A finding before its trials are put into words. With no `advice`, it stands only if a trial gains. */
export interface Draft extends Omit<Finding, "ops" | "listed" | "suggestions"> {
  readonly ops?: readonly number[];
  readonly listed?: readonly ListedOps[];
  /** Lines that are known to help. */
  readonly remedies?: readonly string[];
  readonly trials?: readonly Trial[];
}

export type Rule = (facts: Facts) => Draft[];

/** Less of the run than this is not worth a reader's time. */
export const NOTABLE = 0.03;
export const LARGE = 0.15;
export const LISTED = 3;
export const ROUNDS_DIFFERENTLY = "it rounds differently, so check the outputs";

/** Lengthens the innermost loop of a run. */
export function moreMicroBatches(training: boolean, count: number): Trial {
  return {
    options: training ? { gradientAccumulation: count } : { deviceIterations: count },
    goal: "speed",
    caveat: `${training ? "an update" : "a run"} then takes ${count} micro batches`,
  };
}

export function plural(count: number, noun: string): string {
  return `${showCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function showOps({ ops }: Facts, { name, kind, count, ops: [first] }: Total): string {
  const notes = [ops[first].source, count > 1 && `${count} times`].filter(Boolean).join(", ");
  return `${kind === name ? kind : `${kind} “${name}”`}${notes && ` (${notes})`}`;
}

/** The repeated ops that have most of something, which each op has `cyclesOf`. */
export function opsRankedBy({ totals }: Facts, cyclesOf: (op: number) => number): ListedOps[] {
  return totals.ops
    .map(({ name, kind, ops }) => ({ name, kind, ops, cycles: Math.round(sum(ops.map(cyclesOf))) }))
    .filter(({ cycles }) => cycles > 0)
    .sort((a, b) => b.cycles - a.cycles);
}
