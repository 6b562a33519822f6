// The gradient of each primitive.

import { unsupported } from "../../ir/base/errors.js";
import { inverse, range, sum } from "../../ir/base/shape.js";
import type { OpKind, OpOf } from "../../ir/graph/graph.js";
import { sum as total } from "../ops/reduce.js";
import { overlapAdd } from "../ops/windows.js";
import { emit1, reverse, sliceAxis, sliceBox, withOrder, withShape } from "../primitives.js";
import type { Value } from "../value.js";
import { gatherRule, reduceRule, scanRule, scatterRule, sortRule } from "./combining.js";
import { vertexGradients } from "./custom.js";
import { mapRule } from "./elementwise.js";
import { convRule, dotRule } from "./products.js";
import type { Rule } from "./rule.js";

/** For an op of one operand, whose gradient needs only that operand's type. */
function linear<K extends OpKind>(transpose: (g: Value, op: OpOf<K>, x: Value) => Value): Rule<K> {
  return ({ op, inputs: [x], g, give }) => give(0, () => transpose(g, op, x));
}

function opaque(what: string): () => never {
  return () => {
    throw unsupported(`grad: ${what} has no gradient; detach its operands, or wrap it in customGradient`);
  };
}

/** Such a node has no operands or no results, so no gradient reaches it. */
const unreached = (): void => {};

const TRANSPOSED = {
  allReduce: "allReduce",
  allGather: "reduceScatter",
  reduceScatter: "allGather",
  allToAll: "allToAll",
} as const;

export const PLAIN_RULES: { [K in Exclude<OpKind, "call" | "loop" | "cond">]: Rule<K> } = {
  input: unreached,
  output: unreached,
  state: unreached,
  assign: unreached,
  constant: unreached,
  iota: unreached,
  replicaIndex: unreached,
  machine: unreached,
  accumulate: opaque("a sum over micro batches"),
  host: opaque("a host function"),
  vertex({ node, op, inputs, gradients, pass, give }) {
    const backward = vertexGradients.get(op) ?? opaque(`the vertex ${op.type.name}`);
    const outputs = node.outputs.map((id) => pass.tape.read(id));
    for (const [i, term] of backward(gradients, inputs, outputs).entries()) give(i, () => term);
  },
  map: mapRule,
  reduce: reduceRule,
  scan: scanRule,
  sort: sortRule,
  gather: gatherRule,
  scatter: scatterRule,
  dot: dotRule,
  conv: convRule,
  windows: linear((g, op, x) => overlapAdd(g, x.shape, op)),
  reshape: linear((g, _, x) => withShape(g, x.shape)),
  transpose: linear((g, { order }) => withOrder(g, inverse(order))),
  slice: ({ node, op, inputs: [x], g, pass }) => pass.totals.addSlice(node.inputs[0], x.shape, op, g),
  concat({ op: { axis }, inputs, g, give }) {
    const sizes = inputs.map((x) => x.shape[axis]);
    for (const [i, size] of sizes.entries()) give(i, () => sliceAxis(g, axis, sum(sizes.slice(0, i)), size));
  },
  pad: linear((g, { before, between }, x) =>
    sliceBox(
      g,
      before,
      x.shape,
      between.map((count) => count + 1),
    ),
  ),
  broadcast: linear((g, _, x) => {
    const stretched = range(x.shape.length).filter((axis) => x.shape[axis] !== g.shape[axis]);
    return total(g, stretched, true);
  }),
  reverse: linear((g, { axes }) => reverse(g, axes)),
  mark: linear((g) => g),
  mapTo: linear((g, op) => emit1(op, [g])),
  collective: linear((g, op) => emit1({ ...op, fn: TRANSPOSED[op.fn] }, [g])),
};
