// A model's state to and from named arrays.

import { convertArray, HostArray } from "../../ir/base/array.js";
import { isRecord } from "../../ir/base/checks.js";
import { isFloat } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { listSome, showValue } from "../../ir/base/messages.js";
import { sameShape, showShape, showType } from "../../ir/base/shape.js";
import { resolveAliases } from "../../ir/graph/aliases.js";
import type { InitContext } from "../../ir/graph/state.js";
import { cellsOf, inTurn } from "../../ir/graph/turns.js";
import { storedType, type Variable } from "../variable.js";
import { copyOf, transient } from "./parameter.js";

/** Tied variables appear once under each of their keys. */
export type NamedVariables = readonly (readonly [key: string, variable: Variable])[];

export interface KeyMismatch {
  readonly missingKeys: string[];
  readonly unexpectedKeys: string[];
}

/** The seed and key that the last engine would initialise a variable from, so that reading it before a run gives the same value. */
export const promised = new WeakMap<Variable, InitContext>();

export function readState(named: NamedVariables, seed?: number): Promise<Record<string, HostArray>> {
  return inTurn(cellsOf(named.map(([, variable]) => variable)), () => copies(named, seed));
}

async function copies(named: NamedVariables, seed?: number): Promise<Record<string, HostArray>> {
  const made = new Map<Variable, HostArray>();
  const entries: [string, HostArray][] = [];
  for (const [key, variable] of named.filter(([, each]) => !transient.has(each))) {
    const context = { key, seed: 0, ...promised.get(variable), ...(seed !== undefined && { seed }) };
    const value = made.get(variable) ?? copyOf(await variable.cell.read(context));
    made.set(variable, value);
    entries.push([key, value]);
  }
  return Object.fromEntries(entries);
}

function listed(title: string, items: readonly string[]): string[] {
  return items.length ? [`  ${title}: ${listSome(items)}`] : [];
}

function misfit(value: unknown, variable: Variable): string | undefined {
  if (!(value instanceof HostArray)) return `must be an array(…), but is ${showValue(value)}`;
  const { shape } = storedType(variable, variable.groups);
  if (!sameShape(value.shape, shape)) return `must be ${showShape(shape)}, but is ${showShape(value.shape)}`;
  if (isFloat(value.dtype) && !isFloat(variable.dtype))
    return `must be ${showType(variable)}, but is ${showType(value)}`;
  return undefined;
}

/** Sets every variable or, on an error, none. */
export async function writeState(
  all: NamedVariables,
  offered: Readonly<Record<string, HostArray>>,
  strict: boolean,
): Promise<KeyMismatch> {
  if (!(isRecord(offered) as boolean) || offered instanceof Promise || offered instanceof Map)
    throw badInput(`loadStateDict: expected an object of arrays by key, but got ${showValue(offered)}`);
  const named = all.filter(([, variable]) => !transient.has(variable));
  const known = new Set(named.map(([key]) => key));
  const arrays = resolveAliases(
    offered,
    named.map(([key, { cell }]) => ({ key, cell })),
  );
  const given = named.filter(([key]) => Object.hasOwn(arrays, key));
  // Files hold a tied weight under one of its keys, and old ones lack the batch counters.
  const covered = new Set(given.map(([, variable]) => variable));
  const missingKeys = named
    .filter(([key, variable]) => !covered.has(variable) && !key.endsWith("num_batches_tracked"))
    .map(([key]) => key);
  const unexpectedKeys = Object.keys(arrays).filter((key) => !known.has(key));
  const misfits = given.flatMap(([key, variable]) => {
    const fault = misfit(arrays[key], variable);
    return fault ? [`${key} ${fault}`] : [];
  });
  const keyFaults = strict
    ? [...listed("missing", missingKeys), ...listed("unexpected", unexpectedKeys)]
    : [];
  if (keyFaults.length || misfits.length) {
    const hint = keyFaults.length ? ["  hint: { strict: false } loads the keys that match"] : [];
    const lines = [...keyFaults, ...listed("wrong", misfits), ...hint];
    throw badInput(
      ["loadStateDict: the arrays do not fit the model, so none was loaded", ...lines].join("\n"),
    );
  }
  const values = given.map(([key, { dtype }]) =>
    arrays[key].dtype === dtype ? copyOf(arrays[key]) : convertArray(arrays[key], dtype),
  );
  const cells = cellsOf(given.map(([, variable]) => variable));
  await inTurn(cells, () => {
    for (const [i, cell] of cells.entries()) cell.set(values[i]);
  });
  return { missingKeys, unexpectedKeys };
}
