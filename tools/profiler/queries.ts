// Questions about a profile's details, which the library and the page both ask.

import type { Place } from "../../compiler/cost/memory.js";
import { firstPeak } from "../../compiler/cost/peak.js";
import { IntervalSums } from "../../ir/base/interval-sums.js";
import type { TileGroup } from "../../ir/program/program.js";
import type { Details, Liveness, StepProfile, VariableProfile } from "./types.js";

/** Unique among the rows of a report. */
export function opKey({ kind, name }: { readonly kind: string; readonly name: string }): string {
  return JSON.stringify([kind, name]);
}

export function isLiveAt({ live }: VariableProfile, position: number): boolean {
  return live.some(({ start, end }) => start <= position && position <= end);
}

export function bytesHeld({ ipu, tiles, blockBytes }: VariableProfile, place: Place): number {
  if (ipu !== place.ipu) return 0;
  if (place.tile === undefined) return tiles.length * blockBytes;
  let blocks = 0;
  for (let at = tiles.indexOf(place.tile); at >= 0; at = tiles.indexOf(place.tile, at + 1)) blocks++;
  return blocks * blockBytes;
}

/** What a place holds at a position of `order`, largest first. */
export function liveAt({ variables }: Details, place: Place, position: number): Liveness["atPeak"] {
  return variables
    .map((item, variable) => ({ variable, bytes: isLiveAt(item, position) ? bytesHeld(item, place) : 0 }))
    .filter(({ bytes }) => bytes)
    .sort((a, b) => b.bytes - a.bytes);
}

export function livenessAt(details: Details, place: Place): Liveness {
  const sums = new IntervalSums(Math.max(1, details.order.length));
  for (const variable of details.variables) {
    const size = bytesHeld(variable, place);
    for (const { start, end } of variable.live) sums.add(start, end, size);
  }
  const bytes = sums.totals();
  const peak = firstPeak(bytes);
  return { bytes, peak, atPeak: liveAt(details, place, peak) };
}

/** For each tile of their IPU, the most bytes that the variables have there at one of some `positions`, which ascend. */
export function mostLiveByTile(
  variables: readonly VariableProfile[],
  tileCount: number,
  positions: readonly number[],
): Float64Array {
  const events = variables.flatMap(({ live, tiles, blockBytes: bytes }) =>
    live.flatMap(({ start, end }) => [
      { at: start, tiles, bytes },
      { at: end + 1, tiles, bytes: -bytes },
    ]),
  );
  events.sort((a, b) => a.at - b.at);
  const [now, most] = [new Float64Array(tileCount), new Float64Array(tileCount)];
  let next = 0;
  for (const position of positions) {
    const before = next;
    for (; next < events.length && events[next].at <= position; next++) {
      const { tiles, bytes } = events[next];
      for (let block = 0; block < tiles.length; block++) now[tiles[block]] += bytes;
    }
    if (next > before)
      for (let tile = 0; tile < tileCount; tile++) if (now[tile] > most[tile]) most[tile] = now[tile];
  }
  return most;
}

export interface Spread {
  /** The greatest value, and the first tile that has it. */
  readonly most: number;
  readonly tile: number;
  readonly mean: number;
  /** Tiles whose value is not zero, of all that were counted. */
  readonly active: number;
  readonly count: number;
}

/** Over the tiles of some groups of one IPU, or else over all. */
export function spreadOf(
  values: Float64Array,
  groups: readonly Pick<TileGroup, "firstTile" | "tileCount">[] = [
    { firstTile: 0, tileCount: values.length },
  ],
): Spread {
  let [tile, total, active, count] = [groups[0]?.firstTile ?? 0, 0, 0, 0];
  for (const { firstTile, tileCount } of groups) {
    count += tileCount;
    for (let i = firstTile; i < firstTile + tileCount; i++) {
      if (values[i] > values[tile]) tile = i;
      if (values[i]) active++;
      total += values[i];
    }
  }
  return { most: values[tile] ?? 0, tile, mean: total / (count || 1), active, count };
}

/** Over the tiles that could have shared the step's work: not those of another IPU, nor IO tiles in a compute step. */
export function stepSpread({ groups }: Pick<Details, "groups">, step: StepProfile): Spread {
  return spreadOf(
    step.tileCycles,
    step.groups.map((group) => groups[group]),
  );
}

/** For each variable, the ops that read or write it in a run, in order. */
export function usersOf({ variables, steps }: Details): number[][] {
  const users = variables.map(() => new Set<number>());
  for (const { op, reads, writes } of steps) for (const id of [...reads, ...writes]) users[id].add(op);
  return users.map((ops) => [...ops]);
}

export function tileCountOf({ tiles }: VariableProfile): number {
  return new Set(tiles).size;
}

/** A block as a slice, such as "[0:16, 32:64]". */
export function showBlock({ shape, blockShape, starts }: VariableProfile, block: number): string {
  const ranges = shape.map((size, axis) => {
    const start = starts[axis][block];
    return `${start}:${Math.min(size, start + blockShape[axis])}`;
  });
  return `[${ranges.join(", ")}]`;
}
