// The files of a model, whether they lie in a folder or on the hub.

import { isRecord } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import { kindOfPath, openFile } from "../files.js";
import { wrongFormat } from "../recognise.js";
import { CHECKPOINT_FILES, openSafetensors } from "../safetensors.js";
import type { TensorFiles } from "./checkpoint.js";

const HUB_PREFIX = "hf:";

export interface ModelFolder {
  /** As the user gave it. */
  readonly name: string;
  /** The path of one of its files, once that is on this machine. Undefined if it has none of that name. */
  find(file: string): Promise<string | undefined>;
  /** Why a file that it lacks could not be downloaded, if that is so. */
  offline?(): string;
}

export async function isModelFolder(model: string): Promise<boolean> {
  return model.startsWith(HUB_PREFIX) || (await kindOfPath(model)) === "folder";
}

export async function openFolder(model: string, task: TaskOptions): Promise<ModelFolder> {
  if (model.startsWith(HUB_PREFIX)) {
    const { HubModel } = await import("./hub.js");
    const hub = new HubModel(model.slice(HUB_PREFIX.length), task);
    return { name: model, find: (file) => hub.find(file), offline: () => hub.offline };
  }
  if ((await kindOfPath(model)) !== "folder")
    throw badInput(
      `${model} is not a folder; give a Hugging Face model's folder, or hf:OWNER/NAME to download one`,
    );
  const find = async (file: string): Promise<string | undefined> =>
    (await kindOfPath(`${model}/${file}`)) === "file" ? `${model}/${file}` : undefined;
  return { name: model, find };
}

export async function readText(folder: ModelFolder, file: string): Promise<string | undefined> {
  const path = await folder.find(file);
  const source = path === undefined ? undefined : await openFile(path);
  return source && new TextDecoder().decode(await source.read(0, source.sizeBytes));
}

export async function readJson(
  folder: ModelFolder,
  file: string,
): Promise<Record<string, unknown> | undefined> {
  const text = await readText(folder, file);
  if (text === undefined) return undefined;
  let reason = "it does not hold an object";
  try {
    const json: unknown = JSON.parse(text);
    if (isRecord(json)) return json;
  } catch (error) {
    reason = (error as Error).message;
  }
  throw await wrongFormat(await openFile((await folder.find(file)) as string), "a JSON file", reason);
}

/** Fetches the checkpoint, whole or in shards, and reads its headers. */
export async function openWeights(folder: ModelFolder): Promise<TensorFiles> {
  const [whole, index] = CHECKPOINT_FILES;
  let path = await folder.find(whole);
  if (!path) {
    const shards = Object.values((await readJson(folder, index))?.weight_map ?? {});
    for (const shard of new Set(shards)) await folder.find(String(shard));
    path = await folder.find(index);
  }
  if (path) return { name: path, tensors: await openSafetensors(path) };
  if (folder.offline?.())
    throw badInput(
      `the weights of ${folder.name} are not in the cache, and cannot be downloaded: ${folder.offline()}`,
    );
  throw badInput(
    `${folder.name} has no ${whole} or ${index}, and running it needs its weights. ` +
      "pytorch_model.bin is never read, since it can hold code; save_pretrained() in transformers converts it",
  );
}
