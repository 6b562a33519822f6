// Chooses how a gather or a scatter is cut over the tiles, or sliced over time.

import { ceilDiv, roundUp, type Shape, showShape, sizeBytes } from "../../ir/base/shape.js";
import { lanesOf } from "../../ir/vertex/kinds/bound.js";
import { runCyclesAt } from "../cost/exchange-cost.js";
import { type LookupProblem, lookupPricer } from "../cost/lookup-cost.js";
import { cheapestCut } from "../layout/cuts.js";
import type { Layout } from "../layout/layout.js";
import { followView, residentBlocks } from "../layout/local.js";
import { rowMajor } from "../layout/order.js";
import { splittableExtents } from "../layout/split.js";
import type { View } from "../layout/view.js";
import type { Candidate } from "./choices.js";
import type { Mapper } from "./mapper.js";
import { rowMultiple } from "./spread.js";
import type { Value } from "./value.js";

/** The axes of a lookup. */
export const [BATCH, ROWS, LOOKUPS, COLUMNS] = [0, 1, 2, 3];

/** A table that stays on the tiles may take this many times its even share of one, but no more than `bytes` beyond it. A small one may take `bytes`. */
const MOST_TABLE = { shares: 1.4, bytes: 16 * 1024 } as const;

const MOST_SLICES = 1024;

export interface Lookup {
  readonly shape: Shape;
  /** The table's own axes that the batch and the columns stand for. */
  readonly merged: readonly [batch: Shape, columns: Shape];
  readonly table: Value;
  readonly indices: Value;
  readonly trained: boolean;
}

/** The row-major blocks that a table already lies in, if it does. */
export function residentLayout(mapper: Mapper, view: View): Layout | undefined {
  const layout = followView(mapper.variables, view, rowMajor(view.shape.length), rowMultiple(view.dtype));
  const here = layout && mapper.isHere(view.pieces[0].variable);
  return here && residentBlocks(mapper.variables, view, layout) ? layout : undefined;
}

/** The cut of the grid, or else the number of lookups in each of the slices that it needs. */
export function planLookup(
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
    const [sizes, multiple] = [all.filter((size) => size > 1), i ? lanesOf(dtype) : 1];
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
