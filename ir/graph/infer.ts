// The result types of each primitive, and the rules that its operands must meet. The DSL checks
// first in its users' terms; these rules catch whatever is built some other way.

import { bytesOf, type DType } from "../base/dtype.js";
import { badInput } from "../base/errors.js";
import { accepts, isComparison, SCALAR_OPS, type ScalarOp } from "../base/scalar-ops.js";
import {
  product,
  type Shape,
  sameShape,
  sameType,
  sameTypes,
  showType,
  type TensorType,
} from "../base/shape.js";
import type { AxisPair, Body, Op, OpKind, OpOf, Window } from "./graph.js";

/** The maps whose first operand has a type of its own. */
const FIRST_OPERAND: Partial<Record<ScalarOp, DType>> = { select: "bool", annotate: "u32" };

type Need = (holds: boolean, rule: string) => void;
type Rule<K extends OpKind> = (op: OpOf<K>, args: readonly TensorType[], need: Need) => TensorType[];

/** Their types come from the graph's tables, not from operands. */
export type SourceKind = "input" | "state";

const one = (dtype: DType, shape: Shape): TensorType[] => [{ dtype, shape }];
const isAxis = (axis: number, of: Shape): boolean => Number.isInteger(axis) && axis >= 0 && axis < of.length;
const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;
const areAxes = (axes: readonly number[], of: Shape): boolean =>
  axes.every((axis) => isAxis(axis, of)) && new Set(axes).size === axes.length;
const isFlag = (type: TensorType | undefined): boolean => type?.dtype === "bool" && type.shape.length === 0;

function needDomain(fn: ScalarOp, dtype: DType, need: Need): void {
  need(accepts(fn, dtype), `${fn} is not defined for ${dtype}`);
}

/** The axes of one side of a `dot` that are neither batched nor contracted. */
export function freeAxes(op: OpOf<"dot">, side: 0 | 1, rank: number): number[] {
  const taken = [...op.batch, ...op.contract].map((pair) => pair[side]);
  return Array.from({ length: rank }, (_, axis) => axis).filter((axis) => !taken.includes(axis));
}

/** How many windows fit along each axis. */
export function windowPositions(space: Shape, size: Shape, { strides, dilation }: Window): number[] {
  return space.map((length, i) => Math.floor((length - (size[i] - 1) * dilation[i] - 1) / strides[i]) + 1);
}

function checkedPositions(space: Shape, size: Shape, window: Window, need: Need): number[] {
  const lists = [size, window.strides, window.dilation];
  need(
    lists.every((list) => list.length === space.length && list.every((n) => isCount(n) && n > 0)),
    "each spatial axis needs a positive window size, stride and dilation",
  );
  const positions = windowPositions(space, size, window);
  need(
    positions.every((count) => count > 0),
    "the window is larger than the input",
  );
  return positions;
}

function lookupShape(batchRank: number, table: TensorType, indices: TensorType, need: Need): Shape {
  need(indices.dtype === "i32", "indices must be i32");
  need(
    table.shape.length > batchRank &&
      sameShape(table.shape.slice(0, batchRank), indices.shape.slice(0, batchRank)),
    "the table and the indices must share their batch axes",
  );
  return [...indices.shape, ...table.shape.slice(batchRank + 1)];
}

function resultsOf(body: Body, args: readonly TensorType[], need: Need): TensorType[] {
  need(
    sameTypes(
      body.params.map((id) => body.types[id]),
      args,
    ),
    "the operands must match the body's parameters",
  );
  return body.results.map((id) => body.types[id]);
}

const RULES: { [K in Exclude<OpKind, SourceKind>]: Rule<K> } = {
  output: () => [],
  assign: () => [],
  accumulate: (op, [x]) => one(op.dtype, x.shape),
  constant: ({ value }) => one(value.dtype, value.shape),
  iota(op, _, need) {
    need(isAxis(op.axis, op.shape), `there is no axis ${op.axis}`);
    return one("i32", op.shape);
  },
  replicaIndex: () => one("i32", []),
  map({ fn, to }, args, need) {
    need(args.length === SCALAR_OPS[fn].arity, `${fn} takes ${SCALAR_OPS[fn].arity} operands`);
    const { dtype, shape } = args[args.length - 1];
    need(
      args.every((arg) => sameShape(arg.shape, shape)),
      `${fn} needs operands of one shape`,
    );
    need(
      args.every((arg, i) => arg.dtype === ((i === 0 && FIRST_OPERAND[fn]) || dtype)),
      fn === "select"
        ? "select needs a bool condition and choices of one dtype"
        : `${fn} needs operands of one dtype`,
    );
    needDomain(fn, dtype, need);
    need(
      (to !== undefined) === (fn === "cast" || fn === "bitcast"),
      "casts, and only casts, name a result type",
    );
    need(
      fn !== "bitcast" || (to !== "bool" && bytesOf(to ?? dtype) === bytesOf(dtype)),
      "bitcast keeps the size",
    );
    return one(to ?? (isComparison(fn) ? "bool" : dtype), shape);
  },
  reduce({ fn, axes }, [x], need) {
    needDomain(fn, x.dtype, need);
    need(
      areAxes(axes, x.shape) && axes.every((axis, i) => i === 0 || axis > axes[i - 1]),
      "the axes must ascend",
    );
    return one(
      x.dtype,
      x.shape.filter((_, axis) => !axes.includes(axis)),
    );
  },
  scan({ fn, axis }, [x], need) {
    needDomain(fn, x.dtype, need);
    need(isAxis(axis, x.shape), `there is no axis ${axis}`);
    return [x];
  },
  sort({ keep }, [x], need) {
    need(x.dtype !== "bool", "bool has no order");
    need(
      isCount(keep) && keep <= (x.shape.at(-1) ?? -1),
      `the last axis must have at least ${keep} elements`,
    );
    const shape = x.shape.with(-1, keep);
    return [...one(x.dtype, shape), ...one("i32", shape)];
  },
  dot(op, [a, b], need) {
    const pairs: AxisPair[] = [...op.batch, ...op.contract];
    need(a.dtype === b.dtype && a.dtype !== "bool", "the operands must have one numeric dtype");
    need(
      [a, b].every((x, side) =>
        areAxes(
          pairs.map((pair) => pair[side]),
          x.shape,
        ),
      ),
      "an axis is missing or repeated",
    );
    need(
      pairs.every(([i, j]) => a.shape[i] === b.shape[j]),
      "paired axes must have equal sizes",
    );
    return one(a.dtype, [
      ...[...op.batch.map(([i]) => i), ...freeAxes(op, 0, a.shape.length)].map((axis) => a.shape[axis]),
      ...freeAxes(op, 1, b.shape.length).map((axis) => b.shape[axis]),
    ]);
  },
  conv(op, [x, w], need) {
    need(x.dtype === w.dtype && x.dtype !== "bool", "the operands must have one numeric dtype");
    need(
      x.shape.length > 3 && x.shape[1] === w.shape[0] && x.shape[2] === w.shape[2],
      "groups and channels must agree",
    );
    return one(x.dtype, [
      x.shape[0],
      w.shape[0],
      w.shape[1],
      ...checkedPositions(x.shape.slice(3), w.shape.slice(3), op, need),
    ]);
  },
  windows(op, [x], need) {
    const lead = Math.max(0, x.shape.length - op.size.length);
    return one(x.dtype, [
      ...x.shape.slice(0, lead),
      ...checkedPositions(x.shape.slice(lead), op.size, op, need),
      ...op.size,
    ]);
  },
  gather: (op, [table, indices], need) => one(table.dtype, lookupShape(op.batchRank, table, indices, need)),
  scatter(op, [table, indices, updates], need) {
    const wanted = { dtype: table.dtype, shape: lookupShape(op.batchRank, table, indices, need) };
    need(sameType(updates, wanted), `the updates must be ${showType(wanted)}`);
    if (op.fn !== "set") needDomain(op.fn, table.dtype, need);
    return [table];
  },
  reshape({ shape }, [x], need) {
    need(
      shape.every(isCount) && product(shape) === product(x.shape),
      `[${shape}] has another number of elements`,
    );
    return one(x.dtype, shape);
  },
  transpose({ order }, [x], need) {
    need(order.length === x.shape.length && areAxes(order, x.shape), `[${order}] must name each axis once`);
    return one(
      x.dtype,
      order.map((axis) => x.shape[axis]),
    );
  },
  slice({ start, step, shape }, [x], need) {
    const inside = (size: number, i: number): boolean =>
      [start[i], step[i] - 1, shape[i]].every(isCount) &&
      (shape[i] === 0 || start[i] + (shape[i] - 1) * step[i] < size);
    need(shape.length === x.shape.length && x.shape.every(inside), "the slice must lie inside the tensor");
    return one(x.dtype, shape);
  },
  concat({ axis }, args, need) {
    need(args.length > 0 && args.every((arg) => isAxis(axis, arg.shape)), `there is no axis ${axis}`);
    const { dtype, shape } = args[0];
    need(
      args.every((arg) => sameType({ dtype, shape }, { ...arg, shape: arg.shape.with(axis, shape[axis]) })),
      `the operands may differ only in axis ${axis}`,
    );
    return one(
      dtype,
      shape.with(
        axis,
        args.reduce((total, arg) => total + arg.shape[axis], 0),
      ),
    );
  },
  pad({ before, after, between }, [x], need) {
    need(
      [before, after, between].every((list) => list.length === x.shape.length && list.every(isCount)),
      "each axis needs counts that are not negative",
    );
    return one(
      x.dtype,
      x.shape.map((size, i) => before[i] + size + Math.max(0, size - 1) * between[i] + after[i]),
    );
  },
  broadcast({ shape }, [x], need) {
    need(
      shape.length === x.shape.length &&
        shape.every((size, i) => isCount(size) && [1, size].includes(x.shape[i])),
      `only axes of size 1 can stretch to [${shape}]`,
    );
    return one(x.dtype, shape);
  },
  reverse({ axes }, [x], need) {
    need(areAxes(axes, x.shape), "an axis is missing or repeated");
    return [x];
  },
  mark: (_, [x]) => [x],
  mapTo: (_, [x]) => [x],
  call: (op, args, need) => resultsOf(op.body, args, need),
  loop(op, given, need) {
    const { operandAxes = [], resultAxes = [] } = op.slices ?? {};
    const scaled = (type: TensorType, axis: number | undefined, size: (old: number) => number): TensorType =>
      axis === undefined ? type : { dtype: type.dtype, shape: type.shape.with(axis, size(type.shape[axis])) };
    const trips = op.trips as number;
    const args = given.map((type, i) => scaled(type, operandAxes[i], (size) => size / trips));
    const results = [...resultsOf(op.body, args, need)];
    const joined = results.splice(results.length - resultAxes.length);
    need(
      sameTypes(results, args.slice(0, results.length)),
      "the body must return what it carries, in the same types",
    );
    if (op.trips === undefined) need(isFlag(results[0]), "the first carried value must be a bool scalar");
    else need(isCount(op.trips), "the trip count must be a whole number");
    return [...results, ...joined.map((type, i) => scaled(type, resultAxes[i], (size) => size * trips))];
  },
  cond(op, [flag, ...args], need) {
    need(isFlag(flag), "the condition must be a bool scalar");
    const results = resultsOf(op.ifTrue, args, need);
    need(sameTypes(results, resultsOf(op.ifFalse, args, need)), "both branches must return the same types");
    return results;
  },
  collective: ({ fn, groups }, args, need) =>
    args.flatMap((x) => {
      if (fn === "allReduce") return [x];
      if (fn === "allGather") return one(x.dtype, [groups.size, ...x.shape]);
      need(x.shape[0] === groups.size, `axis 0 must have a row for each of the ${groups.size} replicas`);
      return fn === "allToAll" ? [x] : one(x.dtype, x.shape.slice(1));
    }),
  machine(op, [x]) {
    if (op.action === "ownRow") return one(x.dtype, x.shape.slice(1));
    return op.action === "pop" ? [op.type] : "key" in op ? [] : [x];
  },
  host: (op) => [...op.results],
  vertex(op, args, need) {
    need(
      [...args, ...op.results].every((x) => x.shape[0] === op.tiles.length),
      "axis 0 must run over the tiles",
    );
    return [...op.results];
  },
};

export function inferTypes(op: Exclude<Op, { kind: SourceKind }>, args: readonly TensorType[]): TensorType[] {
  const need: Need = (holds, rule) => {
    if (!holds)
      throw badInput(`${op.kind}: ${rule}; got ${args.map(showType).join(" and ") || "no operands"}`);
  };
  return (RULES[op.kind] as Rule<OpKind>)(op, args, need);
}
