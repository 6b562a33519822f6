// Reductions and running totals.
import { isFloat } from "../../ir/base/dtype.js";
import type { Combiner } from "../../ir/base/scalar-ops.js";
import { product, showType } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { convert, iota, reduce, scan, withShape } from "../primitives.js";
import { checkOptionNames, refuse } from "../scope.js";
import { describe, Value } from "../value.js";
import {
  abs,
  add,
  detach,
  div,
  eq,
  isfinite,
  isnan,
  lt,
  mul,
  ne,
  pow,
  sign,
  square,
  sub,
  where,
} from "./arithmetic.js";
import { exp, log, sqrt } from "./functions.js";
import { type Axes, axesOf, axisOf, inF32, tensorOp } from "./operands.js";

export interface ReduceOptions {
  readonly keepDims?: boolean;
}

/** Whether reduced axes stay, with size 1. */
export type Keep = boolean | ReduceOptions;

type Reduction = (x: Value, axes?: Axes, keep?: Keep) => Value;

function reducedAxes(x: Value, axes: Axes | undefined): number[] {
  if ((axes as unknown) instanceof Value)
    throw refuse("expected an axis, but got a tensor; to compare two tensors, use maximum or minimum");
  // As in PyTorch, a scalar can be reduced over axis 0 or -1.
  const rank = x.shape.length;
  return axesOf(axes, axes === undefined ? rank : Math.max(1, rank))
    .filter((axis) => axis < rank)
    .sort((a, b) => a - b);
}

/** Reduces by `fn`, whose result may or may not keep the reduced axes: it is reshaped as `keep` asks. */
function over(x: Value, given: Axes | undefined, keep: Keep, fn: (axes: number[]) => Value): Value {
  if (typeof keep !== "boolean") checkOptionNames(keep, ["keepDims"]);
  const kept = typeof keep === "boolean" ? keep : keep.keepDims;
  const axes = reducedAxes(x, given);
  return withShape(
    fn(axes),
    x.shape.flatMap((size, axis) => (axes.includes(axis) ? (kept ? [1] : []) : [size])),
  );
}

function reduction(name: string, fn: (x: Value, axes: number[]) => Value): Reduction {
  return tensorOp(name, (x, axes?: Axes, keep: Keep = false) => over(x, axes, keep, (list) => fn(x, list)));
}

const countOf = (x: Value, axes: number[]): number => product(axes.map((axis) => x.shape[axis]));

/** Totals are taken in 32 bits. Those of f16 are rounded back at the end. */
function widely(x: Value, fn: (wide: Value) => Value): Value {
  return isFloat(x.dtype) ? inF32(x, fn) : fn(convert(x, x.dtype === "u32" ? "u32" : "i32"));
}

function extreme(fn: "min" | "max", x: Value, axes: number[]): Value {
  if (countOf(x, axes) === 0) throw refuse(`${showType(x)} has no elements along the reduced axes`);
  return reduce(x.dtype !== "bool" ? fn : fn === "max" ? "or" : "and", x, axes);
}

export const sum = reduction("sum", (x, axes) => widely(x, (wide) => reduce("add", wide, axes)));
export const prod = reduction("prod", (x, axes) => widely(x, (wide) => reduce("mul", wide, axes)));
export const mean = reduction("mean", (x, axes) =>
  inF32(x, (wide) => div(sum(wide, axes), countOf(x, axes))),
);
/** The values alone, like PyTorch's `amax`: equal ones share the gradient. */
export const max = reduction("max", (x, axes) => extreme("max", x, axes));
export const min = reduction("min", (x, axes) => extreme("min", x, axes));
export const any = reduction("any", (x, axes) => reduce("or", convert(x, "bool"), axes));
export const all = reduction("all", (x, axes) => reduce("and", convert(x, "bool"), axes));

export const logsumexp = reduction("logsumexp", (x, axes) =>
  inF32(x, (wide) => {
    const top = over(wide, axes, true, () => detach(reduce("max", wide, axes)));
    const shift = where(isfinite(top), top, 0);
    return add(log(sum(exp(sub(wide, shift)), axes, true)), shift);
  }),
);

export interface VarianceOptions {
  /** Taken from the count before dividing: 1 by default, 0 for the population's variance. */
  readonly correction?: number;
  readonly keepDims?: boolean;
}

function spread(
  name: string,
  finish: (variance: Value) => Value,
): (x: Value, axes?: Axes, options?: VarianceOptions) => Value {
  return tensorOp(name, (x, given?: Axes, options: VarianceOptions = {}) => {
    checkOptionNames(options, ["correction", "keepDims"]);
    return over(x, given, options.keepDims ?? false, (axes) =>
      inF32(x, (wide) => {
        const squares = sum(square(sub(wide, mean(wide, axes, true))), axes);
        return finish(div(squares, Math.max(0, countOf(x, axes) - (options.correction ?? 1))));
      }),
    );
  });
}

/** The p-th root, with PyTorch's subgradient of 0 at 0. */
function root(x: Value, p: number): Value {
  return customGradient(
    [x],
    (input) => (p === 2 ? sqrt(input) : pow(input, 1 / p)),
    (g, y, [input]) => [where(eq(input, 0), 0, div(g, mul(pow(where(eq(input, 0), 1, y), p - 1), p)))],
  );
}

export const variance = spread("var", (value) => value);
export const std = spread("std", (value) => root(value, 2));

/** The vector p-norm. */
export const norm = tensorOp("norm", (x, p: number = 2, given?: Axes, keep: Keep = false) => {
  if (typeof p !== "number" || Number.isNaN(p)) throw refuse(`p must be a number, but is ${describe(p)}`);
  return over(x, given, keep, (axes) =>
    inF32(x, (wide) => {
      if (p === 0) return sum(add(abs(sign(wide)), isnan(wide)), axes);
      if (p === 1) return sum(abs(wide), axes);
      if (!Number.isFinite(p))
        return where(any(isnan(wide), axes), Number.NaN, extreme(p > 0 ? "max" : "min", abs(wide), axes));
      if (p === 2) return root(sum(square(wide), axes), 2);
      // Below 1, the power's slope at 0 is infinite.
      const size = p > 0 && p < 1 ? where(ne(wide, 0), abs(wide), 0) : abs(wide);
      return root(sum(pow(size, p), axes), p);
    }),
  );
});

function position(name: string, best: Reduction): (x: Value, axis?: number, keep?: Keep) => Value {
  return tensorOp(name, (x, given?: number, keep: Keep = false) =>
    over(x, given, keep, (axes) => {
      const [values, axis] = axes.length === 1 ? [x, axes[0]] : [withShape(x, [product(x.shape)]), 0];
      const [places, size] = [iota(values.shape, axis), values.shape[axis]];
      const hits = where(eq(values, best(values, axis, true)), places, size);
      if (!isFloat(x.dtype)) return reduce("min", hits, [axis]);
      // `best` passes over NaN, which must win. So the place of a NaN is counted from the end, below zero.
      const first = reduce("min", where(isnan(values), sub(places, size), hits), [axis]);
      return where(lt(first, 0), add(first, size), first);
    }),
  );
}

/** The first position of the greatest value, or of a NaN, as i32. Without an axis, in the flattened tensor. */
export const argmax = position("argmax", max);
export const argmin = position("argmin", min);

function running(name: string, fn: Combiner): (x: Value, axis?: number) => Value {
  return tensorOp(name, (x, given: number = -1) => {
    const axis = axisOf(given, Math.max(1, x.shape.length));
    return widely(x, (wide) => (x.shape.length === 0 ? wide : scan(fn, wide, axis)));
  });
}

export const cumsum = running("cumsum", "add");
export const cumprod = running("cumprod", "mul");
