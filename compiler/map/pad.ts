// Padding between the elements of a long axis. As a view it would take a span for each of them.
import type { OpOf } from "../../ir/graph/graph.js";
import { mapFormula } from "./fused.js";
import { iota } from "./indexed.js";
import type { Mapper } from "./mapper.js";
import { leaf, literal, mapTerm } from "./terms.js";
import { elementsOf, type Value } from "./value.js";
import { broadcast, mapView, reshape, sliceAlong } from "./views.js";

const LONGEST_VIEWED = 512;

export function mapPad(mapper: Mapper, x: Value, op: OpOf<"pad">): Value {
  const axis = op.between.findIndex((count, each) => count > 0 && x.shape[each] > LONGEST_VIEWED);
  if (axis < 0 || elementsOf(x) === 0) return mapView(mapper, x, op);
  const [size, period] = [x.shape[axis], op.between[axis] + 1];
  const shape = x.shape.toSpliced(axis + 1, 0, period);
  const repeated = broadcast(mapper, reshape(mapper, x, shape.with(axis + 1, 1)), shape);
  const isFirst = mapTerm("eq", [leaf(iota(mapper, shape, axis + 1)), literal("i32", 0)]);
  const spaced = mapFormula(
    mapper,
    shape,
    mapTerm("select", [isFirst, leaf(repeated), literal(x.dtype, op.value)]),
  );
  const joined = reshape(mapper, spaced, x.shape.with(axis, size * period));
  return mapPad(mapper, sliceAlong(mapper, joined, axis, 0, (size - 1) * period + 1), {
    ...op,
    between: op.between.with(axis, 0),
  });
}
