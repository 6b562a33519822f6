// Computes forward values again in the backward pass, instead of keeping them from one to the other.
//
// The forward pass is cut into segments. Only what passes from one segment to another is kept, and
// a segment's nodes are repeated just before the first backward node that needs one of them. Random
// bits are a hash of a key, so dropout draws the same mask again.

import { product, sizeBytes } from "../../ir/base/shape.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { loadTimeValues } from "../../ir/graph/dataflow.js";
import {
  type Body,
  type Hints,
  hasEffect,
  isCheckpoint,
  type Node,
  type ValueId,
} from "../../ir/graph/graph.js";
import { asRecomputed } from "../../ir/graph/names.js";
import { isView, mapBodies, prune } from "../../ir/graph/rewrite.js";
import { bestCuts } from "./checkpoints.js";
import { fuse } from "./fuse.js";
import { oncePerBody } from "./once-per-body.js";

/** A reduction to this share of its operand is cheaper to keep than to repeat. */
const WORTH_KEEPING = 1 / 32;

class Recomputing {
  private readonly producers: number[] = [];
  /** Where the backward pass starts. */
  private readonly end: number;
  private readonly loadTime: ReadonlySet<ValueId>;
  /** For each value of a forward unit, the results of that unit. */
  private readonly fusedWith = new Map<ValueId, readonly ValueId[]>();

  /** With `only`, other stages repeat nothing and keep their checkpoints. */
  constructor(
    private readonly body: Body,
    private readonly only?: Pick<Hints, "stage" | "ipu">,
  ) {
    for (const [at, { outputs }] of body.nodes.entries()) for (const id of outputs) this.producers[id] = at;
    this.end = body.nodes.findIndex(({ origin }) => origin.pass === "backward");
    this.loadTime = loadTimeValues(body);
    for (const { nodes, outputs } of this.end < 0 ? [] : fuse(body).units)
      for (const node of nodes) this.fusedWith.set(node.outputs[0], outputs);
  }

  run(automatic: boolean): Body {
    const { body } = this;
    const segments = this.segments(automatic && this.end >= 0);
    const kept = new Set<ValueId>();
    for (const [at, node] of body.nodes.entries()) {
      if (isCheckpoint(node)) for (const id of this.rootsOf(node.inputs[0])) kept.add(id);
      if (segments[at] === undefined) continue;
      for (const id of node.inputs.flatMap((each) => this.rootsOf(each)))
        if (!this.isFree(node) && segments[this.producers[id]] !== segments[at]) kept.add(id);
    }
    const repeats = (id: ValueId): boolean => {
      const at = this.producers[id];
      return Boolean(segments[at]) && !kept.has(id) && this.isRepeatable(body.nodes[at]);
    };

    const into = new BodyBuilder();
    const first: ValueId[] = [];
    const again: ValueId[] = [];
    const copy = (node: Node, names: ValueId[], operand: (id: ValueId) => ValueId): void => {
      const inputs = node.inputs.map(operand);
      const outputs = isCheckpoint(node) && this.applies(node) ? inputs : into.copy(node, body, inputs);
      for (const [i, id] of node.outputs.entries()) names[id] = outputs[i];
    };
    const latest = (id: ValueId): ValueId => (repeats(id) ? again[id] : first[id]);
    for (const id of body.params) first[id] = into.param(body.types[id]);
    for (const [at, node] of body.nodes.entries()) {
      // Casts that `half` makes for the backward pass have a forward origin.
      const late = automatic && at > this.end && !node.origin.pass && !hasEffect(node.op);
      if (node.origin.pass !== "backward" && !late) {
        copy(node, first, (id) => first[id]);
        continue;
      }
      for (const missing of this.dependenciesOf(node, (id) => repeats(id) && again[id] === undefined))
        copy(repeated(missing), again, latest);
      copy(node, first, latest);
    }
    return prune(into.finish(body.results.map((id) => first[id])));
  }

  /** What every micro batch would compute alike, such as indices, has no stage of its own. */
  private applies({ hints }: Node): boolean {
    const { only } = this;
    return !only || (hints.stage ?? only.stage) === only.stage;
  }

  /** For each node, the name of its segment. The empty name is a segment that is not repeated. */
  private segments(automatic: boolean): (string | undefined)[] {
    const { nodes } = this.body;
    const forward = nodes.slice(0, this.end);
    const marked = forward.flatMap((node, at) => (isCheckpoint(node) && this.applies(node) ? [at] : []));
    const cuts = !automatic ? [] : marked.length ? marked : this.chosenCuts();
    return nodes.map(
      ({ origin, hints: { recompute, stage = this.only?.stage ?? 0, ipu = this.only?.ipu } }, at) => {
        if (origin.pass || !this.applies(nodes[at])) return undefined;
        if (recompute !== undefined) return `scope ${recompute} ${stage} ${ipu}`;
        if (!automatic || at >= this.end) return undefined;
        // The backward pass of the last segment follows at once, so repeating it would save nothing.
        const cut = cuts.find((last) => last >= at);
        return cut === undefined ? "" : `up to ${cut} ${stage} ${ipu}`;
      },
    );
  }

  private chosenCuts(): number[] {
    const { nodes, types } = this.body;
    const lastUse = new Map<ValueId, number>();
    const saved = new Set<ValueId>();
    for (const [at, node] of nodes.entries()) {
      if (this.isFree(node) || hasEffect(node.op) || node.origin.pass === "update") continue;
      for (const id of node.inputs.flatMap((each) => this.rootsOf(each)))
        if (at < this.end) lastUse.set(id, at);
        else saved.add(id);
    }
    const spans = nodes.slice(0, this.end).flatMap((node, from) =>
      node.op.kind === "state" || this.loadTime.has(node.outputs[0])
        ? []
        : node.outputs.map((id) => ({
            from,
            to: lastUse.get(id) ?? from,
            bytes: sizeBytes(types[id]),
            saved: saved.has(id),
          })),
    );
    return bestCuts(this.end, spans);
  }

  /** Views and widening casts hold nothing of their own, so it is their operands that are kept. */
  private isFree(node: Node): boolean {
    const { op, inputs } = node;
    const widens = op.kind === "map" && op.to === "f32" && this.body.types[inputs[0]].dtype === "f16";
    return widens || isCheckpoint(node) || op.kind === "iota" || (isView(op) && op.kind !== "mapTo");
  }

  private rootsOf(id: ValueId): ValueId[] {
    const node = this.body.nodes[this.producers[id]];
    return node && this.isFree(node) ? node.inputs.flatMap((each) => this.rootsOf(each)) : [id];
  }

  private isRepeatable({ op, inputs, outputs }: Node): boolean {
    if (["input", "state", "collective"].includes(op.kind) || hasEffect(op)) return false;
    const [before, after] = [inputs[0], outputs[0]].map((id) => product(this.body.types[id]?.shape ?? []));
    return !this.loadTime.has(outputs[0]) && !(op.kind === "reduce" && after <= before * WORTH_KEEPING);
  }

  /**
   * The nodes that `node` depends on through `wanted` values, in the body's order. A fused unit comes
   * whole, or what its two halves share would have to be stored.
   */
  private dependenciesOf(node: Node, wanted: (id: ValueId) => boolean): Node[] {
    const found = new Set<number>();
    const queue = [...node.inputs];
    for (const id of queue) {
      const at = this.producers[id];
      if (!wanted(id) || found.has(at)) continue;
      found.add(at);
      const { inputs } = this.body.nodes[at];
      queue.push(...inputs, ...(this.fusedWith.get(id) ?? []));
    }
    return [...found].sort((a, b) => a - b).map((at) => this.body.nodes[at]);
  }
}

function repeated(node: Node): Node {
  const { recompute: _, sideBySide: __, ...hints } = node.hints;
  return { ...node, origin: asRecomputed(node.origin), hints };
}

/**
 * Repeats the nodes inside `recompute(...)` and, if `automatic`, the stretches between checkpoints,
 * which it chooses where the user marked none. The result has no checkpoint marks.
 */
export function recomputed(main: Body, automatic: boolean): Body {
  return oncePerBody(main, (body, inner) => {
    const nodes = body.nodes.map((node) => ({ ...node, op: mapBodies(node.op, inner) }));
    return new Recomputing({ ...body, nodes }).run(automatic && body === main);
  });
}

/** Repeats the stretches between the checkpoints of one stage, which must have some. Other stages keep their marks. */
export function recomputedInStage(body: Body, stage: Pick<Hints, "stage" | "ipu">): Body {
  return new Recomputing(body, stage).run(true);
}
