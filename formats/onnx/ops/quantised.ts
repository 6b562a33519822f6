// Quantised tensors. Products of quantised tensors are exact, in i32.

import { along } from "../../../dsl/functional/shared.js";
import * as ops from "../../../dsl/ops/index.js";
import { convert, dot, padAxis } from "../../../dsl/primitives.js";
import { refuse } from "../../../dsl/scope.js";
import type { Value } from "../../../dsl/value.js";
import { bytesOf, type DType, isInt, RANGE } from "../../../ir/base/dtype.js";
import { ceilDiv, product, range, roundUp, showType } from "../../../ir/base/shape.js";
import { type OnnxNode, type Rule, type Rules, withGap } from "../node.js";
import { storedBehind } from "../weights.js";
import { addOptional } from "./common.js";
import { dequantiseWeights } from "./dequantise.js";
import { conv } from "./products.js";

/** A scale or zero point, shaped to broadcast: it is one number, one for each index of `axis`, or already shaped. */
function spread(parameter: Value, x: Value, axis: number): Value {
  if (product(parameter.shape) === 1) return ops.reshape(parameter, []);
  return parameter.shape.length === 1
    ? along(parameter, ops.axisOf(axis, x.shape.length), x.shape.length)
    : parameter;
}

function parameterOf(node: OnnxNode, index: number): Value | undefined {
  const [x, parameter, block] = [node.input(), node.optional(index), node.int("block_size", 0)];
  if (!parameter || block === 0) return parameter && spread(parameter, x, node.int("axis", 1));
  const axis = node.axis(1);
  return ops.narrow(ops.repeatInterleave(parameter, block, axis), axis, 0, x.shape[axis]);
}

const FOUR_BITS = { i8: [-8, 7], u8: [0, 15] } as const;

function saturate(steps: Value, zero: Value | undefined, dtype: DType, bits = 8): Value {
  if (!isInt(dtype)) throw refuse(`it cannot quantise to ${dtype}`);
  const [least, greatest] = bits === 4 ? FOUR_BITS[dtype === "i8" ? "i8" : "u8"] : RANGE[dtype];
  const rounded = ops.round(convert(steps, "f32"));
  return convert(ops.clamp(zero ? ops.add(rounded, zero) : rounded, least, greatest), dtype);
}

function centred(x: Value, zero: Value | undefined, axis: number): Value {
  return zero ? ops.sub(convert(x, "i32"), convert(spread(zero, x, axis), "i32")) : convert(x, "i32");
}

function quantize(node: OnnxNode): Value {
  const [scale, zero] = [node.required("y_scale", parameterOf(node, 1)), parameterOf(node, 2)];
  const steps = ops.div(convert(node.input(), node.dtype("precision", scale.dtype)), scale);
  if (zero && storedBehind(node.input(2))?.bits === 4) return saturate(steps, zero, zero.dtype, 4);
  return saturate(steps, zero, node.dtype("output_dtype", zero?.dtype ?? "u8"));
}

function dequantize(node: OnnxNode): Value {
  const x = node.input();
  const blocked = node.int("block_size", 0) !== 0;
  const [given, zero] = [1, 2].map((index) => (blocked ? node.optional(index) : parameterOf(node, index)));
  const scale = node.required("x_scale", given);
  const dtype = node.dtype("output_dtype", scale.dtype);
  const stored = node.input(1).shape.length <= 1 && bytesOf(x.dtype) === 1 && storedBehind(x);
  if (blocked || (stored && (x.shape.length === 2 || (stored.bits && x.shape.length > 2))))
    return dequantiseWeights(node, scale, zero, dtype);
  const steps = zero ? ops.sub(convert(x, "i32"), convert(zero, "i32")) : x;
  return convert(ops.mul(convert(steps, "f32"), scale), dtype);
}

/** The codes, their scale and their zero point. */
function dynamicQuantize(x: Value): Value[] {
  const [low, high] = [ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)];
  const scale = ops.where(ops.eq(low, high), 1, ops.div(ops.sub(high, low), 255));
  const zero = saturate(ops.div(ops.neg(low), scale), undefined, "u8");
  return [saturate(ops.div(x, scale), zero, "u8"), scale, zero];
}

/** From an i32 product to the output's steps. `axis` is the one that the weights' scales run along. */
function requantize(node: OnnxNode, total: Value, axis: number): Value {
  const [a, b, y] = [1, 4, 6].map((index, i) =>
    spread(convert(node.input(index), "f32"), total, i === 1 ? axis : -2),
  );
  const zero = node.input(7);
  return saturate(ops.mul(total, ops.div(ops.mul(a, b), y)), spread(zero, total, -2), zero.dtype);
}

/** f32 holds every whole number up to this. */
const EXACT_IN_F32 = 2 ** 24;

/** The most that a code can differ from its zero point. */
function reachOf(node: OnnxNode, { dtype }: Value, zero: Value | undefined): number {
  const [least, greatest] = RANGE[dtype];
  const known = zero ? node.around.peek(zero)?.data : [0];
  if (!known) return greatest - least;
  return Array.from(known).reduce((most, point) => Math.max(most, greatest - point, point - least), 1);
}

type Codes = readonly [codes: Value, zero: Value | undefined];

/** The matrix unit has no integers, so this multiplies in f32, in stretches of K too short for a sum to be rounded. */
function exactProduct(node: OnnxNode, left: Codes, right: Codes): Value {
  const [a, b] = [centred(...left, -2), centred(...right, -1)];
  const longest = Math.floor(EXACT_IN_F32 / (reachOf(node, ...left) * reachOf(node, ...right)));
  if (longest < 16 || a.shape.length < 2 || b.shape.length < 2) return ops.matmul(a, b);
  const depth = a.shape[a.shape.length - 1];
  if (depth <= longest) return convert(ops.matmul(convert(a, "f32"), convert(b, "f32")), "i32");
  if (depth !== b.shape.at(-2)) throw refuse(`the inner sizes of ${showType(a)} and ${showType(b)} differ`);
  const fewest = ceilDiv(depth, longest);
  const count = range(fewest, fewest).find((each) => depth % each === 0) ?? fewest;
  const stretches = (x: Value, axis: number): Value =>
    ops.unflatten(padAxis(x, x.shape.length + axis, 0, roundUp(depth, count) - depth), axis, [count, -1]);
  const [rows, columns] = [stretches(convert(a, "f32"), -1), stretches(convert(b, "f32"), -2)];
  if (b.shape.length > 2)
    return ops.sum(convert(ops.matmul(ops.transpose(rows, -3, -2), columns), "i32"), -3);
  const rank = rows.shape.length;
  return ops.sum(convert(dot(rows, columns, [[rank - 2, 0]], [[rank - 1, 1]]), "i32"), 0);
}

/** Input 0 by input `b`, less their zero points, as i32. */
export function integerMatMul(node: OnnxNode, b: number, aZero: number, bZero: number): Value {
  return exactProduct(node, [node.input(0), node.optional(aZero)], [node.input(b), node.optional(bZero)]);
}

function dynamicQuantizeMatMul(node: OnnxNode): Value {
  const [codes, scale, zero] = dynamicQuantize(node.input());
  const total = exactProduct(node, [codes, zero], [node.input(1), node.optional(3)]);
  return addOptional(ops.mul(convert(total, "f32"), ops.mul(scale, node.input(2))), node.optional(4));
}

function matMulIntegerToFloat(node: OnnxNode): Value {
  const scale = ops.mul(node.input(2), node.input(3));
  return addOptional(
    convert(ops.mul(convert(integerMatMul(node, 1, 4, 5), "f32"), scale), scale.dtype),
    node.optional(6),
  );
}

const convolve = (node: OnnxNode, w: number, xZero: number, wZero: number): Value =>
  conv(
    node,
    centred(node.input(0, 3, true), node.optional(xZero), 1),
    centred(node.input(w), node.optional(wZero), 0),
    node.optional(8),
  );

const integersOnly = (rule: Rule): Rule =>
  withGap("Only integers: of 8 or 32 bits, or of 4 for stored tensors and zero points", rule);
const inIntegers = (rule: Rule): Rule => withGap("Slower than floats: the matrix unit has no integers", rule);
const SIGNED_RESULT = "an i8 result, which ONNX's definition saturates and its tests wrap";

export const QUANTISED: Rules = {
  QuantizeLinear: integersOnly(quantize),
  DequantizeLinear: integersOnly(dequantize),
  DynamicQuantizeLinear: (node) => dynamicQuantize(node.input()),
  MatMulInteger: (node) => integerMatMul(node, 1, 2, 3),
  "com.microsoft.DynamicQuantizeMatMul": dynamicQuantizeMatMul,
  "com.microsoft.MatMulIntegerToFloat": matMulIntegerToFloat,
  ConvInteger: inIntegers((node) => convolve(node, 1, 2, 3)),
  QLinearMatMul: withGap(`Not ${SIGNED_RESULT}`, (node) => {
    if (node.input(7).dtype === "i8")
      throw node.unsupported(`${SIGNED_RESULT}; quantise to u8, or in QDQ format`);
    return requantize(node, integerMatMul(node, 3, 2, 5), -1);
  }),
  QLinearConv: inIntegers((node) => requantize(node, convolve(node, 3, 2, 5), 1)),
};
