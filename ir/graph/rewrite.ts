// Rebuilds a body node by node, as every graph-to-graph pass does.

import { BodyBuilder } from "./builder.js";
import { neededBy } from "./dataflow.js";
import { type Body, hasEffect, type Node, type Op, type OpKind, type ValueId } from "./graph.js";

export function mapBodies<O extends Op>(op: O, change: (body: Body) => Body): O {
  if (op.kind === "call" || op.kind === "loop") return { ...op, body: change(op.body) };
  return op.kind === "cond" ? { ...op, ifTrue: change(op.ifTrue), ifFalse: change(op.ifFalse) } : op;
}

/** How many of a node's operands come before those that its bodies take. */
export function ownOperands(op: Op): number {
  return op.kind === "cond" ? 1 : 0;
}

/**
 * Runs `rule` on each node in order, with a `T` standing for each value, and gives those of the body's results.
 * A rule that looks up other values than its node's operands passes the table, `values`.
 */
export function interpret<T>(
  body: Body,
  args: readonly T[],
  rule: (node: Node, inputs: T[]) => readonly T[],
  values: T[] = [],
): T[] {
  for (const [i, id] of body.params.entries()) values[id] = args[i];
  for (const node of body.nodes) {
    const inputs = node.inputs.map((id) => values[id]);
    const outputs = rule(node, inputs);
    for (let i = 0; i < node.outputs.length; i++) values[node.outputs[i]] = outputs[i];
  }
  return body.results.map((id) => values[id]);
}

/** Builds a node's replacement from its new operands. Undefined keeps the node. */
export type Rewrite = (
  node: Node,
  inputs: readonly ValueId[],
  into: BodyBuilder,
  from: Body,
) => readonly ValueId[] | undefined;

/** Rebuilds a body node by node, inner bodies first. Bodies that were shared stay shared. */
export function rewriteBody(body: Body, rewrite: Rewrite, done = new Map<Body, Body>()): Body {
  const known = done.get(body);
  if (known) return known;
  const into = new BodyBuilder();
  const results = interpret(body, into.paramsLike(body), (old, inputs) => {
    const op = mapBodies(old.op, (inner) => rewriteBody(inner, rewrite, done));
    const node = op === old.op ? old : { ...old, op };
    return rewrite(node, inputs, into, body) ?? into.copy(node, body, inputs);
  });
  const result = prune(into.finish(results));
  done.set(body, result);
  return result;
}

/** Drops the nodes that no result and no effect depends on. */
export function prune(body: Body): Body {
  return { ...body, nodes: neededBy(body, (node) => hasEffect(node.op), body.results) };
}

export const VIEWS: readonly OpKind[] = [
  "reshape",
  "transpose",
  "slice",
  "concat",
  "pad",
  "broadcast",
  "reverse",
  "windows",
  "mapTo",
];

/** Whether an op only moves or repeats its operands' elements. */
export function isView(op: Op): boolean {
  return VIEWS.includes(op.kind);
}
