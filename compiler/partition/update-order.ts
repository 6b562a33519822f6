// Orders a training step so that it holds few gradients, and few of the update's temporaries, at a time.
// Traced, it makes every gradient before it uses any.
import { type Body, isOp, type Node } from "../../ir/graph/graph.js";
import { isView } from "../../ir/graph/rewrite.js";
import { Roles } from "./roles.js";

/** When each node runs. Those of one time keep their order. */
class Times {
  private readonly times: Map<Node, number>;

  constructor(
    private readonly body: Body,
    private readonly roles: Roles,
  ) {
    this.times = new Map(body.nodes.map((node, at) => [node, at]));
  }

  of(node: Node): number {
    return this.times.get(node) as number;
  }

  set(node: Node, time: number): void {
    this.times.set(node, time);
  }

  /** The time of a node's last operand, but for those that can be had at any time. */
  readyAt(node: Node): number {
    const waitsFor = this.roles.operandsOf(node).filter((operand) => !this.roles.free.has(operand));
    return Math.max(-1, ...waitsFor.map((operand) => this.of(operand)));
  }

  /** Sorts by time. A node that is later than its first user moves up to it. One that `waits` is also delayed until then. */
  sorted(waits: (node: Node) => boolean = () => false): Body {
    const { body, roles } = this;
    for (const node of body.nodes.toReversed()) {
      const needed = roles.usersOf(node).reduce((first, user) => Math.min(first, this.of(user)), Infinity);
      if (needed < (waits(node) ? Infinity : this.of(node))) this.set(node, needed);
    }
    return { ...body, nodes: body.nodes.toSorted((a, b) => this.of(a) - this.of(b)) };
  }
}

/** Adds each gradient to its sum as soon as it is made. Whatever reduces the sums over replicas follows in that order. */
export function summedEarly(body: Body): Body {
  const roles = new Roles(body);
  const early = new Set<Node>();
  for (const node of body.nodes.toReversed()) {
    const light = isView(node.op) || isOp(node, "map") || isOp(node, "reduce") || isOp(node, "scatter");
    const serves =
      light &&
      node.origin.pass === "backward" &&
      !roles.free.has(node) &&
      !roles.late.has(node) &&
      roles.usersOf(node).every((user) => early.has(user));
    if (serves || isOp(node, "accumulate")) early.add(node);
  }
  const times = new Times(body, roles);
  const isBackward = (node: Node): boolean => node.origin.pass === "backward" && !roles.free.has(node);
  // One that is made of forward values alone stays, as it would otherwise run before the backward pass.
  for (const node of body.nodes)
    if (early.has(node) ? roles.operandsOf(node).some(isBackward) : roles.late.has(node))
      times.set(node, times.readyAt(node));
  return times.sorted((node) => roles.late.has(node) && times.of(node) < 0);
}

/**
 * Updates each state as soon as it has what it needs and the micro batch has read its old value, and does the work
 * for it no sooner than that. So without accumulation or clipping, the update runs inside the backward pass.
 */
export function updatedEarly(body: Body): Body {
  const roles = new Roles(body);
  const times = new Times(body, roles);
  const lastReads = new Map<Node, number>();
  const oldUntil = new Map<string, number>();
  for (const node of body.nodes.toReversed()) {
    const reads = roles.usersOf(node).map((user) => lastReads.get(user) ?? -1);
    const follows = roles.free.has(node) || isOp(node, "state") || isView(node.op);
    const own = roles.late.has(node) || roles.free.has(node) ? -1 : times.of(node);
    lastReads.set(node, follows ? reads.reduce((a, b) => Math.max(a, b), own) : own);
    if (isOp(node, "state")) oldUntil.set(node.op.key, lastReads.get(node) as number);
  }
  const end = body.nodes.length;
  for (const node of body.nodes.filter((each) => roles.late.has(each))) {
    const ready = times.readyAt(node);
    // What waits for no gradient, such as the count of steps, is read by other updates until the end.
    if (isOp(node, "assign"))
      times.set(node, ready < 0 ? end : Math.max(ready, oldUntil.get(node.op.key) ?? -1));
    else times.set(node, node.outputs.length ? ready : end);
  }
  return times.sorted(
    (node) => roles.late.has(node) || (roles.free.has(node) && node.origin.pass === "update"),
  );
}
