// Cuts one entry point where another was cut, so that the state they share stays on one IPU.
import { addToGroup } from "../../ir/base/grouped.js";
import { type Body, isOp, type Node } from "../../ir/graph/graph.js";
import { staged } from "./placement.js";
import { Roles } from "./roles.js";
import { stagesOf } from "./stages.js";

/** For each node that computes, the keys of the states that it reads, directly or through free nodes. */
function statesRead(body: Body, roles: Roles): Map<Node, string[]> {
  const isSource = (node: Node): boolean => isOp(node, "state") || roles.free.has(node);
  const keys = new Map<Node, string[]>();
  for (const node of body.nodes) {
    const sources = roles.operandsOf(node).filter(isSource);
    const read = isOp(node, "state") ? [node.op.key] : sources.flatMap((source) => keys.get(source) ?? []);
    keys.set(node, [...new Set(read)]);
  }
  return new Map([...keys].filter(([node]) => !isSource(node)));
}

/** `leader` has its stages. A state that several of them read, such as a tied embedding, is met in their order. */
export function stagedLike(leader: Body, body: Body, ipuOf: (stage: number) => number): Body {
  const stagesByKey = new Map<string, number[]>();
  for (const [{ hints }, keys] of statesRead(leader, new Roles(leader)))
    for (const key of keys) addToGroup(stagesByKey, key, hints.stage ?? 0);
  const roles = new Roles(body);
  const given = new Map<Node, number>();
  let current = 0;
  for (const [node, keys] of statesRead(body, roles)) {
    const known = keys.flatMap((key) => stagesByKey.get(key) ?? []);
    if (known.length === 0) continue;
    current = Math.min(Math.max(...known), ...known.filter((stage) => stage >= current));
    given.set(node, current);
  }
  return staged(
    body,
    stagesOf(body, roles, (node) => given.get(node)),
    ipuOf,
  );
}
