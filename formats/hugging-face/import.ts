// From a Hugging Face folder, or a name on the hub, to a decoder and its graph.

import { type Decoder, type DecoderSizes, generationGraph } from "../../dsl/language/decoder.js";
import { transformerDecoder } from "../../dsl/language/transformer.js";
import { anObject, aPath, aWholeNumber, type Fields, oneOf } from "../../ir/base/checks.js";
import type { FloatType } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import { TASK_FIELDS } from "../../ir/base/progress.js";
import type { Graph } from "../../ir/graph/graph.js";
import { kindOfPath, type Path, pathText } from "../files.js";
import { checkpointIn, openSafetensors } from "../safetensors.js";
import { transformerOf } from "./architectures.js";
import { Checkpoint } from "./checkpoint.js";
import { type ModelFolder, openFolder, openWeights, readJson } from "./folder.js";
import { Settings } from "./settings.js";

export interface HuggingFaceOptions {
  /** By default a batch of 1, a context of 1,024 or the model's longest if that is less, and blocks of 64. */
  readonly dims?: Partial<DecoderSizes>;
  /** The type of the key-value cache, f32 by default. Under the option `half`, choose f16. */
  readonly cacheType?: FloatType;
  /** A safetensors file to read in place of the folder's own weights. */
  readonly weights?: string;
}

const LARGEST_SIZE = 2 ** 24;
const size = aWholeNumber(1, LARGEST_SIZE);

export const HUGGING_FACE_FIELDS: Fields<HuggingFaceOptions> = {
  dims: anObject({ batch: size, context: size, block: size } satisfies Fields<DecoderSizes>),
  cacheType: oneOf(["f32", "f16"]),
  weights: aPath,
};

export const USUAL_SIZES = { context: 1024, block: 64 } as const;

/** A language model whose sizes are still open. */
export interface DecoderSource {
  /** The longest context that it was made for. */
  readonly maxPositions: number;
  decoder(sizes: DecoderSizes, cacheType: FloatType): Promise<Decoder>;
  /** Fetches the weights and checks their shapes now, rather than when they are first needed. */
  checkWeights(): Promise<void>;
}

export function sizesOf({ maxPositions }: DecoderSource, dims: Partial<DecoderSizes> = {}): DecoderSizes {
  HUGGING_FACE_FIELDS.dims(dims, "dims");
  const {
    batch = 1,
    context = Math.min(USUAL_SIZES.context, maxPositions),
    block = USUAL_SIZES.block,
  } = dims;
  if (context > maxPositions)
    throw badInput(
      `a context of ${context} tokens is longer than the ${maxPositions} that the model was made for`,
    );
  return { batch, context, block: Math.min(block, context) };
}

async function openTransformer(folder: ModelFolder, weights?: string): Promise<DecoderSource> {
  const config = await readJson(folder, "config.json");
  if (!config)
    throw badInput(`${folder.name} has no config.json, so it is not a Hugging Face model's folder`);
  const checkpoint = new Checkpoint(async () =>
    weights ? { name: weights, tensors: await openSafetensors(weights) } : openWeights(folder),
  );
  const model = transformerOf(new Settings(`${folder.name}/config.json`, config), checkpoint);
  return {
    maxPositions: model.maxPositions,
    decoder: async (sizes, cacheType) => transformerDecoder(model, sizes, cacheType),
    checkWeights: () => checkpoint.check(),
  };
}

/** `folder` has the model's config.json, if there is one. */
export async function openOnnxDecoder(path: string, folder: ModelFolder): Promise<DecoderSource> {
  const [{ openOnnx }, { onnxDecoder }] = await Promise.all([
    import("../onnx/file.js"),
    import("../onnx/decoder.js"),
  ]);
  const file = await openOnnx(path);
  const config = new Settings(`${folder.name}/config.json`, (await readJson(folder, "config.json")) ?? {});
  const builder = new Settings(
    `${folder.name}/genai_config.json`,
    (await readJson(folder, "genai_config.json")) ?? {},
  ).inner("model");
  const headWidth = builder.inner("decoder").count("head_size", 0, 0) || undefined;
  const longest = config.count("n_positions", builder.count("context_length", LARGEST_SIZE));
  return {
    maxPositions: config.count("max_position_embeddings", longest),
    decoder: (sizes, cacheType) => onnxDecoder(file, sizes, cacheType, headWidth),
    checkWeights: async () => {},
  };
}

/** A folder of this machine that has model.onnx and no safetensors is taken to be an exported decoder. */
export async function openDecoder(folder: ModelFolder, weights?: string): Promise<DecoderSource> {
  const onnx = `${folder.name}/model.onnx`;
  if (!weights && !(await checkpointIn(folder.name)) && (await kindOfPath(onnx)) === "file")
    return openOnnxDecoder(onnx, folder);
  return openTransformer(folder, weights);
}

/**
 * Reads a language model as a graph with the entry points "decode", "prefill", "sample" and "logits".
 * `model` is a folder or "hf:OWNER/NAME". Weights are fetched only when an engine or an export needs them.
 */
export async function importHuggingFace(
  model: Path,
  options: HuggingFaceOptions & TaskOptions = {},
): Promise<Graph> {
  anObject({ ...HUGGING_FACE_FIELDS, ...TASK_FIELDS })(options, "");
  const source = await openDecoder(await openFolder(pathText(model), options), options.weights);
  return generationGraph(await source.decoder(sizesOf(source, options.dims), options.cacheType ?? "f32"));
}
