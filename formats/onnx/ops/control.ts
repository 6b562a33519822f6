// If, Loop and Scan. They run on the device where shapes allow, and are else resolved while importing.

import { traceBody } from "../../../dsl/body.js";
import { COUNTER, cond, forLoop, whileLoop } from "../../../dsl/control.js";
import * as ops from "../../../dsl/ops/index.js";
import { filled } from "../../../dsl/primitives.js";
import { checkCount, refuse } from "../../../dsl/scope.js";
import { Value } from "../../../dsl/value.js";
import { RANGE } from "../../../ir/base/dtype.js";
import { TilewrightError } from "../../../ir/base/errors.js";
import { range, sameTypes, type TensorType } from "../../../ir/base/shape.js";
import { LIMITS } from "../limits.js";
import { type Item, type OnnxNode, type Rules, withGap } from "../node.js";
import { expectLength, pieceRange } from "./common.js";

const areTensors = (items: readonly Item[]): items is Value[] => items.every((item) => item instanceof Value);
function tensors(items: readonly Item[]): Value[] {
  if (areTensors(items)) return items;
  throw refuse("its body gives a sequence where a tensor is needed");
}

/** Traces `fn` as a body that is then thrown away, to learn something of it. Undefined if it cannot be one. */
function probe<T>(types: readonly TensorType[], fn: (params: Value[]) => T): T | undefined {
  let found: T | undefined;
  try {
    traceBody(types, (params) => {
      found = fn(params);
      return [];
    });
  } catch (error) {
    // The caller then traces it another way, which meets any error of the model itself again.
    if (!(error instanceof TilewrightError)) throw error;
  }
  return found;
}

function branch(node: OnnxNode): Item[] {
  const [yes, no] = ["then_branch", "else_branch"].map(
    (name) => () => node.around.subgraph(node.graph(name), []),
  );
  const flag = node.operand(0);
  if (flag instanceof Value) {
    const [a, b] = [probe([], yes), probe([], no)];
    if (a && b && areTensors(a) && areTensors(b) && sameTypes(a, b))
      return cond(
        flag,
        () => tensors(yes()),
        () => tensors(no()),
      );
  }
  return node.number(0) ? yes() : no();
}

/** `step` gives the next state and then a row of each stacked result, whose types are `rows`. */
function repeat(
  trips: number,
  initial: Value[],
  rows: readonly TensorType[],
  step: (index: Value, state: Value[]) => Value[],
): Value[] {
  const stacks = rows.map(({ dtype, shape }) => ops.zeros([trips, ...shape], dtype));
  return forLoop(trips, [...initial, ...stacks], (carried, index) =>
    step(index, carried.slice(0, initial.length)).map((value, i) =>
      i < initial.length ? value : ops.indexCopy(carried[i], 0, index, value),
    ),
  );
}

/** One trip of a Loop: from its number, the condition and the state to the condition, the state and the rows. */
type Trip = (index: Value, flag: Value, state: readonly Item[]) => Item[];

function onDevice(node: OnnxNode, trip: Trip, initial: Value[]): Value[] | undefined {
  const going = (): Value => filled(node.optional(1)?.shape ?? [], 1, "bool");
  const shape = probe([COUNTER, ...initial], ([index, ...state]) => {
    const [flag, ...rest] = tensors(trip(index, going(), state));
    const staysTrue = !node.optional(1) || node.around.peek(flag)?.item() === 1;
    return (
      sameTypes(rest.slice(0, initial.length), initial) && { staysTrue, rows: rest.slice(initial.length) }
    );
  });
  if (!shape) return undefined;
  const limit = node.operand(0) ?? RANGE.i32[1];
  const counted = shape.staysTrue && limit !== RANGE.i32[1];
  if (shape.rows.length > 0 || (counted && typeof limit === "number" && (node.operand(1) ?? 1) === 1)) {
    if (!counted) return undefined;
    const trips = node.number(1, 1) ? Math.max(0, node.number(0)) : 0;
    return repeat(trips, initial, shape.rows, (index, state) =>
      tensors(trip(index, going(), state).slice(1)),
    );
  }
  const scalar = (x: Value): Value => ops.reshape(x, []);
  return whileLoop(
    [filled([], 0, "i32"), scalar(node.optional(1) ?? going()), ...initial],
    ([index, flag]) => ops.logicalAnd(flag, ops.lt(index, limit)),
    ([index, flag, ...state]) => {
      const [next, ...rest] = tensors(trip(index, going(), state));
      return [ops.add(index, 1), node.optional(1) ? scalar(next) : flag, ...rest];
    },
  ).slice(2);
}

function unrolled(node: OnnxNode, trip: Trip, initial: Item[]): Item[] {
  const limit = node.number(0, Infinity);
  let [flag, state] = [node.optional(1) ?? filled([], 1, "bool"), initial];
  const rows: Value[][] = [];
  while (rows.length < limit && (!node.optional(1) || node.around.need(flag, "its condition").item())) {
    if (rows.length === LIMITS.pieces)
      throw node.unsupported(`a loop that must be unrolled, of more than ${LIMITS.pieces} trips`);
    const [next, ...rest] = trip(filled([], rows.length, "i32"), flag, state);
    [flag] = tensors([next]);
    state = rest.slice(0, initial.length);
    rows.push(tensors(rest.slice(initial.length)));
  }
  const first =
    rows[0] ?? probe([COUNTER], ([index]) => tensors(trip(index, flag, state).slice(1 + state.length))) ?? [];
  const stacks = first.map(({ dtype, shape }, i) =>
    rows.length > 0 ? ops.stack(rows.map((row) => row[i])) : ops.zeros([0, ...shape], dtype),
  );
  return [...state, ...stacks];
}

function loop(node: OnnxNode): Item[] {
  const body = node.graph("body");
  const initial = node.items.slice(2).map((item, i) => item ?? node.input(i + 2));
  if (body.output.length <= initial.length)
    throw refuse("its body must give the condition and all that it carries");
  const trip: Trip = (index, flag, state) => node.around.subgraph(body, [index, flag, ...state]);
  return (areTensors(initial) && onDevice(node, trip, initial)) || unrolled(node, trip, initial);
}

function scanOver(node: OnnxNode, operands: Value[]): Value[] {
  const body = node.graph("body");
  const stateCount = operands.length - checkCount("num_scan_inputs", node.int("num_scan_inputs"), 1);
  const initial = operands.slice(0, checkCount("the number of states", stateCount));
  const option = (name: string, i: number): number => node.ints(name)?.[i] ?? 0;
  const inputs = operands.slice(stateCount).map((x, i) => {
    const rows = ops.movedim(x, option("scan_input_axes", i), 0);
    return option("scan_input_directions", i) || option("directions", i) ? ops.flip(rows, 0) : rows;
  });
  const [trips] = expectLength("the scanned lengths", [...new Set(inputs.map((x) => x.shape[0]))], 1);
  const step = (index: Value, state: Value[]): Value[] =>
    tensors(node.around.subgraph(body, [...state, ...inputs.map((x) => ops.indexSelect(x, 0, index))]));
  const { results } = traceBody([COUNTER, ...initial], ([index, ...state]) => step(index, state));
  return repeat(trips, initial, results.slice(stateCount), step).map((y, at) => {
    const i = at - stateCount;
    return i < 0
      ? y
      : ops.movedim(
          option("scan_output_directions", i) ? ops.flip(y, 0) : y,
          0,
          option("scan_output_axes", i),
        );
  });
}

function scan(node: OnnxNode): Value[] {
  if (node.opset >= 9) return scanOver(node, node.inputs());
  // In opset 8, every operand has a batch axis first.
  if (node.optional(0)) throw node.unsupported("sequence lengths");
  const operands = range(Math.max(1, node.items.length - 1), 1).map((i) => node.input(i, 1, true));
  const runs = pieceRange(operands[0].shape[0]).map((b) =>
    scanOver(
      node,
      operands.map((x) => ops.select(x, 0, b)),
    ),
  );
  return (runs[0] ?? []).map((_, i) => ops.stack(runs.map((run) => run[i])));
}

export const CONTROL: Rules = {
  If: withGap("Branches of different shapes need a known condition", branch),
  Loop: withGap("Stacked outputs, or shapes that change, need a known number of trips", loop),
  Scan: withGap("No sequence lengths in opset 8", scan),
};
