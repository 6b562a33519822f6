import { aBoolean } from "../../../ir/base/checks.js";
import type { DType, FloatType } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { type Shape, sameShape, showShape, showType } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { dropout } from "../../functional/activations.js";
import { attentionScores, attentionWeights } from "../../functional/attention.js";
import { aTensor, checkFloat, checkShapeOf, given } from "../../functional/shared.js";
import {
  chunk,
  flatten,
  linear,
  logicalNot,
  matmul,
  mean,
  squeeze,
  transpose,
  unflatten,
  unsqueeze,
} from "../../ops/index.js";
import { convert, withShape } from "../../primitives.js";
import { refuse } from "../../scope.js";
import { type Tensor, typed } from "../../tensor.js";
import type { SizesOf } from "../../types/dtypes.js";
import type { Checked, Size, Sizes, Valid } from "../../types/sizes.js";
import type { Value } from "../../value.js";
import { init } from "../init.js";
import { Module } from "../module.js";
import { aCount, aProbability, checkCounts } from "../options.js";
import type { Parameter } from "../parameter.js";
import type { Attends, BatchFirst, Paired } from "../types.js";
import { castLike, layerOptions, type Stored, traced, weights } from "./layer.js";
import { Linear } from "./linear.js";
import type { Sequence, Several } from "./shapes.js";

export interface MultiheadAttentionOptions extends Stored {
  readonly dropout?: number;
  readonly bias?: boolean;
  /** The widths of keys and of values, when they are not that of the queries. */
  readonly kdim?: number;
  readonly vdim?: number;
  /** Tensors are [batch, time, width] instead of [time, batch, width]. */
  readonly batchFirst?: boolean;
}

/** As in PyTorch's modules, a bool mask is true where attention is not allowed. A float mask is added to the scores. */
export interface AttendOptions {
  /** [batch, keys]. */
  readonly keyPaddingMask?: Value;
  /** [queries, keys] or [batch · heads, queries, keys]. */
  readonly attnMask?: Value;
  /** Query i sees keys 0 to i. It needs no mask. */
  readonly isCausal?: boolean;
  /** True unless told. */
  readonly averageAttnWeights?: boolean;
}

const OPTIONS = { dropout: aProbability, bias: aBoolean, kdim: aCount, vdim: aCount, batchFirst: aBoolean };
const ATTEND = {
  keyPaddingMask: aTensor,
  attnMask: aTensor,
  isCausal: aBoolean,
  averageAttnWeights: aBoolean,
};

/** `First`, `KeyWidth` and `ValueWidth` are the options `batchFirst`, `kdim` and `vdim`. */
export class MultiheadAttention<
  Width extends number = number,
  First extends boolean = BatchFirst<Width>,
  KeyWidth extends number = Width,
  ValueWidth extends number = Width,
> extends Module {
  declare readonly [tag]?: Tag<["MultiheadAttention", Width, First, KeyWidth, ValueWidth]>;
  readonly embedDim: number;
  in_proj_weight: Parameter<FloatType> | undefined;
  q_proj_weight: Parameter<FloatType> | undefined;
  k_proj_weight: Parameter<FloatType> | undefined;
  v_proj_weight: Parameter<FloatType> | undefined;
  in_proj_bias: Parameter<FloatType> | undefined;
  out_proj: Linear;
  private readonly options: MultiheadAttentionOptions;

  constructor(
    embedDim: Width,
    readonly numHeads: number,
    options: MultiheadAttentionOptions & {
      readonly batchFirst?: First;
      readonly kdim?: KeyWidth;
      readonly vdim?: ValueWidth;
    } = {},
  ) {
    super();
    this.embedDim = embedDim;
    checkCounts("nn.MultiheadAttention", { embedDim, numHeads });
    if (embedDim % numHeads)
      throw badInput(`nn.MultiheadAttention: ${numHeads} heads do not divide a width of ${embedDim}`);
    this.options = layerOptions("MultiheadAttention", options, OPTIONS);
    const { bias = true, kdim = embedDim, vdim = embedDim, dtype } = this.options;
    const matrix = (rows: number, columns: number): Parameter<FloatType> =>
      weights([rows, columns], init.xavierUniform(), options);
    if (kdim === embedDim && vdim === embedDim) this.in_proj_weight = matrix(3 * embedDim, embedDim);
    else
      [this.q_proj_weight, this.k_proj_weight, this.v_proj_weight] = [embedDim, kdim, vdim].map((n) =>
        matrix(embedDim, n),
      );
    this.out_proj = new Linear<number, number>(embedDim, embedDim, { bias, dtype });
    if (!bias) return;
    this.in_proj_bias = weights([3 * embedDim], 0, options);
    this.out_proj.bias = weights([embedDim], 0, options);
  }

  /** Gives the output and the attention weights, which cost nothing when they are not used. */
  forward<
    D extends DType,
    S extends Shape,
    K = unknown,
    Self = unknown,
    Keys extends Tensor = Tensor,
    V extends Tensor = Tensor,
    Mask extends Value = Tensor,
    Padding extends Value = Tensor,
  >(
    this: Self,
    query: Tensor<D, S>,
    key: Keys,
    value: V &
      Valid<
        unknown,
        "MultiheadAttention",
        Several<Self, K> extends true
          ? true
          : Checked<
              [
                Sequence<Sizes<S, K>, Size<Width, K>>,
                Sequence<SizesOf<Keys, K>, Size<KeyWidth, K>>,
                Sequence<SizesOf<V, K>, Size<ValueWidth, K>>,
                Paired<SizesOf<Keys, K>, SizesOf<V, K>>,
                Attends<Sizes<S, K>, SizesOf<Keys, K>, SizesOf<Mask, K>, SizesOf<Padding, K>, First, K>,
              ]
            >
      >,
    options?: AttendOptions & { readonly attnMask?: Mask; readonly keyPaddingMask?: Padding },
  ): [output: Tensor<D, S>, weights: Tensor<D>];
  forward(query: Tensor, key: Tensor, value: Tensor, options: AttendOptions = {}): [Tensor, Tensor] {
    return traced("multiheadAttention", query, () => {
      const { isCausal, averageAttnWeights = true, ...masks } = given(options, ATTEND);
      const { batchFirst, dropout: p = 0 } = this.options;
      const batched = query.shape.length === 3;
      const swapped = (x: Value): Value => (batchFirst ? x : transpose(x, 0, 1));
      const [q, k, v] = this.project(query, key, value).map((x) =>
        transpose(unflatten(batched ? swapped(x) : unsqueeze(x, 0), 2, [this.numHeads, -1]), 1, 2),
      );
      if (q.shape[0] !== k.shape[0] || !sameShape(k.shape, v.shape))
        throw refuse(
          `all three need one batch size, and keys and values one length, but got ${[query, key, value].map(showType).join(", ")}; ` +
            `batchFirst is ${batchFirst ?? false}`,
        );
      const scores = attentionScores(q, k);
      const shares = dropout(
        attentionWeights(scores, masksOf(masks, scores.shape, batched), isCausal),
        p,
        this.training,
      );
      const output = this.out_proj.forward(typed(flatten(transpose(matmul(shares, v), 1, 2), 2)));
      const reported = averageAttnWeights ? mean(shares, 1) : shares;
      return batched ? [swapped(output), reported] : [squeeze(output, 0), squeeze(reported, 0)];
    });
  }

  private project(...inputs: Value[]): Value[] {
    const { embedDim, options } = this;
    const [query] = inputs;
    for (const [i, width] of [embedDim, options.kdim ?? embedDim, options.vdim ?? embedDim].entries()) {
      const { shape } = checkFloat(inputs[i]);
      if (![2, 3].includes(shape.length) || shape.length !== query.shape.length || shape.at(-1) !== width)
        throw refuse(
          `the ${["query", "key", "value"][i]} must be [${options.batchFirst ? "batch, time" : "time, batch"}, ${width}], but is ${showType(inputs[i])}`,
        );
    }
    const [packed, bias] = [this.in_proj_weight, this.in_proj_bias].map((each) => castLike(query, each));
    if (packed && inputs.every((x) => x === query)) return chunk(linear(query, packed, bias), 3, -1);
    const matrices = packed
      ? chunk(packed, 3)
      : [this.q_proj_weight, this.k_proj_weight, this.v_proj_weight].map((each) =>
          castLike(query, each as Value),
        );
    return inputs.map((x, i) => linear(convert(x, query.dtype), matrices[i], bias && chunk(bias, 3)[i]));
  }
}

/** In the form that broadcasts to the scores [batch, heads, queries, keys], with true for allowed. */
function masksOf({ keyPaddingMask, attnMask }: AttendOptions, scores: Shape, batched: boolean): Value[] {
  const [batch, heads, queries, keys] = scores;
  const masks: Value[] = [];
  if (keyPaddingMask)
    masks.push(
      withShape(checkShapeOf(keyPaddingMask, batched ? [batch, keys] : [keys], "the key padding mask"), [
        batch,
        1,
        1,
        keys,
      ]),
    );
  if (attnMask) {
    const forms = [
      [queries, keys],
      [batch * heads, queries, keys],
    ];
    if (!forms.some((shape) => sameShape(shape, attnMask.shape)))
      throw refuse(
        `the attention mask must have shape ${forms.map(showShape).join(" or ")}, but is ${showType(attnMask)}`,
      );
    masks.push(attnMask.shape.length === 2 ? attnMask : withShape(attnMask, scores));
  }
  return masks.map((mask) => (mask.dtype === "bool" ? logicalNot(mask) : mask));
}
