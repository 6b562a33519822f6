// The gradient of a loop. The forward loop writes each trip's residuals into a row of a stack, and a
// backward loop reads the rows from the last to the first.

import type { TensorType } from "../../ir/base/shape.js";
import { neededBy } from "../../ir/graph/dataflow.js";
import { type Body, hasEffect, type Node, type ValueId } from "../../ir/graph/graph.js";
import { closeBody, outerValues, settle, traceBody } from "../body.js";
import { COUNTER, tripLimits } from "../control.js";
import { add, gt, sub } from "../ops/arithmetic.js";
import { emit, filled, gatherRows, scatterRows, zerosFor } from "../primitives.js";
import { refuse } from "../scope.js";
import { currentFrame, inFrame, type Value } from "../value.js";
import { extend, InnerTape, inForwardOf, Lazy } from "./inner.js";
import type { Rule, Step } from "./rule.js";
import { sweep } from "./sweep.js";
import { varyingOnAnyTrip } from "./varying.js";

const stackOf = ({ shape, dtype }: TensorType, rows: number): TensorType => ({
  dtype,
  shape: [rows, ...shape],
});

/** The positions of the parameters that a gradient reaches, on any trip. */
function reachedParams(body: Body, varying: readonly boolean[], known: readonly number[]): readonly number[] {
  const results = known.flatMap((i) => body.results[i] ?? []);
  const used = new Set([...results, ...neededBy(body, () => false, results).flatMap(({ inputs }) => inputs)]);
  const next = [...body.params.keys()].filter(
    (i) => known.includes(i) || (varying[i] && used.has(body.params[i])),
  );
  return next.length > known.length ? reachedParams(body, varying, next) : known;
}

/** The nodes that give the same on every trip. Computing them again beats keeping a copy for each. */
function invariantNodes(body: Body): Set<Node> {
  const fixed = new Set<ValueId>(body.params.slice(body.results.length));
  const nodes = new Set<Node>();
  for (const node of body.nodes) {
    if (hasEffect(node.op) || !node.inputs.every((id) => fixed.has(id))) continue;
    nodes.add(node);
    for (const id of node.outputs) fixed.add(id);
  }
  return nodes;
}

/** Makes the forward loop count its trips and stack its residuals. Returns the count, then the stacks. */
function record({ node, op, pass }: Step<"loop">, tape: InnerTape, rows: number): Value[] {
  const { frame } = tape;
  const { params, results } = op.body;
  const types = [COUNTER, ...tape.residuals.map((id) => stackOf(frame.builder.types[id], rows))];
  const body = inForwardOf(frame, node, () => {
    const [trip, ...stacks] = types.map((type) => frame.param(type));
    const written = stacks.map((stack, i) =>
      scatterRows("set", stack, trip, frame.valueAt(tape.residuals[i])),
    );
    const ids = (values: Value[]): ValueId[] => values.map((value) => frame.idOf(value));
    return tape.close(params.toSpliced(results.length, 0, ...ids([trip, ...stacks])), [
      ...results,
      ...ids([add(trip, 1), ...written]),
    ]);
  });
  tripLimits.set(body, rows);
  return extend(pass.tape, node, (operands) =>
    emit({ ...op, body }, operands.toSpliced(results.length, 0, ...types.map(zerosFor))),
  );
}

export const loopRule: Rule<"loop"> = (step) => {
  const { node, op, inputs, gradients, give, pass } = step;
  const { body } = op;
  const rows = op.trips ?? tripLimits.get(body);
  if (rows === undefined)
    throw refuse(
      "its gradient needs room for every trip; bound them, as in whileLoop(..., { maxTrips: 100 })",
    );
  if (rows === 0) {
    for (const [i, gradient] of gradients.entries()) give(i, () => gradient);
    return;
  }
  const varying = varyingOnAnyTrip(
    body,
    node.inputs.map((id) => pass.varying.has(id)),
  );
  const wanted = reachedParams(
    body,
    varying,
    [...gradients.keys()].filter((i) => gradients[i]),
  );
  const invariant = invariantNodes(body);
  const around = currentFrame();
  /** A while loop's backward loop is one too, and carries its flag first. */
  const header = (left: Value): Value[] => (op.trips === undefined ? [gt(left, 0), left] : [left]);
  const own = op.trips === undefined ? 2 : 1;
  let tape!: InnerTape;
  let stacks: readonly Value[] = [];
  const types = [{ dtype: "bool", shape: [] } as const, COUNTER].slice(-own);
  // It carries the gradient of each carried value, and the sum so far for each fixed one.
  const backward = traceBody([...types, ...wanted.map((i) => inputs[i])], (params) => {
    const trip = sub(params[own - 1], 1);
    tape = new InnerTape(body, {
      outside: (id) =>
        body.params.indexOf(id) < body.results.length ? undefined : inputs[body.params.indexOf(id)],
      rebuilds: (each) => invariant.has(each),
      fetch: (i, type) =>
        gatherRows(
          inFrame(around, () => new Lazy(stackOf(type, rows), () => stacks[i])),
          trip,
        ),
    });
    const seeds = wanted.map((i, j) => [body.results[i] ?? body.params[i], params[own + j]] as const);
    const terms = sweep(
      tape,
      seeds,
      wanted.map((i) => body.params[i]),
    );
    return [...header(trip), ...terms.map((term, j) => term ?? zerosFor(params[own + j]))];
  });
  const [count, ...written] = record(step, tape, rows);
  stacks = written;
  const start = [
    ...header(op.trips === undefined ? count : filled([], rows, "i32")),
    ...wanted.map((i) => gradients[i] ?? zerosFor(inputs[i])),
  ];
  const { assigned, captured } = outerValues(backward);
  const closed = closeBody(backward);
  tripLimits.set(closed, rows);
  const results = settle(emit({ ...op, body: closed }, [...start, ...assigned, ...captured]), assigned);
  for (const [j, i] of wanted.entries()) give(i, () => results[own + j]);
};
