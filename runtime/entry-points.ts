// Running one entry point of a program that has several. To a device, the choice is one more input.
import { array, type HostArray, zerosOf } from "../ir/base/array.js";
import { isRecord } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import { showValue, suggest } from "../ir/base/messages.js";
import { product, type TensorType } from "../ir/base/shape.js";
import { ENTRY_INPUT, portName } from "../ir/graph/entry-points.js";
import type { Graph } from "../ir/graph/graph.js";

export interface EntryOptions {
  /** One of the names that were given to `entryPoints`. */
  readonly entry?: string;
}

export function entryIndex({ entryPoints }: Graph, entry: string): number {
  if (!entryPoints)
    throw badInput(
      `option "entry" is ${showValue(entry)}, but the program has no entry points; leave it out`,
    );
  if (entryPoints.includes(entry)) return entryPoints.indexOf(entry);
  throw badInput(
    `the program has no entry point ${showValue(entry)}; ${suggest(String(entry), entryPoints)}`,
  );
}

/** Of a whole program's inputs or outputs, those of one entry point, by their own names. */
export function portsOf<T>(entry: string, ports: Readonly<Record<string, T>>): Record<string, T> {
  const prefix = portName(entry, "");
  return Object.fromEntries(
    Object.entries(ports).flatMap(([name, port]) =>
      name.startsWith(prefix) ? [[name.slice(prefix.length), port]] : [],
    ),
  );
}

/** The whole program's inputs for a run of one entry point. Those of the others are zeros, and stay on the host. */
export function inputsForEntry(
  graph: Graph,
  types: Readonly<Record<string, TensorType>>,
  entry: string,
  given: Readonly<Record<string, HostArray>>,
): Record<string, HostArray> {
  const { shape } = types[ENTRY_INPUT] ?? { shape: [] };
  const chosen = array(new Int32Array(product(shape)).fill(entryIndex(graph, entry)), shape);
  if (!isRecord(given)) return given;
  const others = Object.entries(types).filter(([name]) => !name.startsWith(portName(entry, "")));
  return {
    ...Object.fromEntries(others.map(([name, type]) => [name, graph.frozenInputs?.[name] ?? zerosOf(type)])),
    ...Object.fromEntries(Object.entries(given).map(([name, value]) => [portName(entry, name), value])),
    [ENTRY_INPUT]: chosen,
  };
}

/** The position of the entry point that a whole program's inputs choose. */
export function chosenEntry({ entryPoints }: Graph, arrays: ReadonlyMap<string, HostArray>): number {
  if (!entryPoints) return 0;
  const data = arrays.get(ENTRY_INPUT)?.data;
  if (data && data[0] in entryPoints && data.every((index) => index === data[0])) return data[0];
  throw badInput(`input "${ENTRY_INPUT}" must hold one number from 0 to ${entryPoints.length - 1}`);
}
