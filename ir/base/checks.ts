// Checks of options objects, which may come from plain JavaScript or from a file.
import { badInput, type TilewrightError } from "./errors.js";
import { showValue, suggest } from "./messages.js";

/** Throws when `value` is wrong. `path` names it in the message, as in "ops.fc1.split.m". */
export type Check = (value: unknown, path: string) => void;

/** A check for every field of T, so that tsc asks for one when a field is added. */
export type Fields<T> = { readonly [K in keyof T]-?: Check };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function wrong(path: string, wanted: string, value: unknown): TilewrightError {
  return badInput(
    `${path ? `option "${path}"` : "the options"} must be ${wanted}, but got ${showValue(value)}`,
  );
}

export function satisfying(wanted: string, test: (value: unknown) => boolean): Check {
  return (value, path) => {
    if (!test(value)) throw wrong(path, wanted, value);
  };
}

export const aBoolean = satisfying("true or false", (value) => typeof value === "boolean");
export const aFunction = satisfying("a function", (value) => typeof value === "function");
export const aPath = satisfying("a path", (value) => typeof value === "string" && value !== "");

export const aSeed = aWholeNumber(0, 2 ** 32 - 1);
export const arraysByInput = satisfying("arrays by input name", isRecord);

/** Any string. `wanted` says in the message what it stands for. */
export function aString(wanted: string): Check {
  return satisfying(wanted, (value) => typeof value === "string");
}

export function aWholeNumber(least: number, most = Infinity): Check {
  return satisfying(
    most === Infinity ? `a whole number of at least ${least}` : `a whole number from ${least} to ${most}`,
    (value) => Number.isSafeInteger(value) && Number(value) >= least && Number(value) <= most,
  );
}

export function aNumber(least: number, most: number): Check {
  return satisfying(
    `a number from ${least} to ${most}`,
    (value) => typeof value === "number" && value >= least && value <= most,
  );
}

/** One of some words or, with `otherwise`, an object that passes that check. */
export function oneOf(words: readonly string[], otherwise?: { form: string; check: Check }): Check {
  const choices = [...words.map((word) => `"${word}"`), ...(otherwise ? [otherwise.form] : [])];
  return (value, path) => {
    if (otherwise && isRecord(value)) otherwise.check(value, path);
    else if (typeof value !== "string" || !words.includes(value))
      throw wrong(path, `one of ${choices.join(", ")}`, value);
  };
}

export function aListOf(check: Check): Check {
  return (value, path) => {
    if (!Array.isArray(value)) throw wrong(path, "a list", value);
    for (const [i, item] of value.entries()) check(item, `${path}[${i}]`);
  };
}

function inside(path: string, name: string): string {
  return path ? `${path}.${name}` : name;
}

/** An object whose keys are the user's own. */
export function aMapOf(check: Check): Check {
  return (value, path) => {
    if (!isRecord(value)) throw wrong(path, "an object", value);
    for (const [name, item] of Object.entries(value)) check(item, inside(path, name));
  };
}

/** An object with no other fields than these. One that is undefined counts as left out. */
export function anObject(fields: Readonly<Record<string, Check>>, required: readonly string[] = []): Check {
  return (value, path) => {
    if (!isRecord(value) || value instanceof Promise) throw wrong(path, "an object", value);
    for (const [name, item] of Object.entries(value)) {
      if (!Object.hasOwn(fields, name))
        throw badInput(`unknown option "${inside(path, name)}"; ${suggest(name, Object.keys(fields))}`);
      if (item !== undefined) fields[name](item, inside(path, name));
    }
    for (const name of required) if (value[name] === undefined) fields[name](undefined, inside(path, name));
  };
}

/** The fields of `options` that a table knows and that are given. */
export function pick<T>(options: NoInfer<T>, fields: Fields<T>): T {
  const given = Object.entries(options as object);
  return Object.fromEntries(given.filter(([name, value]) => name in fields && value !== undefined)) as T;
}
