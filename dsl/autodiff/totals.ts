// The running sum of each value's gradient.

import { range, type Shape } from "../../ir/base/shape.js";
import type { OpOf, ValueId } from "../../ir/graph/graph.js";
import { concat, filled, map, padAxis, padBox } from "../primitives.js";
import { currentScope, inScope, type Scope } from "../scope.js";
import type { Value } from "../value.js";

/** The gradient of a slice that cuts one axis. */
interface Piece {
  readonly axis: number;
  readonly start: number;
  readonly gradient: Value;
}

export class Totals {
  private readonly sums = new Map<ValueId, Value>();
  private readonly pieces = new Map<ValueId, { shape: Shape; scope: Scope; list: Piece[] }>();

  add(id: ValueId, term: Value): void {
    const sum = this.sums.get(id);
    this.sums.set(id, sum ? map("add", sum, term) : term);
  }

  /** Replaces the sum so far, for a term that is cheaper to add in place. */
  update(id: ValueId, next: (sum: Value | undefined) => Value): void {
    this.sums.set(id, next(this.sums.get(id)));
  }

  /** Slices along one axis are joined side by side: padding each of n slices would cost n times as much. */
  addSlice(id: ValueId, shape: Shape, { start, step }: OpOf<"slice">, gradient: Value): void {
    if (gradient.shape.includes(0)) return;
    const cut = range(shape.length).filter((axis) => gradient.shape[axis] < shape[axis]);
    if (cut.length === 1 && step[cut[0]] === 1) {
      const list = this.pieces.get(id)?.list ?? [];
      list.push({ axis: cut[0], start: start[cut[0]], gradient });
      this.pieces.set(id, { shape, scope: currentScope(), list });
      return;
    }
    const after = shape.map((size, i) => size - start[i] - (gradient.shape[i] - 1) * step[i] - 1);
    this.add(
      id,
      padBox(
        gradient,
        start,
        after,
        0,
        step.map((n) => n - 1),
      ),
    );
  }

  get(id: ValueId): Value | undefined {
    const pending = this.pieces.get(id);
    if (pending) {
      this.pieces.delete(id);
      inScope(pending.scope, () => {
        for (const row of rowsOf(pending.list)) this.add(id, joined(row, pending.shape));
      });
    }
    return this.sums.get(id);
  }
}

const endOf = ({ axis, start, gradient }: Piece): number => start + gradient.shape[axis];

/** Sorts pieces into rows that lie along one axis and do not overlap. */
function rowsOf(pieces: readonly Piece[]): Piece[][] {
  const rows: Piece[][] = [];
  for (const piece of pieces.toSorted((a, b) => a.start - b.start)) {
    const row = rows.find(
      (each) => each[0].axis === piece.axis && endOf(each[each.length - 1]) <= piece.start,
    );
    if (row) row.push(piece);
    else rows.push([piece]);
  }
  return rows;
}

function joined(row: readonly Piece[], shape: Shape): Value {
  const { axis, gradient, start } = row[0];
  const parts = row.flatMap((piece, i) => {
    const gap = i === 0 ? 0 : piece.start - endOf(row[i - 1]);
    return gap ? [filled(shape.with(axis, gap), 0, gradient.dtype), piece.gradient] : [piece.gradient];
  });
  return padAxis(concat(parts, axis), axis, start, shape[axis] - endOf(row[row.length - 1]));
}
