// What every node traced right now is stamped with: its origin, its hints and the mode.

import { badInput, TilewrightError } from "../ir/base/errors.js";
import { showValue, suggest } from "../ir/base/messages.js";
import type { Hints, Origin } from "../ir/graph/graph.js";
import { locationOf } from "../ir/graph/names.js";
import { userSource } from "./source.js";

export interface Scope {
  /** Its `op` is empty while the user's own code runs. */
  readonly origin: Origin;
  readonly hints: Hints;
  /** Train mode, as dropout and batch norm see it. */
  readonly training: boolean;
}

export const EMPTY_SCOPE: Scope = { origin: { op: "", path: "", source: "" }, hints: {}, training: false };

let scope = EMPTY_SCOPE;
const located = new WeakSet<Error>();

export function currentScope(): Scope {
  return scope;
}

/** Runs `fn` in exactly this scope. An error from inside an op learns where the op was written. */
export function inScope<T>(inner: Scope, fn: () => T): T {
  const outer = scope;
  scope = inner;
  try {
    return fn();
  } catch (error) {
    throw error instanceof TilewrightError && inner.origin.op ? locate(error, inner.origin) : error;
  } finally {
    scope = outer;
  }
}

function locate(error: TilewrightError, origin: Origin): TilewrightError {
  const place = locationOf(origin);
  if (!place || located.has(error)) return error;
  const placed = new TilewrightError(error.code, `${error.message} (${place})`, { cause: error.cause });
  located.add(placed);
  return placed;
}

/** Changes parts of the scope for `fn`, without looking at the stack. Hints add to those in force. */
export function scoped<T>(change: Partial<Origin & Omit<Scope, "origin">>, fn: () => T): T {
  const { hints, training = scope.training, ...origin } = change;
  return inScope(
    {
      origin: { ...scope.origin, ...origin },
      hints: hints ? { ...scope.hints, ...hints } : scope.hints,
      training,
    },
    fn,
  );
}

/** Traces one op as its user knows it. The ops that it is composed from take its name and line. */
export function op<T>(name: string, fn: () => T): T {
  return scope.origin.op ? fn() : scoped({ op: name, source: userSource() }, fn);
}

/** The error for a wrong use of the op being traced. */
export function refuse(message: string): TilewrightError {
  return badInput(scope.origin.op ? `${scope.origin.op}: ${message}` : message);
}

/** A misspelt option would otherwise be ignored in silence. */
export function checkOptionNames(options: object, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options))
    throw refuse(`expected options such as { ${known.join(", ")} }, but got ${showValue(options)}`);
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) throw refuse(`unknown option "${unknown}"; ${suggest(unknown, known)}`);
}

export function checkCount(what: string, value: number, least = 0): number {
  if (Number.isSafeInteger(value) && value >= least) return value;
  throw refuse(`${what} must be a whole number of at least ${least}, but is ${String(value)}`);
}

/** For ops that take the user's function, whose result is easily passed in its place. */
export function checkFunction(fn: unknown): void {
  if (typeof fn !== "function")
    throw refuse(`expected a function, as in () => x.relu(), but got ${showValue(fn)}`);
}

/** Names the ops inside `fn`, for reports and for the `ops` option. Nested names join with dots. */
export function named<T>(name: string, fn: () => T): T {
  if (typeof name !== "string" || typeof fn !== "function")
    throw badInput('named: expected a name and a function, as in named("scores", () => ...)');
  return scoped({ path: [scope.origin.path, name].filter(Boolean).join(".") }, fn);
}

export interface StageOptions {
  readonly ipu?: number;
}

/** Puts the ops inside `fn` in a stage, by default on the IPU of the same number. */
export function stage<T>(index: number, fn: () => T, options: StageOptions = {}): T {
  const hints = op("stage", () => {
    checkFunction(fn);
    checkOptionNames(options, ["ipu"]);
    return { stage: checkCount("the stage", index), ipu: checkCount("the IPU", options.ipu ?? index) };
  });
  return scoped({ hints }, fn);
}
