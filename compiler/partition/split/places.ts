// The places at which a graph can be cut. The forward nodes are numbered in order, and every other node has
// the place of the forward node that it serves. A cut at a place is just before it.

import { IntervalSums } from "../../../ir/base/interval-sums.js";
import { range, sizeBytes } from "../../../ir/base/shape.js";
import { type Body, bodiesOf, isCheckpoint, isOp, type Node } from "../../../ir/graph/graph.js";
import { isProduct } from "../../../ir/graph/products.js";
import { isView } from "../../../ir/graph/rewrite.js";
import { namesOf } from "../../passes/named-stages.js";
import { Roles } from "../roles.js";
import { stagesOf } from "../stages.js";
import { Unrolled } from "./unrolled.js";

/** A layer has at most this many products between two of its narrow places. */
const LAYER_REACH = 8;

/** What a cut parts, for one micro batch. */
export interface Crossing {
  /** Of the forward pass. In training about as much comes back. */
  readonly bytes: number;
  readonly tensors: number;
  /** Of a loop around the cut. */
  readonly trips: number;
  /** False inside a loop, and where the next micro batch would read a state before a later stage had changed it. */
  readonly suitsPipeline: boolean;
}

/**
 * For a gradient's product: the place of its forward product, if its origin names only one. Left to follow its
 * operands, it could land before a cut, which the larger operand would then cross.
 */
function productPlaces(forward: readonly Node[]): (node: Node) => number | undefined {
  const keyOf = ({ origin }: Node): string => `${origin.op} ${origin.source} ${origin.path}`;
  const places = new Map<string, number | undefined>();
  for (const [place, node] of forward.entries())
    if (isProduct(node)) places.set(keyOf(node), places.has(keyOf(node)) ? undefined : place);
  return (node) => (node.origin.pass === "backward" && isProduct(node) ? places.get(keyOf(node)) : undefined);
}

export class Places {
  readonly unrolled: Unrolled;
  readonly body: Body;
  readonly roles: Roles;
  /** The forward node of each place. */
  readonly forward: readonly Node[];
  readonly count: number;
  readonly crossings: readonly Crossing[];
  /** The places that come first in a layer or scope, so that the option `stages` can name a cut there. */
  readonly named = new Set<number>();
  /**
   * Where each block starts. A block is a layer, or a part of one such as attention: its products have wider
   * places between them than at its two ends. The rule looks only at the neighbourhood, so equal layers give equal blocks.
   */
  readonly blockStarts: readonly number[];
  /** The forward nodes that the backward pass needs, other than through a checkpoint. Recomputation repeats only those. */
  readonly neededAgain = new Set<Node>();
  private readonly places: ReadonlyMap<Node, number>;

  constructor(original: Body, training: boolean, opensLoops: boolean) {
    this.unrolled = new Unrolled(original, opensLoops);
    const { body } = this.unrolled;
    const roles = new Roles(body);
    const firstBackward = training ? body.nodes.findIndex(({ origin }) => origin.pass === "backward") : -1;
    // A view stays with its operand or, if that is an input, with its user.
    this.forward = (firstBackward < 0 ? body.nodes : body.nodes.slice(0, firstBackward)).filter(
      (node) =>
        !roles.free.has(node) &&
        !roles.late.has(node) &&
        !node.origin.pass &&
        !isView(node.op) &&
        !["input", "state", "output", "assign"].includes(node.op.kind),
    );
    const numbers = new Map(this.forward.map((node, place) => [node, place]));
    [this.body, this.roles, this.count] = [body, roles, Math.max(1, numbers.size)];
    const forwardPlaceOf = productPlaces(this.forward);
    this.places = stagesOf(body, roles, (node) => numbers.get(node) ?? forwardPlaceOf(node));
    this.crossings = this.findCrossings();
    const seen = new Set<string>();
    for (const [place, names] of this.forward.map(namesOf).entries()) {
      if (names.length && !seen.has(names[0])) this.named.add(place);
      for (const name of names) seen.add(name);
    }
    this.blockStarts = this.findBlocks();
    const needs = (user: Node): boolean => user.origin.pass === "backward" || this.neededAgain.has(user);
    for (const node of body.nodes.toReversed())
      if (!node.origin.pass && !isCheckpoint(node) && roles.usersOf(node).some(needs))
        this.neededAgain.add(node);
  }

  of(node: Node): number {
    return this.places.get(node) as number;
  }

  /** How often a node runs for one micro batch. */
  tripsOf(node: Node): number {
    return this.unrolled.trips.get(node) as number;
  }

  private findBlocks(): number[] {
    const { roles } = this;
    const heavy = range(this.forward.length).filter((place) => {
      const node = this.forward[place];
      const looksUp = isOp(node, "gather") && roles.free.has(roles.operandsOf(node)[0]);
      return isProduct(node) || looksUp || bodiesOf(node.op).length > 0;
    });
    const gaps = heavy.slice(1).map((place, i) => this.narrowest(range(place - heavy[i], heavy[i] + 1)));
    const widths = [...gaps.map((place) => this.crossings[place].bytes), 0];
    const narrows = (at: number, from: number, to: number): boolean =>
      widths.slice(Math.max(0, from), to).some((width) => width < 0.9 * widths[at]);
    const isInner = (at: number): boolean =>
      narrows(at, at - LAYER_REACH, at) && narrows(at, at + 1, at + 1 + LAYER_REACH);
    return [0, ...gaps.filter((_, at) => !isInner(at))];
  }

  /** At most `most` of the places: the narrowest in each stretch of them. */
  thinned(places: readonly number[], most: number): number[] {
    const stretch = Math.max(1, Math.ceil(places.length / most));
    return range(Math.ceil(places.length / stretch)).map((i) =>
      this.narrowest(places.slice(i * stretch, (i + 1) * stretch)),
    );
  }

  /** Of equals the last, and by preference one with a name. */
  private narrowest(places: readonly number[]): number {
    const width = (place: number): number => this.crossings[place].bytes - Number(this.named.has(place));
    return places.reduce((a, b) => (width(b) <= width(a) ? b : a));
  }

  private findCrossings(): Crossing[] {
    const { body, roles, count } = this;
    const [bytes, tensors, bans] = range(3).map(() => new IntervalSums(count));
    const add = (sums: IntervalSums, places: readonly number[], amount: number): void =>
      sums.add(
        places.reduce((a, b) => Math.min(a, b)) + 1,
        places.reduce((a, b) => Math.max(a, b)),
        amount,
      );
    const isForward = (node: Node): boolean =>
      !node.origin.pass && !roles.free.has(node) && !roles.late.has(node);
    for (const node of body.nodes.filter(isForward))
      for (const id of node.outputs) {
        const places = [node, ...roles.consumers[id].filter(isForward)].map((each) => this.of(each));
        add(bytes, places, sizeBytes(body.types[id]));
        add(tensors, places, 1);
      }
    for (const node of roles.assignments.values()) {
      const [read, changed] = [node, ...roles.operandsOf(node)].map((each) => this.of(each));
      if (!roles.late.has(node) && changed > read) add(bans, [read, changed], 1);
    }
    const forward = new Set(this.forward);
    for (const nodes of this.unrolled.loops()) {
      const places = nodes.filter((node) => forward.has(node)).map((node) => this.of(node));
      if (places.length) add(bans, places, 1);
    }
    const [bytesAt, tensorsAt, bansAt] = [bytes, tensors, bans].map((sums) => sums.totals());
    return range(count).map((place) => ({
      bytes: bytesAt[place],
      tensors: tensorsAt[place],
      trips: bansAt[place] ? this.tripsOf(this.forward[place]) : 1,
      suitsPipeline: bansAt[place] === 0,
    }));
  }
}
