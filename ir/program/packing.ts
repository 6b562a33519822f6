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
  if (after === first) ranges.splice(first, 0, start, end);
  else ranges.splice(first, after - first, Math.min(start, ranges[first]), Math.max(end, ranges[after - 1]));
}

/** One memory, filled first-fit. A segment tree over time keeps a placement near logarithmic. */
export class FirstFit {
  /** For each node, the bytes taken during all of its time, and during any of it. */
  private readonly throughout: Ranges[] = [];
  private readonly sometime: Ranges[] = [];

  constructor(private readonly duration: number) {}

  /** Takes the lowest offset that is free during all the intervals, and clear of each [start, end] in `avoid`. */
  place(intervals: readonly Interval[], bytes: number, avoid: readonly Ranges[] = []): number {
    const inside = new Set<number>();
    const around = new Set<number>();
    const visit = (interval: Interval, node: number, start: number, end: number): void => {
      if (interval.end < start || interval.start > end) return;
      this.throughout[node] ??= [];
      this.sometime[node] ??= [];
      if (interval.start <= start && end <= interval.end) {
        inside.add(node);
        return;
      }
      around.add(node);
      const middle = (start + end) >> 1;
      visit(interval, 2 * node, start, middle);
      visit(interval, 2 * node + 1, middle + 1, end);
    };
    for (const interval of intervals) visit(interval, 1, 0, this.duration - 1);

    const taken = [
      ...avoid,
      ...[...inside].map((node) => this.sometime[node]),
      ...[...around].map((node) => this.throughout[node]),
    ];
    let offset = 0;
    for (let before = -1; before !== offset; ) {
      before = offset;
      for (const ranges of taken)
        for (let i = firstAfter(ranges, offset); ranges[i] < offset + bytes; i += 2) offset = ranges[i + 1];
    }
    for (const node of inside) insert(this.throughout[node], offset, offset + bytes);
    for (const node of [...inside, ...around]) insert(this.sometime[node], offset, offset + bytes);
    return offset;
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
