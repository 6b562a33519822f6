// Takes a stretch of places out of a graph, with its gradients and its update, as a graph of its own.
// What it reads from other blocks becomes an input, and what they read of it an output.
import type { TensorType } from "../../../ir/base/shape.js";
import { BodyBuilder } from "../../../ir/graph/builder.js";
import { type Body, bodiesOf, type Graph, isOp, type Node, type ValueId } from "../../../ir/graph/graph.js";
import { isView } from "../../../ir/graph/rewrite.js";
import { hashOf } from "../../mapped/memo.js";
import { Writer } from "../../passes/writer.js";
import { withoutStages } from "../placement.js";
import type { Places } from "./places.js";

export interface Block {
  readonly graph: Graph;
  /** Equal for blocks that differ only in their names and weights. */
  readonly structure: number;
  /** Its nodes in the whole graph, but for views, free nodes and ports. In blocks of one structure they correspond. */
  readonly members: readonly Node[];
  /** The inputs and outputs of the whole graph that lie in it. */
  readonly ports: readonly Node[];
  /** The states and constants that it reads, each with the first member to do so. */
  readonly reads: readonly { readonly source: Node; readonly reader: Node }[];
}

function isPort({ op }: Node): boolean {
  return op.kind === "input" || op.kind === "output";
}

function structureOf({ nodes, types }: Body): number {
  return hashOf(
    nodes.map(({ op, inputs, outputs, origin, hints }) =>
      hashOf([
        op.kind,
        "fn" in op && typeof op.fn === "string" ? op.fn : 0,
        origin.pass ?? 0,
        { ...hints, recompute: hints.recompute !== undefined, sideBySide: hints.sideBySide !== undefined },
        op.kind === "loop" ? (op.trips ?? 0) : 0,
        inputs,
        outputs.map((id) => types[id]),
        bodiesOf(op).map(structureOf),
      ]),
    ),
  );
}

function blockOf(members: readonly Node[], { body, roles }: Places, whole: Graph): Block {
  const into = new BodyBuilder();
  const own = new Set(members);
  const renamed = new Map<ValueId, ValueId>();
  const [inputs, outputs]: Record<string, TensorType>[] = [{}, {}];
  const reads: Block["reads"][number][] = [];
  const originOf = ({ origin }: Node, op: string): Node["origin"] => ({
    op,
    path: "",
    source: "",
    pass: origin.pass,
  });
  const receive = (id: ValueId, producer: Node): void => {
    const name = `in${into.types.length}`;
    inputs[name] = body.types[id];
    renamed.set(id, into.source({ kind: "input", name }, body.types[id], originOf(producer, "input")));
  };
  const send = (id: ValueId, producer: Node): void => {
    const name = `out${renamed.get(id)}`;
    if (name in outputs) return;
    outputs[name] = body.types[id];
    into.add({ kind: "output", name }, [renamed.get(id) as ValueId], originOf(producer, "output"));
  };
  const copy = (node: Node, reader: Node): void => {
    const operands = node.inputs.map((id) => renamed.get(id) as ValueId);
    for (const [i, id] of into.copy(node, body, operands).entries()) renamed.set(node.outputs[i], id);
    if (node.op.kind === "state" || node.op.kind === "constant") reads.push({ source: node, reader });
  };
  // Views and free nodes are copied as they are needed, so that their order is the same in every block.
  const fetchOperands = (reader: Node): void => {
    for (const wanted = reader.inputs.toReversed(); wanted.length; ) {
      const id = wanted[wanted.length - 1];
      const producer = roles.producers[id];
      const missing = producer.inputs.filter((each) => !renamed.has(each));
      if (renamed.has(id)) wanted.pop();
      else if (!roles.free.has(producer) && !isView(producer.op)) receive(id, producer);
      else if (missing.length) wanted.push(...missing.reverse());
      else copy(producer, reader);
    }
  };
  const isForeign = (id: ValueId): boolean => {
    const producer = roles.producers[id];
    return isView(producer.op)
      ? isForeign(producer.inputs[0])
      : !own.has(producer) && !roles.free.has(producer);
  };
  const escapes = (id: ValueId): boolean =>
    roles.consumers[id].some((user) => (isView(user.op) ? user.outputs.some(escapes) : !own.has(user)));
  for (const node of members) {
    // A tied table's gradient is scattered into the head's term of it, which the whole graph sums apart.
    const [table] = node.inputs;
    if (isOp(node, "scatter") && node.origin.pass === "backward" && !renamed.has(table) && isForeign(table))
      renamed.set(table, new Writer(into, node).full(body.types[table], 0));
    fetchOperands(node);
    if (node.op.kind === "input") receive(node.outputs[0], node);
    else if (node.op.kind === "output") send(node.inputs[0], node);
    else {
      copy(node, node);
      for (const id of node.op.kind === "state" ? [] : node.outputs.filter(escapes)) send(id, node);
    }
  }
  const keys = new Set(
    into.nodes.flatMap(({ op }) => (op.kind === "state" || op.kind === "assign" ? op.key : [])),
  );
  const states = whole.states.filter(({ key }) => keys.has(key));
  const graph = { inputs, outputs, training: whole.training, states, body: withoutStages(into.finish()) };
  const [ports, rest] = [members.filter(isPort), members.filter((node) => !isPort(node))];
  return { graph, structure: structureOf(graph.body), members: rest, ports, reads };
}

/** Block i runs from place `starts[i]` up to the next. */
export function blocksOf(places: Places, starts: readonly number[], whole: Graph): Block[] {
  const members = starts.map((): Node[] => []);
  const blockAt = indexByPlace(starts, places.count);
  for (const node of places.body.nodes)
    if (!places.roles.free.has(node) && !isView(node.op)) members[blockAt[places.of(node)]].push(node);
  return members.map((own) => blockOf(own, places, whole));
}

/** For each place, the index of the last of the ascending `starts` that is not after it. */
export function indexByPlace(starts: readonly number[], count: number): Int32Array {
  const indices = new Int32Array(count);
  for (const [index, start] of starts.entries()) indices.fill(index, start, starts[index + 1]);
  return indices;
}
