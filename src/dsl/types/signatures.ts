// The signatures that several methods share. For `K`, see sizes.ts.
import type { DType } from "../../base/dtype.js";
import type { Shape } from "../../base/shape.js";
import type { Axes, Operand } from "../ops/operands.js";
import type { Keep } from "../ops/reduce.js";
import type { Tensor } from "../tensor.js";
import type { Policy, Promoted, SizesOf, Under, WithOperand } from "./dtypes.js";
import type {
  Along,
  AxisList,
  Broadcast,
  Convolved,
  Expanded,
  Keeps,
  Matmul,
  Reduced,
  Reshaped,
} from "./shapes.js";
import type { Shaped, Sizes, Valid } from "./sizes.js";

/** Keeps the shape. */
export type Unary<P extends Policy = "same", Args extends unknown[] = []> = <
  D extends DType,
  S extends Shape,
  K,
>(
  this: Tensor<D, S>,
  ...args: Args
) => Tensor<Under<P, D, K>, S>;

/** Keeps the dtype; the shape is found when tracing. */
export type Untracked<Args extends unknown[]> = <D extends DType>(
  this: Tensor<D>,
  ...args: Args
) => Tensor<D>;

/** Keeps the shape as it is written, even as a type parameter, when the other operand is a scalar. */
export type Elementwise<D extends DType, S extends Shape, Y, K> = Y extends []
  ? Tensor<D, S>
  : Shaped<D, Broadcast<Sizes<S, K>, Y>>;

/** Broadcasts and promotes. */
export type Binary<Name extends string, P extends Policy = "same", Args extends unknown[] = []> = <
  D extends DType,
  S extends Shape,
  const O extends Operand,
  K,
>(
  this: Tensor<D, S>,
  other: Valid<O, Name, Broadcast<Sizes<S, K>, SizesOf<O, K>>>,
  ...args: Args
) => Elementwise<Under<P, WithOperand<D, Sizes<S, K>, O, K>, K>, S, SizesOf<O, K>, K>;

/** Over one axis, several or, by default, all. */
export type Reduction<Name extends string, P extends Policy, Options = Keep, Given = Axes> = <
  D extends DType,
  S extends Shape,
  K,
  const A extends Given | undefined = undefined,
  const O extends Options | false = false,
>(
  this: Tensor<D, S>,
  axis?: Valid<A, Name, Along<Sizes<S, K>, AxisList<A, K>>>,
  options?: O,
) => Shaped<Under<P, D, K>, Reduced<Sizes<S, K>, AxisList<A, K>, Keeps<O, K>>>;

/** Works along an axis, and keeps the shape. */
export type AlongAxis<Name extends string, P extends Policy, Args extends unknown[] = [], Given = number> = <
  D extends DType,
  S extends Shape,
  K,
  const A extends Given | undefined = undefined,
>(
  this: Tensor<D, S>,
  axis?: Valid<A, Name, Along<Sizes<S, K>, AxisList<A, K>>>,
  ...args: Args
) => Tensor<Under<P, D, K>, S>;

export type Reshape<Name extends string> = <D extends DType, S extends Shape, const T extends Shape, K>(
  this: Tensor<D, S>,
  shape: Valid<T, Name, Reshaped<Sizes<S, K>, Sizes<T, K>>>,
) => Shaped<D, Reshaped<Sizes<S, K>, Sizes<T, K>>>;

export type Expand<Name extends string> = <D extends DType, S extends Shape, const T extends Shape, K>(
  this: Tensor<D, S>,
  shape: Valid<T, Name, Expanded<Sizes<S, K>, Sizes<T, K>>>,
) => Shaped<D, Expanded<Sizes<S, K>, Sizes<T, K>>>;

export type Product<Name extends string, Args extends unknown[]> = <
  D extends DType,
  S extends Shape,
  E extends DType,
  T extends Shape,
  K,
>(
  this: Tensor<D, S>,
  other: Valid<Tensor<E, T>, Name, Matmul<Sizes<S, K>, Sizes<T, K>>>,
  ...args: Args
) => Shaped<Promoted<D, [1], E, [1], K>, Matmul<Sizes<S, K>, Sizes<T, K>>>;

export type Convolution<Name extends string, Dims, Transposed, Options> = <
  D extends DType,
  S extends Shape,
  E extends DType,
  W extends Shape,
  K,
  const O extends Options | Record<never, never> = Record<never, never>,
>(
  this: Tensor<D, S>,
  weight: Valid<Tensor<E, W>, Name, Convolved<Sizes<S, K>, Sizes<W, K>, O, Dims, Transposed, K>>,
  options?: O & Options,
) => Shaped<Promoted<D, [1], E, [1], K>, Convolved<Sizes<S, K>, Sizes<W, K>, O, Dims, Transposed, K>>;
