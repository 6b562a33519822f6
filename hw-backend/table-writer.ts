// The encoding of program.bin. poplar-project/loader/table-reader.hpp reads it.
import { bytesIn } from "../ir/base/array.js";
import { invariant } from "../ir/base/errors.js";
import { ceilDiv } from "../ir/base/shape.js";

export const TABLE_MAGIC = "TWPOPLAR";
const TABLE_VERSION = 1;
const CHUNK_WORDS = 1 << 16;

export type Column = Int32Array | Float32Array;

/** Little-endian 32-bit words. A column that several steps share is stored once. */
export class TableWriter {
  private readonly chunks: Int32Array[] = [];
  private pending = new Int32Array(CHUNK_WORDS);
  private used = 0;
  private readonly columns = new Map<Column, number>();

  words(...values: readonly (number | boolean)[]): void {
    for (const value of values) {
      invariant(Number(value) < 2 ** 32, `${value} is too large for the program table`);
      if (this.used === this.pending.length) this.flush();
      this.pending[this.used++] = Number(value);
    }
  }

  bytes(data: ArrayBufferView): void {
    this.words(data.byteLength);
    const padded = new Int32Array(ceilDiv(data.byteLength, 4));
    new Uint8Array(padded.buffer).set(bytesIn(data));
    this.append(padded);
  }

  text(value: string): void {
    this.bytes(new TextEncoder().encode(value));
  }

  column(values: Column): void {
    const earlier = this.columns.get(values);
    this.words(earlier ?? -1);
    if (earlier !== undefined) return;
    this.columns.set(values, this.columns.size);
    this.words(values.length);
    this.append(new Int32Array(values.buffer, values.byteOffset, values.length));
  }

  list<T>(items: readonly T[], write: (item: T) => void): void {
    this.words(items.length);
    for (const item of items) write(item);
  }

  sizes(values: readonly number[]): void {
    this.list(values, (value) => this.words(value));
  }

  /** The whole file: the magic, the version, an FNV-1a checksum of the words, and the words. */
  finish(): Uint8Array[] {
    this.flush();
    let checksum = 0x811c9dc5;
    for (const chunk of this.chunks)
      for (let i = 0; i < chunk.length; i++) checksum = Math.imul(checksum ^ chunk[i], 0x01000193);
    const words = [Int32Array.of(TABLE_VERSION, checksum), ...this.chunks];
    return [new TextEncoder().encode(TABLE_MAGIC), ...words.map(bytesIn)];
  }

  private append(words: Int32Array): void {
    if (this.used + words.length > this.pending.length) this.flush();
    if (words.length > this.pending.length) {
      this.chunks.push(words);
    } else {
      this.pending.set(words, this.used);
      this.used += words.length;
    }
  }

  private flush(): void {
    this.chunks.push(this.pending.subarray(0, this.used));
    this.pending = new Int32Array(CHUNK_WORDS);
    this.used = 0;
  }
}
