// Loss scaling keeps small f16 gradients from rounding to zero.
//
// The chip's f16 has no infinity: an overflow saturates at 65504, or gives NaN. So gradients are
// compared with that limit, in their own type. The same nodes then serve when the `half` option
// narrows an f32 graph later.

import { HALF_MAX } from "../../ir/base/dtype.js";
import { isOp } from "../../ir/graph/graph.js";
import { abs, add, clamp, eq, lt, max, mul, where } from "../ops/index.js";
import { accumulate, filled, scatterRows, zerosFor } from "../primitives.js";
import { currentScope, inScope } from "../scope.js";
import { currentFrame, type Value } from "../value.js";

/** The backward pass starts from the scale, so f16 must hold it. */
export const MAX_LOSS_SCALE = 2 ** 15;

const CROWDED = HALF_MAX / 8;
/** What an overflow adds to the pressure: more than the crowded tensors of any step can. */
const OVERFLOW = 2 ** 20;

/** An i32 scalar: 0 while every element has room to grow, 1 near the limit, and much more past it. */
export function pressureOf(gradient: Value): Value {
  const size = abs(gradient);
  const level = (value: number): Value => filled([], value, "i32");
  // NaN is less than nothing, so it counts as an overflow.
  return max(where(lt(size, CROWDED), level(0), where(lt(size, HALF_MAX), level(1), level(OVERFLOW))));
}

/**
 * A tied table's gradient is that of its lookups, scattered into that of its other uses. Watching each by itself
 * lets a pipeline accumulate them in their own stages, since nothing then needs their sum for one micro batch.
 */
export function gradientTermsOf(gradient: Value): Value[] {
  const frame = currentFrame();
  const node = frame.builder.producer(frame.idOf(gradient));
  if (!isOp(node, "scatter") || node.op.fn !== "add") return [gradient];
  if (isOp(frame.builder.producer(node.inputs[0]), "broadcast")) return [gradient];
  const [table, indices, updates] = node.inputs.map((id) => frame.valueAt(id));
  const own = inScope({ ...currentScope(), origin: node.origin, hints: node.hints }, () =>
    scatterRows("add", zerosFor(table), indices, updates, node.op.batchRank),
  );
  return [...gradientTermsOf(table), own];
}

/** The total over a step's micro batches and replicas, which therefore all decide alike. */
export function overStep(pressure: Value): Value {
  return accumulate(pressure, "sum", "f32");
}

export function total(pressures: readonly Value[]): Value {
  return pressures.reduce((a, b) => add(a, b));
}

export function isSound(pressure: Value): Value {
  return lt(pressure, OVERFLOW);
}

/** Doubles while all gradients are under an eighth of the limit, and halves when one is not. */
export function nextScale(scale: Value, pressure: Value): Value {
  return clamp(mul(scale, where(eq(pressure, 0), 2, 0.5)), 1 / MAX_LOSS_SCALE, MAX_LOSS_SCALE);
}
