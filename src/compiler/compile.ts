// From a graph to a tiled program.
import { pacer, type TaskOptions } from "../base/progress.js";
import { range } from "../base/shape.js";
import type { Graph } from "../graph/graph.js";
import { type CompileOptions, type ResolvedOptions, resolveOptions } from "../program/options.js";
import type { Program, TileGroup } from "../program/program.js";
import { allocate } from "./allocate.js";
import { type Attempt, leanEnough, remediesFor } from "./fit.js";
import { Lowering } from "./lower/body.js";
import { Emitter } from "./lower/emitter.js";
import { finish } from "./lower/finish.js";
import { batched, runOutputs } from "./passes/batching.js";
import { microBatch } from "./passes/micro-batch.js";

type Pace = ReturnType<typeof pacer>;

function groupsOf({ ipus, tiles }: ResolvedOptions): TileGroup[] {
  return range(ipus).map((ipu) => ({ ipu, role: "compute", firstTile: 0, tileCount: tiles }));
}

async function attempt(
  graph: Graph,
  options: ResolvedOptions,
  pace: Pace,
  searches: Map<string, unknown>,
): Promise<Program> {
  await pace({ phase: "simplifying", done: 0, total: 1 });
  const body = batched(microBatch(graph, options), options);
  const emitter = new Emitter(graph, options, groupsOf(options), searches);
  await new Lowering(emitter, body, pace).run();
  await pace({ phase: "allocating memory", done: 0, total: 1 });
  const schedule = finish(emitter, runOutputs(graph, options));
  return { ...schedule, allocation: allocate(schedule), remedies: [] };
}

export async function compileGraph(
  graph: Graph,
  given: CompileOptions,
  task: TaskOptions = {},
): Promise<Program> {
  const pace = pacer(task);
  const searches = new Map<string, unknown>();
  const plan: Attempt = (model, options, note) =>
    attempt(model, options, note ? (progress) => pace({ ...progress, phase: note }) : pace, searches);
  const program = await leanEnough(plan, graph, resolveOptions(graph, given));
  return program.allocation.fits
    ? program
    : { ...program, remedies: await remediesFor(plan, program, given) };
}
