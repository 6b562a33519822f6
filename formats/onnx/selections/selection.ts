// A tensor whose size along one axis depends on data, held whole beside its mask.
import { along } from "../../../dsl/functional/shared.js";
import * as ops from "../../../dsl/ops/index.js";
import { filled, gatherRows, scatterRows } from "../../../dsl/primitives.js";
import { currentFrame, Value } from "../../../dsl/value.js";
import { unsupported } from "../../../ir/base/errors.js";
import { product, type Shape, sameShape } from "../../../ir/base/shape.js";
import { isOp } from "../../../ir/graph/graph.js";

const DATA_DEPENDENT = "a size that depends on data";

export function refuseUnless(holds: unknown): asserts holds {
  if (!holds) throw unsupported(DATA_DEPENDENT);
}

/** The slices of `whole` along `axis` for which `mask` is true. Each element of the mask may stand for several. */
export class Selection extends Value {
  constructor(
    readonly whole: Value,
    readonly axis: number,
    readonly mask: Value,
    /** Set if `whole` lists the coordinates of every element of this shape, in order. */
    readonly coordinatesOf?: Shape,
  ) {
    super(whole);
    refuseUnless(whole.shape[axis] % product(mask.shape) === 0);
  }

  /** A bool for each slice. */
  get chosen(): Value {
    return ops.repeatInterleave(this.mask, this.shape[this.axis] / product(this.mask.shape));
  }

  /** `whole`, with `fill` in the slices that are not chosen. */
  filled(fill: Value | number): Value {
    return ops.where(along(this.chosen, this.axis, this.shape.length), this.whole, fill);
  }

  enter(): never {
    throw unsupported(DATA_DEPENDENT);
  }
}

export const isSelection = (item: unknown): item is Selection => item instanceof Selection;
export const countOf = (x: Selection): Value => ops.sum(x.chosen);
/** For each slice, how many chosen ones come before it. */
const ranksOf = (x: Selection): Value => ops.sub(ops.cumsum(x.chosen), x.chosen);

/** Looks through reshapes and through repeats of each element, so that equal masks are one value. */
export function sourceOfMask(mask: Value): Value {
  const frame = currentFrame();
  const node = frame.builder.producer(frame.idOf(mask));
  if (!isOp(node, "reshape") && !isOp(node, "broadcast")) return mask;
  const source = frame.valueAt(node.inputs[0]);
  const kept = source.shape.findLastIndex((size) => size > 1) + 1;
  const repeatsEach =
    isOp(node, "reshape") || sameShape(source.shape.slice(0, kept), mask.shape.slice(0, kept));
  return repeatsEach ? sourceOfMask(source) : mask;
}

/** The rows of `dense`, one after another, in the chosen places of `to`. */
export function spreadInto(dense: Value, to: Selection): Value {
  return gatherRows(dense, ops.fmod(ranksOf(to), dense.shape[0]));
}

/** The chosen slices of `x` in the chosen places of `to`. A single one is repeated, as broadcasting does. */
export function alignedWith(x: Selection, to: Selection): Value {
  const size = x.shape[x.axis];
  if (x.mask === to.mask && size === to.shape[to.axis]) return x.whole;
  const rows = ops.movedim(x.whole, x.axis, 0);
  const spare = filled(rows.shape.with(0, size + 1), 0, x.dtype);
  const dense = scatterRows("set", spare, ops.where(x.chosen, ranksOf(x), size), rows);
  return ops.movedim(gatherRows(dense, ops.fmod(ranksOf(to), countOf(x))), 0, x.axis);
}

/** With ones in what is not chosen, which might otherwise raise a trap in the next op, or spoil its gradient. */
export function withOnesElsewhere(whole: Value, axis: number, mask: Value): Selection {
  return new Selection(new Selection(whole, axis, mask).filled(filled([], 1, whole.dtype)), axis, mask);
}
