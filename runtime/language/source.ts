// Opens a language model for generating: its decoder, and the tokenizer and stop tokens that lie with it.
import { openFile, type Path, pathText } from "../../formats/files.js";
import { isModelFolder, type ModelFolder, openFolder, readJson } from "../../formats/hugging-face/folder.js";
import { type DecoderSource, openDecoder, openOnnxDecoder } from "../../formats/hugging-face/import.js";
import { openTokenizer, type Tokenizer } from "../../formats/hugging-face/tokenizer.js";
import { badInput, warn } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import type { TaskOptions } from "../../ir/base/progress.js";

/** What turns a model's tokens into text, and ends it. */
export interface Vocabulary {
  readonly tokenizer?: Tokenizer;
  readonly stopTokens: readonly number[];
}

export interface SourceOptions {
  /** A safetensors file to read in place of the folder's own weights. */
  readonly weights?: string;
  /** The folder, or "hf:OWNER/NAME", that has the tokenizer and the stop tokens. By default the model's own. */
  readonly tokenizer?: string;
}

/** Settings with which transformers changes the logits even when it is greedy, and the values at which they do nothing. */
const PENALTIES = { repetition_penalty: 1, no_repeat_ngram_size: 0 };

export async function openVocabulary(folder: ModelFolder): Promise<Vocabulary> {
  const own = await readJson(folder, "generation_config.json");
  const settings = { ...(await readJson(folder, "config.json")), ...own };
  for (const [key, neutral] of Object.entries(PENALTIES))
    if ((settings[key] ?? neutral) !== neutral)
      warn(
        `${folder.name} suggests "${key}" of ${showValue(settings[key])}, which tilewright does not apply`,
      );
  const stopTokens = [settings.eos_token_id ?? []].flat();
  if (!stopTokens.every(Number.isSafeInteger))
    throw badInput(
      `"eos_token_id" of ${folder.name} must be a token id or a list of them, but is ${showValue(settings.eos_token_id)}`,
    );
  return { tokenizer: await openTokenizer(folder), stopTokens: stopTokens as number[] };
}

/** An .onnx file's config and tokenizer lie beside it or, as on the hub, beside the folder "onnx" that it is in. */
function folderAround(file: string): string {
  const folder = /^(.*)[/\\]/s.exec(file)?.[1] ?? ".";
  return /(^|[/\\])onnx$/.test(folder) ? `${folder}/..` : folder || "/";
}

export async function openSource(
  model: Path,
  options: SourceOptions & TaskOptions,
): Promise<Vocabulary & { source: DecoderSource }> {
  const path = pathText(model);
  const isOnnx = /\.onnx$/i.test(path) && !(await isModelFolder(path));
  if (isOnnx && options.weights)
    throw badInput("an ONNX decoder holds its own weights; leave out weights (--weights)");
  if (isOnnx) await openFile(path);
  const folder = await openFolder(isOnnx ? folderAround(path) : path, options);
  const source = await (isOnnx ? openOnnxDecoder(path, folder) : openDecoder(folder, options.weights));
  return {
    source,
    ...(await openVocabulary(options.tokenizer ? await openFolder(options.tokenizer, options) : folder)),
  };
}
