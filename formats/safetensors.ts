// Hugging Face's safetensors format: https://github.com/huggingface/safetensors#format

import type { HostArray } from "../ir/base/array.js";
import { isRecord } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import { roundUp, showShape, type TensorType } from "../ir/base/shape.js";
import { decodeElements, encodeElements, STORED, type StoredType, storedBytes } from "./elements.js";
import { kindOfPath, openBeside, openFile, type Path, pathText, writeFileAtomically } from "./files.js";
import { wrongFormat } from "./recognise.js";
import { type ByteSource, badFile, viewOf } from "./source.js";

export interface Safetensors {
  readonly arrays: Record<string, HostArray>;
  readonly metadata: Record<string, string>;
}

/** A tensor in a file, whose elements are not read until they are asked for. */
export interface LazyTensor extends TensorType {
  read(): Promise<HostArray>;
}

/** The reference implementation's limit. */
const MAX_HEADER_BYTES = 100_000_000;
/** What a Hugging Face folder calls its weights: one file, or the index of shards. */
export const CHECKPOINT_FILES = ["model.safetensors", "model.safetensors.index.json"] as const;

const METADATA = "__metadata__";
const TYPES = new Map((Object.keys(STORED) as StoredType[]).map((type) => [type.toUpperCase(), type]));

async function jsonAt(source: ByteSource, offset: number, length: number): Promise<unknown> {
  const bytes = await source.read(offset, length);
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    return undefined;
  }
}

function describe(source: ByteSource, name: string, entry: unknown) {
  const what = `tensor "${name}" in ${source.name}`;
  const { dtype, shape, data_offsets: offsets } = isRecord(entry) ? entry : ({} as Record<string, unknown>);
  const wellFormed = Array.isArray(offsets) && offsets.length === 2 && offsets.every(Number.isSafeInteger);
  if (typeof dtype !== "string" || !Array.isArray(shape) || !wellFormed) {
    throw badInput(`${what} lacks a dtype, a shape or data_offsets; the file is damaged`);
  }
  const type = TYPES.get(dtype);
  if (!type)
    throw badInput(`${what} has dtype ${dtype}; convert it to one of ${[...TYPES.keys()].join(", ")}`);
  const [start, end]: number[] = offsets;
  const length = storedBytes(what, type, shape);
  if (end - start !== length) {
    throw badInput(
      `${what} is ${type}${showShape(shape)}, which takes ${length} bytes, but has ${end - start}`,
    );
  }
  return { name, what, type, shape: shape as number[], start, length };
}

async function readHeader(
  source: ByteSource,
): Promise<{ tensors: Map<string, LazyTensor>; metadata: Safetensors["metadata"] }> {
  const refuse = (reason: string): Promise<Error> => wrongFormat(source, "a safetensors file", reason);
  if (source.sizeBytes < 8) throw await refuse(`it is truncated, at ${source.sizeBytes} bytes`);
  const headerBytes = Number(viewOf(await source.read(0, 8)).getBigUint64(0, true));
  if (headerBytes > Math.min(MAX_HEADER_BYTES, source.sizeBytes - 8)) {
    throw await refuse(
      `its header claims ${headerBytes} bytes, but the file has ${source.sizeBytes} and the limit is 100 MB; it is truncated or of another format`,
    );
  }
  const header = await jsonAt(source, 8, headerBytes);
  if (!isRecord(header)) throw await refuse("its header is not a JSON object");
  const tensors = Object.entries(header)
    .filter(([name]) => name !== METADATA)
    .map(([name, entry]) => describe(source, name, entry));

  // The format allows no gaps and no overlaps, so the arrays together are no larger than the file.
  let end = 0;
  for (const tensor of tensors.toSorted((a, b) => a.start - b.start || a.length - b.length)) {
    if (tensor.start !== end)
      throw badInput(`${tensor.what} starts at byte ${tensor.start}, but should at ${end}`);
    end += tensor.length;
  }
  const dataBytes = source.sizeBytes - 8 - headerBytes;
  if (end !== dataBytes) {
    const fault = end > dataBytes ? "truncated" : "longer than its header says";
    throw badFile(source, `is ${fault}: its tensors take ${end} bytes, but ${dataBytes} follow the header`);
  }

  const lazy = tensors.map(({ name, what, type, shape, start, length }): [string, LazyTensor] => {
    const read = async (): Promise<HostArray> =>
      decodeElements(what, type, shape, await source.read(8 + headerBytes + start, length));
    return [name, { dtype: STORED[type].dtype, shape, read }];
  });
  const notes = Object.entries(isRecord(header[METADATA]) ? header[METADATA] : {});
  const metadata = notes.filter((note): note is [string, string] => typeof note[1] === "string");
  return { tensors: new Map(lazy), metadata: Object.fromEntries(metadata) };
}

async function readAll(tensors: ReadonlyMap<string, LazyTensor>): Promise<Record<string, HostArray>> {
  const arrays: [string, HostArray][] = [];
  for (const [name, tensor] of tensors) arrays.push([name, await tensor.read()]);
  return Object.fromEntries(arrays);
}

export async function parseSafetensors(source: ByteSource): Promise<Safetensors> {
  const { tensors, metadata } = await readHeader(source);
  return { arrays: await readAll(tensors), metadata };
}

async function openShards(index: ByteSource): Promise<Map<string, LazyTensor>> {
  const json = index.sizeBytes <= MAX_HEADER_BYTES ? await jsonAt(index, 0, index.sizeBytes) : undefined;
  if (!isRecord(json) || !isRecord(json.weight_map)) {
    throw await wrongFormat(index, "the index of a sharded checkpoint", 'it has no "weight_map"');
  }
  const shards = new Map<string, Map<string, LazyTensor>>();
  const tensors = new Map<string, LazyTensor>();
  for (const [name, file] of Object.entries(json.weight_map)) {
    if (typeof file !== "string") throw badFile(index, `gives no file name for "${name}"`);
    const shard = shards.get(file) ?? (await readHeader(await openBeside(index.name, file))).tensors;
    shards.set(file, shard);
    const tensor = shard.get(name);
    if (!tensor) throw badFile(index, `puts "${name}" in ${file}, which does not have it`);
    tensors.set(name, tensor);
  }
  return tensors;
}

/** The path of a folder's weights. */
export async function checkpointIn(folder: string): Promise<string | undefined> {
  for (const name of CHECKPOINT_FILES)
    if ((await kindOfPath(`${folder}/${name}`)) === "file") return `${folder}/${name}`;
  return undefined;
}

/**
 * Reads a .safetensors file, the .index.json of a sharded checkpoint, or a Hugging Face model folder.
 * bf16 and f64 become f32. 64-bit integers narrow to 32 bits; one that does not fit is an error.
 */
export async function readSafetensors(path: Path): Promise<Record<string, HostArray>> {
  return readAll(await openSafetensors(path));
}

/** As `readSafetensors`, but it reads only the headers. */
export async function openSafetensors(path: Path): Promise<Map<string, LazyTensor>> {
  const given = pathText(path);
  const file = (await kindOfPath(given)) === "folder" ? await checkpointIn(given) : given;
  if (!file)
    throw badInput(
      `${given} is a folder without ${CHECKPOINT_FILES.join(" or ")}; give the path of the file`,
    );
  const source = await openFile(file);
  return source.name.endsWith(".json") ? openShards(source) : (await readHeader(source)).tensors;
}

/** The bytes of a safetensors file, in pieces that share the arrays' memory. */
export function encodeSafetensors(
  arrays: Readonly<Record<string, HostArray>>,
  metadata?: Readonly<Record<string, string>>,
): Uint8Array[] {
  if (!isRecord(arrays) || arrays instanceof Promise || arrays instanceof Map) {
    throw badInput(
      "writeSafetensors: expected an object of arrays by name, such as `await model.stateDict()`",
    );
  }
  if (Object.hasOwn(arrays, METADATA)) throw badInput(`writeSafetensors: the name "${METADATA}" is reserved`);
  if (Object.values(metadata ?? {}).some((value) => typeof value !== "string")) {
    throw badInput("writeSafetensors: metadata values must be strings");
  }
  // Widest first, so that every tensor is aligned for readers that map the file.
  const tensors = Object.entries(arrays)
    .map(([name, array]) => ({ name, array, bytes: encodeElements(`writeSafetensors: "${name}"`, array) }))
    .sort((a, b) => STORED[b.array.dtype].bytes - STORED[a.array.dtype].bytes);
  let end = 0;
  const entries = tensors.map(({ name, array, bytes }) => {
    end += bytes.length;
    return [
      name,
      { dtype: array.dtype.toUpperCase(), shape: array.shape, data_offsets: [end - bytes.length, end] },
    ];
  });
  const json = new TextEncoder().encode(
    JSON.stringify(Object.fromEntries([[METADATA, metadata], ...entries])),
  );
  const header = new Uint8Array(8 + roundUp(json.length, 8)).fill(" ".charCodeAt(0));
  viewOf(header).setBigUint64(0, BigInt(header.length - 8), true);
  header.set(json, 8);
  return [header, ...tensors.map(({ bytes }) => bytes)];
}

export interface WriteSafetensorsOptions {
  readonly metadata?: Readonly<Record<string, string>>;
}

export async function writeSafetensors(
  path: Path,
  arrays: Readonly<Record<string, HostArray>>,
  { metadata }: WriteSafetensorsOptions = {},
): Promise<void> {
  await writeFileAtomically(path, encodeSafetensors(arrays, metadata));
}
