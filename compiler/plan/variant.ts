// A variant is the model at one choice of sizes, types and tensor parallelism. Those change what its blocks cost,
// so each variant is measured. All other choices are arithmetic on its workload.
import { range } from "../../ir/base/shape.js";
import { entryBodies } from "../../ir/graph/entry-points.js";
import type { Graph } from "../../ir/graph/graph.js";
import { isSequential, usesReplicas } from "../../ir/graph/traits.js";
import { type CompileOptions, resolveOptions } from "../../ir/program/options.js";
import { mapBlock, partition } from "../compile.js";
import { microBatchSize } from "../cost/estimate.js";
import { type CompileContext, jobFor } from "../job.js";
import { hasStages } from "../partition/placement.js";
import { stepByStep, withStagesThatCount } from "../partition/run.js";
import type { Stage } from "../partition/split/forecast.js";
import { Places } from "../partition/split/places.js";
import { Workload } from "../partition/split/workload.js";
import { applyOpOptions } from "../passes/names.js";
import { simplify } from "../passes/simplify.js";
import { withWeightStorage } from "../passes/weight-storage.js";
import type { Dims } from "./request.js";

/** Every arrangement is cut anew, so stages start only at this many blocks. */
const MOST_BLOCK_CUTS = 100;
/** A graph with fewer blocks than this is also cut inside them. */
const LEAST_CUTS = 24;

/** What does not depend on tensor parallelism. */
export interface Analysis {
  /** As the user's model gave it. */
  readonly graph: Graph;
  /** With its weights as they are stored. */
  readonly stored: Graph;
  readonly places: Places;
  readonly microBatch: number;
  /** Each run needs the result of the one before. */
  readonly sequential: boolean;
  /** It computes something else on another number of replicas. */
  readonly boundToReplicas: boolean;
}

export interface Variant extends Analysis {
  readonly dims: Dims;
  /** Those given, with its types and its `tensorParallel`. */
  readonly options: CompileOptions & { readonly tensorParallel: number };
  readonly workload: Workload;
  /** Those of the model's code or of the option `stages`. */
  readonly ownStages?: readonly Stage[];
}

export function analyse(graph: Graph, given: CompileOptions): Analysis {
  const stored = withWeightStorage(graph, given);
  const options = resolveOptions(stored, given);
  const { body } = withStagesThatCount(stored, { ...options, ipus: 2 * options.tensorParallel });
  const [main] = entryBodies(stored, applyOpOptions(body, options.ops));
  return {
    graph,
    stored,
    places: new Places(
      graph.training ? simplify(main) : stepByStep(simplify(main)),
      graph.training,
      !graph.training,
    ),
    microBatch: microBatchSize({ graph, options }),
    sequential: isSequential(graph),
    boundToReplicas: usesReplicas(graph) || options.inputGroups.size > 1,
  };
}

/** The places at which the stage changes, each with its IPU. An op outside any stage is taken to stay with the one before. */
function stageStarts({ forward }: Places): { place: number; ipu: number }[] {
  const starts = [{ place: 0, stage: 0, ipu: 0 }];
  for (const [place, { hints }] of forward.entries()) {
    const { stage, ipu = stage } = hints;
    if (stage === undefined || ipu === undefined || stage === starts[starts.length - 1].stage) continue;
    starts.splice(place ? starts.length : 0, 1, { place, stage, ipu });
  }
  return starts;
}

function freeCuts(places: Places): number[] {
  const { blockStarts, named, count } = places;
  const inner = named.size > LEAST_CUTS ? [...named] : range(count);
  return [
    ...places.thinned(blockStarts, MOST_BLOCK_CUTS),
    ...(blockStarts.length < LEAST_CUTS ? places.thinned(inner, LEAST_CUTS) : []),
  ];
}

export async function measureVariant(
  analysis: Analysis,
  dims: Dims,
  options: Variant["options"],
  context: CompileContext,
): Promise<Variant> {
  const { stored, places, boundToReplicas } = analysis;
  const starts = hasStages(places.body) ? stageStarts(places) : undefined;
  const replicationFactor = boundToReplicas ? options.replicationFactor : 1;
  const workload = await Workload.of(
    places,
    starts?.map(({ place }) => place) ?? freeCuts(places),
    stored,
    resolveOptions(stored, { ...options, replicationFactor }),
    async (block, own) => mapBlock(await partition(jobFor(block, own, context))),
  );
  const ownStages = starts?.map(({ ipu }, from) => ({ from, to: from + 1, ipu }));
  return { ...analysis, dims, options, workload, ownStages };
}
