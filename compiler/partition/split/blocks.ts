// Takes a stretch of places out of a graph, with its gradients and its update, as a graph of its own.
// What it reads from other blocks becomes an input, and what they read of it an output. The terms of a tied
// weight's gradient are the exception, since the whole graph sums each where it is made.
import { sameShape, type TensorType } from "../../../ir/base/shape.js";
import { BodyBuilder } from "../../../ir/graph/builder.js";
import {
  type Body,
  bodiesOf,
  type Graph,
  isOp,
  type Node,
  type OpOf,
  type Origin,
  type ValueId,
} from "../../../ir/graph/graph.js";
import { isView } from "../../../ir/graph/rewrite.js";
import { hashOf } from "../../mapped/memo.js";
import { Writer } from "../../passes/writer.js";
import { withoutStages } from "../placement.js";
import type { Roles } from "../roles.js";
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

function portOrigin({ origin }: Node, op: string): Origin {
  return { op, path: "", source: "", pass: origin.pass };
}

class Extraction {
  private readonly into = new BodyBuilder();
  private readonly own: ReadonlySet<Node>;
  private readonly body: Body;
  private readonly roles: Roles;
  private readonly renamed = new Map<ValueId, ValueId>();
  private readonly inputs: Record<string, TensorType> = {};
  private readonly outputs: Record<string, TensorType> = {};
  private readonly reads: Block["reads"][number][] = [];
  /** The trained states that it reads and another block updates. */
  private readonly tied = new Set<Node<OpOf<"state">>>();

  constructor(
    private readonly nodes: readonly Node[],
    { body, roles }: Places,
  ) {
    [this.own, this.body, this.roles] = [new Set(nodes), body, roles];
  }

  block(whole: Graph): Block {
    const { nodes, into, inputs, outputs, reads } = this;
    for (const node of nodes) this.add(node);
    const keys = new Set(
      into.nodes.flatMap(({ op }) => (op.kind === "state" || op.kind === "assign" ? op.key : [])),
    );
    const states = whole.states.filter(({ key }) => keys.has(key));
    const graph = { inputs, outputs, training: whole.training, states, body: withoutStages(into.finish()) };
    const members = nodes.filter((node) => !isPort(node));
    return { graph, structure: structureOf(graph.body), members, ports: nodes.filter(isPort), reads };
  }

  private add(node: Node): void {
    const { op, inputs, outputs, origin } = node;
    if (op.kind === "scatter" && origin.pass === "backward" && this.isForeign(inputs[0]))
      this.renamed.set(inputs[0], new Writer(this.into, node).full(this.body.types[inputs[0]], 0));
    this.fetch(inputs, node);
    if (op.kind === "input") this.receive(outputs[0], node);
    else if (op.kind === "output") this.send(inputs[0], node);
    else {
      this.copy(node, node);
      for (const id of outputs)
        if (op.kind !== "state" && this.escapes(id) && !this.updatesTiedWith(id, node)) this.send(id, node);
    }
  }

  private isForeign(id: ValueId): boolean {
    const producer = this.roles.producers[id];
    if (isView(producer.op)) return this.isForeign(producer.inputs[0]);
    return !this.own.has(producer) && !this.roles.free.has(producer);
  }

  private escapes(id: ValueId): boolean {
    return this.roles.consumers[id].some((user) =>
      isView(user.op) ? this.escapes(user.outputs[0]) : !this.own.has(user),
    );
  }

  /** Views and free nodes are copied as they are needed, so that their order is the same in every block. */
  private fetch(ids: readonly ValueId[], reader: Node): void {
    for (const wanted = ids.toReversed(); wanted.length; ) {
      const id = wanted[wanted.length - 1];
      const producer = this.roles.producers[id];
      const missing = producer.inputs.filter((each) => !this.renamed.has(each));
      if (this.renamed.has(id)) wanted.pop();
      else if (!this.roles.free.has(producer) && !isView(producer.op)) this.receive(id, producer);
      else if (missing.length) wanted.push(...missing.reverse());
      else this.copy(producer, reader);
    }
  }

  private copy(node: Node, reader: Node): void {
    const operands = node.inputs.map((id) => this.renamed.get(id) as ValueId);
    for (const [i, id] of this.into.copy(node, this.body, operands).entries())
      this.renamed.set(node.outputs[i], id);
    if (node.op.kind === "state" || node.op.kind === "constant") this.reads.push({ source: node, reader });
    if (!isOp(node, "state")) return;
    const assignment = this.roles.assignments.get(node.op.key);
    if (assignment && this.roles.late.has(assignment) && !this.own.has(assignment)) this.tied.add(node);
  }

  private receive(id: ValueId, producer: Node): void {
    const [name, type] = [`in${this.into.types.length}`, this.body.types[id]];
    this.inputs[name] = type;
    this.renamed.set(id, this.into.source({ kind: "input", name }, type, portOrigin(producer, "input")));
  }

  private send(id: ValueId, producer: Node): void {
    const name = `out${this.renamed.get(id)}`;
    if (name in this.outputs) return;
    this.outputs[name] = this.body.types[id];
    this.into.add(
      { kind: "output", name },
      [this.renamed.get(id) as ValueId],
      portOrigin(producer, "output"),
    );
  }

  /** If the value, or a view of it, is a term of a tied weight's gradient: sums it, and adds the sum to that weight. */
  private updatesTiedWith(id: ValueId, node: Node): boolean {
    const { types } = this.body;
    if (node.origin.pass !== "backward") return false;
    const state = [...this.tied].find(({ outputs }) => sameShape(types[outputs[0]].shape, types[id].shape));
    if (!state)
      return this.roles.consumers[id].some(
        (user) => isView(user.op) && this.updatesTiedWith(user.outputs[0], node),
      );
    this.tied.delete(state);
    this.fetch([id], node);
    const writer = new Writer(this.into, {
      ...node,
      origin: { op: "update", path: "", source: "", pass: "update" },
    });
    const [weight] = state.outputs;
    const total = writer.add(
      { kind: "accumulate", reduction: "sum", dtype: types[weight].dtype },
      this.renamed.get(id) as ValueId,
    );
    writer.add(
      { kind: "assign", key: state.op.key, every: "step" },
      writer.map("add", this.renamed.get(weight) as ValueId, total),
    );
    return true;
  }
}

/** Block i runs from place `starts[i]` up to the next. */
export function blocksOf(places: Places, starts: readonly number[], whole: Graph): Block[] {
  const members = starts.map((): Node[] => []);
  const blockAt = indexByPlace(starts, places.count);
  for (const node of places.body.nodes)
    if (!places.roles.free.has(node) && !isView(node.op)) members[blockAt[places.of(node)]].push(node);
  return members.map((own) => new Extraction(own, places).block(whole));
}

/** For each place, the index of the last of the ascending `starts` that is not after it. */
export function indexByPlace(starts: readonly number[], count: number): Int32Array {
  const indices = new Int32Array(count);
  for (const [index, start] of starts.entries()) indices.fill(index, start, starts[index + 1]);
  return indices;
}
