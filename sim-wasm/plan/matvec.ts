// Jobs for matmuls that are really a matrix times a vector, as in one step of a language model.
import { bytesOf } from "../../ir/base/dtype.js";
import type { MatmulVertex } from "../../ir/vertex/ir.js";
import { MATVEC } from "../assembly/layout.js";
import { type Job, listJob, type Operand } from "./jobs.js";

/** The kernel takes this many rows of its matrix at a time. */
export const LEAST_RESULTS = 4;

/** Where an operand's K groups start, and the step to the next item of the batch, in elements. */
interface Factor {
  readonly operand: Operand;
  readonly offsets: readonly number[];
  readonly batchStride: number;
}

function factorsOf(
  type: MatmulVertex,
  [input, weights]: readonly Operand[],
): [input: Factor, weights: Factor] {
  const { inOffsets, inBatchStride, inGrain, outGroups, outGrain } = type;
  const group = outGroups * outGrain * inGrain;
  return [
    { operand: input, offsets: inOffsets, batchStride: inBatchStride },
    { operand: weights, offsets: inOffsets.map((_, i) => i * group), batchStride: inOffsets.length * group },
  ];
}

/** The results lie `step` elements apart in `out`. */
function matvecJob(
  type: MatmulVertex,
  matrix: Factor,
  vector: Factor,
  out: Operand,
  results: number,
  step: number,
): Job {
  const { batch, input, partials, inOffsets, inGrain } = type;
  const [inBytes, stepBytes] = [bytesOf(input), step * bytesOf(partials)];
  const words = [
    ...[batch, results, Number(input === "f16"), Number(partials === "f16"), inOffsets.length],
    ...[matrix.batchStride * inBytes, vector.batchStride * inBytes, stepBytes, results * stepBytes],
    ...matrix.offsets.flatMap((offset, i) => [offset * inBytes, vector.offsets[i] * inBytes]),
  ];
  const cost = 20 + (batch * results * inOffsets.length * inGrain) / 4;
  return listJob(MATVEC, [{ words, cost }], [matrix.operand, vector.operand, out]);
}

/** For vertices of one row. */
export function oneRowJob(type: MatmulVertex, operands: readonly Operand[]): Job {
  const [input, weights] = factorsOf(type, operands);
  return matvecJob(type, weights, input, operands[2], type.outGroups * type.outGrain, 1);
}

/** Computes only the first column, for vertices of one group of columns. Its elements lie `step` apart. */
export function oneColumnJob(type: MatmulVertex, operands: readonly Operand[], step: number): Job {
  const [input, weights] = factorsOf(type, operands);
  return matvecJob(type, input, weights, operands[2], type.rows, step);
}
