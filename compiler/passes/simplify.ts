// Removes what changes no value: repeats, identities, and calls that nothing shares.

import { exactJson } from "../../ir/base/exact-json.js";
import { product, sameShape } from "../../ir/base/shape.js";
import type { BodyBuilder } from "../../ir/graph/builder.js";
import { valuesWhere } from "../../ir/graph/dataflow.js";
import { type Body, bodiesOf, hasEffect, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { interpret, rewriteBody } from "../../ir/graph/rewrite.js";
import { COSTLY_FUNCTIONS } from "../cost/element-cost.js";

/** Larger constants are equal only if they are one object. */
const MOST_COMPARED = 1024;

function callCounts(body: Body, counts = new Map<Body, number>()): Map<Body, number> {
  for (const inner of body.nodes.flatMap(({ op }) => bodiesOf(op))) {
    counts.set(inner, (counts.get(inner) ?? 0) + 1);
    if (counts.get(inner) === 1) callCounts(inner, counts);
  }
  return counts;
}

/** Copies a body's nodes into another, which `hints` then apply to. */
export function inline(
  into: BodyBuilder,
  body: Body,
  args: readonly ValueId[],
  hints: Node["hints"] = {},
): ValueId[] {
  return interpret(body, args, (node, inputs) =>
    into.copy({ ...node, hints: { ...hints, ...node.hints } }, body, inputs),
  );
}

function inlineSingleCalls(body: Body): Body {
  const counts = callCounts(body);
  if (![...counts.values()].includes(1)) return body;
  const rewritten = new Map<Body, Body>();
  const single = (inner: Body): boolean =>
    [...rewritten].some(([old, now]) => now === inner && counts.get(old) === 1);
  return rewriteBody(
    body,
    ({ op, hints }, inputs, into) =>
      op.kind === "call" && single(op.body) ? inline(into, op.body, inputs, hints) : undefined,
    rewritten,
  );
}

/** What a node comes to without a new node of its own, if anything. */
function shortcut(node: Node, inputs: readonly ValueId[], into: BodyBuilder): readonly ValueId[] | undefined {
  const { op, origin, hints } = node;
  const [x] = inputs;
  const type = into.types[x];
  const producer = into.producer(x);
  switch (op.kind) {
    case "mark":
      return op.mark === "checkpoint" || op.mark === "barrier" ? undefined : [x];
    case "map":
      return op.to === type.dtype ? inputs : undefined;
    case "reduce":
      return op.axes.every((axis) => type.shape[axis] === 1)
        ? reshape(
            x,
            type.shape.filter((_, axis) => !op.axes.includes(axis)),
          )
        : undefined;
    case "reshape":
      return isOp(producer, "reshape")
        ? reshape(producer.inputs[0], op.shape)
        : sameShape(type.shape, op.shape)
          ? inputs
          : undefined;
    case "transpose": {
      if (op.order.every((axis, i) => axis === i)) return inputs;
      if (!isOp(producer, "transpose")) return undefined;
      const merged: Node = {
        ...node,
        op: { kind: "transpose", order: op.order.map((axis) => producer.op.order[axis]) },
      };
      return (
        shortcut(merged, producer.inputs, into) ??
        into.add(merged.op as typeof op, producer.inputs, origin, hints)
      );
    }
    case "collective":
      if (op.groups.size > 1) return undefined;
      return reshape(
        x,
        op.fn === "allGather"
          ? [1, ...type.shape]
          : op.fn === "reduceScatter"
            ? type.shape.slice(1)
            : type.shape,
      );
    default:
      return undefined;
  }
  function reshape(id: ValueId, shape: readonly number[]): readonly ValueId[] {
    return sameShape(into.types[id].shape, shape)
      ? [id]
      : into.add({ kind: "reshape", shape }, [id], origin, hints);
  }
}

/** Values far larger than what they are made from: indices, broadcasts, and cheap elementwise work on those alone. */
function expansionsIn(body: Body): Set<ValueId> {
  return valuesWhere(body, ({ op, inputs, outputs }, has) => {
    const isCheap = op.kind === "map" && !COSTLY_FUNCTIONS.includes(op.fn) && inputs.every(has);
    return (
      (isCheap || op.kind === "iota" || op.kind === "broadcast") && product(body.types[outputs[0]].shape) > 1
    );
  });
}

export function simplify(body: Body): Body {
  const identities = new Map<object, number>();
  const identity = (thing: object): number =>
    identities.get(thing) ?? identities.set(thing, identities.size).size - 1;
  const keyOf = ({ op, hints, origin }: Node, inputs: readonly ValueId[]): string | undefined => {
    if (hasEffect(op) || bodiesOf(op).length || op.kind === "mark" || op.kind === "vertex") return undefined;
    if (op.kind !== "constant") return exactJson([op, inputs, hints, origin.pass === "recompute"]);
    const { dtype, shape, data } = op.value;
    return `${dtype} ${shape} ${hints.ipu} ${product(shape) > MOST_COMPARED ? `#${identity(op.value)}` : new Uint8Array(data.buffer, data.byteOffset, data.byteLength)}`;
  };
  const expanded = new Map<Body, Set<ValueId>>();
  /** For each body: the first results of each key, and for each repeat that is kept, the value that it equals. */
  const seen = new Map<BodyBuilder, { known: Map<string, readonly ValueId[]>; equals: ValueId[] }>();
  return rewriteBody(inlineSingleCalls(body), (node, inputs, into, from) => {
    if (!seen.has(into)) seen.set(into, { known: new Map(), equals: [] });
    const { known, equals } = seen.get(into) as NonNullable<ReturnType<typeof seen.get>>;
    const cheap = expanded.get(from) ?? expansionsIn(from);
    expanded.set(from, cheap);
    const key = keyOf(
      node,
      inputs.map((id) => equals[id] ?? id),
    );
    const earlier = key === undefined ? undefined : known.get(key);
    // Shared, it would have to be stored; repeated, it fuses with each consumer.
    if (earlier && !(node.op.kind === "map" && cheap.has(node.outputs[0]))) return earlier;
    const outputs = shortcut(node, inputs, into) ?? into.copy(node, from, inputs);
    if (earlier) equals[outputs[0]] = earlier[0];
    else if (key !== undefined) known.set(key, outputs);
    return outputs;
  });
}
