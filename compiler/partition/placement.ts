// From stages to IPUs. Afterwards every node says where it runs, and data crosses only at transfers.

import { badInput, unsupported } from "../../ir/base/errors.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { type Body, bodiesOf, type Hints, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { locationOf } from "../../ir/graph/names.js";
import { mapBodies, rewriteBody } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { Roles } from "./roles.js";
import { stagesOf } from "./stages.js";

export function placeOf({ origin }: Node): string {
  return [origin.op, locationOf(origin)].filter(Boolean).join(" ");
}

/** With those of the bodies inside it. */
export function nodesIn(body: Body, seen = new Set<Body>()): Node[] {
  if (seen.has(body)) return [];
  seen.add(body);
  return body.nodes.flatMap((node) => [node, ...bodiesOf(node.op).flatMap((inner) => nodesIn(inner, seen))]);
}

export function hasStages(body: Body): boolean {
  return nodesIn(body).some(({ hints }) => hints.stage !== undefined);
}

function unplaced({ stage: _, ipu: __, ...hints }: Hints): Hints {
  return hints;
}

export function withoutStages(body: Body, done?: Map<Body, Body>): Body {
  if (!hasStages(body)) return body;
  return rewriteBody(
    body,
    (node, inputs, into, from) => into.copy({ ...node, hints: unplaced(node.hints) }, from, inputs),
    done,
  );
}

function stagesInside({ op }: Node): number[] {
  const nodes = bodiesOf(op).flatMap((body) => nodesIn(body));
  return [...new Set(nodes.flatMap(({ hints }) => hints.stage ?? []))];
}

/** The IPU of each stage that the user named. Phases take the IPUs in turn. */
function ipusOfStages(body: Body, { ipus, execution }: ResolvedOptions): Map<number, number> {
  const found = new Map<number, number>();
  for (const node of nodesIn(body)) {
    const { stage, ipu } = node.hints;
    if (stage === undefined || ipu === undefined) continue;
    if ((found.get(stage) ?? ipu) !== ipu)
      throw badInput(`stage ${stage} is on both IPU ${found.get(stage)} and IPU ${ipu} (${placeOf(node)})`);
    found.set(stage, ipu);
  }
  if (execution === "phased") return new Map([...found].map(([stage, ipu]) => [stage, ipu % ipus]));
  const [stage, last] = [...found].reduce((a, b) => (b[1] > a[1] ? b : a), [0, 0]);
  if (last >= ipus)
    throw badInput(
      `stage ${stage} is on IPU ${last}, but option "ipus" is ${ipus}; set it to ${last + 1}, or give the stage another IPU with stage(${stage}, fn, { ipu })`,
    );
  return found;
}

/** Inside a body that spans IPUs, a node without a stage stays with its operands. */
function withIpusOfOperands(body: Body): Body {
  return rewriteBody(body, (node, inputs, into, from) => {
    const ipus = inputs.flatMap((id) => into.producer(id)?.hints.ipu ?? []);
    const hints = ipus.length ? { ipu: Math.max(...ipus), ...node.hints } : node.hints;
    return into.copy({ ...node, hints }, from, inputs);
  });
}

/**
 * Marks each node with its stage and IPU. Free nodes get neither, unless they read a state that is
 * assigned, which lies on one IPU.
 */
export function staged(
  body: Body,
  stages: ReadonlyMap<Node, number>,
  ipuOf: (stage: number) => number,
): Body {
  const roles = new Roles(body);
  const stripped = new Map<Body, Body>();
  const nodes = body.nodes.map((node): Node => {
    if (roles.free.has(node) && !roles.assignmentOf(node)) return { ...node, hints: unplaced(node.hints) };
    const stage = stages.get(node) as number;
    // A function runs wherever it is called, not where it was first traced.
    const inside =
      stagesInside(node).length > 1 ? withIpusOfOperands : (inner: Body) => withoutStages(inner, stripped);
    return { ...node, op: mapBodies(node.op, inside), hints: { ...node.hints, stage, ipu: ipuOf(stage) } };
  });
  return { ...body, nodes };
}

export function stagedByUser(body: Body, options: ResolvedOptions): Body {
  const ipus = ipusOfStages(body, options);
  const spanning =
    options.execution !== "sharded" && body.nodes.find((node) => stagesInside(node).length > 1);
  if (spanning)
    throw unsupported(
      `${placeOf(spanning)} has several stages inside it, which only sharded execution can run; put the whole of it in one stage, or set execution: "sharded"`,
    );
  const stages = stagesOf(body, new Roles(body), (node) => node.hints.stage ?? stagesInside(node)[0]);
  return staged(body, stages, (stage) => ipus.get(stage) ?? 0);
}

/** Repeats each free node on the IPUs that need it, and sends every other value there as soon as it is made. */
export function distributed(body: Body): Body {
  if (body.nodes.every(({ hints }) => hints.ipu === undefined)) return body;
  const needs = body.types.map(() => new Set<number>());
  const ipusOf = ({ hints, outputs }: Node): number[] =>
    hints.ipu === undefined ? [...new Set(outputs.flatMap((id) => [...needs[id]]))] : [hints.ipu];
  for (const node of body.nodes.toReversed())
    for (const ipu of ipusOf(node)) for (const id of node.inputs) needs[id].add(ipu);
  const into = new BodyBuilder();
  const copies = body.types.map((): ValueId[] => []);
  // A link waits for both its ends, so states are sent before any IPU is busy.
  const isPlacedState = (node: Node): boolean => isOp(node, "state") && node.hints.ipu !== undefined;
  for (const node of [
    ...body.nodes.filter(isPlacedState),
    ...body.nodes.filter((each) => !isPlacedState(each)),
  ]) {
    for (const ipu of ipusOf(node)) {
      const inputs = node.inputs.map((id) => copies[id][ipu]);
      const outputs = into.copy({ ...node, hints: { ...node.hints, ipu } }, body, inputs);
      for (const [i, id] of node.outputs.entries()) copies[id][ipu] = outputs[i];
    }
    const { ipu: from } = node.hints;
    if (from === undefined) continue;
    const { label, ...origin } = node.origin;
    const sending = { ...origin, op: "transfer", path: origin.path || label || origin.op };
    for (const id of node.outputs)
      for (const ipu of needs[id])
        copies[id][ipu] ??= into.add({ kind: "machine", action: "transfer" }, [copies[id][from]], sending, {
          ipu,
        })[0];
  }
  return into.finish();
}
