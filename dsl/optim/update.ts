// Adds the backward pass and the update to a traced forward pass:
// gradients -> accumulate -> unscale -> clip -> rule -> assign, once in every step.

import type { HostArray } from "../../ir/base/array.js";
import { aListOf, aWholeNumber, oneOf } from "../../ir/base/checks.js";
import { isFloat } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { suggest } from "../../ir/base/messages.js";
import { type Shape, sameShape, showShape, type TensorType } from "../../ir/base/shape.js";
import type { Grouping } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { StateCell } from "../../ir/graph/state.js";
import { gradients } from "../autodiff/grad.js";
import { aFiniteNumber, checkName, parseOptions } from "../nn/options.js";
import { lazyCell } from "../nn/parameter.js";
import { add, allReduce, div, eq, maximum, mul, reciprocal, sqrt, square, sum, where } from "../ops/index.js";
import { accumulate, convert } from "../primitives.js";
import { refuse, scoped } from "../scope.js";
import { currentFrame, describe, Value } from "../value.js";
import { storedType, usedVariables, Variable } from "../variable.js";
import { fromRoot, rootName, rootOf, roundingThreshold, toRoot } from "./half-moments.js";
import { gradientTermsOf, isSound, nextScale, overStep, pressureOf, total } from "./loss-scale.js";
import type { Optimizer, ParameterSelector } from "./optimizer.js";
import type { Remember, Update } from "./rules.js";
import { allSettings, groupsOf, settingKey } from "./settings.js";

export interface Named {
  readonly key: string;
  readonly weight: Variable;
}

interface Trained extends Named {
  /** Over the whole step, in f32. */
  readonly gradient: Value;
}

const SCALAR: TensorType = { dtype: "f32", shape: [] };
/** PyTorch adds this to the norm before it divides. */
const CLIP_EPSILON = 1e-6;
const REMEMBER_FIELDS = {
  moment: oneOf(["first", "second"]),
  start: aFiniteNumber,
  shape: aListOf(aWholeNumber(0)),
};

function selects(selector: ParameterSelector, { key, weight }: Named): boolean {
  if (typeof selector === "string") return `${key}.`.startsWith(`${selector}.`);
  return selector instanceof RegExp ? key.search(selector) >= 0 : selector(key, weight.shape);
}

function cached<K, V>(make: (key: K) => V): (key: K) => V {
  const made = new Map<K, V>();
  return (key) => made.get(key) ?? (made.set(key, make(key)).get(key) as V);
}

function optimizerState(name: string, type: TensorType, start = 0, groups?: Grouping): Variable {
  const cell = lazyCell(storedType(type, groups), start);
  return new Variable({ type, role: "optimizer", key: `optimizer.${name}`, cell, groups });
}

/** Names nodes after the layer that owns a parameter. */
function atLayer<T>({ key }: Named, fn: () => T): T {
  return scoped({ path: key.slice(0, Math.max(0, key.lastIndexOf("."))) }, fn);
}

/** Over the values of all groups of replicas, so that every replica clips alike. */
function squaredNorm({ gradient, weight: { groups } }: Trained): Value {
  const own = sum(square(gradient));
  return groups ? div(allReduce(own, groups.size * groups.count), groups.size) : own;
}

/** What a rule gave, as f32, once it is known to have the shape of what it replaces. */
function checkResult(result: Value, shape: Shape, what: string): Value {
  if (result instanceof Value && sameShape(result.shape, shape)) return convert(result, "f32");
  throw refuse(`${what} must be a tensor of shape ${showShape(shape)}, but is ${describe(result)}`);
}

export function minimize(
  loss: Value,
  parameters: readonly Named[],
  optimizer: Optimizer,
  reduction: "mean" | "sum",
): void {
  for (const { params } of optimizer.options.groups ?? []) {
    const idle = [params].flat().find((selector) => !parameters.some((each) => selects(selector, each)));
    if (idle !== undefined)
      throw badInput(
        `optim.${optimizer.kind}: the group selector ${String(idle)} matches no parameter; keys look like "${parameters[0]?.key}"`,
      );
  }
  new Step(optimizer, reduction).build(loss, parameters);
}

class Step {
  private readonly options: Optimizer["options"];
  private readonly values: ReadonlyMap<string, HostArray>;
  private readonly setting: (key: string) => Value;
  private readonly count = optimizerState("step", { dtype: "i32", shape: [] });
  /** How near to overflow the scaled gradients came. Empty without loss scaling. */
  private readonly pressures: Value[] = [];
  private sound: Value | undefined;

  constructor(
    private readonly optimizer: Optimizer,
    private readonly reduction: "mean" | "sum",
  ) {
    this.options = optimizer.options;
    this.values = allSettings(optimizer);
    this.setting = cached(
      (key) =>
        new Variable({
          type: SCALAR,
          role: "setting",
          key,
          cell: new StateCell(() => this.values.get(key) as HostArray),
        }),
    );
  }

  build(loss: Value, parameters: readonly Named[]): void {
    const { lossScaling, automaticLossScaling } = this.options;
    const automatic = automaticLossScaling
      ? optimizerState("loss_scale", SCALAR, lossScaling ?? 1)
      : undefined;
    const scale = automatic ?? (lossScaling === undefined ? undefined : this.number("all", "lossScaling"));
    const trained = this.backward(loss, parameters, scale);
    scoped({ op: this.optimizer.kind, path: "optimizer", pass: "update" }, () => {
      if (scale) {
        const narrow = this.options.accumType === "f16" ? trained : [];
        const pressure = total([...this.pressures, ...narrow.map(({ gradient }) => pressureOf(gradient))]);
        this.sound = isSound(pressure);
        automatic?.assign(nextScale(automatic, pressure), "step");
      }
      const factor = this.gradientFactor(trained, scale);
      const ruleOf = cached((group: number) => this.ruleOf(group));
      for (const each of trained) {
        const group = this.options.groups?.findIndex(({ params }) =>
          [params].flat().some((s) => selects(s, each)),
        );
        const rule = ruleOf((group ?? -1) + 1);
        atLayer(each, () => this.update(each, factor ? mul(each.gradient, factor) : each.gradient, rule));
      }
      if (usedVariables().includes(this.count)) this.commit(this.count, add(this.count, 1));
    });
  }

  private number(owner: Parameters<typeof settingKey>[1], name: string): Value {
    const key = settingKey(this.optimizer, owner, name);
    if (this.values.has(key)) return this.setting(key);
    const prefix = settingKey(this.optimizer, owner, "");
    const known = [...this.values.keys()].flatMap((each) =>
      each.startsWith(prefix) ? each.slice(prefix.length) : [],
    );
    throw refuse(`there is no term "${name}"; ${suggest(name, known)}`);
  }

  private backward(loss: Value, parameters: readonly Named[], scale: Value | undefined): Trained[] {
    const used = new Set(usedVariables());
    const wanted = parameters.filter(({ weight }) => weight.trainable && used.has(weight));
    const frame = currentFrame();
    const forwardCount = frame.builder.nodes.length;
    const seed = scale && scoped({ op: "lossScale", pass: "backward" }, () => convert(scale, loss.dtype));
    const found = gradients(
      loss,
      wanted.map(({ weight }) => weight),
      seed,
    );
    if (!found.some(Boolean))
      throw badInput(
        "training: the loss depends on no trainable parameter of the model; check that it is the model that the function calls, and that it is not frozen",
      );
    if (scale) {
      // A product that saturates on the way would leave wrong gradients that look sound.
      const products = frame.builder.nodes.slice(forwardCount).filter(isProduct);
      const watched = new Map(products.map((node) => [frame.valueAt(node.outputs[0]), node]));
      for (const [value, { origin, hints }] of watched)
        scoped({ path: origin.path, hints }, () => this.watch(value));
      for (const [i, gradient] of found.entries()) {
        const terms = gradient ? gradientTermsOf(gradient) : [];
        atLayer(wanted[i], () => {
          for (const term of terms) if (!watched.has(term)) this.watch(term);
          if (terms.length > 1)
            found[i] = scoped({ op: "accumulate", pass: "backward" }, () =>
              total(terms.map((term) => convert(term, "f32"))),
            );
        });
      }
    }
    return wanted.flatMap((each, i) => {
      const gradient = found[i];
      if (!gradient) return [];
      const { accumType = "f32" } = this.options;
      return atLayer(each, () => {
        const whole = scoped({ op: "accumulate", pass: "backward" }, () =>
          accumulate(gradient, this.reduction, accumType, each.weight.groups),
        );
        return [
          {
            ...each,
            gradient: scoped({ op: this.optimizer.kind, pass: "update" }, () => convert(whole, "f32")),
          },
        ];
      });
    });
  }

  private watch(gradient: Value): void {
    if (isFloat(gradient.dtype) && !gradient.shape.includes(0))
      this.pressures.push(
        scoped({ op: "lossScale", pass: "backward" }, () => overStep(pressureOf(gradient))),
      );
  }

  /** One scalar that both undoes the loss scale and clips. */
  private gradientFactor(trained: readonly Trained[], scale: Value | undefined): Value | undefined {
    const unscale = scale && reciprocal(scale);
    if (this.options.maxGradNorm === undefined) return unscale;
    const unscaled = (x: Value): Value => (unscale ? mul(x, unscale) : x);
    const squares = trained.map((each) => atLayer(each, () => squaredNorm(each)));
    const limit = this.number("all", "maxGradNorm");
    return unscaled(div(limit, maximum(limit, add(unscaled(sqrt(total(squares))), CLIP_EPSILON))));
  }

  private ruleOf(group: number): Update<Value> {
    const { method } = this.optimizer;
    const { schedule, firstMomentType, secondMomentType } = this.options;
    const term = (name: string): Value => this.number(group, name);
    const done = (): Value => convert(this.count, "f32");
    const own = groupsOf(this.optimizer)[group];
    const switches = [...Object.keys(method.switches), ...method.optional];
    const update = method.rule({
      lr: schedule?.at(term("lr"), done(), (name) => this.number("schedule", name)) ?? term("lr"),
      term,
      step: () => add(done(), 1),
      switches: Object.fromEntries(switches.map((name) => [name, Boolean(Reflect.get(own, name))])),
      hasHalfMoments: [firstMomentType, secondMomentType].includes("f16"),
    });
    if (typeof update !== "function")
      throw refuse(
        `the rule must return a function of the weight and its gradient, but gave ${describe(update)}`,
      );
    return (weight, ...rest) => checkResult(update(weight, ...rest), weight.shape, "the new weight");
  }

  /** The state that a rule keeps for one parameter. */
  private memoryOf({ key, weight }: Named): Remember<Value> {
    const { groups } = weight;
    const taken = new Set(["master"]);
    return (name, advance, options = {}) => {
      const {
        moment: order,
        start = 0,
        shape = weight.shape,
      } = parseOptions("remember", options, REMEMBER_FIELDS);
      if (taken.has(checkName("remember", "the name", name)))
        throw refuse(`the state "${name}" is already in use; remember each one once, and keep its result`);
      taken.add(name);
      const next = (old: Value): Value => checkResult(advance(old), shape, `the new "${name}"`);
      if (!order || this.options[`${order}MomentType`] !== "f16") {
        const state = optimizerState(`${name}.${key}`, { dtype: "f32", shape }, start, groups);
        return this.commit(state, next(state));
      }
      const type: TensorType = { dtype: "f16", shape };
      const root = optimizerState(`${rootName(name, order)}.${key}`, type, rootOf(start, order), groups);
      const moment = next(fromRoot(root, order));
      this.commit(root, toRoot(moment, order, roundingThreshold(this.count)));
      return moment;
    };
  }

  private update({ key, weight }: Named, gradient: Value, rule: Update<Value>): void {
    const { shape, groups } = weight;
    const remember = this.memoryOf({ key, weight });
    const wide = convert(weight, "f32");
    if (weight.dtype === "f32" || this.options.masterWeights === false) {
      this.commit(weight, rule(wide, gradient, remember));
      return;
    }
    // A master that no longer rounds to its weight is out of date: it is new, or the weight was loaded since.
    const master = optimizerState(`master.${key}`, { dtype: "f32", shape }, 0, groups);
    const current = where(eq(convert(master, weight.dtype), weight), master, wide);
    this.commit(weight, this.commit(master, rule(current, gradient, remember)));
  }

  /** Stores a value at the end of the step, unless a gradient overflowed. */
  private commit(state: Variable, next: Value): Value {
    const stored = convert(next, state.dtype);
    state.assign(this.sound ? where(this.sound, stored, state) : stored, "step");
    return next;
  }
}
