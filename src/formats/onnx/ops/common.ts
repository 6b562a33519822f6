// What the rules of several ops share.
import { array } from "../../../base/array.js";
import type { DType } from "../../../base/dtype.js";
import { range, type Shape } from "../../../base/shape.js";
import * as ops from "../../../dsl/ops/index.js";
import { constant } from "../../../dsl/primitives.js";
import { checkCount, refuse } from "../../../dsl/scope.js";
import type { Value } from "../../../dsl/value.js";
import { checkLimit, LIMITS } from "../limits.js";

export function table(values: ArrayLike<number>, dtype: DType, shape: Shape = [values.length]): Value {
  return constant(array(values, shape, dtype));
}

/** 0 to count - 1, for a table that is computed while importing. */
export function tableRange(count: number): number[] {
  return range(checkLimit("the size of its table", checkCount("a size", count), LIMITS.folded));
}

/** The same, for steps that each become nodes of their own. */
export function pieceRange(count: number): number[] {
  return range(checkLimit("the number of its parts", checkCount("a count", count), LIMITS.pieces));
}

export function expectLength<T>(what: string, list: readonly T[], length: number): readonly T[] {
  if (list.length === length) return list;
  throw refuse(`${what} must have ${length} entries, but has ${list.length}`);
}

/** Negative indices count from the end. */
export function fromEnd(index: Value, size: number): Value {
  return ops.where(ops.lt(index, 0), ops.add(index, size), index);
}
