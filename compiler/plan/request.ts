// What a plan is asked for, and what it may choose.
import type { TaskOptions } from "../../ir/base/progress.js";
import type { Graph } from "../../ir/graph/graph.js";
import type { CompileOptions } from "../../ir/program/options.js";
import type { Report } from "../cost/report.js";

export type Goal = "throughput" | "latency";
export type Dims = Readonly<Record<string, number>>;

/** Speeds that differ by less than this share count as equal, and then the fewest IPUs win. */
export const TOLERANCE = 0.02;

/** The options that change a type, each with its values from wide to narrow. A plan varies one only when told that it may. */
export const TYPE_OPTIONS = {
  half: [false, true],
  halfMath: ["f32", "f16"],
  partials: ["f32", "f16"],
  weightStorage: ["float", "int8", "int4"],
} as const satisfies { [K in keyof CompileOptions]?: readonly CompileOptions[K][] };

/** The options that a plan chooses unless they are given, apart from the micro batches of a step or a run. */
export const CHOSEN_OPTIONS = [
  "ipus",
  "tensorParallel",
  "replicationFactor",
  "execution",
  "stages",
  "recompute",
  "shardOptimizerState",
  "offChip",
  "ioTiles",
] as const satisfies readonly (keyof CompileOptions)[];

export interface Request {
  graphFor(dims: Dims, options: CompileOptions): Promise<Graph>;
  /** Compiles and estimates just as the user will. */
  confirm(graph: Graph, options: CompileOptions, task: TaskOptions): Promise<Report>;
  readonly goal: Goal;
  readonly given: CompileOptions;
  readonly dims: Dims;
  /** Sizes, type options, and "gradientAccumulation" if the samples in a weight update may change. */
  readonly vary: readonly string[];
  /** The IPUs of the machine. */
  readonly maxIpus: number;
  /** How many candidates to compile, if the user says. */
  readonly trials?: number;
}

/** Whether a name in `vary` is one of the model's sizes. */
export function isSize(name: string): boolean {
  return name !== "gradientAccumulation" && !Object.hasOwn(TYPE_OPTIONS, name);
}

export function ipusUsedBy({ ipus = 1, replicationFactor = 1 }: CompileOptions): number {
  return ipus * replicationFactor;
}

export interface Scored {
  readonly options: CompileOptions;
  readonly samplesPerSecond: number;
  readonly seconds: number;
}

/** More is better. */
export function speedOf({ samplesPerSecond, seconds }: Scored, goal: Goal): number {
  return goal === "latency" ? 1 / seconds : samplesPerSecond;
}

/** Of those that do as well as the fastest, the fastest on the fewest IPUs. */
export function bestOf<T extends Scored>(list: readonly T[], goal: Goal): T | undefined {
  const sorted = list.toSorted((a, b) => speedOf(b, goal) - speedOf(a, goal));
  const level = sorted.filter((each) => speedOf(each, goal) >= (1 - TOLERANCE) * speedOf(sorted[0], goal));
  return level.toSorted((a, b) => ipusUsedBy(a.options) - ipusUsedBy(b.options))[0];
}
