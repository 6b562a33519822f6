// The files of a pretrained model, from a folder or from Hugging Face.
import { existsSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import type { ReadableStream } from "node:stream/web";
import { downloadFile, HUB_URL } from "@huggingface/hub";
import { Tokenizer } from "@huggingface/tokenizers";

const DOWNLOADS = ".cache/models";

/** Asks for the file's size with HEAD, as Hugging Face's Python client does: some mirrors give no ETag for a range. */
async function download(repo: string, path: string): Promise<Blob | null> {
  const accessToken = process.env.HF_TOKEN;
  const url = `${process.env.HF_ENDPOINT ?? HUB_URL}/${repo}/resolve/main/${path}`;
  const headers = {
    "Accept-Encoding": "identity",
    ...(accessToken && { Authorization: `Bearer ${accessToken}` }),
  };
  const reply = await fetch(url, { method: "HEAD", headers });
  if (reply.status === 404) return null;
  if (!reply.ok) throw new Error(`${url} answered ${reply.status}`);
  const downloadInfo = {
    url,
    size: Number(reply.headers.get("Content-Length")),
    etag: reply.headers.get("ETag") ?? "",
  };
  return downloadFile({ repo, path, accessToken, downloadInfo });
}

/** The path of one file of `model`, which is a folder or a name on the hub. A download is kept for next time. */
export async function modelFile(model: string, name: string): Promise<string> {
  if (existsSync(model)) return join(model, name);
  const path = join(DOWNLOADS, model, name);
  if (existsSync(path)) return path;
  console.error(`downloading ${model}/${name}`);
  const file = await download(model, name).catch((cause) => {
    throw new Error(
      `cannot download ${name}; put it in place with: hf download ${model} ${name} --local-dir ${join(DOWNLOADS, model)}`,
      { cause },
    );
  });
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
