// Blocks that are a stack of rows, of which a cursor on the same tile names one. Every replica runs
// the same program, so the row that a ring sends next, like the end of a queue, is data.

import { apply, int, plus, times } from "../build.js";
import { Binder, type Block, type BoundVertex, lanesOf } from "./bound.js";

export interface Rows {
  readonly stack: Block;
  readonly cursor: Block;
  /** Elements in a row, and from one row to the next. Rows start on whole words. */
  readonly length: number;
  readonly pitch: number;
}

function along(b: Binder, { cursor, length, pitch }: Rows) {
  const column = b.parallel(b.value("length", length));
  const row = b.load(b.operand("cursor", cursor, "in"), int(0));
  return { column, inStack: plus(times(row, b.value("pitch", pitch)), column) };
}

/** `out` is the row, plus `addend` if there is one. */
export function takeRowVertex(rows: Rows, out: Block, addend?: Block): BoundVertex {
  const b = new Binder();
  const { column, inStack } = along(b, rows);
  const own = b.load(b.operand("stack", rows.stack, "in"), inStack);
  const value = addend ? apply("add", b.load(b.operand("addend", addend, "in"), column), own) : own;
  b.store(b.operand("out", out, "out"), column, value, !addend);
  return b.bind(addend ? "add_row" : "take_row", lanesOf(out.dtype));
}

export function putRowVertex(rows: Rows, from: Block): BoundVertex {
  const b = new Binder();
  const { column, inStack } = along(b, rows);
  const value = b.load(b.operand("from", from, "in"), column);
  b.store(b.operand("stack", rows.stack, "inout"), inStack, value, true);
  return b.bind("put_row", lanesOf(from.dtype));
}

/** Moves a cursor on by `step`, going round `count` rows. `step` is less than `count`. */
export function moveCursorVertex(cursor: Block, step: number, count: number): BoundVertex {
  const b = new Binder();
  const at = b.parallel(int(1));
  const edge = b.operand("cursor", cursor, "inout");
  const moved = b.let(plus(b.load(edge, at), b.value("step", step)));
  const rows = b.value("count", count);
  b.store(edge, at, apply("select", apply("lt", moved, rows), moved, apply("sub", moved, rows)));
  return b.bind("move_cursor", 1);
}
