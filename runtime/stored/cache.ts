// The executable cache: one file for each graph, options and compiler. Weights are no part of it.

import { join } from "node:path";
import { kindOfPath } from "../../formats/files.js";
import { TilewrightError, warn } from "../../ir/base/errors.js";
import { mapRecord } from "../../ir/base/records.js";
import { showType } from "../../ir/base/shape.js";
import { printable } from "../../ir/base/table.js";
import type { Graph } from "../../ir/graph/graph.js";
import { type CompileOptions, resolveOptions } from "../../ir/program/options.js";
import type { Program } from "../../ir/program/program.js";
import { type Entry, explainMiss, type Key } from "./cache-key.js";
import { compilerVersion } from "./compiler-version.js";
import { readContainer, sha256, writeContainer } from "./container.js";
import { storeGraph } from "./graph.js";
import { restoreSnapshot, takeSnapshot } from "./snapshot.js";
import { newBlocks } from "./table.js";

/** The cache only saves time, so trouble with its files stops nothing. */
async function orWarn<T>(work: () => Promise<T>, consequence: string): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof TilewrightError)) throw error;
    warn(`${consequence}: ${error.message}`);
    return undefined;
  }
}

export async function cached(
  folder: string,
  graph: Graph,
  options: CompileOptions,
  compile: () => Promise<Program>,
  verbose = false,
): Promise<Program> {
  const constants = newBlocks();
  const { stored, functions } = storeGraph(graph, constants);
  const key: Key = {
    compiler: compilerVersion(),
    options: resolveOptions(graph, options),
    inputs: mapRecord(graph.inputs, showType),
    states: Object.fromEntries(graph.states.map((state) => [state.key, showType(state.type)])),
    ops: sha256([Buffer.from(JSON.stringify(stored))]).toString("hex"),
    constants: sha256(constants.rows).toString("hex"),
  };
  const path = join(folder, `${sha256([Buffer.from(JSON.stringify(key))]).toString("hex")}.twc`);

  if ((await kindOfPath(path)) === "file") {
    const entry = await orWarn(() => readContainer<Entry>(path), "a cache entry is being rebuilt");
    const program = entry && restoreSnapshot(entry.content, { graph, functions }, entry.blocks);
    if (program) return program;
  } else if (verbose) process.stderr.write(`${printable(`cache miss: ${await explainMiss(folder, key)}`)}\n`);
  const program = await compile();
  const blocks = newBlocks();
  const snapshot = takeSnapshot(program, { graph, functions }, blocks);
  if (snapshot)
    await orWarn(
      () => writeContainer(path, { content: { ...snapshot, key }, blocks: blocks.rows }),
      "the program was not cached",
    );
  return program;
}
