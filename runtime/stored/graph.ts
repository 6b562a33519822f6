// The stored form of a graph, which every later release must go on reading.
//
// STORED_OPS spells out each op's fields, so tsc stops here when an op changes. A new op or an
// optional field needs only its entry. A change of name or meaning needs a new version in
// container.ts, and code here that reads the old form.

import type { HostArray } from "../../ir/base/array.js";
import { isRecord } from "../../ir/base/checks.js";
import { invariant, unsupported } from "../../ir/base/errors.js";
import { oddNumber } from "../../ir/base/exact-json.js";
import { mapRecord } from "../../ir/base/records.js";
import type { TensorType } from "../../ir/base/shape.js";
import { plainType } from "../../ir/base/shape.js";
import type {
  Body,
  Graph,
  Hints,
  HostFunction,
  Op,
  OpKind,
  OpOf,
  Origin,
  State,
} from "../../ir/graph/graph.js";
import type { StateCell } from "../../ir/graph/state.js";
import { type Blocks, restoreArray, type StoredArray, storeArray, Table } from "./table.js";

type Form = "json" | "array" | "body" | "function";

const STORED_OPS: { readonly [K in OpKind]: Record<Exclude<keyof OpOf<K>, "kind">, Form> } = {
  input: { name: "json" },
  output: { name: "json", mode: "json" },
  state: { key: "json", part: "json" },
  assign: { key: "json", every: "json" },
  accumulate: { reduction: "json", dtype: "json", groups: "json" },
  constant: { value: "array" },
  iota: { shape: "json", axis: "json" },
  replicaIndex: {},
  map: { fn: "json", to: "json", draw: "json" },
  reduce: { fn: "json", axes: "json" },
  scan: { fn: "json", axis: "json" },
  sort: { descending: "json", keep: "json" },
  dot: { batch: "json", contract: "json" },
  conv: { strides: "json", dilation: "json" },
  windows: { size: "json", strides: "json", dilation: "json" },
  gather: { batchRank: "json", rows: "json", inRange: "json" },
  scatter: { batchRank: "json", fn: "json" },
  reshape: { shape: "json" },
  transpose: { order: "json" },
  slice: { start: "json", step: "json", shape: "json" },
  concat: { axis: "json" },
  pad: { before: "json", after: "json", between: "json", value: "json" },
  broadcast: { shape: "json" },
  reverse: { axes: "json" },
  mark: { mark: "json", range: "json" },
  mapTo: { mapping: "json" },
  call: { body: "body" },
  loop: { body: "body", trips: "json", slices: "json" },
  cond: { ifTrue: "body", ifFalse: "body" },
  collective: { fn: "json", groups: "json" },
  machine: { action: "json" },
  host: { fn: "function", results: "json" },
  vertex: { type: "json", tiles: "json", fields: "json", results: "json" },
};

type StoredOp = { readonly kind: OpKind } & Record<string, unknown>;

interface StoredBody extends Omit<Body, "nodes"> {
  readonly nodes: readonly {
    readonly op: StoredOp;
    readonly inputs: readonly number[];
    readonly outputs: readonly number[];
    readonly origin: Origin;
    readonly hints: Hints;
  }[];
}

export interface StoredGraph {
  readonly training: boolean;
  readonly entryPoints?: readonly string[];
  readonly inputs: readonly [string, TensorType][];
  readonly outputs: readonly [string, TensorType][];
  readonly frozenInputs: readonly [string, StoredArray][];
  readonly states: readonly Omit<State, "cell">[];
  /** Code is not stored: a function that does more than print or assert is found again by its name. */
  readonly functions: readonly Omit<HostFunction, "run">[];
  /** Inner bodies first, and the main one last. */
  readonly bodies: readonly StoredBody[];
}

function mapMembers(value: object, change: (item: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(change);
  return mapRecord(value as Record<string, unknown>, (item) => change(item));
}

/** NaN, the infinities and -0 are written as { "number": "NaN" }. */
function toJson(value: unknown): unknown {
  const odd = oddNumber(value);
  if (odd) return { number: odd };
  return typeof value === "object" && value !== null ? mapMembers(value, toJson) : value;
}

function fromJson(value: unknown): unknown {
  if (isRecord(value) && typeof value.number === "string") return Number(value.number);
  return typeof value === "object" && value !== null ? mapMembers(value, fromJson) : value;
}

function convertOp(op: StoredOp, convert: Record<Form, (value: never) => unknown>): StoredOp {
  const { kind, ...fields } = op;
  const forms: Record<string, Form | undefined> | undefined = STORED_OPS[kind];
  const converted = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => {
      const form = forms?.[name];
      if (!form)
        throw unsupported(`the op "${kind}" with "${name}" is from a later release; upgrade tilewright`);
      return [name, convert[form](value as never)];
    });
  return { kind, ...Object.fromEntries(converted) };
}

/** Also gives the host functions, in the order of `stored.functions`. It reads no weights. */
export function storeGraph(graph: Graph, blocks: Blocks): { stored: StoredGraph; functions: HostFunction[] } {
  const functions = new Table((fn: HostFunction) => fn);
  const bodies: Table<Body, StoredBody> = new Table(({ types, params, nodes, results }) => ({
    types: types.map(plainType),
    params,
    results,
    nodes: nodes.map(({ op, inputs, outputs, origin, hints }) => ({
      op: convertOp(op as StoredOp, {
        json: toJson,
        array: (array: HostArray) => storeArray(array, blocks),
        body: (body: Body) => bodies.indexOf(body),
        function: (fn: HostFunction) => functions.indexOf(fn),
      }),
      inputs,
      outputs,
      origin,
      hints,
    })),
  }));
  bodies.indexOf(graph.body);
  const typesOf = (types: Graph["inputs"]): [string, TensorType][] =>
    Object.entries(types).map(([name, type]) => [name, plainType(type)]);
  const stored: StoredGraph = {
    training: graph.training,
    entryPoints: graph.entryPoints,
    inputs: typesOf(graph.inputs),
    outputs: typesOf(graph.outputs),
    frozenInputs: Object.entries(graph.frozenInputs ?? {}).map(([name, value]) => [
      name,
      storeArray(value, blocks),
    ]),
    states: graph.states.map(({ key, type, role, groups }) => ({ key, type: plainType(type), role, groups })),
    functions: functions.rows.map(({ name, print, assertion }) => ({
      name,
      assertion,
      print: toJson(print) as HostFunction["print"],
    })),
    bodies: bodies.rows,
  };
  return { stored, functions: functions.rows };
}

/** `cells` go with `stored.states`, and `codeOf` gives the code of a host function. */
export function restoreGraph(
  stored: StoredGraph,
  blocks: readonly Uint8Array[],
  cells: readonly StateCell[],
  codeOf: (name: string) => HostFunction["run"],
): { graph: Graph; functions: HostFunction[] } {
  const functions = stored.functions.map(({ name, print, assertion }): HostFunction => {
    if (print) return { name, print: fromJson(print) as HostFunction["print"] };
    return assertion === undefined ? { name, run: codeOf(name) } : { name, assertion };
  });
  const bodies: Body[] = [];
  const restoreOp = (op: StoredOp): Op =>
    convertOp(op, {
      json: fromJson,
      array: (array: StoredArray) => restoreArray(array, blocks),
      body: (index: number) => bodies[index],
      function: (index: number) => functions[index],
    }) as Op;
  for (const body of stored.bodies)
    bodies.push({ ...body, nodes: body.nodes.map((node) => ({ ...node, op: restoreOp(node.op) })) });
  const body = bodies.at(-1);
  invariant(body, "a stored graph has a body");
  const graph: Graph = {
    training: stored.training,
    ...(stored.entryPoints && { entryPoints: stored.entryPoints }),
    inputs: Object.fromEntries(stored.inputs),
    outputs: Object.fromEntries(stored.outputs),
    frozenInputs: Object.fromEntries(
      stored.frozenInputs.map(([name, value]) => [name, restoreArray(value, blocks)]),
    ),
    states: stored.states.map((state, i) => ({ ...state, cell: cells[i] })),
    body,
  };
  return { graph, functions };
}
