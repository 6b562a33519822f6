// Finds the activations that `half` must leave in f32, because f16 lacks the precision or the range.
import { HALF_MAX, isInt } from "../../ir/base/dtype.js";
import type { ScalarOp } from "../../ir/base/scalar-ops.js";
import { product } from "../../ir/base/shape.js";
import { type Body, bodiesOf, type Node, type Op, type OpKind, type ValueId } from "../../ir/graph/graph.js";
import { macsOf } from "../../ir/graph/products.js";
import { isView, ownOperands } from "../../ir/graph/rewrite.js";
import { Ranges } from "./ranges.js";

/** Their results depend on the low bits of a large operand: f16 is off by a quarter of a radian at 1000. */
const PERIODIC: readonly ScalarOp[] = ["sin", "cos", "rem", "floor", "ceil", "round", "trunc"];
const PASSES_ON: readonly OpKind[] = ["map", "reduce", "scan", "gather", "scatter", "mark"];
/** A product of so few terms, such as coordinates by frequencies, is little more than elementwise work. */
const MOST_EXACT_TERMS = 4;

function needsExactOperands(node: Node, body: Body, resultIsExact: boolean): boolean {
  const { op, outputs } = node;
  if (
    op.kind === "map" &&
    (PERIODIC.includes(op.fn) || (op.fn === "cast" && isInt(body.types[outputs[0]].dtype)))
  )
    return true;
  if (!resultIsExact) return false;
  if (op.kind === "dot")
    return macsOf(node, body) <= MOST_EXACT_TERMS * product(body.types[outputs[0]].shape);
  return isView(op) || PASSES_ON.includes(op.kind);
}

/** The floats that become integers or angles with no long product between. `results` says which results do. */
export function exactIn(body: Body, results: readonly boolean[]): Set<ValueId> {
  const exact = new Set(body.results.filter((_, i) => results[i]));
  for (const node of body.nodes.toReversed()) {
    const { op, inputs, outputs } = node;
    const wanted = outputs.map((id) => exact.has(id));
    for (const inner of bodiesOf(op))
      for (const [i, needed] of exactParams(op, inner, wanted).entries())
        if (needed) exact.add(inputs[ownOperands(op) + i]);
    if (needsExactOperands(node, body, wanted[0]))
      for (const id of inputs) if (body.types[id].dtype === "f32") exact.add(id);
  }
  return exact;
}

export function exactParams(op: Op, body: Body, results: readonly boolean[]): boolean[] {
  const exact = exactIn(body, results);
  const params = body.params.map((id) => exact.has(id));
  if (op.kind !== "loop") return params;
  const carried = results.map((needed, i) => needed || params[i]);
  if (carried.some((needed, i) => needed !== results[i])) return exactParams(op, body, carried);
  return params.map((needed, i) => needed || results[i] === true);
}

/** The values that nothing reads but sums, directly or through views. */
function onlySummedIn({ nodes, results }: Body): Set<ValueId> {
  const summed = new Set<ValueId>();
  const otherwiseUsed = new Set(results);
  for (const { op, inputs, outputs } of nodes.toReversed()) {
    const isSum = (op.kind === "reduce" || op.kind === "scan") && op.fn === "add";
    const sums = isSum || (isView(op) && !otherwiseUsed.has(outputs[0]));
    for (const id of inputs) (sums ? summed : otherwiseUsed).add(id);
  }
  return new Set([...summed].filter((id) => !otherwiseUsed.has(id)));
}

/** The gradients of `values`, found as their factors in the backward pass, with the terms that those add up. */
function gradientsOf({ nodes }: Body, values: ReadonlySet<ValueId>): Set<ValueId> {
  const found = new Set<ValueId>();
  for (const { op, inputs, outputs, origin } of nodes.toReversed()) {
    if (origin.pass !== "backward") continue;
    const fn = op.kind === "map" ? op.fn : undefined;
    const isFactor = fn === "mul" && values.has(inputs[1]);
    const isTerm = found.has(outputs[0]) && (fn === "add" || isView(op));
    for (const id of isFactor ? [inputs[0]] : isTerm ? inputs : []) found.add(id);
  }
  return found;
}

/**
 * The values that may leave f16's range although their operands and the final result lie within it:
 * powers, exponentials and their gradients, and products that are only summed. So may an optimiser's terms.
 */
export function outOfRangeIn(body: Body): Set<ValueId> {
  const [ranges, onlySummed] = [new Ranges(body), onlySummedIn(body)];
  const [found, products, exponentials] = [new Set<ValueId>(), new Set<ValueId>(), new Set<ValueId>()];
  for (const { op, inputs, outputs, origin } of body.nodes) {
    if (op.kind !== "map") continue;
    const [id] = outputs;
    if (op.fn === "mul" || op.fn === "div" || inputs.some((input) => products.has(input))) products.add(id);
    if ((op.fn === "exp" || op.fn === "expm1") && ranges.of(id).high > HALF_MAX) exponentials.add(id);
    const isPower = op.fn === "pow" || (op.fn === "mul" && inputs[0] === inputs[1]);
    if (isPower || (products.has(id) && onlySummed.has(id)) || origin.pass === "update") found.add(id);
  }
  return new Set([...found, ...exponentials, ...gradientsOf(body, exponentials)]);
}
