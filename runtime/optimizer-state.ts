// An optimiser's state as users see it: under PyTorch's names, such as "exp_avg.fc.weight", and in f32 however it is kept.

import { copyOf } from "../dsl/nn/parameter.js";
import { momentOf, rootOf, storedMoment } from "../dsl/optim/half-moments.js";
import { array, type HostArray } from "../ir/base/array.js";
import { isRecord } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import { showValue, suggest } from "../ir/base/messages.js";
import type { State } from "../ir/graph/graph.js";
import type { Program } from "../ir/program/program.js";
import type { Arrays } from "./engine.js";
import { asHostArray } from "./inputs.js";
import { checkTrains } from "./program.js";
import { assignState, readStates } from "./state.js";

const PREFIX = "optimizer.";

function statesByName(caller: string, { graph }: Program): Map<string, State> {
  checkTrains(caller, { graph });
  const own = graph.states.filter(({ role }) => role === "optimizer");
  return new Map(own.map((state) => [storedMoment(state.key).key.slice(PREFIX.length), state]));
}

function mapped(given: HostArray, change: (value: number) => number): HostArray {
  return array(given.toFloat32().map(change), given.shape);
}

export async function readOptimizerState(program: Program): Promise<Arrays> {
  const states = statesByName("optimizerState", program);
  const values = await readStates(program, [...states.values()]);
  return Object.fromEntries(
    [...states].map(([name, { key }]) => {
      const [stored, { order }] = [values.get(key) as HostArray, storedMoment(key)];
      return [name, order ? mapped(stored, (root) => momentOf(root, order)) : copyOf(stored)];
    }),
  );
}

/** Sets the states that `arrays` names. Nothing changes unless all of them fit. */
export function writeOptimizerState(program: Program, arrays: Readonly<Arrays>): void {
  const caller = "setOptimizerState";
  const states = statesByName(caller, program);
  if (!isRecord(arrays) || arrays instanceof Promise)
    throw badInput(
      `${caller}: expected arrays by name, as optimizerState() gives, but got ${showValue(arrays)}`,
    );
  const stored = Object.entries(arrays).map(([name, value]) => {
    const key = states.get(name)?.key;
    if (!key)
      throw badInput(`${caller}: the optimiser has no state "${name}"; ${suggest(name, [...states.keys()])}`);
    const [given, { order }] = [asHostArray(value, `${caller}: "${name}"`), storedMoment(key)];
    return [key, order ? mapped(given, (moment) => rootOf(moment, order)) : copyOf(given)];
  });
  assignState(program, Object.fromEntries(stored), `the arrays given to ${caller}`, () => false);
}
