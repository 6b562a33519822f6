// Gather and scatter, planned over [batch, rows, lookups, columns]. Exchanges never depend on data:
// the indices are multicast, and each tile acts on those that name its own rows.

import { bytesOf } from "../../ir/base/dtype.js";
import {
  ceilDiv,
  product,
  roundUp,
  type Shape,
  showShape,
  sizeBytes,
  type TensorType,
} from "../../ir/base/shape.js";
import type { OpOf } from "../../ir/graph/graph.js";
import { type Block, VECTOR_BYTES } from "../../ir/vertex/kinds/bound.js";
import { gatherVertex, type LookupSizes, scatterVertex } from "../../ir/vertex/kinds/lookup.js";
import { runCyclesAt } from "../cost/exchange-cost.js";
import { type LookupProblem, lookupPricer } from "../cost/lookup-cost.js";
import { cheapestCut } from "../layout/cuts.js";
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
import { followView, residentBlocks } from "../layout/local.js";
import { rowMajor } from "../layout/order.js";
import { splittableExtents } from "../layout/split.js";
import type { View } from "../layout/view.js";
import type { Candidate } from "./choices.js";
import type { Mapper } from "./mapper.js";
import { mapFormula, mapFused } from "./nest.js";
import { receive } from "./relayout.js";
import { mapInSlices } from "./slices.js";
import { rowMultiple } from "./spread.js";
import { type Formula, leaf, mapTerm, reduceTerm } from "./terms.js";
import { elementsOf, placedValue, splat, type Value, wholeVariable } from "./value.js";
import { reshape } from "./views.js";

const [BATCH, ROWS, LOOKUPS, COLUMNS] = [0, 1, 2, 3];
const TABLE = [BATCH, ROWS, COLUMNS];
const ITEMS = [BATCH, LOOKUPS, COLUMNS];

/** A table that stays on the tiles may take this many times its even share of one, but no more than `bytes` beyond it. A small one may take `bytes`. */
const MOST_TABLE = { shares: 1.4, bytes: 16 * 1024 } as const;

const MOST_SLICES = 1024;

interface Lookup {
  readonly shape: Shape;
  /** The table's own axes that the batch and the columns stand for. */
  readonly merged: readonly [batch: Shape, columns: Shape];
  readonly table: Value;
  readonly indices: Value;
  readonly trained: boolean;
}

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

/** The row-major blocks that a table already lies in, if it does. */
function residentLayout(mapper: Mapper, view: View): Layout | undefined {
  const layout = followView(mapper.variables, view, rowMajor(view.shape.length), rowMultiple(view.dtype));
  const here = layout && mapper.isHere(view.pieces[0].variable);
  return here && residentBlocks(mapper.variables, view, layout) ? layout : undefined;
}

/** The cut of the grid, or else the number of lookups in each of the slices that it needs. */
function planLookup(
  mapper: Mapper,
  { shape, merged, table, trained }: Lookup,
  scatter?: LookupProblem["scatter"],
): Shape | number {
  const { target, memo, site, options } = mapper;
  const { dtype, placed } = table;
  const tiles = site.tileCount;
  const held = placed ? residentLayout(mapper, placed.view)?.extents : "unplaced";
  const budget = Math.min(options.availableMemoryProportion * target.tileBytes, mapper.freeBytes);
  const evenBytes = sizeBytes(table) / tiles;
  const mostTableBytes = Math.max(
    MOST_TABLE.bytes,
    Math.min(MOST_TABLE.shares * evenBytes, evenBytes + MOST_TABLE.bytes),
  );
  // Blocks that are also blocks of the table's own shape let a table that is updated stay where it is.
  const [batchRule, columnRule] = merged.map((all, i) => {
    const [sizes, multiple] = [all.filter((size) => size > 1), i ? VECTOR_BYTES / bytesOf(dtype) : 1];
    return sizes.length > 1 ? splittableExtents(sizes, multiple, tiles) : multiple;
  });
  // A trained table moves for its gradient, its update and any tied head, and what is scattered into goes back to where it lay.
  const moves = trained ? 4 : scatter && placed?.view.pieces.length ? 2 : 0;
  const rowPrice = moves * runCyclesAt(mapper.limits.cyclesPerCodeByte);
  const search = (
    lookups: number,
    wholeAxis?: number,
  ): Candidate<Shape> & { fits: boolean; even: boolean } => {
    const problem: LookupProblem = {
      shape: shape.with(LOOKUPS, lookups),
      dtype,
      scatter,
      table: held,
      rowPrice,
      tiles,
    };
    // Later updates must win, so a scatter that sets takes all its lookups on each tile.
    const rules = [batchRule, 1, scatter === "set" ? [lookups] : 1, columnRule].map((rule, axis) =>
      axis === wholeAxis ? [problem.shape[axis]] : rule,
    );
    return memo.get("lookup", [problem, rules, Math.floor(budget / 4096), target.name], () => {
      const pricer = lookupPricer(problem, target);
      const extents = cheapestCut(problem.shape, rules, tiles, (cut, blocks) => {
        const { cycles, temporaryBytes, tableBytes } = pricer(cut);
        const excess = Math.max(0, temporaryBytes - budget) + Math.max(0, tableBytes - mostTableBytes);
        // Whatever keeps within the limits beats all that does not, and ties go to fewer blocks.
        return cycles + blocks / 16 + excess * 2 ** 20;
      });
      const { cycles, temporaryBytes, tableBytes } = pricer(extents);
      return {
        plan: extents,
        label: `blocks of ${showShape(extents)}`,
        cycles,
        fits: temporaryBytes <= budget,
        even: tableBytes <= mostTableBytes,
      };
    });
  };
  const first = search(shape[LOOKUPS]);
  for (let slices = 2; !first.fits && slices <= Math.min(MOST_SLICES, shape[LOOKUPS]); slices *= 2) {
    const lookups = roundUp(ceilDiv(shape[LOOKUPS], slices), 4);
    if (lookups < shape[LOOKUPS] && search(lookups).fits) return lookups;
  }
  return mapper.choices.choose(["lookup", shape, first.plan], first, () =>
    [ROWS, LOOKUPS, COLUMNS]
      .map((axis) => search(shape[LOOKUPS], axis))
      .filter(
        ({ label, fits, even }, i, all) =>
          fits && even && label !== first.label && all.findIndex((other) => other.label === label) === i,
      ),
  );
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
