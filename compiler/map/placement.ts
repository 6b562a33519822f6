// What users place themselves: `mapTo`, and their own vertices.

import { perWord } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import {
  ceilDiv,
  product,
  range,
  roundUp,
  type Shape,
  showShape,
  type TensorType,
} from "../../ir/base/shape.js";
import type { Mapping, OpOf } from "../../ir/graph/graph.js";
import { geometryOf, type Layout, paddedRows, partStridesOf, partsOf } from "../layout/layout.js";
import { residentVariable } from "../layout/local.js";
import { rowMajor } from "../layout/order.js";
import { cornerOf, isBroadcast, type View } from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { addRelayout, copyTo, deliver } from "./relayout.js";
import { elementsOf, placedValue, type Value, wholeVariable } from "./value.js";

function refuse(mapper: Mapper, why: string): Error {
  const { name, source } = mapper.opTable.list[mapper.site.op];
  return badInput(`${name}: ${why}${source && ` (at ${source})`}`);
}

function checkedTiles(mapper: Mapper, tiles: readonly number[]): number[] {
  const { firstTile, tileCount } = mapper.groups[mapper.site.group];
  const missing = tiles.find((tile) => !(tile >= 0 && tile < tileCount));
  if (missing !== undefined)
    throw refuse(mapper, `there is no tile ${missing}; the tiles that compute are 0 to ${tileCount - 1}`);
  return tiles.map((tile) => firstTile + tile);
}

/** Row-major blocks, which take the tiles in turn. */
function blocked(shape: Shape, extents: Shape, tiles: readonly number[], rowMultiple: number): Layout {
  const order = rowMajor(shape.length);
  const geometry = geometryOf(shape, extents, order, paddedRows(extents, order, rowMultiple));
  const parts = partsOf(geometry);
  return {
    ...geometry,
    partStrides: partStridesOf(parts, order.axes),
    tiles: Int32Array.from(range(product(parts)), (part) => tiles[part % tiles.length]),
  };
}

/** Stretches of the row-major order, as nearly equal as whole rows or parts of one row allow. */
function linearExtents(shape: Shape, tiles: number, multiple: number): number[] {
  let blocks = tiles;
  return shape.map((size, axis) => {
    const unit = axis === shape.length - 1 ? multiple : 1;
    const extent = Math.min(size, roundUp(ceilDiv(size, blocks), unit));
    blocks = extent === 1 ? Math.floor(blocks / size) : 1;
    return extent;
  });
}

export function mapPlacement(mapper: Mapper, x: Value, mapping: Mapping): Value {
  const { parts, tiles: listed } = mapping === "linear" ? { parts: undefined, tiles: undefined } : mapping;
  const tiles = checkedTiles(mapper, listed ?? range(mapper.groups[mapper.site.group].tileCount));
  if (parts && parts.length !== x.shape.length)
    throw refuse(
      mapper,
      `the mapping has parts for ${parts.length} axes, but the tensor is ${showShape(x.shape)}`,
    );
  if (elementsOf(x) === 0) return x;
  const tooMany = parts?.findIndex((count, axis) => count > x.shape[axis]) ?? -1;
  if (parts && tooMany >= 0)
    throw refuse(
      mapper,
      `axis ${tooMany} of ${showShape(x.shape)} cannot be cut into ${parts[tooMany]} parts; use at most ${x.shape[tooMany]}`,
    );
  const words = perWord(x.dtype);
  const extents = parts
    ? x.shape.map((size, axis) => ceilDiv(size, parts[axis]))
    : linearExtents(x.shape, tiles.length, words);
  const layout = blocked(x.shape, extents, tiles, words);
  const count = layout.tiles.length;
  mapper.opTable.describe(mapper.site.op, {
    rearranges: true,
    plan: `${count} block${count === 1 ? "" : "s"} of ${showShape(extents)}`,
  });
  const { view } = mapper.place(x, layout);
  const there = residentVariable(mapper.variables, view, layout);
  const placed =
    there !== undefined && mapper.isHere(there)
      ? wholeVariable(mapper, there, layout)
      : mapper.at(x.loadTime ? { sequence: mapper.entries.load } : {}, () =>
          addRelayout(mapper, view, layout),
        );
  return placedValue(placed, { loadTime: x.loadTime, pinned: true });
}

/** Where every tile wants the same elements, they are sent once. */
function multicast(view: View, layout: Layout): [View, Layout] {
  if (!isBroadcast(view, 0) || view.pieces.length === 0 || view.shape[0] === 1) return [view, layout];
  const shape = view.shape.with(0, 1);
  return [cornerOf(view, shape), { ...layout, shape, partOf: new Int32Array(layout.tiles.length) }];
}

export function mapVertex(mapper: Mapper, op: OpOf<"vertex">, args: readonly Value[]): Value[] {
  const tiles = checkedTiles(mapper, op.tiles);
  const layoutFor = ({ shape }: TensorType): Layout => blocked(shape, shape.with(0, 1), tiles, 1);
  const [inputs, outputs] = [[...args], [...op.results]];
  const results: Value[] = [];
  const operands = op.type.edges.map(({ access, name }) => {
    const arg = access === "out" ? undefined : (inputs.shift() as Value);
    const type = access === "in" ? (arg as Value) : (outputs.shift() as TensorType);
    if (product(type.shape) === 0) throw refuse(mapper, `the edge ${name} has no elements`);
    const layout = layoutFor(type);
    const view = arg && mapper.place(arg, layout).view;
    if (view && access === "in") return deliver(mapper, ...multicast(view, layout));
    const variable = view ? copyTo(mapper, view, layout) : mapper.variable(type.dtype, layout);
    results.push(placedValue(wholeVariable(mapper, variable, layout), { pinned: true }));
    return mapper.blocks(variable);
  });
  const fields = op.fields.map((value, i) =>
    typeof value === "number"
      ? value
      : op.type.fields[i].type === "f32"
        ? Float32Array.from(value)
        : Int32Array.from(value),
  );
  mapper.compute(Int32Array.from(tiles), { type: op.type, operands, fields, overwritable: [] });
  return results;
}
