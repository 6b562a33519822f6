// General solves, by LU factorisation with partial pivoting. No rows are swapped while it runs: a mask
// says which have been pivots, and one gather puts them in order at the end.
import { powerOfTwoFrom, range } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import * as ops from "../ops/index.js";
import { filled, gatherRows, iota, scatterRows } from "../primitives.js";
import type { Value } from "../value.js";
import { cropped, forEachBlock, inBlocks, rowsIn } from "./blocks.js";
import { matrixGradient, solveLower, solveUpper, substitute, withUnitDiagonal } from "./triangular.js";

/** The rows `order` of a matrix are `lower · upper`. */
type Factors = readonly [lower: Value, upper: Value, order: Value];

/** Each column takes a dozen unrolled steps, so larger blocks would mostly add code. */
const BLOCK = 16;

/**
 * The unused row of the greatest magnitude, by one reduction: the bits of a magnitude order as it does,
 * and the row's number replaces the last few of them. A NaN is greatest, so it cannot go unnoticed.
 */
function pivotOf(column: Value, used: Value): Value {
  const mask = powerOfTwoFrom(column.shape[0]) - 1;
  const magnitudes = ops.bitwiseAnd(ops.bitcast(column, "i32"), 0x7fffffff - mask);
  const keys = ops.where(used, -1, ops.bitwiseOr(magnitudes, ops.sub(mask, iota(column.shape, 0))));
  return ops.sub(mask, ops.bitwiseAnd(ops.max(keys), mask));
}

/** Eliminates some columns, given as rows. Gives the multipliers in the same form, and each column's pivot. */
function factorPanel(columns: Value, before: Value): { multipliers: Value; pivots: Value; used: Value } {
  let [rest, used] = [columns, before];
  const steps = range(columns.shape[0]).map(() => {
    const column = ops.select(rest, 0, 0);
    const pivot = pivotOf(column, used);
    const row = gatherRows(ops.transpose(rest), pivot);
    used = ops.logicalOr(used, ops.eq(iota(used.shape, 0), pivot));
    const factors = ops.where(used, 0, ops.div(column, ops.select(row, 0, 0)));
    rest = ops.sub(ops.slice(rest, 0, 1), ops.mul(ops.unsqueeze(ops.slice(row, 0, 1), 1), factors));
    return [factors, pivot];
  });
  const [multipliers, pivots] = [0, 1].map((i) => ops.stack(steps.map((step) => step[i])));
  return { multipliers, pivots, used };
}

function factor(a: Value): Factors {
  const blocks = inBlocks(a, BLOCK);
  const start = [blocks.matrix, filled([blocks.count * blocks.size], 0, "bool")];
  const [columns, upper, order] = forEachBlock(blocks, start, ([rest, before], block) => {
    const { multipliers, pivots, used } = factorPanel(rowsIn(blocks, ops.transpose(rest), block), before);
    const lower = ops.transpose(multipliers);
    const rows = substitute(gatherRows(lower, pivots), gatherRows(rest, pivots), { unit: true });
    return [
      [ops.sub(rest, ops.matmul(lower, rows)), used],
      [multipliers, rows, pivots],
    ];
  });
  const [size] = a.shape;
  const lower = cropped(gatherRows(ops.transpose(columns), order), size);
  return [withUnitDiagonal(lower), ops.triu(cropped(upper, size)), ops.slice(order, 0, 0, size)];
}

function applyInverse([lower, upper, order]: Factors, b: Value, transposed: boolean): Value {
  if (!transposed) return solveUpper(upper, solveLower(lower, gatherRows(b, order)));
  const rows = solveUpper(ops.transpose(lower), solveLower(ops.transpose(upper), b));
  return scatterRows("set", ops.zerosLike(b), order, rows);
}

/** Solves with `a` or its transpose. Gradients of every order use the same factors. */
function solveWith(a: Value, b: Value, factors: Factors, transposed: boolean): Value {
  return customGradient(
    [a, b, ...factors],
    (_, rhs, lower, upper, order) => applyInverse([lower, upper, order], rhs, transposed),
    (g, x, [matrix, , lower, upper, order]) => {
      const forB = solveWith(matrix, g, [lower, upper, order], !transposed);
      const forA = transposed ? matrixGradient(x, forB) : matrixGradient(forB, x);
      return [forA, forB, undefined, undefined, undefined];
    },
  );
}

export function solveGeneral(a: Value, b: Value): Value {
  return solveWith(a, b, factor(ops.detach(a)), false);
}
