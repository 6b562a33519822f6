// Every source of samples, as a stream of chunks.

import type { HostArray } from "../../ir/base/array.js";
import { isRecord } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import type { Arrays } from "../engine.js";
import { readArray, readArrays } from "./array-files.js";

/** Any number of samples: by name, an array or the path of an npy or IDX file; or an npz or safetensors file. */
export type Chunk = Readonly<Record<string, HostArray | string | URL>> | string | URL;

type Chunks = Iterable<Chunk> | AsyncIterable<Chunk>;

type Stream = Chunks | ((epoch: number) => Chunks);

/** Samples that are made when they are asked for, like PyTorch's map-style `Dataset`. */
export interface Dataset<Sample = Readonly<Arrays>> {
  readonly length: number;
  /** One sample. Its arrays have no batch axis. */
  get(index: number): Sample | Promise<Sample>;
}

/** One chunk, a list or stream of them, a function that gives an epoch's, or a dataset. */
export type DataSource = Chunk | Stream | Dataset;

/** Checks a chunk, and gives it a row for each sample. */
export type ToRows = (chunk: unknown, what: string) => Arrays;

function isPath(value: unknown): value is string | URL {
  return typeof value === "string" || value instanceof URL;
}

export function isStream(source: unknown): source is Stream {
  if (typeof source === "function") return true;
  return !isPath(source) && (Symbol.iterator in Object(source) || Symbol.asyncIterator in Object(source));
}

export function isDataset(source: unknown): source is Dataset<unknown> {
  return !isStream(source) && typeof Object(source).get === "function";
}

export function lengthOf({ length }: Dataset<unknown>): number {
  if (Number.isSafeInteger(length) && length >= 0) return length;
  throw badInput(`a dataset's length must be a whole number, but is ${showValue(length)}`);
}

/** The chunk itself, if it is all in memory. */
export function inMemory(chunk: Chunk, toRows: ToRows): Arrays | undefined {
  if (isPath(chunk) || (isRecord(chunk) && Object.values(chunk).some(isPath))) return undefined;
  return toRows(chunk, "the data");
}

export async function readChunk(chunk: Chunk, toRows: ToRows): Promise<Arrays> {
  if (isPath(chunk)) return toRows(await readArrays(chunk), String(chunk));
  const ready = inMemory(chunk, toRows);
  if (ready) return ready;
  const entries = Object.entries(chunk).map(async ([name, each]) => [
    name,
    isPath(each) ? await readArray(each) : each,
  ]);
  return toRows(Object.fromEntries(await Promise.all(entries)), "the data");
}

/** Iterators that an epoch has begun to use up. */
const USED = new WeakSet<object>();

export async function* chunksOf(source: Stream, epoch: number, toRows: ToRows): AsyncGenerator<Arrays> {
  const chunks = typeof source === "function" ? source(epoch) : source;
  if (!isStream(chunks))
    throw badInput("the data function must return a list or a stream of chunks, as a generator does");
  if (USED.has(chunks))
    throw badInput(
      "the data is a stream, which can be read only once; give the function that makes it instead",
    );
  if ("next" in chunks || "pipe" in chunks || "getReader" in chunks) USED.add(chunks);
  for await (const chunk of chunks) yield readChunk(chunk, toRows);
}
