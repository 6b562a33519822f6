// What the built-in layers share.
import type { Check } from "../../../ir/base/checks.js";
import type { DType, FloatType } from "../../../ir/base/dtype.js";
import type { Shape } from "../../../ir/base/shape.js";
import type { Tag, tag } from "../../../ir/base/tag.js";
import { checkFloat } from "../../functional/shared.js";
import { convert } from "../../primitives.js";
import { op } from "../../scope.js";
import type { Tensor } from "../../tensor.js";
import { checkValue, type Value } from "../../value.js";
import type { Init } from "../init.js";
import { Module } from "../module.js";
import { aFloatType, parseOptions } from "../options.js";
import { type Parameter, parameter } from "../parameter.js";
import type { Input, Rule } from "./shapes.js";

export interface Stored {
  /** The type in which the weights are stored: "f32" unless told. A layer computes in the type of its input. */
  readonly dtype?: FloatType;
}

/** Checks the options of a layer with weights. */
export function layerOptions<T extends Stored>(
  owner: string,
  options: T,
  fields: Readonly<Record<string, Check>>,
): T {
  return parseOptions(`nn.${owner}`, options, { ...fields, dtype: aFloatType });
}

export function weights<const S extends Shape>(
  shape: S,
  fill: Init | number,
  { dtype = "f32" }: Stored,
): Parameter<FloatType, [...S]> {
  return parameter({ dtype, shape }, fill);
}

/** A weight in the type of the input that it meets. */
export function castLike<W extends Value | undefined>(x: Value, weight: W): Value | (W & undefined) {
  return (weight && convert(weight, checkFloat(x).dtype)) as Value | (W & undefined);
}

/** Traces a layer's maths as one op, and gives the result the type that the layer declares. */
export function traced<T>(name: string, x: Value, fn: (x: Value) => unknown): T {
  return op(name, () => fn(checkValue(x))) as T;
}

/** A layer whose output has the type and shape of its input. `R` says what input it takes. */
export abstract class Pointwise<R extends Rule = ["Any"]> extends Module {
  declare readonly [tag]?: Tag<R>;

  constructor(private readonly opName: string) {
    super();
  }

  protected abstract compute(x: Value): Value;

  // The intersection lets a subclass override this with a plain `Tensor<D, S>`.
  forward<D extends DType, S extends Shape, K, Self>(
    this: Self,
    x: Tensor<D, S> & Input<R, D, S, K, Self>,
  ): Tensor<D, S>;
  forward(x: unknown): unknown {
    return traced(this.opName, x as Value, (input) => this.compute(input));
  }
}
