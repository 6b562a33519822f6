// How many bytes a fused graph keeps live, from its types alone. It takes every tensor to be spread
// evenly, so it is a lower bound on what the mapped graph will need.

import { IntervalSums } from "../../ir/base/interval-sums.js";
import { sizeBytes, sum } from "../../ir/base/shape.js";
import { type Body, bodiesOf, type Graph, keysInRole, type ValueId } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { isView } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import type { Fusion } from "./fuse.js";
import { lastNodeOf } from "./fuse.js";

/** A temporary that takes memory, from the unit that makes it to the last that reads it or a view of it. */
export interface Lifetime {
  readonly id: ValueId;
  readonly ipu: number;
  readonly bytes: number;
  readonly first: number;
  last: number;
}

export interface Pressure {
  readonly lifetimes: readonly Lifetime[];
  /** For each unit, the bytes on its IPU while it runs, and those of them that it neither reads nor writes. */
  readonly bytesAt: Float64Array;
  readonly bytesAcross: Float64Array;
}

/** `assigned` has the keys of the states that runs change. Work on the others is done at load. */
export function pressureIn(
  body: Body,
  { units, inputs, users }: Fusion,
  assigned: ReadonlySet<string>,
): Pressure {
  const lifetimes: Lifetime[] = [];
  /** For each value, the temporaries that it lies in. */
  const storage: Lifetime[][] = [];
  const loadTime = new Set<ValueId>();
  const lasts = units.map(lastNodeOf);
  const ipuOf = (at: number): number => lasts[at].hints.ipu ?? 0;
  const storageOf = (ids: readonly ValueId[]): Lifetime[] => [
    ...new Set(ids.flatMap((id) => storage[id] ?? [])),
  ];
  for (const [at, { outputs }] of units.entries()) {
    const { op } = lasts[at];
    const read = storageOf(inputs[at]);
    for (const life of read) life.last = at;
    const fixed =
      op.kind === "constant" || op.kind === "iota" || (op.kind === "state" && !assigned.has(op.key));
    const follows = (isView(op) || op.kind === "map") && inputs[at].every((id) => loadTime.has(id));
    for (const id of outputs) {
      if (fixed || follows) loadTime.add(id);
      // An update is usually computed in the state's own place.
      const inPlace = op.kind === "map" && users[id].some((user) => lasts[user]?.op.kind === "assign");
      if (isView(op) || op.kind === "mark") storage[id] = read;
      else if (!fixed && !follows && !inPlace && op.kind !== "state") {
        const first = op.kind === "input" ? Math.max(at, Math.min(...users[id], units.length - 1)) : at;
        storage[id] = [{ id, ipu: ipuOf(at), bytes: sizeBytes(body.types[id]), first, last: first }];
        lifetimes.push(storage[id][0]);
      }
    }
  }
  for (const life of storageOf(body.results)) life.last = units.length - 1;

  const sums = new Map<number, IntervalSums>();
  for (const { ipu, bytes, first, last } of lifetimes) {
    const own = sums.get(ipu) ?? new IntervalSums(units.length);
    sums.set(ipu, own);
    own.add(first, Math.max(first, last), bytes);
  }
  const live = new Map([...sums].map(([ipu, own]) => [ipu, own.totals()]));
  const bytesAt = new Float64Array(units.length).map((_, at) => live.get(ipuOf(at))?.[at] ?? 0);
  const bytesAcross = bytesAt.map((bytes, at) => {
    const own = bodiesOf(lasts[at].op).length ? [] : storageOf([...inputs[at], ...units[at].outputs]);
    // A product reads its operands until its last pass.
    const isFreed = ({ first, last }: Lifetime): boolean =>
      first === at || (last === at && !isProduct(lasts[at]));
    const ending = own.filter((life) => life.ipu === ipuOf(at) && isFreed(life));
    return bytes - sum(ending.map((life) => life.bytes));
  });
  return { lifetimes, bytesAt, bytesAcross };
}

/** For each IPU, the bytes of the states, constants and queues that stay on its tiles. */
export function persistentBytesIn(
  bodies: Iterable<Body>,
  graph: Graph,
  { offChip, ipus }: ResolvedOptions,
): number[] {
  const optimizerKeys = keysInRole(graph.states, "optimizer");
  const found = Array.from({ length: ipus }, () => new Map<unknown, number>());
  for (const { nodes, types } of bodies)
    for (const { op, inputs, outputs, hints } of nodes) {
      const own = found[hints.ipu ?? 0];
      const isOptimizers = op.kind === "state" && optimizerKeys.has(op.part?.of ?? op.key);
      if (op.kind === "state" && !offChip[isOptimizers ? "optimizerState" : "weights"])
        own.set(op.key, sizeBytes(types[outputs[0]]));
      else if (op.kind === "constant" && !offChip.weights) own.set(op.value, sizeBytes(op.value));
      else if (op.kind === "machine" && op.action === "push" && !offChip.activations)
        own.set(op.key, op.depth * sizeBytes(types[inputs[0]]));
    }
  return found.map((own) => sum([...own.values()]));
}
