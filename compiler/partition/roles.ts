// Sorts the nodes of a micro batch by when they have to run.
import { consumersOf, producersOf } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type OpKind, type ValueId } from "../../ir/graph/graph.js";
import { VIEWS } from "../../ir/graph/rewrite.js";

const CHEAP: ReadonlySet<OpKind> = new Set<OpKind>([
  "constant",
  "iota",
  "replicaIndex",
  "map",
  "reduce",
  "scan",
  "gather",
  "mark",
  ...VIEWS,
]);

export function isTransfer({ op }: Node): boolean {
  return op.kind === "machine" && op.action === "transfer";
}

export class Roles {
  readonly producers: Node[];
  readonly consumers: Node[][];
  /** Cheap, and the same for every micro batch of a step, so they are repeated wherever they are needed. */
  readonly free = new Set<Node>();
  /** They run once in a step, after its last micro batch. */
  readonly late = new Set<Node>();
  /** The assignment to each state that has one. */
  readonly assignments = new Map<string, Node>();

  constructor(body: Body) {
    const { nodes } = body;
    this.producers = producersOf(body);
    this.consumers = consumersOf(body);
    const changing = new Set<string>();
    for (const node of nodes) {
      if (!isOp(node, "assign")) continue;
      this.assignments.set(node.op.key, node);
      if (node.op.every === "microBatch") changing.add(node.op.key);
    }
    for (const node of nodes) {
      const { op } = node;
      const operands = this.operandsOf(node);
      const cheap = op.kind === "state" ? !changing.has(op.key) : CHEAP.has(op.kind) || isTransfer(node);
      if (cheap && operands.every((operand) => this.free.has(operand))) this.free.add(node);
      else if (
        (op.kind === "assign" && op.every === "step") ||
        operands.some((operand) => this.late.has(operand) || isOp(operand, "accumulate"))
      )
        this.late.add(node);
    }
    // Work of the update that only late nodes read is late too, such as the random bits that round a new weight.
    for (const node of nodes.toReversed()) {
      const waits = node.origin.pass === "update" && node.inputs.length > 0 && node.outputs.length > 0;
      const mayWait = waits && !this.free.has(node) && !isOp(node, "accumulate");
      if (mayWait && this.usersOf(node).every((user) => this.late.has(user))) this.late.add(node);
    }
  }

  /** The assignment to the state that `node` reads, if it reads one that has one. */
  assignmentOf(node: Node): Node | undefined {
    return isOp(node, "state") ? this.assignments.get(node.op.key) : undefined;
  }

  operandsOf({ inputs }: Node): Node[] {
    return inputs.map((id) => this.producers[id]);
  }

  usersOf({ outputs }: Node): readonly Node[] {
    return outputs.length === 1
      ? this.consumers[outputs[0]]
      : outputs.flatMap((id: ValueId) => this.consumers[id]);
  }
}
