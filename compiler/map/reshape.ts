// Reshapes a tensor that is on the tiles. Its elements move only where no view could describe the new shape cheaply.

import { product, type Shape, sum } from "../../ir/base/shape.js";
import { innerAxis, type Order, reshapeGroups, reshapeOrder, withInner } from "../layout/order.js";
import { splittableExtents } from "../layout/split.js";
import { reshapeView, rowsApart, sourceExtents, type View } from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { addRelayout, materialise } from "./relayout.js";
import { cutRules, isCrowded, spreadLayout } from "./spread.js";

/** Merging axes lists a span for each row. Past this many, it is cheaper to put the rows in order first. */
export const MOST_SPANS = 4096;

const MOST_ROW_PIECES = 256;

export function spansAfterMerge(view: View, axes: readonly number[]): number {
  const last = axes[axes.length - 1];
  const inOrder = axes.every(
    (axis, i) => i === 0 || view.order.axes.indexOf(axis) > view.order.axes.indexOf(axes[i - 1]),
  );
  const inner = innerAxis(view.order, view.shape);
  if (axes.length === 1 || (inOrder && (inner === last || !axes.includes(inner ?? -1)))) return 0;
  return (
    product(axes.slice(0, -1).map((axis) => view.shape[axis])) *
    sum(view.pieces.map((piece) => piece.axes[last].length))
  );
}

/** The order in which the axes of each group lie together, where the last of them was. */
function mergeable(order: Order, from: Shape, merged: Shape): Order {
  const inner = innerAxis(order, from) ?? -1;
  const group = reshapeGroups(from, merged).find((each) => each.from.includes(inner));
  const last = group?.from.at(-1) ?? inner;
  return reshapeOrder(
    reshapeOrder(last === inner ? order : withInner(order, last), from, merged),
    merged,
    from,
  );
}

export function reshapePlaced(mapper: Mapper, source: View, shape: Shape): View {
  const groups = reshapeGroups(source.shape, shape);
  const mergedShape = groups.map(({ to }) => product(to.map((axis) => shape[axis])));
  const scattered = groups.some(({ from }) => spansAfterMerge(source, from) > MOST_SPANS);
  const view = scattered
    ? addRelayout(
        mapper,
        source,
        spreadLayout(mapper, source, { order: mergeable(source.order, source.shape, mergedShape) }),
      ).view
    : source;
  const direct = reshapeView(view, shape);
  if (direct) return direct;
  // Some axis splits across the edges of its blocks, so cut it anew.
  const merged = reshapeView(view, mergedShape) as View;
  const sizes = groups.map(({ to }) => to.map((axis) => shape[axis]));
  const { grain } = merged.order;
  const order =
    grain && (sizes[grain.axis].at(-1) as number) % grain.size !== 0
      ? withInner(merged.order, grain.axis)
      : merged.order;
  const rules = cutRules(mergedShape, order).map((rule, i) =>
    sizes[i].length === 1 ? rule : splittableExtents(sizes[i], rule, mapper.site.tileCount),
  );
  const layout = spreadLayout(mapper, merged, { order, rules, near: sourceExtents(merged) });
  // A few long rows of awkward length cut into too few blocks. They stay where they are, as a piece each.
  const axis = sizes.findIndex(
    (each, i) =>
      each.length > 1 &&
      layout.extents[i] >= (each.at(-1) as number) &&
      product(each.slice(0, -1)) <= MOST_ROW_PIECES,
  );
  if (axis >= 0 && isCrowded(mapper, layout)) {
    const rows = rowsApart(merged, axis, sizes[axis].at(-1) as number);
    return reshapeView(rows, shape) ?? reshapePlaced(mapper, materialise(mapper, rows).view, shape);
  }
  return reshapeView(addRelayout(mapper, merged, layout).view, shape) as View;
}
