// The tensors that a model stores. Their headers are checked at once; their values are read on demand.

import { bytesIn, HostArray } from "../../ir/base/array.js";
import { RANGE } from "../../ir/base/dtype.js";
import { badInput, unsupported } from "../../ir/base/errors.js";
import { showShape, type TensorType } from "../../ir/base/shape.js";
import { decodeElements, STORED, storedBytes } from "../elements.js";
import { type ByteSource, checkRange } from "../source.js";
import { dataTypeOf, holderOfFourBits, storedTypeOf } from "./data-types.js";
import { mapTensor, nibblesIn } from "./nibbles.js";
import { type TensorProto, unpackIntegers } from "./proto.js";

export interface StoredTensor extends TensorType {
  /** Set if its 8-bit type stands for a 4-bit one. */
  readonly bits?: 4;
  /** The values, unless they are external data that was not fetched with the model. */
  peek(): HostArray | undefined;
  read(): Promise<HostArray>;
  /** The values of an int64 tensor, if one of them needs more than 32 bits and `peek` could give them. */
  largeIntegers?(): bigint[] | undefined;
}

export type OpenExternal = (location: string) => Promise<ByteSource>;

/** External tensors up to this size may decide a shape, so they are fetched with the model. */
const EAGER_EXTERNAL_BYTES = 4096;

function inlineBytes(tensor: TensorProto, width: number): Uint8Array | undefined {
  const plain = [tensor.rawData, tensor.floatData, tensor.doubleData].find((bytes) => bytes?.length);
  const packed = tensor.int32Data ?? tensor.int64Data ?? tensor.uint64Data;
  if (plain || !packed) return plain ?? new Uint8Array();
  const words = unpackIntegers(packed);
  if (!words) return undefined;
  const wide = bytesIn(words);
  return new Uint8Array((words.length / 2) * width).map(
    (_, at) => wide[Math.floor(at / width) * 8 + (at % width)],
  );
}

/** Exporters write "to the end" and "for ever" as the extremes of int64. Those become the extremes of i32. */
export function narrowed(what: string, value: number): number {
  const [least, greatest] = RANGE.i32;
  if (Math.abs(value) >= 2 ** 63 - 1024) return value < 0 ? least : greatest;
  if (value >= least && value <= greatest) return value;
  throw unsupported(`${what} holds ${value}, but the IPU has no 64-bit integers`);
}

export async function openTensor(tensor: TensorProto, openExternal: OpenExternal): Promise<StoredTensor> {
  const what = tensor.name ? `tensor "${tensor.name}"` : "a constant";
  const dtype = holderOfFourBits(tensor.dataType);
  if (dtype) {
    const count = storedBytes(what, "u8", tensor.dims);
    const bytes = await openTensor(
      { ...tensor, dataType: dataTypeOf("u8"), dims: [Math.ceil(count / 2)] },
      openExternal,
    );
    return {
      ...mapTensor(nibblesIn(bytes, [], count, dtype), { dtype, shape: tensor.dims }, (data) => data),
      bits: 4,
    };
  }
  const type = storedTypeOf(what, tensor.dataType);
  const shape = tensor.dims;
  const length = storedBytes(what, type, shape);
  const wrongSize = (actual: number | string): Error =>
    badInput(`${what} is ${type}${showShape(shape)}, which takes ${length} bytes, but has ${actual}`);
  const decode = (owned: Uint8Array): HostArray => {
    if (type !== "i64") return decodeElements(what, type, shape, owned);
    return new HostArray(
      "i32",
      shape,
      Int32Array.from(new BigInt64Array(owned.buffer), (n) => narrowed(what, Number(n))),
    );
  };
  const inMemory = (bytes: Uint8Array | undefined): StoredTensor => {
    if (bytes?.length !== length) throw wrongSize(bytes?.length ?? "damaged data");
    const peek = (): HostArray => decode(new Uint8Array(bytes));
    const largeIntegers = (): bigint[] | undefined => {
      const values = type === "i64" ? [...new BigInt64Array(new Uint8Array(bytes).buffer)] : [];
      return values.some((n) => n !== BigInt.asIntN(32, n)) ? values : undefined;
    };
    return { dtype: STORED[type].dtype, shape, peek, read: async () => peek(), largeIntegers };
  };
  if (tensor.dataLocation !== 1) return inMemory(inlineBytes(tensor, STORED[type].bytes));

  const entry = (key: string): string | undefined =>
    tensor.externalData.find((each) => each.key === key)?.value;
  const location = entry("location");
  const offset = Number(entry("offset") ?? 0);
  if (!location || !Number.isSafeInteger(offset) || offset < 0) {
    throw badInput(`${what} is external data, but lacks a valid location and offset`);
  }
  if (Number(entry("length") ?? length) !== length) throw wrongSize(`${entry("length")}`);
  const open = async (): Promise<ByteSource> => {
    const file = await openExternal(location);
    checkRange(file, offset, length);
    return file;
  };
  // An estimate needs no weights, so a file that is not there is an error only once it is read.
  const file = await open().catch((error) => {
    if (error?.cause?.code !== "ENOENT") throw error;
  });
  if (file && length <= EAGER_EXTERNAL_BYTES) return inMemory(await file.read(offset, length));
  return {
    dtype: STORED[type].dtype,
    shape,
    peek: () => undefined,
    read: async () => decode(await (await open()).read(offset, length)),
  };
}

/** The chip's arithmetic would turn an f16 infinity, as in a mask, into NaN. The bits below it are ±65504. */
export function saturated(tensor: StoredTensor): StoredTensor {
  if (tensor.dtype !== "f16") return tensor;
  const finite = <T extends HostArray | undefined>(array: T): T => {
    const bits = array?.data ?? [];
    for (let i = 0; i < bits.length; i++) if ((bits[i] & 0x7fff) === 0x7c00) bits[i]--;
    return array;
  };
  return { ...tensor, peek: () => finite(tensor.peek()), read: async () => finite(await tensor.read()) };
}
