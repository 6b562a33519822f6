// Gives every node a stage, from the stages of some. The rest follow their data.
import { product, sum } from "../../ir/base/shape.js";
import { type Body, isOp, type Node } from "../../ir/graph/graph.js";
import type { Roles } from "./roles.js";

type Maybe = number | undefined;

function extreme(pick: (a: number, b: number) => number): (stages: readonly Maybe[]) => Maybe {
  return (stages) =>
    stages.reduce((a, b) => (a === undefined || b === undefined ? (a ?? b) : pick(a, b)), undefined);
}
const least = extreme(Math.min);
const most = extreme(Math.max);

class Propagation {
  /** For a free node: the first stage that needs it. */
  readonly stages = new Map<Node, Maybe>();
  private readonly forward: Node[] = [];
  private readonly backward = new Set<Node>();
  /** The nodes that depend on an input. */
  private readonly fed = new Set<Node>();

  constructor(
    private readonly body: Body,
    private readonly roles: Roles,
    private readonly given: (node: Node) => Maybe,
  ) {
    for (const node of body.nodes) {
      if (isOp(node, "input") || roles.operandsOf(node).some((each) => this.fed.has(each)))
        this.fed.add(node);
      if (roles.free.has(node) || roles.late.has(node) || node.origin.pass === "recompute") continue;
      const returns = node.origin.pass === "backward" && node.inputs.length > 0;
      if (
        returns ||
        isOp(node, "accumulate") ||
        roles.operandsOf(node).some((each) => this.backward.has(each))
      )
        this.backward.add(node);
      else this.forward.push(node);
    }
    this.goForward();
    this.pullSources();
    this.keepCountersTogether();
    const updated = this.updatedAt();
    this.goBackward(updated);
    this.placeUpdates(updated);
    for (const node of body.nodes.toReversed())
      this.stages.set(node, this.stages.get(node) ?? least(this.of(roles.usersOf(node))) ?? 0);
    this.placeStates();
  }

  private of(nodes: readonly Node[]): Maybe[] {
    return nodes.map((node) => this.stages.get(node));
  }

  private sizeOf({ outputs }: Node): number {
    return sum(outputs.map((id) => product(this.body.types[id].shape)));
  }

  /** Sources and sinks go with their neighbours, whatever scope they were written in. */
  private requestedStage(node: Node): Maybe {
    const isSink = isOp(node, "output") || isOp(node, "assign") || isOp(node, "accumulate");
    return isSink || isOp(node, "input") || isOp(node, "state") ? undefined : this.given(node);
  }

  /** A node stays with its latest operand or, if it has only inputs, with the code before it. */
  private goForward(): void {
    let current = 0;
    for (const node of this.forward) {
      if (isOp(node, "input") || isOp(node, "state")) continue;
      current = this.requestedStage(node) ?? current;
      this.stages.set(
        node,
        this.requestedStage(node) ?? most(this.of(this.roles.operandsOf(node))) ?? current,
      );
    }
  }

  private pullSources(): void {
    const { roles, stages } = this;
    const forward = new Set(this.forward);
    for (const node of this.body.nodes.toReversed()) {
      if (!roles.free.has(node) && (!forward.has(node) || this.requestedStage(node) !== undefined)) continue;
      const needed = least(this.of(roles.usersOf(node)));
      // What grows out of a counter, as a dropout mask does out of its key, is made where it is needed.
      const grows =
        !this.fed.has(node) && roles.operandsOf(node).every((each) => this.sizeOf(each) <= this.sizeOf(node));
      stages.set(node, (grows ? needed : undefined) ?? least([stages.get(node), needed]));
    }
    // What only the backward pass needs belongs with the weights and values that it is made from.
    for (const node of this.body.nodes) {
      const repeats = node.origin.pass === "recompute" && !roles.free.has(node);
      if (!repeats && (!roles.free.has(node) || stages.get(node) !== undefined)) continue;
      const tensors = roles.operandsOf(node).filter((each) => repeats || !this.isConstant(each));
      stages.set(node, (repeats ? this.given(node) : undefined) ?? most(this.of(tensors)));
    }
  }

  /** Constants are shared by stages that have nothing else in common. */
  private isConstant(node: Node): boolean {
    if (isOp(node, "broadcast") || isOp(node, "reshape"))
      return this.isConstant(this.roles.operandsOf(node)[0]);
    return isOp(node, "constant") || isOp(node, "iota");
  }

  /** A state whose update needs no input, such as the random state, is updated in the first stage that reads it. */
  private keepCountersTogether(): void {
    const { roles, stages, fed } = this;
    for (const state of this.forward) {
      const assignment = roles.assignmentOf(state);
      const chain = new Set(assignment && !fed.has(assignment) ? [assignment] : []);
      for (const node of chain) {
        stages.set(node, least(this.of([node, state])));
        for (const operand of roles.operandsOf(node)) if (!roles.free.has(operand)) chain.add(operand);
      }
    }
  }

  /** For the nodes that lead elementwise to a weight's new value: the stage of that weight. */
  private updatedAt(): Map<Node, Maybe> {
    const { roles } = this;
    const updated = new Map<Node, Maybe>();
    for (const node of this.body.nodes) {
      const assignment = roles.assignmentOf(node);
      if (assignment) updated.set(roles.operandsOf(assignment)[0], this.stages.get(node));
    }
    for (const node of this.body.nodes.toReversed()) {
      if (!roles.late.has(node) || !isOp(node, "map") || updated.get(node) === undefined) continue;
      for (const operand of roles.operandsOf(node))
        updated.set(operand, updated.get(operand) ?? updated.get(node));
    }
    return updated;
  }

  /** A gradient is worked out in the latest stage whose forward values, or weights, it or its users need. */
  private goBackward(updated: ReadonlyMap<Node, Maybe>): void {
    const { roles, stages, backward } = this;
    const anchorsOf = (node: Node): Node[] =>
      roles.operandsOf(node).filter((each) => !backward.has(each) && !this.isConstant(each));
    for (const node of [...backward].reverse()) {
      const needed = most([...this.of([...anchorsOf(node), ...roles.usersOf(node)]), updated.get(node)]);
      stages.set(node, this.requestedStage(node) ?? needed);
    }
    for (const node of backward) {
      if (this.requestedStage(node) !== undefined) continue;
      const operands = roles.operandsOf(node);
      const reached = least(this.of(operands.filter((each) => backward.has(each))));
      // Gradients are summed before they leave a stage, and broadcast after.
      const shrinks =
        !anchorsOf(node).length && this.sizeOf(node) <= sum(operands.map((each) => this.sizeOf(each)));
      const own = shrinks || isOp(node, "accumulate") ? reached : least([reached, stages.get(node)]);
      stages.set(node, own ?? stages.get(node) ?? most(this.of(operands)));
    }
  }

  private placeUpdates(updated: ReadonlyMap<Node, Maybe>): void {
    const { roles, stages } = this;
    const late = this.body.nodes.filter((node) => roles.late.has(node));
    for (const node of late) {
      const operands = roles.operandsOf(node).filter((each) => !roles.free.has(each));
      const largest = Math.max(...operands.map((each) => this.sizeOf(each)));
      const near = operands.filter((each) => this.sizeOf(each) === largest);
      // A small operand is easily fetched, so a large result is made where it is needed.
      const grows = this.sizeOf(node) > largest;
      stages.set(node, updated.get(node) ?? (grows ? undefined : most(this.of(near))));
    }
  }

  /** A state and its assignment share a stage: that of its first reader, or else of its new value. */
  private placeStates(): void {
    for (const node of this.body.nodes) {
      const assignment = this.roles.assignmentOf(node);
      if (assignment) this.stages.set(assignment, this.stages.get(node));
    }
  }
}

/** `given` is asked about the nodes that compute. */
export function stagesOf(body: Body, roles: Roles, given: (node: Node) => Maybe): Map<Node, number> {
  return new Propagation(body, roles, given).stages as Map<Node, number>;
}
