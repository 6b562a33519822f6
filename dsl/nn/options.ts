// Checks of the arguments of layers and optimisers, which may come from plain JavaScript.

import { aNumber, anObject, aWholeNumber, type Check, oneOf, satisfying } from "../../ir/base/checks.js";
import { badInput, TilewrightError } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import { definedFields } from "../../ir/base/records.js";

/** One size for every spatial axis, or one for each. */
export type Sizes = number | readonly number[];

export const aFloatType = oneOf(["f32", "f16"]);
export const aProbability = aNumber(0, 1);
export const aCount = aWholeNumber(1);
export const aFiniteNumber = satisfying("a finite number", Number.isFinite);
export const anInteger = satisfying("a whole number", Number.isSafeInteger);
export const anEpsilon = aNumber(0, Infinity);

/** Accepts any value, for an option that is checked later, where more is known. */
export const anything: Check = () => {};

/** Checks an options object and returns the fields that are given. */
export function parseOptions<T extends object>(
  owner: string,
  options: T,
  fields: Readonly<Record<string, Check>>,
  required: readonly string[] = [],
): T {
  try {
    anObject(fields, required)(options, "");
  } catch (error) {
    throw error instanceof TilewrightError ? badInput(`${owner}: ${error.message}`) : error;
  }
  return definedFields(options);
}

export function checkCounts(owner: string, counts: Readonly<Record<string, unknown>>): void {
  for (const [name, value] of Object.entries(counts)) {
    if (!Number.isSafeInteger(value) || Number(value) < 1)
      throw badInput(`${owner}: ${name} must be a positive whole number, but got ${showValue(value)}`);
  }
}

/** Spells out a size for each of `rank` axes. */
export function perAxis(owner: string, name: string, sizes: Sizes, rank: number, least = 1): number[] {
  const list: unknown[] = Array.isArray(sizes) ? [...sizes] : Array(rank).fill(sizes);
  if (list.length !== rank || !list.every((size) => Number.isSafeInteger(size) && Number(size) >= least)) {
    const got = Array.isArray(sizes) ? `[${sizes.join(", ")}]` : showValue(sizes);
    throw badInput(
      `${owner}: ${name} must be a whole number of at least ${least}, or a list of ${rank}; got ${got}`,
    );
  }
  return list as number[];
}

/** For a name that becomes part of a state's key. */
export function checkName(owner: string, what: string, name: unknown): string {
  if (typeof name === "string" && /^[a-zA-Z]\w*$/.test(name)) return name;
  throw badInput(`${owner}: ${what} must be a word of letters, digits and "_", but is ${showValue(name)}`);
}
