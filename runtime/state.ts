// Reads and sets a program's state: its weights, buffers and optimiser state.

import { storedType } from "../dsl/variable.js";
import { convertArray, type HostArray } from "../ir/base/array.js";
import { isFloat } from "../ir/base/dtype.js";
import { badInput, warn } from "../ir/base/errors.js";
import { listSome, suggest } from "../ir/base/messages.js";
import { sameType, showType } from "../ir/base/shape.js";
import { resolveAliases } from "../ir/graph/aliases.js";
import type { State } from "../ir/graph/graph.js";
import { randomState } from "../ir/graph/random.js";
import { cellsOf, inTurn } from "../ir/graph/turns.js";
import type { Program } from "../ir/program/program.js";
import { withMomentsMigrated } from "./stored/old-moments.js";

/** The values of some of a program's states, by key. */
export async function readStates(
  { graph, options }: Program,
  states: readonly State[] = graph.states,
): Promise<Map<string, HostArray>> {
  const values = new Map<string, HostArray>();
  for (const { key, cell, type, groups } of states) {
    const [value, wanted] = [await cell.read({ seed: options.seed, key }), storedType(type, groups)];
    if (!sameType(value, wanted))
      throw badInput(`"${key}" is ${showType(value)}, but the program was compiled for ${showType(wanted)}`);
    values.set(key, value);
  }
  return values;
}

/** All of a program's state, once the runs that were asked for before have ended. */
export function currentState(program: Program): Promise<Map<string, HostArray>> {
  return inTurn(cellsOf(program.graph.states), () => readStates(program));
}

/** Sets each state that `arrays` has a value for. Nothing changes unless all of them fit. */
export function assignState(
  program: Pick<Program, "graph">,
  offered: Readonly<Record<string, HostArray>>,
  file: string,
  isRequired: (state: State) => boolean,
): void {
  const { states } = program.graph;
  const arrays = withMomentsMigrated(resolveAliases(offered, states), states);
  const missing = states.filter((state) => isRequired(state) && !Object.hasOwn(arrays, state.key));
  if (missing.length) {
    const more = missing.length > 1 ? ` and ${missing.length - 1} more of the model's arrays` : "";
    const unused = Object.keys(arrays).filter((key) => !states.some((state) => state.key === key));
    const hint = unused.length ? `; of its unused keys, ${suggest(missing[0].key, unused)}` : "";
    throw badInput(
      `${file} lacks "${missing[0].key}"${more}, so it is for another model or optimiser${hint}`,
    );
  }
  const values = states
    .filter(({ key }) => Object.hasOwn(arrays, key))
    .map((state) => {
      const wanted = storedType(state.type, state.groups);
      const given = arrays[state.key];
      const value = isFloat(given.dtype) && isFloat(wanted.dtype) ? convertArray(given, wanted.dtype) : given;
      if (!sameType(value, wanted))
        throw badInput(
          `"${state.key}" is ${showType(given)} in ${file}, but the model's is ${showType(wanted)}`,
        );
      return { state, value };
    });
  for (const { state, value } of values) state.cell.set(value);
  warnOfUnmatched(states, arrays, file);
}

/** State that only training has, which a model in eval mode has no use for. */
const OF_TRAINING = /^optimizer\.|num_batches_tracked$/;
const STATISTIC = /running_(mean|var)$/;

function warnOfUnmatched(
  states: readonly State[],
  arrays: Readonly<Record<string, HostArray>>,
  file: string,
): void {
  const keys = new Set([randomState().key, ...states.map(({ key }) => key)]);
  const trains = states.some(({ role }) => role === "optimizer");
  const ignored = Object.keys(arrays).filter((key) => !keys.has(key) && (trains || !OF_TRAINING.test(key)));
  if (ignored.length)
    warn(
      `${file} has arrays that the model lacks, which are ignored: ${listSome(ignored)}. ` +
        "The model may tie them to others, have folded them away when it was exported, or be another model",
    );
  const kept = [...keys].filter((key) => STATISTIC.test(key) && !Object.hasOwn(arrays, key));
  if (kept.length) warn(`${file} lacks ${listSome(kept)}, so the model keeps its own statistics`);
}
