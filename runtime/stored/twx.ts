// A .twx file. What lasts is the graph, the options and the weights. The tiled program in it is a
// cache, made again when another compiler reads the file.

import { type Path, pathText } from "../../formats/files.js";
import { aFunction, aMapOf, type Fields, pick } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import { TASK_FIELDS } from "../../ir/base/progress.js";
import type { HostFunction } from "../../ir/graph/graph.js";
import { StateCell } from "../../ir/graph/state.js";
import type { CompileOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { compile } from "../compile.js";
import { CACHE_FIELDS, type CacheOptions, COMPILE_FIELDS, checkOptions } from "../options.js";
import { type Program, tiledOf, wrapProgram } from "../program.js";
import { currentState } from "../state.js";
import { readContainer, writeContainer } from "./container.js";
import { restoreGraph, type StoredGraph, storeGraph } from "./graph.js";
import { restoreSnapshot, type Snapshot, takeSnapshot } from "./snapshot.js";
import { newBlocks, restoreArray, type StoredArray, storeArray } from "./table.js";

interface Twx {
  readonly graph: StoredGraph;
  /** With the defaults filled in, so that a later change of a default changes no saved program. */
  readonly options: CompileOptions;
  /** One for each of the graph's states. */
  readonly weights: readonly StoredArray[];
  readonly program?: Snapshot;
}

export interface LoadOptions {
  /** The code of the graph's host functions, by name: a file holds none. */
  readonly hostFunctions?: Readonly<Record<string, NonNullable<HostFunction["run"]>>>;
}

const LOAD_FIELDS: Fields<LoadOptions> = { hostFunctions: aMapOf(aFunction) };

/** Saves a program with its current weights and optimiser state. */
export async function saveProgram(program: Program, path: Path): Promise<void> {
  const tiled = tiledOf(program);
  const blocks = newBlocks();
  const { stored, functions } = storeGraph(tiled.graph, blocks);
  const weights = [...(await currentState(tiled)).values()].map((each) => storeArray(each, blocks));
  const snapshot = takeSnapshot(tiled, { graph: tiled.graph, functions }, blocks);
  const content: Twx = { graph: stored, options: tiled.options, weights, program: snapshot };
  await writeContainer(path, { content, blocks: blocks.rows });
}

/** The options under which a saved graph is compiled again. A default that follows a changed option follows it again. */
export function withChanges(saved: CompileOptions, changes: CompileOptions): CompileOptions {
  const tiles = saved.tiles === targetNamed(saved.target ?? "gc200").tiles ? undefined : saved.tiles;
  return { ...saved, ...(changes.target && changes.target !== saved.target && { tiles }), ...changes };
}

/**
 * Reads a saved program, which shares its weights with no module. It is compiled again only if this
 * is another compiler, or if `options` change the saved ones.
 */
export async function loadProgram(
  path: Path,
  options: LoadOptions & CompileOptions & CacheOptions & TaskOptions = {},
): Promise<Program> {
  const start = performance.now();
  checkOptions(options, LOAD_FIELDS, COMPILE_FIELDS, CACHE_FIELDS, TASK_FIELDS);
  const { hostFunctions = {}, ...others } = options;
  const { content, blocks } = await readContainer<Twx>(path);
  if (!content.graph) throw badInput(`${pathText(path)} is a cache entry, which has no graph or weights`);

  const cells = content.weights
    .map((stored) => restoreArray(stored, blocks))
    .map((value) => new StateCell(() => value));
  const around = restoreGraph(content.graph, blocks, cells, (name) => {
    if (Object.hasOwn(hostFunctions, name)) return hostFunctions[name];
    // Only a run needs the code: the program can still be estimated.
    return () => {
      throw badInput(
        `${pathText(path)} calls the host function "${name}", whose code a file cannot hold; give it to loadProgram in "hostFunctions"`,
      );
    };
  });
  const wanted = withChanges(content.options, pick(options, COMPILE_FIELDS));
  const unchanged = JSON.stringify(wanted) === JSON.stringify(content.options);
  const tiled = unchanged && !options.dump ? restoreSnapshot(content.program, around, blocks) : undefined;
  return tiled
    ? wrapProgram(tiled, [{ name: "read the program", startMs: start, endMs: performance.now() }])
    : compile(around.graph, { ...others, ...wanted });
}
