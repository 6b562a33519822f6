// Cuts of one axis that are also cuts of the several axes that it can be reshaped into.
import { divisors, product, type Shape, stridesOf } from "../../ir/base/shape.js";
import { extentsOf } from "./cuts.js";
import { geometryOf, type Layout, layoutOn, partsOf, roomOf } from "./layout.js";
import { reshapeGroups, reshapeOrder } from "./order.js";

/** The extents of a merged axis whose blocks are also blocks of the axes `sizes` that it splits into. */
export function splittableExtents(sizes: Shape, multiple: number, tiles: number): number[] {
  const extents = stridesOf(sizes).flatMap((inner, i) =>
    (i === 0 ? extentsOf(sizes[0], 1, tiles) : divisors(sizes[i])).map((count) => count * inner),
  );
  const whole = product(sizes);
  const aligned = extents.filter(
    (extent) => extent % multiple === 0 || extent % sizes[sizes.length - 1] === 0,
  );
  return [...new Set([whole, ...aligned])].sort((a, b) => b - a);
}

/** The very same blocks as a layout of `shape`, if that only splits axes and the cuts allow it. */
export function splitLayout(layout: Layout, shape: Shape): Layout | undefined {
  const [extents, room, partStrides] = [0, 1, 2].map(() => shape.map(() => 1));
  const oldRoom = roomOf(layout);
  for (const { from, to } of reshapeGroups(layout.shape, shape)) {
    const [old] = from;
    if (
      from.length > 1 ||
      (to.length > 1 && (oldRoom[old] !== layout.extents[old] || layout.order.grain?.axis === old))
    )
      return undefined;
    let [left, stride] = [layout.extents[old], layout.partStrides[old]];
    for (const axis of to.toReversed()) {
      const outermost = axis === to[0];
      extents[axis] = outermost ? left : Math.min(left, shape[axis]);
      if (!outermost && (left % extents[axis] !== 0 || shape[axis] % extents[axis] !== 0)) return undefined;
      room[axis] = to.length === 1 ? oldRoom[old] : extents[axis];
      partStrides[axis] = stride;
      stride *= shape[axis] / extents[axis];
      left /= extents[axis];
    }
  }
  const geometry = geometryOf(shape, extents, reshapeOrder(layout.order, layout.shape, shape), room);
  const same = geometry.blockSize === layout.blockSize && product(partsOf(geometry)) === layout.tiles.length;
  return same ? layoutOn(geometry, partStrides, layout.tiles) : undefined;
}
