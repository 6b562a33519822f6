// Samples as rows along axis 0 of named arrays.

import { HostArray, zerosOf } from "../../ir/base/array.js";
import { isRecord } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue, suggest } from "../../ir/base/messages.js";
import { mapRecord } from "../../ir/base/records.js";
import { product, sameType, showType, sum, type TensorType } from "../../ir/base/shape.js";
import type { Arrays } from "../engine.js";
import { asHostArray } from "../inputs.js";

export function rowCount(rows: Arrays): number {
  return Object.values(rows)[0].shape[0];
}

/** Checks that a user's value is arrays by name. */
export function checkArrays(value: unknown, what: string): Arrays {
  if (!isRecord(value) || value instanceof HostArray || Object.keys(value).length === 0)
    throw badInput(`${what} must be arrays by name, as in { x, label }, but got ${showValue(value)}`);
  return mapRecord(value as Arrays, (array, name) => asHostArray(array, `"${name}" in ${what}`));
}

/** The same, and that all have the same number of rows. */
export function checkRows(value: unknown, what: string, advice = ""): Arrays {
  const rows = checkArrays(value, what);
  if (Object.values(rows).some(({ shape }) => shape.length === 0 || shape[0] !== rowCount(rows))) {
    const types = Object.entries(rows).map(([name, array]) => `"${name}" is ${showType(array)}`);
    throw badInput(
      `each array in ${what} needs one row on axis 0 for each sample, but ${types.join(", and ")}${advice}`,
    );
  }
  return rows;
}

function rowType({ dtype, shape }: TensorType): TensorType {
  return { dtype, shape: shape.slice(1) };
}

function withRows({ dtype, shape }: TensorType, count: number): HostArray {
  return zerosOf({ dtype, shape: [count, ...shape.slice(1)] });
}

/** A view, not a copy. */
export function sliceRows(rows: Arrays, start: number, end = rowCount(rows)): Arrays {
  return mapRecord(rows, ({ dtype, shape: [, ...rest], data }) => {
    const width = product(rest);
    return new HostArray(dtype, [end - start, ...rest], data.subarray(start * width, end * width));
  });
}

export function takeRows(rows: Arrays, indices: ArrayLike<number>): Arrays {
  return mapRecord(rows, (from) => {
    const into = withRows(from, indices.length);
    const width = product(from.shape.slice(1));
    for (let i = 0; i < indices.length; i++)
      into.data.set(from.data.subarray(indices[i] * width, (indices[i] + 1) * width), i * width);
    return into;
  });
}

export function concatRows(parts: readonly Arrays[]): Arrays {
  const describe = (rows: Arrays): string =>
    Object.entries(rows)
      .map(([name, array]) => `${name}: ${showType(rowType(array))}`)
      .join(", ");
  const first = Object.entries(parts[0]);
  for (const part of parts) {
    const alike = first.every(([name, array]) => part[name] && sameType(rowType(part[name]), rowType(array)));
    if (!alike || Object.keys(part).length !== first.length)
      throw badInput(
        `all samples must be alike, but { ${describe(part)} } came after { ${describe(parts[0])} }`,
      );
  }
  return mapRecord(parts[0], (array, name) => {
    const into = withRows(array, sum(parts.map(rowCount)));
    let at = 0;
    for (const part of parts) {
      into.data.set(part[name].data, at);
      at += part[name].data.length;
    }
    return into;
  });
}

/** One sample's arrays, which have no batch axis, as a single row. */
export function asRow(sample: Arrays): Arrays {
  return mapRecord(sample, ({ dtype, shape, data }) => new HostArray(dtype, [1, ...shape], data));
}

/**
 * How many rows of each array make one pack. A pack is a whole micro batch whose arrays differ in length, as
 * the nodes and edges of some graphs do.
 */
export type PackRows = Readonly<Record<string, number>>;

/** Packs that follow one another along axis 0, as a row for each. Arrays that `rows` does not name are left out. */
export function splitPacks(joined: Arrays, rows: PackRows, what: string): Arrays {
  const missing = Object.keys(rows).find((name) => !Object.hasOwn(joined, name));
  if (missing !== undefined)
    throw badInput(`${what} has no "${missing}"; ${suggest(missing, Object.keys(joined))}`);
  const lengthOf = (name: string): number => joined[name].shape[0] ?? 1;
  const counts = Object.keys(rows).map((name) => lengthOf(name) / rows[name]);
  if (counts.some((count) => !Number.isInteger(count) || count !== counts[0])) {
    const found = Object.keys(rows).map(
      (name) => `"${name}" has ${lengthOf(name)} rows, at ${rows[name]} a pack`,
    );
    throw badInput(
      `each array in ${what} must hold the same whole number of packs, since the model's inputs differ in length, but ${found.join(", and ")}; name an input that never changes in "sharedInputs"`,
    );
  }
  return Object.fromEntries(
    Object.keys(rows).map((name) => {
      const { dtype, shape, data } = joined[name];
      return [name, new HostArray(dtype, [counts[0], rows[name], ...shape.slice(1)], data)];
    }),
  );
}

/** The inverse of `splitPacks`. */
export function joinPacks(packs: Arrays): Arrays {
  return mapRecord(
    packs,
    ({ dtype, shape: [count, rows = 1, ...rest], data }) =>
      new HostArray(dtype, [count * rows, ...rest], data),
  );
}
