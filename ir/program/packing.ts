// Packs items that each need some bytes during some intervals of time. It knows nothing of tensors.
import { firstIndexWhere } from "../base/binary-search.js";
import type { Interval } from "./liveness.js";

/** Byte ranges as [start, end, start, end, ...], ascending and apart. */
type Ranges = number[];

/** The index of the first range that ends after `offset`. */
function firstAfter(ranges: Ranges, offset: number): number {
  return 2 * firstIndexWhere(ranges.length >> 1, (i) => ranges[2 * i + 1] > offset);
}

function insert(ranges: Ranges, start: number, end: number): void {
  const first = firstAfter(ranges, start - 1);
  let after = first;
  while (after < ranges.length && ranges[after] <= end) after += 2;
  if (after === first) {
    ranges.splice(first, 0, start, end);
    return;
  }
  ranges[first] = Math.min(start, ranges[first]);
  ranges[first + 1] = Math.max(end, ranges[after - 1]);
  if (after > first + 2) ranges.splice(first + 2, after - first - 2);
}

/** The lives of some items, and the number of moments that they lie in. */
export interface Lives {
  readonly intervals: readonly (readonly Interval[])[];
  readonly duration: number;
}

/**
 * The same lives on a shorter clock, which ticks only where one ends after another has started. Whatever is live
 * at any other moment is also live at one of those, so two items meet on it exactly if they met before.
 */
export function atPeaks({ intervals, duration }: Lives): Lives {
  const [starting, ending] = [new Uint8Array(duration), new Uint8Array(duration)];
  for (const life of intervals)
    for (const { start, end } of life) {
      starting[start] = 1;
      ending[end] = 1;
    }
  const peaksBefore = new Int32Array(duration + 1);
  for (let time = 0, rising = 0; time < duration; time++) {
    rising |= starting[time];
    peaksBefore[time + 1] = peaksBefore[time] + (rising & ending[time]);
    rising &= ~ending[time];
  }
  const shortened = (life: readonly Interval[]): Interval[] => {
    const joined: { start: number; end: number }[] = [];
    for (const { start, end } of life) {
      const last = joined.at(-1);
      if (last?.end === peaksBefore[start] - 1) last.end = peaksBefore[end + 1] - 1;
      else joined.push({ start: peaksBefore[start], end: peaksBefore[end + 1] - 1 });
    }
    return joined;
  };
  return { intervals: intervals.map(shortened), duration: peaksBefore[duration] };
}

/** One memory, filled first-fit. A segment tree over time keeps a placement near logarithmic. */
export class FirstFit {
  /** Node 1 is the root, the children of node i are 2i and 2i + 1, and the leaf of moment t is `leaves` + t. */
  private readonly leaves: number;
  /** For each node, the bytes taken during all of its time, and during any of it. */
  private readonly throughout: (Ranges | undefined)[];
  private readonly sometime: (Ranges | undefined)[];
  /** For each node, the last placement that it lay above. */
  private readonly visited: Int32Array;
  private placements = 0;

  constructor(duration: number) {
    this.leaves = 2 ** Math.ceil(Math.log2(Math.max(1, duration)));
    this.throughout = new Array(2 * this.leaves);
    this.sometime = new Array(2 * this.leaves);
    this.visited = new Int32Array(this.leaves);
  }

  /** Takes the lowest offset that is free during all the intervals, and clear of each [start, end] in `avoid`. */
  place(intervals: readonly Interval[], bytes: number, avoid: readonly Ranges[] = []): number {
    const { throughout, sometime } = this;
    const inside = this.nodesCovering(intervals);
    const above = this.nodesAbove(inside);
    const taken = avoid.slice();
    for (const node of inside) if (sometime[node]) taken.push(sometime[node]);
    for (const node of above) if (throughout[node]) taken.push(throughout[node]);
    let offset = 0;
    // Round the lists, until all of them in a row have left the offset where it is.
    for (let list = 0, agreed = 0; agreed < taken.length; list = (list + 1) % taken.length, agreed++) {
      const ranges = taken[list];
      for (let i = firstAfter(ranges, offset); i < ranges.length && ranges[i] < offset + bytes; i += 2) {
        offset = ranges[i + 1];
        agreed = 0;
      }
    }
    const take = (tree: (Ranges | undefined)[], nodes: readonly number[]): void => {
      for (const node of nodes) {
        tree[node] ??= [];
        insert(tree[node], offset, offset + bytes);
      }
    };
    take(throughout, inside);
    take(sometime, inside);
    take(sometime, above);
    return offset;
  }

  /** The fewest nodes whose times make up the intervals. */
  private nodesCovering(intervals: readonly Interval[]): number[] {
    const nodes: number[] = [];
    for (const { start, end } of intervals)
      for (let low = this.leaves + start, high = this.leaves + end + 1; low < high; low >>= 1, high >>= 1) {
        if (low & 1) nodes.push(low++);
        if (high & 1) nodes.push(--high);
      }
    return nodes;
  }

  private nodesAbove(nodes: readonly number[]): number[] {
    const above: number[] = [];
    const placement = ++this.placements;
    for (const node of nodes)
      for (let up = node >> 1; up > 0 && this.visited[up] !== placement; up >>= 1) {
        this.visited[up] = placement;
        above.push(up);
      }
    return above;
  }
}

function raise(level: Float64Array, heights: Float64Array): void {
  for (let i = 0; i < level.length; i++) if (heights[i] > level[i]) level[i] = heights[i];
}

/** Many memories, each filled from the bottom: how high each is filled, over time. */
export class Skyline {
  /** Stretch i lasts from `starts[i]` until the next one starts. */
  private readonly starts = [0];
  private readonly heights: Float64Array[];

  constructor(memories: number) {
    this.heights = [new Float64Array(memories)];
  }

  /** Levels each memory over the intervals. The caller stacks its item by raising the heights returned. */
  level(intervals: readonly Interval[]): Float64Array {
    const level = new Float64Array(this.heights[0].length);
    const covered = new Set<Float64Array>();
    for (const { start, end } of intervals) {
      const first = this.cut(start);
      const count = this.cut(end + 1) - first;
      this.starts.splice(first, count, start);
      for (const heights of this.heights.splice(first, count, level)) covered.add(heights);
    }
    for (const heights of covered) raise(level, heights);
    return level;
  }

  /** The index of the stretch that starts at `time`, made if need be. */
  private cut(time: number): number {
    const at = firstIndexWhere(this.starts.length, (i) => this.starts[i] >= time);
    if (this.starts[at] !== time) {
      this.starts.splice(at, 0, time);
      this.heights.splice(at, 0, this.heights[at - 1]);
    }
    return at;
  }
}
