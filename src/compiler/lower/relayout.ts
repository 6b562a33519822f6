// The one routine that brings any view into any layout.
//
// An exchange moves whole words, and its code grows with its contiguous runs. So where the orders
// differ, a vertex rearranges each block first, afterwards, or halfway between two exchanges.
import { product, roundUp, type Shape } from "../../base/shape.js";
import type { VariableId } from "../../program/program.js";
import type { Block } from "../../vertex/kinds/bound.js";
import {
  geometryOf,
  isPadded,
  type Layout,
  offsetAlong,
  paddedRows,
  partsOf,
  refine,
  roomOf,
} from "../layout/layout.js";
import { followView, localAccess, residentBlocks } from "../layout/local.js";
import { fittedTo, type Order, withInner } from "../layout/order.js";
import { hasHoles, type View } from "../layout/view.js";
import type { Emitter } from "./emitter.js";
import { fetched } from "./links.js";
import { plainCopy, stridedCopy, wideType } from "./on-tile.js";
import { type Route, routeOf } from "./route.js";
import { cutRules, perWord, spreadLayout } from "./spread.js";
import { type Placed, wholeVariable } from "./value.js";

/** Blocks that hold `view` as `layout` says, moved only if need be. Padding along `zeroAxes` is zero. */
export function deliver(e: Emitter, source: View, layout: Layout, zeroAxes: readonly number[] = []): Block {
  const view = fetched(e, source);
  const padded = zeroAxes.filter((axis) => isPadded(layout, axis));
  const resident = residentBlocks(e.variables, view, layout);
  if (!resident) return e.blocks(copyTo(e, view, layout, padded));
  const whole = product(e.variables[resident.variable].cut.shape) === product(view.shape) && !view.repeats;
  return !padded.length || (whole && e.zeroPadded.has(resident.variable))
    ? resident
    : e.blocks(copyTo(e, view, layout, padded));
}

export function relaid(e: Emitter, view: View, layout: Layout): Placed {
  return wholeVariable(e, copyTo(e, view, layout), layout);
}

/** The order that blocks with `room` can take and still be read by loops over that room, nearest to `order`. */
export function readableOrder(order: Order, room: Shape): Order {
  const { grain } = order;
  return grain && room[grain.axis] % grain.size !== 0 ? withInner(order, grain.axis) : order;
}

/** Copies `source` into a variable of `layout`: `into`, or a new one. */
export function copyTo(
  e: Emitter,
  source: View,
  layout: Layout,
  zeroAxes: readonly number[] = [],
  into?: VariableId,
): VariableId {
  let view = fetched(e, source);
  if (zeroAxes.length && !Object.is(view.fill, 0) && hasHoles(view))
    view = relaid(e, view, spreadLayout(e, view, { order: layout.order })).view;
  const plain = !layout.partOf && !layout.halos && !zeroAxes.length;
  const direct = (plain && localCopy(e, view, layout)) || routeOf(e, view, layout, zeroAxes);
  let best = direct;
  if (!direct?.tidy) {
    const ways = [arrangeFirst, ...(plain ? [arrangeLast] : []), arrangeBetween];
    for (const way of ways) {
      const route = way(e, view, layout, zeroAxes);
      if (route && (!best || route.runs * 2 < best.runs)) best = route;
      if (best?.tidy) break;
    }
  }
  if (!best) return copyWidened(e, view, layout, zeroAxes, into);
  const variable = into ?? e.variable(view.dtype, layout);
  best.emit(variable);
  return variable;
}

type Way = (e: Emitter, view: View, layout: Layout, zeroAxes: readonly number[]) => Route | undefined;

function rearranging(e: Emitter, emit: () => void): void {
  e.at({ op: e.rows.rearranging(e.site.op) }, emit);
}

function localCopy(e: Emitter, view: View, layout: Layout): Route | undefined {
  const loops = refine(layout.dims, [view.order.grain]);
  const access = localAccess(e.variables, view, layout, loops);
  return (
    access && { runs: 0, tidy: true, emit: (to) => rearranging(e, () => stridedCopy(e, access, to, loops)) }
  );
}

/** Goes by way of a variable in `middle`, which `first` writes. */
function via(
  e: Emitter,
  view: View,
  first: Route | undefined,
  middle: Layout,
  second: (from: View) => Route | undefined,
): Route | undefined {
  if (!first) return undefined;
  const variable = e.variable(view.dtype, middle);
  const last = second(wholeVariable(e, variable, middle).view);
  if (!last) return undefined;
  return {
    runs: first.runs + last.runs,
    tidy: first.tidy && last.tidy,
    emit(to) {
      first.emit(variable);
      last.emit(to);
    },
  };
}

/** The cut of `layout` in another order, with room for loops that read the source's order. */
function reordered(layout: Layout, order: Order, source: View): Layout {
  const { extents } = layout;
  const { grain } = source.order;
  const room =
    grain && extents[grain.axis] > grain.size
      ? extents.with(grain.axis, roundUp(extents[grain.axis], grain.size))
      : extents;
  // A grain must not straddle two blocks.
  const cutAcross = order.grain && partsOf(layout)[order.grain.axis] > 1;
  const fitted = cutAcross ? readableOrder(order, extents) : fittedTo(order, extents);
  return {
    ...layout,
    ...geometryOf(layout.shape, extents, fitted, paddedRows(room, fitted, perWord(source.dtype))),
  };
}

const arrangeFirst: Way = (e, view, layout, zeroAxes) => {
  const followed = followView(e.variables, view, view.order);
  if (!followed) return undefined;
  const middle = reordered(followed, layout.order, view);
  return via(e, view, localCopy(e, view, middle), middle, (from) => routeOf(e, from, layout, zeroAxes));
};

const arrangeLast: Way = (e, view, layout) => {
  const room = roomOf(layout);
  const order = readableOrder(view.order, room);
  const before = {
    ...layout,
    ...geometryOf(layout.shape, layout.extents, order, paddedRows(room, order, perWord(view.dtype))),
  };
  const loops = refine(layout.dims, [order.grain]);
  const strides = loops.map(({ axis, unit }) => offsetAlong(before, axis, unit));
  return via(e, view, routeOf(e, view, before), before, ({ pieces }) => ({
    runs: 0,
    tidy: true,
    emit: (to) =>
      rearranging(e, () =>
        stridedCopy(e, { ...e.blocks(pieces[0].variable), offset: 0, strides }, to, loops),
      ),
  }));
};

const arrangeBetween: Way = (e, view, layout, zeroAxes) => {
  const rules = cutRules(view.shape, view.order, layout.order);
  const cut = spreadLayout(e, view, { order: view.order, near: sourceExtents(view), rules });
  const middle = reordered(cut, layout.order, view);
  return via(e, view, arrangeLast(e, view, middle, []), middle, (from) => routeOf(e, from, layout, zeroAxes));
};

/** Along each axis, how many indices in a row lie in one block. */
export function sourceExtents({ pieces, shape }: View): Shape {
  if (pieces.length !== 1) return shape;
  return pieces[0].axes.map((spans, axis) => {
    const next = spans.find((span) => span.part !== spans[0].part);
    return next ? next.start - spans[0].start : shape[axis];
  });
}

/** Elements of under 32 bits that do not move in whole words travel as words of their own. */
function copyWidened(
  e: Emitter,
  view: View,
  layout: Layout,
  zeroAxes: readonly number[],
  into?: VariableId,
): VariableId {
  const dtype = wideType(view.dtype);
  const widened = new Map(view.pieces.map(({ variable }) => [variable, variable]));
  rearranging(e, () => {
    for (const variable of widened.keys())
      widened.set(variable, plainCopy(e, variable, e.twin(variable, dtype)));
  });
  const pieces = view.pieces.map((piece) => ({
    ...piece,
    variable: widened.get(piece.variable) as VariableId,
  }));
  const wide = copyTo(e, { ...view, dtype, pieces }, layout, zeroAxes);
  const narrow = into ?? e.twin(wide, view.dtype);
  rearranging(e, () => plainCopy(e, wide, narrow));
  return narrow;
}
