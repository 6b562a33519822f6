// Normalisation. Statistics are taken in f32 and in two passes, so a large mean does not spoil the variance.
import { product, range, type Shape, sameShape, showShape, showType } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { anEpsilon, anInteger } from "../nn/options.js";
import { add, div, mean, mul, norm, rsqrt, square, sub, sum } from "../ops/index.js";
import { tensorOp } from "../ops/operands.js";
import { convert, withShape } from "../primitives.js";
import { checkCount, refuse } from "../scope.js";
import type { Value } from "../value.js";
import { along, aTensor, atLeast, checkFloat, checkShapeOf, given, wide } from "./shared.js";

export interface NormOptions {
  readonly weight?: Value;
  readonly bias?: Value;
  readonly eps?: number;
}

const NORM_OPTIONS = { weight: aTensor, bias: aTensor, eps: anEpsilon };

export interface Statistics {
  readonly mean: Value;
  readonly variance: Value;
}

export interface Standardized extends Statistics {
  readonly output: Value;
}

/** Sums over the axes that `like` was broadcast along. */
function sumTo(x: Value, like: Value): Value {
  const rank = x.shape.length;
  const axes = range(rank).filter((axis) => (like.shape.at(axis - rank) ?? 1) !== x.shape[axis]);
  return withShape(sum(x, axes), like.shape);
}

/**
 * (x - mean) / deviation · weight + bias, over `axes`. The weight and bias broadcast against `x`. The
 * statistics are f32, keep the rank, and have no correction. The backward pass keeps only them and `x`.
 */
export const standardize = tensorOp(
  "standardize",
  (x, axes: readonly number[], { weight, bias, eps = 1e-5 }: NormOptions = {}): Standardized => {
    const centre = mean(wide(checkFloat(x)), axes, true);
    const variance = mean(square(sub(wide(x), centre)), axes, true);
    const affine = [weight, bias].flatMap((each) => (each ? [wide(each)] : []));
    const split = (rest: Value[]) => [weight && rest[0], bias && rest.at(-1)];
    const rank = x.shape.length;
    // When the weight is the same throughout a group, the sums of its gradient serve that of `x` too.
    const uniform = affine.every(({ shape }) => axes.every((axis) => (shape.at(axis - rank) ?? 1) === 1));
    const count = product(axes.map((axis) => x.shape[axis]));
    const output = customGradient(
      [x, centre, rsqrt(add(variance, eps)), ...affine],
      (input, m, r, ...rest) => {
        const [w, b] = split(rest);
        if (uniform && b) {
          const scale = w ? mul(r, w) : r;
          return convert(add(mul(wide(input), scale), sub(b, mul(m, scale))), x.dtype);
        }
        const centred = sub(wide(input), m);
        const scaled = !w ? mul(centred, r) : uniform ? mul(centred, mul(r, w)) : mul(mul(centred, r), w);
        return convert(b ? add(scaled, b) : scaled, x.dtype);
      },
      (gradient, _, [input, m, r, ...rest]) => {
        const [w, b] = split(rest);
        const g = wide(gradient);
        const centred = sub(wide(input), m);
        const inner = w && !uniform ? mul(g, w) : g;
        const [total, moment] = [inner, mul(inner, centred)].map((each) => sum(each, axes, true));
        const aligned = mul(moment, r);
        const scale = w && uniform ? mul(r, w) : r;
        // What is the same throughout a group is multiplied out first, which leaves four steps for each element.
        const slope = mul(mul(aligned, r), div(scale, count));
        const offset = sub(mul(m, slope), mul(total, div(scale, count)));
        return [
          // This is the whole gradient, with what flows through the statistics.
          convert(add(mul(inner, scale), sub(offset, mul(wide(input), slope))), x.dtype),
          undefined,
          undefined,
          ...(w ? [sumTo(uniform ? aligned : mul(g, mul(centred, r)), w)] : []),
          ...(b ? [sumTo(uniform ? total : g, b)] : []),
        ];
      },
    );
    return { output, mean: centre, variance };
  },
);

function channelsOf(x: Value): number {
  if (x.shape.length >= 2) return x.shape[1];
  throw refuse(`the input must be [batch, channels, ...], but is ${showType(x)}`);
}

/** Checks the weight and bias, and shapes them for broadcasting. */
function shaped(options: NormOptions, shape: Shape, reshape: (x: Value) => Value = (x) => x): NormOptions {
  const { weight, bias, eps } = given(options, NORM_OPTIONS);
  return {
    weight: weight && reshape(checkShapeOf(weight, shape, "the weight")),
    bias: bias && reshape(checkShapeOf(bias, shape, "the bias")),
    eps,
  };
}

function perChannel(x: Value, options: NormOptions): NormOptions {
  return shaped(options, [channelsOf(x)], (each) => along(each, 1, x.shape.length));
}

/** Normalises with statistics of shape [channels]. All but one multiplication and one addition depend on weights alone. */
export const batchNormWith = tensorOp("batchNorm", (x, stored: Statistics, options: NormOptions = {}) => {
  const shape = [channelsOf(checkFloat(x))];
  const { weight, bias, eps = 1e-5 } = shaped(options, shape);
  const inverse = rsqrt(add(wide(checkShapeOf(stored.variance, shape, "the variance")), eps));
  const scale = weight ? mul(inverse, wide(weight)) : inverse;
  const shift = sub(bias ? wide(bias) : 0, mul(wide(checkShapeOf(stored.mean, shape, "the mean")), scale));
  const [a, b] = [scale, shift].map((each) => along(each, 1, x.shape.length));
  return convert(add(mul(wide(x), a), b), x.dtype);
});

const spaceOf = (x: Value): number[] => range(x.shape.length).slice(2);

/** Normalises each channel with the statistics of this batch. */
export const batchNorm = tensorOp("batchNorm", (x, options: NormOptions = {}) =>
  standardize(x, [0, ...spaceOf(x)], perChannel(x, options)),
);

export const instanceNorm = tensorOp("instanceNorm", (x, options: NormOptions = {}) =>
  standardize(x, spaceOf(x), perChannel(x, options)),
);

export const groupNorm = tensorOp("groupNorm", (x, groups: number, options: NormOptions = {}) => {
  const channels = channelsOf(x);
  if (channels % checkCount("the number of groups", groups, 1))
    throw refuse(`${groups} groups do not divide the ${channels} channels of ${showType(x)}`);
  const pair = [groups, channels / groups];
  const grouped = withShape(x, x.shape.toSpliced(1, 1, ...pair));
  const affine = shaped(options, [channels], (each) => along(withShape(each, pair), 1, grouped.shape.length));
  return withShape(standardize(grouped, spaceOf(grouped), affine).output, x.shape);
});

function trailingAxes(x: Value, sizes: number | Shape): [axes: number[], shape: Shape] {
  const shape = [sizes].flat();
  const first = x.shape.length - shape.length;
  if (first >= 0 && shape.length > 0 && sameShape(x.shape.slice(first), shape))
    return [range(shape.length, first), shape];
  throw refuse(`the input's shape must end in ${showShape(shape)}, but it is ${showType(x)}`);
}

export const layerNorm = tensorOp(
  "layerNorm",
  (x, normalizedShape: number | Shape, options: NormOptions = {}) => {
    const [axes, shape] = trailingAxes(x, normalizedShape);
    return standardize(x, axes, shaped(options, shape)).output;
  },
);

/** As in PyTorch, `eps` is by default the spacing of f32 at 1. */
export const rmsNorm = tensorOp(
  "rmsNorm",
  (x, normalizedShape: number | Shape, options: NormOptions = {}) => {
    const [axes, shape] = trailingAxes(checkFloat(x), normalizedShape);
    const { weight, bias, eps = 2 ** -23 } = shaped(options, shape);
    const unit = mul(wide(x), rsqrt(add(mean(square(wide(x)), axes, true), eps)));
    const scaled = weight ? mul(unit, wide(weight)) : unit;
    return convert(bias ? add(scaled, wide(bias)) : scaled, x.dtype);
  },
);

export interface NormalizeOptions {
  readonly p?: number;
  readonly dim?: number;
  readonly eps?: number;
}

/** Scales vectors along `dim` (1) to a p-norm (2) of 1. */
export const normalize = tensorOp("normalize", (x, options: NormalizeOptions = {}) => {
  const { p = 2, dim = 1, eps = 1e-12 } = given(options, { p: anEpsilon, dim: anInteger, eps: anEpsilon });
  return convert(div(wide(checkFloat(x)), atLeast(norm(wide(x), p, dim, true), eps)), x.dtype);
});
