// Plans the copies that write a layout's holes: the borders and padding that no piece of a view covers.
//
// They come from a variable with a short block of one value for each part. So the exchange that
// brings the pieces writes the holes too, and no vertex has to fill the blocks first.
import { ceilDiv, range } from "../../ir/base/shape.js";
import { type CopyPlan, planCopy } from "./boxes.js";
import { combinations, type Layout, partsOf } from "./layout.js";
import type { Span } from "./spans.js";
import type { Piece } from "./view.js";

/** Evenly spaced places in one part's block, along one axis. */
type Places = Omit<Span, "start">;

type Interval = [start: number, end: number];

/** The indices along an axis that some piece covers, in order. */
function coveredAlong(pieces: readonly Pick<Piece, "axes">[], axis: number): Interval[] {
  const intervals: Interval[] = [];
  for (const { start, length } of pieces
    .flatMap(({ axes }) => axes[axis])
    .sort((a, b) => a.start - b.start)) {
    const last = intervals.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], start + length);
    else intervals.push([start, start + length]);
  }
  return intervals;
}

function placesAlong(
  layout: Omit<Layout, "tiles">,
  axis: number,
  intervals: readonly Interval[],
): Record<"all" | "covered" | "holes", Places[]> {
  const dims = layout.dims.filter((dim) => dim.axis === axis);
  const { size, unit, stride } = dims.pop() ?? { size: 1, unit: 1, stride: 0 };
  const rows = combinations(dims);
  const [halo, extent] = [layout.halos?.[axis], layout.extents[axis]];
  const found: ReturnType<typeof placesAlong> = { all: [], covered: [], holes: [] };
  for (const position of range(partsOf(layout)[axis])) {
    const origin = halo ? halo.origins[position] : position * extent;
    const limit = origin + (halo?.reach ?? extent);
    const part = position * layout.partStrides[axis];
    const own = intervals.filter(([start, end]) => start < limit && end > origin);
    for (const { index, offset } of rows) {
      const add = (list: Places[], from: number, to: number): void => {
        if (to > from) list.push({ part, offset: offset + from * stride, length: to - from, stride });
      };
      const stepsTo = (at: number): number =>
        Math.min(size, Math.max(0, ceilDiv(Math.min(at, limit) - origin - index, unit)));
      let done = 0;
      for (const [start, end] of own) {
        const [first, last] = [stepsTo(start), stepsTo(end)];
        if (first === last) continue;
        add(found.holes, done, first);
        add(found.covered, first, last);
        done = last;
      }
      add(found.holes, done, size);
      add(found.all, 0, size);
    }
  }
  return found;
}

/** Part p of the source sends to part p. Its offsets follow the destination's while they stay within `sourceSize`, so that runs are long. */
function copyTo(axes: readonly (readonly Places[])[], sourceSize: number): CopyPlan {
  const wants = axes.map((list) => {
    let end = 0;
    return list.map(({ length, part, offset, stride }): Span => {
      end += length;
      return { start: end - length, length, part, offset, stride };
    });
  });
  const spans = wants.map((list) =>
    list.map(({ start, length, part, stride }): Span => {
      return { start, length, part, offset: 0, stride: length * stride <= sourceSize ? stride : 0 };
    }),
  );
  return planCopy({ part: 0, offset: 0, axes: spans }, wants);
}

/**
 * One copy for each axis that has holes, from blocks of `sourceSize` elements. They leave out any hole that lies in line
 * with a piece along every axis, as one between pieces set corner to corner does.
 */
export function planHoles(
  pieces: readonly Pick<Piece, "axes">[],
  layout: Omit<Layout, "tiles">,
  sourceSize: number,
): CopyPlan[] {
  const axes = range(layout.shape.length);
  const places = axes.map((axis) => placesAlong(layout, axis, coveredAlong(pieces, axis)));
  // Outer axes take the corners, which makes their runs whole rows.
  const pace = (axis: number): number => places[axis].all[0].stride || layout.blockSize;
  const outerFirst = axes.toSorted((a, b) => pace(b) - pace(a));
  return outerFirst.flatMap((holed, rank) => {
    const lists = places.map(({ all, covered, holes }, axis) =>
      axis === holed ? holes : outerFirst.indexOf(axis) < rank ? covered : all,
    );
    return lists.every(({ length }) => length > 0) ? [copyTo(lists, sourceSize)] : [];
  });
}
