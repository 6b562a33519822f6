// What the rules know of a program.
import { microBatchSize } from "../../../compiler/cost/estimate.js";
import { numberedSteps } from "../../../compiler/cost/flow.js";
import type { Report } from "../../../compiler/cost/report.js";
import { sum } from "../../../ir/base/shape.js";
import { isSequential } from "../../../ir/graph/traits.js";
import type { Program } from "../../../ir/program/program.js";
import { opKey } from "../queries.js";
import type { Details, Totals } from "../types.js";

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
