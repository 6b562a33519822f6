// The one checker of options, whether they come from code, a file or the command line.
import {
  aBoolean,
  aListOf,
  aMapOf,
  aNumber,
  anObject,
  aPath,
  aSeed,
  aString,
  aWholeNumber,
  type Fields,
  isRecord,
  oneOf,
  satisfying,
} from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import { suggest } from "../ir/base/messages.js";
import type { Graph, ReplicaGroups, Split } from "../ir/graph/graph.js";
import {
  type CompileOptions,
  ipusOfOneRank,
  type OffChip,
  type OpOptions,
  resolveOptions,
} from "../ir/program/options.js";
import { TARGETS, targetNamed } from "../ir/program/target.js";

export const DEVICES = ["sim", "ipu", "ipu-model"] as const;

/**
 * Options as a call takes them. tsc types `"bow"` in a variable's object as `string`, so any string
 * passes for a choice, and is checked when the call runs.
 */
export type Given<T> = T extends string
  ? T | (string & {})
  : T extends AbortSignal | ((...args: never) => unknown)
    ? T
    : T extends object
      ? { [K in keyof T]: Given<T[K]> }
      : T;

export interface EngineOptions {
  /** The simulator (the default), an IPU, or the Poplar SDK's IPUModel. */
  readonly device?: (typeof DEVICES)[number];
  /** Threads of the simulator. By default, one for each core. */
  readonly threads?: number;
  /** Runs the program literally, and stops at a wrong access, naming the tile and the op. */
  readonly checked?: boolean;
  /** With `device: "ipu"`, the device to attach to, as gc-info numbers them. By default, the first that is free. */
  readonly ipuId?: number;
  /** With `device: "ipu"`, waits for a busy device instead of failing. */
  readonly waitForIpu?: boolean;
}

/** How compiling goes about its work. None of it is part of the program. */
export interface CacheOptions {
  /** False saves the search for what would fit, when a program does not. */
  readonly remedies?: boolean;
  /** A folder in which to write what each pass of the compiler gives, with its time. Each result is verified too. */
  readonly dump?: string;
  /** Says on standard error why the cache had no program. A model also shows the progress of compiling. */
  readonly verbose?: boolean;
  /** A folder in which compiled programs are kept. By default `TILEWRIGHT_CACHE_DIR`, or no cache. */
  readonly cacheDir?: string;
}

export const MOST_IPUS = 65_536;
const MOST_THREADS = 256;
const MOST_REPEATS = 2 ** 31 - 1;

const count = aWholeNumber(1, MOST_REPEATS);
const partials = oneOf(["f32", "f16"]);
const proportion = aNumber(0, 1);
const split = anObject({ batch: count, m: count, k: count, n: count } satisfies Fields<Split>);

const anIndex = aWholeNumber(0, MOST_IPUS);
const aStagePlace = anObject({ stage: anIndex, ipu: anIndex }, ["stage", "ipu"]);

const OP_FIELDS: Fields<OpOptions> = {
  split,
  serialSplit: split,
  partials,
  availableMemoryProportion: proportion,
  mapping: oneOf(["linear"], {
    form: "{ parts, tiles }",
    check: anObject({ parts: aListOf(count), tiles: aListOf(aWholeNumber(0)) }),
  }),
};

export const COMPILE_FIELDS: Fields<CompileOptions> = {
  target: oneOf(TARGETS.map(({ name }) => name)),
  tiles: aWholeNumber(1),
  ipus: aWholeNumber(1, MOST_IPUS),
  tensorParallel: aWholeNumber(1, MOST_IPUS),
  half: aBoolean,
  weightStorage: oneOf(["float", "int8", "int4"]),
  halfMath: oneOf(["f32", "f16"]),
  partials,
  availableMemoryProportion: proportion,
  deviceIterations: count,
  gradientAccumulation: count,
  replicationFactor: aWholeNumber(1, MOST_IPUS),
  execution: oneOf(["sharded", "pipelined", "phased"]),
  outputMode: oneOf(["all", "final", "sum"], {
    form: "{ every: n }",
    check: anObject({ every: count }, ["every"]),
  }),
  seed: aSeed,
  ops: aMapOf(anObject(OP_FIELDS)),
  stages: aMapOf((value, path) => (isRecord(value) ? aStagePlace : anIndex)(value, path)),
  sharedInputs: aListOf(aString("the name of an input")),
  samplesPerBatch: aNumber(0, MOST_REPEATS),
  syntheticData: aBoolean,
  stochasticRounding: aBoolean,
  randomBits: oneOf(["portable", "chip"]),
  floatingPointTraps: aBoolean,
  recompute: aBoolean,
  inputGroups: anObject({ size: count, stride: count } satisfies Fields<ReplicaGroups>, ["size", "stride"]),
  shardOptimizerState: aBoolean,
  offChip: anObject({
    weights: aBoolean,
    activations: aBoolean,
    optimizerState: aBoolean,
  } satisfies Fields<OffChip>),
  ioTiles: aWholeNumber(0),
  overlap: (value, path) =>
    (Array.isArray(value)
      ? aListOf(aString("the name of an input or output"))
      : satisfying('"all", or a list of names of inputs and outputs', (all) => all === "all"))(value, path),
};

export const ENGINE_FIELDS: Fields<EngineOptions> = {
  device: oneOf(DEVICES),
  threads: aWholeNumber(1, MOST_THREADS),
  checked: aBoolean,
  ipuId: aWholeNumber(0, MOST_IPUS),
  waitForIpu: aBoolean,
};

export const CACHE_FIELDS: Fields<CacheOptions> = {
  remedies: aBoolean,
  dump: aPath,
  verbose: aBoolean,
  cacheDir: aPath,
};

/** Checks each option on its own, against the fields of all the tables. */
export function checkOptions(options: unknown, ...tables: Fields<object>[]): void {
  anObject(Object.assign({}, ...tables))(options, "");
}

/** Checks the options against each other and against the graph. */
export function checkCombination(graph: Graph, given: CompileOptions): void {
  const options = resolveOptions(graph, given);
  const { tiles, deviceIterations, outputMode, replicationFactor, inputGroups, ioTiles } = options;
  const target = targetNamed(options.target);
  if (tiles > target.tiles)
    throw badInput(
      `option "tiles" is ${tiles}, but a ${target.name} has ${target.tiles}; for more, set "ipus"`,
    );
  if (ioTiles >= tiles)
    throw badInput(`option "ioTiles" is ${ioTiles}, which leaves none of the ${tiles} tiles to compute`);
  if (!graph.training && options.gradientAccumulation > 1) {
    throw badInput(
      `option "gradientAccumulation" is ${options.gradientAccumulation}, but the graph is not a training step; ` +
        'to run several batches in one call, set "deviceIterations"',
    );
  }
  if (typeof outputMode === "object" && deviceIterations % outputMode.every !== 0) {
    throw badInput(
      `option "outputMode.every" is ${outputMode.every}, but must divide "deviceIterations", which is ${deviceIterations}`,
    );
  }
  const inputs = Object.keys(graph.inputs);
  const unknown = options.sharedInputs.find((name) => !inputs.includes(name));
  if (unknown !== undefined)
    throw badInput(`option "sharedInputs": the model has no input "${unknown}"; ${suggest(unknown, inputs)}`);
  const names = [...inputs, ...Object.keys(graph.outputs)];
  for (const name of options.overlap === "all" ? [] : options.overlap) {
    if (!names.includes(name))
      throw badInput(`option "overlap": the model has no input or output "${name}"; ${suggest(name, names)}`);
    if (!ioTiles)
      throw badInput(`option "overlap" needs tiles to move "${name}"; set "ioTiles", to 32 for example`);
  }
  for (const [name, place] of Object.entries(options.stages)) {
    const ipu = typeof place === "number" ? place : place.ipu;
    if (ipu >= ipusOfOneRank(options) && options.execution !== "phased")
      throw badInput(
        `option "stages" puts "${name}" on IPU ${ipu}, but "ipus" is ${options.ipus}${options.tensorParallel > 1 ? `, in groups of ${options.tensorParallel}` : ""}; raise it, or give { stage, ipu }`,
      );
  }
  if (replicationFactor % (inputGroups.size * inputGroups.stride) !== 0) {
    throw badInput(
      `option "inputGroups": size ${inputGroups.size} × stride ${inputGroups.stride} must divide ` +
        `"replicationFactor", which is ${replicationFactor}`,
    );
  }
}
