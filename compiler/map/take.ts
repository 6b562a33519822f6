// A gather whose indices are known is a view: its consumer's exchange fetches the rows.
import { range } from "../../ir/base/shape.js";
import { takeSpans } from "../layout/spans.js";
import type { Mapper } from "./mapper.js";
import { elementsOf, type Placed, type RecipeOf, splat, unplaced, type Value } from "./value.js";

export function takeRows(mapper: Mapper, table: Value, rows: readonly number[]): Value {
  const type = { dtype: table.dtype, shape: table.shape.with(0, rows.length) };
  if (elementsOf(table) === 0 || rows.length === 0) return splat(type, 0);
  const result = unplaced(mapper, type, { kind: "rows", table, rows }, { loadTime: table.loadTime });
  if (table.placed) mapper.place(result);
  return result;
}

export function placeRows(mapper: Mapper, { table, rows }: RecipeOf<"rows">): Placed {
  const { view } = mapper.place(table);
  const starts = range(rows.length).filter((i) => rows[i] !== rows[i - 1] + 1);
  const pieces = view.pieces.flatMap((piece) => {
    const spans = starts.flatMap((start, run) =>
      takeSpans(piece.axes[0], rows[start], 1, (starts[run + 1] ?? rows.length) - start).map((span) => ({
        ...span,
        start: start + span.start,
      })),
    );
    return spans.length ? [{ ...piece, axes: piece.axes.with(0, spans) }] : [];
  });
  const repeats = view.repeats || new Set(rows).size < rows.length;
  return { view: { ...view, shape: view.shape.with(0, rows.length), pieces, repeats } };
}
