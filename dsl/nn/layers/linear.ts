import { aBoolean, aWholeNumber } from "../../../ir/base/checks.js";
import type { DType, FloatType } from "../../../ir/base/dtype.js";
import type { Shape } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { detach, eq, indexSelect, linear, unsqueeze, where } from "../../ops/index.js";
import { bounded } from "../../primitives.js";
import type { Tensor } from "../../tensor.js";
import { byFanIn, type Init, init } from "../init.js";
import { Module } from "../module.js";
import { checkCounts } from "../options.js";
import type { Parameter } from "../parameter.js";
import { castLike, layerOptions, type Stored, traced, weights } from "./layer.js";
import type { Input, Output } from "./shapes.js";

export interface LinearOptions extends Stored {
  readonly bias?: boolean;
}

export class Linear<In extends number = number, Out extends number = number> extends Module {
  declare readonly [tag]?: Tag<["Linear", In, Out]>;
  weight: Parameter<FloatType, [Out, In]>;
  bias: Parameter<FloatType, [Out]> | undefined;

  constructor(
    readonly inFeatures: In,
    readonly outFeatures: Out,
    options: LinearOptions = {},
  ) {
    super();
    checkCounts("nn.Linear", { inFeatures, outFeatures });
    const { bias = true } = layerOptions("Linear", options, { bias: aBoolean });
    this.weight = weights([outFeatures, inFeatures], byFanIn(inFeatures), options);
    this.bias = bias ? weights([outFeatures], byFanIn(inFeatures), options) : undefined;
  }

  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Input<["Linear", In, Out], D, S, K, Self>,
  ): Output<["Linear", In, Out], D, S, K, Self>;
  forward(x: Tensor): Tensor {
    return traced("linear", x, (input) =>
      linear(input, castLike(input, this.weight), castLike(input, this.bias)),
    );
  }
}

export interface EmbeddingOptions<D extends FloatType = FloatType> {
  readonly dtype?: D;
  /** This row starts as zeros and gets no gradient. */
  readonly paddingIdx?: number;
}

export class Embedding<
  Count extends number = number,
  Width extends number = number,
  D extends FloatType = "f32",
> extends Module {
  declare readonly [tag]?: Tag<["Embedding", Width, D]>;
  weight: Parameter<FloatType, [Count, Width]>;
  readonly paddingIdx: number | undefined;

  constructor(
    readonly numEmbeddings: Count,
    readonly embeddingDim: Width,
    options: EmbeddingOptions<D> = {},
  ) {
    super();
    checkCounts("nn.Embedding", { numEmbeddings, embeddingDim });
    const { paddingIdx } = layerOptions("Embedding", options, {
      paddingIdx: aWholeNumber(-numEmbeddings, numEmbeddings - 1),
    });
    const row = paddingIdx === undefined ? undefined : (paddingIdx + numEmbeddings) % numEmbeddings;
    const fill: Init = (values, shape, random) => {
      init.normal()(values, shape, random);
      if (row !== undefined) values.fill(0, row * embeddingDim, (row + 1) * embeddingDim);
    };
    this.weight = weights([numEmbeddings, embeddingDim], fill, options);
    this.paddingIdx = row;
  }

  /** A run refuses an index out of range. One that only the device can compute gives zeros. */
  forward<S extends Shape, K, I extends DType = DType>(
    indices: Input<["Embedding", Width, D], I, S, K, unknown>,
  ): Output<["Embedding", Width, D], D, S, K, unknown>;
  forward(indices: Tensor): Tensor {
    return traced("embedding", indices, (ids) => {
      const rows = indexSelect(this.weight, 0, bounded(ids, { count: this.weight.shape[0] }));
      return this.paddingIdx === undefined
        ? rows
        : where(unsqueeze(eq(ids, this.paddingIdx), -1), detach(rows), rows);
    });
  }
}
