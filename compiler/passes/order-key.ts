// Turns numbers into integers that sort as they do, for the sorting network and for its alternatives.
import { type DType, isFloat, RANGE } from "../../ir/base/dtype.js";
import type { ScalarOp } from "../../ir/base/scalar-ops.js";

const [LEAST, GREATEST] = RANGE.i32;

/** `V` is however the caller refers to values. */
export interface Arithmetic<V> {
  /** `to` is the result type of a cast or bitcast. */
  map(fn: ScalarOp, args: V[], to?: DType): V;
  /** An i32 constant. */
  word(value: number): V;
}

/** An i32 that orders as `x` does, with -0 equal to 0 and every NaN greatest. A float must be held as f32. */
export function orderKey<V>({ map, word }: Arithmetic<V>, x: V, dtype: DType): V {
  if (dtype === "u32") return map("xor", [map("bitcast", [x], "i32"), word(LEAST)]);
  if (!isFloat(dtype)) return dtype === "i32" ? x : map("cast", [x], "i32");
  const bits = map("bitcast", [x], "i32");
  const magnitude = map("and", [bits, word(GREATEST)]);
  const signed = map("select", [map("lt", [bits, word(0)]), map("neg", [magnitude]), magnitude]);
  return map("select", [map("ne", [x, x]), word(GREATEST), signed]);
}
