// Modules are plain classes whose fields name their state and their ops.

import { convertArray, type HostArray } from "../../ir/base/array.js";
import { aBoolean, aWholeNumber } from "../../ir/base/checks.js";
import { type FloatType, isFloat } from "../../ir/base/dtype.js";
import { StateCell } from "../../ir/graph/state.js";
import { currentScope } from "../scope.js";
import type { Value } from "../value.js";
import { Variable } from "../variable.js";
import { distinct, distinctVariables, IS_MODULE, membersOf, variablesOf } from "./members.js";
import { withNaming } from "./naming.js";
import { parseOptions } from "./options.js";
import { type Parameter, transient } from "./parameter.js";
import { type KeyMismatch, readState, writeState } from "./state-dict.js";

const inEvalMode = new WeakSet<Module>();
export interface StateDictOptions {
  readonly seed?: number;
}

export interface LoadStateDictOptions {
  readonly strict?: boolean;
}

export abstract class Module {
  constructor() {
    // biome-ignore lint/correctness/noConstructorReturn: subclasses must see the proxy as `this`
    return withNaming(this, Module.prototype);
  }

  /** @internal */
  get [IS_MODULE](): true {
    return true;
  }

  /** True while a training step is traced, unless `eval()` has been called. */
  get training(): boolean {
    return currentScope().training && !inEvalMode.has(this);
  }

  /** Keeps this module and those below it in eval mode, even in a training step. */
  eval(): this {
    return this.train(false);
  }

  /** Undoes `eval()`. Inference is in eval mode regardless. */
  train(mode = true): this {
    for (const [, module] of this.namedModules()) inEvalMode[mode ? "delete" : "add"](module);
    return this;
  }

  /** With false, freezes the parameters of this module and those below it. */
  requiresGrad(trainable = true): this {
    for (const [, each] of this.namedParameters()) each.trainable = trainable;
    return this;
  }

  /** Stores floating-point state as f16. Engines made before keep the old state. */
  half(): this {
    return retype(this, "f16");
  }

  /** Stores floating-point state as f32. */
  float(): this {
    return retype(this, "f32");
  }

  /** This module, with the path "", and every one below it. */
  namedModules(): [string, Module][] {
    return distinct(
      membersOf(this).flatMap(({ path, item }) => (item instanceof Module ? [[path, item]] : [])),
    );
  }

  /** A tied parameter appears once, under its first key. */
  namedParameters(): [string, Parameter][] {
    return withRole(this, "parameter");
  }

  namedBuffers(): [string, Parameter][] {
    return withRole(this, "buffer");
  }

  /** A copy of the newest state, by PyTorch's keys. `seed` decides the values that do not exist yet. */
  async stateDict(options: StateDictOptions = {}): Promise<Record<string, HostArray>> {
    return readState(variablesOf(this), parseOptions("stateDict", options, { seed: aWholeNumber(0) }).seed);
  }

  /** Sets the state, for engines that exist too. Unless `strict` is false, the keys must be exactly the model's. */
  async loadStateDict(
    arrays: Readonly<Record<string, HostArray>>,
    options: LoadStateDictOptions = {},
  ): Promise<KeyMismatch> {
    const { strict = true } = parseOptions("loadStateDict", options, { strict: aBoolean });
    return writeState(variablesOf(this), arrays, strict);
  }
}

function withRole(module: Module, role: Variable["role"]): [string, Parameter][] {
  return distinctVariables(module).flatMap(([key, each]) =>
    each.role === role ? [[key, each as Value as Parameter]] : [],
  );
}

function retype<M extends Module>(module: M, dtype: FloatType): M {
  const successors = new Map<Variable, Variable>();
  for (const { item: old, replace } of membersOf(module)) {
    if (old instanceof Module || !isFloat(old.dtype) || old.dtype === dtype) continue;
    const { role, groups, trainable, shape } = old;
    const cell = new StateCell(async (context) => convertArray(await old.cell.read(context), dtype));
    const next =
      successors.get(old) ?? new Variable({ type: { dtype, shape }, role, groups, trainable, cell });
    if (transient.has(old)) transient.add(next);
    successors.set(old, next);
    replace(next);
  }
  return module;
}
