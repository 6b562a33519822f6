// Reading and writing at positions computed on the device. Out of range, a read gives zero and a
// write is dropped.

import { isFloat, isInt } from "../../ir/base/dtype.js";
import { type Combiner, identityOf } from "../../ir/base/scalar-ops.js";
import { product, range, type Shape, sameShape, showShape, showType } from "../../ir/base/shape.js";
import {
  convert,
  corner,
  filled,
  gatherRows,
  iota,
  padEnds,
  scatterRows,
  withOrder,
  withShape,
} from "../primitives.js";
import { checkCount, checkOptionNames, refuse } from "../scope.js";
import { checkValue, describe, Value } from "../value.js";
import { add, div, eq, floorDivide, logicalAnd, lt, maximum, mul, remainder, where } from "./arithmetic.js";
import { axisOf, conform, inF32, type Operand, tensorOp } from "./operands.js";
import { movedim, unsqueeze } from "./views.js";

function asIndices(index: Value): Value {
  if (isInt(checkValue(index).dtype)) return convert(index, "i32");
  throw refuse(`indices must be integers, but are ${showType(index)}; cast them to i32`);
}

/** Checks an index for the ops that work element by element, and returns the part of `x` that it covers. */
function covered(x: Value, axis: number, index: Value): Shape {
  const fits =
    index.shape.length === x.shape.length && index.shape.every((size, i) => i === axis || size <= x.shape[i]);
  if (fits) return index.shape.with(axis, x.shape[axis]);
  throw refuse(
    `the index must have the rank of ${showType(x)} and be no larger outside axis ${axis}, but is ${showType(index)}`,
  );
}

/** For axis 1, `result[i][j] = x[i][index[i][j]]`. */
export const gather = tensorOp("gather", (x, along: number, given: Value) => {
  const axis = axisOf(along, x.shape.length);
  const index = asIndices(given);
  const table = movedim(corner(x, covered(x, axis, index)), axis, -1);
  return movedim(gatherRows(table, movedim(index, axis, -1), x.shape.length - 1), -1, axis);
});

function scatterElements(
  fn: Combiner | "set",
  x: Value,
  along: number,
  given: Value,
  source: Operand,
): Value {
  const axis = axisOf(along, x.shape.length);
  const index = asIndices(given);
  const shape = covered(x, axis, index);
  const whole = source instanceof Value && source.shape.length > 0;
  if (
    whole &&
    (source.shape.length !== shape.length || source.shape.some((size, i) => size < index.shape[i]))
  )
    throw refuse(
      `the source must be at least as large as the index ${showShape(index.shape)}, but is ${showType(source)}`,
    );
  const updates = conform(whole ? corner(source, index.shape) : source, x.dtype, index.shape);
  const [table, rows, values] = [corner(x, shape), index, updates].map((y) => movedim(y, axis, -1));
  const result = movedim(scatterRows(fn, table, rows, values, shape.length - 1), -1, axis);
  if (sameShape(shape, x.shape)) return result;
  const inside = shape.map((size, i) => lt(iota(x.shape, i), size)).reduce((a, b) => logicalAnd(a, b));
  return where(
    inside,
    padEnds(
      result,
      shape.map((size, i) => x.shape[i] - size),
    ),
    x,
  );
}

/** For axis 1, `result[i][index[i][j]] = source[i][j]`. Of several writes to one element, the last wins. */
export const scatter = tensorOp("scatter", (x, axis: number, index: Value, source: Operand) =>
  scatterElements("set", x, axis, index, source),
);

export const scatterAdd = tensorOp("scatterAdd", (x, axis: number, index: Value, source: Operand) =>
  scatterElements("add", x, axis, index, source),
);

const COMBINERS = { sum: "add", prod: "mul", amax: "max", amin: "min" } as const;
const REDUCTIONS = [...Object.keys(COMBINERS), "mean"];
export type ScatterReduction = keyof typeof COMBINERS | "mean";

export interface ScatterReduceOptions {
  /** Whether the elements of `x` take part where something is scattered. True by default. */
  readonly includeSelf?: boolean;
}

export const scatterReduce = tensorOp(
  "scatterReduce",
  (
    x,
    axis: number,
    index: Value,
    source: Operand,
    how: ScatterReduction,
    options: ScatterReduceOptions = {},
  ) => {
    if (!REDUCTIONS.includes(how))
      throw refuse(`the reduction must be one of ${REDUCTIONS.join(", ")}, but is ${describe(how)}`);
    checkOptionNames(options, ["includeSelf"]);
    const { includeSelf = true } = options;
    const combine = (fn: Combiner, into: Value): Value => {
      const start = includeSelf
        ? into
        : scatterElements("set", into, axis, index, identityOf(fn, into.dtype));
      return scatterElements(fn, start, axis, index, source);
    };
    if (how !== "mean") return combine(COMBINERS[how], x);
    const counts = maximum(
      scatterElements("add", filled(x.shape, Number(includeSelf), "i32"), axis, index, 1),
      1,
    );
    if (isFloat(x.dtype)) return inF32(x, (wide) => div(combine("add", wide), counts));
    return convert(floorDivide(combine("add", convert(x, "i32")), counts), x.dtype);
  },
);

/** The order that moves `count` axes from position `from` to position `to`. */
function moveAxes(rank: number, count: number, from: number, to: number): number[] {
  return range(rank)
    .toSpliced(from, count)
    .toSpliced(to, 0, ...range(count, from));
}

/** Whole slices along an axis. The index may have any rank; its axes take that axis's place. */
export const indexSelect = tensorOp("indexSelect", (x, along: number, index: Value) => {
  const axis = axisOf(along, x.shape.length);
  const rows = gatherRows(movedim(x, axis, 0), asIndices(index));
  return withOrder(rows, moveAxes(rows.shape.length, index.shape.length, 0, axis));
});

function scatterSlices(fn: Combiner | "set", x: Value, along: number, given: Value, source: Value): Value {
  const axis = axisOf(along, x.shape.length);
  const index = asIndices(given);
  const shape = x.shape.toSpliced(axis, 1, ...index.shape);
  if (!sameShape(checkValue(source).shape, shape))
    throw refuse(`the source must have shape ${showShape(shape)}, but is ${showType(source)}`);
  const updates = withOrder(convert(source, x.dtype), moveAxes(shape.length, index.shape.length, axis, 0));
  return movedim(scatterRows(fn, movedim(x, axis, 0), index, updates), 0, axis);
}

export const indexAdd = tensorOp("indexAdd", (x, axis: number, index: Value, source: Value) =>
  scatterSlices("add", x, axis, index, source),
);
export const indexCopy = tensorOp("indexCopy", (x, axis: number, index: Value, source: Value) =>
  scatterSlices("set", x, axis, index, source),
);

/** Row i of the result is the sum of the rows of `x` whose id is i. */
export const segmentSum = tensorOp("segmentSum", (x, ids: Value, segments: number) => {
  const rank = checkValue(ids).shape.length;
  if (!sameShape(x.shape.slice(0, rank), ids.shape))
    throw refuse(`there must be an id for each row of ${showType(x)}, but the ids are ${showType(ids)}`);
  const dtype = x.dtype === "f16" ? "f32" : x.dtype === "bool" ? "i32" : x.dtype;
  const totals = indexAdd(
    filled([checkCount("the number of segments", segments), ...x.shape.slice(rank)], 0, dtype),
    0,
    ids,
    x,
  );
  return x.dtype === "f16" ? convert(totals, "f16") : totals;
});

export const oneHot = tensorOp("oneHot", (x, classes: number) =>
  convert(eq(unsqueeze(asIndices(x), -1), iota([checkCount("the number of classes", classes)], 0)), "i32"),
);

/** Every `step`-th of `size` positions from `start`, wrapping round. */
function windowAt(x: Value, axis: number, start: Value | number, size: number, step: number): Value {
  const length = x.shape[axisOf(axis, x.shape.length)];
  if (checkCount("the size", size) > length)
    throw refuse(`a window of ${size} does not fit axis ${axis} of ${showType(x)}`);
  if (typeof start !== "number" && product(asIndices(start).shape) !== 1)
    throw refuse(`the start must have one element, but is ${showType(start)}`);
  const first = typeof start === "number" ? checkCount("the start", start) : withShape(asIndices(start), []);
  const offsets = iota([Math.ceil(size / checkCount("the step", step, 1))], 0);
  return remainder(add(step === 1 ? offsets : mul(offsets, step), first), length);
}

export const dynamicSlice = tensorOp(
  "dynamicSlice",
  (x, axis: number, start: Value | number, size: number, step: number = 1) =>
    indexSelect(x, axis, windowAt(x, axis, start, size, step)),
);

/** `x` with the window that `source` covers from `start` replaced. */
export const dynamicUpdate = tensorOp(
  "dynamicUpdate",
  (x, source: Value, axis: number, start: Value | number) => {
    if (checkValue(source).dtype !== x.dtype || source.shape.length !== x.shape.length)
      throw refuse(`the source must have the dtype and rank of ${showType(x)}, but is ${showType(source)}`);
    return indexCopy(
      x,
      axis,
      windowAt(x, axis, start, source.shape[axisOf(axis, x.shape.length)], 1),
      source,
    );
  },
);
