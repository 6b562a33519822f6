// Arithmetic, logic, casts and activations.

import { elu, mish } from "../../../dsl/functional/index.js";
import * as ops from "../../../dsl/ops/index.js";
import { convert } from "../../../dsl/primitives.js";
import type { Value } from "../../../dsl/value.js";
import { bytesOf, type DType, isFloat, isInt, RANGE } from "../../../ir/base/dtype.js";
import { dataTypeOf } from "../data-types.js";
import { type OnnxNode, type Rule, type Rules, withGap } from "../node.js";

const unary =
  (fn: (x: Value) => Value): Rule =>
  (node) =>
    fn(node.input());
const binary =
  (fn: (a: Value, b: Value) => Value): Rule =>
  (node) =>
    fn(node.input(0), node.input(1));
const variadic =
  (fn: (a: Value, b: Value) => Value): Rule =>
  (node) =>
    node.inputs().reduce((a, b) => fn(a, b));

const hardSigmoid = (x: Value, alpha: number, beta: number): Value =>
  ops.clamp(ops.add(ops.mul(x, alpha), beta), 0, 1);

interface Activation {
  /** The defaults of the parameters that it has. */
  readonly alpha?: number;
  readonly beta?: number;
  apply(x: Value, alpha: number, beta: number): Value;
}

/** Those that a recurrent op can name too. */
export const ACTIVATIONS: Readonly<Record<string, Activation>> = {
  Relu: { apply: (x) => ops.relu(x) },
  Tanh: { apply: (x) => ops.tanh(x) },
  Sigmoid: { apply: (x) => ops.sigmoid(x) },
  Softsign: { apply: (x) => ops.div(x, ops.add(ops.abs(x), 1)) },
  Softplus: { apply: (x) => ops.softplus(x) },
  LeakyRelu: { alpha: 0.01, apply: (x, alpha) => ops.leakyRelu(x, alpha) },
  ThresholdedRelu: { alpha: 1, apply: (x, alpha) => ops.where(ops.gt(x, alpha), x, 0) },
  Elu: { alpha: 1, apply: (x, alpha) => elu(x, alpha) },
  HardSigmoid: {
    alpha: 0.2,
    beta: 0.5,
    apply: (x, alpha, beta) => ops.where(ops.isnan(x), x, hardSigmoid(x, alpha, beta)),
  },
};

function clip(node: OnnxNode): Value {
  const x = node.input();
  const [low, high] = ["min", "max"].map((name, i) =>
    node.has(name) ? node.float(name) : node.operand(i + 1),
  );
  return low === undefined && high === undefined ? x : ops.clamp(x, low, high);
}

function pow(node: OnnxNode): Value {
  const [x, exponent] = [node.input(0), node.input(1)];
  const known = node.operand(1);
  const y =
    typeof known === "number" && (isFloat(x.dtype) || known >= 0) ? ops.pow(x, known) : ops.pow(x, exponent);
  return convert(ops.broadcastTo(y, ops.broadcastShapes([x.shape, exponent.shape])), x.dtype);
}

/** On the chip, an infinity cast to f16 is NaN. A mask of -Infinity must stay a mask. */
function cast(x: Value, to: DType): Value {
  if (x.dtype !== "f32" || to !== "f16") return convert(x, to);
  return convert(ops.where(ops.isinf(x), ops.clamp(x, ...RANGE.f16), x), to);
}

function bitShift(node: OnnxNode): Value {
  const [x, count] = [node.input(0), node.input(1)];
  const left = node.choice("direction", ["LEFT", "RIGHT"]) === "LEFT";
  const bits = 8 * bytesOf(x.dtype);
  // The chip takes the count modulo 32; ONNX shifts everything out.
  const beyond = left || x.dtype[0] === "u" ? 0 : ops.bitwiseRightShift(x, bits - 1);
  const shifted = (left ? ops.bitwiseLeftShift : ops.bitwiseRightShift)(x, count);
  return ops.where(ops.logicalAnd(ops.ge(count, 0), ops.lt(count, bits)), shifted, beyond);
}

function bitCast(node: OnnxNode): Value {
  const [x, to] = [node.input(), node.dtype("to")];
  const resized = (["i64", "f64", "u64", "bf16"] as const).map(dataTypeOf);
  if (resized.includes(node.int("to"))) throw node.unsupported("types that are held in another width");
  if (to === "bool") throw node.unsupported("a result of bool");
  return ops.bitcast(x.dtype === "bool" ? convert(x, "u8") : x, to);
}

function isInf(node: OnnxNode): Value {
  const x = convert(node.input(), "f32");
  const wanted = ops.logicalOr(
    ops.logicalAnd(ops.gt(x, 0), node.flag("detect_positive", true)),
    ops.logicalAnd(ops.lt(x, 0), node.flag("detect_negative", true)),
  );
  return ops.logicalAnd(ops.isinf(x), wanted);
}

function dropout(node: OnnxNode): Value[] {
  const x = node.input();
  const ratio = node.number(2, 0) ? node.number(1, 0.5) : 0;
  const mask = ratio
    ? ops.bernoulli(x.shape, 1 - ratio)
    : ops.ones(x.shape, node.opset < 10 ? x.dtype : "bool");
  return [ratio ? ops.where(mask, ops.mul(x, 1 / (1 - ratio)), 0) : x, mask];
}

const gelu: Rule = (node) =>
  ops.gelu(node.input(), { approximate: node.choice("approximate", ["none", "tanh"]) });

function swish(node: OnnxNode): Value {
  const [x, alpha] = [node.input(), node.float("alpha", 1)];
  return alpha === 1 ? ops.silu(x) : ops.mul(x, ops.sigmoid(ops.mul(x, alpha)));
}

const gated =
  (gate: Rule): Rule =>
  (node) =>
    ops.mul(gate(node) as Value, node.input(1));

const SKIPS_NAN = "Gives the other operand when one is NaN, as the chip does";

export const ELEMENTWISE: Rules = {
  Abs: unary(ops.abs),
  Acos: unary(ops.acos),
  Acosh: unary(ops.acosh),
  Asin: unary(ops.asin),
  Asinh: unary(ops.asinh),
  Atan: unary(ops.atan),
  Atanh: unary(ops.atanh),
  BitwiseNot: unary(ops.bitwiseNot),
  Ceil: unary(ops.ceil),
  Cos: unary(ops.cos),
  Cosh: unary(ops.cosh),
  Erf: unary((x) => convert(ops.erf(x), x.dtype)),
  Erfc: withGap(
    "Not in ONNX, but tf2onnx writes it for Keras's GELU. Computed as 1 - erf",
    unary((x) => ops.sub(1, ops.erf(x))),
  ),
  Exp: unary(ops.exp),
  Expm1: unary(ops.expm1),
  Floor: unary(ops.floor),
  IsNaN: unary(ops.isnan),
  Log: unary(ops.log),
  Log1p: unary(ops.log1p),
  Neg: unary(ops.neg),
  Not: unary(ops.logicalNot),
  Reciprocal: unary(ops.reciprocal),
  Round: unary(ops.round),
  Sign: unary((x) => (isFloat(x.dtype) ? ops.where(ops.isnan(x), x, ops.sign(x)) : ops.sign(x))),
  Sin: unary(ops.sin),
  Sinh: unary(ops.sinh),
  Sqrt: unary(ops.sqrt),
  Tan: unary(ops.tan),

  Add: binary(ops.add),
  Sub: binary(ops.sub),
  Mul: binary(ops.mul),
  Div: binary((a, b) => ops.div(a, b, isInt(a.dtype) ? { roundingMode: "trunc" } : {})),
  Mod: (node) => (node.flag("fmod") ? ops.fmod : ops.remainder)(node.input(0), node.input(1)),
  Pow: pow,
  And: binary(ops.logicalAnd),
  Or: binary(ops.logicalOr),
  Xor: binary(ops.logicalXor),
  BitwiseAnd: binary(ops.bitwiseAnd),
  BitwiseOr: binary(ops.bitwiseOr),
  BitwiseXor: binary(ops.bitwiseXor),
  BitShift: bitShift,
  Equal: binary(ops.eq),
  Greater: binary(ops.gt),
  GreaterOrEqual: binary(ops.ge),
  Less: binary(ops.lt),
  LessOrEqual: binary(ops.le),
  Max: withGap(SKIPS_NAN, variadic(ops.maximum)),
  Min: withGap(SKIPS_NAN, variadic(ops.minimum)),
  Sum: variadic(ops.add),
  Mean: (node) => ops.div(variadic(ops.add)(node) as Value, node.items.length),
  Where: (node) => ops.where(node.input(0), node.input(1), node.input(2)),
  Clip: clip,
  IsInf: withGap("f16 has no infinities", isInf),

  Cast: withGap("To f16 saturates; to bf16 does not round", (node) => cast(node.input(), node.dtype("to"))),
  CastLike: binary((x, like) => cast(x, like.dtype)),
  BitCast: withGap("Not for bf16 or 64-bit types, nor to bool", bitCast),
  Dropout: withGap("In training mode, the random numbers come from the option `seed`", dropout),

  ...Object.fromEntries(
    Object.entries(ACTIVATIONS).map(([name, { alpha = 0, beta = 0, apply }]): [string, Rule] => [
      name,
      (node) => apply(node.input(), node.float("alpha", alpha), node.float("beta", beta)),
    ]),
  ),
  Celu: (node) => ops.mul(elu(ops.div(node.input(), node.float("alpha", 1))), node.float("alpha", 1)),
  Selu: (node) => ops.mul(elu(node.input(), node.float("alpha", 1.6732632)), node.float("gamma", 1.050701)),
  Gelu: gelu,
  Swish: swish,
  GeGLU: gated(gelu),
  SwiGLU: gated(swish),
  HardSwish: unary((x) => ops.mul(x, hardSigmoid(x, 1 / 6, 0.5))),
  Mish: unary(mish),
  PRelu: binary((x, slope) => ops.where(ops.gt(x, 0), x, ops.mul(x, slope))),
  Shrink(node) {
    const [x, bias] = [node.input(), node.float("bias", 0)];
    const shrunk = ops.where(ops.gt(x, 0), ops.sub(x, bias), ops.add(x, bias));
    return convert(ops.where(ops.gt(ops.abs(x), node.float("lambd", 0.5)), shrunk, 0), x.dtype);
  },
};
