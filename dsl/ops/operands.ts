// What ops do with their arguments first: axes, broadcasting and type promotion, by PyTorch's rules.

import { DTYPES, type DType, isFloat, isInt, STORAGE } from "../../ir/base/dtype.js";
import { clampToHalf } from "../../ir/base/half.js";
import { range, type Shape, showShape, showType } from "../../ir/base/shape.js";
import { convert, filled, stretch } from "../primitives.js";
import { op, refuse } from "../scope.js";
import { checkValue, describe, Value } from "../value.js";

export type Operand = Value | number | boolean;
export type Axes = number | readonly number[];

/** Defines an op whose first argument is a tensor. */
export function tensorOp<A extends unknown[], R>(
  name: string,
  fn: (x: Value, ...args: A) => R,
): (x: Value, ...args: A) => R {
  return (x, ...args) => op(name, () => fn(checkValue(x), ...args));
}

export function checkShape<S extends Shape>(shape: S): S {
  if (Array.isArray(shape) && shape.every((size) => Number.isSafeInteger(size) && size >= 0)) return shape;
  const given = Array.isArray(shape) ? `[${shape.map(describe).join(", ")}]` : describe(shape);
  throw refuse(`a shape is made of whole numbers that are not negative, but got ${given}`);
}

export function checkDType(dtype: DType): DType {
  if (DTYPES.includes(dtype)) return dtype;
  throw refuse(`unknown dtype ${describe(dtype)}; use one of ${DTYPES.join(", ")}`);
}

/** A whole number known while tracing. */
export function checkInteger(what: string, value: number): number {
  if (Number.isSafeInteger(value)) return value;
  const hint =
    (value as unknown) instanceof Value ? "; for a position computed on the device, use dynamicSlice" : "";
  throw refuse(`${what} must be a whole number, but is ${describe(value)}${hint}`);
}

/** Negative axes count from the end. */
export function axisOf(axis: number, rank: number): number {
  if (checkInteger("the axis", axis) >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw refuse(
    `there is no axis ${axis}; expected ${rank ? `${-rank} to ${rank - 1}` : "none, for a scalar"}`,
  );
}

/** In the order given; all of them when none are given. */
export function axesOf(axes: Axes | undefined, rank: number): number[] {
  if (axes === undefined) return range(rank);
  const list = [axes].flat().map((axis) => axisOf(axis, rank));
  if (new Set(list).size < list.length) throw refuse(`${showShape([axes].flat())} names an axis twice`);
  return list;
}

export function broadcastShapes(shapes: readonly Shape[]): Shape {
  const rank = Math.max(0, ...shapes.map((shape) => shape.length));
  return range(rank, -rank).map((axis) => {
    const [size = 1, other] = new Set(shapes.map((shape) => shape.at(axis) ?? 1).filter((n) => n !== 1));
    if (other === undefined) return size;
    throw refuse(
      `shapes ${shapes.map(showShape).join(" and ")} do not broadcast: sizes ${size} and ${other} differ`,
    );
  });
}

const kindOf = (dtype: DType): number => (isFloat(dtype) ? 2 : Number(isInt(dtype)));

/** The narrowest type that holds both. Where PyTorch would take a 16-bit or 64-bit integer, it is i32. */
export function promote(a: DType, b: DType): DType {
  if (kindOf(a) !== kindOf(b)) return kindOf(a) > kindOf(b) ? a : b;
  if (a === b) return a;
  if (isFloat(a)) return "f32";
  return [a, b].every((dtype) => dtype[0] === "u") ? "u32" : "i32";
}

/** Numbers count for least, then scalars: they decide only by being of a higher kind, such as float. */
export function resultType(operands: readonly Operand[]): DType {
  const tiers: DType[] = ["bool", "bool", "bool"];
  for (const x of operands) {
    if (typeof x === "boolean") continue;
    const tier = typeof x === "number" ? 2 : Number(checkValue(x).shape.length === 0);
    tiers[tier] = promote(tiers[tier], typeof x !== "number" ? x.dtype : Number.isInteger(x) ? "i32" : "f32");
  }
  return tiers.reduce((strong, weak) => (kindOf(weak) > kindOf(strong) ? weak : strong));
}

export function floatType(dtype: DType): DType {
  return isFloat(dtype) ? dtype : "f32";
}

/** A number as a type stores it. Integers wrap, as in PyTorch; f16 saturates. */
export function scalarAs(value: number | boolean, dtype: DType): number {
  if (typeof value !== "number" && typeof value !== "boolean")
    throw refuse(`expected a number, but got ${describe(value)}`);
  const number = Number(value);
  if (dtype === "bool") return Number(number !== 0);
  if (isFloat(dtype)) return dtype === "f16" ? clampToHalf(number) : number;
  if (number >= -(2 ** 31) && number < 2 ** 32) return STORAGE[dtype].of(number)[0];
  throw refuse(`${dtype} cannot hold ${number}; cast the tensor to f32 first`);
}

/** An operand in the given type, stretched to the given shape. */
export function conform(x: Operand, dtype: DType, shape: Shape): Value {
  if (typeof x === "number" || typeof x === "boolean") return filled(shape, scalarAs(x, dtype), dtype);
  const fits = checkValue(x).shape.every(
    (size, i) => size === 1 || size === shape[i + shape.length - x.shape.length],
  );
  if (fits && x.shape.length <= shape.length) return stretch(convert(x, dtype), shape);
  throw refuse(`${showType(x)} does not broadcast to ${showShape(shape)}`);
}

export function commonShape(operands: readonly Operand[]): Shape {
  return broadcastShapes(operands.flatMap((x) => (x instanceof Value ? [x.shape] : [])));
}

/** Brings operands to one type and one shape. */
export function align(operands: readonly Operand[], dtype = resultType(operands)): Value[] {
  const shape = commonShape(operands);
  return operands.map((x) => conform(x, dtype, shape));
}

/** Computes in f32, and returns f16 for f16. The compiler fuses the casts, so no f32 copy is stored. */
export function inF32(x: Value, fn: (wide: Value) => Value): Value {
  return convert(fn(convert(x, "f32")), floatType(x.dtype));
}

export function checkList(tensors: readonly Value[]): readonly Value[] {
  if (Array.isArray(tensors) && tensors.length > 0) return tensors.map(checkValue);
  throw refuse(`expected a list of at least one tensor, but got ${describe(tensors)}`);
}

/** Brings tensors to one type, leaving their shapes alone. */
export function unify(tensors: readonly Value[]): Value[] {
  const dtype = checkList(tensors)
    .map((x) => x.dtype)
    .reduce(promote);
  return tensors.map((x) => convert(x, dtype));
}
