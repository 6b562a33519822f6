// The files of a pretrained model, from a folder or from Hugging Face.
import { existsSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import type { ReadableStream } from "node:stream/web";
import { downloadFile } from "@huggingface/hub";
import { Tokenizer } from "@huggingface/tokenizers";

const DOWNLOADS = ".cache/models";

/** The path of one file of `model`, which is a folder or a name on the hub. A download is kept for next time. */
export async function modelFile(model: string, name: string): Promise<string> {
  if (existsSync(model)) return join(model, name);
  const path = join(DOWNLOADS, model, name);
  if (existsSync(path)) return path;
  console.error(`downloading ${model}/${name}`);
  const file = await downloadFile({ repo: model, path: name, accessToken: process.env.HF_TOKEN }).catch(
    (cause) => {
      throw new Error(
        `cannot download ${name}; put it in place with: hf download ${model} ${name} --local-dir ${join(DOWNLOADS, model)}`,
        { cause },
      );
    },
  );
  if (!file) throw new Error(`${model} is neither a folder nor a model on Hugging Face that has ${name}`);
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.part`, Readable.fromWeb(file.stream() as ReadableStream));
  await rename(`${path}.part`, path);
  return path;
}

export async function modelJson<T extends object>(model: string, name: string): Promise<T> {
  return JSON.parse(await readFile(await modelFile(model, name), "utf8"));
}

export async function modelTokenizer(model: string): Promise<Tokenizer> {
  return new Tokenizer(
    await modelJson(model, "tokenizer.json"),
    await modelJson(model, "tokenizer_config.json"),
  );
}
