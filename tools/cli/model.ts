// From MODEL and the shared flags to a program.

import { Console } from "node:console";
import { extname } from "node:path";
import { openFile } from "../../formats/files.js";
import { isModelFolder, openFolder } from "../../formats/hugging-face/folder.js";
import { wrongFormat } from "../../formats/recognise.js";
import { badInput } from "../../ir/base/errors.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import type { Graph } from "../../ir/graph/graph.js";
import type { CompileOptions } from "../../ir/program/options.js";
import { compile } from "../../runtime/compile.js";
import { readArrays } from "../../runtime/data/array-files.js";
import type { Arrays } from "../../runtime/engine.js";
import type { CacheOptions } from "../../runtime/options.js";
import { readOptions } from "../../runtime/options-file.js";
import { type Program, tiledOf } from "../../runtime/program.js";
import { assignState } from "../../runtime/state.js";
import { loadProgram, withChanges } from "../../runtime/stored/twx.js";
import type { ModelFlags } from "./flags.js";
import { OPTION_FLAGS } from "./flags.js";
import { firstMicroBatch, readInputs } from "./inputs.js";
import { isCompiled } from "./paths.js";
import { interruptible, onProgress } from "./terminal.js";
import { graphOfModule } from "./user-module.js";

/** The options files in order, and then the flags. */
export async function optionsOf(flags: ModelFlags & Pick<CompileOptions, "seed">): Promise<CompileOptions> {
  let options: CompileOptions = {};
  for (const file of flags.options ?? []) {
    const more = await readOptions(file);
    options = { ...options, ...more, ...(options.ops && { ops: { ...options.ops, ...more.ops } }) };
  }
  const given = [...OPTION_FLAGS, "seed" as const].filter((name) => flags[name] !== undefined);
  return { ...options, ...Object.fromEntries(given.map((name) => [name, flags[name]])) };
}

/** Of a language model, a command that predicts takes one decoding step, and one that runs or saves takes all. */
type Extent = "step" | "whole";

async function graphOfFolder(
  path: string,
  flags: ModelFlags,
  options: CompileOptions,
  extent: Extent,
): Promise<Graph> {
  const { openDecoder, sizesOf } = await import("../../formats/hugging-face/import.js");
  const { decodingStep, generationGraph } = await import("../../dsl/language/decoder.js");
  const source = await interruptible(async (task) => {
    const opened = await openDecoder(await openFolder(path, task), flags.weights);
    if (extent === "whole") await opened.checkWeights();
    return opened;
  });
  const decoder = await source.decoder(sizesOf(source, flags.dim), options.half ? "f16" : "f32");
  return extent === "step" ? decodingStep(decoder) : generationGraph(decoder);
}

/** The graph of a MODEL that is not compiled. `inputs` bind the sizes of an ONNX model. */
async function loadGraph(
  path: string,
  flags: ModelFlags,
  options: CompileOptions,
  inputs: Arrays = {},
  extent: Extent = "step",
): Promise<Graph> {
  if (await isModelFolder(path)) return graphOfFolder(path, flags, options, extent);
  const [dims, sample] = [flags.dim, firstMicroBatch(inputs, options)];
  const extension = extname(path).toLowerCase();
  if (extension === ".onnx")
    return (await import("../../formats/onnx/import.js")).importOnnx(path, {
      dims,
      sample,
      outputs: flags.output,
      feedback: flags.feedback,
    });
  const source = await openFile(path);
  if (/^\.[cm]?[jt]s$/.test(extension)) return graphOfModule(source, dims ?? {});
  throw await wrongFormat(
    source,
    "a model",
    "its name must end in .onnx, .twx, .ts or .js, or it must be a Hugging Face folder",
  );
}

/** What a model prints must not get into the JSON. */
function keepOutputClean({ json }: ModelFlags): void {
  if (json) globalThis.console = new Console(process.stderr);
}

/** For commands that compile a model many times. `changes` win over the flags, and `graphs` saves tracing it again. */
export async function loadUncompiled(
  path: string,
  flags: ModelFlags,
  changes: CompileOptions = {},
  graphs = new Map<string, Graph>(),
): Promise<{ graph: Graph; options: CompileOptions }> {
  keepOutputClean(flags);
  const options = { ...(await optionsOf(flags)), ...changes };
  if (isCompiled(path)) {
    const { graph, options: saved } = tiledOf((await loadModel(path, { dim: flags.dim })).program);
    return { graph, options: withChanges(saved, options) };
  }
  const inputs = await readInputs(flags.input ?? []);
  // All that `loadGraph` takes from what may change: a language model's cache follows `half`, and inputs bind sizes.
  const key = JSON.stringify([
    flags.dim,
    (await isModelFolder(path)) && Boolean(options.half),
    Object.values(firstMicroBatch(inputs, options)).map(({ shape }) => shape),
  ]);
  const graph = graphs.get(key) ?? (await loadGraph(path, flags, options, inputs));
  graphs.set(key, graph);
  return { graph, options };
}

/** Remedies are sought only once the report has been printed. */
export function howToCompile({ cacheDir, dump, verbose }: ModelFlags): CacheOptions & TaskOptions {
  return { cacheDir, dump, verbose, remedies: false, onProgress };
}

export async function loadModel(
  path: string,
  flags: ModelFlags,
  extent: Extent = "step",
): Promise<{ program: Program; inputs: Arrays }> {
  keepOutputClean(flags);
  const options = await optionsOf(flags);
  const inputs = await readInputs(flags.input ?? []);
  const all = { ...options, ...howToCompile(flags) };
  const compiled = isCompiled(path);
  if (compiled && flags.dim) throw badInput(`the sizes in ${path} are fixed; give --dim when compiling it`);
  const withWeights = async (graph: Graph): Promise<Graph> => {
    if (flags.weights && !(await isModelFolder(path)))
      assignState(
        { graph },
        await readArrays(flags.weights),
        flags.weights,
        ({ role }) => role === "parameter",
      );
    return graph;
  };
  // Before compiling, which may quantise them.
  if (!compiled)
    return {
      program: await compile(await withWeights(await loadGraph(path, flags, options, inputs, extent)), all),
      inputs,
    };
  const program = await loadProgram(path, all);
  await withWeights(tiledOf(program).graph);
  return { program, inputs };
}
