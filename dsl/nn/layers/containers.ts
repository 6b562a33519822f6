import type { DType } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { showValue } from "../../../ir/base/messages.js";
import type { Shape } from "../../../ir/base/shape.js";
import type { Tag, TagOf, tag } from "../../../ir/base/tag.js";
import { flatten } from "../../ops/index.js";
import type { Tensor } from "../../tensor.js";
import type { AnyRank, Noting, Shaped, Sizes, Valid } from "../../types/sizes.js";
import { INLINE } from "../members.js";
import { Module } from "../module.js";
import { anInteger, parseOptions } from "../options.js";
import { traced } from "./layer.js";
import type { Through } from "./sequential-shapes.js";
import type { Input, Output, Several } from "./shapes.js";

// biome-ignore lint/suspicious/noExplicitAny: each member has its own types, which tracing checks
type Member = Module & { forward(x: any): Tensor };

/**
 * `X` is the input taken whole, so that it may be a union. `Self` also serves as the `K` of the rules. The members
 * come from its tag, so that tsc need not go through every rule to compare two Sequentials.
 */
type Passed<D extends DType, S, X, Self> = true extends Several<Self, Self> | Several<X, Self>
  ? [DType, AnyRank]
  : TagOf<Self, Self> extends ["Sequential", infer Members]
    ? Through<Members, D, Sizes<S, Self>, Self>
    : [DType, AnyRank];

type Taken<D extends DType, S extends Shape, X, Self> = Valid<
  Noting<X & Tensor<D, S>, Tensor, Self>,
  "Sequential",
  Passed<D, S, X, Self>
>;

type Given<Flow> = Flow extends [infer D extends DType, infer Y] ? Shaped<D, Y> : Tensor;

type Listed = [unknown, ...unknown[]];

/** Runs its members in turn. Their keys are "0", "1" and so on. A plain array field does what a ModuleList does. */
export class Sequential<Members extends Member[] = Member[]> extends Module {
  declare readonly [tag]?: Tag<["Sequential", Members]>;
  private readonly [INLINE]: Member[];

  constructor(...members: Members) {
    super();
    const odd = members.findIndex((each) => !(each instanceof Module) || typeof each.forward !== "function");
    if (odd >= 0)
      throw badInput(
        `nn.Sequential: member ${odd} must be a module with a forward method, but is ${showValue(members[odd])}`,
      );
    this[INLINE] = members;
  }

  get length(): number {
    return this[INLINE].length;
  }

  at(index: number): Member | undefined {
    return this[INLINE].at(index);
  }

  /** With members that tsc does not know, as in a field typed `nn.Sequential`, any tensor gives any tensor. */
  forward<D extends DType, S extends Shape, X, Self>(
    this: Self,
    x: Members extends Listed ? Taken<D, S, X, Self> : Tensor,
  ): Members extends Listed ? Given<Passed<D, S, X, Self>> : Tensor;
  forward(x: Tensor): Tensor {
    return this[INLINE].reduce((y, member) => member.forward(y), x);
  }
}

export interface FlattenOptions {
  /** 1 unless told, which keeps the batch axis. */
  readonly startDim?: number;
  readonly endDim?: number;
}

export class Flatten<const O extends FlattenOptions = Record<never, never>> extends Module {
  declare readonly [tag]?: Tag<["Flatten", O]>;
  private readonly axes: readonly [number, number];

  constructor(options: O & FlattenOptions = {} as O) {
    super();
    const { startDim = 1, endDim = -1 } = parseOptions("nn.Flatten", options, {
      startDim: anInteger,
      endDim: anInteger,
    });
    this.axes = [startDim, endDim];
  }

  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Input<["Flatten", O], D, S, K, Self>,
  ): Output<["Flatten", O], D, S, K, Self>;
  forward(x: Tensor): Tensor {
    return traced("flatten", x, (input) => flatten(input, ...this.axes));
  }
}
