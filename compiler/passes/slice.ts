// Finds the chains of ops whose temporaries would overflow an IPU, and has them run in slices under a device
// loop. A chain can be sliced along an axis if each of its ops is independent along it, or combines over it
// at the chain's end. So attention runs by heads or by blocks of queries, a head's logits run with their
// loss by blocks of tokens, and the same goes for their gradients: none is a special case.
//
//   s = dot(q, k); p = softmax(s); y = dot(p, v)      y = loop 8 trips over axis 0 of q, k, v { ... }

import { product, range, sizeBytes, sum } from "../../ir/base/shape.js";
import { consumersOf, producersOf } from "../../ir/graph/dataflow.js";
import { type Body, bodiesOf, hasEffect, type Node, type ValueId } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { isView, mapBodies } from "../../ir/graph/rewrite.js";
import type { FusedBody, FusedGraph } from "./analyse.js";
import { lastNodeOf, type Unit, unitsByNode } from "./fuse.js";
import type { Lifetime } from "./pressure.js";
import { type SliceAxes, sliceAxesOf } from "./slice-axes.js";
import { generatedValues, type SlicedChain, withLoops } from "./slice-loops.js";

/** Of the room that persistent variables leave, chains are sliced once less than `least` is spare for the temporaries of a product, until `wanted` is. */
const SPARE = { least: 0.15, wanted: 0.4 } as const;
/** A value belongs to a chain if it has this share of the bytes of the one that the chain is for. */
const LARGE = 1 / 4.5;
/** Attention, recomputed and with its gradients, is the longest chain that is worth one loop. */
const MOST_PRODUCTS = 8;
const MOST_TRIPS = 256;
/** Of the values that are live at a peak, the largest few are tried. */
const MOST_SEEDS = 4;

/** A chain before its number of slices is chosen. */
interface Candidate {
  readonly members: Map<Node, SliceAxes>;
  readonly deferred: Set<Node>;
  /** The temporaries that no op outside the chain reads, and which therefore shrink. */
  readonly inner: readonly Lifetime[];
  /** The values that cross its ends, as they are stored. */
  readonly crossing: readonly ValueId[];
  /** The numbers of equal slices that it can be cut into, ascending. */
  readonly counts: readonly number[];
  /** Roughly the bytes that slicing adds to the work. */
  readonly traffic: { readonly once: number; readonly eachTrip: number };
}

const gcd = (a: number, b: number): number => (b ? gcd(b, a % b) : a);

/** The fewest equal slices that save `excess` of the `held` bytes or, if none do, enough to save most of them. */
function tripsFor({ counts }: Candidate, held: number, excess: number): number {
  const enough = held > excess ? held / (held - excess) : 8;
  return counts.find((count) => count >= Math.max(2, enough)) ?? counts[counts.length - 1];
}

class ChainFinder {
  private readonly body: Body;
  private readonly positions: Map<Node, number>;
  private readonly producers: Node[];
  private readonly consumers: Node[][];
  private readonly generated: ReadonlySet<ValueId>;
  private readonly units: ReadonlyMap<Node, Unit>;
  private readonly lifetimeOf: ReadonlyMap<ValueId, Lifetime>;
  private readonly claimed: Uint8Array;
  /** By seed and axis. Neighbouring peaks mostly have the same seeds. */
  private readonly candidates = new Map<string, Candidate | undefined>();
  readonly bytesAt: Float64Array;

  constructor(private readonly fused: FusedBody) {
    const { body } = fused;
    this.body = body;
    this.positions = new Map(body.nodes.map((node, at) => [node, at]));
    this.producers = producersOf(body);
    this.consumers = consumersOf(body);
    this.units = unitsByNode(fused);
    this.generated = generatedValues(body);
    this.lifetimeOf = new Map(fused.lifetimes.map((life) => [life.id, life]));
    this.claimed = new Uint8Array(body.nodes.length);
    this.bytesAt = fused.bytesAt.slice();
  }

  /** The chain that does most for the unit `peak`, if any does. `limit` is what should be live there afterwards. */
  relieve(peak: number, ipu: number, limit: number): SlicedChain | undefined {
    const isLive = ({ first, last }: Lifetime): boolean => first <= peak && peak <= last;
    const live = this.fused.lifetimes.filter(
      (life) => life.ipu === ipu && isLive(life) && !this.isClaimed(this.producers[life.id]),
    );
    const excess = this.bytesAt[peak] - limit;
    for (const seed of live.sort((a, b) => b.bytes - a.bytes).slice(0, MOST_SEEDS)) {
      const options = range(this.body.types[seed.id].shape.length).flatMap((axis) => {
        const key = `${seed.id} ${axis}`;
        if (!this.candidates.has(key)) this.candidates.set(key, this.chainThrough(seed, axis));
        const found = this.candidates.get(key);
        const held = sum(found?.inner.filter(isLive).map(({ bytes }) => bytes) ?? []);
        const added = found ? this.addedBytes(found, isLive) : 0;
        const trips = found?.inner.includes(seed) ? tripsFor(found, held, excess + added) : 1;
        const relief = Math.min(excess, held - held / trips - added);
        if (!found || trips === 1) return [];
        return [{ ...found, trips, relief, addedWork: found.traffic.once + trips * found.traffic.eachTrip }];
      });
      const most = Math.max(...options.map(({ relief }) => relief));
      const [best] = options
        .filter(({ relief }) => relief > 0.9 * most)
        .sort((a, b) => a.addedWork - b.addedWork);
      // Slicing what is small beside the peak would cost cycles, and mend nothing.
      if (!best || best.relief < Math.min(excess, this.bytesAt[peak] / 16)) continue;
      const span = [...best.members.keys()].map((node) => this.positions.get(node) as number);
      this.claimed.fill(1, Math.min(...span), Math.max(...span) + 1);
      this.candidates.clear();
      for (const { first, last, bytes } of best.inner)
        for (let at = first; at <= last; at++) this.bytesAt[at] -= bytes - bytes / best.trips;
      return best;
    }
    return undefined;
  }

  private isClaimed(node: Node): boolean {
    return this.claimed[this.positions.get(node) as number] === 1;
  }

  /** The nodes that large values connect to the seed, with the axis that each is sliced along. */
  private coreOf(seed: Lifetime, seedAxis: number): Map<Node, SliceAxes> {
    const { body } = this;
    const core = new Map<Node, SliceAxes>();
    const axes = new Map([[seed.id, seedAxis]]);
    const elements = product(body.types[seed.id].shape);
    let products = 0;
    for (const [id, axis] of axes)
      for (const node of [this.producers[id], ...this.consumers[id]]) {
        if (!node || core.has(node) || this.isClaimed(node) || (node.hints.ipu ?? 0) !== seed.ipu) continue;
        if (this.generated.has(node.outputs[0]) || (isProduct(node) && products === MOST_PRODUCTS)) continue;
        const way = sliceAxesOf(node, body).find(({ inputs, output }) =>
          node.outputs.includes(id) ? output === axis : inputs[node.inputs.indexOf(id)] === axis,
        );
        if (!way) continue;
        core.set(node, way);
        products += Number(isProduct(node));
        const ends = [
          ...node.inputs.map((input, i) => [input, way.inputs[i]] as const),
          ...node.outputs.map((output) => [output, way.output] as const),
        ];
        for (const [other, along] of ends) {
          const { shape } = body.types[other];
          const large = sizeBytes(body.types[other]) >= LARGE * seed.bytes || product(shape) >= elements;
          // A view goes with what it is a view of, and a fused value with its unit.
          const tied =
            (this.units.get(node) as Unit).nodes.includes(this.producers[other]) &&
            node.inputs.includes(other);
          if (typeof along === "number" && !axes.has(other) && (large || tied)) axes.set(other, along);
        }
      }
    return core;
  }

  /** Adds the small ops that lie between those of the core, and leaves out whatever has to wait for the loop's end. */
  private chainThrough(seed: Lifetime, axis: number): Candidate | undefined {
    const { body, positions } = this;
    const core = this.coreOf(seed, axis);
    const span = [...core.keys()].map((node) => positions.get(node) as number);
    const nodes = core.size ? body.nodes.slice(Math.min(...span), Math.max(...span) + 1) : [];
    const [members, deferred] = [new Map<Node, SliceAxes>(), new Set<Node>()];
    const sliced = new Map<ValueId, number>();
    const late = new Set<ValueId>();
    for (const node of nodes) {
      if (!core.has(node) && !node.inputs.some((id) => sliced.has(id) || late.has(id))) continue;
      const agrees = ({ inputs }: SliceAxes): boolean =>
        node.inputs.every((id, i) => !late.has(id) && (sliced.get(id) ?? inputs[i]) === inputs[i]);
      const ways = core.has(node) ? [core.get(node) as SliceAxes] : sliceAxesOf(node, body);
      const way = (node.hints.ipu ?? 0) === seed.ipu ? ways.find(agrees) : undefined;
      if (way) members.set(node, way);
      else deferred.add(node);
      for (const id of node.outputs)
        if (typeof way?.output === "number") sliced.set(id, way.output);
        else late.add(id);
    }
    const isNeeded = (node: Node): boolean =>
      node.outputs.some((id) => this.consumers[id].some((user) => members.has(user))) ||
      (core.has(node) && !isView(node.op));
    for (const node of nodes.toReversed())
      if (members.has(node) && !isNeeded(node)) {
        members.delete(node);
        deferred.add(node);
      }
    const last = Math.max(...[...members.keys()].map((node) => positions.get(node) as number));
    for (const node of deferred) if ((positions.get(node) as number) > last) deferred.delete(node);
    // Effects keep their order.
    const reorders = [...deferred].some(({ op }) => hasEffect(op) && op.kind !== "assign");
    if (!members.size || reorders || nodes.some((node) => this.isClaimed(node))) return undefined;
    const staysInside = (id: ValueId): boolean =>
      !body.results.includes(id) &&
      this.consumers[id].every(
        (user) => members.has(user) && (!isView(user.op) || staysInside(user.outputs[0])),
      );
    const inner = this.fused.lifetimes.filter(
      ({ id }) => sliced.has(id) && members.has(this.producers[id]) && staysInside(id),
    );
    const [crossing, counts, traffic] = [
      this.crossingOf(members),
      this.countsOf(members),
      this.trafficOf(members),
    ];
    return { members, deferred, inner, crossing, counts, traffic };
  }

  private crossingOf(members: Candidate["members"]): ValueId[] {
    const stored = (id: ValueId): ValueId => {
      const node = this.producers[id];
      return node && isView(node.op) ? stored(node.inputs[0]) : id;
    };
    const crossing = [...members.keys()].flatMap(({ inputs, outputs }) => [
      ...inputs.filter((id) => !members.has(this.producers[id])),
      ...outputs.filter((id) => this.consumers[id].some((user) => !members.has(user))),
    ]);
    return [...new Set(crossing.map(stored))];
  }

  /** What crosses a loop's ends is stored, and lives all through it. These are the bytes of that which were not live before. */
  private addedBytes({ crossing }: Candidate, isLive: (life: Lifetime) => boolean): number {
    return sum(
      crossing.map((id) => {
        const life = this.lifetimeOf.get(id);
        if (life) return isLive(life) ? 0 : life.bytes;
        // A value inside a fused unit took no memory.
        const isFused =
          (this.units.get(this.producers[id])?.nodes.length ?? 0) > 1 && !this.generated.has(id);
        return isFused ? sizeBytes(this.body.types[id]) : 0;
      }),
    );
  }

  private countsOf(members: Candidate["members"]): number[] {
    const { types } = this.body;
    const sizes = [...members].flatMap(([{ inputs, outputs }, way]) => [
      ...inputs.flatMap((id, i) => types[id].shape[way.inputs[i] as number] ?? []),
      ...(typeof way.output === "number" ? [types[outputs[0]].shape[way.output]] : []),
    ]);
    const common = sizes.reduce(gcd, 0) || 1;
    return range(Math.min(common, MOST_TRIPS), 1).filter((count) => common % count === 0);
  }

  /** Stacks are copied once, and what is not sliced is read, or summed, on every trip. */
  private trafficOf(members: Candidate["members"]): Candidate["traffic"] {
    const bytesOf = (id: ValueId): number => (this.generated.has(id) ? 0 : sizeBytes(this.body.types[id]));
    const traffic = { once: 0, eachTrip: 0 };
    for (const [{ inputs, outputs }, way] of members) {
      for (const [i, id] of inputs.entries()) {
        if (members.has(this.producers[id])) continue;
        if (way.inputs[i] === undefined) traffic.eachTrip += bytesOf(id);
        else traffic.once += 2 * bytesOf(id);
      }
      if (typeof way.output !== "number") traffic.eachTrip += 4 * bytesOf(outputs[0]);
    }
    return traffic;
  }
}

/** `room` is, for each IPU, the bytes that variables may take over all its tiles. Without a need to slice, the body is returned as it is. */
export function sliceChains({ main, bodies, persistentBytes }: FusedGraph, room: readonly number[]): Body {
  const done = new Map<Body, Body>();
  const visit = (body: Body, outer: number): Body => {
    const known = done.get(body);
    if (known) return known;
    const fused = bodies.get(body) as FusedBody;
    const lasts = fused.units.map(lastNodeOf);
    const ipuAt = (at: number): number => lasts[at].hints.ipu ?? 0;
    const limitAt = (at: number, spare: number): number =>
      (1 - spare) * (room[ipuAt(at)] - persistentBytes[ipuAt(at)] - outer);
    const peaks = range(lasts.length).filter(
      (at) => fused.bytesAt[at] > limitAt(at, SPARE.least) && limitAt(at, 0) > 0,
    );
    const finder = peaks.length ? new ChainFinder(fused) : undefined;
    const chains: SlicedChain[] = [];
    for (const peak of peaks.sort((a, b) => fused.bytesAt[b] - fused.bytesAt[a]))
      while (finder && finder.bytesAt[peak] > limitAt(peak, SPARE.least)) {
        const chain = finder.relieve(peak, ipuAt(peak), limitAt(peak, SPARE.wanted));
        if (!chain) break;
        chains.push(chain);
      }
    const changed = new Map<Node, Node>();
    for (const [at, node] of lasts.entries()) {
      const around = node.hints.ipu === undefined && room.length > 1 ? 0 : outer + fused.bytesAt[at];
      const op = mapBodies(node.op, (inner) => visit(inner, around));
      if (bodiesOf(op).some((inner, i) => inner !== bodiesOf(node.op)[i])) changed.set(node, { ...node, op });
    }
    const result = chains.length || changed.size ? withLoops(body, chains, changed) : body;
    done.set(body, result);
    return result;
  };
  return visit(main, 0);
}
