import { range, type Shape, type TensorType } from "../../ir/base/shape.js";
import type { OpOf } from "../../ir/graph/graph.js";
import type { Order } from "../layout/order.js";
import type { Use } from "../layout/uses.js";
import { stridedView } from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { literalOf, splat, unplaced, type Value } from "./value.js";

export function iota(mapper: Mapper, shape: Shape, axis: number): Value {
  const index = stridedView(
    { dtype: "i32", shape },
    shape.map((_, other) => Number(other === axis)),
  );
  return unplaced(mapper, index, { kind: "expand" }, { forms: { index } });
}

/** A value that reads `base` through overlapping windows. Copied out, it takes `order`. */
export function indexed(
  mapper: Mapper,
  base: Value,
  shape: Shape,
  uses: readonly (readonly Use[])[],
  order?: Order,
): Value {
  const type: TensorType = { dtype: base.dtype, shape };
  const known = literalOf(base);
  if (known !== undefined) return splat(type, known);
  return unplaced(mapper, type, { kind: "expand", order }, { forms: { indexed: { base, uses } } });
}

export function windows(
  mapper: Mapper,
  base: Value,
  op: OpOf<"windows">,
  shape: Shape,
  order?: Order,
): Value {
  const count = op.size.length;
  const lead = base.shape.length - count;
  const uses = range(base.shape.length).map((axis) =>
    axis < lead
      ? [{ axis, step: 1 }]
      : [
          { axis, step: op.strides[axis - lead] },
          { axis: axis + count, step: op.dilation[axis - lead] },
        ],
  );
  return indexed(mapper, base, shape, uses, order);
}
