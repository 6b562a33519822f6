// What pooling needs beyond the `windows` primitive.

import { array } from "../../ir/base/array.js";
import { ceilDiv, product, range, type Shape, stridesOf } from "../../ir/base/shape.js";
import type { Window } from "../../ir/graph/graph.js";
import { customGradient } from "../autodiff/custom.js";
import {
  constant,
  convert,
  map,
  padAxis,
  padBox,
  padEnds,
  reduce,
  sliceAxis,
  stretch,
  windows,
  withShape,
} from "../primitives.js";
import type { Value } from "../value.js";
import { eq, gt, where } from "./arithmetic.js";
import { tensorOp } from "./operands.js";
import { flatten, movedim } from "./views.js";

/** f16 holds every whole number up to this. */
const MOST_COUNTED_IN_HALF = 2048;
/** Summing over the windows that cover an element wastes terms at the borders. It may take this many times the taps. */
const MOST_EXTRA_TERMS = 8;

/** The terms of `overlapAdd` along one axis, whose taps are the last axis of `x`. Each has `size` elements there. */
function termsAlong(x: Value, axis: number, size: number, stride: number, dilation: number): Value[] {
  const last = x.shape.length - 1;
  const [positions, taps] = [x.shape[axis], x.shape[last]];
  const placed = (row: Value, start: number, spacing: number): Value =>
    padAxis(row, axis, start, size - start - (row.shape[axis] - 1) * spacing - 1, 0, spacing - 1);
  if (dilation === 1 && stride > 1 && ceilDiv(taps, stride) <= positions)
    // A stride's worth of taps from each window, laid end to end, covers the axis with no overlap.
    return range(ceilDiv(taps, stride)).map((j) => {
      const chunk = padAxis(x, last, -j * stride, (j + 1) * stride - taps);
      return placed(flatten(movedim(chunk, last, axis + 1), axis, axis + 1), j * stride, 1);
    });
  // Element p · stride + t · dilation treats positions and taps alike, so slice whichever are fewer.
  const cut = (along: number, j: number): Value =>
    withShape(sliceAxis(x, along, j, 1), x.shape.toSpliced(along, 1));
  return taps <= positions
    ? range(taps).map((j) => placed(cut(last, j), j * dilation, stride))
    : range(positions).map((j) => placed(movedim(cut(axis, j), -1, axis), j * stride, dilation));
}

/**
 * The transpose of `windows`: adds each window into a tensor of `shape`, where it came from. One axis
 * at a time, as a sum of padded slices, so it needs no scatter.
 */
export function overlapAdd(parts: Value, shape: Shape, { strides, dilation }: Window): Value {
  const lead = shape.length - strides.length;
  return range(strides.length).reduceRight(
    (x: Value, i) =>
      termsAlong(x, lead + i, shape[lead + i], strides[i], dilation[i]).reduce((a, b) => map("add", a, b)),
    parts,
  );
}

/** Along one axis, element q · stride + r lies in the windows from q back to q - (count - 1) · spacing. */
interface Cover {
  readonly positions: number;
  readonly stride: number;
  readonly rows: number;
  readonly count: number;
  readonly spacing: number;
  /** For each r and each of those windows, earliest first: the tap that the element is there, or -1. */
  readonly taps: readonly number[];
}

function coverOf(length: number, size: number, step: number, dilation: number): Cover {
  const reach = (size - 1) * dilation + 1;
  const positions = Math.floor((length - reach) / step) + 1;
  const stride = positions === 1 ? reach : step;
  const spacing = stride === 1 ? dilation : 1;
  const count = ceilDiv(reach, stride * spacing);
  const taps = range(stride).flatMap((r) =>
    range(count).map((j) => {
      const tap = ((count - 1 - j) * spacing * stride + r) / dilation;
      return Number.isInteger(tap) && tap < size ? tap : -1;
    }),
  );
  return { positions, stride, rows: positions + (count - 1) * spacing, count, spacing, taps };
}

/** Numbers the taps of a window from its last, starting at 1, in floats, which are compared as vectors. */
function countdown(taps: readonly number[], shape: Shape, total: number, like: Value): Value {
  const dtype = like.dtype === "f16" && total <= MOST_COUNTED_IN_HALF ? "f16" : "f32";
  return constant(
    array(
      taps.map((tap) => (tap < 0 ? -1 : total - tap)),
      shape,
      dtype,
    ),
  );
}

/**
 * The gradient for a pool's input of `shape`. Each element sums `g` over the windows that it lies in, or over those
 * whose `winner` it is. So nothing is stored for each tap, unless few windows overlap by far.
 */
function poolGradient(g: Value, shape: Shape, size: Shape, window: Window, winner?: Value): Value {
  const lead = shape.slice(0, -size.length);
  const covers = size.map((taps, i) =>
    coverOf(shape[lead.length + i], taps, window.strides[i], window.dilation[i]),
  );
  const total = product(size);
  const terms = product(covers.map(({ rows, taps }) => rows * taps.length));
  if (terms > MOST_EXTRA_TERMS * total * product(covers.map(({ positions }) => positions))) {
    const each = perWindow(g, size);
    const parts = winner
      ? where(eq(countdown(range(total), size, total, winner), perWindow(winner, size)), each, 0)
      : stretch(each, [...g.shape, ...size]);
    return overlapAdd(parts, shape, window);
  }
  const counts = covers.map(({ count }) => count);
  const sliding = { strides: size.map(() => 1), dilation: covers.map(({ spacing }) => spacing) };
  const none = lead.map(() => 0);
  const border = [...none, ...covers.map(({ rows, positions }) => rows - positions)];
  const spaceWith = (each: (cover: Cover) => number[]): Shape => [
    ...lead,
    ...covers.flatMap(each),
    ...counts,
  ];
  const space = spaceWith(({ rows, stride }) => [rows, stride]);
  const covering = (x: Value): Value =>
    stretch(
      withShape(
        windows(padBox(x, border, border), counts, sliding),
        spaceWith(({ rows }) => [rows, 1]),
      ),
      space,
    );
  const table = [...covers.flatMap(({ stride }) => [1, stride]), ...counts];
  const strides = stridesOf(table);
  const taps = range(product(table)).map((at) =>
    covers.reduce((outer, cover, i) => {
      const [r, j] = [2 * i + 1, 2 * size.length + i].map(
        (axis) => Math.floor(at / strides[axis]) % table[axis],
      );
      const tap = cover.taps[r * cover.count + j];
      return outer < 0 || tap < 0 ? -1 : outer * size[i] + tap;
    }, 0),
  );
  const own = countdown(taps, table, total, winner ?? g);
  const isOwn = winner ? eq(covering(winner), own) : taps.includes(-1) && gt(own, 0);
  const summed = range(counts.length, space.length - counts.length);
  const sums = reduce("add", isOwn ? where(isOwn, covering(g), 0) : covering(g), summed);
  const whole = withShape(sums, [...lead, ...covers.map(({ rows, stride }) => rows * stride)]);
  return padEnds(
    whole,
    shape.map((length, axis) => length - whole.shape[axis]),
  );
}

const perWindow = (x: Value, size: Shape): Value => withShape(x, [...x.shape, ...size.map(() => 1)]);

/** The sum of each window, in f32. */
export function windowSum(x: Value, size: Shape, window: Window): Value {
  return customGradient(
    [x],
    (input) =>
      reduce("add", convert(windows(input, size, window), "f32"), range(size.length, x.shape.length)),
    (g, _, [input]) => [poolGradient(convert(g, x.dtype), input.shape, size, window)],
  );
}

/** The greatest element of each window. As in PyTorch's max pooling, the first of equals takes the whole gradient. */
export const windowMax = tensorOp("windowMax", (x, size: Shape, window: Window) => {
  const taps = range(size.length, x.shape.length);
  return customGradient(
    [x],
    (input) => reduce("max", windows(input, size, window), taps),
    (g, y, [input]) => {
      const hit = eq(windows(input, size, window), perWindow(y, size));
      const numbers = countdown(range(product(size)), size, product(size), input);
      return [poolGradient(g, input.shape, size, window, reduce("max", where(hit, numbers, 0), taps))];
    },
  );
});
