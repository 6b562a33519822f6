// Convolutions over any number of spatial axes, in PyTorch's layouts.

import { product, range, type Shape, sameShape, showShape, showType } from "../../ir/base/shape.js";
import type { PlanOptions, Window } from "../../ir/graph/graph.js";
import { emit1, padBox, withOrder, withShape } from "../primitives.js";
import { checkCount, refuse } from "../scope.js";
import { checkValue, describe, type Value } from "../value.js";
import { add } from "./arithmetic.js";
import { checkInteger, tensorOp, unify } from "./operands.js";
import { planOf } from "./placement.js";
import { NO_LEAD, transposedConv } from "./transposed-conv.js";

/** One number for every spatial axis, or one for each. */
export type PerAxis = number | readonly number[];

export interface ConvOptions extends PlanOptions {
  readonly bias?: Value;
  readonly stride?: PerAxis;
  /** An axis may have a pair: before and after. */
  readonly padding?: number | readonly (number | readonly number[])[] | "same" | "valid";
  readonly dilation?: PerAxis;
  readonly groups?: number;
}

export interface ConvTransposeOptions extends ConvOptions {
  readonly outputPadding?: PerAxis;
}

const CONV_OPTIONS = ["bias", "stride", "padding", "dilation", "groups"];

function expandToRank<T>(name: string, given: T | readonly T[], rank: number): readonly T[] {
  const list = (Array.isArray(given) ? given : [given]) as readonly T[];
  if (list.length === rank || list.length === 1) return range(rank).map((i) => list[i] ?? list[0]);
  throw refuse(
    `${name} needs one number, or one for each of the ${rank} spatial axes, but has ${list.length}`,
  );
}

/** A convolution's operands as the primitive has them, with the groups on an axis of their own. */
interface Grouped extends Window {
  readonly x: Value;
  readonly w: Value;
  readonly before: number[];
  readonly after: number[];
  /** How far each axis of the dilated kernel reaches past its first element. */
  readonly reach: number[];
}

function group(input: Value, weight: Value, options: ConvOptions, transposed: boolean): Grouped {
  const [x, w] = unify([input, weight]);
  const { stride = 1, padding = 0, dilation: spacing = 1, groups = 1 } = options;
  const rank = w.shape.length - 2;
  const got = `got input ${showType(input)} and weight ${showType(weight)}`;
  if (rank < 1 || ![rank + 1, rank + 2].includes(x.shape.length))
    throw refuse(`the input must be [batch, channels, ...space] and the weight of the same rank; ${got}`);
  const [batch, channels, ...space] = x.shape.length === rank + 1 ? [1, ...x.shape] : x.shape;
  if (w.shape[0] % checkCount("groups", groups, 1))
    throw refuse(`${groups} groups do not divide the weight's first axis; ${got}`);
  const expected = transposed ? w.shape[0] : w.shape[1] * groups;
  if (channels !== expected)
    throw refuse(`the weight takes ${expected} channels, but the input has ${channels}; ${got}`);
  const strides = expandToRank("stride", stride, rank).map((n) => checkCount("stride", n, 1));
  const dilation = expandToRank("dilation", spacing, rank).map((n) => checkCount("dilation", n, 1));
  const reach = w.shape.slice(2).map((size, i) => (size - 1) * dilation[i]);
  const pairs = paddingPairs(padding, reach, strides);
  return {
    x: withShape(x, [batch, groups, channels / groups, ...space]),
    w: withShape(w, [groups, w.shape[0] / groups, ...w.shape.slice(1)]),
    strides,
    dilation,
    reach,
    before: pairs.map(([count]) => count),
    after: pairs.map(([, count]) => count),
  };
}

function paddingPairs(
  padding: NonNullable<ConvOptions["padding"]>,
  reach: number[],
  strides: number[],
): Shape[] {
  if (padding === "valid") return reach.map(() => [0, 0]);
  if (padding === "same") {
    if (strides.some((stride) => stride > 1))
      throw refuse('padding "same" needs a stride of 1; give the padding as numbers');
    return reach.map((total) => [Math.floor(total / 2), Math.ceil(total / 2)]);
  }
  if (typeof padding === "string")
    throw refuse(`padding must be numbers, "same" or "valid", but is ${describe(padding)}`);
  return expandToRank<PerAxis>("padding", padding, reach.length).map((pair) =>
    expandToRank("padding", pair, 2).map((n) => checkInteger("padding", n)),
  );
}

function ungroup(y: Value, input: Value, bias: Value | undefined): Value {
  const [batch, groups, channels, ...space] = y.shape;
  const shape = [groups * channels, ...space];
  const result = withShape(y, input.shape.length === shape.length ? shape : [batch, ...shape]);
  if (bias === undefined) return result;
  if (!sameShape(checkValue(bias).shape, [shape[0]]))
    throw refuse(`the bias must have shape [${shape[0]}], but is ${showType(bias)}`);
  return add(result, withShape(bias, [shape[0], ...space.map(() => 1)]));
}

/**
 * An axis that the kernel spans from end to end, as in a convolution over embeddings, joins the
 * channels. Left as it is, its gradient would slide the whole kernel over little but padding.
 */
function slide(x: Value, w: Value, { strides, dilation }: Window, plan: PlanOptions): Value {
  const spatial = range(strides.length, 3);
  const spanned = spatial.filter((axis) => w.shape[axis] > 1 && w.shape[axis] === x.shape[axis]);
  const order = [0, 1, 2, ...spanned, ...spatial.filter((axis) => !spanned.includes(axis))];
  const folded = (value: Value): Value => {
    const channels = product([2, ...spanned].map((axis) => value.shape[axis]));
    return withShape(
      withOrder(value, order),
      value.shape.map((size, axis) => (axis === 2 ? channels : spanned.includes(axis) ? 1 : size)),
    );
  };
  return emit1({ kind: "conv", strides, dilation }, spanned.length ? [folded(x), folded(w)] : [x, w], plan);
}

/** The weight is [out, in / groups, ...kernel]. */
export const conv = tensorOp("conv", (input, weight: Value, options: ConvOptions = {}) => {
  const plan = planOf(options, CONV_OPTIONS);
  const { x, w, strides, dilation, reach, before, after } = group(input, weight, options, false);
  const space = x.shape.slice(3).map((size, i) => before[i] + size + after[i]);
  if (space.some((size, i) => size <= reach[i]))
    throw refuse(
      `the kernel covers ${showShape(reach.map((n) => n + 1))}, but the padded input is only ${showShape(space)}`,
    );
  const padded = padBox(x, [...NO_LEAD, ...before], [...NO_LEAD, ...after]);
  return ungroup(slide(padded, w, { strides, dilation }, plan), input, options.bias);
});

/** The weight is [in, out / groups, ...kernel]. */
export const convTranspose = tensorOp(
  "convTranspose",
  (input, weight: Value, options: ConvTransposeOptions = {}) => {
    const plan = planOf(options, [...CONV_OPTIONS, "outputPadding"]);
    const grouped = group(input, weight, options, true);
    const { x, w, strides, reach, before } = grouped;
    const extra = expandToRank("outputPadding", options.outputPadding ?? 0, reach.length);
    const after = grouped.after.map((count, i) => count - checkCount("outputPadding", extra[i]));
    const space = x.shape
      .slice(3)
      .map((size, i) => (size - 1) * strides[i] + reach[i] + 1 - before[i] - after[i]);
    if (space.some((size) => size < 1))
      throw refuse(`the padding leaves an output of ${showShape(space)}; use less`);
    return ungroup(transposedConv(x, w, grouped, before, after, plan), input, options.bias);
  },
);

function ofRank<O>(
  name: string,
  rank: number,
  fn: (x: Value, weight: Value, options?: O) => Value,
): typeof fn {
  return tensorOp(name, (x, weight: Value, options?: O) => {
    if (checkValue(weight).shape.length !== rank + 2)
      throw refuse(`the weight must have ${rank + 2} axes, but is ${showType(weight)}`);
    return fn(x, weight, options);
  });
}

export const conv1d = ofRank("conv1d", 1, conv);
export const conv2d = ofRank("conv2d", 2, conv);
export const conv3d = ofRank("conv3d", 3, conv);
export const convTranspose1d = ofRank("convTranspose1d", 1, convTranspose);
export const convTranspose2d = ofRank("convTranspose2d", 2, convTranspose);
export const convTranspose3d = ofRank("convTranspose3d", 3, convTranspose);
