// Gradients of `dot` and `conv`. Each is the same primitive again.

import { inverse, range } from "../../ir/base/shape.js";
import {
  type AxisPair,
  type Hints,
  isOp,
  type OpOf,
  type PlanOptions,
  type Split,
} from "../../ir/graph/graph.js";
import { freeAxes } from "../../ir/graph/infer.js";
import { transposedConv } from "../ops/transposed-conv.js";
import { corner, dot, emit1, withOrder } from "../primitives.js";
import type { Value } from "../value.js";
import type { Rule } from "./rule.js";

/** Each axis stays cut as the user cut it, under the name that it has in the backward product. */
function renamed(hints: Hints, names: Partial<Record<keyof Split, keyof Split>>): PlanOptions {
  const rename = (split: Split): Split =>
    Object.fromEntries(
      Object.entries(split).map(([axis, parts]) => [names[axis as keyof Split] ?? axis, parts]),
    );
  return {
    ...(hints.split && { split: rename(hints.split) }),
    ...(hints.serialSplit && { serialSplit: rename(hints.serialSplit) }),
  };
}

/** `axes` says which axis of the operand each axis of `x` is. */
const inOperandOrder = (x: Value, axes: readonly number[]): Value => withOrder(x, inverse(axes));

export const dotRule: Rule<"dot"> = ({ node, op, inputs: [a, b], g, give }) => {
  const [freeA, freeB] = [freeAxes(op, 0, a.shape.length), freeAxes(op, 1, b.shape.length)];
  const lead = op.batch.length;
  const contractedIn = (side: 0 | 1): number[] =>
    op.contract.toSorted((p, q) => p[1 - side] - q[1 - side]).map((pair) => pair[side]);
  give(0, () => {
    const batch = op.batch.map(([, j], i): AxisPair => [i, j]);
    const summed = freeB.map((j, i): AxisPair => [lead + freeA.length + i, j]);
    const product = dot(g, b, batch, summed, renamed(node.hints, { k: "n", n: "k" }));
    return inOperandOrder(product, [...op.batch.map(([i]) => i), ...freeA, ...contractedIn(0)]);
  });
  give(1, () => {
    const batch = op.batch.map(([j], i): AxisPair => [j, i]);
    const summed = freeA.map((j, i): AxisPair => [j, lead + i]);
    const product = dot(a, g, batch, summed, renamed(node.hints, { m: "k", k: "m" }));
    return inOperandOrder(product, [...op.batch.map(([, j]) => j), ...contractedIn(1), ...freeB]);
  });
};

const padsOnlySpace = ({ before, after, between }: OpOf<"pad">): boolean =>
  [before, after, between].every((counts) => counts.slice(0, 3).every((count) => count === 0));

export const convRule: Rule<"conv"> = ({ node, op, inputs: [x, w], g, give, pass }) => {
  const spatial = range(op.strides.length, 3);
  /** How much of each axis the windows cover. */
  const covered = spatial.map(
    (axis, i) => (g.shape[axis] - 1) * op.strides[i] + (w.shape[axis] - 1) * op.dilation[i] + 1,
  );
  give(1, () => {
    // The batch is summed over, and the result's gradient is the kernel.
    const used = corner(x, [...x.shape.slice(0, 3), ...covered]);
    const operands = [withOrder(used, [2, 1, 0, ...spatial]), withOrder(g, [1, 2, 0, ...spatial])];
    const product = emit1({ kind: "conv", strides: op.dilation, dilation: op.strides }, operands);
    return withOrder(product, [1, 2, 0, ...spatial]);
  });
  if (!pass.varying.has(node.inputs[0])) return;
  // Going straight to what was padded saves computing a gradient for the padding.
  const producer = pass.producerOf(node.inputs[0]);
  const pad = isOp(producer, "pad") && padsOnlySpace(producer.op) ? producer : undefined;
  const target = (pad ?? node).inputs[0];
  if (pass.tape.read(target).shape.includes(0)) return;
  const before = spatial.map((axis) => pad?.op.before[axis] ?? 0);
  const after = spatial.map((axis, i) => covered[i] - x.shape[axis] + (pad?.op.after[axis] ?? 0));
  const steps = spatial.map((axis) => (pad?.op.between[axis] ?? 0) + 1);
  pass.totals.add(target, transposedConv(g, w, op, before, after, undefined, steps));
};
