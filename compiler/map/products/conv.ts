// Gives the axes of a convolution their roles, directly or by way of its patches.
import { bytesOf, isFloat } from "../../../ir/base/dtype.js";
import { ceilDiv, product, range } from "../../../ir/base/shape.js";
import type { OpOf } from "../../../ir/graph/graph.js";
import { inferTypes } from "../../../ir/graph/infer.js";
import { type Layout, renameLayout } from "../../layout/layout.js";
import { rowMajor } from "../../layout/order.js";
import type { Axes } from "../../layout/product.js";
import type { Span } from "../../layout/spans.js";
import { windowsView } from "../../layout/view.js";
import { mapFormula } from "../fused.js";
import { windows } from "../indexed.js";
import type { Mapper } from "../mapper.js";
import { addTo, mapInSlices } from "../slices.js";
import { spreadLayout } from "../spread.js";
import { cast, leaf } from "../terms.js";
import { elementsOf, placedValue, splat, type Value } from "../value.js";
import { mapView, reshape, transpose } from "../views.js";
import { describeSlices } from "./describe.js";
import { filling, innerOf, mapDot } from "./dot.js";
import { foldingOf, foldRows, withPatchChannels } from "./fold-rows.js";
import { mapProduct, type Request } from "./product.js";

/** More positions than this are not worth a piece each. */
const MOST_PIECES = 128;
/** A backward convolution with no more positions than this, and more images than channels, is taken for a gradient of weights. */
const MOST_KERNEL_TAPS = 25;

/** The windows of a convolution's input, [N, G, C, ...positions, ...kernel]. */
function patchesOf(mapper: Mapper, x: Value, op: OpOf<"windows">, wide: boolean): Value {
  const [{ shape }] = inferTypes(op, [x]);
  const rank = op.size.length;
  const positions = shape.slice(3, 3 + rank);
  // With whole rows along an axis that does not slide, the exchange itself can gather the windows.
  const rows = x.placed ? innerOf(x) : 0;
  if (wide && rows >= 0 && rows < 3 && x.shape[rows] >= 8 && product(positions) <= MOST_PIECES) {
    const { view } = mapper.place(
      x,
      x.placed
        ? undefined
        : spreadLayout(mapper, x, { order: { ...rowMajor(rank + 3), grain: { axis: 0, size: 16 } } }),
    );
    return placedValue({ view: windowsView(view, positions, op.size, op) });
  }
  const [places, taps] = [range(rank, 3), range(rank, 3 + rank)];
  const patches = windows(mapper, x, op, shape, {
    axes: [1, 0, ...places, ...(wide ? [2, ...taps] : [...taps, 2])],
  });
  mapper.place(patches);
  return patches;
}

/** The share of the free bytes that a convolution's patches may take. Its product needs as much again, and they may be rearranged. */
const PATCH_SHARE = 0.3;

/** By images or, for the gradient of weights, by the axis that it sums over, which is the images of its forward product. */
function convInSlices(
  mapper: Mapper,
  op: OpOf<"conv">,
  x: Value,
  w: Value,
  request: Request,
  sums: boolean,
  least: number,
): Value {
  const axis = sums ? 2 : 0;
  const size = x.shape[axis];
  const count = range(size, 1).find((each) => each >= least && size % each === 0) ?? size;
  const [{ dtype, shape }] = inferTypes(op, [x, w]);
  describeSlices(mapper, sums ? "k" : "m", count);
  const result = mapInSlices(mapper, {
    size,
    length: size / count,
    operands: [
      { value: x, axis },
      { value: w, axis: sums ? axis : undefined },
    ],
    ...(sums ? { initial: splat({ dtype: "f32", shape }, 0) } : { resultAxis: 0 }),
    mapSlice: ([input, weights], _, total) =>
      addTo(mapper, total, mapConv(mapper, op, input, weights, { ...request, gradientFor: undefined })),
  });
  return mapFormula(mapper, shape, cast(leaf(result), dtype));
}

/** The layout that a gradient of weights is bound for, in the axes of its product's result. */
function targetOf({ gradientFor }: Request): Layout | undefined {
  return gradientFor && renameLayout(gradientFor, [1, 0, ...range(gradientFor.shape.length - 3, 3), 2]);
}

/** From a product's [G, N, ...positions, O]. */
function asConvResult(mapper: Mapper, result: Value): Value {
  const last = result.shape.length - 1;
  return transpose(mapper, result, [1, 0, last, ...range(last - 2, 2)]);
}

/** The zeros of padding that an axis is known to have at both its ends. */
function borderOf({ placed, shape }: Value, axis: number): number {
  if (!placed?.view.pieces.length || !Object.is(placed.view.fill, 0)) return 0;
  const spans = placed.view.pieces.flatMap(({ axes }) => [axes[axis][0], axes[axis].at(-1) as Span]);
  return Math.min(...spans.flatMap(({ start, length }) => [start, shape[axis] - start - length]));
}

/** Each tap of the kernel is one more group of k, which reads the input at another offset. */
function withTaps(mapper: Mapper, op: OpOf<"conv">, x: Value, w: Value, request: Request): Value {
  const { options, inherited } = request;
  const [images, groups, channels] = x.shape;
  const [outChannels, kernel] = [w.shape[1], w.shape.slice(3)];
  const positions = inferTypes(op, [x, w])[0].shape.slice(3);
  const spatial = range(kernel.length, 3);
  const taps = kernel.map((size, i) => ({ size, stride: op.strides[i], dilation: op.dilation[i] }));
  const one = (size: number): Axes => ({ axes: [{ size }], grained: 0 });
  const m = {
    axes: [
      { size: images },
      ...positions.map((size, i) => ({ size, taps: taps[i], border: borderOf(x, 3 + i) })),
    ],
    grained: 0,
    // Its short runs can double the exchange code of a large batch.
    mayBeCompact: !!mapper.limits.spare,
  };
  const result = mapProduct(mapper, {
    roles: { batch: one(groups), m, k: one(channels), n: one(outChannels) },
    operands: [transpose(mapper, x, [1, 0, ...spatial, 2]), transpose(mapper, w, [0, 2, 1, ...spatial])],
    options,
    inherited,
    gradientFor: targetOf(request),
  });
  return asConvResult(mapper, result);
}

export function mapConv(mapper: Mapper, op: OpOf<"conv">, x: Value, w: Value, request: Request): Value {
  const { options, inherited } = request;
  const [type] = inferTypes(op, [x, w]);
  if (elementsOf(x) === 0 || elementsOf(w) === 0) return splat(type, 0);
  const [images, groups, channels] = x.shape;
  const outChannels = w.shape[1];
  const [kernel, positions] = [w.shape.slice(3), type.shape.slice(3)];
  const rank = kernel.length;
  // A gradient for weights has a large kernel and few positions, and would stream mostly borders.
  const isLarge = product(kernel) > 4 * product(positions) && product(kernel) > 16;
  // That of a convolution whose windows do not overlap would give each block the whole input as its halo.
  const isSpread =
    rank > 0 && positions.every((size, i) => size > 1 && op.dilation[i] >= size * op.strides[i]);
  // One over small images streams mostly borders too, and its few samples leave much of each grain empty.
  const busy = (filling(channels) * positions[rank - 1]) / x.shape[rank + 2];
  const wide =
    isLarge ||
    isSpread ||
    (!!inherited && images > channels && product(positions) <= MOST_KERNEL_TAPS && busy <= 0.5);
  const asDot = (
    left: Value,
    right: Value,
    batch: readonly [number, number],
    contract: (readonly [number, number])[],
  ): Value =>
    asConvResult(
      mapper,
      mapDot(mapper, { batch: [batch], contract }, left, right, {
        options,
        inherited,
        wantsColumns: !wide,
        gradientFor: targetOf(request),
      }),
    );

  if (product(kernel) === 1) {
    const start = x.shape.map(() => 0);
    const sampled = mapView(mapper, x, {
      kind: "slice",
      start,
      step: [1, 1, 1, ...op.strides],
      shape: [images, groups, channels, ...positions],
    });
    return asDot(sampled, reshape(mapper, w, w.shape.slice(0, 3)), [1, 0], [[2, 2]]);
  }
  const depthwise = Math.min(channels, images * product(positions)) === 1 && outChannels <= 4;
  const thin = filling(channels) < 0.5 * filling(channels * product(kernel));
  if (isFloat(x.dtype) && !depthwise && outChannels > 1 && (thin || wide)) {
    const folding = wide || options.split || options.serialSplit ? undefined : foldingOf(mapper, op, x, w);
    if (folding) return withTaps(mapper, ...foldRows(mapper, op, x, w, folding), request);
    const patchBytes = (product([...type.shape, channels, ...kernel]) / outChannels) * bytesOf(x.dtype);
    const slices = ceilDiv(patchBytes / mapper.site.tileCount, PATCH_SHARE * mapper.freeBytes);
    if (slices > 1 && x.shape[wide ? 2 : 0] > 1) return convInSlices(mapper, op, x, w, request, wide, slices);
    const kernelAxes = range(rank, 3 + rank);
    const [input, weights] = wide ? [x, w] : withPatchChannels(mapper, x, w);
    const patches = patchesOf(
      mapper,
      input,
      { kind: "windows", size: kernel, strides: op.strides, dilation: op.dilation },
      wide,
    );
    return asDot(patches, weights, [1, 0], [[2, 2], ...kernelAxes.map((axis, i) => [axis, 3 + i] as const)]);
  }
  return withTaps(mapper, op, x, w, request);
}
