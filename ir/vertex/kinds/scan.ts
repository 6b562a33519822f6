// Running totals along the middle axis of a row-major block [batch][steps][columns].

import type { Combiner } from "../../base/scalar-ops.js";
import { apply, int, plus, times } from "../build.js";
import { Binder, type Block, type BoundVertex, lanesOf } from "./bound.js";

/** `carry`, [batch][columns], is the total of all that comes before the block. All types are 32 bits wide. */
export function scanVertex(
  [batch, steps, columns]: readonly number[],
  fn: Combiner,
  input: Block,
  carry: Block,
  out: Block,
): BoundVertex {
  const b = new Binder();
  const item = b.parallel(b.value("batch", batch));
  const length = b.value("steps", steps);
  const width = columns === 1 ? int(1) : b.value("columns", columns);
  const column = columns === 1 ? int(0) : b.parallel(width);
  const from = b.operand("in", input, "in");
  const total = b.let(b.load(b.operand("carry", carry, "in"), plus(times(item, width), column)));
  const to = b.operand("out", out, "out");
  b.for(length, (step) => {
    const index = plus(times(plus(times(item, length), step), width), column);
    b.assign(total, apply(fn, total, b.load(from, index)));
    b.store(to, index, total);
  });
  return b.bind(`scan_${fn}`, columns === 1 ? 1 : lanesOf(out.dtype), [from]);
}
