// The `stochasticRounding` option. Wherever elementwise work is narrowed to f16, it picks the upper
// neighbour with probability (x - lower) / (upper - lower). The chip's own mode draws from a generator
// in each worker; these bits are a hash of the element's index, so they do not depend on the mapping.
import type { ScalarOp } from "../../ir/base/scalar-ops.js";
import { loadTimeValues } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { RandomBits } from "../../ir/graph/random.js";
import { isView } from "../../ir/graph/rewrite.js";
import { HALF, roundToFormat } from "../../ir/graph/rounding.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { fuse } from "./fuse.js";
import { uniform, withRandomKeys } from "./threading.js";
import type { Writer } from "./writer.js";

export const ROUNDING_STREAM = 2;
/** Of f16 operands, these give an f16. */
const EXACT: readonly ScalarOp[] = [
  "neg",
  "abs",
  "min",
  "max",
  "select",
  "floor",
  "ceil",
  "round",
  "trunc",
  "bitcast",
];

/** State, and the values that become it. An f16 copy of an f32 master loses nothing that could add up. */
function masters({ nodes }: Body): Set<ValueId> {
  const found = new Set<ValueId>();
  for (const { op, inputs, outputs } of nodes.toReversed())
    if (op.kind === "assign" || (op.kind === "map" && op.fn === "select" && found.has(outputs[0])))
      for (const id of inputs) found.add(id);
  for (const { op, inputs, outputs } of nodes)
    if (op.kind === "state" || (isView(op) && inputs.every((id) => found.has(id)))) found.add(outputs[0]);
  return found;
}

/** The casts to f16, and the last node of each f16 expression that a fused unit stores. */
export function roundingNodes(body: Body): Set<Node> {
  const { types } = body;
  const [loadTime, mastered] = [loadTimeValues(body), masters(body)];
  const found = new Set<Node>();
  for (const unit of fuse(body).units) {
    const inexact = new Set<ValueId>();
    for (const node of unit.nodes) {
      const [[x], [y]] = [node.inputs, node.outputs];
      if (!isOp(node, "map") || types[y].dtype !== "f16" || loadTime.has(y)) continue;
      if (node.op.fn === "cast") {
        if (types[x].dtype === "f32" && !mastered.has(x)) found.add(node);
      } else if (!EXACT.includes(node.op.fn) || node.inputs.some((id) => inexact.has(id))) {
        inexact.add(y);
        if (unit.outputs.includes(y)) found.add(node);
      }
    }
  }
  return found;
}

/** Whether a node sums several micro batches in f16. It is given a key to round with, since its additions are made later. */
export function accumulatesInHalf(node: Node, { gradientAccumulation }: ResolvedOptions): boolean {
  return isOp(node, "accumulate") && node.op.dtype === "f16" && gradientAccumulation > 1;
}

/** The sum of two f16 tensors, rounded by the bits of `key`. Sums with one key differ in `salt`. */
export function stochasticSum(w: Writer, a: ValueId, b: ValueId, key: ValueId, salt: number): ValueId {
  const { shape } = w.into.types[a];
  const exact = w.map("add", w.cast(a, "f32"), w.cast(b, "f32"));
  const random = new RandomBits<ValueId>(w.addNode);
  const threshold = random.uniform(random.derive(key, -1 - salt), shape);
  return w.cast(roundToFormat(w.addNode, exact, threshold, shape, HALF), "f16");
}

export function stochastic(main: Body, options: ResolvedOptions): Body {
  return withRandomKeys(main, ROUNDING_STREAM, (body) => {
    const rounding = roundingNodes(body);
    return (node) => {
      if (accumulatesInHalf(node, options))
        return (inputs, w, thread) => {
          thread.value = new RandomBits<ValueId>(w.addNode).derive(thread.value, 1);
          return w.into.copy(node, body, [...inputs, thread.value]);
        };
      if (!rounding.has(node) || !isOp(node, "map")) return undefined;
      const { shape } = body.types[node.outputs[0]];
      return (inputs, w, thread) => {
        const wide = inputs.map((id) => (w.into.types[id].dtype === "f16" ? w.cast(id, "f32") : id));
        const exact = node.op.fn === "cast" ? wide[0] : w.add(node.op, ...wide);
        const threshold = uniform(w, thread, shape);
        return [w.cast(roundToFormat(w.addNode, exact, threshold, shape, HALF), "f16")];
      };
    };
  });
}
