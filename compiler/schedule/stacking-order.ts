// Finds the order in which temporaries are stacked, by packing them as if one tile held the fullest share of each.
import { roundUp, sum } from "../../ir/base/shape.js";
import { FirstFit } from "../../ir/program/packing.js";
import type { Schedule, VariableId } from "../../ir/program/program.js";
import { BANK_BYTES, elementStart } from "../../ir/program/target.js";
import { bytesOnFullestTile } from "../cost/resident.js";
import { conflictingLives, livesAmong } from "./conflicts.js";

/** For each variable, those with which it may share no memory element. */
export type Apart = readonly ReadonlySet<VariableId>[];

/** Of interleaved blocks. */
export const ALIGNMENT_BYTES = 16;

interface Item {
  readonly id: VariableId;
  readonly interleaved: boolean;
  readonly bytes: number;
  /** The steps in which it is live. */
  readonly life: number;
}

/** Items with their depths below the top of memory, and the depth that they need. */
interface Packing {
  readonly placed: readonly { readonly item: Item; readonly offset: number }[];
  readonly depth: number;
}

/** A search moves only variables of this size. The others go below them. */
const LARGE_BYTES = 1024;
/** It packs this many times from each of its starts. */
const TRIES = 24;
/** After each try, whatever reaches this share of the depth is promoted by this factor. */
const DEEPEST = { share: 0.96, promotion: 1.8 } as const;

/** Packs these items, in whatever order it is given them. */
function packerFor(all: readonly Item[], schedule: Schedule, apart: Apart): (items: Item[]) => Packing {
  const { intervals, duration } = livesAmong(
    all.map(({ id }) => id),
    schedule,
  );
  const { tileBytes, interleavedStart } = schedule.target;
  return (items) => {
    const memory = new FirstFit(duration);
    const elements = new Map<VariableId, number[]>();
    let depth = 0;
    const placed = items.map((item) => {
      const avoid = [...(apart[item.id] ?? [])].map((other) => elements.get(other) ?? []);
      const offset = memory.place(intervals[item.id], item.bytes, avoid);
      const end = offset + item.bytes;
      elements.set(item.id, [
        offset - (offset % (2 * BANK_BYTES)),
        tileBytes - elementStart(schedule.target, tileBytes - end),
      ]);
      const strays = item.interleaved && end > tileBytes - interleavedStart;
      depth = Math.max(depth, strays ? end + interleavedStart : end);
      return { item, offset };
    });
    return { placed, depth };
  };
}

/** Squeaky wheel optimisation: what ends up deepest is placed earlier in the next try. */
function promoting(
  items: readonly Item[],
  weightOf: (item: Item) => number,
  pack: (items: Item[]) => Packing,
): Packing[] {
  const weights = new Map(items.map((item) => [item, weightOf(item)]));
  const weight = (item: Item): number => weights.get(item) as number;
  return Array.from({ length: TRIES }, () => {
    const packing = pack(items.toSorted((a, b) => weight(b) - weight(a)));
    const deepest = packing.placed.reduce((most, { item, offset }) => Math.max(most, offset + item.bytes), 0);
    for (const { item, offset } of packing.placed)
      if (offset + item.bytes > DEEPEST.share * deepest || (item.interleaved && packing.depth > deepest))
        weights.set(item, weight(item) * DEEPEST.promotion);
    return packing;
  });
}

/** A variable, and the depth that it must hang below whatever the blocks above it are. */
export interface Stacked {
  readonly id: VariableId;
  readonly floor: number;
}

/** The variables of one tile group, nearest the top of memory first. That is where the interleaved region is. */
export function stackingOrder(
  ids: readonly VariableId[],
  schedule: Schedule,
  apart: Apart,
  thorough: boolean,
): Stacked[] {
  const intervals = conflictingLives(schedule);
  const items = ids.map((id): Item => {
    const variable = schedule.variables[id];
    const life = sum(intervals[id].map(({ start, end }) => end - start + 1));
    return {
      id,
      life,
      interleaved: variable.interleaved,
      bytes: roundUp(bytesOnFullestTile(variable), ALIGNMENT_BYTES),
    };
  });
  // Closing up would move blocks across the edges of memory elements, and open other gaps.
  const isRigid = thorough && apart.length > 0;
  const stacked = ({ placed }: Packing): Stacked[] =>
    placed
      .toSorted((a, b) => a.offset - b.offset)
      .map(({ item, offset }) => ({ id: item.id, floor: isRigid ? offset : 0 }));
  if (!thorough) {
    items.sort((a, b) => Number(b.interleaved) - Number(a.interleaved) || b.bytes - a.bytes);
    return stacked(packerFor(items, schedule, apart)(items));
  }

  const isLarge = ({ bytes, interleaved }: Item): boolean => interleaved || bytes >= LARGE_BYTES;
  const large = items.filter(isLarge);
  const small = items.filter((item) => !isLarge(item)).sort((a, b) => a.life - b.life);
  const pack = packerFor(large, schedule, apart);
  // Where lives nest, as around a step's accumulators, starting with the longest leaves fewer gaps.
  const packings = [
    ...promoting(large, ({ life }) => life, pack),
    ...promoting(large, ({ bytes }) => bytes, pack),
  ];
  const best = packings.reduce((a, b) => (b.depth < a.depth ? b : a));
  return [...stacked(best), ...small.map(({ id }) => ({ id, floor: 0 }))];
}
