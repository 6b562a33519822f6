// Chooses the op that a fused group is reported under, so that `x.cos().cast("f16")` is a "cos".

import type { ScalarOp } from "../../ir/base/scalar-ops.js";
import type { Node, Origin } from "../../ir/graph/graph.js";
import { userOpKey } from "../../ir/graph/names.js";

/** Rough work for each element, beside an addition's 1. These only rank ops; they price nothing. */
const WEIGHTS: readonly (readonly [weight: number, ops: readonly ScalarOp[]])[] = [
  [0.25, ["cast", "bitcast"]],
  [4, ["div", "exp", "log", "rsqrt", "sigmoid", "sqrt", "tanh"]],
  [20, ["atan2", "cos", "erf", "expm1", "log1p", "pow", "rem", "sin"]],
];

function weightOf({ op }: Node): number {
  if (op.kind === "reduce") return 2;
  return WEIGHTS.find(([, ops]) => op.kind === "map" && ops.includes(op.fn))?.[0] ?? 1;
}

/** The user's op whose nodes do most of the group's work. Of equals, the last. */
export function costliestOrigin(nodes: readonly Node[]): Origin {
  const totals = new Map<string, number>();
  let best = { origin: nodes[0].origin, total: 0 };
  for (const node of nodes) {
    const key = userOpKey(node.origin);
    const total = (totals.get(key) ?? 0) + weightOf(node);
    totals.set(key, total);
    if (total >= best.total) best = { origin: node.origin, total };
  }
  return best.origin;
}
