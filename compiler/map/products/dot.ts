// Gives the axes of matmuls and convolutions their roles.

import { bytesOf, isFloat } from "../../../ir/base/dtype.js";
import { ceilDiv, product, range, roundUp, type Shape } from "../../../ir/base/shape.js";
import type { OpOf } from "../../../ir/graph/graph.js";
import { freeAxes, inferTypes } from "../../../ir/graph/infer.js";
import { renameLayout } from "../../layout/layout.js";
import { innerAxis, inverse, rowMajor } from "../../layout/order.js";
import type { Axes } from "../../layout/product.js";
import { windowsView } from "../../layout/view.js";
import type { Mapper } from "../mapper.js";
import { mapFormula, windows } from "../nest.js";
import { addTo, mapInSlices } from "../slices.js";
import { rowMultiple, spreadLayout } from "../spread.js";
import { cast, leaf } from "../terms.js";
import { elementsOf, placedValue, splat, type Value } from "../value.js";
import { mapView, padAlong, reshape, transpose } from "../views.js";
import { describeSlices } from "./describe.js";
import { mapProduct, type Request } from "./product.js";

/** The share of a 16-wide grain that an axis fills. */
function filling(size: number): number {
  return size / roundUp(size, 16);
}

/** The grain goes on a favoured axis, unless another would waste far less on padding. */
function axesOf(sizes: Shape, ...favoured: number[]): Axes {
  const best = Math.max(...sizes.map(filling));
  const candidates = [...favoured.filter((i) => i >= 0), ...range(sizes.length).reverse()];
  return {
    axes: sizes.map((size) => ({ size })),
    grained: candidates.find((i) => filling(sizes[i]) >= 0.7 * best) ?? 0,
  };
}

function innerOf(value: Value): number {
  const view = value.placed?.view;
  return (view?.pieces.length ? innerAxis(view.order, view.shape) : undefined) ?? -1;
}

/** Positions in `axes`, in the order in which they lie in memory. */
function asStored(value: Value, axes: readonly number[]): number[] {
  const stored = value.placed?.view.order.axes;
  return range(axes.length).sort((i, j) => (stored ? stored.indexOf(axes[i]) - stored.indexOf(axes[j]) : 0));
}

export function mapDot(
  mapper: Mapper,
  op: Pick<OpOf<"dot">, "batch" | "contract">,
  a: Value,
  b: Value,
  { gradientFor, ...request }: Request,
): Value {
  const full = { ...op, kind: "dot" } as const;
  const [type] = inferTypes(full, [a, b]);
  if (elementsOf(a) === 0 || elementsOf(b) === 0) return splat(type, 0);
  const leading = b.placed && !a.placed ? 1 : 0;
  const sorted = <T>(items: readonly T[], value: Value, axes: readonly number[]): [T[], number[]] => {
    const order = asStored(value, axes);
    return [order.map((i) => items[i]), order];
  };
  const [batch, batchOrder] = sorted(
    op.batch,
    [a, b][leading],
    op.batch.map((pair) => pair[leading]),
  );
  const [contract] = sorted(
    op.contract,
    [a, b][leading],
    op.contract.map((pair) => pair[leading]),
  );
  const [[m, mOrder], [n, nOrder]] = ([0, 1] as const).map((side) => {
    const free = freeAxes(full, side, [a, b][side].shape.length);
    return sorted(free, [a, b][side], free);
  });
  // The axis of the op's result that each axis of the product's result is.
  const resultAxes = [
    ...batchOrder,
    ...mOrder.map((i) => batch.length + i),
    ...nOrder.map((i) => batch.length + m.length + i),
  ];

  const sizes = (value: Value, axes: readonly number[]): number[] =>
    axes.length ? axes.map((axis) => value.shape[axis]) : [1];
  const [kLeft, kRight] = [0, 1].map((side) => contract.map((pair) => pair[side]));
  const batchSizes = batch.map(([axis]) => a.shape[axis]);
  let k = axesOf(sizes(a, kLeft), kLeft.indexOf(innerOf(a)), kRight.indexOf(innerOf(b)));
  // Short axes fill the matrix unit's grain better as one.
  const depth = product(sizes(a, kLeft));
  if (filling(k.axes[k.grained].size) < 0.9 * filling(depth)) k = axesOf([depth]);
  const kSizes = k.axes.map(({ size }) => size);
  const left = reshape(mapper, transpose(mapper, a, [...batch.map(([axis]) => axis), ...m, ...kLeft]), [
    ...batchSizes,
    ...sizes(a, m),
    ...kSizes,
  ]);
  const right = reshape(mapper, transpose(mapper, b, [...batch.map(([, axis]) => axis), ...kRight, ...n]), [
    ...batchSizes,
    ...kSizes,
    ...sizes(b, n),
  ]);
  const result = mapProduct(mapper, {
    roles: {
      batch: axesOf(batchSizes),
      m: axesOf(sizes(a, m)),
      k,
      n: axesOf(sizes(b, n)),
    },
    operands: [left, right],
    ...request,
    gradientFor: gradientFor && m.length && n.length ? renameLayout(gradientFor, resultAxes) : undefined,
  });
  return transpose(
    mapper,
    reshape(
      mapper,
      result,
      resultAxes.map((axis) => type.shape[axis]),
    ),
    inverse(resultAxes),
  );
}

/** More positions than this are not worth a piece each. */
const MOST_PIECES = 128;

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
      addTo(mapper, total, mapConv(mapper, op, input, weights, request)),
  });
  return mapFormula(mapper, shape, cast(leaf(result), dtype));
}

export function mapConv(mapper: Mapper, op: OpOf<"conv">, x: Value, w: Value, request: Request): Value {
  const { options, inherited } = request;
  const [type] = inferTypes(op, [x, w]);
  if (elementsOf(x) === 0 || elementsOf(w) === 0) return splat(type, 0);
  const [images, groups, channels] = x.shape;
  const outChannels = w.shape[1];
  const [kernel, positions] = [w.shape.slice(3), type.shape.slice(3)];
  const rank = kernel.length;
  const spatial = range(rank, 3);
  // The product gives [G, N, ...positions, O].
  const back = [1, 0, rank + 2, ...range(rank, 2)];
  const asDot = (
    left: Value,
    right: Value,
    batch: readonly [number, number],
    contract: (readonly [number, number])[],
  ): Value =>
    transpose(
      mapper,
      mapDot(mapper, { batch: [batch], contract }, left, right, { options, inherited }),
      back,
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
  // A gradient for weights has a large kernel and few positions, and would stream mostly borders.
  const wide = product(kernel) > 4 * product(positions) && product(kernel) > 16;
  if (isFloat(x.dtype) && !depthwise && outChannels > 1 && (thin || wide)) {
    const patchBytes = (product([...type.shape, channels, ...kernel]) / outChannels) * bytesOf(x.dtype);
    const slices = ceilDiv(patchBytes / mapper.site.tileCount, PATCH_SHARE * mapper.freeBytes);
    if (slices > 1 && x.shape[wide ? 2 : 0] > 1) return convInSlices(mapper, op, x, w, request, wide, slices);
    const kernelAxes = range(rank, 3 + rank);
    // A narrow type's channels are padded to a whole vector, so that patches are copied and sent in words.
    const extra = wide || channels === 1 ? 0 : roundUp(channels, rowMultiple(x.dtype)) - channels;
    const [input, weights] = [x, w].map((value) => padAlong(mapper, value, 2, 0, extra, 0));
    const patches = patchesOf(
      mapper,
      input,
      { kind: "windows", size: kernel, strides: op.strides, dilation: op.dilation },
      wide,
    );
    return asDot(patches, weights, [1, 0], [[2, 2], ...kernelAxes.map((axis, i) => [axis, 3 + i] as const)]);
  }
  const taps = kernel.map((size, i) => ({ size, stride: op.strides[i], dilation: op.dilation[i] }));
  const one = (size: number): Axes => ({ axes: [{ size }], grained: 0 });
  const m = {
    axes: [{ size: images }, ...positions.map((size, i) => ({ size, taps: taps[i] }))],
    grained: 0,
  };
  const result = mapProduct(mapper, {
    roles: { batch: one(groups), m, k: one(channels), n: one(outChannels) },
    operands: [transpose(mapper, x, [1, 0, ...spatial, 2]), transpose(mapper, w, [0, 2, 1, ...spatial])],
    options,
    inherited,
  });
  return transpose(mapper, result, back);
}
