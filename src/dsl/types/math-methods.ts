// The methods of a tensor that compute.
import type { DType } from "../../base/dtype.js";
import type { Shape } from "../../base/shape.js";
import type { PlanOptions } from "../../graph/graph.js";
import type { GeluOptions, SoftplusOptions } from "../ops/activations.js";
import type { DivOptions } from "../ops/arithmetic.js";
import type { ConvOptions, ConvTransposeOptions } from "../ops/conv.js";
import type { TensordotAxes } from "../ops/linalg.js";
import type { Axes, Operand } from "../ops/operands.js";
import type { Keep, SortOptions, VarianceOptions } from "../ops/reduce.js";
import type { Loose, Tensor } from "../tensor.js";
import type { Value } from "../value.js";
import type { Promoted, SizesOf, Under, WithOperand } from "./dtypes.js";
import type { Along, AxisList, Broadcast, Keeps, Linear, Reduced } from "./shapes.js";
import type {
  AlongAxis,
  Binary,
  Convolution,
  Elementwise,
  Product,
  Reduction,
  Unary,
  Untracked,
} from "./signatures.js";
import type { At, Replace, Shaped, Size, Sizes, Valid } from "./sizes.js";

type FloatFunctions = Record<
  | "sqrt"
  | "rsqrt"
  | "reciprocal"
  | "exp"
  | "exp2"
  | "expm1"
  | "log"
  | "log2"
  | "log10"
  | "log1p"
  | "erf"
  | "sin"
  | "cos"
  | "tan"
  | "asin"
  | "acos"
  | "atan"
  | "sinh"
  | "cosh"
  | "tanh"
  | "asinh"
  | "acosh"
  | "atanh"
  | "sigmoid"
  | "silu",
  Unary<"float">
>;

type ExactFunctions = Record<
  "neg" | "abs" | "sign" | "square" | "floor" | "ceil" | "round" | "trunc" | "relu" | "bitwiseNot",
  Unary
>;

type Arithmetic = {
  [Name in
    | "add"
    | "sub"
    | "mul"
    | "pow"
    | "fmod"
    | "remainder"
    | "floorDivide"
    | "minimum"
    | "maximum"
    | "bitwiseAnd"
    | "bitwiseOr"
    | "bitwiseXor"
    | "bitwiseLeftShift"
    | "bitwiseRightShift"]: Binary<Name>;
};

type Comparisons = {
  [Name in "eq" | "ne" | "lt" | "le" | "gt" | "ge" | "logicalAnd" | "logicalOr" | "logicalXor"]: Binary<
    Name,
    "bool"
  >;
};

type Tests = Record<"logicalNot" | "isnan" | "isinf" | "isfinite", Unary<"bool">>;

interface Ranking<D extends DType, X> {
  readonly values: Shaped<D, X>;
  readonly indices: Shaped<"i32", X>;
}

export interface MathMethods extends FloatFunctions, ExactFunctions, Arithmetic, Comparisons, Tests {
  /** True division, which gives a float, unless a rounding mode is named. */
  div<
    D extends DType,
    S extends Shape,
    const O extends Operand,
    K,
    M extends DivOptions | undefined = undefined,
  >(
    this: Tensor<D, S>,
    other: Valid<O, "div", Broadcast<Sizes<S, K>, SizesOf<O, K>>>,
    options?: M,
  ): Elementwise<
    Under<M extends { roundingMode: string } ? "same" : "float", WithOperand<D, Sizes<S, K>, O, K>, K>,
    S,
    SizesOf<O, K>,
    K
  >;
  atan2: Binary<"atan2", "float">;
  lerp: Binary<"lerp", "float", [weight: Operand]>;
  clamp: Unary<"same", [min?: Operand | null, max?: Operand | null]>;
  nanToNum: Unary<"same", [nan?: number, posinf?: number, neginf?: number]>;
  maskedFill: Unary<"same", [mask: Tensor<"bool">, value: Operand]>;
  /** This tensor where the condition holds, and `other` elsewhere. */
  where<D extends DType, S extends Shape, C extends Shape, const O extends Operand, K>(
    this: Tensor<D, S>,
    condition: Valid<
      Tensor<"bool", C>,
      "where",
      Broadcast<Broadcast<Sizes<S, K>, Sizes<C, K>>, SizesOf<O, K>>
    >,
    other: O,
  ): Shaped<WithOperand<D, Sizes<S, K>, O, K>, Broadcast<Broadcast<Sizes<S, K>, Sizes<C, K>>, SizesOf<O, K>>>;
  cast<S extends Shape, E extends DType>(this: Tensor<DType, S>, dtype: E | Loose<E, DType>): Tensor<E, S>;
  /** The same bits, read as another type of the same size. */
  bitcast<S extends Shape, E extends DType>(this: Tensor<DType, S>, dtype: E): Tensor<E, S>;

  leakyRelu: Unary<"float", [negativeSlope?: number]>;
  gelu: Unary<"float", [options?: GeluOptions]>;
  softplus: Unary<"float", [options?: SoftplusOptions]>;
  /** Along the last axis unless told. */
  softmax: AlongAxis<"softmax", "float", [], Axes>;
  logSoftmax: AlongAxis<"logSoftmax", "float", [], Axes>;

  sum: Reduction<"sum", "total">;
  prod: Reduction<"prod", "total">;
  mean: Reduction<"mean", "float">;
  /** The values alone, like PyTorch's `amax`: equal ones share the gradient. */
  max: Reduction<"max", "same">;
  min: Reduction<"min", "same">;
  amax: Reduction<"amax", "same">;
  amin: Reduction<"amin", "same">;
  any: Reduction<"any", "bool">;
  all: Reduction<"all", "bool">;
  logsumexp: Reduction<"logsumexp", "float">;
  var: Reduction<"var", "float", VarianceOptions>;
  std: Reduction<"std", "float", VarianceOptions>;
  /** The first position of the greatest value. Without an axis, in the flattened tensor. */
  argmax: Reduction<"argmax", "i32", Keep, number>;
  argmin: Reduction<"argmin", "i32", Keep, number>;
  /** The vector p-norm; p is 2 unless told. */
  norm<
    D extends DType,
    S extends Shape,
    K,
    const A extends Axes | undefined = undefined,
    const O extends Keep = false,
  >(
    this: Tensor<D, S>,
    p?: number,
    axis?: Valid<A, "norm", Along<Sizes<S, K>, AxisList<A, K>>>,
    options?: O,
  ): Shaped<Under<"float", D, K>, Reduced<Sizes<S, K>, AxisList<A, K>, Keeps<O, K>>>;
  cumsum: AlongAxis<"cumsum", "total">;
  cumprod: AlongAxis<"cumprod", "total">;
  /** Stable, with NaN greatest. */
  sort<D extends DType, S extends Shape>(
    this: Tensor<D, S>,
    axis?: number,
    options?: SortOptions,
  ): { readonly values: Tensor<D, S>; readonly indices: Tensor<"i32", S> };
  argsort: AlongAxis<"argsort", "i32", [options?: SortOptions]>;
  topk<D extends DType, S extends Shape, N extends number, K, A extends number = -1>(
    this: Tensor<D, S>,
    k: N,
    axis?: A,
    options?: { readonly largest?: boolean },
  ): Ranking<D, Replace<Sizes<S, K>, Size<A, K>, [Size<N, K>]>>;

  matmul: Product<"matmul", [options?: PlanOptions]>;
  /** A matmul done in `factor` slices of one axis, one after another, which needs less temporary memory. */
  serializedMatMul: Product<
    "serializedMatMul",
    [axis: "m" | "k" | "n", factor: number, options?: PlanOptions]
  >;
  /** Times the transpose of `weight`, which is [out, in], plus `bias`. */
  linear<D extends DType, S extends Shape, E extends DType, W extends Shape, K>(
    this: Tensor<D, S>,
    weight: Valid<Tensor<E, W>, "linear", Linear<Sizes<S, K>, Sizes<W, K>>>,
    bias?: Value,
    options?: PlanOptions,
  ): Shaped<Promoted<D, [1], E, [1], K>, Linear<Sizes<S, K>, Sizes<W, K>>>;
  outer<D extends DType, S extends Shape, E extends DType, T extends Shape, K>(
    this: Tensor<D, S>,
    other: Tensor<E, T>,
  ): Shaped<Promoted<D, [1], E, [1], K>, [At<Sizes<S, K>, 0>, At<Sizes<T, K>, 0>]>;
  tensordot: Untracked<[other: Value, axes?: TensordotAxes, options?: PlanOptions]>;
  /** The input is [batch, channels, ...space], and the weight [out, in / groups, ...kernel]. */
  conv1d: Convolution<"conv1d", 1, false, ConvOptions>;
  conv2d: Convolution<"conv2d", 2, false, ConvOptions>;
  conv3d: Convolution<"conv3d", 3, false, ConvOptions>;
  /** The weight is [in, out / groups, ...kernel]. */
  convTranspose1d: Convolution<"convTranspose1d", 1, true, ConvTransposeOptions>;
  convTranspose2d: Convolution<"convTranspose2d", 2, true, ConvTransposeOptions>;
  convTranspose3d: Convolution<"convTranspose3d", 3, true, ConvTransposeOptions>;
}
