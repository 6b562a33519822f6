// Forecasts the arrangements of a variant: the stages of each, its speed, and how full its tiles get.

import { ceilDiv, powerOfTwoFrom, sum } from "../../ir/base/shape.js";
import { type CompileOptions, type ResolvedOptions, resolveOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { collectiveCycles } from "../cost/collective-cost.js";
import { bestStages, cutsIn } from "../partition/split/cuts.js";
import { Forecaster, type IpuForecast, type Stage } from "../partition/split/forecast.js";
import { optionsOfRank } from "../partition/tensor-parallel/tensor-parallel.js";
import { type Arrangement, arrangementsOf, MOST_TRIPS } from "./arrangements.js";
import type { Overheads } from "./explain.js";
import { type Goal, type Request, type Scored, speedOf, TOLERANCE } from "./request.js";
import type { Variant } from "./variant.js";

/** A run or a step gets enough micro batches that what it pays once takes at most this share of it. */
const MOST_FIXED_SHARE = 0.015;
/** An arrangement is not cut if it could reach at best this share of the fastest so far. */
const HOPELESS = 0.45;
/** Each feature must gain this share to be worth turning on. */
const FEATURE_TOLL = 0.003;

export interface Candidate extends Scored {
  readonly variant: Variant;
  readonly stages: readonly Stage[];
  /** For each IPU that has a stage, the least that its fullest tile needs. */
  readonly bytes: readonly number[];
  readonly overheads: Overheads;
}

export function fullest({ bytes }: Candidate): number {
  return Math.max(...bytes);
}

function allReduceCycles({ load }: IpuForecast, options: ResolvedOptions, rank: ResolvedOptions): number {
  const { replicationFactor: size, tensorParallel: stride, tiles } = options;
  if (size === 1 || !load.gradientBytes) return 0;
  const blockSize = ceilDiv(load.gradientBytes, 4);
  return collectiveCycles(
    { fn: "allReduce", groups: { size, stride }, dtype: "f32", blocks: tiles, blockSize },
    rank,
  );
}

function stagesFor(
  variant: Variant,
  forecaster: Forecaster,
  roomBytes: number,
): readonly Stage[] | undefined {
  const { ipus, execution } = forecaster.options;
  if (variant.ownStages && (ipus > 1 || execution === "phased"))
    return variant.ownStages.map((stage) => ({ ...stage, ipu: stage.ipu % ipus }));
  const most = cutsIn(forecaster).length + 1;
  return ipus > most && !variant.options.ipus
    ? undefined
    : bestStages(forecaster, Math.min(ipus, most), () => roomBytes);
}

function samplesPerTrip(
  { microBatch }: Variant,
  { replicationFactor, inputGroups }: ResolvedOptions,
): number {
  return (microBatch * replicationFactor) / inputGroups.size;
}

/** An arrangement before it is cut. */
interface Prospect {
  readonly arrangement: Arrangement;
  readonly options: ResolvedOptions;
  readonly forecaster: Forecaster;
  /** No cut is faster, or needs less of a tile. */
  readonly speed: number;
  readonly bytes: number;
}

function prospectOf(variant: Variant, arrangement: Arrangement, goal: Goal): Prospect {
  const options = resolveOptions(variant.graph, { ...variant.options, ...arrangement.options });
  const rank = optionsOfRank(options);
  const forecaster = new Forecaster(variant.workload, rank, true);
  const { cycles, bytes } = forecaster.bounds(rank.ipus);
  const trip = cycles / targetNamed(options.target).clockHz;
  const trips = arrangement.open ? 1 : options.gradientAccumulation * options.deviceIterations;
  const ideal = { options, seconds: trips * trip, samplesPerSecond: samplesPerTrip(variant, options) / trip };
  return { arrangement, options, forecaster, speed: speedOf(ideal, goal), bytes };
}

function forecast(
  variant: Variant,
  { arrangement, options, forecaster }: Prospect,
  roomBytes: number,
): Candidate | undefined {
  const { graph, boundToReplicas } = variant;
  const rank = forecaster.options;
  const stages = stagesFor(variant, forecaster, roomBytes);
  if (!stages) return undefined;
  const ipus = forecaster.ipus(stages, () => roomBytes);
  const busy = ipus.map(({ cycles }) => cycles);
  const trip = forecaster.pipelined ? Math.max(...busy) : sum(busy);
  // A model that names its replicas was measured with them.
  const reductions = ipus.map((ipu) => (boundToReplicas ? 0 : allReduceCycles(ipu, options, rank)));
  const update = Math.max(...ipus.map(({ updateCycles }, ipu) => updateCycles + reductions[ipu]));
  const ramp = (forecaster.pipelined ? stages.length - 1 : 0) + Number(options.ioTiles > 0) / 2;
  const fixed = ramp * trip + update;
  const least = forecaster.pipelined ? (graph.training ? 2 : 1) * stages.length - Number(graph.training) : 1;
  const enough = powerOfTwoFrom(Math.max(least, fixed / (MOST_FIXED_SHARE * (trip || 1))));
  const chosen: CompileOptions = arrangement.open ? { [arrangement.open]: Math.min(MOST_TRIPS, enough) } : {};
  const { gradientAccumulation, deviceIterations } = { ...options, ...chosen };
  const [trips, steps] = graph.training ? [gradientAccumulation, deviceIterations] : [deviceIterations, 1];
  if (trips < least && !variant.options.execution) return undefined;
  const { recompute, shardOptimizerState, ioTiles, offChip } = options;
  const features = [recompute, shardOptimizerState, ioTiles, ...Object.values(offChip)].filter(
    Boolean,
  ).length;
  const cycles = Math.max(1, trips * trip + fixed);
  const seconds = (steps * cycles * (1 + FEATURE_TOLL * features)) / targetNamed(options.target).clockHz;
  const shareOf = (part: keyof IpuForecast["overheads"], once = 0): number =>
    (trips * sum(ipus.map(({ overheads }) => overheads[part])) + once) / (cycles * rank.ipus);
  const working = trips * sum(busy) + sum(reductions) + sum(ipus.map(({ updateCycles }) => updateCycles));
  return {
    variant,
    options: { ...variant.options, ...arrangement.options, ...chosen },
    stages,
    seconds,
    samplesPerSecond: (samplesPerTrip(variant, options) * trips * steps) / seconds,
    bytes: ipus.map(({ bytes }) => bytes),
    overheads: {
      waiting: 1 - working / (cycles * rank.ipus),
      links: shareOf("links", sum(reductions)),
      streaming: shareOf("streaming"),
      host: shareOf("host"),
      recomputation: shareOf("recomputation"),
    },
  };
}

/** Each is cut for tiles that can give `roomBytes`, whether or not it then fits them. */
export function candidatesOf(
  variant: Variant,
  request: Request,
  samplesPerUpdate: number | undefined,
  roomBytes: number,
): Candidate[] {
  const prospects = [...arrangementsOf(variant, request, samplesPerUpdate)]
    .map((arrangement) => prospectOf(variant, arrangement, request.goal))
    .sort((a, b) => b.speed - a.speed);
  const candidates: Candidate[] = [];
  /** Of those that fit, by their IPUs and replicas. */
  const fastest = new Map<string, number>();
  let leanest = Infinity;
  for (const prospect of prospects) {
    const outline = `${prospect.options.ipus} ${prospect.options.replicationFactor}`;
    if (prospect.speed < HOPELESS * Math.max(0, ...fastest.values())) break;
    if (prospect.speed < (fastest.get(outline) ?? 0)) continue;
    if (prospect.bytes > Math.max(roomBytes, (1 - TOLERANCE) * leanest)) continue;
    const candidate = forecast(variant, prospect, roomBytes);
    if (!candidate) continue;
    candidates.push(candidate);
    leanest = Math.min(leanest, fullest(candidate));
    if (fullest(candidate) <= roomBytes)
      fastest.set(outline, Math.max(fastest.get(outline) ?? 0, speedOf(candidate, request.goal)));
  }
  return candidates;
}
