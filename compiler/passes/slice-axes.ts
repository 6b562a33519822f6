// The ways in which each op can be done in slices: which axis of each operand is cut, and what becomes of the slices' results.
import type { Combiner } from "../../ir/base/scalar-ops.js";
import { range, type Shape } from "../../ir/base/shape.js";
import type { Body, Node, Op, OpKind, OpOf } from "../../ir/graph/graph.js";
import { freeAxes } from "../../ir/graph/infer.js";
import { reshapeGroups } from "../layout/order.js";

export interface SliceAxes {
  /** For each operand. Undefined where every slice takes all of it. */
  readonly inputs: readonly (number | undefined)[];
  /** The axis along which the slices' results follow one another, or how they are combined. */
  readonly output: number | Combiner;
}

type Rule<K extends OpKind> = (op: OpOf<K>, inputs: readonly Shape[], output: Shape) => SliceAxes[];

/** The same axis of every operand and of the result, for each axis that the op leaves alone. */
function alike(inputs: readonly Shape[], isLeftAlone: (axis: number) => boolean = () => true): SliceAxes[] {
  return range(inputs[0].length)
    .filter(isLeftAlone)
    .map((axis) => ({ inputs: inputs.map(() => axis), output: axis }));
}

const whole = (): SliceAxes[] => [];

const RULES: { readonly [K in OpKind]: Rule<K> } = {
  map: (_, inputs) => alike(inputs),
  mark: (_, inputs) => alike(inputs),
  reduce: ({ axes, fn }, [shape]) =>
    shape.map((_, axis) => ({
      inputs: [axis],
      output: axes.includes(axis) ? fn : axis - axes.filter((reduced) => reduced < axis).length,
    })),
  scan: (op, inputs) => alike(inputs, (axis) => axis !== op.axis),
  sort: (_, inputs) => alike(inputs, (axis) => axis < inputs[0].length - 1),
  dot(op, [left, right]) {
    const [rows, columns] = [freeAxes(op, 0, left.length), freeAxes(op, 1, right.length)];
    const kept = [
      ...op.batch,
      ...rows.map((axis) => [axis, undefined]),
      ...columns.map((axis) => [undefined, axis]),
    ];
    return [
      ...kept.map((inputs, output) => ({ inputs, output })),
      ...op.contract.map((inputs) => ({ inputs, output: "add" as const })),
    ];
  },
  conv: () => [
    { inputs: [0, undefined], output: 0 },
    { inputs: [1, 0], output: 1 },
    { inputs: [undefined, 1], output: 2 },
    { inputs: [2, 2], output: "add" },
  ],
  windows: ({ size }, inputs) => alike(inputs, (axis) => axis < inputs[0].length - size.length),
  gather: ({ batchRank, rows }, [table, indices]) => [
    ...range(rows ? 0 : indices.length).map((axis) => ({
      inputs: [axis < batchRank ? axis : undefined, axis],
      output: axis,
    })),
    ...range(table.length - batchRank - 1).map((i) => ({
      inputs: [batchRank + 1 + i, undefined],
      output: indices.length + i,
    })),
  ],
  scatter: ({ batchRank }, [table, indices]) => [
    ...range(batchRank).map((axis) => ({ inputs: [axis, axis, axis], output: axis })),
    ...range(table.length - batchRank - 1).map((i) => ({
      inputs: [batchRank + 1 + i, undefined, indices.length + i],
      output: batchRank + 1 + i,
    })),
  ],
  reshape: (_, [from], to) =>
    reshapeGroups(from, to).map((group) => ({ inputs: [group.from[0]], output: group.to[0] })),
  transpose: ({ order }) => order.map((axis, output) => ({ inputs: [axis], output })),
  slice: (_, inputs, shape) => alike(inputs, (axis) => shape[axis] === inputs[0][axis]),
  pad: (_, inputs, shape) => alike(inputs, (axis) => shape[axis] === inputs[0][axis]),
  concat: (op, inputs) => alike(inputs, (axis) => axis !== op.axis),
  reverse: ({ axes }, inputs) => alike(inputs, (axis) => !axes.includes(axis)),
  broadcast: (_, [from], to) =>
    to.map((size, axis) => ({ inputs: [from[axis] === size ? axis : undefined], output: axis })),
  // These are placed by their user, have effects or bodies, or have no operand to slice.
  mapTo: whole,
  vertex: whole,
  input: whole,
  output: whole,
  state: whole,
  assign: whole,
  accumulate: whole,
  constant: whole,
  iota: whole,
  replicaIndex: whole,
  call: whole,
  loop: whole,
  cond: whole,
  collective: whole,
  machine: whole,
  host: whole,
};

/** Tensor parallelism cuts an op along the same axes. */
export function separableAxes(op: Op, inputs: readonly Shape[], output: Shape): SliceAxes[] {
  return (RULES[op.kind] as Rule<OpKind>)(op, inputs, output);
}

export function sliceAxesOf({ op, inputs, outputs, hints }: Node, { types }: Body): SliceAxes[] {
  // A user's plan is for the whole product.
  if (hints.split || hints.serialSplit || hints.sideBySide !== undefined) return [];
  return separableAxes(
    op,
    inputs.map((id) => types[id].shape),
    types[outputs[0]]?.shape,
  );
}
