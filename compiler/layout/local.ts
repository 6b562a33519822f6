// Finds out whether a view can be read where it lies.
import { boundsOf, isCounting, picked, picksOut } from "../../ir/base/columns.js";
import { ceilDiv, product, range } from "../../ir/base/shape.js";
import type { Variable, VariableId } from "../../ir/program/program.js";
import type { Access, Block } from "../../ir/vertex/kinds/bound.js";
import {
  axisSpans,
  type Dim,
  geometryOf,
  type Layout,
  layoutOn,
  paddedRows,
  partStridesOf,
  partsOf,
  perBlock,
} from "./layout.js";
import type { Order } from "./order.js";
import { alongside, firstEndingAfter, offsetIn, type Spans } from "./spans.js";
import type { View } from "./view.js";

/** What geometry needs to know of a variable. */
export type Storage = Pick<Variable, "blockSize" | "parts" | "tiles">;

function spanAt(spans: Spans, index: number): Spans[number] {
  return spans[Math.min(firstEndingAfter(spans, index), spans.length - 1)];
}

/** For each block along an axis, what the part and the offset that it reads from gain. */
interface AxisMatch {
  readonly parts: readonly number[];
  readonly offsets: readonly number[];
}

/** Equal layouts share their spans, and there may be thousands. */
const knownMatches = new WeakMap<Spans, Map<string, AxisMatch | undefined>>();

/** Undefined unless each block of `extent` indices lies in one part, at the strides of `dims`. */
function matchAlong(spans: Spans, size: number, extent: number, dims: readonly Dim[]): AxisMatch | undefined {
  const known = knownMatches.get(spans) ?? new Map<string, AxisMatch | undefined>();
  knownMatches.set(spans, known);
  const key = dims.reduce(
    (text, dim) => `${text} ${dim.size} ${dim.unit} ${dim.stride}`,
    `${size} ${extent}`,
  );
  if (known.has(key)) return known.get(key);
  const parts: number[] = [];
  const offsets: number[] = [];
  const passed = alongside(spans, axisSpans(size, extent, dims, 1), (has, wants, shift) => {
    parts[wants.part] ??= has.part;
    offsets[wants.part] ??= shift;
    return parts[wants.part] === has.part && offsets[wants.part] === shift;
  });
  known.set(key, passed < size ? undefined : { parts, offsets });
  return known.get(key);
}

/**
 * How each block of `space` can read its share of `view` on its own tile, with one stride for each
 * of `loops`. Undefined if some share is elsewhere, or is not evenly spaced.
 */
export function localAccess(
  variables: readonly Storage[],
  view: View,
  space: Layout,
  loops: readonly Dim[] = space.dims,
): Access | undefined {
  if (view.pieces.length !== 1 || space.halos) return undefined;
  const [piece] = view.pieces;
  const variable = variables[piece.variable];
  const strides = loops.map(({ axis, unit, stride }) => {
    // A loop whose every further step is padding may read anything in bounds.
    if (unit >= Math.min(space.extents[axis], space.shape[axis]))
      return variable.blockSize === space.blockSize ? stride : 0;
    return offsetIn(spanAt(piece.axes[axis], unit), unit) - piece.axes[axis][0].offset;
  });
  const matches: AxisMatch[] = [];
  for (let axis = 0; axis < space.shape.length; axis++) {
    const dims: Dim[] = [];
    loops.forEach(({ axis: own, size, unit }, i) => {
      if (own === axis) dims.push({ axis, size, unit, stride: strides[i] });
    });
    const match = matchAlong(piece.axes[axis], space.shape[axis], space.extents[axis], dims);
    if (!match) return undefined;
    matches.push(match);
  }
  const blocks = perBlock(space, (axis, position) => matches[axis].parts[position], piece.part);
  if (!picksOut(variable.tiles, blocks, space.tiles)) return undefined;
  const offset = perBlock(space, (axis, position) => matches[axis].offsets[position], piece.offset);
  let [below, above] = [0, 0];
  for (const [i, { size }] of loops.entries()) {
    below += Math.min(0, (size - 1) * strides[i]);
    above += Math.max(0, (size - 1) * strides[i]);
  }
  const { least, greatest } = boundsOf(offset);
  if (least + below < 0 || greatest + above >= variable.blockSize) return undefined;
  return {
    variable: piece.variable,
    dtype: view.dtype,
    blocks,
    offset: least === greatest ? least : offset,
    strides,
  };
}

/** The blocks that already hold `view` exactly as `layout` would. */
export function residentBlocks(variables: readonly Storage[], view: View, layout: Layout): Block | undefined {
  if (variables[view.pieces[0]?.variable]?.blockSize !== layout.blockSize) return undefined;
  const access = localAccess(variables, view, layout);
  return access?.offset === 0 && access.strides.every((stride, i) => stride === layout.dims[i].stride)
    ? access
    : undefined;
}

/** The variable that is `view` in `layout`, block for block. */
export function residentVariable(
  variables: readonly Storage[],
  view: View,
  layout: Layout,
): VariableId | undefined {
  const found = residentBlocks(variables, view, layout);
  const whole =
    found && variables[found.variable].tiles.length === found.blocks.length && isCounting(found.blocks);
  return whole ? found.variable : undefined;
}

/**
 * A layout in `order` with the view's own cuts and tiles, if it has such cuts. `rowMultiple` pads
 * its rows. Whether the view can be read from it is for `localAccess` to say.
 */
export function followView(
  variables: readonly Storage[],
  view: View,
  order: Order,
  rowMultiple = 1,
): Layout | undefined {
  if (view.pieces.length !== 1) return undefined;
  const [{ variable, part, axes }] = view.pieces;
  const { shape } = view;
  const extents = axes.map(
    (spans, axis) => spans.find((span) => span.part !== spans[0].part)?.start ?? shape[axis],
  );
  if (product(shape.map((size, axis) => ceilDiv(size, extents[axis]))) > variables[variable].parts)
    return undefined;
  const geometry = geometryOf(shape, extents, order, paddedRows(extents, order, rowMultiple));
  const partAt = (axis: number, position: number): number =>
    spanAt(axes[axis], position * extents[axis]).part;
  const pace = shape.map((_, axis) => Math.abs(partAt(axis, 1) - partAt(axis, 0)));
  const partStrides = partStridesOf(
    partsOf(geometry),
    range(shape.length).sort((a, b) => pace[b] - pace[a]),
  );
  const { tiles } = variables[variable];
  const held = perBlock(layoutOn(geometry, partStrides, tiles), partAt, part);
  const same = held.length === tiles.length && isCounting(held);
  return layoutOn(geometry, partStrides, same ? tiles : picked(tiles, held));
}
