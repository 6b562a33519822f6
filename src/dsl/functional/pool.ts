// Pooling and patches, over the trailing axes of a tensor.
import { RANGE } from "../../base/dtype.js";
import { identityOf } from "../../base/scalar-ops.js";
import { product, range, type Shape, showShape, showType } from "../../base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { add, div, eq, inF32, mean, min, mul, sum, where } from "../ops/index.js";
import { tensorOp } from "../ops/operands.js";
import { convert, iota, padBox, reduce, sliceAxis, windows, withOrder, withShape } from "../primitives.js";
import { refuse } from "../scope.js";
import type { Value } from "../value.js";
import { resample, take } from "./resample.js";
import { along, checkFloat, vectorOf } from "./shared.js";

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

/** [...lead, ...space] gives [...lead, ...positions, ...size], with `fill` outside the input. */
export function poolWindows(x: Value, pooling: Pooling, fill: number): Value {
  const { size, strides, dilation, before } = pooling;
  const space = spaceOf(x, size.length);
  const after = poolCounts(space, pooling).map((count, i) =>
    Math.max(0, (count - 1) * strides[i] + (size[i] - 1) * dilation[i] + 1 - before[i] - space[i]),
  );
  const lead = x.shape.slice(0, -size.length).map(() => 0);
  const all = windows(padBox(x, [...lead, ...before], [...lead, ...after], fill), size, pooling);
  return poolCounts(space, pooling).reduce((y, count, i) => sliceAxis(y, lead.length + i, 0, count), all);
}

export interface Pooled {
  readonly values: Value;
  /** Of the first greatest element of each window, in the flattened spatial axes. */
  readonly indices: Value;
}

const NOWHERE = RANGE.i32[1];
const lastAxes = (x: Value, count: number): number[] => range(count, x.shape.length - count);
const numbered = (shape: Shape): Value => withShape(iota([product(shape)], 0), shape);

/** As in PyTorch, the first of equal elements takes the whole gradient. */
function greatest(x: Value, rank: number, windowsOf: (x: Value, fill: number) => Value): Pooled {
  const all = windowsOf(x, identityOf("max", x.dtype));
  const axes = lastAxes(all, rank);
  const widened = (y: Value): Value => along(y, 0, all.shape.length);
  const first = (each: Value, top: Value, places: Value): Value =>
    min(where(eq(each, widened(top)), places, NOWHERE), axes);
  const values = customGradient(
    [all],
    (each) => reduce("max", each, axes),
    (g, top, [each]) => {
      const taps = numbered(each.shape.slice(-rank));
      return [where(eq(taps, widened(first(each, top, taps))), widened(g), 0)];
    },
  );
  return { values, indices: first(all, values, windowsOf(numbered(spaceOf(x, rank)), NOWHERE)) };
}

export const maxPool = tensorOp("maxPool", (x, pooling: Pooling) =>
  greatest(x, pooling.size.length, (y, fill) => poolWindows(y, pooling, fill)),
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
    const all = poolWindows(checkFloat(x), pooling, 0);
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
    return inF32(all, (each) => div(sum(each, lastAxes(all, rank)), divisor));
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
  const rank = sizes.length;
  const space = spaceOf(x, rank);
  return greatest(x, rank, (source) => {
    const lead = source.shape.length - rank;
    const split = sizes.reduce((y: Value, to, i) => {
      const each = bins(space[i], to);
      const width = Math.max(...each.map((bin) => bin.length));
      // A short window repeats its last element.
      const indices = each.flatMap((bin) => range(width).map((k) => bin[Math.min(k, bin.length - 1)]));
      const axis = lead + 2 * i;
      return withShape(take(y, axis, indices), y.shape.toSpliced(axis, 1, to, width));
    }, source);
    return withOrder(split, [
      ...range(lead),
      ...[0, 1].flatMap((k) => range(rank).map((i) => lead + 2 * i + k)),
    ]);
  });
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
  const { size, strides, dilation, before } = pooling;
  const counts = poolCounts(space, pooling);
  const taps = product(size);
  const [rows, positions] = spaceOf(x, 2);
  if (rows % taps || positions !== product(counts))
    throw refuse(`the input must be [batch, channels · ${taps}, ${product(counts)}], but is ${showType(x)}`);
  const lead = [...x.shape.slice(0, -2), rows / taps];
  const byTap = withShape(x, [...lead, taps, positions]);
  const none = lead.map(() => 0);
  const planes = range(taps).map((tap) => {
    const first = size.map(
      (n, i) => (Math.floor(tap / product(size.slice(i + 1))) % n) * dilation[i] - before[i],
    );
    const rest = space.map((length, i) => length - first[i] - (counts[i] - 1) * strides[i] - 1);
    const plane = withShape(sliceAxis(byTap, lead.length, tap, 1), [...lead, ...counts]);
    return padBox(plane, [...none, ...first], [...none, ...rest], 0, [...none, ...strides.map((n) => n - 1)]);
  });
  const totalType = x.dtype === "f16" ? "f32" : x.dtype;
  return convert(
    planes.map((plane) => convert(plane, totalType)).reduce((a, b) => add(a, b)),
    x.dtype,
  );
});
