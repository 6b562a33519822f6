// Looks for changes under which a program would fit. Each is checked by mapping the changed graph, within a fixed budget.

import { TilewrightError } from "../ir/base/errors.js";
import { powerOfTwoFrom, sizeBytes, sum } from "../ir/base/shape.js";
import { type Body, bodiesOf, type Graph } from "../ir/graph/graph.js";
import { retracers } from "../ir/graph/retrace.js";
import { rewriteBody } from "../ir/graph/rewrite.js";
import type { CompileOptions, ResolvedOptions } from "../ir/program/options.js";
import type { Program } from "../ir/program/program.js";
import { decide, emitProgram } from "./compile.js";
import { blockBytes } from "./cost/resident.js";
import { Budget, GaveUp } from "./fit/budget.js";
import { overflowsOf } from "./fit/limits.js";
import { type CompileContext, jobFor } from "./job.js";
import { nodesIn } from "./partition/placement.js";

const MOST_IPUS_TRIED = 64;
/**
 * How often the graph may be mapped: in all, for one remedy, and for one that also has to find a split over IPUs.
 * A remedy that nearly fits must not use up the turns of the others.
 */
const MAPPINGS = { all: 12, each: 2, eachSplit: 4 } as const;
/** A graph of at most `nodes` nodes is quick to map, and gets `times` as many. */
const SMALL = { nodes: 200, times: 4 } as const;
/** With this share of a tile to spare, a mapped graph is taken to fit without being given addresses. */
const SURE_MARGIN = 0.12;

function fullest({ allocation }: Program): number {
  return Math.max(...allocation.tileBytes.map((tiles) => Math.max(...tiles)));
}

/** Persistent bytes as a fraction of all tile memory. Above 1, no plan can fit. */
function persistentShare({ variables, options, target }: Program): number {
  const bytes = sum(
    variables.map((variable) =>
      variable.role === "temporary" ? 0 : variable.tiles.length * blockBytes(variable),
    ),
  );
  return bytes / (options.ipus * options.tiles * target.tileBytes);
}

interface Remedy {
  readonly advice: string;
  readonly options?: CompileOptions;
  readonly graph?: () => Graph;
}

/** The same model for each smaller batch, taking that to be axis 0 of the first input and of any that match it. */
function smallerBatches(graph: Graph, overflow: number): Remedy[] {
  const retrace = retracers.get(graph.body);
  const inputs = Object.entries(graph.inputs);
  const batch = inputs[0]?.[1].shape[0] ?? 1;
  const sizes = [
    ...new Set([1, 2, 4].map((extra) => Math.max(1, Math.floor(batch / powerOfTwoFrom(overflow) / extra)))),
  ];
  const names = inputs.filter(([, { shape }]) => shape[0] === batch).map(([name]) => name);
  return (retrace && batch > 1 ? sizes : []).map((size) => ({
    advice: `a batch of ${size} instead of ${batch} (axis 0 of ${names.join(", ")})`,
    graph: () =>
      (retrace as NonNullable<typeof retrace>)(
        Object.fromEntries(
          inputs.map(([name, type]) => [
            name,
            names.includes(name) ? { ...type, shape: type.shape.with(0, size) } : type,
          ]),
        ),
      ),
  }));
}

/** The graph without the splits and mappings that its code asks for, if it has any. */
function unplaced(graph: Graph): Remedy[] {
  const isPlaced = ({ nodes }: Body): boolean =>
    nodes.some(({ op, hints }) => op.kind === "mapTo" || hints.split || bodiesOf(op).some(isPlaced));
  const body = (): Body =>
    rewriteBody(graph.body, (node, inputs, into, from) =>
      node.op.kind === "mapTo"
        ? inputs
        : into.copy({ ...node, hints: { ...node.hints, split: undefined } }, from, inputs),
    );
  const advice = "the planner's own splits and mappings: leave split and mapTo out of the model";
  return isPlaced(graph.body) ? [{ advice, graph: () => ({ ...graph, body: body() }) }] : [];
}

/** Lists of remedies, mildest first. Of each list only the first that fits is offered. */
function candidates(program: Program): Remedy[][] {
  const { graph, options, target } = program;
  const load = persistentShare(program);
  const when = (holds: boolean, ...remedies: Remedy[]): Remedy[] => (holds ? remedies : []);
  const bytesIn = (role: string): number =>
    sum(graph.states.filter((state) => state.role === role).map(({ type }) => sizeBytes(type)));
  const room = options.ipus * options.tiles * target.tileBytes;
  const streams = target.streamingBytes > 0;
  const counts = [2, 4, 8, 16, 32, MOST_IPUS_TRIED].filter(
    (ipus) => ipus > options.ipus * Math.max(1, load) && ipus * options.replicationFactor <= target.maxIpus,
  );
  const offChip = (...kinds: (keyof ResolvedOptions["offChip"])[]): Remedy => ({
    advice: `streaming memory: the option offChip: { ${kinds.map((kind) => `${kind}: true`).join(", ")} }`,
    options: { offChip: { ...options.offChip, ...Object.fromEntries(kinds.map((kind) => [kind, true])) } },
  });
  return [
    when(options.tiles < target.tiles && load * options.tiles < target.tiles, {
      advice: `all ${target.tiles} tiles: leave out --tiles`,
      options: { tiles: target.tiles },
    }),
    when(Object.keys(options.ops).length > 0 && load < 1, {
      advice: "the planner's own splits and mappings: leave out the option ops",
      options: { ops: {} },
    }),
    when(load < 1, ...unplaced(graph)),
    when(
      !options.half &&
        load < (graph.training ? 1 : 2) &&
        graph.body.types.some(({ dtype }) => dtype === "f32"),
      { advice: "f16: --half, or the option half: true", options: { half: true } },
    ),
    when(graph.training && !options.recompute && load < 1, {
      advice: "recomputation: the option recompute: true",
      options: { recompute: true },
    }),
    when(bytesIn("optimizer") > room / 8 && options.replicationFactor > 1 && !options.shardOptimizerState, {
      advice: "a share of the optimiser's state on each replica: the option shardOptimizerState: true",
      options: { shardOptimizerState: true },
    }),
    when(load < 1, ...smallerBatches(graph, fullest(program) / target.tileBytes)),
    when(
      streams && bytesIn("parameter") + bytesIn("optimizer") > room / 4,
      ...(graph.training
        ? [
            offChip("optimizerState"),
            offChip("weights", "optimizerState"),
            offChip("weights", "optimizerState", "activations"),
          ]
        : [offChip("weights")]),
    ),
    counts.slice(0, 3).map((ipus) => ({
      advice: `${ipus} IPUs: --ipus ${ipus}, or the option ipus: ${ipus}`,
      options: { ipus },
    })),
  ];
}

async function fitsWith(
  remedy: Remedy,
  graph: Graph,
  given: CompileOptions,
  context: CompileContext,
): Promise<boolean> {
  try {
    const job = jobFor(remedy.graph?.() ?? graph, { ...given, ...remedy.options }, context);
    let fits = false;
    await decide(job, async (decided) => {
      const { target } = decided.mapped;
      const sure = overflowsOf(decided.needs, target, SURE_MARGIN * target.tileBytes).every(
        (bytes) => bytes <= 0,
      );
      const allocation = sure ? undefined : (await emitProgram(job, decided)).allocation;
      fits = allocation?.fits ?? true;
      return allocation;
    });
    return fits;
  } catch (error) {
    if (error instanceof GaveUp) return false;
    // A change that the model or the machine refuses is no remedy, whatever the user's own code threw.
    if (error instanceof TilewrightError ? error.code === "cancelled" : !remedy.graph) throw error;
    return false;
  }
}

export async function findRemedies(
  program: Program,
  { signal, onProgress, memo }: CompileContext = {},
): Promise<string[]> {
  const { graph, options } = program;
  const times = nodesIn(graph.body).length > SMALL.nodes ? 1 : SMALL.times;
  const whole = new Budget(times * MAPPINGS.all);
  const context: CompileContext = {
    signal,
    memo,
    onProgress:
      onProgress && ((progress) => onProgress({ ...progress, phase: "looking for what would fit" })),
  };
  const found: string[] = [];
  for (const list of candidates(program))
    for (const remedy of list) {
      if (whole.isSpent) return found;
      const splits = (remedy.options?.ipus ?? options.ipus) > 1;
      const budget = new Budget(times * (splits ? MAPPINGS.eachSplit : MAPPINGS.each), whole);
      if (!(await fitsWith(remedy, graph, options, { ...context, budget }))) continue;
      found.push(remedy.advice);
      break;
    }
  return found;
}
