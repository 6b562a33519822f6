// A tensor's blocks as a sheet: the outer axes that are cut go down it, and the inner ones across.

import { grouped } from "../../ir/base/grouped.js";
import { product } from "../../ir/base/shape.js";
import type { VariableProfile } from "./types.js";

export interface Sheet {
  readonly down: readonly number[];
  readonly across: readonly number[];
  readonly rows: number;
  readonly columns: number;
  readonly cellOf: readonly number[];
  /** The blocks in each cell, which are copies of one another, and those on each tile. */
  readonly inCell: ReadonlyMap<number, number[]>;
  readonly onTile: ReadonlyMap<number, number[]>;
  /** Neighbours share the indices of a halo. */
  readonly overlaps: boolean;
}

export function sheetOf({ shape, blockShape, starts, tiles }: VariableProfile): Sheet {
  // Where blocks have halos or strides, their starts are no multiples of their size.
  const origins = starts.map((column) => [...new Set(column)].sort((a, b) => a - b));
  const parts = origins.map((list) => new Map(list.map((start, part) => [start, part])));
  const cut = [...parts.keys()].filter((axis) => parts[axis].size > 1);
  const count = (axes: readonly number[]): number => product(axes.map((axis) => parts[axis].size));
  // As near a square as the axes allow. One cut of a matrix's rows goes down.
  const lean = (at: number): number => Math.abs(Math.log(count(cut.slice(0, at)) / count(cut.slice(at))));
  const split =
    cut.length === 1
      ? Number(cut[0] < shape.length - 1)
      : [...cut.keys()].reduce((a, b) => (lean(b) <= lean(a) ? b : a), 0);
  const [down, across] = [cut.slice(0, split), cut.slice(split)];
  const cellOf = Array.from(tiles, (_, block) =>
    cut.reduce((cell, axis) => cell * parts[axis].size + (parts[axis].get(starts[axis][block]) ?? 0), 0),
  );
  return {
    down,
    across,
    rows: count(down),
    columns: count(across),
    cellOf,
    inCell: grouped(tiles.keys(), (block) => cellOf[block]),
    onTile: grouped(tiles.keys(), (block) => tiles[block]),
    overlaps: cut.some((axis) => origins[axis][1] - origins[axis][0] < blockShape[axis]),
  };
}
