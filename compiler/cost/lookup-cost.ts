// What a cut of a gather, a scatter or a scan would cost. The cycles of their loops are measured on the vertices themselves.

import { bytesOf, type DType } from "../../ir/base/dtype.js";
import type { Combiner } from "../../ir/base/scalar-ops.js";
import { ceilDiv, roundUp, type Shape } from "../../ir/base/shape.js";
import { type Target, WORKERS } from "../../ir/program/target.js";
import { type BoundVertex, lanesOf } from "../../ir/vertex/kinds/bound.js";
import { gatherVertex, scatterVertex } from "../../ir/vertex/kinds/lookup.js";
import { scanVertex } from "../../ir/vertex/kinds/scan.js";
import { LEAST_BLOCK_BYTES } from "../layout/cuts.js";
import { copyRate, probeBlock, sumRate } from "./element-cost.js";
import { exchangeCycles, RUN_CYCLES, transferredCycles } from "./exchange-cost.js";
import { LAUNCH_CYCLES, vertexCycles } from "./vertex-cost.js";

export interface LookupProblem {
  /** [batch, rows, lookups, columns]. */
  readonly shape: Shape;
  readonly dtype: DType;
  /** Absent for a gather. */
  readonly scatter?: Combiner | "set";
  /** The table is not on the tiles yet, or lies in blocks of these [batch, rows, columns]. */
  readonly table: "unplaced" | Shape | undefined;
  /** The price of each row of a table's block that is narrower than the table, wherever other ops have to move it. */
  readonly rowPrice: number;
  readonly tiles: number;
}

export interface LookupPrice {
  readonly cycles: number;
  readonly temporaryBytes: number;
  /** The table's block, if the table would be stored in this cut. */
  readonly tableBytes: number;
}

const INDEX_BYTES = bytesOf("i32");
const PROBE = 48;

/** The cycles that each further trip adds to a vertex. */
function cyclesPerTrip(target: Target, vertexFor: (trips: number) => BoundVertex): number {
  const [few, many] = [PROBE, 2 * PROBE].map((trips) => {
    const { type, fields } = vertexFor(trips);
    return vertexCycles(type, fields as number[], target);
  });
  return (many - few) / PROBE;
}

/** A tile's cycles for each lookup of a block. */
function lookupRate(
  { dtype, scatter, shape }: LookupProblem,
  target: Target,
): (batch: number, columns: number) => number {
  const lanes = shape[3] === 1 ? 1 : lanesOf(dtype);
  const rate = (columns: number): number =>
    cyclesPerTrip(target, (lookups) => {
      const sizes = {
        batch: 1,
        rows: 1,
        lookups,
        columns,
        firstRow: 0,
        tableRows: 1,
        validBatch: 1,
        validLookups: lookups,
      };
      const [data, indices] = [probeBlock(dtype), probeBlock("i32")];
      return scatter
        ? scatterVertex(sizes, scatter, data, indices, data, data)
        : gatherVertex(sizes, data, indices, data);
    });
  const narrow = rate(lanes);
  // Each worker of a scatter goes through every lookup for each vector of its own columns.
  if (scatter) return (batch, columns) => narrow * ceilDiv(batch * ceilDiv(columns, lanes), WORKERS);
  const further = (rate(9 * lanes) - narrow) / 8;
  return (batch, columns) => batch * (narrow + further * (ceilDiv(columns, lanes) - 1));
}

export function lookupPricer(problem: LookupProblem, target: Target): (extents: Shape) => LookupPrice {
  const { shape, dtype, scatter, table, tiles } = problem;
  const [allBatch, allRows, allLookups, allColumns] = shape;
  const bytes = bytesOf(dtype);
  const phase = exchangeCycles(target, 0);
  const perLookup = lookupRate(problem, target);
  const copying = copyRate(target, dtype, dtype);
  const combining = sumRate(target, "f32", "f32", 16) / 16;
  return ([batch, rows, lookups, columns]) => {
    const rowBytes = allColumns === 1 && !scatter ? bytes : roundUp(columns * bytes, 4);
    const held = table === "unplaced" || (table?.[0] === batch && table[1] === rows && table[2] === columns);
    const parts = scatter ? ceilDiv(allLookups, lookups) : ceilDiv(allRows, rows);
    const stays = held && lookups === allLookups;
    const runs = columns < allColumns ? RUN_CYCLES : 0;
    const [tableBytes, itemBytes] = [batch * rows * rowBytes, batch * lookups * rowBytes];
    // A scatter in parts starts each from nothing, and adds the table afterwards.
    const tableMoves = !stays && !(scatter && parts > 1);
    const receivedBytes =
      (tableMoves ? tableBytes : 0) + batch * lookups * INDEX_BYTES + (scatter ? itemBytes : 0);
    const writtenBytes = scatter ? tableBytes : itemBytes;
    const combined = Math.max(
      LEAST_BLOCK_BYTES / 8,
      (allBatch * (scatter ? allRows : allLookups) * allColumns * bytes) / tiles,
    );
    const laterBytes = parts > 1 ? Math.max(writtenBytes, parts * combined) : 0;
    const later =
      laterBytes && phase + LAUNCH_CYCLES + transferredCycles(laterBytes) + (combining * laterBytes) / bytes;
    const cycles =
      transferredCycles(receivedBytes) +
      runs * batch * (lookups + (tableMoves ? rows : 0)) +
      (runs && (tableMoves || table === "unplaced") ? batch * rows * problem.rowPrice : 0) +
      lookups * perLookup(batch, columns) +
      (scatter ? batch * rows * columns * copying : transferredCycles(writtenBytes)) +
      later;
    // The total of a scatter's parts is as large as the table, which is brought to it.
    const totalBytes = scatter && parts > 1 ? 2 * combined : 0;
    return {
      cycles,
      temporaryBytes: writtenBytes + Math.max(receivedBytes, laterBytes + totalBytes),
      tableBytes: stays && table === "unplaced" ? tableBytes : 0,
    };
  };
}

/** For blocks of a scan along axis 1 of [batch, steps, columns], in 32 bits. */
export function scanPricer(
  shape: Shape,
  dtype: DType,
  fn: Combiner,
  target: Target,
): (extents: Shape) => number {
  const lanes = lanesOf(dtype);
  const block = probeBlock(dtype);
  const stepCycles = cyclesPerTrip(target, (steps) => scanVertex([1, steps, lanes], fn, block, block, block));
  // Totalling the blocks, scanning the totals and sending them back.
  const levelCycles = 3 * exchangeCycles(target, 0) + 4 * LAUNCH_CYCLES;
  return ([batch, steps, columns]) => {
    const parts = ceilDiv(shape[1], steps);
    if (parts > 1 && steps === 1) return Infinity;
    const moving =
      batch * steps * (transferredCycles(columns * bytesOf(dtype)) + (columns < shape[2] ? RUN_CYCLES : 0));
    const own = stepCycles * steps * ceilDiv(batch * ceilDiv(columns, lanes), WORKERS) + 2 * moving;
    // The totals are scanned in the same way, so many of them cost no more than a level.
    const totals = parts > 1 ? own / 4 + levelCycles + Math.min(stepCycles * parts, 1.5 * levelCycles) : 0;
    return Math.max(own, LAUNCH_CYCLES) + totals;
  };
}
