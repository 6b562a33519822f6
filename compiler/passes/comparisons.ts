// Under `half`, both sides of a comparison are rounded alike.
//
// A stored activation that was 0.1 reads back as 0.09998. Compared with an exact 0.1 it would be less,
// and a gradient that selects by equality would go astray. So if one side comes from f16, the other is
// rounded to f16 too. What f16 would flush to zero or saturate is left exact, so that `x < 1e-12` holds at 0.
import { HALF_MAX } from "../../ir/base/dtype.js";
import { roundToHalf } from "../../ir/base/half.js";
import type { BodyBuilder } from "../../ir/graph/builder.js";
import { isOp, type ValueId } from "../../ir/graph/graph.js";
import { isView } from "../../ir/graph/rewrite.js";
import type { Writer } from "./writer.js";

/** Sizes up to this round to zero. */
const FLUSHED = 2 ** -25;

/** Whether an f32 value was read from f16, with at most its sign changed. */
export function holdsHalf(into: BodyBuilder, id: ValueId): boolean {
  const node = into.producer(id);
  if (!isOp(node, "map")) return false;
  if (node.op.fn === "cast") return into.types[node.inputs[0]].dtype === "f16";
  return (node.op.fn === "abs" || node.op.fn === "neg") && holdsHalf(into, node.inputs[0]);
}

/** The number that all of a value's elements are, if it is a constant. */
function literalOf(into: BodyBuilder, id: ValueId): number | undefined {
  const value = into.constantBehind(id, (op) => isView(op) && op.kind !== "pad" && op.kind !== "concat");
  return value?.data.length === 1 ? value.item() : undefined;
}

function rounded(w: Writer, x: ValueId): ValueId {
  const type = w.into.types[x];
  const literal = literalOf(w.into, x);
  if (literal !== undefined)
    return Math.abs(literal) > FLUSHED && Math.abs(literal) < HALF_MAX
      ? w.full(type, roundToHalf(literal))
      : x;
  const size = w.add({ kind: "map", fn: "abs" }, x);
  const fits = w.map(
    "and",
    w.map("lt", w.full(type, FLUSHED), size),
    w.map("lt", size, { number: HALF_MAX }),
  );
  return w.select(fits, w.cast(w.cast(x, "f16"), "f32"), x);
}

/** The f32 operands of a comparison, all rounded if any is. */
export function roundedAlike(w: Writer, operands: readonly ValueId[]): ValueId[] {
  const isRounded = operands.map((id) => holdsHalf(w.into, id));
  return operands.map((id, i) => (isRounded.includes(true) && !isRounded[i] ? rounded(w, id) : id));
}
