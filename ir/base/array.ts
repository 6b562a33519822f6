import { DTYPES, type DType, isFloat, RANGE, STORAGE, type Storage } from "./dtype.js";
import { badInput } from "./errors.js";
import { floatToHalf, halfToFloat } from "./half.js";
import { product, type Shape, showShape, showType, type TensorType } from "./shape.js";

/** tsc cannot call `reduce` on a union of typed arrays, unless all of them share a signature. */
interface Reducible {
  reduce(fn: (total: number, value: number, index: number) => number, initial?: number): number;
}

/** A row-major array on the host. */
export class HostArray<D extends DType = DType, S extends Shape = Shape> implements TensorType<D, S> {
  readonly data: Storage[D] & Reducible;

  constructor(
    readonly dtype: D,
    readonly shape: S,
    data: Storage[D],
  ) {
    this.data = data as Storage[D] & Reducible;
  }

  /** The values as f32. For an f32 array this is `data` itself. */
  toFloat32(): Float32Array {
    if (this.data instanceof Float32Array) return this.data;
    const values = new Float32Array(this.data);
    if (this.dtype === "f16") for (let i = 0; i < values.length; i++) values[i] = halfToFloat(values[i]);
    return values;
  }

  /** The value of an array of one element. */
  item(): number {
    if (this.data.length !== 1) {
      throw badInput(`item: needs one element, but the array is ${showType(this)}; use toFloat32() or data`);
    }
    return this.dtype === "f16" ? halfToFloat(this.data[0]) : this.data[0];
  }
}

export function zerosOf<D extends DType>(type: TensorType<D>): HostArray<D> {
  return new HostArray(type.dtype, type.shape, new STORAGE[type.dtype](product(type.shape)) as Storage[D]);
}

/** The same values in another type. A value that an integer type cannot hold is an error. */
export function convertArray<D extends DType>(from: HostArray, dtype: D): HostArray<D> {
  if (from.dtype === dtype) return from as HostArray<D>;
  return new HostArray(dtype, from.shape, store(from.dtype === "f16" ? from.toFloat32() : from.data, dtype));
}

type Values = ArrayLike<number> | ArrayLike<bigint> | ArrayLike<boolean>;

function store<D extends DType>(values: Values, dtype: D): Storage[D] {
  const data = new STORAGE[dtype](values.length);
  const [least, greatest] = RANGE[dtype];
  const whole = !isFloat(dtype);
  for (let i = 0; i < data.length; i++) {
    const given = values[i];
    if (typeof given !== "number" && typeof given !== "bigint" && typeof given !== "boolean") {
      throw badInput(`array: element ${i} is not a number; give a flat list of numbers and a shape`);
    }
    const value = Number(given);
    if (whole && !(Number.isInteger(value) && value >= least && value <= greatest)) {
      throw badInput(
        `array: element ${i} is ${given}, but ${dtype} holds whole numbers from ${least} to ${greatest}`,
      );
    }
    data[i] = dtype === "f16" ? floatToHalf(value) : value;
  }
  return data as Storage[D];
}

const IMPLIED: Readonly<Record<string, DType>> = {
  Float16Array: "f16",
  Uint16Array: "f16",
  Int32Array: "i32",
  Int16Array: "i32",
  BigInt64Array: "i32",
  BigUint64Array: "u32",
  Uint32Array: "u32",
  Int8Array: "i8",
  Uint8Array: "u8",
  Uint8ClampedArray: "u8",
};

type Implied<T> = T extends Uint16Array | { [Symbol.toStringTag]: "Float16Array" }
  ? "f16"
  : T extends Int32Array | Int16Array | BigInt64Array
    ? "i32"
    : T extends Uint32Array | BigUint64Array
      ? "u32"
      : T extends Int8Array
        ? "i8"
        : T extends Uint8Array | Uint8ClampedArray
          ? "u8"
          : "f32";

/**
 * Makes a host array. A typed array of the dtype's own storage is used as it is, so a Uint16Array
 * gives f16 bit patterns; anything else gives values.
 */
export function array<T extends Values, const S extends Shape>(data: T, shape: S): HostArray<Implied<T>, S>;
export function array<D extends DType, const S extends Shape>(
  data: Values,
  shape: S,
  dtype: D,
): HostArray<D, S>;
export function array(data: Values, shape: Shape, given?: DType): HostArray {
  if (!Array.isArray(data) && !(ArrayBuffer.isView(data) && "length" in data)) {
    throw badInput("array: the data must be a typed array or a list of numbers");
  }
  if (!Array.isArray(shape) || !shape.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw badInput(
      `array: the shape must be a list of whole numbers, such as [2, 3], but is ${String(shape)}`,
    );
  }
  const kind: string = Reflect.get(data, Symbol.toStringTag) ?? "Array";
  const dtype = given ?? IMPLIED[kind] ?? "f32";
  if (!DTYPES.includes(dtype))
    throw badInput(`array: unknown dtype "${dtype}"; use one of ${DTYPES.join(", ")}`);
  if (data.length !== product(shape)) {
    throw badInput(
      `array: shape ${showShape(shape)} needs ${product(shape)} elements, but got ${data.length}`,
    );
  }
  if (kind === STORAGE[dtype].name && dtype !== "bool")
    return new HostArray(dtype, [...shape], data as Storage[DType]);
  return new HostArray(dtype, [...shape], store(data, dtype));
}

export function bytesIn(data: ArrayBufferView): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}
