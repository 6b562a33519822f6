import { showValue } from "../../../base/checks.js";
import type { DType } from "../../../base/dtype.js";
import { badInput } from "../../../base/errors.js";
import { flatten } from "../../ops/index.js";
import type { Tensor } from "../../tensor.js";
import { INLINE, Module } from "../module.js";
import { anInteger, checkOptions } from "../options.js";
import { traced } from "./layer.js";

// biome-ignore lint/suspicious/noExplicitAny: each member has its own types, which tracing checks
type Member = Module & { forward(x: any): Tensor };

/** Runs its members in turn. Their keys are "0", "1" and so on. A plain array field does what a ModuleList does. */
export class Sequential extends Module {
  private readonly [INLINE]: Member[];

  constructor(...members: Member[]) {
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

  forward(x: Tensor): Tensor {
    return this[INLINE].reduce((y, member) => member.forward(y), x);
  }
}

export class Flatten extends Module {
  private readonly axes: readonly [number, number];

  constructor(options: { readonly startDim?: number; readonly endDim?: number } = {}) {
    super();
    const { startDim = 1, endDim = -1 } = checkOptions("nn.Flatten", options, {
      startDim: anInteger,
      endDim: anInteger,
    });
    this.axes = [startDim, endDim];
  }

  forward<D extends DType>(x: Tensor<D>): Tensor<D> {
    return traced("flatten", x, (input) => flatten(input, ...this.axes));
  }
}
