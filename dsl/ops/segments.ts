// Reductions over the rows that share an id, as graph networks need them. An id out of range is in no segment.

import { isFloat, RANGE } from "../../ir/base/dtype.js";
import { showType } from "../../ir/base/shape.js";
import { convert, filled, scatterRows, withTrailingAxes } from "../primitives.js";
import { refuse } from "../scope.js";
import type { Value } from "../value.js";
import { detach, div, ge, gt, logicalAnd, lt, maximum, sub, where } from "./arithmetic.js";
import { exp } from "./functions.js";
import { indexSelect, segmentSum } from "./indexing.js";
import { inF32, tensorOp } from "./operands.js";

/** Row i of the result is the mean of the rows of `x` whose id is i, or zero if there are none. */
export const segmentMean = tensorOp("segmentMean", (x, ids: Value, segments: number) =>
  inF32(x, (wide) => {
    const totals = segmentSum(wide, ids, segments);
    const counts = segmentSum(filled(ids.shape, 1, "f32"), ids, segments);
    return div(totals, withTrailingAxes(maximum(counts, 1), totals.shape.length));
  }),
);

/** The softmax, for each column, over the rows of `x` that share an id. A row in no segment gives zero. */
export const segmentSoftmax = tensorOp("segmentSoftmax", (x, ids: Value, segments: number) => {
  if (!isFloat(x.dtype)) throw refuse(`it needs floats, but got ${showType(x)}; cast it first`);
  return inF32(x, (wide) => {
    // This checks the ids. Only its shape is used, so it is not computed.
    const { shape } = segmentSum(wide, ids, segments);
    const rows = convert(ids, "i32");
    const tops = scatterRows("max", filled(shape, RANGE.f32[0], "f32"), rows, detach(wide));
    const shifted = sub(wide, indexSelect(where(gt(tops, -Infinity), tops, 0), 0, rows));
    const inside = withTrailingAxes(logicalAnd(ge(rows, 0), lt(rows, segments)), x.shape.length);
    const weights = exp(where(inside, shifted, -Infinity));
    // The greatest weight of a segment is 1, so a total is less only if all its rows are masked.
    const totals = indexSelect(segmentSum(weights, rows, segments), 0, rows);
    return div(weights, where(lt(totals, 1), 1, totals));
  });
});
