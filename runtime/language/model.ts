// Import, compile and open a language model in one call.
import { type DecoderSizes, generationGraph } from "../../dsl/language/decoder.js";
import type { Path } from "../../formats/files.js";
import { type DecoderSource, HUGGING_FACE_FIELDS, sizesOf } from "../../formats/hugging-face/import.js";
import { aPath, type Fields, pick } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import { TASK_FIELDS } from "../../ir/base/progress.js";
import type { CompileOptions } from "../../ir/program/options.js";
import { compile } from "../compile.js";
import { microBatchesPerRun } from "../inputs.js";
import {
  CACHE_FIELDS,
  type CacheOptions,
  COMPILE_FIELDS,
  checkOptions,
  ENGINE_FIELDS,
  type EngineOptions,
  type Given,
} from "../options.js";
import { type Program, tiledOf } from "../program.js";
import { simulate } from "../simulate.js";
import { Generator, type LanguageModel } from "./generator.js";
import { openSource, type SourceOptions } from "./source.js";

export interface LanguageModelOptions
  extends SourceOptions,
    CompileOptions,
    EngineOptions,
    CacheOptions,
    TaskOptions {
  /** By default a batch of 1, a context of 1,024 or the model's longest if that is less, and blocks of up to 64. */
  readonly dims?: Partial<DecoderSizes>;
}

const SOURCE_FIELDS: Fields<SourceOptions & Pick<LanguageModelOptions, "dims">> = {
  dims: HUGGING_FACE_FIELDS.dims,
  weights: aPath,
  tokenizer: aPath,
};

export function checkOneStep(options: CompileOptions): void {
  if (microBatchesPerRun(options) > 1 || options.syntheticData)
    throw badInput(
      "generating takes one step of real data at a time; leave out deviceIterations, replicationFactor and syntheticData",
    );
}

/** If prefill in blocks of `sizes.block` does not fit, and `shrinks`, the prompt is read in smaller ones. */
export async function compileDecoder(
  source: DecoderSource,
  sizes: DecoderSizes,
  shrinks: boolean,
  options: CompileOptions & CacheOptions & TaskOptions,
): Promise<Program> {
  const decoder = await source.decoder(sizes, options.half ? "f16" : "f32");
  const last = !shrinks || decoder.block === 1;
  const program = await compile(generationGraph(decoder), last ? options : { ...options, remedies: false });
  if (last || tiledOf(program).allocation.fits) return program;
  return compileDecoder(source, { ...sizes, block: decoder.block > 16 ? 16 : 1 }, true, options);
}

/** `model` is a Hugging Face folder, "hf:OWNER/NAME", or a decoder in an .onnx file. */
export async function languageModel(
  model: Path,
  given: Given<LanguageModelOptions> = {},
): Promise<LanguageModel> {
  checkOptions(given, SOURCE_FIELDS, COMPILE_FIELDS, ENGINE_FIELDS, CACHE_FIELDS, TASK_FIELDS);
  const options = given as LanguageModelOptions;
  checkOneStep(options);
  const task = pick(options, TASK_FIELDS);
  const { source, ...vocabulary } = await openSource(model, options);
  const sizes = sizesOf(source, options.dims);
  await source.checkWeights();
  const program = await compileDecoder(source, sizes, options.dims?.block === undefined, {
    ...pick(options, COMPILE_FIELDS),
    ...pick(options, CACHE_FIELDS),
    ...task,
  });
  return new Generator(await simulate(program, { ...pick(options, ENGINE_FIELDS), ...task }), vocabulary);
}
