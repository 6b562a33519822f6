// From one micro batch to a whole run, on all the IPUs and replicas.

import { range } from "../../ir/base/shape.js";
import { perEntry } from "../../ir/graph/entry-points.js";
import { type Body, type Graph, isOp } from "../../ir/graph/graph.js";
import { ipusOfOneRank, type ResolvedOptions } from "../../ir/program/options.js";
import type { TileGroup } from "../../ir/program/program.js";
import { withNamedStages } from "../passes/named-stages.js";
import { batched } from "./batching.js";
import { bucketed } from "./buckets.js";
import { reduceGradients } from "./gradients.js";
import { updatedInPieces } from "./pieces.js";
import { distributed, hasStages, stagedByUser, withoutStages } from "./placement.js";
import { shardOptimizerState } from "./shards.js";
import type { BlockMapper } from "./split/measure.js";
import { type Split, splitAutomatically } from "./split/split.js";
import type { Rank } from "./tensor-parallel/tensor-parallel.js";
import { summedEarly, updatedEarly } from "./update-order.js";

/** The group of each IPU's compute tiles has the IPU's number. */
export function computeGroups({ ipus, tiles, ioTiles }: ResolvedOptions): TileGroup[] {
  return range(ipus).map((ipu) => ({ ipu, role: "compute", firstTile: 0, tileCount: tiles - ioTiles }));
}

/** Stages by name replace those of the code. With one IPU, stages do nothing unless they are phases. */
export function withStagesThatCount(graph: Graph, options: ResolvedOptions): Graph {
  const { stages, execution } = options;
  const body = Object.keys(stages).length ? withNamedStages(withoutStages(graph.body), stages) : graph.body;
  return {
    ...graph,
    body: ipusOfOneRank(options) > 1 || execution === "phased" ? body : withoutStages(body),
  };
}

/** Outside training every micro batch is a step. */
export function stepByStep(body: Body): Body {
  const nodes = body.nodes.map((node) =>
    isOp(node, "assign") ? { ...node, op: { ...node.op, every: "microBatch" as const } } : node,
  );
  return { ...body, nodes };
}

/** The micro batch with the user's stages or, if it needs some and has none, with the best split. */
export async function withStages(
  micro: Body,
  graph: Graph,
  options: ResolvedOptions,
  map: BlockMapper,
): Promise<Split> {
  const body = graph.training ? micro : perEntry(graph, micro, stepByStep);
  if (hasStages(body)) return { body: perEntry(graph, body, (main) => stagedByUser(main, options)) };
  return options.ipus === 1 ? { body } : splitAutomatically(body, graph, options, map);
}

/** `body` has its stages, if it is to have any. `dataParallel` has the replicas that hold the same weights. */
export function wholeRun(body: Body, { graph, options, dataParallel }: Rank): Body {
  // Traps name the first op to fail, so under them the update stays behind the backward pass.
  const inTurn = !graph.training || options.floatingPointTraps;
  const reduced = reduceGradients(body, graph, options);
  const summed = inTurn && options.gradientAccumulation === 1 ? reduced : summedEarly(reduced);
  const sharded = options.shardOptimizerState ? shardOptimizerState(summed, graph, dataParallel) : summed;
  const merged = bucketed(
    options.offChip.optimizerState ? updatedInPieces(sharded, graph, options) : sharded,
    options,
  );
  return batched(distributed(inTurn ? merged : updatedEarly(merged)), graph.training, options);
}
