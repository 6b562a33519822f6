// Control flow on the device. A body is traced once, and may use tensors and variables from outside.
import { product, type TensorType } from "../ir/base/shape.js";
import type { Body, Op } from "../ir/graph/graph.js";
import { closeBody, type OpenBody, outerValues, settle, traceBody } from "./body.js";
import { add, logicalAnd, lt } from "./ops/arithmetic.js";
import { emit, filled, withShape } from "./primitives.js";
import { checkCount, checkFunction, checkOptionNames, currentScope, inScope, op, refuse } from "./scope.js";
import { type Tensor, typed } from "./tensor.js";
import { leavesOf, matching, rebuild, type Tree } from "./tree.js";
import type { Valid } from "./types/sizes.js";
import type { IsFlag, SameTree } from "./types/trees.js";
import { describe, Value } from "./value.js";

/** Runs an op that takes functions. Those run through `user`, in the caller's scope, so that their ops keep their own names. */
export function control<T>(name: string, fns: unknown[], build: (user: <R>(fn: () => R) => R) => T): T {
  const outer = currentScope();
  return op(name, () => {
    fns.forEach(checkFunction);
    return build((fn) => inScope(outer, fn));
  });
}

function asFlag(flag: Value): Value {
  if (flag instanceof Value && flag.dtype === "bool" && product(flag.shape) === 1) return withShape(flag, []);
  throw refuse(`the condition must be a bool tensor of one element, but is ${describe(flag)}`);
}

function emitOver(
  open: OpenBody,
  args: readonly Value[],
  make: (body: Body) => Op & { kind: "call" | "loop" },
): Value[] {
  const { assigned, captured } = outerValues(open);
  return settle(emit(make(closeBody(open)), [...args, ...assigned, ...captured]), assigned);
}

export const COUNTER: TensorType = { dtype: "i32", shape: [] };
export const SAME_CARRY = "the body must return what it was given, in the same types";

/** A list that is written out is typed as a tuple, so that each entry keeps its own shape. */
type Carry = Tree | readonly [];
type Next<R, T, Name extends string, K> = SameTree<R, T, `${Name}: ${typeof SAME_CARRY}`, K>;

/** Runs `body` `trips` times, feeding each result back in. `index` is an i32 scalar. */
export function forLoop<T extends Carry, R extends Carry = Tree, K = unknown>(
  trips: number,
  initial: T,
  body: (carried: T, index: Tensor<"i32", []>) => Next<R, T, "forLoop", K>,
): T;
export function forLoop<T extends Tree>(
  trips: number,
  initial: T,
  body: (carried: T, index: Tensor<"i32", []>) => Tree,
): T {
  return control("forLoop", [body], (user) => {
    checkCount("the number of trips", trips);
    const start = leavesOf(initial);
    const open = traceBody([COUNTER, ...start], ([index, ...carried]) => {
      const next = user(() => body(rebuild(initial, carried), typed(index)));
      return [add(index, 1), ...matching(next, initial, SAME_CARRY)];
    });
    const results = emitOver(open, [filled([], 0, "i32"), ...start], (closed) => ({
      kind: "loop",
      body: closed,
      trips,
    }));
    return rebuild(initial, results.slice(1));
  });
}

/** The bounds of while loops, by their bodies. Such a loop carries its flag and then its count of trips. */
export const tripLimits = new WeakMap<Body, number>();

export interface WhileOptions {
  /** The loop stops after this many trips. A gradient needs it, to make room for what each trip carried. */
  readonly maxTrips?: number;
}

export function whileLoop<T extends Carry, R extends Carry = Tree, C extends Value = Value, K = unknown>(
  initial: T,
  test: (carried: T) => Valid<C, "whileLoop", IsFlag<C, K>>,
  body: (carried: T) => Next<R, T, "whileLoop", K>,
  options?: WhileOptions,
): T;
export function whileLoop<T extends Tree>(
  initial: T,
  test: (carried: T) => Value,
  body: (carried: T) => Tree,
  options: WhileOptions = {},
): T {
  return control("whileLoop", [test, body], (user) => {
    checkOptionNames(options, ["maxTrips"]);
    const limit = options.maxTrips === undefined ? undefined : checkCount("maxTrips", options.maxTrips);
    const withFlag = (carried: Value[], count?: Value): Value[] => {
      const flag = asFlag(user(() => test(rebuild(initial, carried))));
      return count && limit !== undefined
        ? [logicalAnd(flag, lt(count, limit)), count, ...carried]
        : [flag, ...carried];
    };
    const own = limit === undefined ? 1 : 2;
    const start = withFlag(leavesOf(initial), own === 2 ? filled([], 0, "i32") : undefined);
    const open = traceBody(start, (params) => {
      const next = user(() => body(rebuild(initial, params.slice(own))));
      return withFlag(matching(next, initial, SAME_CARRY), own === 2 ? add(params[1], 1) : undefined);
    });
    const results = emitOver(open, start, (closed) => {
      if (limit !== undefined) tripLimits.set(closed, limit);
      return { kind: "loop", body: closed };
    });
    return rebuild(initial, results.slice(own));
  });
}

const SAME_BRANCHES = "both branches must return the same types";

/** Runs one of two functions, which must return the same types. */
export function cond<
  T extends Carry | undefined,
  R extends Carry | undefined = Tree | undefined,
  C extends Value = Value,
  K = unknown,
>(
  flag: Valid<C, "cond", IsFlag<C, K>>,
  ifTrue: () => T,
  ifFalse: () => SameTree<R, T, `cond: ${typeof SAME_BRANCHES}`, K>,
): T;
export function cond<T extends Tree | undefined>(
  flag: Value,
  ifTrue: () => T,
  ifFalse: () => Tree | undefined,
): T {
  return control("cond", [ifTrue, ifFalse], (user) => {
    const condition = asFlag(flag);
    let model: T | undefined;
    const yes = traceBody([], () => {
      model = user(ifTrue);
      return leavesOf(model);
    });
    const no = traceBody([], () => matching(user(ifFalse) as Tree, model as Tree, SAME_BRANCHES));
    const outer = outerValues(yes, no);
    const primitive = { kind: "cond", ifTrue: closeBody(yes, outer), ifFalse: closeBody(no, outer) } as const;
    return rebuild(
      model as T,
      settle(emit(primitive, [condition, ...outer.assigned, ...outer.captured]), outer.assigned),
    );
  });
}

/** `fn(...args)` as a subroutine. Calls that do the same to the same types share their code, whatever weights they use. */
export function call<A extends Tree[], R extends Tree>(fn: (...args: A) => R, ...args: A): R {
  return control("call", [fn], (user) => {
    const operands = leavesOf(args);
    let model: R | undefined;
    const open = traceBody(operands, (params) => {
      model = user(() => fn(...rebuild(args, params)));
      return leavesOf(model);
    });
    return rebuild(
      model as R,
      emitOver(open, operands, (body) => ({ kind: "call", body })),
    );
  });
}
