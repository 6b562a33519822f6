// NumPy's .npy format, versions 1 to 3: https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html

import { HostArray } from "../ir/base/array.js";
import { range, roundUp, showShape } from "../ir/base/shape.js";
import { transposed } from "../ir/graph/evaluate.js";
import { decodeElements, encodeElements, type StoredType, storedBytes } from "./elements.js";
import { openFile, type Path, writeFileAtomically } from "./files.js";
import { wrongFormat } from "./recognise.js";
import { type ByteSource, badFile, latin1, startsWith, viewOf } from "./source.js";

const MAGIC = "\x93NUMPY";
const MAX_HEADER_BYTES = 65_536;

const CODES: Readonly<Record<Exclude<StoredType, "bf16">, string>> = {
  f16: "f2",
  f32: "f4",
  f64: "f8",
  i8: "i1",
  i16: "i2",
  i32: "i4",
  i64: "i8",
  u8: "u1",
  u16: "u2",
  u32: "u4",
  u64: "u8",
  bool: "b1",
};

/** In Fortran order, the elements are those of the array with its axes reversed. */
function fromFortranOrder({ dtype, shape, data }: HostArray): HostArray {
  return transposed(new HostArray(dtype, shape.toReversed(), data), range(shape.length).reverse());
}

export async function parseNpy(source: ByteSource): Promise<HostArray> {
  const refuse = (reason: string): Promise<Error> => wrongFormat(source, "an npy file", reason);
  if (!(await startsWith(source, MAGIC))) {
    throw await refuse("it does not start as one; save arrays with numpy.save");
  }
  const lead = viewOf(await source.read(MAGIC.length, 6));
  const version = lead.getUint8(0);
  if (version < 1 || version > 3) throw await refuse(`its version is ${version}, but 1 to 3 are known`);
  const [headerStart, headerBytes] =
    version === 1 ? [10, lead.getUint16(2, true)] : [12, lead.getUint32(2, true)];
  if (headerBytes > MAX_HEADER_BYTES) {
    throw await refuse(`its header claims ${headerBytes} bytes, but the limit is ${MAX_HEADER_BYTES}`);
  }
  const header = latin1(await source.read(headerStart, headerBytes));
  const field = (key: string, pattern: RegExp): string | undefined =>
    new RegExp(`['"]${key}['"]\\s*:\\s*${pattern.source}`).exec(header)?.[1];
  const descr = field("descr", /['"]?([^'",]+)/);
  const order = field("fortran_order", /(True|False)/);
  const sizes = field("shape", /\(([^)]*)\)/);
  if (!descr || !order || sizes === undefined) throw await refuse("its header is damaged");

  const code = descr.replace(/^[<>|=]/, "");
  const type = (Object.keys(CODES) as (keyof typeof CODES)[]).find((each) => CODES[each] === code);
  if (!type) {
    const held = descr.startsWith("[") ? "records" : code === "O" ? "pickled objects" : `dtype "${descr}"`;
    throw badFile(source, `holds ${held}, but only floats, integers and bools can be read; use astype first`);
  }
  // Python 2 wrote long integers as "3L".
  const shape = (sizes.trim() ? sizes.replace(/,\s*$/, "").split(",") : []).map((size) =>
    Number(/^\s*(-?\d+)L?\s*$/.exec(size)?.[1]),
  );
  const start = headerStart + headerBytes;
  const length = storedBytes(source.name, type, shape);
  if (start + length !== source.sizeBytes) {
    throw badFile(
      source,
      `is ${start + length > source.sizeBytes ? "truncated" : "longer than its header says"}: ${type}${showShape(shape)} takes ${length} bytes, but ${source.sizeBytes - start} follow the header`,
    );
  }
  const stored = decodeElements(source.name, type, shape, await source.read(start, length), descr[0] === ">");
  return order === "True" ? fromFortranOrder(stored) : stored;
}

/** Reads a NumPy array. 64-bit types narrow to 32 bits; an integer that does not fit is an error. */
export async function readNpy(path: Path): Promise<HostArray> {
  return parseNpy(await openFile(path));
}

export function encodeNpy(array: HostArray): Uint8Array[] {
  const elements = encodeElements("writeNpy: the second argument", array);
  const code = CODES[array.dtype];
  const shape = array.shape.length === 1 ? `${array.shape[0]},` : array.shape.join(", ");
  const fields = `{'descr': '${code[1] === "1" ? "|" : "<"}${code}', 'fortran_order': False, 'shape': (${shape}), }`;
  const header = `${fields.padEnd(roundUp(fields.length + 11, 64) - 11)}\n`;
  const lead = `${MAGIC}\x01\x00${String.fromCharCode(header.length & 255, header.length >> 8)}`;
  return [Uint8Array.from(lead + header, (c) => c.charCodeAt(0)), elements];
}

export async function writeNpy(path: Path, array: HostArray): Promise<void> {
  await writeFileAtomically(path, encodeNpy(array));
}
