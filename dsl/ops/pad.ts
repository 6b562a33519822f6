// Padding, in each of PyTorch's modes.

import { range, showShape, showType } from "../../ir/base/shape.js";
import { concat, padAxis, padBox, reverse, sliceAxis, stretch } from "../primitives.js";
import { checkOptionNames, refuse } from "../scope.js";
import { describe, type Value } from "../value.js";
import { checkInteger, scalarAs, tensorOp } from "./operands.js";

export interface PadOptions {
  readonly mode?: "constant" | "reflect" | "replicate" | "circular";
  readonly value?: number;
}

/** `counts` are PyTorch's: before and after the last axis, then the one before it, and so on. Negative ones crop. */
export const pad = tensorOp("pad", (x, counts: readonly number[], options: PadOptions = {}) => {
  checkOptionNames(options, ["mode", "value"]);
  const { mode = "constant", value = 0 } = options;
  const rank = x.shape.length;
  if (!Array.isArray(counts) || counts.length % 2 || counts.length > 2 * rank)
    throw refuse(`expected a list with two counts for each of at most ${rank} axes, the last axis first`);
  const [before, after] = [0, 1].map((side) =>
    range(rank).map((axis) => checkInteger("a count", counts[2 * (rank - 1 - axis) + side] ?? 0)),
  );
  // These modes pad and then crop. The others crop first, so circular padding wraps what is left.
  const padsFirst = mode === "reflect" || mode === "replicate";
  const counted = (count: number): number => (padsFirst ? count : Math.min(0, count));
  if (x.shape.some((size, i) => size + counted(before[i]) + counted(after[i]) < 0))
    throw refuse(`${showShape(counts)} crops more than ${showType(x)} has`);
  if (mode === "constant") return padBox(x, before, after, scalarAs(value, x.dtype));
  if (!["reflect", "replicate", "circular"].includes(mode))
    throw refuse(`mode must be "constant", "reflect", "replicate" or "circular", but is ${describe(mode)}`);
  return range(rank).reduce((y: Value, axis) => {
    const crop = (z: Value): Value => padAxis(z, axis, Math.min(0, before[axis]), Math.min(0, after[axis]));
    const source = padsFirst ? y : crop(y);
    const borders = [before[axis], after[axis]].map((count, side) =>
      count > 0 ? [border(source, axis, count, side === 1, mode)] : [],
    );
    const padded = concat([...borders[0], source, ...borders[1]], axis);
    return padsFirst ? crop(padded) : padded;
  }, x);
});

function border(x: Value, axis: number, count: number, atEnd: boolean, mode: PadOptions["mode"]): Value {
  const size = x.shape[axis];
  const needed = mode === "replicate" ? 1 : mode === "reflect" ? count + 1 : count;
  if (size < needed)
    throw refuse(
      `${mode} padding by ${count} needs ${needed} elements along axis ${axis}, but there are ${size}`,
    );
  if (mode === "replicate")
    return stretch(sliceAxis(x, axis, atEnd ? size - 1 : 0, 1), x.shape.with(axis, count));
  if (mode === "circular") return sliceAxis(x, axis, atEnd ? 0 : size - count, count);
  return reverse(sliceAxis(x, axis, atEnd ? size - 1 - count : 1, count), [axis]);
}
