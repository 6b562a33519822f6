// The graph's primitives over values. They neither broadcast nor promote: ops/ does that.

import { array, HostArray } from "../ir/base/array.js";
import { DTYPES, type DType } from "../ir/base/dtype.js";
import type { Combiner, ScalarOp } from "../ir/base/scalar-ops.js";
import { range, type Shape, sameShape, type TensorType } from "../ir/base/shape.js";
import type {
  AxisPair,
  Hints,
  IndexRange,
  Op,
  PlanOptions,
  ReplicaGroups,
  ValueId,
  Window,
} from "../ir/graph/graph.js";
import type { SourceKind } from "../ir/graph/infer.js";
import { isProduct } from "../ir/graph/products.js";
import { currentScope, op, refuse } from "./scope.js";
import { currentFrame, describe, type Frame, Value } from "./value.js";

type Computed = Exclude<Op, { kind: SourceKind }>;

function addNode(frame: Frame, primitive: Computed, inputs: ValueId[], own?: Hints): readonly ValueId[] {
  const { origin, hints } = currentScope();
  const { sideBySide, ...general } = hints;
  const shared = sideBySide === undefined || isProduct({ op: primitive }) ? hints : general;
  return frame.builder.add(primitive, inputs, origin, own ? { ...shared, ...own } : shared);
}

export function emit(primitive: Computed, inputs: readonly Value[], hints?: Hints): Value[] {
  return op(primitive.kind === "map" ? primitive.fn : primitive.kind, () => {
    const frame = currentFrame();
    const ids = inputs.map((input) => frame.idOf(input));
    return addNode(frame, primitive, ids, hints).map((id) => frame.valueAt(id));
  });
}

export function emit1(primitive: Computed, inputs: readonly Value[], hints?: Hints): Value {
  return emit(primitive, inputs, hints)[0];
}

class Constant extends Value {
  readonly #value: HostArray;

  constructor(value: HostArray) {
    super(value);
    this.#value = value;
  }

  enter(frame: Frame): ValueId {
    return addNode(frame, { kind: "constant", value: this.#value }, [])[0];
  }
}

/** A tensor with fixed contents. It belongs to no trace, so a module can keep one in a field. */
export function constant(value: HostArray): Value {
  if (value instanceof HostArray) return new Constant(value);
  return op("constant", () => {
    const { data, shape, dtype }: Partial<HostArray> = value ?? {};
    if (data && shape && dtype && DTYPES.includes(dtype)) return new Constant(array(data, shape, dtype));
    throw refuse(`expected a host array, such as array([1, 2], [2]), but got ${describe(value)}`);
  });
}

export function iota(shape: Shape, axis: number): Value {
  return emit1({ kind: "iota", shape, axis }, []);
}

export function replicaIndex(): Value {
  return emit1({ kind: "replicaIndex" }, []);
}

export function accumulate(x: Value, reduction: "mean" | "sum", dtype: DType, groups?: ReplicaGroups): Value {
  return emit1({ kind: "accumulate", reduction, dtype, ...(groups && { groups }) }, [x]);
}

export function map(fn: ScalarOp, ...operands: Value[]): Value {
  return emit1({ kind: "map", fn }, operands);
}

export function convert(x: Value, to: DType): Value {
  return x.dtype === to ? x : emit1({ kind: "map", fn: "cast", to }, [x]);
}

export function reduce(fn: Combiner, x: Value, axes: readonly number[]): Value {
  return axes.length === 0 ? x : emit1({ kind: "reduce", fn, axes }, [x]);
}

export function scan(fn: Combiner, x: Value, axis: number): Value {
  return emit1({ kind: "scan", fn, axis }, [x]);
}

export function dot(
  a: Value,
  b: Value,
  batch: readonly AxisPair[],
  contract: readonly AxisPair[],
  plan?: PlanOptions,
): Value {
  return emit1({ kind: "dot", batch, contract }, [a, b], plan);
}

export function windows(x: Value, size: Shape, { strides, dilation }: Window): Value {
  return emit1({ kind: "windows", size, strides, dilation }, [x]);
}

export function gatherRows(table: Value, indices: Value, batchRank = 0): Value {
  return emit1({ kind: "gather", batchRank }, [table, indices]);
}

/** Says what values indices may have, so that a run can refuse others. */
export function bounded(indices: Value, range: IndexRange): Value {
  return emit1({ kind: "mark", mark: "indices", range }, [indices]);
}

/** Rows that are known while tracing. One of -1 is zeros. */
export function takeRows(table: Value, rows: readonly number[]): Value {
  const inRange = rows.map((row) => (row < 0 ? table.shape[0] : row));
  const padded = padAxis(table, 0, 0, Number(rows.includes(-1)));
  const indices = constant(array(inRange, [rows.length], "i32"));
  return emit1({ kind: "gather", batchRank: 0, rows: inRange }, [padded, indices]);
}

export function scatterRows(
  fn: Combiner | "set",
  table: Value,
  indices: Value,
  updates: Value,
  batchRank = 0,
): Value {
  return emit1({ kind: "scatter", batchRank, fn }, [table, indices, updates]);
}

// A view that changes nothing adds no node.

export function withShape(x: Value, shape: Shape): Value {
  return sameShape(x.shape, shape) ? x : emit1({ kind: "reshape", shape: [...shape] }, [x]);
}

/** Adds axes of size 1 at the end, up to `rank`. */
export function withTrailingAxes(x: Value, rank: number): Value {
  return withShape(
    x,
    range(rank).map((axis) => x.shape[axis] ?? 1),
  );
}

export function withOrder(x: Value, order: readonly number[]): Value {
  return order.every((axis, i) => axis === i) ? x : emit1({ kind: "transpose", order }, [x]);
}

/** Stretches axes of size 1, and adds leading axes. */
export function stretch(x: Value, shape: Shape): Value {
  const ranked = withShape(x, [...shape.slice(x.shape.length).map(() => 1), ...x.shape]);
  return sameShape(ranked.shape, shape) ? ranked : emit1({ kind: "broadcast", shape: [...shape] }, [ranked]);
}

export function reverse(x: Value, axes: readonly number[]): Value {
  const long = axes.filter((axis) => x.shape[axis] > 1);
  return long.length === 0 ? x : emit1({ kind: "reverse", axes: long }, [x]);
}

export function concat(parts: readonly Value[], axis: number): Value {
  return parts.length === 1 ? parts[0] : emit1({ kind: "concat", axis }, parts);
}

export function sliceBox(x: Value, start: readonly number[], shape: Shape, step = shape.map(() => 1)): Value {
  return sameShape(x.shape, shape) ? x : emit1({ kind: "slice", start, step, shape }, [x]);
}

/** The first `shape` elements of each axis. */
export function corner(x: Value, shape: Shape): Value {
  return sliceBox(
    x,
    shape.map(() => 0),
    shape,
  );
}

/** `count` elements of one axis. */
export function sliceAxis(x: Value, axis: number, start: number, count: number, step = 1): Value {
  const each = (value: number): number[] => x.shape.map(() => value);
  return sliceBox(x, each(0).with(axis, start), x.shape.with(axis, count), each(1).with(axis, step));
}

/** A negative count before or after an axis crops it. */
export function padBox(
  x: Value,
  before: readonly number[],
  after: readonly number[],
  value = 0,
  between: readonly number[] = x.shape.map(() => 0),
): Value {
  const added = (counts: readonly number[]): number[] => counts.map((count) => Math.max(0, count));
  const padded = [...before, ...after, ...between].some((count) => count > 0)
    ? emit1({ kind: "pad", before: added(before), after: added(after), between, value }, [x])
    : x;
  return sliceBox(
    padded,
    before.map((count) => Math.max(0, -count)),
    padded.shape.map((size, i) => size + Math.min(0, before[i]) + Math.min(0, after[i])),
  );
}

export function padAxis(
  x: Value,
  axis: number,
  before: number,
  after: number,
  value = 0,
  between = 0,
): Value {
  const only = (count: number): number[] => x.shape.map((_, i) => (i === axis ? count : 0));
  return padBox(x, only(before), only(after), value, only(between));
}

/** Adds zeros after the last element of each axis, or crops it. */
export function padEnds(x: Value, after: readonly number[]): Value {
  return padBox(
    x,
    after.map(() => 0),
    after,
  );
}

/** Moves elements `by` places up an axis, and fills the places that they leave. */
export function shiftAxis(x: Value, axis: number, by: number, fill: number): Value {
  return padAxis(x, axis, by, -by, fill);
}

export function filled(shape: Shape, value: number, dtype: DType): Value {
  const one = array(
    [value],
    shape.map(() => 1),
    dtype,
  );
  return stretch(emit1({ kind: "constant", value: one }, []), shape);
}

export function zerosFor({ shape, dtype }: TensorType): Value {
  return filled(shape, 0, dtype);
}
