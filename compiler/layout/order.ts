// The order of a block's elements, apart from its sizes, and how views change it.
import { range, type Shape } from "../../ir/base/shape.js";

/** `{ axes: [1, 0, 2, 3], grain: { axis: 1, size: 16 } }` of NCHW is [C/16][N][H][W][16]. */
export interface Order {
  /** Outermost first. */
  readonly axes: readonly number[];
  readonly grain?: { readonly axis: number; readonly size: number };
}

export function rowMajor(rank: number): Order {
  return { axes: range(rank) };
}

/** The axis along which neighbours in memory lie, or undefined for a single element. */
export function innerAxis(order: Order, shape: Shape): number | undefined {
  if (order.grain && shape[order.grain.axis] > 1) return order.grain.axis;
  return order.axes.findLast((axis) => shape[axis] > 1);
}

/** The same order, with `axis` innermost and no grain. */
export function withInner(order: Order, axis: number): Order {
  return { axes: [...order.axes.filter((other) => other !== axis), axis] };
}

/** Drops a grain that a short axis would leave largely empty. The axis stays innermost. */
export function fittedTo(order: Order, extents: Shape): Order {
  const { grain } = order;
  return grain && isShort(extents[grain.axis], grain.size) ? withInner(order, grain.axis) : order;
}

/** Whether an axis is too short to be cut or padded in units of `multiple`. */
export function isShort(size: number, multiple: number): boolean {
  return size < 2 * multiple && size !== multiple;
}

/** Axis i of the result is old axis `from[i]`, or new where that is undefined. New axes go outermost. */
export function renameOrder(order: Order, from: readonly (number | undefined)[]): Order {
  const kept = order.axes.map((axis) => from.indexOf(axis)).filter((axis) => axis >= 0);
  const axes = [...range(from.length).filter((axis) => !kept.includes(axis)), ...kept];
  const grained = order.grain ? from.indexOf(order.grain.axis) : -1;
  return order.grain && grained >= 0 ? { axes, grain: { axis: grained, size: order.grain.size } } : { axes };
}

/** Runs of old and new axes that hold the same elements. Axes of size 1 are in none. */
export interface AxisGroup {
  readonly from: readonly number[];
  readonly to: readonly number[];
}

export function reshapeGroups(from: Shape, to: Shape): AxisGroup[] {
  if (from.includes(0)) return [];
  const [olds, news] = [from, to].map((shape) => range(shape.length).filter((axis) => shape[axis] > 1));
  const groups: AxisGroup[] = [];
  for (let i = 0, j = 0; i < olds.length; ) {
    const [firstOld, firstNew] = [i, j];
    let oldSize = from[olds[i++]];
    let newSize = to[news[j++]];
    while (oldSize !== newSize) {
      if (oldSize < newSize) oldSize *= from[olds[i++]];
      else newSize *= to[news[j++]];
    }
    groups.push({ from: olds.slice(firstOld, i), to: news.slice(firstNew, j) });
  }
  return groups;
}

/** The nearest order in the new shape: a group's axes keep together, where its last old axis was. */
export function reshapeOrder(order: Order, from: Shape, to: Shape): Order {
  const groups = reshapeGroups(from, to);
  const endingAt = (axis: number | undefined): readonly number[] =>
    groups.find((group) => group.from.at(-1) === axis)?.to ?? [];
  const axes = [...range(to.length).filter((axis) => to[axis] === 1), ...order.axes.flatMap(endingAt)];
  const grained = endingAt(order.grain?.axis).at(-1);
  return order.grain && grained !== undefined
    ? { axes, grain: { axis: grained, size: order.grain.size } }
    : { axes };
}

/** For a reshape that only adds or drops axes of size 1: the old axis of each new one. */
export function unitReshape(from: Shape, to: Shape): (number | undefined)[] | undefined {
  const olds = range(from.length).filter((axis) => from[axis] !== 1);
  let next = 0;
  const sources = to.map((size) => (size === 1 ? undefined : olds[next++]));
  const same = next === olds.length && sources.every((axis, i) => axis === undefined || from[axis] === to[i]);
  return same ? sources : undefined;
}

/** The order that blocks with `room` can take and still be read by loops over that room, nearest to `order`. */
export function readableOrder(order: Order, room: Shape): Order {
  const { grain } = order;
  return grain && room[grain.axis] % grain.size !== 0 ? withInner(order, grain.axis) : order;
}
