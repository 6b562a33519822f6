import { aBoolean, aWholeNumber, type Check, oneOf } from "../../../ir/base/checks.js";
import type { DType, FloatType } from "../../../ir/base/dtype.js";
import { range, type Shape, showType } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { dropout } from "../../functional/activations.js";
import { type CellKind, cellStep, recur, recurBothWays } from "../../functional/recurrent.js";
import { aTensor, checkFloat, checkShapeOf, given } from "../../functional/shared.js";
import { cat, linear, select, squeeze, stack, transpose, unsqueeze, zeros } from "../../ops/index.js";
import { convert } from "../../primitives.js";
import { refuse } from "../../scope.js";
import type { Tensor } from "../../tensor.js";
import type { Unknown } from "../../types/digits.js";
import type { Floats } from "../../types/dtypes.js";
import type { Checked, Replace, Shaped, Size, Sizes, Valid } from "../../types/sizes.js";
import { describe, type Value } from "../../value.js";
import { byFanIn } from "../init.js";
import { INLINE } from "../members.js";
import { Module } from "../module.js";
import { aCount, aProbability, checkCounts } from "../options.js";
import type { Parameter } from "../parameter.js";
import { castLike, layerOptions, type Stored, traced, weights } from "./layer.js";
import type { Fed, Sequence } from "./shapes.js";

export interface RecurrentOptions extends Stored {
  readonly numLayers?: number;
  readonly bias?: boolean;
  /** Inputs and outputs are [batch, time, features] instead of [time, batch, features]. */
  readonly batchFirst?: boolean;
  /** Between layers. */
  readonly dropout?: number;
  readonly bidirectional?: boolean;
}

export interface SequenceOptions {
  /** [batch], as for a packed sequence: outputs past a length are zeros, and the final state is the one at that length. */
  readonly lengths?: Value;
}

export interface RnnOptions extends RecurrentOptions {
  readonly nonlinearity?: "tanh" | "relu";
}

export interface LstmOptions extends RecurrentOptions {
  readonly projSize?: number;
}

type Inputs<Name extends string, In, D extends DType, S extends Shape, K, Self> = Valid<
  Tensor<D, S>,
  Name,
  Checked<[Floats<D, K>], Sequence<Fed<Self, S, K>, Size<In, K>>>
>;

type Outputs<D extends DType, S, K> = Shaped<D, Replace<Sizes<S, K>, -1, [Unknown]>>;

const OPTIONS = {
  numLayers: aCount,
  bias: aBoolean,
  batchFirst: aBoolean,
  dropout: aProbability,
  bidirectional: aBoolean,
};
const GATES = { tanh: 1, relu: 1, gru: 3, lstm: 4 };

abstract class Recurrent extends Module {
  private readonly [INLINE]: Record<string, Parameter<FloatType>> = {};
  private readonly options: RecurrentOptions;
  /** The ends of the keys of each layer's weights, by direction. */
  private readonly suffixes: string[][];
  /** Of each state. */
  private readonly widths: number[];

  constructor(
    private readonly name: string,
    private readonly kind: CellKind,
    readonly inputSize: number,
    readonly hiddenSize: number,
    options: LstmOptions,
    extra: Record<string, Check> = {},
  ) {
    super();
    checkCounts(`nn.${name}`, { inputSize, hiddenSize });
    this.options = layerOptions(name, options, { ...OPTIONS, ...extra });
    const { numLayers = 1, bias = true, bidirectional, projSize } = options;
    const [rows, width] = [GATES[kind] * hiddenSize, projSize || hiddenSize];
    this.widths = kind === "lstm" ? [width, hiddenSize] : [width];
    this.suffixes = range(numLayers).map((layer) =>
      bidirectional ? [`l${layer}`, `l${layer}_reverse`] : [`l${layer}`],
    );
    for (const [layer, directions] of this.suffixes.entries()) {
      const shapes: Record<string, Shape> = {
        weight_ih: [rows, layer ? width * directions.length : inputSize],
        weight_hh: [rows, width],
        ...(bias && { bias_ih: [rows], bias_hh: [rows] }),
        ...(projSize && { weight_hr: [projSize, hiddenSize] }),
      };
      for (const suffix of directions)
        for (const [key, shape] of Object.entries(shapes))
          this[INLINE][`${key}_${suffix}`] = weights(shape, byFanIn(hiddenSize), options);
    }
  }

  /** Gives the outputs, then the final states. */
  protected compute<T>(
    input: Value,
    initial: readonly Value[] | undefined,
    options: SequenceOptions = {},
  ): T {
    return traced(this.name.toLowerCase(), input, (sequence) => {
      const { lengths } = given(options, { lengths: aTensor });
      const { batchFirst, dropout: p = 0 } = this.options;
      if (![2, 3].includes(checkFloat(sequence).shape.length) || sequence.shape.at(-1) !== this.inputSize)
        throw refuse(
          `the input must be [${batchFirst ? "batch, time" : "time, batch"}, ${this.inputSize}], but is ${showType(sequence)}`,
        );
      const batched = sequence.shape.length === 3;
      let x = !batched ? unsqueeze(sequence, 1) : batchFirst ? transpose(sequence, 0, 1) : sequence;
      const starts = this.startsOf(initial, x, batched);
      const finals: Value[][] = [];
      for (const [layer, directions] of this.suffixes.entries()) {
        const source = layer ? dropout(x, p, this.training) : x;
        const weightsOf = (key: string): Value[] =>
          directions.flatMap((suffix) => castLike(source, this[INLINE][`${key}_${suffix}`]) ?? []);
        const together = (parts: Value[]): Value => (parts.length > 1 ? stack(parts) : parts[0]);
        const [weightHh, biasHh, weightHr] = ["weight_hh", "bias_hh", "weight_hr"]
          .map(weightsOf)
          .map(together);
        const step = cellStep(this.kind, { weightHh, biasHh, weightHr });
        const biases = weightsOf("bias_ih");
        const inputs = weightsOf("weight_ih").map((weight, i) => linear(source, weight, biases[i]));
        const start = starts.map((state) =>
          together(directions.map((_, direction) => select(state, 0, layer * directions.length + direction))),
        );
        const passes =
          inputs.length > 1
            ? recurBothWays(inputs, start, step, lengths)
            : [recur(inputs[0], start, step, { lengths })];
        finals.push(...passes.map(({ states }) => states));
        x = cat(
          passes.map(({ outputs }) => outputs),
          -1,
        );
      }
      const states = starts.map((_, i) => stack(finals.map((final) => final[i])));
      return batched
        ? [batchFirst ? transpose(x, 0, 1) : x, ...states]
        : [x, ...states].map((y) => squeeze(y, 1));
    });
  }

  private startsOf(initial: readonly Value[] | undefined, x: Value, batched: boolean): Value[] {
    if (initial !== undefined && (!Array.isArray(initial) || initial.length !== this.widths.length))
      throw refuse(`the initial state must be a pair of tensors [h, c], but is ${describe(initial)}`);
    return this.widths.map((width, i) => {
      const shape = [this.suffixes.flat().length, x.shape[1], width];
      if (!initial) return zeros(shape, x.dtype);
      const state = convert(
        checkShapeOf(initial[i], batched ? shape : shape.toSpliced(1, 1), "the initial state"),
        x.dtype,
      );
      return batched ? state : unsqueeze(state, 1);
    });
  }
}

abstract class SingleState<Name extends string, In> extends Recurrent {
  declare readonly [tag]?: Tag<[Name, In]>;

  /** Gives the last layer's outputs, and the final state [layers · directions, batch, hidden]. */
  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Tensor<D, S> & Inputs<Name, In, D, S, K, Self>,
    initial?: Tensor,
    options?: SequenceOptions,
  ): [outputs: Outputs<D, S, K>, h: Tensor<D>];
  forward(x: Tensor, initial?: Tensor, options?: SequenceOptions): [Tensor, Tensor] {
    return this.compute(x, initial && [initial], options);
  }
}

export class RNN<In extends number = number> extends SingleState<"RNN", In> {
  constructor(inputSize: In, hiddenSize: number, options: RnnOptions = {}) {
    super("RNN", options?.nonlinearity ?? "tanh", inputSize, hiddenSize, options, {
      nonlinearity: oneOf(["tanh", "relu"]),
    });
  }
}

export class GRU<In extends number = number> extends SingleState<"GRU", In> {
  constructor(inputSize: In, hiddenSize: number, options: RecurrentOptions = {}) {
    super("GRU", "gru", inputSize, hiddenSize, options);
  }
}

export class LSTM<In extends number = number> extends Recurrent {
  declare readonly [tag]?: Tag<["LSTM", In]>;

  constructor(inputSize: In, hiddenSize: number, options: LstmOptions = {}) {
    super("LSTM", "lstm", inputSize, hiddenSize, options, { projSize: aWholeNumber(0, hiddenSize - 1) });
  }

  /** Gives the last layer's outputs, and the final states, each [layers · directions, batch, hidden]. */
  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Tensor<D, S> & Inputs<"LSTM", In, D, S, K, Self>,
    initial?: readonly [h: Tensor, c: Tensor],
    options?: SequenceOptions,
  ): [outputs: Outputs<D, S, K>, states: [h: Tensor<D>, c: Tensor<D>]];
  forward(x: Tensor, initial?: readonly Tensor[], options?: SequenceOptions): [Tensor, [Tensor, Tensor]] {
    const [outputs, h, c] = this.compute<Tensor[]>(x, initial, options);
    return [outputs, [h, c]];
  }
}
