// Layers without weights that change the spatial axes.
import { aBoolean, type Check } from "../../../ir/base/checks.js";
import type { DType } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { type Shape, showShape, showType } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { INTERPOLATE_OPTIONS, type InterpolateOptions, interpolate } from "../../functional/interpolate.js";
import {
  type Averaging,
  adaptiveAvgPool,
  adaptiveMaxPool,
  avgPool,
  col2im,
  im2col,
  maxPool,
  type Pooling,
  type Pooled as WithIndices,
} from "../../functional/pool.js";
import { refuse } from "../../scope.js";
import type { Tensor } from "../../tensor.js";
import { Value } from "../../value.js";
import { Module } from "../module.js";
import { aCount, anything, parseOptions, perAxis, type Sizes } from "../options.js";
import { traced } from "./layer.js";
import type { Input, Output, Rule, Unstated } from "./shapes.js";

export interface WindowOptions {
  readonly stride?: Sizes;
  readonly padding?: Sizes;
  readonly dilation?: Sizes;
}

export interface MaxPoolOptions extends WindowOptions {
  readonly ceilMode?: boolean;
}

export interface AvgPoolOptions extends Omit<MaxPoolOptions, "dilation">, Averaging {}

const SLIDING = { stride: anything, padding: anything };
const DILATED = { ...SLIDING, dilation: anything };

function windowOf(
  owner: string,
  rank: number,
  kernelSize: Sizes,
  given: MaxPoolOptions,
  fields: Record<string, Check>,
  defaultStride: Sizes,
): Pooling {
  const { stride = defaultStride, padding = 0, dilation = 1, ceilMode } = parseOptions(owner, given, fields);
  const before = perAxis(owner, "padding", padding, rank, 0);
  return {
    size: perAxis(owner, "kernelSize", kernelSize, rank),
    strides: perAxis(owner, "stride", stride, rank),
    dilation: perAxis(owner, "dilation", dilation, rank),
    before,
    after: before,
    ceilMode,
  };
}

function poolingOf(
  owner: string,
  rank: number,
  kernelSize: Sizes,
  given: MaxPoolOptions,
  fields: Record<string, Check>,
): Pooling {
  const pooling = windowOf(owner, rank, kernelSize, given, { ...fields, ceilMode: aBoolean }, kernelSize);
  if (pooling.before.every((count, i) => 2 * count <= pooling.size[i])) return pooling;
  throw badInput(
    `${owner}: the padding ${showShape(pooling.before)} must be at most half of the kernel ${showShape(pooling.size)}`,
  );
}

/** `R` is what the layer's function gives. */
abstract class Spatial<R> extends Module {
  constructor(
    private readonly opName: string,
    private readonly rank: number,
    private readonly fn: (x: Value) => R,
  ) {
    super();
  }

  protected compute<T>(input: Value, pick: (result: R) => unknown = (result) => result): T {
    return traced(this.opName, input, (x) => {
      if (x.shape.length === this.rank + 1 || x.shape.length === this.rank + 2) return pick(this.fn(x));
      throw refuse(
        `the input must be [batch, channels] and ${this.rank} spatial axes, but is ${showType(x)}`,
      );
    });
  }
}

/** `R` gives the shapes that it takes and gives. */
abstract class Pool<R extends Rule, Result extends Value | WithIndices = Value> extends Spatial<Result> {
  declare readonly [tag]?: Tag<R>;

  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Input<R, D, S, K, Self>,
  ): Output<R, D, S, K, Self>;
  forward(x: unknown): unknown {
    return this.compute(x as Value, (result) => (result instanceof Value ? result : result.values));
  }
}

abstract class PoolWithIndices<R extends Rule> extends Pool<R, WithIndices> {
  /** Also gives each maximum's position in the flattened spatial axes, as PyTorch's `return_indices` does. */
  withIndices<D extends DType>(x: Tensor<D>): { values: Tensor<D>; indices: Tensor<"i32"> } {
    return this.compute(x);
  }
}

abstract class Patches extends Spatial<Value> {
  forward<D extends DType>(x: Tensor<D>): Tensor<D> {
    return this.compute(x);
  }
}

abstract class MaxPool<Rank extends number, Kernel extends Sizes, O> extends PoolWithIndices<
  ["Pool", Kernel, O, Rank]
> {
  constructor(rank: Rank, kernelSize: Kernel, options: MaxPoolOptions = {}) {
    const pooling = poolingOf(`nn.MaxPool${rank}d`, rank, kernelSize, options, DILATED);
    super(`maxPool${rank}d`, rank, (x) => maxPool(x, pooling));
  }
}

abstract class AvgPool<Rank extends number, Kernel extends Sizes, O> extends Pool<["Pool", Kernel, O, Rank]> {
  constructor(rank: Rank, kernelSize: Kernel, options: AvgPoolOptions = {}) {
    const fields = { ...SLIDING, countIncludePad: aBoolean, divisorOverride: aCount };
    const pooling = poolingOf(`nn.AvgPool${rank}d`, rank, kernelSize, options, fields);
    super(`avgPool${rank}d`, rank, (x) => avgPool(x, pooling, options));
  }
}

abstract class AdaptiveMaxPool<Rank extends number, To extends Sizes> extends PoolWithIndices<
  ["AdaptivePool", To, Rank]
> {
  constructor(rank: Rank, outputSize: To) {
    const sizes = perAxis(`nn.AdaptiveMaxPool${rank}d`, "outputSize", outputSize, rank);
    super(`adaptiveMaxPool${rank}d`, rank, (x) => adaptiveMaxPool(x, sizes));
  }
}

abstract class AdaptiveAvgPool<Rank extends number, To extends Sizes> extends Pool<
  ["AdaptivePool", To, Rank]
> {
  constructor(rank: Rank, outputSize: To) {
    const sizes = perAxis(`nn.AdaptiveAvgPool${rank}d`, "outputSize", outputSize, rank);
    super(`adaptiveAvgPool${rank}d`, rank, (x) => adaptiveAvgPool(x, sizes));
  }
}

export class MaxPool1d<
  const Kernel extends Sizes = Sizes,
  const O extends MaxPoolOptions = Unstated<Kernel, MaxPoolOptions>,
> extends MaxPool<1, Kernel, O> {
  constructor(kernelSize: Kernel, options?: O & MaxPoolOptions) {
    super(1, kernelSize, options);
  }
}

export class MaxPool2d<
  const Kernel extends Sizes = Sizes,
  const O extends MaxPoolOptions = Unstated<Kernel, MaxPoolOptions>,
> extends MaxPool<2, Kernel, O> {
  constructor(kernelSize: Kernel, options?: O & MaxPoolOptions) {
    super(2, kernelSize, options);
  }
}

export class MaxPool3d<
  const Kernel extends Sizes = Sizes,
  const O extends MaxPoolOptions = Unstated<Kernel, MaxPoolOptions>,
> extends MaxPool<3, Kernel, O> {
  constructor(kernelSize: Kernel, options?: O & MaxPoolOptions) {
    super(3, kernelSize, options);
  }
}

export class AvgPool1d<
  const Kernel extends Sizes = Sizes,
  const O extends AvgPoolOptions = Unstated<Kernel, AvgPoolOptions>,
> extends AvgPool<1, Kernel, O> {
  constructor(kernelSize: Kernel, options?: O & AvgPoolOptions) {
    super(1, kernelSize, options);
  }
}

export class AvgPool2d<
  const Kernel extends Sizes = Sizes,
  const O extends AvgPoolOptions = Unstated<Kernel, AvgPoolOptions>,
> extends AvgPool<2, Kernel, O> {
  constructor(kernelSize: Kernel, options?: O & AvgPoolOptions) {
    super(2, kernelSize, options);
  }
}

export class AvgPool3d<
  const Kernel extends Sizes = Sizes,
  const O extends AvgPoolOptions = Unstated<Kernel, AvgPoolOptions>,
> extends AvgPool<3, Kernel, O> {
  constructor(kernelSize: Kernel, options?: O & AvgPoolOptions) {
    super(3, kernelSize, options);
  }
}

export class AdaptiveMaxPool1d<const To extends Sizes = Sizes> extends AdaptiveMaxPool<1, To> {
  constructor(outputSize: To) {
    super(1, outputSize);
  }
}

export class AdaptiveMaxPool2d<const To extends Sizes = Sizes> extends AdaptiveMaxPool<2, To> {
  constructor(outputSize: To) {
    super(2, outputSize);
  }
}

export class AdaptiveMaxPool3d<const To extends Sizes = Sizes> extends AdaptiveMaxPool<3, To> {
  constructor(outputSize: To) {
    super(3, outputSize);
  }
}

export class AdaptiveAvgPool1d<const To extends Sizes = Sizes> extends AdaptiveAvgPool<1, To> {
  constructor(outputSize: To) {
    super(1, outputSize);
  }
}

export class AdaptiveAvgPool2d<const To extends Sizes = Sizes> extends AdaptiveAvgPool<2, To> {
  constructor(outputSize: To) {
    super(2, outputSize);
  }
}

export class AdaptiveAvgPool3d<const To extends Sizes = Sizes> extends AdaptiveAvgPool<3, To> {
  constructor(outputSize: To) {
    super(3, outputSize);
  }
}

/** im2col: images [batch, channels, height, width] become patches [batch, channels · kernel, positions]. */
export class Unfold extends Patches {
  constructor(kernelSize: Sizes, options: WindowOptions = {}) {
    const window = windowOf("nn.Unfold", 2, kernelSize, options, DILATED, 1);
    super("unfold", 2, (x) => im2col(x, window));
  }
}

/** Adds the patches that `Unfold` gives back up into images. */
export class Fold extends Patches {
  constructor(outputSize: Sizes, kernelSize: Sizes, options: WindowOptions = {}) {
    const space = perAxis("nn.Fold", "outputSize", outputSize, 2);
    const window = windowOf("nn.Fold", 2, kernelSize, options, DILATED, 1);
    super("fold", 1, (x) => col2im(x, space, window));
  }
}

export class Upsample extends Module {
  private readonly options: InterpolateOptions;

  constructor(options: InterpolateOptions) {
    super();
    this.options = parseOptions("nn.Upsample", options, INTERPOLATE_OPTIONS);
  }

  forward<D extends DType>(x: Tensor<D>): Tensor<D> {
    return traced("upsample", x, (input) => interpolate(input, this.options));
  }
}
