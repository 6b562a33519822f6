// Repeats cheap arithmetic in each fused unit that needs it, where sharing it would store one more tensor: an f32
// copy of an f16 one, a near copy of one that is stored anyway, or a mask made of indices. Norms have several:
//
//   c = f32(x) - mean; v = sum(c * c); y = c * r   becomes   v = sum((f32(x) - mean)^2); y = (f32(x) - mean) * r
//
// The result repeats nodes on purpose, so it must not be simplified again.

import { isComparison, type ScalarOp } from "../../ir/base/scalar-ops.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { consumersOf, loadTimeValues } from "../../ir/graph/dataflow.js";
import type { Body, Node, ValueId } from "../../ir/graph/graph.js";
import { interpret, mapBodies, prune } from "../../ir/graph/rewrite.js";
import { type Fusion, fuse, type Unit } from "./fuse.js";
import { oncePerBody } from "./once-per-body.js";

const CHEAP: readonly ScalarOp[] = ["cast", "neg", "add", "sub", "mul"];
/** Enough to widen, centre and scale. */
const MOST_STEPS = 3;

/** A repeat may be rounded where the original is not, so nothing that tests for equality reads one. */
function acceptsRepeat({ op }: Node): boolean {
  return op.kind === "map" ? !isComparison(op.fn) : op.kind === "reduce" && op.fn === "add";
}

/** The nodes that make a value from at most one whole tensor, its `source`, with broadcasts beside it. */
interface Recipe {
  readonly source?: ValueId;
  readonly nodes: readonly Node[];
  readonly steps: number;
}

function recipesIn(body: Body, { users, producers }: Fusion): Map<ValueId, Recipe> {
  const { nodes, types } = body;
  const loadTime = loadTimeValues(body);
  const recipes = new Map<ValueId, Recipe>();
  const isSource = (x: ValueId, reader: ValueId): boolean =>
    types[x].dtype === "f16" ||
    (["f32", "i32"].includes(types[x].dtype) && producers[x] !== producers[reader] && users[x].length > 1);
  for (const node of nodes) {
    const { op, inputs } = node;
    const [id] = node.outputs;
    if (op.kind === "broadcast") recipes.set(id, { nodes: [], steps: 0 });
    if (op.kind !== "map" || loadTime.has(id)) continue;
    const parts = inputs.map(
      (x): Recipe | undefined =>
        recipes.get(x) ?? (isSource(x, id) ? { source: x, nodes: [], steps: 0 } : undefined),
    );
    if (!parts.every((part) => part !== undefined)) continue;
    const [source, ...others] = parts.flatMap((part) => part.source ?? []);
    const steps = parts.reduce((total, part) => total + part.steps, 1);
    const isCheap =
      source === undefined || types[source].dtype === "i32"
        ? types[id].dtype === "bool" && others.every((other) => other === source)
        : CHEAP.includes(op.fn) && types[id].dtype === "f32" && others.length === 0;
    if (isCheap && steps <= MOST_STEPS)
      recipes.set(id, { source, nodes: [...parts.flatMap((part) => part.nodes), node], steps });
  }
  return recipes;
}

/** The nodes to repeat, by their results. */
function repeatedIn(body: Body, fusion: Fusion): Map<ValueId, Node> {
  const readers = consumersOf(body);
  const isBeside = (a: Node, b: Node): boolean =>
    a.hints.stage === b.hints.stage && a.hints.ipu === b.hints.ipu;
  const worthwhile = [...recipesIn(body, fusion)].filter(
    ([id, { nodes }]) =>
      nodes.length > 0 &&
      fusion.users[id].some((user) => user !== fusion.producers[id]) &&
      !body.results.includes(id) &&
      readers[id].every((reader) => acceptsRepeat(reader) && isBeside(reader, nodes[0])),
  );
  return new Map(
    worthwhile.flatMap(([, { nodes }]) => nodes.map((node) => [node.outputs[0], node] as const)),
  );
}

function withRepeats(body: Body, inner: (body: Body) => Body): Body {
  const fusion = fuse(body);
  const repeated = repeatedIn(body, fusion);
  const into = new BodyBuilder();
  const renamed: ValueId[] = [];
  const repeats = new Map<Unit, Map<ValueId, ValueId>>();
  const operandOf = (user: Node, id: ValueId): ValueId => {
    const node = repeated.get(id);
    if (!node || !acceptsRepeat(user)) return renamed[id];
    const [unit, { origin, hints }] = [fusion.units[fusion.producers[user.outputs[0]]], user];
    const own = repeats.get(unit) ?? new Map<ValueId, ValueId>();
    repeats.set(unit, own);
    if (!own.has(id)) {
      const inputs = node.inputs.map((input) => operandOf(user, input));
      own.set(id, into.copy({ ...node, origin, hints }, body, inputs)[0]);
    }
    return own.get(id) as ValueId;
  };
  const copy = (node: Node, originals: ValueId[]): readonly ValueId[] => {
    const op = mapBodies(node.op, inner);
    const inputs = repeated.has(node.outputs[0]) ? originals : node.inputs.map((id) => operandOf(node, id));
    return into.copy({ ...node, op }, body, inputs);
  };
  return prune(into.finish(interpret(body, into.paramsLike(body), copy, renamed)));
}

export function rematerialise(main: Body): Body {
  return oncePerBody(main, withRepeats);
}
