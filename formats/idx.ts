// The IDX format of MNIST and its relatives: two zero bytes, a type, a rank, and then big-endian
// sizes and elements.

import type { HostArray } from "../ir/base/array.js";
import { range, showShape } from "../ir/base/shape.js";
import { decodeElements, type StoredType, storedBytes } from "./elements.js";
import { openFile, type Path } from "./files.js";
import { wrongFormat } from "./recognise.js";
import { type ByteSource, badFile, memorySource, startsWith, viewOf } from "./source.js";

const TYPES: Readonly<Record<number, StoredType>> = {
  8: "u8",
  9: "i8",
  11: "i16",
  12: "i32",
  13: "f32",
  14: "f64",
};
const MAX_HEADER_BYTES = 4 + 4 * 255;

async function headerOf(source: ByteSource) {
  const [first, second, code, rank] = await source.read(0, Math.min(4, source.sizeBytes));
  const type = TYPES[code];
  if (first !== 0 || second !== 0 || !type || rank === undefined) {
    throw await wrongFormat(source, "an IDX file", "it does not start as one");
  }
  const sizes = viewOf(await source.read(4, 4 * rank));
  const shape = range(rank).map((axis) => sizes.getUint32(4 * axis));
  return { type, shape, start: 4 + 4 * rank, length: storedBytes(source.name, type, shape) };
}

/** Stops soon after the size that the header gives, so a small file cannot unpack without end. */
async function gunzip(source: ByteSource): Promise<ByteSource> {
  const packed = (await source.read(0, source.sizeBytes)) as Uint8Array<ArrayBuffer>;
  const reader = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")).getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let total = 0;
  const unpackPast = async (wanted: number): Promise<ByteSource> => {
    while (total <= wanted) {
      const { value } = await reader.read().catch(() => {
        throw badFile(source, "is a truncated or damaged gzip file; fetch it again");
      });
      if (!value) break;
      chunks.push(value);
      total += value.length;
    }
    return memorySource(source.name, new Uint8Array(await new Blob(chunks).arrayBuffer()));
  };
  const { start, length } = await headerOf(await unpackPast(MAX_HEADER_BYTES));
  return unpackPast(start + length);
}

export async function parseIdx(file: ByteSource): Promise<HostArray> {
  const zipped = await startsWith(file, "\x1f\x8b");
  const source = zipped ? await gunzip(file) : file;
  const { type, shape, start, length } = await headerOf(source);
  if (start + length !== source.sizeBytes) {
    const fault = start + length > source.sizeBytes ? "truncated" : "longer than its header says";
    throw badFile(source, `is ${fault}: ${type}${showShape(shape)} takes ${length} bytes`);
  }
  return decodeElements(source.name, type, shape, await source.read(start, length), true);
}

/** Reads an IDX file, gzipped or not. */
export async function readIdx(path: Path): Promise<HostArray> {
  return parseIdx(await openFile(path));
}
