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
  readonly operands: Set<ValueId>;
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
  for (const [at, { inputs }] of body.nodes.entries()) for (const id of inputs) consumers[id].push(at);
  for (const id of body.results) consumers[id].push(-1);
  return consumers;
}

/** For each node, the reduction that it is, or that all its uses lead to through maps alone. */
function reductionsServed({ nodes }: Body, consumers: readonly number[][]): (number | undefined)[] {
  const served: (number | undefined)[] = [];
  for (const [at, { op, outputs }] of [...nodes.entries()].reverse()) {
    if (op.kind === "reduce") served[at] = at;
    if (op.kind !== "map") continue;
    const [first, ...others] = consumers[outputs[0]].map((consumer) => served[consumer]);
    if (others.every((other) => other === first)) served[at] = first;
  }
  return served;
}

function groupsIn(body: Body, consumers: readonly number[][]): Group[] {
  const { nodes } = body;
  const immediates = immediatesIn(body);
  const served = reductionsServed(body, consumers);
  const groupOf = new Map<ValueId, Group>();
  const groupAt: Group[] = [];
  for (const [at, node] of nodes.entries()) {
    const feeding = [...new Set(node.inputs.flatMap((id) => groupOf.get(id) ?? []))];
    const serves = ({ members }: Group): boolean => {
      const inside = new Set([...members, at]);
      return members.every((member) =>
        consumers[nodes[member].outputs[0]].every((consumer) => inside.has(consumer)),
      );
    };
    // What only leads to a reduction is computed in its vertex, and so is never stored.
    const joinable = (other: Group): boolean =>
      other.open &&
      nodes[other.members[0]].hints.ipu === node.hints.ipu &&
      served[other.members[0]] === served[at] &&
      (node.op.kind === "map" || (node.op.kind === "reduce" && serves(other)));
    const group: Group = {
      members: [at],
      operands: new Set(node.inputs.filter((id) => !immediates.has(id))),
      open: node.op.kind === "map",
    };
    for (const other of feeding) {
      const made = new Set([...other.members, ...group.members].map((member) => nodes[member].outputs[0]));
      const operands = [...new Set([...other.operands, ...group.operands])].filter((id) => !made.has(id));
      if (!joinable(other) || operands.length > MOST_OPERANDS || made.size > MOST_NODES) {
        // Assignments happen at the end of the body.
        other.open &&= node.op.kind === "assign";
        continue;
      }
      group.members.push(...other.members);
      group.operands.clear();
      for (const id of operands) group.operands.add(id);
    }
    for (const member of group.members) {
      groupAt[member] = group;
      for (const id of nodes[member].outputs) groupOf.set(id, group);
    }
  }
  const groups = groupAt.filter((group, at) => group.members[0] === at);
  const assigns = (group: Group): boolean => isOp(nodes[group.members[0]], "assign");
  return [...groups.filter((group) => !assigns(group)), ...groups.filter(assigns)];
}

export function fuse(body: Body): Fusion {
  const { nodes, types } = body;
  const consumers = consumersIn(body);
  const groups = groupsIn(body, consumers);
  const unitAt: number[] = [];
  for (const [i, { members }] of groups.entries()) for (const member of members) unitAt[member] = i;
  const users = consumers.map((list) => [...new Set(list.map((at) => unitAt[at] ?? -1))]);
  const units = groups.map(({ members }, i) => {
    const own = members.toSorted((a, b) => a - b).map((at) => nodes[at]);
    const outputs = own.flatMap((node) => node.outputs);
    return {
      nodes: own,
      outputs: own.length === 1 ? outputs : outputs.filter((id) => users[id].some((user) => user !== i)),
    };
  });
  // A product or a loop in between would have to find room beside the unsummed partials.
  let heavy = 0;
  const heavyBefore = units.map(({ nodes: [first] }) =>
    isProduct(first) || "body" in first.op || first.op.kind === "cond" ? heavy++ : heavy,
  );
  const joinsNext = new Set<ValueId>();
  for (const [i, { outputs }] of [...units.entries()].reverse()) {
    const [id] = outputs;
    const [user, ...others] = users[id] ?? [];
    const next = units[user]?.nodes.at(-1);
    if (
      !next ||
      others.length ||
      heavyBefore[user] !== heavyBefore[i + 1] ||
      next.hints.ipu !== units[i].nodes[0].hints.ipu
    )
      continue;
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
    [...new Set(unit.nodes.flatMap((node) => node.inputs))].filter((id) => producers[id] !== i),
  );
  return { units, inputs, producers, users, uses, joinsNext };
}
