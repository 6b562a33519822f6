// Activations. Each has a hand-written gradient, which keeps one tensor for the backward pass.
import { customGradient } from "../autodiff/custom.js";
import { convert } from "../primitives.js";
import { checkOptionNames, refuse } from "../scope.js";
import { describe, type Value } from "../value.js";
import { add, div, gt, le, maximum, mul, square, sub, where } from "./arithmetic.js";
import { erf, exp, log, log1p, sigmoid, tanh } from "./functions.js";
import { type Axes, floatType, inF32, tensorOp } from "./operands.js";
import { max, sum } from "./reduce.js";

type Unary = (x: Value) => Value;

/**
 * Computes in f32. The slope shares most of its work with the value, so the forward pass makes both, and the
 * backward pass keeps only the slope, in the operand's type. Without a backward pass it is dead code.
 */
function smooth(x: Value, value: Unary, slope: Unary): Value {
  const input = convert(x, floatType(x.dtype));
  return customGradient(
    [input, inF32(input, slope)],
    (operand) => inF32(operand, value),
    (g, _, [, kept]) => [mul(g, kept), undefined],
  );
}

export const relu = tensorOp("relu", (x) =>
  customGradient(
    [x],
    (input) => maximum(input, 0),
    (g, y) => [where(le(y, 0), 0, g)],
  ),
);

export const leakyRelu = tensorOp("leakyRelu", (x, negativeSlope: number = 0.01) =>
  where(gt(x, 0), x, mul(x, negativeSlope)),
);

export const silu = tensorOp("silu", (x) =>
  smooth(
    x,
    (v) => mul(v, sigmoid(v)),
    (v) => {
      const s = sigmoid(v);
      return mul(s, add(1, mul(v, sub(1, s))));
    },
  ),
);

export interface SoftplusOptions {
  readonly beta?: number;
  readonly threshold?: number;
}

export const softplus = tensorOp("softplus", (x, options: SoftplusOptions = {}) => {
  checkOptionNames(options, ["beta", "threshold"]);
  const { beta = 1, threshold = 20 } = options;
  return smooth(
    x,
    (v) => where(gt(mul(v, beta), threshold), v, div(log1p(exp(mul(v, beta))), beta)),
    (v) => where(gt(mul(v, beta), threshold), 1, sigmoid(mul(v, beta))),
  );
});

export interface GeluOptions {
  readonly approximate?: "none" | "tanh";
}

const GELU_SCALE = Math.sqrt(2 / Math.PI);
const GELU_CUBIC = 0.044715;

export const gelu = tensorOp("gelu", (x, options: GeluOptions = {}) => {
  checkOptionNames(options, ["approximate"]);
  const { approximate = "none" } = options;
  if (approximate !== "none" && approximate !== "tanh")
    throw refuse(`approximate must be "none" or "tanh", but is ${describe(approximate)}`);
  // Each is 2Φ(v) - 1, for the normal distribution or its stand-in.
  const exact: Unary = (v) => erf(mul(v, Math.SQRT1_2));
  const rough: Unary = (v) => tanh(mul(v, add(mul(square(v), GELU_SCALE * GELU_CUBIC), GELU_SCALE)));
  const odd = approximate === "none" ? exact : rough;
  return smooth(
    x,
    (v) => mul(mul(v, 0.5), add(odd(v), 1)),
    (v) => {
      const t = odd(v);
      const slope =
        approximate === "none"
          ? mul(exp(mul(square(v), -0.5)), GELU_SCALE)
          : mul(sub(1, square(t)), add(mul(square(v), 3 * GELU_SCALE * GELU_CUBIC), GELU_SCALE));
      return mul(add(add(t, 1), mul(v, slope)), 0.5);
    },
  );
});

export const softmax = tensorOp("softmax", (x, axis: Axes = -1) =>
  customGradient(
    [convert(x, floatType(x.dtype))],
    (input) => {
      const e = inF32(input, (wide) => exp(shifted(input, wide, axis)));
      return inF32(e, (wide) => mul(wide, div(1, sum(wide, axis, true))));
    },
    (g, y) => [mul(y, sub(g, sum(mul(g, y), axis, true)))],
  ),
);

export const logSoftmax = tensorOp("logSoftmax", (x, axis: Axes = -1) =>
  customGradient(
    [convert(x, floatType(x.dtype))],
    (input) =>
      inF32(input, (wide) => {
        const s = shifted(input, wide, axis);
        return sub(s, log(sum(exp(s), axis, true)));
      }),
    (g, y) => [inF32(g, (wide) => sub(wide, mul(exp(convert(y, "f32")), sum(wide, axis, true))))],
  ),
);

/** Shifting by the maximum keeps exp finite. */
function shifted(x: Value, wide: Value, axis: Axes): Value {
  return x.shape.includes(0) ? wide : sub(wide, convert(max(x, axis, true), "f32"));
}
