import { aBoolean, oneOf } from "../../../ir/base/checks.js";
import type { DType, FloatType } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { product, type Shape } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { conv, convTranspose, pad } from "../../ops/index.js";
import type { Value } from "../../value.js";
import { byFanIn } from "../init.js";
import { Module } from "../module.js";
import { aCount, anything, checkCounts, perAxis, type Sizes } from "../options.js";
import type { Parameter } from "../parameter.js";
import { castLike, layerOptions, type Stored, traced, weights } from "./layer.js";
import type { Input, Output, Unstated } from "./shapes.js";

interface SharedOptions extends Stored {
  readonly stride?: Sizes;
  readonly dilation?: Sizes;
  readonly groups?: number;
  readonly bias?: boolean;
}

export interface ConvOptions extends SharedOptions {
  readonly padding?: Sizes | "same" | "valid";
  readonly paddingMode?: "zeros" | "reflect" | "replicate" | "circular";
}

export interface ConvTransposeOptions extends SharedOptions {
  readonly padding?: Sizes;
  readonly outputPadding?: Sizes;
}

const SHARED = { stride: anything, dilation: anything, padding: anything, groups: aCount, bias: aBoolean };
const FORWARD = { ...SHARED, paddingMode: oneOf(["zeros", "reflect", "replicate", "circular"]) };
const TRANSPOSED = { ...SHARED, outputPadding: anything };

export abstract class Convolution<
  Rank extends number,
  Transposed extends boolean,
  In extends number,
  Out extends number,
  Kernel extends Sizes,
  O,
> extends Module {
  declare readonly [tag]?: Tag<["Conv", In, Out, Kernel, O, Rank, Transposed]>;
  weight: Parameter<FloatType>;
  bias: Parameter<FloatType> | undefined;
  protected readonly compute: (x: Value) => Value;

  constructor(
    rank: Rank,
    transposed: Transposed,
    readonly inChannels: In,
    readonly outChannels: Out,
    kernelSize: Kernel,
    given: ConvOptions & Pick<ConvTransposeOptions, "outputPadding"> = {},
  ) {
    super();
    const name = `${transposed ? "ConvTranspose" : "Conv"}${rank}d`;
    const owner = `nn.${name}`;
    checkCounts(owner, { inChannels, outChannels });
    const options = layerOptions(name, given, transposed ? TRANSPOSED : FORWARD);
    const { groups = 1, bias = true, padding = 0, paddingMode = "zeros" } = options;
    if (inChannels % groups || outChannels % groups)
      throw badInput(`${owner}: ${groups} groups must divide both ${inChannels} and ${outChannels} channels`);
    const kernel = perAxis(owner, "kernelSize", kernelSize, rank);
    const stride = perAxis(owner, "stride", options.stride ?? 1, rank);
    const dilation = perAxis(owner, "dilation", options.dilation ?? 1, rank);
    const outputPadding = perAxis(owner, "outputPadding", options.outputPadding ?? 0, rank, 0);
    if (padding === "same" && (transposed || stride.some((n) => n > 1)))
      throw badInput(
        `${owner}: padding "same" is for a plain convolution of stride 1; give the padding as numbers`,
      );
    const pairs =
      padding === "same"
        ? kernel.map((size, i) =>
            [Math.floor, Math.ceil].map((round) => round(((size - 1) * dilation[i]) / 2)),
          )
        : perAxis(owner, "padding", padding === "valid" ? 0 : padding, rank, 0).map((n) => [n, n]);

    const [first, second] = transposed ? [inChannels, outChannels] : [outChannels, inChannels];
    const fill = byFanIn((second / groups) * product(kernel));
    this.weight = weights([first, second / groups, ...kernel], fill, options);
    this.bias = bias ? weights([outChannels], fill, options) : undefined;
    this.compute = (input) =>
      traced(`c${name.slice(1)}`, input, (x) => {
        const weight = castLike(x, this.weight);
        const shared = { bias: castLike(x, this.bias), stride, dilation, groups };
        if (transposed) return convTranspose(x, weight, { ...shared, padding: pairs, outputPadding });
        if (paddingMode === "zeros") return conv(x, weight, { ...shared, padding: pairs });
        return conv(pad(x, pairs.toReversed().flat(), { mode: paddingMode }), weight, shared);
      });
  }

  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Input<["Conv", In, Out, Kernel, O, Rank, Transposed], D, S, K, Self>,
  ): Output<["Conv", In, Out, Kernel, O, Rank, Transposed], D, S, K, Self>;
  forward(x: unknown): unknown {
    return this.compute(x as Value);
  }
}

export class Conv1d<
  In extends number = number,
  Out extends number = number,
  const Kernel extends Sizes = Sizes,
  const O extends ConvOptions = Unstated<Kernel, ConvOptions>,
> extends Convolution<1, false, In, Out, Kernel, O> {
  constructor(inChannels: In, outChannels: Out, kernelSize: Kernel, options?: O & ConvOptions) {
    super(1, false, inChannels, outChannels, kernelSize, options);
  }
}

export class Conv2d<
  In extends number = number,
  Out extends number = number,
  const Kernel extends Sizes = Sizes,
  const O extends ConvOptions = Unstated<Kernel, ConvOptions>,
> extends Convolution<2, false, In, Out, Kernel, O> {
  constructor(inChannels: In, outChannels: Out, kernelSize: Kernel, options?: O & ConvOptions) {
    super(2, false, inChannels, outChannels, kernelSize, options);
  }
}

export class Conv3d<
  In extends number = number,
  Out extends number = number,
  const Kernel extends Sizes = Sizes,
  const O extends ConvOptions = Unstated<Kernel, ConvOptions>,
> extends Convolution<3, false, In, Out, Kernel, O> {
  constructor(inChannels: In, outChannels: Out, kernelSize: Kernel, options?: O & ConvOptions) {
    super(3, false, inChannels, outChannels, kernelSize, options);
  }
}

export class ConvTranspose1d<
  In extends number = number,
  Out extends number = number,
  const Kernel extends Sizes = Sizes,
  const O extends ConvTransposeOptions = Unstated<Kernel, ConvTransposeOptions>,
> extends Convolution<1, true, In, Out, Kernel, O> {
  constructor(inChannels: In, outChannels: Out, kernelSize: Kernel, options?: O & ConvTransposeOptions) {
    super(1, true, inChannels, outChannels, kernelSize, options);
  }
}

export class ConvTranspose2d<
  In extends number = number,
  Out extends number = number,
  const Kernel extends Sizes = Sizes,
  const O extends ConvTransposeOptions = Unstated<Kernel, ConvTransposeOptions>,
> extends Convolution<2, true, In, Out, Kernel, O> {
  constructor(inChannels: In, outChannels: Out, kernelSize: Kernel, options?: O & ConvTransposeOptions) {
    super(2, true, inChannels, outChannels, kernelSize, options);
  }
}

export class ConvTranspose3d<
  In extends number = number,
  Out extends number = number,
  const Kernel extends Sizes = Sizes,
  const O extends ConvTransposeOptions = Unstated<Kernel, ConvTransposeOptions>,
> extends Convolution<3, true, In, Out, Kernel, O> {
  constructor(inChannels: In, outChannels: Out, kernelSize: Kernel, options?: O & ConvTransposeOptions) {
    super(3, true, inChannels, outChannels, kernelSize, options);
  }
}
