// Lets a split see into loops, which may hold most of a model: each is written out for one trip, and
// the stages that its nodes get there go back into its body.
import { BodyBuilder } from "../../../ir/graph/builder.js";
import { type Body, isOp, type Node, type ValueId } from "../../../ir/graph/graph.js";

export class Unrolled {
  readonly body: Body;
  /** How often each node of `body` runs for one run of the original. */
  readonly trips = new Map<Node, number>();
  /** For each loop, the copies of its nodes. */
  private readonly insides = new Map<Node, Node[]>();
  private readonly copies = new Map<Node, Node>();

  /** Only sharded execution can go round several stages, and a gradient's loop could not follow its forward loop's cuts. */
  constructor(
    private readonly original: Body,
    opensLoops: boolean,
  ) {
    const into = new BodyBuilder();
    const copy = (node: Node, from: Body, renamed: ValueId[], trips: number): Node => {
      into.copyRenaming(node, from, renamed);
      const added = into.nodes[into.nodes.length - 1];
      this.trips.set(added, trips);
      return added;
    };
    const outer: ValueId[] = [];
    for (const node of original.nodes) {
      if (!opensLoops || !isOp(node, "loop") || !node.op.body.nodes.length) {
        this.copies.set(node, copy(node, original, outer, 1));
        continue;
      }
      const { body, trips = 1 } = node.op;
      const inner: ValueId[] = [];
      for (const [i, id] of body.params.entries()) inner[id] = outer[node.inputs[i]];
      this.insides.set(
        node,
        body.nodes.map((each) => copy(each, body, inner, trips)),
      );
      for (const [i, id] of node.outputs.entries()) outer[id] = inner[body.results[i]];
    }
    this.body = into.finish();
  }

  /** For each loop that was written out, the nodes of `body` that came from it. */
  loops(): Iterable<readonly Node[]> {
    return this.insides.values();
  }

  /** The original with stages inside its loops, and the stage of each of its own nodes. A loop's is its first. */
  rolledUp(stageOf: (node: Node) => number, ipuOf: (stage: number) => number): [Body, Map<Node, number>] {
    const stages = new Map<Node, number>();
    const nodes = this.original.nodes.map((node): Node => {
      const copies = this.insides.get(node);
      if (!copies || !isOp(node, "loop")) {
        stages.set(node, stageOf(this.copies.get(node) as Node));
        return node;
      }
      const inside = node.op.body.nodes.map((each, i) => {
        const stage = stageOf(copies[i]);
        return { ...each, hints: { ...each.hints, stage, ipu: ipuOf(stage) } };
      });
      const loop = { ...node, op: { ...node.op, body: { ...node.op.body, nodes: inside } } };
      stages.set(
        loop,
        inside.reduce((first, { hints }) => Math.min(first, hints.stage), Infinity),
      );
      return loop;
    });
    return [{ ...this.original, nodes }, stages];
  }
}
