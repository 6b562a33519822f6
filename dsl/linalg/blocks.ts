// What the blocked algorithms share. Each works on one f32 matrix, and `vmap` batches it.
//
// A loop takes one block of rows on each trip. It eliminates within the block row by row, and then updates
// the whole matrix by one product. Every trip has the same shapes, so the code does not grow with the matrix.

import { ceilDiv } from "../../ir/base/shape.js";
import * as ops from "../ops/index.js";
import { corner, filled, gatherRows, iota, padBox } from "../primitives.js";
import { scanRows } from "../transforms/scan.js";
import type { Value } from "../value.js";

/** A block's rows are unrolled, so it is small. Past `LARGE` rows, halving the number of updates is worth more. */
const BLOCK = { small: 16, large: 32 };
const LARGE = 256;

export interface Blocks {
  readonly count: number;
  readonly size: number;
  /** The matrix, continued by the identity to a whole number of blocks. */
  readonly matrix: Value;
}

export function inBlocks(a: Value, most = a.shape[0] > LARGE ? BLOCK.large : BLOCK.small): Blocks {
  const [rows] = a.shape;
  const count = ceilDiv(rows, most);
  const size = ceilDiv(rows, count);
  const extra = count * size - rows;
  const padded = padBox(a, [0, 0], [extra, extra]);
  const inside = ops.lt(iota(padded.shape, 0), rows);
  return { count, size, matrix: extra ? ops.where(inside, padded, ops.eye(rows + extra)) : a };
}

export const cropped = (x: Value, rows: number, columns = rows): Value => corner(x, [rows, columns]);

/** Runs `step` for each block, and joins what it gives along axis 0. `carried` is updated from block to block. */
export function forEachBlock(
  { count }: Blocks,
  carried: readonly Value[],
  step: (carried: Value[], block: Value) => [carried: Value[], rows: Value[]],
): Value[] {
  const first = filled([], 0, "i32");
  if (count === 1) return step([...carried], first)[1];
  const [, stacked] = scanRows(count, [first, ...carried], [], ([block, ...own]) => {
    const [next, rows] = step(own, block);
    return [[ops.add(block, 1), ...next], rows];
  });
  return stacked.map((rows) => ops.flatten(rows, 0, 1));
}

/** The rows of `x` in one block, whose number is computed on the device. */
export function rowsIn({ count, size }: Blocks, x: Value, block: Value): Value {
  return count === 1 ? x : gatherRows(ops.unflatten(x, 0, [count, size]), block);
}
