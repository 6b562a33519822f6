// Finds an order in which temporaries are stacked, by packing them into the memory of one tile.
import { IntervalSums } from "../../ir/base/interval-sums.js";
import { roundUp, sum } from "../../ir/base/shape.js";
import { FirstFit, type Lives } from "../../ir/program/packing.js";
import type { Schedule, VariableId } from "../../ir/program/program.js";
import { BANK_BYTES, elementStart, type Target } from "../../ir/program/target.js";
import { bytesOnFullestTile, bytesOnTile } from "../cost/resident.js";
import { livesAmong } from "./conflicts.js";

/** For each variable, those with which it may share no memory element. */
export type Apart = readonly ReadonlySet<VariableId>[];

/** Of interleaved blocks. */
export const ALIGNMENT_BYTES = 16;

/** A variable, and the depth that it must hang below whatever the blocks above it are. */
export interface Stacked {
  readonly id: VariableId;
  readonly floor: number;
}

interface Item {
  readonly id: VariableId;
  readonly interleaved: boolean;
  readonly bytes: number;
}

/** Items with their depths below the top of memory, and the depth that they need. */
interface Packing {
  readonly placed: readonly { readonly item: Item; readonly offset: number }[];
  readonly depth: number;
}

/** A search moves only variables of this size. The others fill the gaps afterwards. */
const LARGE_BYTES = 1024;
/** It packs at most this many times from each of its starts. */
const TRIES = 24;
/** After each try, whatever reaches this share of the depth is promoted by this factor. */
const DEEPEST = { share: 0.96, promotion: 1.8 } as const;

function itemOf(id: VariableId, { variables }: Schedule, bytes = bytesOnFullestTile(variables[id])): Item {
  return { id, interleaved: variables[id].interleaved, bytes: roundUp(bytes, ALIGNMENT_BYTES) };
}

/** The top of memory is the interleaved region, so what must lie there comes first. */
function largestFirst(a: Item, b: Item): number {
  return Number(b.interleaved) - Number(a.interleaved) || b.bytes - a.bytes;
}

function firstFit(items: readonly Item[], lives: Lives, target: Target, apart: Apart): Packing {
  const { tileBytes, interleavedStart } = target;
  const memory = new FirstFit(lives.duration);
  const elements = new Map<VariableId, number[]>();
  let depth = 0;
  const placed = items.map((item) => {
    const avoid = [...(apart[item.id] ?? [])].map((other) => elements.get(other) ?? []);
    const offset = memory.place(lives.intervals[item.id], item.bytes, avoid);
    const end = offset + item.bytes;
    elements.set(item.id, [
      offset - (offset % (2 * BANK_BYTES)),
      tileBytes - elementStart(target, tileBytes - end),
    ]);
    const strays = item.interleaved && end > tileBytes - interleavedStart;
    depth = Math.max(depth, strays ? end + interleavedStart : end);
    return { item, offset };
  });
  return { placed, depth };
}

function fromTheTop({ placed }: Packing): Packing["placed"] {
  return placed.toSorted((a, b) => a.offset - b.offset);
}

/** An order for all the tiles of a group, as if one held the fullest share of each variable. */
export function commonOrder(
  ids: readonly VariableId[],
  lives: Lives,
  schedule: Schedule,
  apart: Apart,
): Stacked[] {
  const items = ids.map((id) => itemOf(id, schedule)).sort(largestFirst);
  return fromTheTop(firstFit(items, lives, schedule.target, apart)).map(({ item }) => ({
    id: item.id,
    floor: 0,
  }));
}

/** Squeaky wheel optimisation: what ends up deepest is placed earlier in the next try. */
function* promoting(
  items: readonly Item[],
  weightOf: (item: Item) => number,
  pack: (items: Item[]) => Packing,
): Generator<Packing> {
  const weights = new Map(items.map((item) => [item, weightOf(item)]));
  const weight = (item: Item): number => weights.get(item) as number;
  for (;;) {
    const packing = pack(items.toSorted((a, b) => weight(b) - weight(a)));
    yield packing;
    const deepest = packing.placed.reduce((most, { item, offset }) => Math.max(most, offset + item.bytes), 0);
    for (const { item, offset } of packing.placed)
      if (offset + item.bytes > DEEPEST.share * deepest || (item.interleaved && packing.depth > deepest))
        weights.set(item, weight(item) * DEEPEST.promotion);
  }
}

function peakBytes(items: readonly Item[], { intervals, duration }: Lives): number {
  const sums = new IntervalSums(duration);
  for (const { id, bytes } of items) for (const { start, end } of intervals[id]) sums.add(start, end, bytes);
  return sums.totals().reduce((a, b) => Math.max(a, b), 0);
}

/** The best packing of `items` that a search finds. It stops at one that is within `room`. */
function searched(items: readonly Item[], room: number, schedule: Schedule, apart: Apart): Packing {
  const lives = livesAmong(
    items.map(({ id }) => id),
    schedule,
  );
  const pack = (ordered: Item[]): Packing => firstFit(ordered, lives, schedule.target, apart);
  const lifeOf = ({ id }: Item): number => sum(lives.intervals[id].map(({ start, end }) => end - start + 1));
  // Where lives nest, as around a step's accumulators, starting with the longest leaves fewer gaps.
  const searches = [promoting(items, ({ bytes }) => bytes, pack), promoting(items, lifeOf, pack)];
  let best = pack(items.toSorted(largestFirst));
  for (let tries = 0; tries < searches.length * TRIES && best.depth > room; tries++) {
    const packing: Packing = searches[tries % searches.length].next().value;
    if (packing.depth < best.depth) best = packing;
  }
  return best;
}

/** An order made for one tile, which has `room` bytes for its temporaries. Undefined if more than that are live at once. */
export function orderFor(
  tile: number,
  room: number,
  ids: readonly VariableId[],
  lives: Lives,
  schedule: Schedule,
  apart: Apart,
): Stacked[] | undefined {
  const own = ids.map((id) => itemOf(id, schedule, bytesOnTile(schedule.variables[id], tile)));
  const held = own.filter(({ bytes }) => bytes > 0);
  const peak = peakBytes(held, lives);
  if (peak > room) return undefined;
  const isLarge = ({ bytes, interleaved }: Item): boolean => interleaved || bytes >= LARGE_BYTES;
  const large = held.filter(isLarge);
  const smallBytes = peak - peakBytes(large, lives);
  // A search that ends well within the room serves more of the other tiles.
  const { placed } = searched(large, (peak + room) / 2 - smallBytes, schedule, apart);
  const small = held.filter((item) => !isLarge(item)).sort(largestFirst);
  const absent = own.filter(({ bytes }) => bytes === 0).map(({ id }) => itemOf(id, schedule));
  const all = [...placed.map(({ item }) => item), ...small, ...absent.sort(largestFirst)];
  const isHeld = new Set(held);
  // Closing up would move blocks across the edges of memory elements, and open other gaps.
  return fromTheTop(firstFit(all, lives, schedule.target, apart)).map(({ item, offset }) => ({
    id: item.id,
    floor: isHeld.has(item) ? offset : 0,
  }));
}
