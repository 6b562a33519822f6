// What several layers do with their arguments.

import { array } from "../../ir/base/array.js";
import { type Check, oneOf } from "../../ir/base/checks.js";
import { isFloat, isInt } from "../../ir/base/dtype.js";
import { type Shape, sameShape, showShape, showType } from "../../ir/base/shape.js";
import { parseOptions } from "../nn/options.js";
import { le, mean, sum, where } from "../ops/index.js";
import { constant, convert, withTrailingAxes } from "../primitives.js";
import { currentScope, refuse } from "../scope.js";
import { checkValue, describe, Value } from "../value.js";

/** Stands for the logarithm of zero. It is finite, so that differences of it are not NaN. */
export const LOG_ZERO = -1e30;

export const aTensor: Check = (value, path) => {
  if (!(value instanceof Value)) throw refuse(`option "${path}" must be a tensor, but is ${describe(value)}`);
};

/** Checks the options of the op being traced, and returns those that are given. */
export function given<T extends object>(options: T, fields: Readonly<Record<string, Check>>): T {
  return parseOptions(currentScope().origin.op, options, fields);
}

export function checkFloat(x: Value, what = "the input"): Value {
  if (isFloat(checkValue(x).dtype)) return x;
  throw refuse(`${what} must be f32 or f16, but is ${showType(x)}; cast it first`);
}

export function checkShapeOf(x: Value, shape: Shape, what: string): Value {
  if (sameShape(checkValue(x).shape, shape)) return x;
  throw refuse(`${what} must have shape ${showShape(shape)}, but is ${showType(x)}`);
}

/** Whole numbers of the given shape, as i32. */
export function integers(x: Value, shape: Shape, what: string): Value {
  if (isInt(checkShapeOf(x, shape, what).dtype)) return convert(x, "i32");
  throw refuse(`${what} must be integers, but got ${showType(x)}; cast to i32`);
}

export const wide = (x: Value): Value => convert(checkValue(x), "f32");

/** `clamp(x, least)`, but a NaN stays one. */
export const atLeast = (x: Value, least: number): Value => where(le(x, least), least, x);

/** A vector shaped to broadcast along one axis of a tensor of this rank. */
export function along(vector: Value, axis: number, rank: number): Value {
  return withTrailingAxes(vector, rank - axis);
}

export function vectorOf(values: readonly number[]): Value {
  return constant(array(values, [values.length]));
}

export type Reduction = "mean" | "sum" | "none";

export interface LossOptions<R extends string = Reduction> {
  /** "mean" unless told. */
  readonly reduction?: R;
}

export const aReduction = oneOf(["mean", "sum", "none"]);

export function reduced(losses: Value, reduction: Reduction = "mean"): Value {
  return reduction === "none" ? losses : reduction === "sum" ? sum(losses) : mean(losses);
}
