// Tracing a function into a closed body, and playing a body back into a frame.

import type { TensorType } from "../ir/base/shape.js";
import type { Body, Hints, Node, Op } from "../ir/graph/graph.js";
import { interpret } from "../ir/graph/rewrite.js";
import { emit } from "./primitives.js";
import { currentScope, inScope } from "./scope.js";
import { currentFrame, Frame, inFrame, type Value } from "./value.js";
import { Variable } from "./variable.js";

/** A traced function that may still refer to values outside it. */
export interface OpenBody {
  readonly frame: Frame;
  readonly params: readonly Value[];
  readonly results: readonly Value[];
}

export function traceBody(types: readonly TensorType[], fn: (params: Value[]) => readonly Value[]): OpenBody {
  const frame = new Frame(currentFrame());
  const params = types.map((type) => frame.param(type));
  const results = inFrame(frame, () => fn([...params]).map((result) => frame.valueAt(frame.idOf(result))));
  return { frame, params, results };
}

/**
 * What bodies exchange with the frame around them, besides their own parameters and results: the
 * variables that any of them sets, which go in and come out, and the other values that they use.
 */
export function outerValues(...bodies: OpenBody[]): { assigned: Value[]; captured: Value[] } {
  const assigned = new Set(bodies.flatMap(({ frame }) => [...frame.assigned]));
  const captured = new Set(bodies.flatMap(({ frame }) => [...frame.captured.keys()]));
  return { assigned: [...assigned], captured: [...captured].filter((value) => !assigned.has(value)) };
}

/** The body takes its own parameters, `assigned` and `captured`, and gives its results and `assigned`. */
export function closeBody(open: OpenBody, { assigned, captured } = outerValues(open)): Body {
  const { frame } = open;
  const results = [...open.results, ...assigned].map((value) => frame.idOf(value));
  const params = [
    ...open.params.map((param) => frame.idOf(param)),
    ...[...assigned, ...captured].map((value) => frame.capture(value)),
  ];
  return { ...frame.builder.finish(results), params };
}

/** Takes the results of a node over closed bodies: sets the variables, and returns the rest. */
export function settle(results: readonly Value[], assigned: readonly Value[]): Value[] {
  const own = results.length - assigned.length;
  for (const [i, variable] of assigned.entries()) {
    if (variable instanceof Variable) variable.assign(results[own + i]);
    else currentFrame().rebind(variable, results[own + i]);
  }
  return results.slice(0, own);
}

/** Traces a function that uses nothing from outside. */
export function closedBody(types: readonly TensorType[], fn: (params: Value[]) => readonly Value[]): Body {
  return closeBody(traceBody(types, fn));
}

/** Adds a node of another body to the current frame, over new operands. */
export function emitAgain(op: Op, inputs: readonly Value[]): Value[] {
  return emit(op as Parameters<typeof emit>[0], inputs);
}

/** Runs `rule` on each node of a body, with the node's origin and hints. A `T` stands for each value. */
export function interpretBody<T>(
  body: Body,
  args: readonly T[],
  rule: (node: Node, inputs: T[]) => readonly T[],
): T[] {
  const outer = currentScope();
  // The body's `recompute` scopes get numbers of this frame, or they would merge with those already here.
  const numbers = new Map<number, number>();
  const renumbered = (hints: Hints): Hints => {
    const { recompute } = hints;
    if (recompute === undefined || recompute === outer.hints.recompute) return hints;
    if (!numbers.has(recompute)) numbers.set(recompute, ++currentFrame().recomputations);
    return { ...hints, recompute: numbers.get(recompute) };
  };
  return interpret(body, args, (node, inputs) => {
    const { origin, hints } = node;
    const pass = origin.pass ?? outer.origin.pass;
    const scope = {
      ...outer,
      origin: pass ? { ...origin, pass } : origin,
      hints: { ...outer.hints, ...renumbered(hints) },
    };
    return inScope(scope, () => rule(node, inputs));
  });
}

/** Adds a node to the current frame in place of the given one. Undefined copies it. */
export type Substitute = (node: Node, inputs: Value[]) => readonly Value[] | undefined;

/** Copies a body's nodes, with their origins and hints, into the current frame. */
export function replay(body: Body, args: readonly Value[], substitute?: Substitute): Value[] {
  return interpretBody(
    body,
    args,
    (node, inputs) => substitute?.(node, inputs) ?? emitAgain(node.op, inputs),
  );
}
