// The element types that files hold, and how each becomes one of the chip's.
import { bytesIn, HostArray } from "../ir/base/array.js";
import { type DType, RANGE, STORAGE, type Storage } from "../ir/base/dtype.js";
import { badInput } from "../ir/base/errors.js";
import { MAX_RANK } from "../ir/base/limits.js";
import { product, type Shape, showShape } from "../ir/base/shape.js";
import { MAX_READ_BYTES } from "./source.js";

export type StoredType = DType | "f64" | "bf16" | "i64" | "u64" | "i16" | "u16";

export const STORED: Readonly<Record<StoredType, { readonly bytes: number; readonly dtype: DType }>> = {
  f32: { bytes: 4, dtype: "f32" },
  f16: { bytes: 2, dtype: "f16" },
  i32: { bytes: 4, dtype: "i32" },
  u32: { bytes: 4, dtype: "u32" },
  i8: { bytes: 1, dtype: "i8" },
  u8: { bytes: 1, dtype: "u8" },
  bool: { bytes: 1, dtype: "bool" },
  f64: { bytes: 8, dtype: "f32" },
  bf16: { bytes: 2, dtype: "f32" },
  i64: { bytes: 8, dtype: "i32" },
  u64: { bytes: 8, dtype: "u32" },
  i16: { bytes: 2, dtype: "i32" },
  u16: { bytes: 2, dtype: "i32" },
};

/** The bytes that a header promises, once its shape has been checked. `what` names the array. */
export function storedBytes(what: string, type: StoredType, shape: readonly unknown[]): number {
  if (shape.length > MAX_RANK)
    throw badInput(`${what} has ${shape.length} axes, but the limit is ${MAX_RANK}`);
  if (!shape.every((size): size is number => Number.isSafeInteger(size) && (size as number) >= 0)) {
    throw badInput(`${what} has the shape ${JSON.stringify(shape)}, but sizes must be whole numbers`);
  }
  const count = shape.includes(0) ? 0 : product(shape);
  const { bytes, dtype } = STORED[type];
  if (count * Math.max(bytes, STORED[dtype].bytes) > MAX_READ_BYTES) {
    throw badInput(`${what} claims to be ${type}${showShape(shape)}, but the limit for one array is 4 GiB`);
  }
  return count * bytes;
}

function narrow(what: string, wide: BigInt64Array | BigUint64Array, dtype: "i32" | "u32"): Storage[DType] {
  const [least, greatest] = RANGE[dtype];
  const data = new STORAGE[dtype](wide.length);
  for (let i = 0; i < data.length; i++) {
    const value = Number(wide[i]);
    if (value < least || value > greatest) {
      throw badInput(
        `${what}: element ${i} is ${wide[i]}, which does not fit ${dtype}; the IPU has no 64-bit integers`,
      );
    }
    data[i] = value;
  }
  return data;
}

function elementsOf(what: string, type: StoredType, buffer: ArrayBuffer): Storage[DType] {
  switch (type) {
    case "f64":
      return new Float32Array(new Float64Array(buffer));
    case "bf16": {
      const halves = new Uint16Array(buffer);
      const words = new Int32Array(halves.length);
      for (let i = 0; i < words.length; i++) words[i] = halves[i] << 16;
      return new Float32Array(words.buffer);
    }
    case "i64":
      return narrow(what, new BigInt64Array(buffer), "i32");
    case "u64":
      return narrow(what, new BigUint64Array(buffer), "u32");
    case "i16":
      return new Int32Array(new Int16Array(buffer));
    case "u16":
      return new Int32Array(new Uint16Array(buffer));
    case "bool":
      return new Uint8Array(buffer).map((byte) => (byte ? 1 : 0));
    default:
      return new STORAGE[type](buffer);
  }
}

/** Takes over `bytes`, which must fill their buffer, as those from a `ByteSource` do. */
export function decodeElements(
  what: string,
  type: StoredType,
  shape: Shape,
  bytes: Uint8Array,
  bigEndian = false,
): HostArray {
  const width = STORED[type].bytes;
  if (bigEndian && width > 1) {
    for (let at = 0; at < bytes.length; at += width) {
      for (let low = at, high = at + width - 1; low < high; low++, high--) {
        [bytes[low], bytes[high]] = [bytes[high], bytes[low]];
      }
    }
  }
  return new HostArray(STORED[type].dtype, shape, elementsOf(what, type, bytes.buffer as ArrayBuffer));
}

/** The little-endian bytes of an array that a user handed to a writer. */
export function encodeElements(what: string, array: HostArray): Uint8Array {
  const valid =
    Object.hasOwn(STORAGE, array?.dtype) &&
    Array.isArray(array.shape) &&
    ArrayBuffer.isView(array.data) &&
    array.data.byteLength === product(array.shape) * STORED[array.dtype].bytes;
  if (!valid) throw badInput(`${what} is not a host array; make one with array(data, shape)`);
  return bytesIn(array.data);
}
