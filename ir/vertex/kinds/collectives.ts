// The work on the tiles between the steps of a collective. Every replica runs the same program, so its
// rank in its group is data.

import { apply, int, plus, times } from "../build.js";
import type { Expr } from "../ir.js";
import { Binder, type Block, type BoundVertex, lanesOf, type PerVertex } from "./bound.js";

/** A stack of two halves of `length` elements, of which one bit of the rank names the replica's own. */
export interface Halves {
  readonly stack: Block;
  readonly rank: Block;
  readonly bit: number;
  readonly length: number;
}

function along(b: Binder, { rank, bit, length }: Halves): Record<"column" | "own" | "other", Expr> {
  const size = b.value("length", length);
  const column = b.parallel(size);
  const half = apply(
    "and",
    apply("shr", b.load(b.operand("rank", rank, "in"), int(0)), b.value("bit", bit)),
    int(1),
  );
  const [own, other] = [half, apply("xor", half, int(1))].map((index) => plus(times(index, size), column));
  return { column, own, other };
}

/** `out` is the half that is not the replica's own. */
export function otherHalfVertex(halves: Halves, out: Block): BoundVertex {
  const b = new Binder();
  const { column, other } = along(b, halves);
  const value = b.load(b.operand("stack", halves.stack, "in"), other);
  b.store(b.operand("out", out, "out"), column, value, true);
  return b.bind("other_half", lanesOf(out.dtype));
}

/** `out` is the replica's own half plus `addend`. */
export function addOwnHalfVertex(halves: Halves, addend: Block, out: Block): BoundVertex {
  const b = new Binder();
  const { column, own } = along(b, halves);
  const kept = b.load(b.operand("stack", halves.stack, "in"), own);
  const total = apply("add", kept, b.load(b.operand("addend", addend, "in"), column));
  b.store(b.operand("out", out, "out"), column, total);
  return b.bind("add_own_half", lanesOf(out.dtype));
}

/** Writes the whole stack, from the replica's own half and the other. */
export function joinHalvesVertex(halves: Halves, ownHalf: Block, otherHalf: Block): BoundVertex {
  const b = new Binder();
  const { column, own, other } = along(b, halves);
  const stack = b.operand("stack", halves.stack, "out");
  b.store(stack, own, b.load(b.operand("own", ownHalf, "in"), column), true);
  b.store(stack, other, b.load(b.operand("other", otherHalf, "in"), column), true);
  return b.bind("join_halves", lanesOf(ownHalf.dtype));
}

export function addBlocksVertex(left: Block, right: Block, out: Block, length: number): BoundVertex {
  const b = new Binder();
  const column = b.parallel(b.value("length", length));
  const terms = [b.operand("left", left, "in"), b.operand("right", right, "in")].map((edge) =>
    b.load(edge, column),
  );
  b.store(b.operand("out", out, "out"), column, apply("add", terms[0], terms[1]));
  return b.bind("add_blocks", lanesOf(out.dtype));
}

/**
 * Moves a cursor `step` places (-1, 0 or 1) from `from`, by default itself, round the ring of `count` ranks that
 * goes up the even ones and down the odd: 0, 2, 4, 5, 3, 1. A move past either end is reflected there.
 */
export function stepRoundRingVertex(
  cursor: Block,
  step: PerVertex,
  count: number,
  from?: Block,
): BoundVertex {
  const b = new Binder();
  const at = b.parallel(int(1));
  const edge = b.operand("cursor", cursor, from ? "out" : "inout");
  const rank = b.let(b.load(from ? b.operand("from", from, "in") : edge, at));
  const forwards = apply("sub", int(2), times(int(4), apply("and", rank, int(1))));
  const moved = b.let(plus(rank, times(b.value("step", step), forwards)));
  const above = b.let(apply("max", moved, apply("sub", int(-1), moved)));
  b.store(edge, at, apply("min", above, apply("sub", b.value("mirror", 2 * count - 1), above)));
  return b.bind("step_round_ring", 1);
}
