// ONNX's element types, and the chip's type for each.
import type { DType } from "../../ir/base/dtype.js";
import { badInput, unsupported } from "../../ir/base/errors.js";
import { STORED, type StoredType } from "../elements.js";

/** By their number in TensorProto.DataType. */
const DATA_TYPES = `undefined f32 u8 i8 u16 i16 i32 i64 string bool f16 f64 u32 u64 complex64 complex128 bf16
  float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2`.split(
  /\s+/,
);

export function storedTypeOf(what: string, dataType = 0): StoredType {
  const name = DATA_TYPES[dataType] ?? `data type ${dataType}`;
  // Widened to 32 bits, 16-bit integers would not wrap or saturate where the model expects.
  if (Object.hasOwn(STORED, name) && !/^[iu]16$/.test(name)) return name as StoredType;
  if (dataType === 0) throw badInput(`${what} has no element type`);
  throw unsupported(`${what} is of type ${name}, which tilewright does not have`);
}

/** The 4-bit types, and the 8-bit ones that hold them. Only a stored tensor may have one. */
const FOUR_BITS: Readonly<Record<string, "u8" | "i8">> = { uint4: "u8", int4: "i8" };

export function dtypeOf(what: string, dataType?: number): DType {
  return STORED[storedTypeOf(what, dataType)].dtype;
}

/** A type's number in TensorProto.DataType. */
export function dataTypeOf(type: StoredType): number {
  return DATA_TYPES.indexOf(type);
}

/** The 8-bit type that holds a 4-bit one. Undefined for any other. */
export function holderOfFourBits(dataType = 0): "u8" | "i8" | undefined {
  return FOUR_BITS[DATA_TYPES[dataType]];
}
