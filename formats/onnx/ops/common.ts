// What the rules of several ops share.

import * as ops from "../../../dsl/ops/index.js";
import { constant } from "../../../dsl/primitives.js";
import { checkCount, refuse } from "../../../dsl/scope.js";
import { perTrace, type Value } from "../../../dsl/value.js";
import { array } from "../../../ir/base/array.js";
import type { DType } from "../../../ir/base/dtype.js";
import { range, type Shape } from "../../../ir/base/shape.js";
import { checkLimit, LIMITS } from "../limits.js";

export function table(values: ArrayLike<number>, dtype: DType, shape: Shape = [values.length]): Value {
  return constant(array(values, shape, dtype));
}

const reserved = perTrace(() => ({ elements: 0 }));

/** Called before making a table, so that a small file cannot ask for endless time or memory. */
export function reserve(elements: number): void {
  const total = reserved().elements + checkCount("the size of its table", elements);
  reserved().elements = checkLimit("the elements in the tables of the model's ops", total, LIMITS.tables);
}

/** The cost of an entry of a JavaScript list, and of a traced step, in elements of a typed array. */
const [ENTRY, PIECE] = [64, 512];

/** 0 to count - 1, for a table that is computed while importing. */
export function tableRange(count: number): number[] {
  reserve(ENTRY * checkCount("a size", count));
  return range(count);
}

/** The same, for steps that each become nodes of their own. */
export function pieceRange(count: number): number[] {
  reserve(PIECE * checkLimit("the number of its parts", checkCount("a count", count), LIMITS.pieces));
  return range(count);
}

export function expectLength<T>(what: string, list: readonly T[], length: number): readonly T[] {
  if (list.length === length) return list;
  throw refuse(`${what} must have ${length} entries, but has ${list.length}`);
}

/** Negative indices count from the end. */
export function fromEnd(index: Value, size: number): Value {
  return ops.where(ops.lt(index, 0), ops.add(index, size), index);
}

/** Adds a term that an op may lack, such as a bias. */
export function addOptional(x: Value, term: Value | undefined): Value {
  return term ? ops.add(x, term) : x;
}
