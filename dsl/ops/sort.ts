import { range, showType } from "../../ir/base/shape.js";
import { convert, emit, withOrder } from "../primitives.js";
import { checkCount, checkOptionNames, refuse } from "../scope.js";
import type { Value } from "../value.js";
import { axisOf, tensorOp } from "./operands.js";

export interface Sorted {
  readonly values: Value;
  readonly indices: Value;
}

function sorted(x: Value, given: number, descending: boolean, count?: number): Sorted {
  const rank = x.shape.length;
  const axis = axisOf(given, rank);
  const keep = count ?? x.shape[axis];
  if (keep > x.shape[axis])
    throw refuse(`k is ${keep}, but axis ${given} of ${showType(x)} has only ${x.shape[axis]} elements`);
  // A swap is its own inverse.
  const order = range(rank)
    .with(axis, rank - 1)
    .with(-1, axis);
  const keys = withOrder(x.dtype === "bool" ? convert(x, "u8") : x, order);
  const [values, indices] = emit({ kind: "sort", descending, keep }, [keys]).map((y) => withOrder(y, order));
  return { values: convert(values, x.dtype), indices };
}

export interface SortOptions {
  readonly descending?: boolean;
}

/** Stable, with NaN greatest. */
export const sort = tensorOp("sort", (x, axis: number = -1, options: SortOptions = {}) => {
  checkOptionNames(options, ["descending"]);
  return sorted(x, axis, options.descending ?? false);
});

export const argsort = tensorOp(
  "argsort",
  (x, axis?: number, options?: SortOptions) => sort(x, axis, options).indices,
);

export interface TopkOptions {
  /** True unless told. */
  readonly largest?: boolean;
}

export const topk = tensorOp("topk", (x, k: number, axis: number = -1, options: TopkOptions = {}) => {
  checkOptionNames(options, ["largest"]);
  return sorted(x, axis, options.largest ?? true, checkCount("k", k));
});
