// Ops that rearrange elements and compute nothing.
import {
  ceilDiv,
  product,
  range,
  type Shape,
  sameShape,
  showShape,
  showType,
  sum,
} from "../../ir/base/shape.js";
import { concat, reverse, sliceAxis, stretch, windows, withOrder, withShape } from "../primitives.js";
import { checkCount, op, refuse } from "../scope.js";
import { checkPrimitives, describe, type Value } from "../value.js";
import {
  type Axes,
  axesOf,
  axisOf,
  checkInteger,
  checkList,
  checkShape,
  conform,
  tensorOp,
  unify,
} from "./operands.js";

function checkSizes(sizes: Shape): Shape {
  if (!Array.isArray(sizes))
    throw refuse(`expected a list of sizes, such as [2, -1], but got ${describe(sizes)}`);
  checkShape(sizes.filter((size) => size !== -1));
  return sizes;
}

/** Fills in the one size that may be -1. */
function resolveSizes(sizes: Shape, count: number, of: string): Shape {
  const known = checkSizes(sizes).filter((size) => size !== -1);
  if (sizes.length - known.length > 1) throw refuse(`only one size can be -1, but got ${showShape(sizes)}`);
  const shape = sizes.map((size) => (size === -1 ? count / product(known) : size));
  if (shape.every(Number.isInteger) && product(shape) === count) return shape;
  throw refuse(`${of} has ${count} elements, which do not make ${showShape(sizes)}`);
}

export const reshape = tensorOp("reshape", (x, shape: Shape) =>
  withShape(x, resolveSizes(shape, product(x.shape), showType(x))),
);

export const flatten = tensorOp("flatten", (x, start: number = 0, end: number = -1) => {
  const [first, last] = [start, end].map((axis) => axisOf(axis, Math.max(1, x.shape.length)));
  if (first > last) throw refuse(`the first axis, ${start}, comes after the last, ${end}`);
  return withShape(x, x.shape.toSpliced(first, last - first + 1, product(x.shape.slice(first, last + 1))));
});

export const unflatten = tensorOp("unflatten", (x, given: number, sizes: Shape) => {
  const axis = axisOf(given, x.shape.length);
  return withShape(
    x,
    x.shape.toSpliced(axis, 1, ...resolveSizes(sizes, x.shape[axis], `axis ${given} of ${showType(x)}`)),
  );
});

/** Drops those of the axes, by default all, that have size 1. */
export const squeeze = tensorOp("squeeze", (x, given?: Axes) => {
  const axes = axesOf(given, Math.max(1, x.shape.length));
  return withShape(
    x,
    x.shape.filter((size, axis) => size !== 1 || !axes.includes(axis)),
  );
});

export const unsqueeze = tensorOp("unsqueeze", (x, axis: number) =>
  withShape(x, x.shape.toSpliced(axisOf(axis, x.shape.length + 1), 0, 1)),
);

export const permute = tensorOp("permute", (x, order: readonly number[]) => {
  if (!Array.isArray(order) || order.length !== x.shape.length)
    throw refuse(`expected a list that names each of the ${x.shape.length} axes of ${showType(x)} once`);
  return withOrder(x, axesOf(order, x.shape.length));
});

export const transpose = tensorOp("transpose", (x, first: number = -2, second: number = -1) => {
  const [a, b] = [first, second].map((axis) => axisOf(axis, x.shape.length));
  return withOrder(x, range(x.shape.length).with(a, b).with(b, a));
});

export const movedim = tensorOp("movedim", (x, source: number, destination: number) => {
  const [from, to] = [source, destination].map((axis) => axisOf(axis, x.shape.length));
  return withOrder(x, range(x.shape.length).toSpliced(from, 1).toSpliced(to, 0, from));
});

/** A size of -1 stays as it is. */
export const expand = tensorOp("expand", (x, sizes: Shape) => {
  const added = checkSizes(sizes).length - x.shape.length;
  return conform(
    x,
    x.dtype,
    checkShape(sizes.map((size, i) => (size === -1 ? (x.shape[i - added] ?? -1) : size))),
  );
});

export const broadcastTo = tensorOp("broadcastTo", expand);

export const repeat = tensorOp("repeat", (x, counts: Shape) => {
  if (checkShape(counts).length < x.shape.length)
    throw refuse(`${showType(x)} needs a count for each axis, but got ${showShape(counts)}`);
  const shape = counts.map((_, i) => x.shape[i + x.shape.length - counts.length] ?? 1);
  const copies = stretch(
    withShape(
      x,
      shape.flatMap((size) => [1, size]),
    ),
    shape.flatMap((size, i) => [counts[i], size]),
  );
  return withShape(
    copies,
    shape.map((size, i) => size * counts[i]),
  );
});

export const repeatInterleave = tensorOp("repeatInterleave", (x, count: number, given?: number) => {
  const source = given === undefined ? flatten(x) : x;
  const axis = axisOf(given ?? 0, source.shape.length);
  const copies = stretch(
    unsqueeze(source, axis + 1),
    source.shape.toSpliced(axis + 1, 0, checkCount("the count", count)),
  );
  return flatten(copies, axis, axis + 1);
});

export const flip = tensorOp("flip", (x, axes?: Axes) =>
  reverse(
    x,
    axesOf(axes, x.shape.length).sort((a, b) => a - b),
  ),
);

/** Without axes, rolls the flattened tensor. */
export const roll = tensorOp("roll", (x, shifts: Axes, axes?: Axes): Value => {
  if (axes === undefined) return withShape(roll(flatten(x), shifts, 0), x.shape);
  const [steps, list] = [[shifts].flat(), [axes].flat()];
  if (steps.length !== list.length) throw refuse(`got ${steps.length} shifts for ${list.length} axes`);
  return list.reduce((y: Value, given, i) => {
    const axis = axisOf(given, x.shape.length);
    const size = x.shape[axis];
    const tail = ((checkInteger("the shift", steps[i]) % size) + size) % size;
    return tail
      ? concat([sliceAxis(y, axis, size - tail, tail), sliceAxis(y, axis, 0, size - tail)], axis)
      : y;
  }, x);
});

/** Python's `start:end:step` along one axis: negative bounds count from the end, and all are clipped. */
export const slice = tensorOp(
  "slice",
  (x, given: number, start: number = 0, end?: number, step: number = 1) => {
    const axis = axisOf(given, x.shape.length);
    const size = x.shape[axis];
    const [from, to] = [start, end ?? size].map((bound) => {
      if (bound !== Infinity && bound !== -Infinity) checkInteger("a bound", bound);
      return Math.max(0, Math.min(size, bound < 0 ? bound + size : bound));
    });
    const count = Math.max(0, ceilDiv(to - from, checkCount("the step", step, 1)));
    return sliceAxis(x, axis, count ? from : 0, count, step);
  },
);

export const narrow = tensorOp("narrow", (x, given: number, start: number, length: number) => {
  const axis = axisOf(given, x.shape.length);
  const from = checkInteger("the start", start) < 0 ? start + x.shape[axis] : start;
  if (from < 0 || from + checkCount("the length", length) > x.shape[axis])
    throw refuse(
      `axis ${given} of ${showType(x)} has no ${length === 1 ? "element" : `${length} elements`} at ${start}`,
    );
  return sliceAxis(x, axis, from, length);
});

export const select = tensorOp("select", (x, axis: number, index: number) =>
  squeeze(narrow(x, axis, index, 1), axis),
);

/** Into parts of one size, the last maybe shorter, or of the listed sizes. */
export const split = tensorOp("split", (x, given: number | Shape, along: number = 0) => {
  const axis = axisOf(along, x.shape.length);
  const total = x.shape[axis];
  const sizes =
    typeof given === "number"
      ? range(checkPrimitives(Math.max(1, ceilDiv(total, checkCount("the size", given, 1))))).map((i) =>
          Math.min(given, total - i * given),
        )
      : checkShape(given);
  if (sum(sizes) !== total)
    throw refuse(
      `sizes ${showShape(sizes)} add up to ${sum(sizes)}, but axis ${along} has ${total} elements`,
    );
  let end = 0;
  return sizes.map((size) => {
    end += size;
    return sliceAxis(x, axis, end - size, size);
  });
});

export const chunk = tensorOp("chunk", (x, count: number, axis: number = 0) => {
  const size = ceilDiv(x.shape[axisOf(axis, x.shape.length)], checkCount("the count", count, 1));
  return split(x, size || range(checkPrimitives(count)).fill(0), axis);
});

export const unbind = tensorOp("unbind", (x, axis: number = 0) =>
  range(checkPrimitives(x.shape[axisOf(axis, x.shape.length)])).map((i) => select(x, axis, i)),
);

export function cat(tensors: readonly Value[], along = 0): Value {
  return op("cat", () => {
    const parts = unify(tensors);
    const axis = axisOf(along, parts[0].shape.length);
    const rest = (x: Value): Shape => x.shape.map((size, i) => (i === axis ? 0 : size));
    const odd = parts.find((x) => !sameShape(rest(x), rest(parts[0])));
    if (odd)
      throw refuse(
        `shapes may differ only along axis ${along}, but got ${showShape(parts[0].shape)} and ${showShape(odd.shape)}`,
      );
    return concat(parts, axis);
  });
}

export function stack(tensors: readonly Value[], axis = 0): Value {
  return op("stack", () => {
    const odd = checkList(tensors).find((x) => !sameShape(x.shape, tensors[0].shape));
    if (odd)
      throw refuse(
        `shapes must be equal, but got ${showShape(tensors[0].shape)} and ${showShape(odd.shape)}`,
      );
    return cat(
      tensors.map((x) => unsqueeze(x, axis)),
      axis,
    );
  });
}

/** Sliding windows along one axis; their elements run along a new last axis. */
export const unfold = tensorOp("unfold", (x, given: number, size: number, step: number) => {
  const axis = axisOf(given, x.shape.length);
  if (checkCount("the size", size, 1) > x.shape[axis])
    throw refuse(`a window of ${size} does not fit axis ${given} of ${showType(x)}`);
  const window = { strides: [checkCount("the step", step, 1)], dilation: [1] };
  return movedim(windows(movedim(x, axis, -1), [size], window), -2, axis);
});
