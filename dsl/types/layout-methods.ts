// The methods of a tensor that move, place or show its elements.
import type { DType } from "../../ir/base/dtype.js";
import type { Shape } from "../../ir/base/shape.js";
import type { Mapping, OutputMode } from "../../ir/graph/graph.js";
import type { Group } from "../ops/collectives.js";
import type { PrintOptions } from "../ops/host.js";
import type { Axes, Operand } from "../ops/operands.js";
import type { PadOptions } from "../ops/pad.js";
import type { Tensor } from "../tensor.js";
import type { Value } from "../value.js";
import type { Add, Divide, Less, Multiply, Subtract, Unknown } from "./digits.js";
import type { DTypeOf, ShapeOf, SizesOf } from "./dtypes.js";
import type { Holding, Narrowed, Splits } from "./indexing.js";
import type {
  Along,
  AxisList,
  Flattened,
  Inserted,
  Paddable,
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
import type { AlongAxis, Expand, Reshape, Unary, Untracked, With } from "./signatures.js";
import type {
  At,
  Axis,
  Concrete,
  Rank,
  Ranked,
  Refuse,
  Shaped,
  ShowShape,
  Size,
  Sizes,
  Valid,
} from "./sizes.js";

type SizeOf<X, A, K> = At<SizesOf<X, K>, Size<A, K>>;
type End<N, K> = Concrete<N, K> extends true ? ([N] extends [undefined] ? N : Size<N, K>) : Unknown;

/** `Part`, if `Count` of them make exactly `Whole`. */
type Evenly<Whole, Part, Count = Divide<Whole, Part>> = Whole extends number
  ? Multiply<Part, Count> extends Whole
    ? Part
    : Unknown
  : Unknown;

/** The result of `split`. */
type Parts<X, A, N, K> =
  Ranked<Sizes<N, K>> extends true
    ? { -readonly [I in keyof N]: Shaped<DTypeOf<X, K>, With<X, A, [Size<N[I], K>], K>> }
    : Shaped<DTypeOf<X, K>, With<X, A, [Evenly<SizeOf<X, A, K>, Size<N, K>>], K>>[];

type Triangle<Name extends string> = <X extends Value, K>(
  this: Valid<
    X,
    Name,
    Refuse<Less<Rank<SizesOf<X, K>>, 2>, `it needs a matrix, but got ${ShowShape<SizesOf<X, K>>}`>
  >,
  diagonal?: number,
) => Tensor<DTypeOf<X, K>, ShapeOf<X, K>>;

type Like = <X extends Value, K, E extends DType = DTypeOf<X, K>>(
  this: X,
  dtype?: E,
) => Tensor<NoInfer<E>, ShapeOf<X, K>>;

export interface LayoutMethods {
  /** The size of one axis. */
  size<X extends Value, K, A extends number>(
    this: X,
    axis: Valid<A, "size", With<X, A, [], K>>,
  ): SizeOf<X, A, K> extends infer N ? (N extends Unknown<infer M extends number> ? M : N & number) : number;
  size<X extends Value, K>(this: X): ShapeOf<X, K>;
  numel(): number;

  /** One size may be -1. */
  reshape: Reshape<"reshape">;
  view: Reshape<"view">;
  flatten<X extends Value, K, A extends number = 0, B extends number = -1>(
    this: X,
    start?: Valid<A, "flatten", Flattened<SizesOf<X, K>, Size<A, K>, Size<B, K>>>,
    end?: B,
  ): Shaped<DTypeOf<X, K>, Flattened<SizesOf<X, K>, Size<A, K>, Size<B, K>>>;
  unflatten<X extends Value, K, A extends number, const T extends Shape>(
    this: X,
    axis: A,
    sizes: Valid<T, "unflatten", With<X, A, Reshaped<[SizeOf<X, A, K>], Sizes<T, K>>, K>>,
  ): Shaped<DTypeOf<X, K>, With<X, A, Reshaped<[SizeOf<X, A, K>], Sizes<T, K>>, K>>;
  squeeze<X extends Value, K, const A extends Axes | undefined = undefined>(
    this: X,
    axis?: Valid<A, "squeeze", Along<SizesOf<X, K>, AxisList<A, K>>>,
  ): Shaped<DTypeOf<X, K>, Squeezed<SizesOf<X, K>, AxisList<A, K>>>;
  unsqueeze<X extends Value, K, A extends number>(
    this: X,
    axis: Valid<A, "unsqueeze", Inserted<SizesOf<X, K>, Size<A, K>, 1>>,
  ): Shaped<DTypeOf<X, K>, Inserted<SizesOf<X, K>, Size<A, K>, 1>>;
  /** Swaps two axes: the last two unless told. */
  transpose<X extends Value, K, A extends number = -2, B extends number = -1>(
    this: X,
    first?: Valid<A, "transpose", Transposed<SizesOf<X, K>, Size<A, K>, Size<B, K>>>,
    second?: B,
  ): Shaped<DTypeOf<X, K>, Transposed<SizesOf<X, K>, Size<A, K>, Size<B, K>>>;
  /** The same as `T`. */
  t<X extends Value, K>(this: X): Shaped<DTypeOf<X, K>, Reversed<SizesOf<X, K>>>;
  permute<X extends Value, K, const T extends Shape>(
    this: X,
    order: Valid<T, "permute", Permuted<SizesOf<X, K>, Sizes<T, K>>>,
  ): Shaped<DTypeOf<X, K>, Permuted<SizesOf<X, K>, Sizes<T, K>>>;
  movedim<X extends Value, K, A extends number, B extends number>(
    this: X,
    source: Valid<A, "movedim", With<X, A, [], K>>,
    destination: Valid<B, "movedim", With<X, B, [], K>>,
  ): Shaped<DTypeOf<X, K>, Inserted<With<X, A, [], K>, Size<B, K>, SizeOf<X, A, K>>>;
  /** A size of -1 stays as it is. */
  expand: Expand<"expand">;
  broadcastTo: Expand<"broadcastTo">;
  repeat<X extends Value, K, const T extends Shape>(
    this: X,
    counts: Valid<
      T,
      "repeat",
      Refuse<
        Less<Rank<Sizes<T, K>>, Rank<SizesOf<X, K>>>,
        `${ShowShape<SizesOf<X, K>>} needs a count for each axis, but got ${ShowShape<Sizes<T, K>>}`
      >
    >,
  ): Shaped<DTypeOf<X, K>, Repeated<SizesOf<X, K>, Sizes<T, K>>>;
  repeatInterleave<X extends Value, K, N extends number, A extends number | undefined = undefined>(
    this: X,
    count: N,
    axis?: Valid<A, "repeatInterleave", With<X, A, [], K>>,
  ): Shaped<DTypeOf<X, K>, With<X, A, [Multiply<SizeOf<X, A, K>, Size<N, K>>], K>>;
  flip: AlongAxis<"flip", "same", [], Axes>;
  roll<X extends Value, K, A extends Axes | undefined = undefined>(
    this: X,
    shifts: Axes,
    axes?: Valid<A, "roll", Axis<SizesOf<X, K>, Size<A, K>>>,
  ): Tensor<DTypeOf<X, K>, ShapeOf<X, K>>;
  /** Python's `start:end:step` along one axis. */
  slice<
    X extends Value,
    K,
    A extends number,
    From extends number = 0,
    To extends number | undefined = undefined,
    Step extends number = 1,
  >(
    this: X,
    axis: Valid<A, "slice", With<X, A, [], K>>,
    start?: From,
    end?: To,
    step?: Step,
  ): Shaped<
    DTypeOf<X, K>,
    With<X, A, [SliceLength<SizeOf<X, A, K>, Size<From, K>, End<To, K>, Size<Step, K>>], K>
  >;
  narrow<X extends Value, K, A extends number, N extends number, From extends number>(
    this: X,
    axis: Valid<A, "narrow", With<X, A, [], K>>,
    start: From,
    length: Valid<N, "narrow", Narrowed<SizesOf<X, K>, Size<A, K>, Size<From, K>, Size<N, K>>>,
  ): Shaped<DTypeOf<X, K>, With<X, A, [Size<N, K>], K>>;
  select<X extends Value, K, A extends number, I extends number>(
    this: X,
    axis: Valid<A, "select", With<X, A, [], K>>,
    index: Valid<I, "select", Narrowed<SizesOf<X, K>, Size<A, K>, Size<I, K>, 1>>,
  ): Shaped<DTypeOf<X, K>, With<X, A, [], K>>;
  /** Into parts of the listed sizes, or of one size, the last maybe shorter. */
  split<X extends Value, K, const N extends number | Shape, A extends number = 0>(
    this: X,
    sizes: Valid<N, "split", Splits<SizesOf<X, K>, Size<A, K>, Sizes<N, K>>>,
    axis?: A,
  ): Parts<X, A, N, K>;
  chunk<X extends Value, K, N extends number, A extends number = 0>(
    this: X,
    count: N,
    axis?: Valid<A, "chunk", With<X, A, [], K>>,
  ): Shaped<
    DTypeOf<X, K>,
    With<X, A, [Evenly<SizeOf<X, A, K>, Divide<SizeOf<X, A, K>, Size<N, K>>, Size<N, K>>], K>
  >[];
  unbind<X extends Value, K, A extends number = 0>(
    this: X,
    axis?: Valid<A, "unbind", With<X, A, [], K>>,
  ): Shaped<DTypeOf<X, K>, With<X, A, [], K>>[];
  /** Counts before and after the last axis, then the one before it, and so on. Negative ones crop. */
  pad<X extends Value, K, const T extends Shape>(
    this: X,
    counts: Valid<T, "pad", Paddable<SizesOf<X, K>, Sizes<T, K>>>,
    options?: PadOptions,
  ): Shaped<DTypeOf<X, K>, Padded<SizesOf<X, K>, Sizes<T, K>>>;
  /** Sliding windows along one axis; their elements run along a new last axis. */
  unfold<X extends Value, K, A extends number, N extends number, Step extends number>(
    this: X,
    axis: A,
    size: Valid<N, "unfold", Holding<SizesOf<X, K>, Size<A, K>, Size<N, K>>>,
    step: Step,
  ): Shaped<
    DTypeOf<X, K>,
    Then<With<X, A, [Add<Divide<Subtract<SizeOf<X, A, K>, Size<N, K>>, Size<Step, K>>, 1>], K>, [Size<N, K>]>
  >;
  tril: Triangle<"tril">;
  triu: Triangle<"triu">;
  diagonal: Untracked<[offset?: number, first?: number, second?: number]>;

  /** A tensor of the same type, with one value throughout. */
  fill: Unary<"same", [value: Operand]>;
  fullLike<X extends Value, K, E extends DType = DTypeOf<X, K>>(
    this: X,
    value: Operand,
    dtype?: E,
  ): Tensor<NoInfer<E>, ShapeOf<X, K>>;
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
  allGather<X extends Value, K, const G extends Group>(
    this: X,
    group: G,
  ): Shaped<DTypeOf<X, K>, Inserted<SizesOf<X, K>, 0, Size<G, K>>>;
  /** Member i gets row i of the sum over the group. */
  reduceScatter<X extends Value, K>(this: X, group: Group): Shaped<DTypeOf<X, K>, With<X, 0, [], K>>;
  /** Row j of member i becomes row i of member j. */
  allToAll: Unary<"same", [group: Group]>;
}
