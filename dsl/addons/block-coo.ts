// Block-sparse matrices on the host.
import { array, convertArray, HostArray } from "../../ir/base/array.js";
import { isFloat, STORAGE } from "../../ir/base/dtype.js";
import { range, sameShape, showShape, showType } from "../../ir/base/shape.js";
import { checkCount, op, refuse } from "../scope.js";
import { describe } from "../value.js";
import { MATRIX_NORMS, type NormOrder } from "./norms.js";

/** Blocks at the same place add up. */
export interface BlockCoo {
  /** i32 [2, blocks]: the row and the column of each block, counted in blocks. */
  readonly indices: HostArray;
  /** [blocks, size, size]. */
  readonly values: HostArray;
  /** Rows of blocks, columns of blocks, size, size. */
  readonly shape: readonly [number, number, number, number];
}

export interface Block {
  readonly row: number;
  readonly column: number;
  /** Its place in `values`. */
  readonly at: number;
}

/** Checks a matrix, and lists its blocks. */
export function blocksOf(sparse: BlockCoo): Block[] {
  const { indices, values, shape } = sparse ?? {};
  if (
    !(
      indices instanceof HostArray &&
      values instanceof HostArray &&
      Array.isArray(shape) &&
      shape.length === 4
    )
  )
    throw refuse(
      `expected a block-sparse matrix { indices, values, shape }, as from magnitudePrune, but got ${describe(sparse)}`,
    );
  for (const size of shape) checkCount("each size in the shape", size, 1);
  if (shape[2] !== shape[3]) throw refuse(`blocks must be square, but are ${shape[2]} × ${shape[3]}`);
  const [count] = values.shape;
  if (!isFloat(values.dtype) || !sameShape(values.shape, [count, ...shape.slice(2)]))
    throw refuse(`the values must be floats [blocks, ${shape[2]}, ${shape[3]}], but are ${showType(values)}`);
  if (indices.dtype !== "i32" || !sameShape(indices.shape, [2, count]))
    throw refuse(`the indices must be i32 [2, ${count}], but are ${showType(indices)}`);
  return range(count).map((at) => {
    const [row, column] = [indices.data[at], indices.data[count + at]];
    if (row >= 0 && row < shape[0] && column >= 0 && column < shape[1]) return { row, column, at };
    throw refuse(
      `block ${at} is at [${row}, ${column}], outside the ${showShape(shape.slice(0, 2))} blocks of the matrix`,
    );
  });
}

/** `element` gives what `like` stores at each place of each block. */
function assemble(
  like: HostArray,
  shape: BlockCoo["shape"],
  blocks: readonly Block[],
  element: (block: Block, i: number, j: number) => number,
): BlockCoo {
  const size = shape[2];
  const data = new STORAGE[like.dtype](blocks.length * size * size);
  let next = 0;
  for (const block of blocks)
    for (let i = 0; i < size; i++) for (let j = 0; j < size; j++) data[next++] = element(block, i, j);
  return {
    indices: array(
      [...blocks.map(({ row }) => row), ...blocks.map(({ column }) => column)],
      [2, blocks.length],
      "i32",
    ),
    values: new HostArray(like.dtype, [blocks.length, size, size], data),
    shape,
  };
}

export function blockCooTranspose(sparse: BlockCoo): BlockCoo {
  return op("blockCooTranspose", () => {
    const swapped = blocksOf(sparse).map(({ row, column, at }) => ({ row: column, column: row, at }));
    const [rows, columns, size] = sparse.shape;
    const { values } = sparse;
    return assemble(
      values,
      [columns, rows, size, size],
      swapped,
      ({ at }, i, j) => values.data[(at * size + j) * size + i],
    );
  });
}

export function blockCooToDense(sparse: BlockCoo): HostArray {
  return op("blockCooToDense", () => {
    const blocks = blocksOf(sparse);
    const [rows, columns, size] = sparse.shape;
    const values = sparse.values.toFloat32();
    const dense = new Float32Array(rows * columns * size * size);
    for (const { row, column, at } of blocks)
      for (let i = 0; i < size; i++)
        for (let j = 0; j < size; j++)
          dense[((row * size + i) * columns + column) * size + j] += values[(at * size + i) * size + j];
    const shape = [rows * size, columns * size];
    return convertArray(array(dense, shape), sparse.values.dtype);
  });
}

/** Keeps the share `density` of the blocks, rounded down: those of largest matrix norm. The 2-norm is the spectral one. */
export function magnitudePrune(
  matrix: HostArray,
  blockSize: number,
  density: number,
  ord: NormOrder = 2,
): BlockCoo {
  return op("magnitudePrune", () => {
    if (!(matrix instanceof HostArray)) throw refuse(`expected a host array, but got ${describe(matrix)}`);
    const size = checkCount("the block size", blockSize, 1);
    if (
      !isFloat(matrix.dtype) ||
      matrix.shape.length !== 2 ||
      matrix.shape.some((length) => length === 0 || length % size !== 0)
    )
      throw refuse(
        `expected a float matrix whose sizes are multiples of ${size}, but got ${showType(matrix)}`,
      );
    if (typeof density !== "number" || !(density >= 0 && density <= 1))
      throw refuse(`the density must be from 0 to 1, but is ${describe(density)}`);
    const norm = MATRIX_NORMS.get(ord);
    if (!norm) throw refuse(`ord must be 1, 2, Infinity or "fro", but is ${describe(ord)}`);
    const [rows, columns] = matrix.shape.map((length) => length / size);
    const offset = ({ row, column }: Block, i: number, j: number): number =>
      ((row * size + i) * columns + column) * size + j;
    const all = range(rows * columns).map((at) => ({
      row: Math.floor(at / columns),
      column: at % columns,
      at,
    }));
    const [values, one] = [matrix.toFloat32(), new Float64Array(size * size)];
    const norms = all.map((block) => {
      for (let i = 0; i < size; i++)
        for (let j = 0; j < size; j++) one[i * size + j] = values[offset(block, i, j)];
      if (!one.every(Number.isFinite))
        throw refuse(`the block at [${block.row}, ${block.column}] is not finite, so it has no norm`);
      return norm(one, size);
    });
    // The product's rounding must not lose a block, as 0.29 · 100 would.
    const count = Math.floor(density * all.length * (1 + Number.EPSILON));
    const kept = all.sort((a, b) => norms[b.at] - norms[a.at]).slice(0, count);
    kept.sort((a, b) => a.at - b.at);
    return assemble(
      matrix,
      [rows, columns, size, size],
      kept,
      (block, i, j) => matrix.data[offset(block, i, j)],
    );
  });
}
