import { aBoolean, type Check, satisfying } from "../../../ir/base/checks.js";
import type { DType } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { showValue } from "../../../ir/base/messages.js";
import { range, type Shape } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { dropout } from "../../functional/activations.js";
import { aTensor } from "../../functional/shared.js";
import { add, gelu, relu } from "../../ops/index.js";
import { type Tensor, typed } from "../../tensor.js";
import type { ShapeOf, SizesOf } from "../../types/dtypes.js";
import type { AnyRank, Checked, Size, Valid } from "../../types/sizes.js";
import type { Value } from "../../value.js";
import { Module } from "../module.js";
import { aCount, anEpsilon, aProbability, checkCounts, parseOptions } from "../options.js";
import type { Attends, BatchFirst } from "../types.js";
import { type AttendOptions, MultiheadAttention } from "./attention.js";
import { layerOptions, type Pointwise, type Stored } from "./layer.js";
import { Linear } from "./linear.js";
import { LayerNorm } from "./norm.js";
import type { Fed, Rule, Sequence } from "./shapes.js";

export interface TransformerLayerOptions extends Stored {
  /** 2048 unless told. */
  readonly dimFeedforward?: number;
  /** 0.1 unless told. */
  readonly dropout?: number;
  readonly activation?: "relu" | "gelu" | ((x: Tensor) => Tensor);
  readonly layerNormEps?: number;
  readonly batchFirst?: boolean;
  /** Normalises what goes into each block, instead of each sum. */
  readonly normFirst?: boolean;
  readonly bias?: boolean;
}

const OPTIONS = {
  dimFeedforward: aCount,
  dropout: aProbability,
  activation: satisfying(
    '"relu", "gelu" or a function',
    (value) => value === "relu" || value === "gelu" || typeof value === "function",
  ),
  layerNormEps: anEpsilon,
  batchFirst: aBoolean,
  normFirst: aBoolean,
  bias: aBoolean,
};

abstract class TransformerLayer extends Module {
  self_attn: MultiheadAttention;
  linear1: Linear;
  linear2: Linear;
  norm1: LayerNorm;
  norm2: LayerNorm;
  readonly options: TransformerLayerOptions;

  constructor(
    name: string,
    readonly dModel: number,
    readonly nhead: number,
    options: TransformerLayerOptions = {},
  ) {
    super();
    checkCounts(`nn.${name}`, { dModel, nhead });
    this.options = { dropout: 0.1, ...layerOptions(name, options, OPTIONS) };
    const { dimFeedforward = 2048, bias, dtype } = options;
    this.self_attn = this.newAttention();
    this.linear1 = new Linear(dModel, dimFeedforward, { bias, dtype });
    this.linear2 = new Linear(dimFeedforward, dModel, { bias, dtype });
    this.norm1 = this.newNorm();
    this.norm2 = this.newNorm();
  }

  protected newAttention(): MultiheadAttention {
    const { dropout, bias, batchFirst, dtype } = this.options;
    return new MultiheadAttention(this.dModel, this.nhead, { dropout, bias, batchFirst, dtype });
  }

  protected newNorm(): LayerNorm {
    const { layerNormEps: eps, bias, dtype } = this.options;
    return new LayerNorm(this.dModel, { eps, bias, dtype });
  }

  private drop(x: Value): Tensor {
    return typed(dropout(x, this.options.dropout, this.training));
  }

  protected residual(x: Tensor, norm: LayerNorm, block: (x: Tensor) => Value): Tensor {
    const { normFirst } = this.options;
    const total: Tensor = typed(add(x, this.drop(block(normFirst ? norm.forward(x) : x))));
    return normFirst ? total : norm.forward(total);
  }

  protected attendToSelf(x: Tensor, options: AttendOptions): Tensor {
    return this.residual(x, this.norm1, (h) => this.self_attn.forward(h, h, h, options)[0]);
  }

  protected feedForward<T>(x: Tensor, norm: LayerNorm): T {
    const { activation = "relu" } = this.options;
    const activate = typeof activation === "function" ? activation : { relu, gelu }[activation];
    return this.residual(x, norm, (h) =>
      this.linear2.forward(this.drop(activate(this.linear1.forward(h)))),
    ) as T;
  }
}

/** The input of an encoder or a decoder, which attends to itself under these masks. */
type Encoded<Width, First, D extends DType, S extends Shape, Mask, Padding, K, Self> = Valid<
  Tensor<D, S>,
  "Transformer",
  Checked<
    [Sequence<Fed<Self, S, K>, Size<Width, K>>],
    Attends<Fed<Self, S, K>, Fed<Self, S, K>, SizesOf<Mask, K>, SizesOf<Padding, K>, First, K>
  >
>;

/** The encoder's output, as a decoder takes it. */
type Remembered<Width, First, S, Memory, K, Self> = Valid<
  unknown,
  "Transformer",
  Checked<
    [Sequence<Fed<Self, ShapeOf<Memory, K>, K>, Size<Width, K>>],
    Attends<Fed<Self, S, K>, SizesOf<Memory, K>, AnyRank, AnyRank, First, K>
  >
>;

/** Masks are as for `MultiheadAttention`. */
export interface EncoderMasks {
  readonly srcMask?: Value;
  readonly srcKeyPaddingMask?: Value;
  readonly isCausal?: boolean;
}

export class TransformerEncoderLayer<
  Width extends number = number,
  First extends boolean = BatchFirst<Width>,
> extends TransformerLayer {
  declare readonly [tag]?: Tag<["Transformer", Width, First]>;

  constructor(
    dModel: Width,
    nhead: number,
    options?: TransformerLayerOptions & { readonly batchFirst?: First },
  ) {
    super("TransformerEncoderLayer", dModel, nhead, options);
  }

  forward<
    D extends DType,
    S extends Shape,
    K,
    Self,
    Mask extends Value = Tensor,
    Padding extends Value = Tensor,
  >(
    this: Self,
    src: Tensor<D, S> & Encoded<Width, First, D, S, Mask, Padding, K, Self>,
    masks?: EncoderMasks & { readonly srcMask?: Mask; readonly srcKeyPaddingMask?: Padding },
  ): Tensor<D, S>;
  forward(src: Tensor, masks: EncoderMasks = {}): Tensor {
    const fields = { srcMask: aTensor, srcKeyPaddingMask: aTensor, isCausal: aBoolean };
    const { srcMask, srcKeyPaddingMask, isCausal } = parseOptions("TransformerEncoderLayer", masks, fields);
    return this.feedForward(
      this.attendToSelf(src, { attnMask: srcMask, keyPaddingMask: srcKeyPaddingMask, isCausal }),
      this.norm2,
    );
  }
}

export interface DecoderMasks {
  readonly tgtMask?: Value;
  readonly memoryMask?: Value;
  readonly tgtKeyPaddingMask?: Value;
  readonly memoryKeyPaddingMask?: Value;
  readonly tgtIsCausal?: boolean;
  readonly memoryIsCausal?: boolean;
}

const DECODER_MASKS: Record<keyof DecoderMasks, Check> = {
  tgtMask: aTensor,
  memoryMask: aTensor,
  tgtKeyPaddingMask: aTensor,
  memoryKeyPaddingMask: aTensor,
  tgtIsCausal: aBoolean,
  memoryIsCausal: aBoolean,
};

export class TransformerDecoderLayer<
  Width extends number = number,
  First extends boolean = BatchFirst<Width>,
> extends TransformerLayer {
  declare readonly [tag]?: Tag<["Transformer", Width, First]>;
  multihead_attn = this.newAttention();
  norm3 = this.newNorm();

  constructor(
    dModel: Width,
    nhead: number,
    options?: TransformerLayerOptions & { readonly batchFirst?: First },
  ) {
    super("TransformerDecoderLayer", dModel, nhead, options);
  }

  forward<
    D extends DType,
    S extends Shape,
    K,
    Self,
    Memory extends Tensor = Tensor,
    Mask extends Value = Tensor,
  >(
    this: Self,
    tgt: Tensor<D, S> & Encoded<Width, First, D, S, Mask, Tensor, K, Self>,
    memory: Memory & Remembered<Width, First, S, Memory, K, Self>,
    masks?: DecoderMasks & { readonly tgtMask?: Mask },
  ): Tensor<D, S>;
  forward(tgt: Tensor, memory: Tensor, options: DecoderMasks = {}): Tensor {
    const masks = parseOptions("TransformerDecoderLayer", options, DECODER_MASKS);
    const [own, other] = (["tgt", "memory"] as const).map((side) => ({
      attnMask: masks[`${side}Mask`],
      keyPaddingMask: masks[`${side}KeyPaddingMask`],
      isCausal: masks[`${side}IsCausal`],
    }));
    const attended = this.residual(
      this.attendToSelf(tgt, own),
      this.norm2,
      (h) => this.multihead_attn.forward(h, memory, memory, other)[0],
    );
    return this.feedForward(attended, this.norm3);
  }
}

export interface TransformerOptions {
  /** Applied after the last layer. */
  readonly norm?: Pointwise<Rule>;
}

/** The first layer is the one given. The others have its settings, and weights of their own. */
abstract class Stack<Layer extends TransformerLayer> extends Module {
  layers: Layer[];
  norm: TransformerOptions["norm"];

  constructor(
    name: string,
    kind: new (dModel: number, nhead: number, options: TransformerLayerOptions) => Layer,
    layer: Layer,
    numLayers: number,
    options: TransformerOptions = {},
  ) {
    super();
    if (!(layer instanceof kind))
      throw badInput(`nn.${name}: expected an nn.${name}Layer, but got ${showValue(layer)}`);
    checkCounts(`nn.${name}`, { numLayers });
    const Copy = layer.constructor as typeof kind;
    this.layers = range(numLayers).map((i) =>
      i ? new Copy(layer.dModel, layer.nhead, layer.options) : layer,
    );
    this.norm = parseOptions(`nn.${name}`, options, {
      norm: satisfying("a module", (value) => value instanceof Module),
    }).norm;
  }

  protected through(x: Tensor, step: (x: Tensor, layer: Layer) => Tensor): Tensor {
    const y = this.layers.reduce(step, x);
    return this.norm ? this.norm.forward(y) : y;
  }
}

export class TransformerEncoder<
  Width extends number = number,
  First extends boolean = BatchFirst<Width>,
> extends Stack<TransformerEncoderLayer> {
  declare readonly [tag]?: Tag<["Transformer", Width, First]>;

  constructor(layer: TransformerEncoderLayer<Width, First>, numLayers: number, options?: TransformerOptions) {
    super("TransformerEncoder", TransformerEncoderLayer, layer, numLayers, options);
  }

  forward<
    D extends DType,
    S extends Shape,
    K,
    Self,
    Mask extends Value = Tensor,
    Padding extends Value = Tensor,
  >(
    this: Self,
    src: Tensor<D, S> & Encoded<Width, First, D, S, Mask, Padding, K, Self>,
    masks?: EncoderMasks & { readonly srcMask?: Mask; readonly srcKeyPaddingMask?: Padding },
  ): Tensor<D, S>;
  forward(src: Tensor, masks?: EncoderMasks): Tensor {
    return this.through(src, (x, layer) => layer.forward(x, masks));
  }
}

export class TransformerDecoder<
  Width extends number = number,
  First extends boolean = BatchFirst<Width>,
> extends Stack<TransformerDecoderLayer> {
  declare readonly [tag]?: Tag<["Transformer", Width, First]>;

  constructor(layer: TransformerDecoderLayer<Width, First>, numLayers: number, options?: TransformerOptions) {
    super("TransformerDecoder", TransformerDecoderLayer, layer, numLayers, options);
  }

  forward<
    D extends DType,
    S extends Shape,
    K,
    Self,
    Memory extends Tensor = Tensor,
    Mask extends Value = Tensor,
  >(
    this: Self,
    tgt: Tensor<D, S> & Encoded<Width, First, D, S, Mask, Tensor, K, Self>,
    memory: Memory & Remembered<Width, First, S, Memory, K, Self>,
    masks?: DecoderMasks & { readonly tgtMask?: Mask },
  ): Tensor<D, S>;
  forward(tgt: Tensor, memory: Tensor, masks?: DecoderMasks): Tensor {
    return this.through(tgt, (x, layer) => layer.forward(x, memory, masks));
  }
}
