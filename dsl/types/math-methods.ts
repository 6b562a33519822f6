// The methods of a tensor that compute.
import type { DType, FloatType } from "../../ir/base/dtype.js";
import type { PlanOptions } from "../../ir/graph/graph.js";
import type { GeluOptions, SoftplusOptions } from "../ops/activations.js";
import type { DivOptions } from "../ops/arithmetic.js";
import type { ConvOptions, ConvTransposeOptions } from "../ops/conv.js";
import type { TensordotAxes } from "../ops/linalg.js";
import type { Axes, Operand } from "../ops/operands.js";
import type { Keep, VarianceOptions } from "../ops/reduce.js";
import type { SortOptions, TopkOptions } from "../ops/sort.js";
import type { Loose, Tensor } from "../tensor.js";
import type { Value } from "../value.js";
import type { Common, DTypeOf, IsMask, ShapeOf, SizesOf, Under, WithOperand } from "./dtypes.js";
import type { Holding } from "./indexing.js";
import type { Along, AxisList, Broadcast, Fits, Keeps, Linear, Outer, Reduced } from "./shapes.js";
import type {
  AlongAxis,
  Binary,
  Choices,
  Convolution,
  Elementwise,
  Product,
  Reduction,
  Unary,
  Untracked,
} from "./signatures.js";
import type { Checked, Ranked, Replace, Shaped, ShowShape, Size, Valid } from "./sizes.js";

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
    | "maximum"]: Binary<Name>;
};

type Bitwise = {
  [Name in "bitwiseAnd" | "bitwiseOr" | "bitwiseXor" | "bitwiseLeftShift" | "bitwiseRightShift"]: Binary<
    Name,
    "same",
    [],
    Exclude<DType, FloatType>
  >;
};

type Comparisons = {
  [Name in "eq" | "ne" | "lt" | "le" | "gt" | "ge" | "logicalAnd" | "logicalOr" | "logicalXor"]: Binary<
    Name,
    "bool"
  >;
};

type Tests = Record<"logicalNot" | "isnan" | "isinf" | "isfinite", Unary<"bool">>;

/** The message, if `O` would make `X` larger. */
type FitsInto<O, X, K> = Fits<
  SizesOf<O, K>,
  SizesOf<X, K>,
  `${ShowShape<SizesOf<O, K>>} does not broadcast to ${ShowShape<SizesOf<X, K>>}`
>;

/** A mask may make the result larger. One of unknown rank is taken not to. */
type Masked<X, Y, K> =
  Ranked<Y> extends true ? Shaped<DTypeOf<X, K>, Y> : Tensor<DTypeOf<X, K>, ShapeOf<X, K>>;

interface Ranking<D extends DType, X> {
  readonly values: Shaped<D, X>;
  readonly indices: Shaped<"i32", X>;
}

export interface MathMethods extends FloatFunctions, ExactFunctions, Arithmetic, Bitwise, Comparisons, Tests {
  /** True division, which gives a float, unless a rounding mode is named. */
  div<X extends Value, K, const O extends Operand, M extends DivOptions | undefined = undefined>(
    this: X,
    other: Valid<O, "div", Broadcast<SizesOf<X, K>, SizesOf<O, K>>>,
    options?: M,
  ): Elementwise<
    Under<
      M extends { roundingMode: string } ? "same" : "float",
      WithOperand<DTypeOf<X, K>, SizesOf<X, K>, O, K>,
      K
    >,
    ShapeOf<X, K>,
    SizesOf<O, K>,
    K
  >;
  atan2: Binary<"atan2", "float">;
  lerp: Binary<"lerp", "float", [weight: Operand]>;
  clamp<X extends Value, K, Min extends Operand | null = null, Max extends Operand | null = null>(
    this: X,
    min?: Valid<Min, "clamp", Broadcast<SizesOf<X, K>, SizesOf<Min, K>>>,
    max?: Valid<Max, "clamp", Broadcast<SizesOf<X, K>, SizesOf<Max, K>>>,
  ): Tensor<DTypeOf<X, K>, ShapeOf<X, K>>;
  nanToNum: Unary<"same", [nan?: number, posinf?: number, neginf?: number]>;
  maskedFill<X extends Value, K, C extends Value, O extends Operand>(
    this: X,
    mask: Valid<C, "maskedFill", Checked<[IsMask<C, K>], Broadcast<SizesOf<X, K>, SizesOf<C, K>>>>,
    value: Valid<O, "maskedFill", FitsInto<O, X, K>>,
  ): Masked<X, Broadcast<SizesOf<X, K>, SizesOf<C, K>>, K>;
  /** This tensor where the condition holds, and `other` elsewhere. */
  where<X extends Value, K, C extends Value, const O extends Operand>(
    this: X,
    condition: Valid<C, "where", Checked<[IsMask<C, K>], Choices<C, X, O, K>>>,
    other: O,
  ): Shaped<WithOperand<DTypeOf<X, K>, SizesOf<X, K>, O, K>, Choices<C, X, O, K>>;
  cast<X extends Value, K, E extends DType>(this: X, dtype: E | Loose<E, DType>): Tensor<E, ShapeOf<X, K>>;
  /** The same bits, read as another type of the same size. */
  bitcast<X extends Value, K, E extends DType>(this: X, dtype: E): Tensor<E, ShapeOf<X, K>>;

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
  norm<X extends Value, K, const A extends Axes | undefined = undefined, const O extends Keep = false>(
    this: X,
    p?: number,
    axis?: Valid<A, "norm", Along<SizesOf<X, K>, AxisList<A, K>>>,
    options?: O,
  ): Shaped<Under<"float", DTypeOf<X, K>, K>, Reduced<SizesOf<X, K>, AxisList<A, K>, Keeps<O, K>>>;
  cumsum: AlongAxis<"cumsum", "total">;
  cumprod: AlongAxis<"cumprod", "total">;
  /** Stable, with NaN greatest. */
  sort<X extends Value, K, A extends number = -1>(
    this: X,
    axis?: Valid<A, "sort", Along<SizesOf<X, K>, AxisList<A, K>>>,
    options?: SortOptions,
  ): {
    readonly values: Tensor<DTypeOf<X, K>, ShapeOf<X, K>>;
    readonly indices: Tensor<"i32", ShapeOf<X, K>>;
  };
  argsort: AlongAxis<"argsort", "i32", [options?: SortOptions]>;
  topk<X extends Value, K, N extends number, A extends number = -1>(
    this: X,
    k: Valid<N, "topk", Holding<SizesOf<X, K>, Size<A, K>, Size<N, K>>>,
    axis?: A,
    options?: TopkOptions,
  ): Ranking<DTypeOf<X, K>, Replace<SizesOf<X, K>, Size<A, K>, [Size<N, K>]>>;

  matmul: Product<"matmul", [options?: PlanOptions]>;
  /** A matmul done in `factor` slices of one axis, one after another, which needs less temporary memory. */
  serializedMatMul: Product<
    "serializedMatMul",
    [axis: "m" | "k" | "n", factor: number, options?: PlanOptions]
  >;
  /** Times the transpose of `weight`, which is [out, in], plus `bias`. */
  linear<X extends Value, K, W extends Value, B extends Value = Tensor>(
    this: X,
    weight: Valid<W, "linear", Linear<SizesOf<X, K>, SizesOf<W, K>>>,
    bias?: Valid<B, "linear", Broadcast<Linear<SizesOf<X, K>, SizesOf<W, K>>, SizesOf<B, K>>>,
    options?: PlanOptions,
  ): Shaped<Common<X, W, K>, Linear<SizesOf<X, K>, SizesOf<W, K>>>;
  outer<X extends Value, K, T extends Value>(
    this: X,
    other: Valid<T, "outer", Outer<SizesOf<X, K>, SizesOf<T, K>>>,
  ): Shaped<Common<X, T, K>, Outer<SizesOf<X, K>, SizesOf<T, K>>>;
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
