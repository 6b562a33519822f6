import { type Body, hasEffect, type Node, type ValueId } from "./graph.js";

/** For each value, the node that defines it. A parameter has none. */
export function producersOf({ nodes }: Pick<Body, "nodes">): Node[] {
  const producers: Node[] = [];
  for (const node of nodes) for (const id of node.outputs) producers[id] = node;
  return producers;
}

/** For each value, the nodes that read it, once for each operand that it is. */
export function consumersOf({ nodes, types }: Body): Node[][] {
  const consumers = types.map((): Node[] => []);
  for (const node of nodes) for (const id of node.inputs) consumers[id].push(node);
  return consumers;
}

/** For each value, how often it is an operand or a result of the body. */
export function useCounts(body: Body): number[] {
  const uses = consumersOf(body).map(({ length }) => length);
  for (const id of body.results) uses[id]++;
  return uses;
}

/** The nodes that the roots and `values` depend on, the roots included, in the body's order. */
export function neededBy(
  body: Body,
  isRoot: (node: Node) => boolean,
  values: readonly ValueId[] = [],
): Node[] {
  const needed = new Uint8Array(body.types.length);
  for (const id of values) needed[id] = 1;
  const isNeeded = (id: ValueId): boolean => needed[id] === 1;
  const kept: Node[] = [];
  for (const node of body.nodes.toReversed()) {
    if (!isRoot(node) && !node.outputs.some(isNeeded)) continue;
    kept.push(node);
    for (const id of node.inputs) needed[id] = 1;
  }
  return kept.reverse();
}

/**
 * A forward analysis: the results of the nodes that pass `test`. The test may ask, through `has`, whether an
 * operand is itself among those results.
 */
export function valuesWhere(
  { nodes }: Pick<Body, "nodes">,
  test: (node: Node, has: (id: ValueId) => boolean) => boolean,
): Set<ValueId> {
  const found = new Set<ValueId>();
  const has = (id: ValueId): boolean => found.has(id);
  for (const node of nodes) if (test(node, has)) for (const id of node.outputs) found.add(id);
  return found;
}

/** The values that depend only on constants and on state that no run changes. */
export function loadTimeValues(body: Body): Set<ValueId> {
  const assigned = assignedKeys(body);
  return valuesWhere(body, ({ op, inputs }, has) => {
    const isSource = op.kind === "constant" || (op.kind === "state" && !assigned.has(op.key));
    return isSource || (inputs.length > 0 && inputs.every(has) && !hasEffect(op));
  });
}

export function assignedKeys({ nodes }: Pick<Body, "nodes">): Set<string> {
  return new Set(nodes.flatMap(({ op }) => (op.kind === "assign" ? [op.key] : [])));
}
