// Gather and scatter. A vertex holds some rows of the table, sees every index, and acts on those
// that are its own. Blocks are row-major: table [batch][rows][columns], indices [batch][lookups],
// and the gathered values or updates [batch][lookups][columns].

import { bytesOf } from "../../base/dtype.js";
import { type Combiner, identityOf } from "../../base/scalar-ops.js";
import { apply, constant, convert, int, plus, times } from "../build.js";
import { computeType, type Expr } from "../ir.js";
import { Binder, type Block, type BoundVertex, lanesOf, type PerVertex, VECTOR_BYTES } from "./bound.js";

export interface LookupSizes {
  readonly batch: number;
  readonly rows: number;
  readonly lookups: number;
  readonly columns: number;
  /** The table's row that comes first in the vertex's block, and the rows in the whole table. */
  readonly firstRow: PerVertex;
  readonly tableRows: number;
  /** How much of the block is not padding. */
  readonly validBatch: PerVertex;
  readonly validLookups: PerVertex;
}

type Fields = Record<keyof LookupSizes, Expr>;

const LOOPS = ["batch", "lookups", "columns"];

function declare(b: Binder, sizes: LookupSizes): Fields {
  const fields = Object.entries(sizes).map(([name, value]) => [
    name,
    LOOPS.includes(name) && value === 1 ? int(1) : b.value(name, value),
  ]);
  return Object.fromEntries(fields);
}

/** Counters for the parallel nest. It leaves out loops of one trip, which cost as much to start as any. */
function countersFor(b: Binder, counts: readonly Expr[]): Expr[] {
  const kept = counts.some(({ kind }) => kind !== "const") ? -1 : 0;
  return counts.map((count, i) => (count.kind === "const" && i !== kept ? int(0) : b.parallel(count)));
}

const unsigned = (index: Expr): Expr => convert("bitcast", index, "u32");
/** A negative index is a large one, so one comparison does. */
const within = (index: Expr, end: Expr): Expr => apply("lt", unsigned(index), unsigned(end));

/** The row of the block that an index names, and whether the block has it. */
function findRow(
  b: Binder,
  f: Fields,
  indices: number,
  item: Expr,
  lookup: Expr,
  verb: string,
): { index: Expr; row: Expr; held: Expr } {
  const index = b.let(b.load(indices, plus(times(item, f.lookups), lookup)));
  const padding = apply("or", apply("le", f.validBatch, item), apply("le", f.validLookups, lookup));
  b.expect(apply("or", within(index, f.tableRows), padding), `${verb}: an index is out of range`);
  const row = b.let(apply("sub", index, f.firstRow));
  const validRows = apply("max", int(0), apply("min", f.rows, apply("sub", f.tableRows, f.firstRow)));
  return { index, row, held: b.let(within(row, validRows)) };
}

const at = (item: Expr, count: Expr, row: Expr, columns: Expr, column: Expr): Expr =>
  plus(times(plus(times(item, count), row), columns), column);

/** Gives zero for a row that is held elsewhere. `allHeld` promises that there is none. */
export function gatherVertex(
  sizes: LookupSizes,
  table: Block,
  indices: Block,
  out: Block,
  allHeld = false,
): BoundVertex {
  const b = new Binder();
  const f = declare(b, sizes);
  const [item, lookup, column] = countersFor(b, [f.batch, f.lookups, f.columns]);
  const { index, row, held } = findRow(b, f, b.operand("indices", indices, "in"), item, lookup, "gather");
  const safe = allHeld ? index : b.let(apply("select", held, row, int(0)));
  const value = b.load(b.operand("table", table, "in"), at(item, f.rows, safe, f.columns, column));
  const chosen = allHeld ? value : apply("select", held, value, constant(value.type, 0));
  b.store(b.operand("out", out, "out"), at(item, f.lookups, lookup, f.columns, column), chosen, true);
  return b.bind("gather", lanesOf(out.dtype));
}

/** Without a table it starts from the combiner's identity. Rows of a type under 32 bits must be whole words. */
export function scatterVertex(
  sizes: LookupSizes,
  fn: Combiner | "set",
  table: Block | undefined,
  indices: Block,
  updates: Block,
  out: Block,
): BoundVertex {
  const b = new Binder();
  const f = declare(b, sizes);
  const [item, column] = countersFor(b, [f.batch, f.columns]);
  const old = table && b.operand("table", table, "in");
  const indexEdge = b.operand("indices", indices, "in");
  const updateEdge = b.operand("updates", updates, "in");
  const result = b.operand("out", out, "out");
  b.for(f.rows, (row) => {
    const index = at(item, f.rows, row, f.columns, column);
    const identity = constant(computeType(out.dtype), fn === "set" ? 0 : identityOf(fn, out.dtype));
    b.store(result, index, old === undefined ? identity : b.load(old, index), true);
  });
  b.for(f.validLookups, (lookup) => {
    const { row, held } = findRow(b, f, indexEdge, item, lookup, "scatter");
    b.if(held, () => {
      const index = at(item, f.rows, row, f.columns, column);
      const update = b.load(updateEdge, at(item, f.lookups, lookup, f.columns, column));
      b.store(result, index, fn === "set" ? update : apply(fn, b.load(result, index), update), fn === "set");
    });
  });
  return b.bind(
    `scatter_${fn}`,
    (sizes.columns === 1 ? 4 : VECTOR_BYTES) / bytesOf(out.dtype),
    old === undefined ? [] : [old],
  );
}
