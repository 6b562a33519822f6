// Groups elementwise nodes, and a reduction that ends them, into units that each become one vertex.
import { valuesWhere } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { unitReshape } from "../layout/order.js";

/** One node, or maps that may end in a reduction. */
export interface Unit {
  readonly nodes: readonly Node[];
  /** The values that other units need. */
  readonly outputs: readonly ValueId[];
}

/** The node that gives a unit its kind, its IPU and its shape. */
export function lastNodeOf({ nodes }: Unit): Node {
  return nodes[nodes.length - 1];
}

export function unitsByNode({ units }: Fusion): Map<Node, Unit> {
  return new Map(units.flatMap((unit) => unit.nodes.map((node) => [node, unit])));
}

export interface Fusion {
  readonly units: readonly Unit[];
  /** For each unit, the values that it needs from others. */
  readonly inputs: readonly (readonly ValueId[])[];
  /** For each value: the unit that makes it, unless it is a parameter; and the units that use it, or -1 for the body's results. */
  readonly producers: readonly number[];
  readonly users: readonly (readonly number[])[];
  /** For each value, how often it is read. */
  readonly uses: readonly number[];
  /** Values whose one consumer is a group of maps close by, which can also do their last step. */
  readonly joinsNext: ReadonlySet<ValueId>;
}

/** More operands would crowd a tile's memory and registers, and more nodes its code. */
const MOST_OPERANDS = 14;
const MOST_NODES = 160;

interface Group {
  readonly members: number[];
  operands: ValueId[];
  /** Nothing outside has used its values yet, so it can still move later and grow. */
  open: boolean;
}

/** Values that a vertex makes itself, and so needs no operand for: single numbers, indices, and views of them. */
function immediatesIn(body: Body): Set<ValueId> {
  return valuesWhere(body, ({ op, inputs }, has) => {
    const isView = (op.kind === "reshape" || op.kind === "broadcast") && has(inputs[0]);
    return isView || op.kind === "iota" || (op.kind === "constant" && op.value.data.length === 1);
  });
}

function consumersIn(body: Body): number[][] {
  const consumers = body.types.map((): number[] => []);
  body.nodes.forEach(({ inputs }, at) => {
    for (const id of inputs) consumers[id].push(at);
  });
  for (const id of body.results) consumers[id].push(-1);
  return consumers;
}

/** For each node, the reduction that it is, or that all its uses lead to through maps alone. */
function reductionsServed({ nodes }: Body, consumers: readonly number[][]): (number | undefined)[] {
  const served = new Array<number | undefined>(nodes.length).fill(undefined);
  for (let at = nodes.length - 1; at >= 0; at--) {
    const { op, outputs } = nodes[at];
    if (op.kind === "reduce") served[at] = at;
    if (op.kind !== "map") continue;
    const ends = consumers[outputs[0]].map((consumer) => (consumer < 0 ? undefined : served[consumer]));
    if (ends.every((end) => end === ends[0])) served[at] = ends[0];
  }
  return served;
}

function groupsIn(body: Body, consumers: readonly number[][]): Group[] {
  const { nodes, types } = body;
  const immediates = immediatesIn(body);
  const served = reductionsServed(body, consumers);
  const groupOf = new Array<Group | undefined>(types.length).fill(undefined);
  const groupAt: Group[] = [];
  const enter = (member: number, group: Group): void => {
    groupAt[member] = group;
    for (const id of nodes[member].outputs) groupOf[id] = group;
  };
  const leadsOnlyTo = (at: number, group: Group): boolean =>
    group.members.every((member) =>
      consumers[nodes[member].outputs[0]].every((consumer) => consumer === at || groupAt[consumer] === group),
    );
  // What only leads to a reduction is computed in its vertex, and so is never stored.
  const mayJoin = (at: number, other: Group): boolean => {
    const { op, hints } = nodes[at];
    return (
      other.open &&
      nodes[other.members[0]].hints.ipu === hints.ipu &&
      served[other.members[0]] === served[at] &&
      (op.kind === "map" || (op.kind === "reduce" && leadsOnlyTo(at, other)))
    );
  };
  for (let at = 0; at < nodes.length; at++) {
    const { op, inputs } = nodes[at];
    const operands = distinct(inputs.filter((id) => !immediates.has(id)));
    const group: Group = { members: [at], operands, open: op.kind === "map" };
    enter(at, group);
    for (const other of distinct(inputs.map((id) => groupOf[id]))) {
      if (!other) continue;
      const joint =
        mayJoin(at, other) &&
        other.members.length + group.members.length <= MOST_NODES &&
        distinct(other.operands.concat(group.operands)).filter(
          (id) => groupOf[id] !== other && groupOf[id] !== group,
        );
      if (!joint || joint.length > MOST_OPERANDS) {
        // Assignments happen at the end of the body.
        other.open &&= op.kind === "assign";
        continue;
      }
      for (const member of other.members) {
        group.members.push(member);
        enter(member, group);
      }
      group.operands = joint;
    }
  }
  const groups = groupAt.filter((group, at) => group.members[0] === at);
  const assigns = (group: Group): boolean => isOp(nodes[group.members[0]], "assign");
  return [...groups.filter((group) => !assigns(group)), ...groups.filter(assigns)];
}

/** A short list is searched faster than a set is built. */
const SHORT_LIST = 32;

function distinct<T>(items: T[]): T[] {
  if (items.length < 2) return items;
  return items.length > SHORT_LIST
    ? [...new Set(items)]
    : items.filter((item, i) => items.indexOf(item) === i);
}

const fusions = new WeakMap<Body, Fusion>();

export function fuse(body: Body): Fusion {
  if (!fusions.has(body)) fusions.set(body, fusionOf(body));
  return fusions.get(body) as Fusion;
}

function fusionOf(body: Body): Fusion {
  const { nodes, types } = body;
  const consumers = consumersIn(body);
  const groups = groupsIn(body, consumers);
  const unitAt = new Int32Array(nodes.length);
  for (const [i, { members }] of groups.entries()) for (const member of members) unitAt[member] = i;
  const users = consumers.map((list) => distinct(list.map((at) => (at < 0 ? -1 : unitAt[at]))));
  const units = groups.map(({ members }, i) => {
    const own = members.sort((a, b) => a - b).map((at) => nodes[at]);
    if (own.length === 1) return { nodes: own, outputs: own[0].outputs };
    const made = own.map(({ outputs }) => outputs[0]);
    return { nodes: own, outputs: made.filter((id) => users[id].some((user) => user !== i)) };
  });
  // A product or a loop in between would have to find room beside the unsummed partials.
  let heavy = 0;
  const heavyBefore = units.map(({ nodes: [first] }) =>
    isProduct(first) || "body" in first.op || first.op.kind === "cond" ? heavy++ : heavy,
  );
  const joinsNext = new Set<ValueId>();
  for (let i = units.length - 1; i >= 0; i--) {
    const id = units[i].outputs.at(0);
    if (id === undefined || users[id].length !== 1 || users[id][0] < 0) continue;
    const user = users[id][0];
    const next = lastNodeOf(units[user]);
    if (heavyBefore[user] !== heavyBefore[i + 1] || next.hints.ipu !== units[i].nodes[0].hints.ipu) continue;
    const renames =
      isOp(next, "transpose") || (isOp(next, "reshape") && unitReshape(types[id].shape, next.op.shape));
    if (next.op.kind === "map" || (renames && joinsNext.has(next.outputs[0]))) joinsNext.add(id);
  }
  // A node that takes a value twice is two consumers of it.
  const uses = users.map((list, id) =>
    list.length === 1 && units[list[0]]?.nodes.at(-1)?.op.kind === "map" ? 1 : consumers[id].length,
  );
  const producers: number[] = [];
  for (const [at, { outputs }] of nodes.entries()) for (const id of outputs) producers[id] = unitAt[at];
  const inputs = units.map((unit, i) =>
    distinct(
      ([] as ValueId[]).concat(...unit.nodes.map((node) => node.inputs)).filter((id) => producers[id] !== i),
    ),
  );
  return { units, inputs, producers, users, uses, joinsNext };
}
