// The methods of a tensor that move, place or show its elements.
import type { DType, IntType } from "../../base/dtype.js";
import type { Shape } from "../../base/shape.js";
import type { Mapping, OutputMode } from "../../graph/graph.js";
import type { Group } from "../ops/collectives.js";
import type { PrintOptions } from "../ops/host.js";
import type { ScatterReduction } from "../ops/indexing.js";
import type { Axes, Operand } from "../ops/operands.js";
import type { PadOptions } from "../ops/views.js";
import type { Tensor } from "../tensor.js";
import type { Value } from "../value.js";
import type { Add, Divide, Multiply, Subtract, Unknown } from "./digits.js";
import type {
  AxisList,
  Flattened,
  Inserted,
  Padded,
  Permuted,
  Repeated,
  Reshaped,
  Reversed,
  SliceLength,
  Squeezed,
  Then,
  Transposed,
} from "./shapes.js";
import type { AlongAxis, Expand, Reshape, Unary, Untracked } from "./signatures.js";
import type { At, Concrete, Replace, Shaped, Size, Sizes, Valid } from "./sizes.js";

/** The sizes of `S`, with `Items` in the place of axis `A`. */
type With<S, A, Items, K> = Replace<Sizes<S, K>, Size<A, K>, Items>;
type SizeOf<S, A, K> = At<Sizes<S, K>, Size<A, K>>;
type End<N, K> = Concrete<N, K> extends true ? ([N] extends [undefined] ? N : Size<N, K>) : Unknown;

type Index<S extends Shape = Shape> = Tensor<IntType, S>;

/** `Part`, if `Count` of them make exactly `Whole`. */
type Evenly<Whole, Part, Count = Divide<Whole, Part>> = Whole extends number
  ? Multiply<Part, Count> extends Whole
    ? Part
    : Unknown
  : Unknown;

type Like = <D extends DType, S extends Shape, E extends DType = D>(
  this: Tensor<D, S>,
  dtype?: E,
) => Tensor<NoInfer<E>, S>;

export interface LayoutMethods {
  /** The size of one axis. */
  size<S extends Shape, A extends number, K>(
    this: Tensor<DType, S>,
    axis: A,
  ): SizeOf<S, A, K> extends infer N ? (N extends Unknown<infer M extends number> ? M : N & number) : number;
  size<S extends Shape>(this: Tensor<DType, S>): S;
  numel(): number;

  /** One size may be -1. */
  reshape: Reshape<"reshape">;
  view: Reshape<"view">;
  flatten<D extends DType, S extends Shape, K, A extends number = 0, B extends number = -1>(
    this: Tensor<D, S>,
    start?: Valid<A, "flatten", Flattened<Sizes<S, K>, Size<A, K>, Size<B, K>>>,
    end?: B,
  ): Shaped<D, Flattened<Sizes<S, K>, Size<A, K>, Size<B, K>>>;
  unflatten<D extends DType, S extends Shape, A extends number, const T extends Shape, K>(
    this: Tensor<D, S>,
    axis: A,
    sizes: Valid<T, "unflatten", With<S, A, Reshaped<[SizeOf<S, A, K>], Sizes<T, K>>, K>>,
  ): Shaped<D, With<S, A, Reshaped<[SizeOf<S, A, K>], Sizes<T, K>>, K>>;
  squeeze<D extends DType, S extends Shape, K, const A extends Axes | undefined = undefined>(
    this: Tensor<D, S>,
    axis?: A,
  ): Shaped<D, Squeezed<Sizes<S, K>, AxisList<A, K>>>;
  unsqueeze<D extends DType, S extends Shape, A extends number, K>(
    this: Tensor<D, S>,
    axis: A,
  ): Shaped<D, Inserted<Sizes<S, K>, Size<A, K>, 1>>;
  /** Swaps two axes: the last two unless told. */
  transpose<D extends DType, S extends Shape, K, A extends number = -2, B extends number = -1>(
    this: Tensor<D, S>,
    first?: Valid<A, "transpose", Transposed<Sizes<S, K>, Size<A, K>, Size<B, K>>>,
    second?: B,
  ): Shaped<D, Transposed<Sizes<S, K>, Size<A, K>, Size<B, K>>>;
  /** Reverses the order of the axes, like PyTorch's `T`. */
  t<D extends DType, S extends Shape, K>(this: Tensor<D, S>): Shaped<D, Reversed<Sizes<S, K>>>;
  permute<D extends DType, S extends Shape, const T extends Shape, K>(
    this: Tensor<D, S>,
    order: Valid<T, "permute", Permuted<Sizes<S, K>, Sizes<T, K>>>,
  ): Shaped<D, Permuted<Sizes<S, K>, Sizes<T, K>>>;
  movedim<D extends DType, S extends Shape, A extends number, B extends number, K>(
    this: Tensor<D, S>,
    source: A,
    destination: B,
  ): Shaped<D, Inserted<With<S, A, [], K>, Size<B, K>, SizeOf<S, A, K>>>;
  /** A size of -1 stays as it is. */
  expand: Expand<"expand">;
  broadcastTo: Expand<"broadcastTo">;
  repeat<D extends DType, S extends Shape, const T extends Shape, K>(
    this: Tensor<D, S>,
    counts: T,
  ): Shaped<D, Repeated<Sizes<S, K>, Sizes<T, K>>>;
  repeatInterleave<
    D extends DType,
    S extends Shape,
    N extends number,
    K,
    A extends number | undefined = undefined,
  >(
    this: Tensor<D, S>,
    count: N,
    axis?: A,
  ): Shaped<D, With<S, A, [Multiply<SizeOf<S, A, K>, Size<N, K>>], K>>;
  flip: AlongAxis<"flip", "same", [], Axes>;
  roll: Unary<"same", [shifts: Axes, axes?: Axes]>;
  /** Python's `start:end:step` along one axis. */
  slice<
    D extends DType,
    S extends Shape,
    A extends number,
    K,
    From extends number = 0,
    To extends number | undefined = undefined,
    Step extends number = 1,
  >(
    this: Tensor<D, S>,
    axis: Valid<A, "slice", With<S, A, [], K>>,
    start?: From,
    end?: To,
    step?: Step,
  ): Shaped<D, With<S, A, [SliceLength<SizeOf<S, A, K>, Size<From, K>, End<To, K>, Size<Step, K>>], K>>;
  narrow<D extends DType, S extends Shape, A extends number, N extends number, K>(
    this: Tensor<D, S>,
    axis: Valid<A, "narrow", With<S, A, [], K>>,
    start: number,
    length: N,
  ): Shaped<D, With<S, A, [Size<N, K>], K>>;
  select<D extends DType, S extends Shape, A extends number, K>(
    this: Tensor<D, S>,
    axis: Valid<A, "select", With<S, A, [], K>>,
    index: number,
  ): Shaped<D, With<S, A, [], K>>;
  /** Into parts of the listed sizes, or of one size, the last maybe shorter. */
  split<D extends DType, S extends Shape, const T extends Shape, K, A extends number = 0>(
    this: Tensor<D, S>,
    sizes: T,
    axis?: A,
  ): { -readonly [I in keyof T]: Shaped<D, With<S, A, [Size<T[I], K>], K>> };
  split<D extends DType, S extends Shape, N extends number | Shape, K, A extends number = 0>(
    this: Tensor<D, S>,
    size: N,
    axis?: A,
  ): Shaped<D, With<S, A, [Evenly<SizeOf<S, A, K>, Size<N, K>>], K>>[];
  chunk<D extends DType, S extends Shape, N extends number, K, A extends number = 0>(
    this: Tensor<D, S>,
    count: N,
    axis?: A,
  ): Shaped<D, With<S, A, [Evenly<SizeOf<S, A, K>, Divide<SizeOf<S, A, K>, Size<N, K>>, Size<N, K>>], K>>[];
  unbind<D extends DType, S extends Shape, K, A extends number = 0>(
    this: Tensor<D, S>,
    axis?: A,
  ): Shaped<D, With<S, A, [], K>>[];
  /** Counts before and after the last axis, then the one before it, and so on. Negative ones crop. */
  pad<D extends DType, S extends Shape, const T extends Shape, K>(
    this: Tensor<D, S>,
    counts: T,
    options?: PadOptions,
  ): Shaped<D, Padded<Sizes<S, K>, Sizes<T, K>>>;
  /** Sliding windows along one axis; their elements run along a new last axis. */
  unfold<D extends DType, S extends Shape, A extends number, N extends number, Step extends number, K>(
    this: Tensor<D, S>,
    axis: A,
    size: N,
    step: Step,
  ): Shaped<
    D,
    Then<With<S, A, [Add<Divide<Subtract<SizeOf<S, A, K>, Size<N, K>>, Size<Step, K>>, 1>], K>, [Size<N, K>]>
  >;
  tril: Unary<"same", [diagonal?: number]>;
  triu: Unary<"same", [diagonal?: number]>;
  diagonal: Untracked<[offset?: number, first?: number, second?: number]>;

  /** For axis 1, `result[i][j] = x[i][index[i][j]]`. Out of range gives zero. */
  gather<D extends DType, T extends Shape>(this: Tensor<D>, axis: number, index: Index<T>): Tensor<D, T>;
  /** Whole slices. The axes of the index take the place of `axis`. */
  indexSelect<D extends DType, S extends Shape, A extends number, T extends Shape, K>(
    this: Tensor<D, S>,
    axis: Valid<A, "indexSelect", With<S, A, [], K>>,
    index: Index<T>,
  ): Shaped<D, With<S, A, Sizes<T, K>, K>>;
  /** For axis 1, `result[i][index[i][j]] = source[i][j]`. The last write wins; one out of range is dropped. */
  scatter: Unary<"same", [axis: number, index: Index, source: Operand]>;
  scatterAdd: Unary<"same", [axis: number, index: Index, source: Operand]>;
  scatterReduce: Unary<"same", [axis: number, index: Index, source: Operand, reduce: ScatterReduction]>;
  indexAdd: Unary<"same", [axis: number, index: Index, source: Value]>;
  indexCopy: Unary<"same", [axis: number, index: Index, source: Value]>;
  /** Row i of the result is the sum of the rows whose id is i. */
  segmentSum: Untracked<[ids: Index, segments: number]>;
  oneHot<S extends Shape, N extends number, K>(
    this: Index<S>,
    classes: N,
  ): Shaped<"i32", Then<Sizes<S, K>, [Size<N, K>]>>;
  /** Every `step`-th of `size` elements from a start computed on the device. Past the end it wraps round. */
  dynamicSlice<
    D extends DType,
    S extends Shape,
    A extends number,
    N extends number,
    K,
    Step extends number = 1,
  >(
    this: Tensor<D, S>,
    axis: Valid<A, "dynamicSlice", With<S, A, [], K>>,
    start: Index | number,
    size: N,
    step?: Step,
  ): Shaped<D, With<S, A, [SliceLength<Size<N, K>, 0, undefined, Size<Step, K>>], K>>;
  dynamicUpdate: Unary<"same", [source: Value, axis: number, start: Index | number]>;

  /** A tensor of the same type, with one value throughout. */
  fill: Unary<"same", [value: Operand]>;
  fullLike<D extends DType, S extends Shape, E extends DType = D>(
    this: Tensor<D, S>,
    value: Operand,
    dtype?: E,
  ): Tensor<NoInfer<E>, S>;
  zerosLike: Like;
  onesLike: Like;

  /** No gradient passes. */
  detach: Unary;
  mapTo: Unary<"same", [mapping: Mapping]>;
  /** Kept for the backward pass when the ops around it are recomputed. */
  checkpoint: Unary;
  /** An identity that is never optimised away, nor fused across. */
  nop: Unary;
  /** Prints on every run, as does the gradient of the result. */
  print: Unary<"same", [title?: string, options?: PrintOptions]>;
  /** Makes the tensor an output of the graph as well, from however deep in a model. */
  anchor: Unary<"same", [name: string, mode?: OutputMode]>;
  /** Makes the tensor's gradient an output of a graph that takes one. It may be a parameter. */
  anchorGradient: Unary<"same", [name: string, mode?: OutputMode]>;

  /** The sum over a group of replicas. */
  allReduce: Unary<"same", [group: Group]>;
  /** Every member's tensor, stacked on a new axis 0. */
  allGather<D extends DType, S extends Shape, const G extends Group, K>(
    this: Tensor<D, S>,
    group: G,
  ): Shaped<D, Inserted<Sizes<S, K>, 0, Size<G, K>>>;
  /** Member i gets row i of the sum over the group. */
  reduceScatter<D extends DType, S extends Shape, K>(
    this: Tensor<D, S>,
    group: Group,
  ): Shaped<D, With<S, 0, [], K>>;
  /** Row j of member i becomes row i of member j. */
  allToAll: Unary<"same", [group: Group]>;
}
