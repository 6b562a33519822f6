// A state may have a second name, under which arrays are still accepted: the one that it has in an ONNX file.

import type { HostArray } from "../base/array.js";
import { transposed } from "./evaluate.js";
import type { State } from "./graph.js";
import type { StateCell } from "./state.js";

export interface Alias {
  /** One word, without dots. */
  readonly name: string;
  readonly key: string;
  /** An array under `name` is the transpose of the state. */
  readonly transposed: boolean;
}

export const aliases = new WeakMap<StateCell, Alias>();

export function transposeOf(matrix: HostArray): HostArray {
  return transposed(matrix, [1, 0]);
}

/** Renames the arrays whose keys end in an alias: a weight's own, and those of its optimiser's state. */
export function resolveAliases(
  arrays: Readonly<Record<string, HostArray>>,
  states: readonly Pick<State, "key" | "cell">[],
): Readonly<Record<string, HostArray>> {
  const all = states.flatMap(({ cell }) => aliases.get(cell) ?? []);
  if (all.length === 0) return arrays;
  const keys = new Set(states.map(({ key }) => key));
  const isKnown = (key: string): boolean => keys.has(key);
  const resolved = Object.entries(arrays).map(([given, array]): [string, HostArray] => {
    const start = given.lastIndexOf(".") + 1;
    const keyFor = ({ key }: Alias): string => given.slice(0, start) + key;
    const named = all.filter(({ name }) => name === given.slice(start));
    const alias = named.find((each) => isKnown(keyFor(each))) ?? named[0];
    if (!alias || isKnown(given)) return [given, array];
    return [keyFor(alias), alias.transposed && array?.shape?.length === 2 ? transposeOf(array) : array];
  });
  // An array under a state's own key wins.
  return {
    ...Object.fromEntries(resolved),
    ...Object.fromEntries(Object.entries(arrays).filter(([key]) => isKnown(key))),
  };
}
