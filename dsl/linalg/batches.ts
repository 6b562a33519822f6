// `linalg` over untyped values: checks, batches and the variants of each function.

import { aBoolean } from "../../ir/base/checks.js";
import { inverse, product, range, sameShape, showType } from "../../ir/base/shape.js";
import { checkFloat, given, wide } from "../functional/shared.js";
import * as ops from "../ops/index.js";
import { convert, stretch, withOrder, withShape } from "../primitives.js";
import { op, refuse } from "../scope.js";
import { vmap } from "../transforms/vmap.js";
import type { Value } from "../value.js";
import { choleskyOf } from "./cholesky.js";
import { solveGeneral } from "./lu.js";
import { solveLower, solveUpper, withUnitDiagonal } from "./triangular.js";

export interface CholeskyOptions {
  /** Reads the upper triangle, and gives the upper factor. */
  readonly upper?: boolean;
}

export interface SolveOptions {
  /** False solves `x · a = b`. By default it is `a · x = b`. */
  readonly left?: boolean;
}

export interface SolveTriangularOptions extends SolveOptions {
  /** Which triangle of the matrix is read. */
  readonly upper: boolean;
  /** Takes the diagonal as ones, whatever it holds. */
  readonly unitriangular?: boolean;
}

function checkSquare(a: Value): Value {
  if (checkFloat(a, "the matrix").shape.length >= 2 && a.shape.at(-1) === a.shape.at(-2)) return a;
  throw refuse(`expected a square matrix, or a batch of them, but got ${showType(a)}`);
}

const transposedIf = (flag: boolean | undefined, x: Value): Value => (flag ? ops.transpose(x) : x);

/** Applies a function of f32 matrices to operands with one batch axis. */
function onMatrices(fn: (...matrices: Value[]) => Value, ...operands: Value[]): Value {
  if (operands.some(({ shape }) => shape.includes(0))) return operands[operands.length - 1];
  if (operands[0].shape[0] > 1) return vmap(fn)(...operands.map(wide)) as Value;
  return fn(...operands.map((x) => ops.squeeze(wide(x), 0)));
}

export function cholesky(a: Value, options: CholeskyOptions = {}): Value {
  return op("cholesky", () => {
    const { upper } = given(options, { upper: aBoolean });
    const { shape, dtype } = checkSquare(a);
    const matrices = withShape(transposedIf(upper, a), [product(shape.slice(0, -2)), ...shape.slice(-2)]);
    return convert(transposedIf(upper, withShape(onMatrices(choleskyOf, matrices), shape)), dtype);
  });
}

/** Broadcasts the batches. Right-hand sides that share a matrix become its columns, so it is factored once. */
function solveAll(solver: (a: Value, b: Value) => Value, a: Value, b: Value): Value {
  const batch = ops.broadcastShapes([a, b].map(({ shape }) => shape.slice(0, -2)));
  const [rows, columns] = b.shape.slice(-2);
  const rank = batch.length;
  const shares = (axis: number): boolean => (a.shape.at(axis - rank - 2) ?? 1) === 1;
  const [shared, own] = [range(rank).filter(shares), range(rank).filter((axis) => !shares(axis))];
  const [copies, count] = [shared, own].map((axes) => product(axes.map((axis) => batch[axis])));
  const order = [...own, rank, ...shared, rank + 1];
  const sides = withOrder(stretch(b, [...batch, rows, columns]), order);
  const x = onMatrices(
    solver,
    withShape(a, [count, rows, rows]),
    withShape(sides, [count, rows, copies * columns]),
  );
  const restored = withOrder(withShape(x, sides.shape), inverse(order));
  return convert(restored, ops.promote(a.dtype, b.dtype));
}

function checkSides(a: Value, b: Value, left: boolean): void {
  const size = checkSquare(a).shape.at(-1);
  if (checkFloat(b, "the right-hand side").shape.length >= 2 && b.shape.at(left ? -2 : -1) === size) return;
  throw refuse(
    `the right-hand side must be a matrix of ${size} ${left ? "rows" : "columns"} to go with ${showType(a)}, but is ${showType(b)}`,
  );
}

export function solveTriangular(a: Value, b: Value, options: SolveTriangularOptions): Value {
  return op("solveTriangular", () => {
    const fields = { upper: aBoolean, left: aBoolean, unitriangular: aBoolean };
    const { upper, left = true, unitriangular } = given(options ?? {}, fields);
    if (upper === undefined)
      throw refuse("say which triangle to read, with { upper: true } or { upper: false }");
    checkSides(a, b, left);
    const solver = (matrix: Value, sides: Value): Value => {
      const full = unitriangular ? withUnitDiagonal(matrix) : matrix;
      return upper === left ? solveUpper(ops.triu(full), sides) : solveLower(ops.tril(full), sides);
    };
    return transposedIf(!left, solveAll(solver, transposedIf(!left, a), transposedIf(!left, b)));
  });
}

export function solve(a: Value, b: Value, options: SolveOptions = {}): Value {
  return op("solve", () => {
    const { left = true } = given(options, { left: aBoolean });
    const { shape } = checkFloat(b, "the right-hand side");
    const batchOfVectors = checkSquare(a).shape.slice(0, -1);
    if (sameShape(shape, batchOfVectors) || sameShape(shape, batchOfVectors.slice(-1)))
      return ops.squeeze(solveAll(solveGeneral, transposedIf(!left, a), ops.unsqueeze(b, -1)), -1);
    checkSides(a, b, left);
    return transposedIf(!left, solveAll(solveGeneral, transposedIf(!left, a), transposedIf(!left, b)));
  });
}
