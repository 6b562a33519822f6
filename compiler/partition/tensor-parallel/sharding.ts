// How a tensor is dealt out over the IPUs of a group, and the ways in which each op can run on such shards.

import type { Combiner } from "../../../ir/base/scalar-ops.js";
import { product, type Shape, type TensorType } from "../../../ir/base/shape.js";
import type { Node, Op, OpKind, OpOf } from "../../../ir/graph/graph.js";
import { separableAxes } from "../../passes/slice-axes.js";

/**
 * Index i of `axis` belongs to rank `floor(i / grain) % count`. The usual grain gives each rank one stretch.
 * A third of that gives it the same heads of each of a fused query, key and value.
 */
export interface Sharding {
  readonly axis: number;
  readonly grain: number;
}

/** Undefined is the whole tensor, on every rank. */
export type Form = Sharding | undefined;

export function keyOf(form: Form): string {
  return form ? `${form.axis}/${form.grain}` : "whole";
}

export function shardShape(shape: Shape, form: Form, count: number): Shape {
  return form ? shape.with(form.axis, shape[form.axis] / count) : shape;
}

/** The forms in which a node takes its operands and gives its results. */
export interface Strategy {
  readonly inputs: readonly Form[];
  readonly output: Form;
  /** Set when each rank has only a term of the result, which has the whole shape. */
  readonly combine?: Combiner;
}

/** One loop of an op, as in an einsum: its axis in each operand that has it, and in the results unless it is reduced. */
interface Dimension {
  readonly inputs: readonly (number | undefined)[];
  readonly output?: number;
  readonly combine?: Combiner;
  /** A further condition on `grain × count`, besides dividing the axes. */
  readonly allows?: (period: number) => boolean;
}

type Rule<K extends OpKind> = (op: OpOf<K>, shapes: readonly Shape[], result: Shape) => Dimension[];

/** An op can be sharded along any axis that it can be sliced along. */
function separable(op: Op, shapes: readonly Shape[], result: Shape): Dimension[] {
  return separableAxes(op, shapes, result).map(({ inputs, output }) =>
    typeof output === "number" ? { inputs, output } : { inputs, combine: output },
  );
}

const elementwise = (_: unknown, shapes: readonly Shape[], result: Shape): Dimension[] =>
  result.map((_, axis) => ({ inputs: shapes.map(() => axis), output: axis }));
const none = (): Dimension[] => [];

const DIMENSIONS: { [K in OpKind]: Rule<K> } = {
  map: separable,
  mark: separable,
  reduce: separable,
  scan: separable,
  sort: separable,
  reverse: separable,
  windows: separable,
  pad: separable,
  transpose: separable,
  broadcast: separable,
  dot: separable,
  conv: separable,
  // Its second operand, if it has one, is the key for stochastic rounding.
  accumulate: (_, shapes, result) =>
    result.map((_, axis) => ({ inputs: shapes.map((_, slot) => (slot ? undefined : axis)), output: axis })),
  iota: elementwise,
  concat: elementwise,
  slice: ({ start, step }) =>
    start.map((first, axis) => ({
      inputs: [axis],
      output: axis,
      allows: (period) => step[axis] === 1 && first % period === 0,
    })),
  // A rank that lacks a row gives zero for it, or drops its update.
  gather: (op, shapes, result) => [
    ...separable(op, shapes, result),
    { inputs: [op.batchRank, undefined], combine: "add", allows: () => !op.rows },
  ],
  scatter: (op, shapes, result) => [
    ...separable(op, shapes, result),
    { inputs: [op.batchRank, undefined, undefined], output: op.batchRank },
  ],
  // A reshape has no loops: see `reshaped`.
  reshape: none,
  // The partitioner shards these itself.
  state: none,
  assign: none,
  call: none,
  loop: none,
  cond: none,
  // Every rank runs these on whole tensors.
  input: none,
  output: none,
  constant: none,
  replicaIndex: none,
  mapTo: none,
  collective: none,
  machine: none,
  host: none,
  vertex: none,
};

/** The same elements for each rank under another shape, if they still lie along one axis. */
function reshaped({ axis, grain }: Sharding, from: Shape, to: Shape, count: number): Form {
  const stretch = grain * product(from.slice(axis + 1));
  for (const [other, size] of to.entries()) {
    const inner = product(to.slice(other + 1));
    if (stretch % inner === 0 && size % ((stretch / inner) * count) === 0)
      return { axis: other, grain: stretch / inner };
  }
  return undefined;
}

/** The strategy in which one operand, or the result, has a sharding. Undefined if the node cannot run that way. */
export function strategyFor(
  { op, inputs, outputs }: Node,
  types: readonly TensorType[],
  count: number,
  slot: number | "output",
  sharding: Sharding,
): Strategy | undefined {
  const shapes = inputs.map((id) => types[id].shape);
  const { shape: result = [], dtype } = types[outputs[0]] ?? {};
  if ([...shapes, result].some((shape) => shape.includes(0))) return undefined;
  if (op.kind === "reshape") {
    const [input, output] =
      slot === "output"
        ? [reshaped(sharding, result, shapes[0], count), sharding]
        : [sharding, reshaped(sharding, shapes[0], result, count)];
    return input && output && { inputs: [input], output };
  }
  const { axis, grain } = sharding;
  const dimension = (DIMENSIONS[op.kind] as Rule<OpKind>)(op, shapes, result).find(
    (each) => (slot === "output" ? each.output : each.inputs[slot]) === axis,
  );
  if (!dimension || dimension.allows?.(grain * count) === false) return undefined;
  const { combine } = dimension;
  const formAt = (at: number | undefined): Form => (at === undefined ? undefined : { axis: at, grain });
  const forms = [...dimension.inputs, dimension.output].map(formAt);
  const divides = forms.every((form, i) => !form || (shapes[i] ?? result)[form.axis] % (grain * count) === 0);
  if (!divides || (combine === "add" && dtype === "bool")) return undefined;
  return { inputs: forms.slice(0, -1), output: forms.at(-1), combine };
}
