// A layout is a cut of each axis, a tile for each block, and the order of a block's elements.
// All blocks have one size, so the last along an axis may end in padding. Padding is always
// written, but holds anything unless its reader asks for zeros.
import { isCounting, picked } from "../../ir/base/columns.js";
import { ceilDiv, product, range, roundUp, type Shape } from "../../ir/base/shape.js";
import { innerAxis, type Order, renameOrder } from "./order.js";
import type { Span, Spans } from "./spans.js";

/** One digit of an axis: a step along it moves `unit` indices, and `stride` elements in memory. */
export interface Dim {
  readonly axis: number;
  readonly size: number;
  readonly unit: number;
  readonly stride: number;
}

/** Blocks that overlap: each holds `reach` indices from its own origin. */
export interface Halo {
  readonly origins: readonly number[];
  readonly reach: number;
}

/** What every block of a tensor looks like. */
export interface Geometry {
  readonly shape: Shape;
  /** Indices in a block, along each axis. */
  readonly extents: Shape;
  readonly order: Order;
  /** Outermost first. None has size 1. */
  readonly dims: readonly Dim[];
  readonly blockSize: number;
  /** Only for operands that are received. Where it is given, it takes the place of the cut. */
  readonly halos?: readonly (Halo | undefined)[];
}

export interface Layout extends Geometry {
  /** What a step to the next block along each axis adds to the part's number. */
  readonly partStrides: Shape;
  readonly tiles: Int32Array;
  /** The part that each block holds, when some are held more than once. */
  readonly partOf?: Int32Array;
}

/**
 * It names each field, because Node 20 gives every `{ ...geometry, tiles }` a hidden class of its own, which
 * slows down all code that reads layouts.
 */
export function layoutOn(
  { shape, extents, order, dims, blockSize, halos }: Geometry,
  partStrides: Shape,
  tiles: Int32Array,
  partOf?: Int32Array,
): Layout {
  return { shape, extents, order, dims, blockSize, halos, partStrides, tiles, partOf };
}

export type Digit = Omit<Dim, "stride">;

/** Lays digits out with no gaps, outermost first. */
export function packed(digits: readonly Digit[]): Pick<Geometry, "dims" | "blockSize"> {
  const dims: Dim[] = [];
  let blockSize = 1;
  for (const { axis, size, unit } of digits.toReversed()) {
    if (size === 1) continue;
    const inner = dims[0];
    if (inner?.axis === axis && inner.unit * inner.size === unit)
      dims[0] = { ...inner, size: inner.size * size };
    else dims.unshift({ axis, size, unit, stride: blockSize });
    blockSize *= size;
  }
  return { dims, blockSize };
}

/** `room` is how many indices a block has room for along each axis, before rounding up to the grain. */
export function geometryOf(shape: Shape, extents: Shape, order: Order, room: Shape = extents): Geometry {
  const { grain } = order;
  const digits = order.axes.map((axis) => {
    const unit = axis === grain?.axis ? grain.size : 1;
    return { axis, size: ceilDiv(room[axis], unit), unit };
  });
  if (grain) digits.push({ axis: grain.axis, size: grain.size, unit: 1 });
  const { dims, blockSize } = packed(digits);
  return { shape, extents, order, dims, blockSize };
}

/** The room that makes each row of a block a whole number of `multiple` elements. */
export function paddedRows(extents: Shape, order: Order, multiple: number): Shape {
  const inner = innerAxis(order, extents);
  return inner === undefined ? extents : extents.with(inner, roundUp(extents[inner], multiple));
}

export function roomOf(geometry: Geometry): number[] {
  const room = geometry.shape.map(() => 1);
  for (const { axis, size } of geometry.dims) room[axis] *= size;
  return room;
}

export function partsOf({ shape, extents, halos }: Pick<Geometry, "shape" | "extents" | "halos">): number[] {
  return shape.map((size, axis) => halos?.[axis]?.origins.length ?? ceilDiv(size, extents[axis]));
}

/** Numbers the parts along `axes`, outermost first. */
export function partStridesOf(parts: Shape, axes: readonly number[]): number[] {
  const strides = parts.map(() => 1);
  let count = 1;
  for (const axis of axes.toReversed()) {
    strides[axis] = count;
    count *= parts[axis];
  }
  return strides;
}

/** For each block, the sum over the axes of `term(axis, the block's position along it)`. */
export function perBlock(
  layout: Layout,
  term: (axis: number, position: number) => number,
  base = 0,
): Int32Array {
  const parts = partsOf(layout);
  const sums = new Int32Array(product(parts)).fill(base);
  for (let axis = 0; axis < parts.length; axis++) {
    const stride = layout.partStrides[axis];
    for (let position = 0; position < parts[axis]; position++) {
      const value = term(axis, position);
      if (value !== 0) addToRuns(sums, value, position * stride, stride, stride * parts[axis]);
    }
  }
  return layout.partOf ? picked(sums, layout.partOf) : sums;
}

/** Adds to `length` elements from `start`, and to as many every `period` after. */
function addToRuns(sums: Int32Array, value: number, start: number, length: number, period: number): void {
  for (let first = start; first < sums.length; first += period)
    for (let i = first; i < first + length; i++) sums[i] += value;
}

/** How many of each block's indices along `axis` are not padding: one number if all agree. */
export function validAlong(layout: Layout, axis: number): number | Int32Array {
  const extent = layout.extents[axis];
  const size = layout.shape[axis];
  if (size % extent === 0 || size < extent) return Math.min(size, extent);
  return perBlock(layout, (other, position) =>
    other === axis ? Math.min(extent, size - position * extent) : 0,
  );
}

/** The index along `axis` at which each block starts. */
export function originAlong(layout: Layout, axis: number): Int32Array {
  return perBlock(layout, (other, position) => (other === axis ? position * layout.extents[axis] : 0));
}

/**
 * Gives each block of `grid` the block of an operand that it works on. `uses[axis]` lists the grid
 * axes that choose the operand's position along `axis`; along any other the operand is multicast.
 */
export function operandOf(grid: Layout, geometry: Geometry, uses: readonly (readonly number[])[]): Layout {
  const gridParts = partsOf(grid);
  const pace = uses.map((axes) =>
    Math.max(0, ...axes.filter((axis) => gridParts[axis] > 1).map((axis) => grid.partStrides[axis])),
  );
  const partStrides = partStridesOf(
    partsOf(geometry),
    range(uses.length).sort((a, b) => pace[b] - pace[a]),
  );
  const scales = gridParts.map(() => 0);
  for (const [axis, axes] of uses.entries()) {
    for (const [i, used] of axes.entries())
      scales[used] = partStrides[axis] * product(axes.slice(i + 1).map((inner) => gridParts[inner]));
  }
  const partOf = perBlock(grid, (axis, position) => position * scales[axis]);
  return layoutOn(geometry, partStrides, grid.tiles, isCounting(partOf) ? undefined : partOf);
}

/** Axis i of the result is old axis `from[i]`, or a new one of size 1. Axes left out must be uncut, and lose their dims. */
export function renameLayout(layout: Layout, from: readonly (number | undefined)[]): Layout {
  const pick = (list: Shape): number[] => from.map((axis) => (axis === undefined ? 1 : list[axis]));
  const dims = layout.dims.map((dim) => ({ ...dim, axis: from.indexOf(dim.axis) }));
  const kept = dims.filter((dim) => dim.axis >= 0);
  return {
    ...layout,
    shape: pick(layout.shape),
    extents: pick(layout.extents),
    partStrides: pick(layout.partStrides),
    order: renameOrder(layout.order, from),
    ...(kept.length === dims.length ? { dims } : packed(kept)),
  };
}

/** `count` rows of one layout along a new axis 0, which is outermost in each block. */
export function stacked(row: Layout, count: number): Layout {
  const lifted = renameLayout(row, [undefined, ...range(row.shape.length)]);
  return {
    ...lifted,
    shape: lifted.shape.with(0, count),
    extents: lifted.extents.with(0, count),
    dims: [{ axis: 0, size: count, unit: 1, stride: row.blockSize }, ...lifted.dims],
    blockSize: count * row.blockSize,
  };
}

/** Every combination of the digits, as the index and the offset that it adds. */
export function combinations(dims: readonly Dim[]): { index: number; offset: number }[] {
  let all = [{ index: 0, offset: 0 }];
  for (const { size, unit, stride } of dims) {
    const outer = all;
    all = [];
    for (const { index, offset } of outer)
      for (let i = 0; i < size; i++) all.push({ index: index + i * unit, offset: offset + i * stride });
  }
  return all;
}

/** Where the indices of an axis lie, given its dims. Padding is left out. */
export function axisSpans(size: number, extent: number, dims: readonly Dim[], partStride: number): Spans {
  const byUnit = dims.toSorted((a, b) => b.unit - a.unit);
  const row = byUnit.pop() ?? { size: 1, stride: 0 };
  const rows = combinations(byUnit);
  const spans: Span[] = [];
  for (let origin = 0, part = 0; origin < size; origin += extent, part += partStride) {
    const valid = Math.min(extent, size - origin);
    for (const { index, offset } of rows) {
      if (index < valid)
        spans.push({
          start: origin + index,
          length: Math.min(row.size, valid - index),
          part,
          offset,
          stride: row.stride,
        });
    }
  }
  return spans;
}

export function spansOf(layout: Omit<Layout, "tiles">): Spans[] {
  return layout.shape.map((size, axis) =>
    axisSpans(
      size,
      layout.extents[axis],
      layout.dims.filter((dim) => dim.axis === axis),
      layout.partStrides[axis],
    ),
  );
}

/** Where an index along one axis lies in a block. */
export function offsetAlong({ dims }: Geometry, axis: number, index: number): number {
  let offset = 0;
  for (const dim of dims)
    if (dim.axis === axis) offset += (Math.floor(index / dim.unit) % dim.size) * dim.stride;
  return offset;
}

/** Splits dims at each grain that they span a whole number of, so that a block with that grain has one stride for each. */
export function refine(dims: readonly Dim[], grains: readonly Order["grain"][]): Dim[] {
  return grains.reduce<Dim[]>(
    (loops, grain) =>
      loops.flatMap((dim) => {
        const inner = dim.axis === grain?.axis ? grain.size / dim.unit : 0;
        if (inner <= 1 || inner >= dim.size || dim.size % inner !== 0) return [dim];
        return [
          { ...dim, size: dim.size / inner, unit: dim.unit * inner, stride: dim.stride * inner },
          { ...dim, size: inner },
        ];
      }),
    [...dims],
  );
}

/** Whether some block has room along `axis` for indices that it does not hold. */
export function isPadded(layout: Geometry, axis: number): boolean {
  return roomOf(layout)[axis] * partsOf(layout)[axis] > layout.shape[axis];
}
