// Cuts a micro batch into sections, which a pipeline runs side by side and phased execution in turn.
//
// With S stages, the forward pass of stage s runs at tick s and its backward pass at tick 2S − 2 − s,
// so the last stage does both at once. Links run at the end of each tick.

import { badInput } from "../../ir/base/errors.js";
import { grouped } from "../../ir/base/grouped.js";
import { range, sizeBytes, sum } from "../../ir/base/shape.js";
import { type Body, hasEffect, isCheckpoint, isOp, type Node } from "../../ir/graph/graph.js";
import { isView } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { placeOf } from "./placement.js";
import { isTransfer, type Roles } from "./roles.js";

export interface Section {
  /** How many ticks after a micro batch's start it runs. */
  readonly tick: number;
  readonly nodes: readonly Node[];
  /** Whether it works out a node of another section again, instead of having its results kept. */
  readonly repeats?: (node: Node) => boolean;
}

function stagesIn(nodes: readonly Node[]): number[] {
  return [...new Set(nodes.flatMap(({ hints }) => hints.stage ?? []))].sort((a, b) => a - b);
}

/** A transfer has the tick of its operand. */
function ticksOf(nodes: readonly Node[], roles: Roles, { execution }: ResolvedOptions): Map<Node, number> {
  const stages = stagesIn(nodes);
  const slotsOf = ({ hints }: Node): number[] => {
    const forward = stages.indexOf(hints.stage as number);
    return [forward, 2 * stages.length - 2 - forward];
  };
  const ticks = new Map<Node, number>();
  const known = (list: readonly Node[]): number[] => list.flatMap((node) => ticks.get(node) ?? []);
  const readyAt = (node: Node): number =>
    Math.max(
      0,
      ...roles
        .operandsOf(node)
        .map((each) => (ticks.get(each) ?? 0) + Number(isTransfer(each) && ticks.has(each))),
    );
  for (const node of nodes) {
    const ready = readyAt(node);
    const tick = isTransfer(node) ? ready : slotsOf(node).find((slot) => slot >= ready);
    if (tick === undefined)
      throw badInput(
        `${execution} execution goes forward through the stages and back once, but ${placeOf(node)} is in stage ` +
          `${node.hints.stage} and needs a value from after that; number the stages in the order that they run, or set execution: "sharded"`,
      );
    ticks.set(node, tick);
  }
  // What only the backward pass needs waits for it, or it would have to be kept.
  for (const node of nodes.toReversed()) {
    if (isTransfer(node) || !node.origin.pass || !node.inputs.length || !node.outputs.length) continue;
    const last = slotsOf(node)[1];
    const users = roles.usersOf(node);
    if (!users.some(isTransfer) && known(users).every((tick) => tick >= last)) ticks.set(node, last);
  }
  for (const node of nodes) {
    const assignment = isOp(node, "state") && roles.assignments.get(node.op.key);
    if (assignment && execution === "pipelined" && ticks.get(assignment) !== ticks.get(node))
      throw badInput(
        `"${node.op.key}" is read in stage ${node.hints.stage} and changed for the next micro batch by a later one, ` +
          'which a pipeline would have started already; keep its uses in one stage, or set execution: "sharded"',
      );
  }
  return ticks;
}

/** Reading these again would not give the same value, or is what the user asked not to do. */
function isKept(node: Node): boolean {
  const { op } = node;
  const calls = hasEffect(op) || op.kind === "collective" || op.kind === "machine";
  return calls || op.kind === "input" || op.kind === "state" || isCheckpoint(node);
}

/** A view or a cast that is no smaller than its operands. Keeping those instead takes less room, and serves their other views too. */
function onlyExpands({ op, inputs, outputs }: Node, { types }: Body): boolean {
  if (!(op.kind === "map" ? op.fn === "cast" : isView(op) && op.kind !== "mapTo")) return false;
  return sizeBytes(types[outputs[0]]) >= sum(inputs.map((id) => sizeBytes(types[id])));
}

/** In the order of a tick: the oldest micro batch first, which frees a place in each stash, and then the links. */
function pipeline(body: Body, nodes: readonly Node[], roles: Roles, options: ResolvedOptions): Section[] {
  const ticks = ticksOf(nodes, roles, options);
  const tickOf = (node: Node): number => ticks.get(node) as number;
  const working = grouped(
    nodes.filter((node) => !isTransfer(node)),
    tickOf,
  );
  const work = [...working].map(([tick, own]): Section => {
    const repeats = (node: Node): boolean =>
      node.hints.stage === own[0].hints.stage &&
      (options.recompute ? !isKept(node) : onlyExpands(node, body));
    return { tick, nodes: own, repeats };
  });
  // Links between IPUs 0 and 1 and between 2 and 3 can run at once; then those between 1 and 2.
  const parity = ({ nodes: [first] }: Section): number =>
    Math.min(...[first, ...roles.operandsOf(first)].map(({ hints }) => hints.ipu as number)) % 2;
  const sending = grouped(nodes.filter(isTransfer), (node) => `${tickOf(node)} ${node.hints.ipu}`);
  const links = [...sending.values()].map((own): Section => ({ tick: tickOf(own[0]), nodes: own }));
  return [...work.sort((a, b) => b.tick - a.tick), ...links.sort((a, b) => parity(a) - parity(b))];
}

/** A phase fetches its own operands, so that its IPU can load weights while it waits for them. */
function phases(nodes: readonly Node[], roles: Roles, options: ResolvedOptions): Section[] {
  const ticks = ticksOf(nodes, roles, options);
  for (const node of nodes.filter(isTransfer)) {
    const needed = roles.usersOf(node).flatMap((user) => ticks.get(user) ?? []);
    if (needed.length) ticks.set(node, Math.min(...needed));
  }
  // A state keeps its old value until the last phase is over.
  const last = 2 * stagesIn(nodes).length - 1;
  const byTick = grouped(nodes, (node) => (isOp(node, "assign") ? last : ticks.get(node)));
  return range(last + 1).flatMap((tick) =>
    byTick.has(tick) ? [{ tick: 0, nodes: byTick.get(tick) as Node[] }] : [],
  );
}

function checkDepth(stages: number, ticks: number, training: boolean, options: ResolvedOptions): void {
  const name = training ? "gradientAccumulation" : "deviceIterations";
  const least = training ? 2 * stages - 1 : ticks;
  if (options[name] < least)
    throw badInput(
      `a pipeline of ${stages} stages needs option "${name}" to be at least ${least}, but it is ${options[name]}; ` +
        'raise it, or set execution: "sharded"',
    );
}

/** The sections of the nodes that run for each micro batch, in the order that they run in one tick. */
export function sectionsOf(body: Body, roles: Roles, training: boolean, options: ResolvedOptions): Section[] {
  const nodes = body.nodes.filter((node) => !roles.free.has(node) && !roles.late.has(node));
  const stages = stagesIn(nodes).length;
  if (options.execution === "sharded" || stages < 2) return [{ tick: 0, nodes }];
  if (options.execution === "phased") return phases(nodes, roles, options);
  const sections = pipeline(body, nodes, roles, options);
  checkDepth(stages, 1 + Math.max(...sections.map(({ tick }) => tick)), training, options);
  return sections;
}
