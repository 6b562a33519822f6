import type { MachinePlan } from "../compiler/plan/plan.js";
import {
  CHOSEN_OPTIONS,
  type Dims,
  type Goal,
  isSize,
  type Request,
  TYPE_OPTIONS,
} from "../compiler/plan/request.js";
import {
  aListOf,
  aMapOf,
  aPath,
  aWholeNumber,
  type Fields,
  oneOf,
  pick,
  satisfying,
} from "../ir/base/checks.js";
import { badInput, TilewrightError } from "../ir/base/errors.js";
import { showValue } from "../ir/base/messages.js";
import type { TaskOptions } from "../ir/base/progress.js";
import { TASK_FIELDS } from "../ir/base/progress.js";
import type { Graph } from "../ir/graph/graph.js";
import { isGraph } from "../ir/graph/graph.js";
import { type CompileOptions, resolveOptions } from "../ir/program/options.js";
import { targetNamed } from "../ir/program/target.js";
import { compile } from "./compile.js";
import { COMPILE_FIELDS, checkCombination, checkOptions, type Given } from "./options.js";
import { estimate } from "./report.js";

/** A graph, or a function that makes one for some sizes. `options` are those given, with the types being tried. */
export type PlanModel = Graph | ((model: { dims: Dims; options: CompileOptions }) => Graph | Promise<Graph>);

interface SearchOptions {
  /** The most samples a second (the default), or the shortest run. */
  readonly goal?: Goal;
  /** The sizes to call the model with. */
  readonly dims?: Dims;
  /**
   * What the plan may change beyond how the machine is used: sizes such as "batch"; the types "half", "halfMath",
   * "partials" and "weightStorage"; and "gradientAccumulation", which frees the samples in a weight update.
   */
  readonly vary?: readonly string[];
  /** The IPUs at hand. By default all of a machine, and of a target that is one chip as many as the options ask for. */
  readonly maxIpus?: number;
  /** How many of the leading candidates to compile. By default five, or fewer of a large model. */
  readonly trials?: number;
  /** A folder in which compiled programs are kept, so that the best need not be compiled again. */
  readonly cacheDir?: string;
}

/** A compile option that is given stays as it is, but `gradientAccumulation`, which follows the replicas and the micro batch. */
export interface MachinePlanOptions extends SearchOptions, CompileOptions, TaskOptions {}

const SEARCH_FIELDS: Fields<SearchOptions> = {
  goal: oneOf(["throughput", "latency"]),
  dims: aMapOf(aWholeNumber(0)),
  vary: aListOf(satisfying("a name", (value) => typeof value === "string" && value !== "")),
  maxIpus: aWholeNumber(1, 65_536),
  trials: aWholeNumber(1),
  cacheDir: aPath,
};

function machineSize(given: CompileOptions, maxIpus: number | undefined): number {
  const target = targetNamed(given.target ?? "gc200");
  const asked = (given.ipus ?? given.tensorParallel ?? 1) * (given.replicationFactor ?? 1);
  const size = maxIpus ?? (target.ipusPerHostLink > 1 ? target.maxIpus : Math.min(asked, target.maxIpus));
  if (size > target.maxIpus)
    throw badInput(
      `option "maxIpus" is ${size}, but target ${target.name} has at most ${target.maxIpus} IPUs`,
    );
  if (asked > size)
    throw badInput(
      `the options ask for ${asked} IPUs, but the machine has ${size}; leave out "ipus" and "replicationFactor", and the plan chooses them`,
    );
  return size;
}

function checkVaried(name: string, model: PlanModel, given: CompileOptions, dims: Dims): void {
  if (!isSize(name)) return;
  if ((CHOSEN_OPTIONS as readonly string[]).includes(name) || name === "deviceIterations")
    throw badInput(`a plan chooses "${name}" unless it is given, so it need not be varied`);
  if (Object.hasOwn(COMPILE_FIELDS, name))
    throw badInput(
      `a plan cannot vary the option "${name}"; it varies sizes, gradientAccumulation, ${Object.keys(TYPE_OPTIONS).join(", ")}`,
    );
  if (typeof model !== "function")
    throw badInput(
      `the sizes of a graph are fixed; to vary "${name}", give a function: ({ dims }) => trace(…)`,
    );
  if (given.samplesPerBatch)
    throw badInput(
      `option "samplesPerBatch" holds for one size only, so it does not go with varying "${name}"`,
    );
  if (dims[name] === 0) throw badInput(`size "${name}" is 0, but must be at least 1 to be varied`);
}

/** What the user's own code throws is bad input, so that the search can pass over a size that a model refuses. */
async function graphOf(
  model: Exclude<PlanModel, Graph>,
  dims: Dims,
  options: CompileOptions,
): Promise<Graph> {
  try {
    return await model({ dims: { ...dims }, options });
  } catch (cause) {
    if (cause instanceof TilewrightError) throw cause;
    throw new TilewrightError(
      "bad-input",
      `plan: the model failed for the sizes ${JSON.stringify(dims)}: ${cause}`,
      { cause },
    );
  }
}

/** Finds the compile options, and any sizes that it may vary, that run a model best on a machine. */
export async function plan(model: PlanModel, options: Given<MachinePlanOptions> = {}): Promise<MachinePlan> {
  checkOptions(options, SEARCH_FIELDS, COMPILE_FIELDS, TASK_FIELDS);
  const all = options as MachinePlanOptions;
  const given: CompileOptions = JSON.parse(JSON.stringify(pick<CompileOptions>(all, COMPILE_FIELDS)));
  const { goal = "throughput", vary = [], trials } = all;
  const dims = { ...all.dims };
  for (const name of vary) checkVaried(name, model, given, dims);
  const maxIpus = machineSize(given, all.maxIpus);
  const { checkMachine } = await import("../compiler/partition/machine-checks.js");
  const graphFor = async (sizes: Dims, own: CompileOptions): Promise<Graph> => {
    const graph = typeof model === "function" ? await graphOf(model, sizes, own) : model;
    if (!isGraph(graph))
      throw badInput(`plan: expected a graph, or a function that returns one, but got ${showValue(graph)}`);
    // Named stages and transfers need IPUs and IO tiles that may not be chosen yet.
    const unchosen = {
      ...(!given.ipus && { stages: undefined }),
      ioTiles: given.ioTiles ?? Number(Array.isArray(given.overlap)),
    };
    checkCombination(graph, { ...given, ...unchosen });
    checkMachine(graph, resolveOptions(graph, given));
    return graph;
  };
  const confirm: Request["confirm"] = async (graph, own, task) =>
    estimate(await compile(graph, { ...own, ...task, cacheDir: all.cacheDir, remedies: false }));
  const { planMachine } = await import("../compiler/plan/plan.js");
  return planMachine(
    { graphFor, confirm, goal, given, dims, vary, maxIpus, trials },
    pick<TaskOptions>(all, TASK_FIELDS),
  );
}
