// What the rules know of a program, and the words that they share.
import { microBatchSize } from "../../../compiler/cost/estimate.js";
import { numberedSteps } from "../../../compiler/cost/flow.js";
import type { Report } from "../../../compiler/cost/report.js";
import { sum } from "../../../ir/base/shape.js";
import { showCount } from "../../../ir/base/table.js";
import { isSequential } from "../../../ir/graph/traits.js";
import type { CompileOptions } from "../../../ir/program/options.js";
import type { Program } from "../../../ir/program/program.js";
import { opKey } from "../queries.js";
import type { Details, Finding, ListedOps, Total, Totals } from "../types.js";

export interface Facts extends Report, Details {
  readonly totals: Totals;
  /** Of all ops. On several IPUs, or with IO tiles, this is more than the run takes. */
  readonly opCycles: number;
  /** The shares of the multiply-adds that have f32 operands, and f16 operands with f32 sums. */
  readonly macShares: { readonly f32: number; readonly f32Partials: number };
  /** Of the steps that read f16 tensors on the vector unit, other than to rearrange them. */
  readonly halfVectorCycles: number;
  /** It draws random numbers, as dropout and stochastic rounding do. */
  readonly draws: boolean;
  readonly training: boolean;
  readonly batch: number;
  /** Each run needs the result of the one before, as in decoding tokens, so runs cannot overlap. */
  readonly sequential: boolean;
}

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
export function mostOf({ totals }: Facts, cyclesOf: (op: number) => number): ListedOps[] {
  return totals.ops
    .map(({ name, kind, ops }) => ({ name, kind, ops, cycles: Math.round(sum(ops.map(cyclesOf))) }))
    .filter(({ cycles }) => cycles > 0)
    .sort((a, b) => b.cycles - a.cycles);
}

function halfVectorCycles(program: Program, { steps, variables }: Details): number {
  const cycles = numberedSteps(program).steps.map((step, number) => {
    const { reads, runs, workCycles } = steps[number];
    const onVectorUnit = step.kind === "compute" && step.vertices.every(({ type }) => type.form !== "matmul");
    const readsHalves = reads.some((id) => variables[id].dtype === "f16");
    return onVectorUnit && readsHalves && !program.ops[step.op].rearranges ? runs * workCycles : 0;
  });
  return sum(cycles);
}

export function factsOf(program: Program, report: Report, details: Details, totals: Totals): Facts {
  const products = new Map(program.ops.map((op) => [opKey(op), op.product]));
  const macsWhere = (input: string): number =>
    sum(
      report.ops.map((op) => {
        const work = products.get(opKey(op));
        return work?.input === input && work.partials === "f32" ? op.macs : 0;
      }),
    ) / (sum(report.ops.map(({ macs }) => macs)) || 1);
  return {
    ...report,
    ...details,
    totals,
    opCycles: sum(report.ops.map(({ cycles }) => cycles)) || 1,
    macShares: { f32: macsWhere("f32"), f32Partials: macsWhere("f16") },
    halfVectorCycles: halfVectorCycles(program, details),
    draws: program.graph.states.some(({ role }) => role === "random"),
    training: program.graph.training,
    batch: microBatchSize(program),
    sequential: isSequential(program.graph),
  };
}
