// Hyperparameters as "setting" states, which the host can change between runs.
//
// Their keys, such as "optimizer.sgd+nesterov.0.lr", spell out the choices that were compiled in and
// the parameter group. So a graph's list of states is enough to tell which optimisers fit it.

import { array, type HostArray } from "../../ir/base/array.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import { definedFields } from "../../ir/base/records.js";
import type { State } from "../../ir/graph/graph.js";
import { hashText } from "../nn/init.js";
import { type Hyperparameters, Optimizer } from "./optimizer.js";

export function checkOptimizer(given: unknown): Optimizer {
  if (given instanceof Optimizer) return given;
  throw badInput(`expected an optimiser, such as optim.adam({ lr: 1e-3 }), but got ${showValue(given)}`);
}

function variantOf({ kind, options, method }: Optimizer): string {
  const switchedTo = (on: boolean): string[] =>
    Object.keys(method.switches).filter(
      (name) => method.switches[name] !== on && Reflect.get(options, name) === on,
    );
  const types = ["accumType", "firstMomentType", "secondMomentType"] as const;
  const selectors = options.groups?.map(({ params }) => [params].flat().map(String)) ?? [];
  return [
    kind,
    ...switchedTo(true),
    options.automaticLossScaling && "automaticLossScaling",
    ...types.filter((type) => options[type] === "f16").map((type) => `${type}:f16`),
    ...switchedTo(false).map((name) => `${name}:false`),
    options.masterWeights === false && "masterWeights:false",
    options.schedule?.kind,
    selectors.length > 0 && `groups:${hashText(JSON.stringify(selectors)).toString(36)}`,
  ]
    .filter(Boolean)
    .join("+");
}

/** The optimiser's own values, as group 0, and then each group's. */
export function groupsOf({ options }: Optimizer): Hyperparameters[] {
  return [options, ...(options.groups ?? []).map((group) => ({ ...options, ...definedFields(group) }))];
}

/** Finite, so that it raises no trap, and beyond any gradient's norm. */
const NO_LIMIT = 1e30;

export function settingKey(optimizer: Optimizer, owner: number | "schedule" | "all", name: string): string {
  return `optimizer.${variantOf(optimizer)}.${owner}.${name}`;
}

/** Every setting that an update might read. A graph holds only those that it does. */
export function allSettings(optimizer: Optimizer): Map<string, HostArray> {
  const { maxGradNorm = NO_LIMIT, lossScaling = 1, schedule } = optimizer.options;
  const owners = [
    ...groupsOf(optimizer)
      .map((group) => ({ ...optimizer.method.terms(group), lr: group.lr }))
      .entries(),
    ["schedule", schedule?.numbers ?? {}] as const,
    ["all", { maxGradNorm: Math.min(maxGradNorm, NO_LIMIT), lossScaling }] as const,
  ];
  return new Map(
    owners.flatMap(([owner, numbers]) =>
      Object.entries<number>(numbers).map(([name, value]) => [
        settingKey(optimizer, owner, name),
        array([value], []),
      ]),
    ),
  );
}

/** What an optimiser gives the settings of a training graph. It may differ from the graph's own only in numbers. */
export function optimizerSettings(
  states: readonly Pick<State, "key" | "role">[],
  given: Optimizer,
): Map<string, HostArray> {
  const optimizer = checkOptimizer(given);
  const keys = states
    .filter(({ key, role }) => role === "setting" && key.startsWith("optimizer."))
    .map(({ key }) => key);
  if (!keys.length) throw badInput("setOptimizer: this is not a training step, so it has no optimiser");
  const [compiled, wanted] = [keys[0].split(".")[1], variantOf(optimizer)];
  const remedy = "only numbers can change without compiling, so make a new trainer";
  if (compiled !== wanted)
    throw badInput(`setOptimizer: the step was compiled for ${compiled}, but got ${wanted}; ${remedy}`);
  const has = (owner: number | "all", name: string): boolean =>
    keys.includes(settingKey(optimizer, owner, name));
  const { maxGradNorm = Infinity, lossScaling = 1, automaticLossScaling } = optimizer.options;
  const lacking = [
    optimizer.method.optional.find((name) =>
      groupsOf(optimizer).some((group, i) => group[name] !== 0 && has(i, "lr") && !has(i, name)),
    ),
    maxGradNorm < Infinity && !has("all", "maxGradNorm") && "maxGradNorm",
    lossScaling !== 1 && !automaticLossScaling && !has("all", "lossScaling") && "lossScaling",
  ].find(Boolean);
  if (lacking) throw badInput(`setOptimizer: the step was compiled without ${lacking}; ${remedy}`);
  return new Map([...allSettings(optimizer)].filter(([key]) => keys.includes(key)));
}
