// Rounding to a narrower float format, as graph nodes. The DSL and compiler passes both build it from here.

import type { DType } from "../base/dtype.js";
import type { ScalarOp } from "../base/scalar-ops.js";
import type { Shape } from "../base/shape.js";
import type { AddNode } from "./add-node.js";
import { addFull } from "./add-node.js";

export interface FloatFormat {
  readonly mantissaBits: number;
  /** That of the smallest normal number. Below it the step stays the same. */
  readonly leastExponent: number;
}

export const HALF: FloatFormat = { mantissaBits: 10, leastExponent: -14 };

const EXPONENT_MASK = 0x7f800000;

/**
 * Rounds a finite f32 `x` away from zero where it lies more than `threshold` of a step past its
 * neighbour nearer zero. One half rounds to nearest, and uniform numbers in [0, 1) round without bias.
 * Only powers of two divide and multiply, so nothing else rounds.
 */
export function roundToFormat<V>(add: AddNode<V>, x: V, threshold: V, shape: Shape, format: FloatFormat): V {
  const map = (fn: ScalarOp, ...args: V[]): V => add({ kind: "map", fn }, args);
  const bitcast = (value: V, to: DType): V => add({ kind: "map", fn: "bitcast", to }, [value]);
  const number = (value: number, dtype: DType = "f32"): V => addFull(add, { dtype, shape }, value);
  const binade = bitcast(map("and", bitcast(x, "u32"), number(EXPONENT_MASK, "u32")), "f32");
  const unit = map("max", binade, number(2 ** format.leastExponent));
  const steps = map("mul", map("div", x, unit), number(2 ** format.mantissaBits));
  const inner = map("trunc", steps);
  const outer = map("add", inner, map("select", map("lt", x, number(0)), number(-1), number(1)));
  const rounded = map("select", map("lt", threshold, map("abs", map("sub", steps, inner))), outer, inner);
  return map("mul", map("mul", rounded, number(2 ** -format.mantissaBits)), unit);
}
