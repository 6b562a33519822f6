// The ways to arrange a variant on a machine: how many stages and replicas, how they take turns, and what is
// recomputed, sharded, streamed or overlapped. An option that the user gave has that one value.
import { range } from "../../ir/base/shape.js";
import { type CompileOptions, type OffChip, resolveOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { ioTilesFor } from "../cost/io-room.js";
import { pitchOf } from "../cost/link-cost.js";
import { offChipCycles } from "../cost/step-cost.js";
import type { CHOSEN_OPTIONS, Request } from "./request.js";
import type { Variant } from "./variant.js";

/** Graphcore documents replicas of at most 16 IPUs. */
const STAGE_COUNTS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16];
/** The most micro batches that a plan puts in a run or a step of its own accord. */
export const MOST_TRIPS = 1024;

/** IO tiles take more from the other tiles than transfers of a smaller share of the time would. */
const LEAST_HOST_SHARE = 0.02;

const OFF_CHIP: Record<"inference" | "training", readonly OffChip[]> = {
  inference: [{}, { weights: true }],
  training: [
    {},
    { optimizerState: true },
    { activations: true },
    { optimizerState: true, activations: true },
    { weights: true, optimizerState: true },
    { weights: true, optimizerState: true, activations: true },
  ],
};

export interface Arrangement {
  readonly options: Required<
    Pick<CompileOptions, (typeof CHOSEN_OPTIONS)[number] | "gradientAccumulation" | "deviceIterations">
  >;
  /** Set if that option holds only an upper bound, and the forecast is to choose its value. */
  readonly open?: "gradientAccumulation" | "deviceIterations";
}

function stageCounts({ options, workload, ownStages }: Variant): number[] {
  if (options.ipus)
    return options.ipus % options.tensorParallel ? [] : [options.ipus / options.tensorParallel];
  if (options.execution === "phased") return [1, 2];
  if (!ownStages) return STAGE_COUNTS.filter((count) => count <= workload.count);
  const own = 1 + Math.max(...ownStages.map(({ ipu }) => ipu));
  // On one IPU the stages of the code do nothing.
  return Object.keys(options.stages ?? {}).length || own === 1 ? [own] : [1, own];
}

/** `microBatches` are those of a weight update, which the replicas must share evenly. */
function replicaCounts(variant: Variant, request: Request, stages: number, microBatches?: number): number[] {
  const { replicationFactor, tensorParallel } = variant.options;
  const room = request.maxIpus / tensorParallel;
  const shares = (count: number): boolean => microBatches === undefined || microBatches % count === 0;
  const single = variant.boundToReplicas || (request.goal === "latency" && !variant.graph.training);
  const fixed = replicationFactor ?? (single ? 1 : undefined);
  if (fixed) return fixed * stages <= room && shares(fixed) ? [fixed] : [];
  const all = range(Math.max(Math.floor(room / pitchOf(stages)), Number(stages <= room)), 1).filter(shares);
  // A device has a power of two of IPUs.
  return all.filter((count) => count === pitchOf(count)).reverse();
}

/** `samplesPerUpdate` is set for a training step whose samples must stay as they are. */
export function* arrangementsOf(
  variant: Variant,
  request: Request,
  samplesPerUpdate?: number,
): Generator<Arrangement> {
  const { graph, options: given, workload, sequential, microBatch } = variant;
  const { training } = graph;
  const { tensorParallel } = given;
  const defaults = resolveOptions(graph, given);
  const target = targetNamed(defaults.target);
  const whole = workload.load(0, workload.count);
  const choices = <K extends keyof Arrangement["options"]>(
    name: K,
    values: readonly Arrangement["options"][K][],
  ): readonly Arrangement["options"][K][] =>
    given[name] === undefined ? values : [given[name] as Arrangement["options"][K]];
  const microBatches = samplesPerUpdate && (samplesPerUpdate * defaults.inputGroups.size) / microBatch;
  const iterates =
    !training &&
    !sequential &&
    request.goal === "throughput" &&
    !given.deviceIterations &&
    defaults.outputMode === "all";
  const open = training
    ? microBatches
      ? undefined
      : "gradientAccumulation"
    : iterates
      ? "deviceIterations"
      : undefined;
  const hasState = whole.optimizerBytes > 0;
  const offChips = OFF_CHIP[training ? "training" : "inference"]
    .filter((each) => target.streamingBytes > 0 || !Object.keys(each).length)
    .filter((each) => hasState || each.weights || !each.optimizerState);
  for (const stages of stageCounts(variant))
    for (const replicationFactor of replicaCounts(variant, request, stages, microBatches)) {
      const gradientAccumulation = !training
        ? 1
        : microBatches
          ? microBatches / replicationFactor
          : MOST_TRIPS;
      const deviceIterations = iterates ? MOST_TRIPS : defaults.deviceIterations;
      const trips = training ? gradientAccumulation : deviceIterations;
      const fills = stages > 1 && !sequential && trips >= (training ? 2 * stages - 1 : stages);
      const shards = hasState && replicationFactor > 1;
      for (const execution of choices("execution", fills ? ["pipelined", "sharded"] : ["sharded"])) {
        const transfers = offChipCycles(target, "host", whole.hostBytes, 2, target.ipusPerHostLink);
        const overlaps =
          whole.hostBytes > 0 &&
          transfers > (LEAST_HOST_SHARE * whole.cycles) / stages &&
          gradientAccumulation * deviceIterations > 1;
        const io =
          overlaps && !sequential ? ioTilesFor(whole.hostBytes, defaults.tiles, target.tileBytes) : undefined;
        for (const offChip of choices("offChip", execution === "phased" ? [defaults.offChip] : offChips))
          for (const recompute of choices("recompute", training ? [false, true] : [false]))
            for (const shardOptimizerState of choices(
              "shardOptimizerState",
              shards ? [false, true] : [false],
            ))
              for (const ioTiles of choices(
                "ioTiles",
                Array.isArray(given.overlap) ? [io ?? 1] : io ? [0, io] : [0],
              ))
                yield {
                  open,
                  options: {
                    ipus: stages * tensorParallel,
                    tensorParallel,
                    replicationFactor,
                    execution,
                    stages: defaults.stages,
                    gradientAccumulation,
                    deviceIterations,
                    recompute,
                    shardOptimizerState,
                    offChip,
                    ioTiles,
                  },
                };
      }
    }
}
