// Works out the strided boxes that copy a view into a layout.
//
// Each axis is matched by itself, and its matches are folded into loops. A box is one match from
// every axis, so the work follows the number of boxes, never of elements.
import { boundsOf, groupBy, picked } from "../../ir/base/columns.js";
import { ceilDiv, product, range, roundUp, stridesOf, sum } from "../../ir/base/shape.js";
import type { Boxes, BoxShape, Stride } from "../../ir/program/program.js";
import { combinations, type Layout, partsOf } from "./layout.js";
import { firstEndingAfter, offsetIn, type Span, type Spans } from "./spans.js";
import type { Piece } from "./view.js";

/** Places in the destination that want indices `start`, `start + step`, ... They may overlap or repeat. */
export interface Want extends Span {
  readonly step?: number;
}

/**
 * What a layout wants along one axis. With `repeatFrom`, its padding wants copies of indices below
 * that: padding must be written, and an exchange that also covers it saves a step that fills it.
 */
export function wantsOf(layout: Layout, axis: number, repeatFrom?: number): Want[] {
  const dims = layout.dims.filter((dim) => dim.axis === axis);
  const row = dims.pop() ?? { size: 1, unit: 1, stride: 0 };
  const rows = combinations(dims);
  const halo = layout.halos?.[axis];
  const extent = layout.extents[axis];
  const wants: Want[] = [];
  const parts = partsOf(layout)[axis];
  for (let position = 0; position < parts; position++) {
    const origin = halo ? halo.origins[position] : position * extent;
    const end = repeatFrom ?? Math.min(layout.shape[axis], origin + (halo?.reach ?? extent));
    const part = position * layout.partStrides[axis];
    for (const { index, offset } of rows) {
      for (let done = 0; done < row.size; ) {
        let start = origin + index + done * row.unit;
        if (start >= end && repeatFrom === undefined) break;
        // Its own indices come from senders that have less than a full share to send.
        if (start >= end) start = origin + ((start - origin) % (end - origin));
        const length = Math.min(row.size - done, ceilDiv(end - start, row.unit));
        wants.push({
          start,
          length,
          step: row.unit,
          part,
          offset: offset + done * row.stride,
          stride: row.stride,
        });
        done += length;
      }
    }
  }
  return wants;
}

/** Lengthens the last span to the end of its word, which belongs to the same block. */
export function toWordEnd(spans: Spans, perWord: number): Spans {
  const last = spans[spans.length - 1];
  if (last.stride !== 1 && last.length > 1) return spans;
  return spans.with(-1, {
    ...last,
    stride: 1,
    length: roundUp(last.offset + last.length, perWord) - last.offset,
  });
}

interface Match {
  readonly fromPart: number;
  readonly toPart: number;
  readonly from: number;
  readonly to: number;
  /** An index into the axis's `nests`. */
  readonly nest: number;
}

interface AxisMatches {
  readonly matches: readonly Match[];
  readonly nests: readonly (readonly Stride[])[];
}

/** Nests of loops, numbered from 0, which has no loops. */
class Nests {
  readonly all: Stride[][] = [[]];
  /** For each nest, those that have one more loop around it. */
  private readonly outer: number[][] = [[]];

  /** The nest of one more loop around `inner`. */
  around(inner: number, count: number, from: number, to: number): number {
    if (count === 1) return inner;
    const known = this.outer[inner];
    for (let i = known.length - 1; i >= 0; i--) {
      const loop = this.all[known[i]][0];
      if (loop.count === count && loop.from === from && loop.to === to) return known[i];
    }
    known.push(this.all.length);
    this.outer.push([]);
    return this.all.push([{ count, from, to }, ...this.all[inner]]) - 1;
  }
}

function addMatches(matches: Match[], nests: Nests, spans: Spans, want: Want): void {
  const { start, length, step = 1, part, offset, stride } = want;
  for (let i = firstEndingAfter(spans, start); i < spans.length; i++) {
    const span = spans[i];
    const first = Math.max(0, ceilDiv(span.start - start, step));
    if (first >= length) break;
    const count = Math.min(length, ceilDiv(span.start + span.length - start, step)) - first;
    if (count <= 0) continue;
    matches.push({
      fromPart: span.part,
      toPart: part,
      from: offsetIn(span, start + first * step),
      to: offset + first * stride,
      nest: nests.around(0, count, span.stride * step, stride),
    });
  }
}

function compareMatches(a: Match, b: Match): number {
  return a.toPart - b.toPart || a.fromPart - b.fromPart || a.nest - b.nest || a.to - b.to;
}

/** Matches of one shape between the same blocks fold into a loop wherever they are evenly spaced. */
function folded(matches: readonly Match[], nests: Nests): Match[] {
  const result: Match[] = [];
  for (let i = 0, count = 1; i < matches.length; i += count) {
    const { fromPart, toPart, from, to, nest } = matches[i];
    const second = matches[Math.min(i + 1, matches.length - 1)];
    const fromStep = second.from - from;
    const toStep = second.to - to;
    for (count = 1; i + count < matches.length; count++) {
      const next = matches[i + count];
      const alike = next.toPart === toPart && next.fromPart === fromPart && next.nest === nest;
      if (!alike || next.from !== from + count * fromStep || next.to !== to + count * toStep) break;
    }
    result.push(
      count === 1
        ? matches[i]
        : { fromPart, toPart, from, to, nest: nests.around(nest, count, fromStep, toStep) },
    );
  }
  return result;
}

function matchAxis(spans: Spans, wants: readonly Want[]): AxisMatches {
  const nests = new Nests();
  let matches: Match[] = [];
  for (let i = 0; i < wants.length; i++) addMatches(matches, nests, spans, wants[i]);
  for (let before = Infinity; matches.length < before; ) {
    before = matches.length;
    matches = folded(matches.sort(compareMatches), nests);
  }
  return { matches, nests: nests.all };
}

/** Puts loops in the destination's order, and joins those that are contiguous on both sides. */
function boxShape(strides: readonly Stride[]): BoxShape {
  const loops: Stride[] = [];
  for (const loop of strides.toSorted((a, b) => a.to - b.to)) {
    const inner = loops[0];
    if (inner && loop.from === inner.from * inner.count && loop.to === inner.to * inner.count)
      loops[0] = { ...inner, count: inner.count * loop.count };
    else loops.unshift(loop);
  }
  const last = loops.at(-1);
  return last?.from === 1 && last.to === 1
    ? { loops: loops.slice(0, -1), run: last.count }
    : { loops, run: 1 };
}

/** A copy of one piece that has been sized up, but whose boxes have not been listed. */
export interface CopyPlan {
  /** What the piece adds to every source part and offset. */
  readonly part: number;
  readonly offset: number;
  readonly axes: readonly AxisMatches[];
  /** One for each choice of a nest from every axis, in row-major order, and how many boxes have it. */
  readonly shapes: readonly BoxShape[];
  readonly boxCounts: readonly number[];
  readonly runs: number;
  readonly elements: number;
  /** How many parts send, and the most elements that one part sends and receives. */
  readonly senders: number;
  readonly mostSent: number;
  readonly mostReceived: number;
}

/** How many matches have each nest, in order of first use. */
function nestCounts({ matches }: AxisMatches): Map<number, number> {
  const counts = new Map<number, number>();
  for (const { nest } of matches) counts.set(nest, (counts.get(nest) ?? 0) + 1);
  return counts;
}

/** The indices that each part along an axis sends, or receives. */
function loadsAlong({ matches, nests }: AxisMatches, side: "fromPart" | "toPart"): number[] {
  const sizes = nests.map((loops) => product(loops.map(({ count }) => count)));
  const loads = new Map<number, number>();
  for (const match of matches) loads.set(match[side], (loads.get(match[side]) ?? 0) + sizes[match.nest]);
  return [...loads.values()];
}

export function planCopy(piece: Omit<Piece, "variable">, wants: readonly (readonly Want[])[]): CopyPlan {
  const axes = piece.axes.map((spans, axis) => matchAxis(spans, wants[axis]));
  let choices = [{ loops: [] as Stride[], boxes: 1 }];
  for (const axis of axes) {
    const counts = [...nestCounts(axis)];
    choices = choices.flatMap(({ loops, boxes }) =>
      counts.map(([nest, count]) => ({ loops: [...loops, ...axis.nests[nest]], boxes: boxes * count })),
    );
  }
  const shapes = choices.map(({ loops }) => boxShape(loops));
  const runs = shapes.map(({ loops }, i) => choices[i].boxes * product(loops.map(({ count }) => count)));
  const [sent, received] = (["fromPart", "toPart"] as const).map((side) =>
    axes.map((axis) => loadsAlong(axis, side)),
  );
  const most = (loads: number[][]): number => product(loads.map((each) => Math.max(0, ...each)));
  return {
    part: piece.part,
    offset: piece.offset,
    axes,
    shapes,
    boxCounts: choices.map(({ boxes }) => boxes),
    runs: sum(runs),
    elements: sum(shapes.map(({ run }, i) => run * runs[i])),
    senders: product(sent.map(({ length }) => length)),
    mostSent: most(sent),
    mostReceived: most(received),
  };
}

/** Whether every run is made of whole, aligned words. */
export function movesWholeWords({ offset, axes, shapes }: CopyPlan, perWord: number): boolean {
  const whole = (value: number): boolean => value % perWord === 0;
  return (
    whole(offset) &&
    axes.every(({ matches }) => matches.every(({ from, to }) => whole(from) && whole(to))) &&
    shapes.every(({ loops, run }) => whole(run) && loops.every(({ from, to }) => whole(from) && whole(to)))
  );
}

/** `base` plus one term from each list, for every choice of terms. The first list's choice varies fastest. */
function fillSums(sums: Int32Array, base: number, terms: readonly Int32Array[]): Int32Array {
  sums[0] = base;
  let filled = 1;
  for (const list of terms) {
    for (let i = list.length - 1; i >= 0; i--) {
      const value = list[i];
      for (let j = 0, at = i * filled; j < filled; j++) sums[at + j] = sums[j] + value;
    }
    filled *= list.length;
  }
  return sums;
}

export function listBoxes({ part, offset, axes, shapes, boxCounts }: CopyPlan): Boxes {
  const sums = new Int32Array(sum(boxCounts));
  const unsorted = (base: number, term: (match: Match, axis: number) => number): Int32Array =>
    fillSums(
      sums,
      base,
      axes.map(({ matches }, axis) => new Int32Array(matches.map((match) => term(match, axis)))),
    );
  unsorted(0, (match) => match.toPart);
  const { order } = groupBy(sums, sums.length && boundsOf(sums).greatest + 1);
  const toPart = picked(sums, order);
  const column: typeof unsorted = (base, term) => picked(unsorted(base, term), order);
  const nestsInUse = axes.map((axis) => [...nestCounts(axis).keys()]);
  const shapeStrides = stridesOf(nestsInUse.map(({ length }) => length));
  return {
    shapes,
    shape: column(0, (match, axis) => nestsInUse[axis].indexOf(match.nest) * shapeStrides[axis]),
    fromPart: column(part, (match) => match.fromPart),
    fromOffset: column(offset, (match) => match.from),
    toPart,
    toOffset: column(0, (match) => match.to),
  };
}

/** Each block of a variable to the same block of another. */
export function blockForBlock(parts: number, blockSize: number): CopyPlan {
  const spans = range(parts).map((part) => ({
    start: part * blockSize,
    length: blockSize,
    part,
    offset: 0,
    stride: 1,
  }));
  return planCopy({ part: 0, offset: 0, axes: [spans] }, [spans]);
}
