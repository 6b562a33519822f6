// What a whole run returns, under each output mode.

import type { TensorType } from "../../ir/base/shape.js";
import { batchedShape } from "../../ir/base/shape.js";
import { entryBodies } from "../../ir/graph/entry-points.js";
import type { Graph, OutputMode } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { outputDType } from "../passes/output-sums.js";

/** How many micro batches of one replica a run returns. */
export function transfersOf(
  mode: OutputMode,
  { deviceIterations, gradientAccumulation }: ResolvedOptions,
): number {
  if (mode === "final" || mode === "sum") return 1;
  return (deviceIterations / (mode === "all" ? 1 : mode.every)) * gradientAccumulation;
}

/** The outputs of a whole run: micro batches follow one another along axis 0. */
export function runOutputs(graph: Graph, options: ResolvedOptions): Record<string, TensorType> {
  const modes = new Map(
    entryBodies(graph)
      .flatMap(({ nodes }) => nodes)
      .flatMap(({ op }) => (op.kind === "output" ? [[op.name, op.mode] as const] : [])),
  );
  return Object.fromEntries(
    Object.entries(graph.outputs).map(([name, { dtype, shape }]) => {
      const mode = modes.get(name) ?? options.outputMode;
      const count = transfersOf(mode, options) * options.replicationFactor;

      return [name, { dtype: outputDType(dtype, mode), shape: batchedShape(shape, count) }];
    }),
  );
}
