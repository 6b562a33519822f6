// Low-precision float formats, simulated in the tensor's own type.

import type { DType } from "../../ir/base/dtype.js";
import { type Shape, sameShape, showType } from "../../ir/base/shape.js";
import { roundToFormat } from "../../ir/graph/rounding.js";
import { customGradient } from "../autodiff/custom.js";
import { checkFloat } from "../functional/shared.js";
import { maximum, minimum, ne, rand, where } from "../ops/index.js";
import { inF32 } from "../ops/operands.js";
import { convert, emit1, filled, zerosFor } from "../primitives.js";
import { checkCount, checkOptionNames, op, refuse } from "../scope.js";
import { type Tensor, typed } from "../tensor.js";
import { checkValue, describe, type Value } from "../value.js";

/** Has the value of `value`, and gives its whole gradient to `proxy`. */
export function autogradProxy<D extends DType, S extends Shape>(
  value: Tensor<D, S>,
  proxy: Tensor<DType, NoInfer<S>>,
): Tensor<D, S> {
  return op("autogradProxy", () => {
    if (!sameShape(checkValue(value).shape, checkValue(proxy).shape))
      throw refuse(
        `the value and its proxy must have one shape, but are ${showType(value)} and ${showType(proxy)}`,
      );
    return typed(
      customGradient(
        [value, proxy],
        (same) => same,
        (g) => [undefined, convert(g, proxy.dtype)],
      ),
    );
  });
}

export interface FormatOptions {
  readonly exponentBits: number;
  readonly mantissaBits: number;
  /** "stochastic" unless told. "nearest" breaks ties toward zero. */
  readonly rounding?: "nearest" | "stochastic";
}

export interface QuantiseOptions extends FormatOptions {
  /** Whether the value is quantised. True unless told. */
  readonly fwd?: boolean;
  /** Whether the gradient is quantised, or passes unchanged. If left out, there is no gradient. */
  readonly bwd?: boolean;
}

const FORMAT_OPTIONS = ["exponentBits", "mantissaBits", "rounding"];
const MOST_BITS = { f32: [8, 23], f16: [5, 10] } as const;
/** The chip has no f32 subnormals. */
const LEAST_F32_EXPONENT = -126;

function quantiser(
  dtype: DType,
  { exponentBits, mantissaBits, rounding = "stochastic" }: FormatOptions,
): (x: Value) => Value {
  const [exponents, mantissas] = MOST_BITS[dtype as keyof typeof MOST_BITS];
  if (
    checkCount("exponentBits", exponentBits, 1) > exponents ||
    checkCount("mantissaBits", mantissaBits) > mantissas
  )
    throw refuse(
      `${dtype} holds at most ${exponents} exponent bits and ${mantissas} mantissa bits, but got ${exponentBits} and ${mantissaBits}`,
    );
  if (rounding !== "nearest" && rounding !== "stochastic")
    throw refuse(`rounding must be "nearest" or "stochastic", but is ${describe(rounding)}`);
  const top = 2 ** (exponentBits - 1) - 1;
  const limit = 2 ** top * (2 - 2 ** -mantissaBits);
  const format = { mantissaBits, leastExponent: Math.max(-top, LEAST_F32_EXPONENT) };
  return (x) =>
    inF32(x, (wide) => {
      const threshold = rounding === "nearest" ? filled(x.shape, 0.5, "f32") : rand(x.shape);
      const inRange = minimum(maximum(wide, -limit), limit);
      // The chip's min and max drop a NaN.
      return where(ne(wide, wide), wide, roundToFormat<Value>(emit1, inRange, threshold, x.shape, format));
    });
}

type Quantise<Options> = <D extends DType, S extends Shape>(
  x: Tensor<D, S>,
  options: Options,
) => Tensor<D, S>;

function form<Options extends QuantiseOptions>(
  name: string,
  fixed?: Pick<QuantiseOptions, "fwd" | "bwd">,
): Quantise<Options> {
  return (x, options) =>
    op(name, () => {
      checkOptionNames(options, fixed ? FORMAT_OPTIONS : [...FORMAT_OPTIONS, "fwd", "bwd"]);
      const quantise = quantiser(checkFloat(x).dtype, options);
      const { fwd = true, bwd } = fixed ?? options;
      if (typeof fwd !== "boolean" || (bwd !== undefined && typeof bwd !== "boolean"))
        throw refuse(`fwd and bwd must be true or false, but are ${describe(fwd)} and ${describe(bwd)}`);
      const backward = (g: Value): Value => (bwd === undefined ? zerosFor(g) : bwd ? quantise(g) : g);
      return typed(customGradient([x], fwd ? quantise : (same) => same, (g) => [backward(g)]));
    });
}

/** Rounds to a float format with the given bits. Whatever is too large saturates. */
export const quantiseFpx: Quantise<QuantiseOptions> = form("quantiseFpx");
/** Quantises the value, and passes the gradient straight through. */
export const quantiseFpxSte: Quantise<FormatOptions> = form("quantiseFpxSte", { fwd: true, bwd: false });
/** Leaves the value, and quantises the gradient. */
export const quantiseFpxGrad: Quantise<FormatOptions> = form("quantiseFpxGrad", { fwd: false, bwd: true });
