// Pooling and patches, over the trailing axes of a tensor.
import { RANGE } from "../../ir/base/dtype.js";
import { identityOf } from "../../ir/base/scalar-ops.js";
import { product, range, type Shape, showShape, showType } from "../../ir/base/shape.js";
import type { Window } from "../../ir/graph/graph.js";
import { div, eq, logicalOr, mean, min, mul, transpose, where } from "../ops/index.js";
import { tensorOp } from "../ops/operands.js";
import { overlapAdd, windowMax, windowSum } from "../ops/windows.js";
import { convert, iota, padBox, windows, withOrder, withShape } from "../primitives.js";
import { refuse } from "../scope.js";
import type { Value } from "../value.js";
import { resample } from "./resample.js";
import { along, checkFloat, vectorOf } from "./shared.js";
import { take } from "./take.js";

/** Each list has an entry for every spatial axis. */
export interface Pooling {
  readonly size: Shape;
  readonly strides: Shape;
  readonly dilation: Shape;
  readonly before: Shape;
  readonly after: Shape;
  /** Keeps a last window that overhangs the padding, unless it starts there. */
  readonly ceilMode?: boolean;
}

function spaceOf(x: Value, rank: number): Shape {
  if (x.shape.length >= rank) return x.shape.slice(-rank);
  throw refuse(`the input needs ${rank} spatial axes, but is ${showType(x)}`);
}

/** How many windows each axis has. */
export function poolCounts(
  space: Shape,
  { size, strides, dilation, before, after, ceilMode }: Pooling,
): number[] {
  const counts = space.map((length, i) => {
    const slack = (before[i] + length + after[i] - (size[i] - 1) * dilation[i] - 1) / strides[i];
    const last = ceilMode ? Math.ceil(slack) : Math.floor(slack);
    return ceilMode && last * strides[i] >= before[i] + length ? last : last + 1;
  });
  if (counts.every((count) => count > 0)) return counts;
  throw refuse(`a window of ${showShape(size)} does not fit an input of ${showShape(space)}`);
}

/** The sizes of the padded input that the windows cover, from its first element to the last one read. */
function coveredBy(space: Shape, pooling: Pooling): number[] {
  const { size, strides, dilation } = pooling;
  return poolCounts(space, pooling).map(
    (count, i) => (count - 1) * strides[i] + (size[i] - 1) * dilation[i] + 1,
  );
}

/** Pads, or crops, the spatial axes so that the windows fit exactly. */
function padded(x: Value, pooling: Pooling, fill: number): Value {
  const { size, before } = pooling;
  const space = spaceOf(x, size.length);
  const after = coveredBy(space, pooling).map((length, i) => length - before[i] - space[i]);
  const lead = x.shape.slice(0, -size.length).map(() => 0);
  return padBox(x, [...lead, ...before], [...lead, ...after], fill);
}

/** [...lead, ...space] gives [...lead, ...positions, ...size], with `fill` outside the input. */
export function poolWindows(x: Value, pooling: Pooling, fill: number): Value {
  return windows(padded(x, pooling, fill), pooling.size, pooling);
}

export interface Pooled {
  readonly values: Value;
  /** Of the first greatest element of each window, in the flattened spatial axes. */
  readonly indices: Value;
}

const NOWHERE = RANGE.i32[1];
const lastAxes = (x: Value, count: number): number[] => range(count, x.shape.length - count);
const numbered = (shape: Shape): Value => withShape(iota([product(shape)], 0), shape);

/** `arrange` lays a tensor out for the windows, with `fill` where it has no element. */
function greatest(x: Value, size: Shape, window: Window, arrange: (x: Value, fill: number) => Value): Pooled {
  const source = arrange(x, identityOf("max", x.dtype));
  const values = windowMax(source, size, window);
  const [all, places] = [source, arrange(numbered(spaceOf(x, size.length)), NOWHERE)].map((each) =>
    windows(each, size, window),
  );
  const top = along(values, 0, all.shape.length);
  // A window of nothing but NaN has the identity for its maximum, and still needs an index.
  const hit = logicalOr(eq(all, top), eq(top, identityOf("max", x.dtype)));
  return { values, indices: min(where(hit, places, NOWHERE), lastAxes(all, size.length)) };
}

export const maxPool = tensorOp("maxPool", (x, pooling: Pooling) =>
  greatest(x, pooling.size, pooling, (y, fill) => padded(y, pooling, fill)),
);

export interface Averaging {
  /** True unless told. */
  readonly countIncludePad?: boolean;
  readonly divisorOverride?: number;
}

export const avgPool = tensorOp(
  "avgPool",
  (x, pooling: Pooling, { countIncludePad = true, divisorOverride }: Averaging = {}) => {
    const { size, strides, dilation, before, after } = pooling;
    const rank = size.length;
    const sums = windowSum(padded(checkFloat(x), pooling, 0), size, pooling);
    const space = spaceOf(x, rank);
    const counted = poolCounts(space, pooling).map((count, i) => {
      const [low, high] = countIncludePad
        ? [0, before[i] + space[i] + after[i]]
        : [before[i], before[i] + space[i]];
      const isCounted = (at: number): boolean => at >= low && at < high;
      return range(count).map(
        (n) => range(size[i]).filter((k) => isCounted(n * strides[i] + k * dilation[i])).length,
      );
    });
    const divisor =
      divisorOverride ??
      (counted.every((counts) => counts.every((count) => count === counts[0]))
        ? product(counted.map(([count]) => count))
        : counted.map((counts, i) => along(vectorOf(counts), i, rank)).reduce((a, b) => mul(a, b)));
    return convert(div(sums, divisor), x.dtype);
  },
);

/** The elements that each of `to` adaptive windows covers. */
function bins(from: number, to: number): number[][] {
  if (from === 0) throw refuse("a spatial axis has no elements");
  return range(to).map((i) => {
    const start = Math.floor((i * from) / to);
    return range(Math.ceil(((i + 1) * from) / to) - start, start);
  });
}

export const adaptiveAvgPool = tensorOp("adaptiveAvgPool", (x, sizes: Shape) => {
  const space = spaceOf(checkFloat(x), sizes.length);
  const lead = x.shape.slice(0, -sizes.length);
  if (space.every((from, i) => from % sizes[i] === 0)) {
    const split = withShape(x, [...lead, ...sizes.flatMap((to, i) => [to, space[i] / to])]);
    return mean(
      split,
      sizes.map((_, i) => lead.length + 2 * i + 1),
    );
  }
  return sizes.reduce((y: Value, to, i) => {
    const outputs = bins(space[i], to).map((bin) => bin.map((index) => [index, 1 / bin.length] as const));
    return resample(y, lead.length + i, outputs);
  }, x);
});

export const adaptiveMaxPool = tensorOp("adaptiveMaxPool", (x, sizes: Shape) => {
  const covered = spaceOf(x, sizes.length).map((from, i) => bins(from, sizes[i]));
  const widths = covered.map((each) => Math.max(...each.map((bin) => bin.length)));
  // The windows are laid end to end, and a short one repeats its last element.
  const indices = covered.map((each, i) =>
    each.flatMap((bin) => range(widths[i]).map((k) => bin[Math.min(k, bin.length - 1)])),
  );
  return greatest(x, widths, { strides: widths, dilation: widths.map(() => 1) }, (source) =>
    indices.reduce((y: Value, each, i) => take(y, y.shape.length - sizes.length + i, each), source),
  );
});

/** [...lead, channels, ...space] gives [...lead, channels · window size, positions]. */
export const im2col = tensorOp("unfold", (x, pooling: Pooling) => {
  const rank = pooling.size.length;
  const [channels] = spaceOf(x, rank + 1);
  const kept = x.shape.length - rank;
  const patches = withOrder(poolWindows(x, pooling, 0), [
    ...range(kept),
    ...range(rank, kept + rank),
    ...range(rank, kept),
  ]);
  const positions = product(patches.shape.slice(-rank));
  return withShape(patches, [...x.shape.slice(0, kept - 1), channels * product(pooling.size), positions]);
});

/** The transpose of `im2col`: adds patches up into an image of the given size. */
export const col2im = tensorOp("fold", (x, space: Shape, pooling: Pooling) => {
  const { size, before } = pooling;
  const counts = poolCounts(space, pooling);
  const taps = product(size);
  const [rows, positions] = spaceOf(x, 2);
  if (rows % taps || positions !== product(counts))
    throw refuse(`the input must be [batch, channels · ${taps}, ${product(counts)}], but is ${showType(x)}`);
  const lead = [...x.shape.slice(0, -2), rows / taps];
  const patches = withShape(transpose(withShape(x, [...lead, taps, positions])), [
    ...lead,
    ...counts,
    ...size,
  ]);
  const covered = coveredBy(space, pooling);
  const whole = overlapAdd(
    x.dtype === "f16" ? convert(patches, "f32") : patches,
    [...lead, ...covered],
    pooling,
  );
  const none = lead.map(() => 0);
  const after = space.map((length, i) => before[i] + length - covered[i]);
  return convert(padBox(whole, [...none, ...before.map((count) => -count)], [...none, ...after]), x.dtype);
});
