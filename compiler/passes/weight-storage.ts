// The `weightStorage` option: each frozen matrix that a product or a lookup uses becomes two states, its
// codes and its scales, and is expanded wherever it is read.
//
//   dot(x, state "w")        becomes   dot(x, expand(state "w.int4", state "w.scales"))
//   gather(state "w", ids)   becomes   expand(gather(state "w.int4", ids), gather(state "w.scales", ids))
//
// It changes the graph's states, so it runs before all else, and a saved or exported program holds only the codes.
import type { HostArray } from "../../ir/base/array.js";
import { isFloat } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { ceilDiv, product, range, roundUp, sum, type TensorType } from "../../ir/base/shape.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { assignedKeys } from "../../ir/graph/dataflow.js";
import { entryBodies, perEntry } from "../../ir/graph/entry-points.js";
import {
  type Body,
  bodiesOf,
  type Graph,
  isOp,
  type Node,
  type State,
  type ValueId,
} from "../../ir/graph/graph.js";
import { expand, NIBBLE_ZERO, type Quantised, rowsOf } from "../../ir/graph/quantised.js";
import { retracers } from "../../ir/graph/retrace.js";
import { ownOperands, prune } from "../../ir/graph/rewrite.js";
import { DerivedCell } from "../../ir/graph/state.js";
import { type CompileOptions, resolveOptions } from "../../ir/program/options.js";
import { type Grouping, groupingOf, quantiseMatrix, storedTypes } from "./quantise-matrix.js";
import { Writer } from "./writer.js";

const BITS = { int8: 8, int4: 4 } as const;

/** The weights that are floats at one time: this share of an IPU's, or this many for each tile if that is more. */
const EXPANDED = { share: 1 / 16, onEachTile: 2048 } as const;
/** Each slice has code of its own. */
const MOST_SLICES = 16;
/** The matrix unit's grain. */
const SLICE_MULTIPLE = 16;

interface Stored {
  readonly grouping: Grouping;
  readonly codes: State;
  readonly scales: State;
}

const isLookup = (node: Node, table: ValueId): boolean =>
  isOp(node, "gather") && node.op.batchRank === 0 && node.inputs[0] === table;

/** The axis of a matrix that its groups should run along: a table's columns, or what a product sums over. */
function groupAxis(body: Body, id: ValueId): number | undefined {
  const axisFor = (node: Node): number | undefined => {
    const { op, inputs, outputs } = node;
    const at = inputs.indexOf(id);
    if (op.kind === "dot") return op.contract[0]?.[at];
    if (isLookup(node, id)) return 1;
    if (op.kind === "mark" || (op.kind === "map" && op.fn === "cast")) return groupAxis(body, outputs[0]);
    if (op.kind === "transpose") return op.order[groupAxis(body, outputs[0]) ?? -1];
    return bodiesOf(op).flatMap((inner) => groupAxis(inner, inner.params[at - ownOperands(op)]) ?? [])[0];
  };
  return body.nodes.flatMap((node) => (node.inputs.includes(id) ? (axisFor(node) ?? []) : []))[0];
}

function storedAs({ key, cell, role }: State, grouping: Grouping): Stored {
  const made = new WeakMap<HostArray, ReturnType<typeof quantiseMatrix>>();
  const part = (name: "codes" | "scales", suffix: string): State => ({
    key: `${key}.${suffix}`,
    type: storedTypes(grouping)[name],
    role,
    cell: new DerivedCell(cell, key, (matrix) => {
      const parts = made.get(matrix) ?? quantiseMatrix(key, matrix, grouping);
      made.set(matrix, parts);
      return parts[name];
    }),
  });
  return { grouping, codes: part("codes", `int${grouping.bits}`), scales: part("scales", "scales") };
}

function chooseStates(graph: Graph, bits: 4 | 8): Map<string, Stored> {
  const bodies = entryBodies(graph);
  const assigned = new Set(bodies.flatMap((body) => [...assignedKeys(body)]));
  const isMatrix = ({ dtype, shape }: TensorType): boolean =>
    isFloat(dtype) && shape.length === 2 && shape.every((size) => size > 1);
  const frozen = graph.states.filter(
    ({ key, role, groups, type }) => role === "parameter" && !groups && !assigned.has(key) && isMatrix(type),
  );
  const candidates = new Map(frozen.map((state) => [state.key, state]));
  const chosen = new Map<string, Stored>();
  for (const body of bodies)
    for (const { op, outputs } of body.nodes) {
      const state = op.kind === "state" && !chosen.has(op.key) ? candidates.get(op.key) : undefined;
      const axis = state && groupAxis(body, outputs[0]);
      if (state && axis !== undefined)
        chosen.set(state.key, storedAs(state, groupingOf(state.type.shape, axis, bits)));
    }
  return chosen;
}

/** A matrix of `type` whose groups run along `axis`. */
interface Matrix extends Quantised<ValueId> {
  readonly axis: number;
  readonly type: TensorType;
}

/** Rewrites one main body. */
class Expansion {
  private readonly into = new BodyBuilder();
  private readonly renamed: ValueId[] = [];
  private readonly matrices = new Map<ValueId, Matrix>();

  /** A product expands at most about `mostExpanded` weights at a time, on each of the `ranks` IPUs that share it. */
  constructor(
    private readonly body: Body,
    private readonly chosen: ReadonlyMap<string, Stored>,
    private readonly mostExpanded: number,
    private readonly ranks: number,
  ) {}

  run(): Body {
    for (const node of this.body.nodes) {
      const matrix = this.matrixFrom(node);
      if (matrix) this.matrices.set(node.outputs[0], matrix);
      else for (const [i, id] of this.resultsOf(node).entries()) this.renamed[node.outputs[i]] = id;
    }
    return prune(this.into.finish());
  }

  private matrixFrom(node: Node): Matrix | undefined {
    const { op, inputs, outputs } = node;
    const [operand, type] = [this.matrices.get(inputs[0]), this.body.types[outputs[0]]];
    if (operand && op.kind === "transpose") return { ...operand, axis: op.order.indexOf(operand.axis), type };
    const stored = op.kind === "state" && this.chosen.get(op.key);
    if (!stored) return undefined;
    const { bits, axis } = stored.grouping;
    const [codes, scales] = [stored.codes, stored.scales].map((state) =>
      new Writer(this.into, node).read(state.key, state.type),
    );
    return { bits, codes, scales, zero: bits === 4 ? NIBBLE_ZERO : 0, axis, type };
  }

  private resultsOf(node: Node): readonly ValueId[] {
    const { into, body } = this;
    const matrices = node.inputs.map((id) => this.matrices.get(id));
    const operand = (at: number): ValueId =>
      matrices[at] ? this.expanded(matrices[at], node) : this.renamed[node.inputs[at]];
    const [table] = matrices;
    if (table?.axis === 1 && isLookup(node, node.inputs[0]))
      return [
        this.expanded(
          { ...table, ...rowsOf(table, (tensor) => into.copy(node, body, [tensor, operand(1)])[0]) },
          node,
        ),
      ];
    const side = matrices.findIndex(Boolean);
    const weights = matrices[side];
    if (
      weights &&
      isOp(node, "dot") &&
      !node.op.batch.length &&
      `${node.op.contract.map((pair) => pair[side])}` === `${weights.axis}`
    )
      return [this.productInSlices(node, weights, side, operand(1 - side))];
    return into.copy(
      node,
      body,
      node.inputs.map((_, at) => operand(at)),
    );
  }

  /** Each slice of the weights gives a slice of the result, so only one is ever in memory as floats. */
  private productInSlices(node: Node, weights: Matrix, side: number, other: ValueId): ValueId {
    const { shape } = weights.type;
    const rows = shape[1 - weights.axis];
    const count =
      node.hints.split || node.hints.serialSplit
        ? 1
        : Math.min(MOST_SLICES, ceilDiv(product(shape), this.mostExpanded * this.ranks));
    const length = roundUp(ceilDiv(rows, count), SLICE_MULTIPLE * this.ranks);
    const w = new Writer(this.into, node);
    const parts = range(ceilDiv(rows, length)).map((i) => {
      const slice = rowsOf(weights, (tensor) =>
        sliceOf(w, tensor, 0, i * length, Math.min(length, rows - i * length)),
      );
      const operands = [other].toSpliced(side, 0, this.expanded({ ...weights, ...slice }, node));
      return this.into.copy(node, this.body, operands)[0];
    });
    const axis = side === 0 ? 0 : this.into.types[parts[0]].shape.length - 1;
    return parts.length === 1 ? parts[0] : w.add({ kind: "concat", axis }, ...parts);
  }

  private expanded(matrix: Matrix, user: Node): ValueId {
    const { axis, type } = matrix;
    const { stage, ipu, recompute } = user.hints;
    const w = new Writer(this.into, {
      origin: { ...user.origin, op: "dequantise" },
      hints: { stage, ipu, recompute },
    });
    const padded = expand(w.addNode, (id) => this.into.types[id], matrix, type.dtype);
    const rows = sliceOf(w, padded, -1, 0, type.shape[axis]);
    return axis === 1 ? rows : w.add({ kind: "transpose", order: [1, 0] }, rows);
  }
}

function sliceOf(w: Writer, x: ValueId, axis: number, start: number, length: number): ValueId {
  const { shape } = w.into.types[x];
  if (shape.at(axis) === length) return x;
  return w.slice(x, shape.map(() => 0).with(axis, start), shape.with(axis, length));
}

/** A graph that has been through this pass, as that of a saved program has, comes out unchanged. */
export function withWeightStorage<G extends Graph>(graph: G, options: CompileOptions): G {
  const { weightStorage } = options;
  if (!weightStorage) return graph;
  const earlier = Object.keys(BITS).find((name) =>
    graph.states.some(({ key, type }) => key.endsWith(`.${name}`) && !isFloat(type.dtype)),
  );
  if (earlier && earlier !== weightStorage)
    throw badInput(
      `option "weightStorage" is "${weightStorage}", but the weights were saved as ${earlier}; compile the original model`,
    );
  const chosen = weightStorage === "float" ? undefined : chooseStates(graph, BITS[weightStorage]);
  if (!chosen?.size) return graph;
  const { tiles, ipus, tensorParallel } = resolveOptions(graph, options);
  const weights = sum(
    [...chosen.values()].map(({ grouping: { rows, groups, size } }) => rows * groups * size),
  );
  const mostExpanded = Math.max(tiles * EXPANDED.onEachTile, (EXPANDED.share * weights) / ipus);
  const body = perEntry(graph, graph.body, (main) =>
    new Expansion(main, chosen, mostExpanded, tensorParallel).run(),
  );
  const retrace = retracers.get(graph.body);
  if (retrace) retracers.set(body, (inputs) => withWeightStorage(retrace(inputs), options));
  const states = graph.states.flatMap((state) => {
    const stored = chosen.get(state.key);
    return stored ? [stored.codes, stored.scales] : [state];
  });
  return { ...graph, states, body };
}
