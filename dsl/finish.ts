// Turns a body as traced into the body that the compiler gets: calls that only carry a custom
// gradient are inlined, dead nodes are dropped, and calls of equal bodies share one object.

import { BodyBuilder } from "../ir/graph/builder.js";
import type { Body, ValueId } from "../ir/graph/graph.js";
import { interpret, mapBodies, prune, rewriteBody } from "../ir/graph/rewrite.js";
import { customRuleOf } from "./autodiff/custom.js";

export function finishBody(traced: Body): Body {
  const distinct: Body[] = [];
  return rewriteBody(inlineCustom(traced), ({ op, origin, hints }, inputs, into) => {
    if (op.kind !== "call") return undefined;
    const twin = distinct.find((body) => sameData(body, op.body));
    if (!twin) distinct.push(op.body);
    return twin && into.add({ kind: "call", body: twin }, inputs, origin, hints);
  });
}

function inlineCustom(body: Body): Body {
  const into = new BodyBuilder();
  return prune(into.finish(copyInto(into, body, into.paramsLike(body))));
}

function copyInto(into: BodyBuilder, body: Body, args: readonly ValueId[]): ValueId[] {
  return interpret(body, args, (node, inputs) =>
    node.op.kind === "call" && customRuleOf(node.op.body)
      ? copyInto(into, node.op.body, inputs)
      : into.copy({ ...node, op: mapBodies(node.op, inlineCustom) }, body, inputs),
  );
}

/** Deep equality of graph data, wherever it was written. */
export function sameData(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  if (Array.isArray(a) || ArrayBuffer.isView(a)) {
    const [left, right] = [a, b] as unknown[][];
    return left.length === right.length && left.every((item, i) => sameData(item, right[i]));
  }
  const keys = Object.keys(a);
  return (
    keys.length === Object.keys(b).length &&
    keys.every((key) => key === "origin" || sameData(Reflect.get(a, key), Reflect.get(b, key)))
  );
}
