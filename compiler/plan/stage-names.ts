// Writes stages as the option `stages` takes them. Every layer is named, which keeps its gradients with it. Where
// that would take a long list, only the ops are named that would not follow their operands into their stage.
import type { Node } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import type { StagePlace } from "../../ir/program/options.js";
import type { Stage } from "../partition/split/forecast.js";
import type { Workload } from "../partition/split/workload.js";
import { namesOf } from "../passes/named-stages.js";

const MOST_NAMES = 200;

/** Undefined if a product would be in the wrong stage, as in a graph that has no layers or scopes. */
export function stageNames(
  stages: readonly Stage[],
  { places, starts }: Workload,
): Record<string, number | StagePlace> | undefined {
  const { body, roles, forward } = places;
  const wanted = new Map(
    forward.map((node, place) => [node, stages.findLastIndex(({ from }) => starts[from] <= place)]),
  );
  /** The stage of all that a name covers, or NaN if that lies in several. */
  const covered = new Map<string, number>();
  for (const [node, stage] of wanted)
    for (const name of namesOf(node))
      covered.set(name, (covered.get(name) ?? stage) === stage ? stage : Number.NaN);
  const nameOf = (node: Node): string | undefined =>
    namesOf(node).findLast((name) => covered.get(name) === wanted.get(node));
  const namesAll = new Set(forward.map(nameOf)).size <= MOST_NAMES;
  const chosen = new Map<string, number>();
  const reached = new Map<Node, number>();
  for (const node of body.nodes.filter((each) => !each.origin.pass && !roles.free.has(each))) {
    const stage = wanted.get(node);
    const follows = Math.max(0, ...roles.operandsOf(node).map((operand) => reached.get(operand) ?? 0));
    const own = stage === undefined ? undefined : nameOf(node);
    if (stage !== undefined && own !== undefined && (namesAll || follows !== stage)) chosen.set(own, stage);
    reached.set(node, own !== undefined && chosen.has(own) ? (stage as number) : follows);
    if (isProduct(node) && stage !== undefined && reached.get(node) !== stage) return undefined;
  }
  if (new Set([0, ...chosen.values()]).size < stages.length) return undefined;
  return Object.fromEntries(
    [...chosen].map(([name, stage]) => [
      name,
      stages[stage].ipu === stage ? stage : { stage, ipu: stages[stage].ipu },
    ]),
  );
}
