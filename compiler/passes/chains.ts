// Finds, for each unit whose layout is open to choice, the chain of later units that the choice affects,
// and which units repeat. Two units repeat each other when they and their chains have the same structure:
// the same ops on the same types, whatever their names and weights. That finds the layers of a traced or
// an imported graph, forward and backward, without being told where they are.

import { inverse, product, range } from "../../ir/base/shape.js";
import type { Body, Node, OpKind, ValueId } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { isView, VIEWS } from "../../ir/graph/rewrite.js";
import { unitReshape } from "../layout/order.js";
import { hashOf } from "../mapped/memo.js";
import type { Fusion } from "./fuse.js";
import { lastNodeOf } from "./fuse.js";

/** A state that a value becomes, through elementwise work, transposes and axes of size 1. */
export interface UpdateTarget {
  readonly key: string;
  /** The state's axis that each of the value's axes becomes, if any. */
  readonly axes: readonly (number | undefined)[];
}

export interface Chain {
  /** Later units, in order: those that use the result, as far as the next products, and the sources that they read. */
  readonly units: readonly number[];
  /** Values that they need from units outside the chain which come later. A trial takes them to be wherever it likes. */
  readonly standIns: readonly ValueId[];
  /** Results that no unit of the chain uses. */
  readonly ends: readonly ValueId[];
  readonly updateTarget?: UpdateTarget;
  /** A hash of the first unit alone. */
  readonly structure: number;
  /** Equal for units that repeat each other, and how many of those the graph has. */
  readonly key: number;
  instances: number;
}

const SEARCHED: readonly OpKind[] = ["dot", "conv", "map", "reduce", "gather", "scatter"];
const SOURCES: readonly OpKind[] = ["constant", "iota", "state", "input"];
/** Ops that can be mapped on trial: they have no body, and stay on one IPU. */
const CHAINED: readonly OpKind[] = [...SEARCHED, ...VIEWS, "scan", "mark", "output"];

/** How far a chain reaches. Views cost nothing, and do not count. */
const MOST = { units: 7, products: 2, sourceDepth: 8 } as const;
/** A unit this far off that also needs other results, as one in the backward pass does, ends its branch of a chain. */
const FAR = 48;

function structureOf({ op, inputs, outputs, hints }: Node, { types }: Body): number {
  const { split, serialSplit, partials, availableMemoryProportion } = hints;
  const settings = CHAINED.includes(op.kind) && op.kind !== "output" ? op : op.kind;
  return hashOf([
    settings,
    [...inputs, ...outputs].map((id) => types[id]),
    split,
    serialSplit,
    partials,
    availableMemoryProportion,
  ]);
}

function updateTargetsIn({ nodes, types }: Body): (UpdateTarget | undefined)[] {
  const found: (UpdateTarget | undefined)[] = [];
  for (const { op, inputs, outputs } of nodes.toReversed()) {
    const own =
      op.kind === "assign" ? { key: op.key, axes: range(types[inputs[0]].shape.length) } : found[outputs[0]];
    if (!own) continue;
    if (op.kind === "transpose")
      found[inputs[0]] ??= { ...own, axes: inverse(op.order).map((axis) => own.axes[axis]) };
    else if (op.kind === "reshape") {
      const names = unitReshape(op.shape, types[inputs[0]].shape);
      found[inputs[0]] ??= names && { ...own, axes: names.map((axis) => own.axes[axis ?? -1]) };
    } else if (op.kind === "map" || op.kind === "assign") for (const id of inputs) found[id] ??= own;
  }
  return found;
}

class ChainFinder {
  private readonly lasts: Node[];
  private readonly structures: number[];
  /** Units that need nothing but sources, and so can be mapped at any time. */
  private readonly fromSources: boolean[] = [];
  private readonly updateTargets: (UpdateTarget | undefined)[];

  constructor(
    private readonly body: Body,
    private readonly fusion: Fusion,
  ) {
    const { units, inputs, producers } = fusion;
    this.lasts = units.map(lastNodeOf);
    this.structures = units.map(({ nodes }) => hashOf(nodes.map((node) => structureOf(node, body))));
    this.updateTargets = updateTargetsIn(body);
    for (const [at, { op }] of this.lasts.entries()) {
      const derives =
        (isView(op) || op.kind === "map") && inputs[at].every((id) => this.fromSources[producers[id]]);
      this.fromSources[at] = derives || SOURCES.includes(op.kind);
    }
  }

  chainOf(start: number): Chain | undefined {
    const { body, lasts, fusion } = this;
    const first = lasts[start];
    if (!SEARCHED.includes(first.op.kind)) return undefined;
    const [members, standIns] = [new Set([start]), new Set<ValueId>()];
    const usersOf = (at: number): number[] => fusion.units[at].outputs.flatMap((id) => fusion.users[id]);
    let [queue, work, products] = [usersOf(start), 0, 0];
    while (queue.length && work < MOST.units && products < MOST.products) {
      const at = queue.reduce((a, b) => Math.min(a, b));
      queue = queue.filter((other) => other !== at);
      const node = lasts[at];
      if (!node || !CHAINED.includes(node.op.kind) || node.hints.ipu !== first.hints.ipu) continue;
      const known = standIns.size;
      this.include(at, start, members, standIns, MOST.sourceDepth);
      const size = product(body.types[node.inputs[0]].shape);
      const needsOthers = [...standIns].slice(known).some((id) => 16 * product(body.types[id].shape) > size);
      if (!isView(node.op)) work++;
      if (isProduct(node)) products++;
      else if (!needsOthers || at - start < FAR) queue.push(...usersOf(at));
    }
    const all = [...members].sort((a, b) => a - b);
    const results = all.flatMap((at) => fusion.units[at].outputs);
    return {
      units: all.slice(1),
      standIns: [...standIns].filter((id) => !members.has(fusion.producers[id])),
      ends: results.filter((id) => !fusion.users[id].some((user) => members.has(user))),
      updateTarget: isProduct(first) ? this.updateTargets[first.outputs[0]] : undefined,
      structure: this.structures[start],
      key: hashOf(all.map((at) => this.structures[at])),
      instances: 1,
    };
  }

  /** Adds a unit, with the views and sources that it reads and that will not have been mapped yet. */
  private include(
    at: number,
    start: number,
    members: Set<number>,
    standIns: Set<ValueId>,
    depth: number,
  ): void {
    members.add(at);
    for (const id of this.fusion.inputs[at]) {
      const producer = this.fusion.producers[id];
      if (!(producer > start) || members.has(producer)) continue;
      const { op, hints } = this.lasts[producer];
      const cheap = (this.fromSources[producer] || isView(op)) && hints.ipu === this.lasts[start].hints.ipu;
      if (cheap && depth > 0) this.include(producer, start, members, standIns, depth - 1);
      else standIns.add(id);
    }
  }
}

/** By unit. Undefined for a unit that has nothing to choose. */
export function chainsIn(body: Body, fusion: Fusion): (Chain | undefined)[] {
  const finder = new ChainFinder(body, fusion);
  return fusion.units.map((_, at) => finder.chainOf(at));
}
