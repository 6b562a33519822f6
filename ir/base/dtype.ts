export type FloatType = "f32" | "f16";
export type IntType = "i32" | "u32" | "i8" | "u8";
export type DType = FloatType | IntType | "bool";

/** How the host holds each type: f16 as bit patterns, bool as bytes of 0 or 1. */
export interface Storage {
  f32: Float32Array;
  f16: Uint16Array;
  i32: Int32Array;
  u32: Uint32Array;
  i8: Int8Array;
  u8: Uint8Array;
  bool: Uint8Array;
}

export const STORAGE = {
  f32: Float32Array,
  f16: Uint16Array,
  i32: Int32Array,
  u32: Uint32Array,
  i8: Int8Array,
  u8: Uint8Array,
  bool: Uint8Array,
} as const;

export const DTYPES = Object.keys(STORAGE) as readonly DType[];

export const HALF_MAX = 65504;

/** The least and greatest value that arithmetic in each type can give. The chip has no f16 infinity. */
export const RANGE: Readonly<Record<DType, readonly [number, number]>> = {
  f32: [-Infinity, Infinity],
  f16: [-HALF_MAX, HALF_MAX],
  i32: [-(2 ** 31), 2 ** 31 - 1],
  u32: [0, 2 ** 32 - 1],
  i8: [-128, 127],
  u8: [0, 255],
  bool: [0, 1],
};

export function bytesOf(dtype: DType): number {
  return STORAGE[dtype].BYTES_PER_ELEMENT;
}

export function isFloat(dtype: DType): dtype is FloatType {
  return dtype === "f32" || dtype === "f16";
}

export function isInt(dtype: DType): dtype is IntType {
  return !isFloat(dtype) && dtype !== "bool";
}

/** The 32-bit type that holds every value of `dtype`. */
export function wideType(dtype: DType): DType {
  if (dtype === "f16" || dtype === "f32") return "f32";
  return dtype === "u32" ? "u32" : "i32";
}

/** How many elements make a 32-bit word, which is the unit of an exchange. */
export function perWord(dtype: DType): number {
  return 4 / bytesOf(dtype);
}
