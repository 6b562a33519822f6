// Static block-sparse matmul on the matrix unit.
//
// The pattern is known, so an exchange brings each block the rows of the dense operand that it meets,
// and what is left is dense. Rows of blocks differ in length, so each is split into powers of two:
// 21 blocks are runs of 16, 4 and 1. Runs of one length make one batched product, with no padding.

import { array, convertArray } from "../../ir/base/array.js";
import type { DType } from "../../ir/base/dtype.js";
import { addToGroup } from "../../ir/base/grouped.js";
import { product, range, showShape, showType } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { checkFloat } from "../functional/shared.js";
import { Module } from "../nn/module.js";
import { add, mapTo } from "../ops/index.js";
import { concat, constant, dot, filled, takeRows, withOrder, withShape } from "../primitives.js";
import { op, refuse } from "../scope.js";
import { type Tensor, typed } from "../tensor.js";
import { describe, type Value } from "../value.js";
import { type Block, type BlockCoo, blockCooTranspose, blocksOf } from "./block-coo.js";

/** For each length, the runs of that many blocks. */
function runsOf(sparse: BlockCoo): Map<number, Block[][]> {
  const rows = range(sparse.shape[0]).map((): Block[] => []);
  for (const block of blocksOf(sparse)) rows[block.row].push(block);
  const runs = new Map<number, Block[][]>();
  for (const row of rows)
    while (row.length) {
      const length = row.length & -row.length;
      addToGroup(runs, length, row.splice(0, length));
    }
  return runs;
}

/** The elements that the matrix unit takes in at a time: 32 bytes. */
const GRAIN = { f32: 8, f16: 16 } as const;

/** The dense operand is sent in pieces of about this many samples, unless that makes too many. */
const PIECE_SAMPLES = 24;
const MOST_PIECES = 2 ** 14;

/** `dense · sparseᵀ`, for `dense` of [samples, the sparse matrix's columns]. */
function timesTransposed(dense: Value, sparse: BlockCoo): Value {
  const [rows, columns, size] = sparse.shape;
  const { dtype } = dense;
  const [samples] = dense.shape;
  const wanted = GRAIN[dtype as keyof typeof GRAIN];
  const grain = size % wanted === 0 ? wanted : size;
  const grains = [size / grain, grain];
  // In the matrix unit's own order, so that each piece that a tile receives is contiguous.
  // Columns differ in how often they are wanted, so each tile gets small pieces of several.
  const pieces = Math.max(
    1,
    Math.min(Math.floor(samples / PIECE_SAMPLES), Math.floor(MOST_PIECES / (columns * grains[0]))),
  );
  const slabs = mapTo(withOrder(withShape(dense, [samples, columns, ...grains]), [1, 2, 0, 3]), {
    parts: [columns, grains[0], pieces, 1],
  });
  const values = sparse.values.toFloat32();
  const area = size * size;
  const terms = [...runsOf(sparse)].map(([length, runs]) => {
    const data = new Float32Array(runs.length * length * area);
    // The blocks of a run lie side by side.
    for (const [i, run] of runs.entries())
      for (const [j, { at }] of run.entries())
        for (let row = 0, from = at * area; row < size; row++, from += size)
          data.set(values.subarray(from, from + size), ((i * size + row) * length + j) * size);
    const shape = [runs.length, size, length * size];
    const blocks = constant(convertArray(array(data, shape), dtype));
    const met = range(length).map((i) =>
      takeRows(
        slabs,
        runs.map((run) => run[i].column),
      ),
    );
    const operand = withShape(withOrder(concat(met, 1), [0, 2, 1, 3]), [runs.length, samples, length * size]);
    const partial = dot(operand, blocks, [[0, 0]], [[2, 2]]);
    const runOf = new Map(runs.map(([{ row }], i) => [row, i]));
    return takeRows(
      partial,
      range(rows).map((row) => runOf.get(row) ?? -1),
    );
  });
  if (terms.length === 0) return filled([samples, rows * size], 0, dtype);
  return withShape(
    withOrder(
      terms.reduce((a, b) => add(a, b)),
      [1, 0, 2],
    ),
    [samples, rows * size],
  );
}

function multiply(dense: Value, sparse: () => BlockCoo, transposed: () => BlockCoo): Value {
  return customGradient(
    [dense],
    (x) => timesTransposed(x, sparse()),
    (g) => [timesTransposed(g, transposed())],
  );
}

/** `sparse · dense` or `dense · sparse`. The blocks are compiled in, and only `dense` has a gradient. */
export function blockCooSpmm<D extends DType>(
  sparse: BlockCoo,
  dense: Tensor<D>,
  mode: "sparse_dense" | "dense_sparse",
): Tensor<D, [number, number]> {
  return op("blockCooSpmm", () => {
    if (mode !== "sparse_dense" && mode !== "dense_sparse")
      throw refuse(`the mode must be "sparse_dense" or "dense_sparse", but is ${describe(mode)}`);
    blocksOf(sparse);
    const shape = sparse.shape.slice(0, 2).map((count) => count * sparse.shape[2]);
    const sparseFirst = mode === "sparse_dense";
    if (checkFloat(dense, "the dense operand").shape.length !== 2)
      throw refuse(`the dense operand must be a matrix, but is ${showType(dense)}`);
    const [left, right] = sparseFirst ? [shape, dense.shape] : [dense.shape, shape];
    if (left[1] !== right[0]) throw refuse(`inner sizes differ: ${showShape(left)} and ${showShape(right)}`);
    const [same, transposed] = [() => sparse, () => blockCooTranspose(sparse)];
    if (!sparseFirst) return typed(multiply(dense, transposed, same));
    return typed(withOrder(multiply(withOrder(dense, [1, 0]), same, transposed), [1, 0]));
  });
}

/** A block-sparse matrix that multiplies from either side. */
export class StaticSparseMatrix {
  constructor(readonly matrix: BlockCoo) {
    op("StaticSparseMatrix", () => blocksOf(matrix));
  }

  /** `this · dense`. */
  matmul<D extends DType>(dense: Tensor<D>): Tensor<D, [number, number]> {
    return blockCooSpmm(this.matrix, dense, "sparse_dense");
  }

  /** `dense · this`. */
  rmatmul<D extends DType>(dense: Tensor<D>): Tensor<D, [number, number]> {
    return blockCooSpmm(this.matrix, dense, "dense_sparse");
  }
}

/** `x · weightᵀ` over the last axis, with a fixed weight of [out, in] and no bias. */
export class StaticSparseLinear extends Module {
  readonly #weight: BlockCoo;

  constructor(weight: BlockCoo) {
    super();
    op("StaticSparseLinear", () => blocksOf(weight));
    this.#weight = weight;
  }

  forward<D extends DType>(x: Tensor<D>): Tensor<D> {
    return op("staticSparseLinear", () => {
      const weight = this.#weight;
      const [rows, columns, size] = weight.shape;
      if (checkFloat(x).shape.at(-1) !== columns * size)
        throw refuse(`the input's last size must be ${columns * size}, but it is ${showType(x)}`);
      const lead = x.shape.slice(0, -1);
      const y = multiply(
        withShape(x, [product(lead), columns * size]),
        () => weight,
        () => blockCooTranspose(weight),
      );
      return typed(withShape(y, [...lead, rows * size]));
    });
  }
}
