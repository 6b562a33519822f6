// Bytes that can be read in pieces, so that a parser checks a header before it allocates anything.
import { badInput, type TilewrightError } from "../ir/base/errors.js";

export interface ByteSource {
  /** For messages: a path, or a description. */
  readonly name: string;
  readonly sizeBytes: number;
  /** The caller owns the result, which starts its own buffer. A range past the end is an error. */
  read(offset: number, length: number): Promise<Uint8Array>;
}

/** The longest typed array that Node 20 can make. */
export const MAX_READ_BYTES = 2 ** 32 - 1;

export function checkRange(source: Omit<ByteSource, "read">, offset: number, length: number): void {
  if (!(offset >= 0 && length >= 0 && offset + length <= source.sizeBytes)) {
    throw badFile(
      source,
      `is truncated or damaged: it has ${source.sizeBytes} bytes, but ${offset + length} are needed; fetch or save it again`,
    );
  }
  if (length > MAX_READ_BYTES) {
    throw badFile(source, `holds ${length} bytes in one piece, but the limit is 4 GiB; split the data`);
  }
}

export function memorySource(name: string, bytes: Uint8Array): ByteSource {
  const source: ByteSource = {
    name,
    sizeBytes: bytes.length,
    async read(offset, length) {
      checkRange(source, offset, length);
      // Not `slice`, which on a Node Buffer does not copy.
      return new Uint8Array(bytes.subarray(offset, offset + length));
    },
  };
  return source;
}

/** `problem` completes a sentence that starts with the file's name. */
export function badFile(source: Pick<ByteSource, "name">, problem: string): TilewrightError {
  return badInput(`${source.name} ${problem}`);
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** One character for each byte. */
export function latin1(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
}

/** The first `length` bytes as Latin-1, or all of a shorter source. */
export async function startOf(source: ByteSource, length: number): Promise<string> {
  return latin1(await source.read(0, Math.min(length, source.sizeBytes)));
}

export async function startsWith(source: ByteSource, magic: string): Promise<boolean> {
  return (await startOf(source, magic.length)) === magic;
}
