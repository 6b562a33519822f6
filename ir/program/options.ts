import type { FloatType } from "../base/dtype.js";
import { definedFields } from "../base/records.js";
import type { Graph, Mapping, OutputMode, PlanOptions, ReplicaGroups } from "../graph/graph.js";
import { randomState } from "../graph/random.js";
import { type TargetName, targetNamed } from "./target.js";

export interface OpOptions extends PlanOptions {
  /** Where the op's result lies. */
  readonly mapping?: Mapping;
}

export interface StagePlace {
  readonly stage: number;
  readonly ipu: number;
}

/** The kinds of tensor that can live in streaming memory instead of on the tiles. */
export interface OffChip {
  readonly weights?: boolean;
  readonly activations?: boolean;
  readonly optimizerState?: boolean;
}

/** Plain JSON, the same in code and in a file. */
export interface CompileOptions {
  readonly target?: TargetName;
  /** Tiles of each IPU to use. */
  readonly tiles?: number;
  /** IPUs in each replica. */
  readonly ipus?: number;
  /** Cuts each stage's ops and weights over this many IPUs. `ipus` is then a multiple of it, and by default equal. */
  readonly tensorParallel?: number;
  /** Computes in f16 what the graph computes in f32. Inputs, outputs and stored weights keep their types. */
  readonly half?: boolean;
  /** The type in which elementwise work on f16 tensors is computed. */
  readonly halfMath?: FloatType;
  /** Keeps frozen matrices and embedding tables on the tiles as integers, with a scale for each group of 32. */
  readonly weightStorage?: "float" | "int8" | "int4";
  readonly partials?: FloatType;
  readonly availableMemoryProportion?: number;
  readonly deviceIterations?: number;
  readonly gradientAccumulation?: number;
  readonly replicationFactor?: number;
  readonly execution?: "sharded" | "pipelined" | "phased";
  readonly outputMode?: OutputMode;
  readonly seed?: number;
  /** By op name. These override what the code asks for. */
  readonly ops?: Readonly<Record<string, OpOptions>>;
  /** Puts layers in stages by name, in place of any `stage` in the code. A number is a stage on the IPU of that number. */
  readonly stages?: Readonly<Record<string, number | StagePlace>>;
  /** Inputs that a run is given once, for all its micro batches and replicas. */
  readonly sharedInputs?: readonly string[];
  /** What reports count as the samples of a micro batch, such as the graphs in a pack. 0 means the first input's rows. */
  readonly samplesPerBatch?: number;
  /** Makes random inputs on the device, and moves no data to or from the host. */
  readonly syntheticData?: boolean;
  readonly stochasticRounding?: boolean;
  /** "chip" draws from the tiles' own generators, which is faster, but makes results depend on the mapping. */
  readonly randomBits?: "portable" | "chip";
  /** Stops a run that overflows or makes a NaN, naming the first op to do so. */
  readonly floatingPointTraps?: boolean;
  /** Computes forward values again in the backward pass instead of keeping them. */
  readonly recompute?: boolean;
  /** Replicas in one group get the same inputs. */
  readonly inputGroups?: ReplicaGroups;
  /** Keeps a share of the optimiser state on each replica instead of all of it. */
  readonly shardOptimizerState?: boolean;
  readonly offChip?: OffChip;
  /** Tiles of each IPU set aside to move inputs and outputs while the others compute. */
  readonly ioTiles?: number;
  /** The inputs and outputs that go by way of the IO tiles, which must have room for them. */
  readonly overlap?: "all" | readonly string[];
}

export type ResolvedOptions = Required<CompileOptions>;

/** Fills in the defaults of options that have been checked. */
export function resolveOptions(graph: Graph, options: CompileOptions): ResolvedOptions {
  const target = targetNamed(options.target ?? "gc200");
  return {
    target: target.name,
    tiles: target.tiles,
    ipus: options.tensorParallel ?? 1,
    tensorParallel: 1,
    half: false,
    halfMath: "f32",
    weightStorage: "float",
    partials: "f32",
    availableMemoryProportion: 0.6,
    deviceIterations: 1,
    gradientAccumulation: 1,
    replicationFactor: 1,
    execution: "sharded",
    outputMode: graph.training ? "final" : "all",
    seed: 0,
    ops: {},
    stages: {},
    sharedInputs: [],
    samplesPerBatch: 0,
    syntheticData: false,
    stochasticRounding: false,
    randomBits: "portable",
    floatingPointTraps: false,
    recompute: graph.training && options.execution === "pipelined",
    inputGroups: { size: 1, stride: 1 },
    shardOptimizerState: false,
    offChip: options.execution === "phased" ? { weights: true, activations: true, optimizerState: true } : {},
    ioTiles: 0,
    overlap: "all",
    ...definedFields(options),
  };
}

/** The IPUs that stages are spread over. Under `tensorParallel`, each stands for that many. */
export function ipusOfOneRank({ ipus, tensorParallel }: ResolvedOptions): number {
  return ipus / tensorParallel;
}

/** The graph, with a random state if the options draw random numbers and it has none. */
export function withRandomState<G extends Graph>(graph: G, options: CompileOptions): G {
  const draws = options.syntheticData || options.stochasticRounding;
  if (!draws || graph.states.some(({ role }) => role === "random")) return graph;
  return { ...graph, states: [...graph.states, randomState()] };
}

/** The inputs that each micro batch has its own rows of. */
export function batchedInputs(
  { inputs }: Pick<Graph, "inputs">,
  { sharedInputs = [] }: CompileOptions,
): Graph["inputs"] {
  return Object.fromEntries(Object.entries(inputs).filter(([name]) => !sharedInputs.includes(name)));
}

/** The replicas that get the same value of an input. */
export function groupsOfInput(name: string, options: ResolvedOptions): ReplicaGroups {
  return options.sharedInputs.includes(name)
    ? { size: options.replicationFactor, stride: 1 }
    : options.inputGroups;
}
