// A copy whose source lies along another loop than its result. Each trip loads a square of floats as vectors and stores
// it as vectors the other way, where the general nest would load every element by itself.

import { isFloat } from "../../base/dtype.js";
import { range, stridesOf } from "../../base/shape.js";
import { apply, int, plus, times } from "../build.js";
import type { Expr } from "../ir.js";
import { type Access, Binder, type Block, type BoundVertex, lanesOf } from "./bound.js";

/** `to` is dense over loops of `counts`. Undefined unless the copy is made of aligned squares. */
export function transposeVertex(from: Access, to: Block, counts: readonly number[]): BoundVertex | undefined {
  const lanes = lanesOf(to.dtype);
  const [along, last] = [from.strides.indexOf(1), counts.length - 1];
  if (from.dtype !== to.dtype || !isFloat(to.dtype) || along < 0 || along === last) return undefined;
  const offsets = typeof from.offset === "number" ? [from.offset] : from.offset;
  const whole = [counts[along], counts[last], ...from.strides.toSpliced(along, 1), ...offsets];
  if (whole.some((each) => each % lanes !== 0) || from.strides[last] === 0) return undefined;

  const b = new Binder();
  const trips = counts.with(along, counts[along] / lanes);
  // A worker runs the last two loops without stopping, so the longest of the others comes next to the innermost.
  const nesting = [...range(last).sort((i, j) => trips[i] - trips[j]), last].filter((i) => trips[i] > 1);
  const counters = nesting.map((loop, i) => b.parallel(b.value(`size${i}`, trips[loop])));
  const indexOf = (name: string, strides: readonly number[]): Expr =>
    plus(
      ...nesting.map((loop, i) => {
        const stride = strides[loop] * (loop === along ? lanes : 1);
        return times(counters[i], stride === 1 ? int(1) : b.value(`${name}Stride${i}`, stride));
      }),
    );
  const dense = stridesOf(counts);
  const source = plus(
    indexOf("in", from.strides),
    from.offset === 0 ? int(0) : b.value("inOffset", from.offset),
  );
  const [target, pitch] = [indexOf("out", dense), b.value("outPitch", dense[along])];
  const [input, output] = [b.operand("in0", from, "in"), b.operand("out0", to, "out")];
  for (const lane of range(lanes)) {
    const value: Expr = {
      kind: "load",
      type: "f32",
      edge: input,
      index: apply("add", source, int(lane)),
      lane,
    };
    b.store(output, plus(target, times(int(lane), pitch)), value, true);
  }
  return b.bind("transpose", lanes);
}
