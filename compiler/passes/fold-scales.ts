// Moves a fixed scale for each channel, such as a batch norm's, from a convolution's result into its
// weights, where it is applied once, at load.

import { sameShape } from "../../ir/base/shape.js";
import type { BodyBuilder } from "../../ir/graph/builder.js";
import { loadTimeValues, producersOf, useCounts } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type OpOf, type ValueId } from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";

/** By a product's result: which of its operands is the convolution's result. The other is the scale. */
function foldsIn(body: Body): Map<ValueId, number> {
  const { nodes, types } = body;
  const loadTime = loadTimeValues(body);
  const [producers, uses] = [producersOf(body), useCounts(body)];
  const only = (id: ValueId): Node | undefined => (uses[id] === 1 ? producers[id] : undefined);
  const folds = new Map<ValueId, number>();
  for (const node of nodes) {
    if (!isOp(node, "map") || node.op.fn !== "mul") continue;
    for (const side of [0, 1]) {
      const [view, spread] = [only(node.inputs[side]), producers[node.inputs[1 - side]]];
      const conv = isOp(view, "reshape") ? only(view.inputs[0]) : undefined;
      if (!isOp(conv, "conv") || !isOp(spread, "broadcast") || !loadTime.has(spread.inputs[0])) continue;
      const [images, groups, channels, ...positions] = types[conv.outputs[0]].shape;
      const perChannel = sameShape(types[spread.inputs[0]].shape, [
        1,
        groups * channels,
        ...positions.map(() => 1),
      ]);
      const weights = conv.inputs[1];
      // Weights that are already f16 would lose range and precision.
      const foldable = loadTime.has(weights) && only(weights) && types[weights].dtype === "f32";
      if (foldable && perChannel && sameShape(spread.op.shape, [images, groups * channels, ...positions]))
        folds.set(node.outputs[0], side);
    }
  }
  return folds;
}

function folded(into: BodyBuilder, result: ValueId, spread: ValueId): readonly ValueId[] {
  const view = into.producer(result) as Node<OpOf<"reshape">>;
  const conv = into.producer(view.inputs[0]) as Node<OpOf<"conv">>;
  const { label: _, ...origin } = conv.origin;
  const add = (op: Parameters<BodyBuilder["add"]>[0], ...inputs: ValueId[]): ValueId =>
    into.add(op, inputs, origin, conv.hints)[0];
  const [x, w] = conv.inputs;
  const { shape } = into.types[w];
  const scale = add(
    { kind: "reshape", shape: shape.map((size, axis) => (axis < 2 ? size : 1)) },
    (into.producer(spread) as Node).inputs[0],
  );
  const scaled = add({ kind: "map", fn: "mul" }, w, add({ kind: "broadcast", shape }, scale));
  return into.add(view.op, into.add(conv.op, [x, scaled], conv.origin, conv.hints), view.origin, view.hints);
}

export function foldScales(body: Body): Body {
  const folds = foldsIn(body);
  if (!folds.size) return body;
  return rewriteBody(body, ({ outputs }, inputs, into, from) => {
    const side = from === body ? folds.get(outputs[0]) : undefined;
    return side === undefined ? undefined : folded(into, inputs[side], inputs[1 - side]);
  });
}
