// Gather and scatter, planned over [batch, rows, lookups, columns]. Exchanges never depend on data:
// the indices are multicast, and each tile acts on those that name its own rows.

import { product, roundUp, type Shape, type TensorType } from "../../ir/base/shape.js";
import type { OpOf } from "../../ir/graph/graph.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import { gatherVertex, type LookupSizes, scatterVertex } from "../../ir/vertex/kinds/lookup.js";
import {
  geometryOf,
  isPadded,
  type Layout,
  operandOf,
  originAlong,
  partStridesOf,
  partsOf,
  roomOf,
  validAlong,
} from "../layout/layout.js";
import { rowMajor } from "../layout/order.js";
import { mapFormula, mapFused } from "./fused.js";
import { BATCH, COLUMNS, LOOKUPS, type Lookup, planLookup, ROWS, residentLayout } from "./lookup-plan.js";
import type { Mapper } from "./mapper.js";
import { receive } from "./relayout.js";
import { mapInSlices } from "./slices.js";
import { rowMultiple } from "./spread.js";
import { type Formula, leaf, mapTerm, reduceTerm } from "./terms.js";
import { elementsOf, placedValue, splat, type Value, wholeVariable } from "./value.js";
import { reshape } from "./views.js";

const TABLE = [BATCH, ROWS, COLUMNS];
const ITEMS = [BATCH, LOOKUPS, COLUMNS];

function flatten(mapper: Mapper, batchRank: number, table: Value, indices: Value): Lookup {
  const batch = product(table.shape.slice(0, batchRank));
  const shape = [
    batch,
    table.shape[batchRank],
    product(indices.shape.slice(batchRank)),
    product(table.shape.slice(batchRank + 1)),
  ];
  return {
    shape,
    merged: [table.shape.slice(0, batchRank), table.shape.slice(batchRank + 1)],
    table: reshape(
      mapper,
      table,
      TABLE.map((axis) => shape[axis]),
    ),
    indices: reshape(mapper, indices, [batch, shape[LOOKUPS]]),
    trained: table.trained ?? false,
  };
}

/** `combined` is the axis whose parts have to be combined afterwards. */
function gridOf(mapper: Mapper, { shape, table }: Lookup, extents: Shape, combined: number): Layout {
  const own = table.placed && residentLayout(mapper, table.placed.view);
  // Workers write different rows, so rows are whole words.
  const columns =
    shape[COLUMNS] === 1 && combined === ROWS ? 1 : roundUp(extents[COLUMNS], rowMultiple(table.dtype));
  const geometry = geometryOf(shape, extents, rowMajor(4), extents.with(COLUMNS, columns));
  const parts = partsOf(geometry);
  const count = product(parts);
  if (own && parts[LOOKUPS] === 1 && TABLE.every((axis, i) => extents[axis] === own.extents[i]))
    return { ...geometry, partStrides: own.partStrides.toSpliced(LOOKUPS, 0, 1), tiles: own.tiles };
  return {
    ...geometry,
    partStrides: partStridesOf(parts, [LOOKUPS, ...TABLE]),
    tiles: mapper.tiles(count, !table.placed),
  };
}

function layoutOver(grid: Layout, axes: readonly number[]): Layout {
  const pick = (sizes: Shape): number[] => axes.map((axis) => sizes[axis]);
  return operandOf(
    grid,
    geometryOf(pick(grid.shape), pick(grid.extents), rowMajor(axes.length), pick(roomOf(grid))),
    axes.map((axis) => [axis]),
  );
}

function receiveOver(mapper: Mapper, value: Value, grid: Layout, axes: readonly number[]): Block {
  return receive(mapper, value, layoutOver(grid, axes));
}

function sizesOf(grid: Layout): LookupSizes {
  const [batch, rows, lookups, columns] = roomOf(grid);
  return {
    batch,
    rows,
    lookups,
    columns,
    firstRow: originAlong(grid, ROWS),
    tableRows: grid.shape[ROWS],
    validBatch: validAlong(grid, BATCH),
    validLookups: validAlong(grid, LOOKUPS),
  };
}

/** A result for each part of the grid along `combined`. */
function partialLayout(grid: Layout, combined: number): Layout {
  const room = roomOf(grid).with(combined, 1);
  return {
    ...grid,
    ...geometryOf(
      grid.shape.with(combined, partsOf(grid)[combined]),
      grid.extents.with(combined, 1),
      rowMajor(4),
      room,
    ),
  };
}

/** All but one of the partials are zero, so the bits of all together are that one, whatever it holds. */
function selection(partials: Value): Formula {
  const { dtype } = partials;
  if (dtype !== "f32" && dtype !== "f16") return reduceTerm("or", leaf(partials));
  return mapTerm("bitcast", [reduceTerm("or", mapTerm("bitcast", [leaf(partials)], "i32"))], dtype);
}

export function mapGather(mapper: Mapper, op: OpOf<"gather">, table: Value, indices: Value): Value {
  const { batchRank } = op;
  const type: TensorType = {
    dtype: table.dtype,
    shape: [...indices.shape, ...table.shape.slice(batchRank + 1)],
  };
  if (elementsOf(table) === 0 || elementsOf(indices) === 0) return splat(type, 0);
  const lookup = flatten(mapper, batchRank, table, indices);
  const plan = planLookup(mapper, lookup);
  if (typeof plan === "number") {
    const found = mapInSlices(mapper, {
      size: lookup.shape[LOOKUPS],
      length: plan,
      operands: [{ value: lookup.table }, { value: lookup.indices, axis: 1 }],
      resultAxis: 1,
      mapSlice: ([whole, some]) => mapGather(mapper, { ...op, batchRank: 1 }, whole, some),
    });
    return reshape(mapper, found, type.shape);
  }
  const grid = gridOf(mapper, lookup, plan, ROWS);
  const operands = [
    receiveOver(mapper, lookup.table, grid, TABLE),
    receiveOver(mapper, lookup.indices, grid, [BATCH, LOOKUPS]),
  ];
  const layout = partialLayout(grid, ROWS);
  const out = mapper.variable(type.dtype, layout);
  // Padding among the indices may hold anything.
  const allHeld =
    op.inRange && partsOf(grid)[ROWS] === 1 && !isPadded(grid, BATCH) && !isPadded(grid, LOOKUPS);
  mapper.compute(
    grid.tiles,
    gatherVertex(sizesOf(grid), operands[0], operands[1], mapper.blocks(out), allHeld),
  );
  const partials = placedValue(wholeVariable(mapper, out, layout));
  if (partials.shape[ROWS] === 1) return reshape(mapper, partials, type.shape);
  const [combined] = mapFused(mapper, {
    shape: ITEMS.map((axis) => lookup.shape[axis]),
    outputs: [selection(partials)],
    over: { shape: partials.shape, axes: [ROWS] },
  });
  return reshape(mapper, combined, type.shape);
}

export function mapScatter(
  mapper: Mapper,
  { batchRank, fn }: OpOf<"scatter">,
  table: Value,
  indices: Value,
  updates: Value,
): Value {
  if (elementsOf(table) === 0 || elementsOf(indices) === 0) return table;
  const lookup = flatten(mapper, batchRank, table, indices);
  const flat = reshape(
    mapper,
    updates,
    ITEMS.map((axis) => lookup.shape[axis]),
  );
  const plan = planLookup(mapper, lookup, fn);
  if (typeof plan === "number") {
    const updated = mapInSlices(mapper, {
      size: lookup.shape[LOOKUPS],
      length: plan,
      operands: [
        { value: lookup.indices, axis: 1 },
        { value: flat, axis: 1 },
      ],
      initial: lookup.table,
      mapSlice: ([at, items], _, sofar) =>
        mapScatter(mapper, { kind: "scatter", batchRank: 1, fn }, sofar as Value, at, items),
    });
    return reshape(mapper, updated, table.shape);
  }
  const grid = gridOf(mapper, lookup, plan, LOOKUPS);
  const layout = partialLayout(grid, LOOKUPS);
  const whole = layout.shape[LOOKUPS] === 1;
  const old = whole ? receiveOver(mapper, lookup.table, grid, TABLE) : undefined;
  const items = receiveOver(mapper, flat, grid, ITEMS);
  const out = mapper.variable(table.dtype, layout);
  mapper.compute(
    grid.tiles,
    scatterVertex(
      sizesOf(grid),
      fn,
      old,
      receiveOver(mapper, lookup.indices, grid, [BATCH, LOOKUPS]),
      items,
      mapper.blocks(out),
    ),
  );
  const partials = placedValue(wholeVariable(mapper, out, layout));
  if (whole || fn === "set") return reshape(mapper, partials, table.shape);
  const { shape } = lookup.table;
  const [total] = mapFused(mapper, {
    shape,
    outputs: [reduceTerm(fn, leaf(partials))],
    over: { shape: partials.shape, axes: [LOOKUPS] },
  });
  return reshape(
    mapper,
    mapFormula(mapper, shape, mapTerm(fn, [leaf(lookup.table), leaf(total)])),
    table.shape,
  );
}
