// Gives the axes of a matmul their roles.

import { inverse, product, range, roundUp, type Shape } from "../../../ir/base/shape.js";
import type { OpOf } from "../../../ir/graph/graph.js";
import { freeAxes, inferTypes } from "../../../ir/graph/infer.js";
import { renameLayout } from "../../layout/layout.js";
import { innerAxis } from "../../layout/order.js";
import type { Axes } from "../../layout/product.js";
import type { Mapper } from "../mapper.js";
import { elementsOf, splat, type Value } from "../value.js";
import { reshape, transpose } from "../views.js";
import { mapProduct, type Request } from "./product.js";

/** The share of a 16-wide grain that an axis fills. */
export function filling(size: number): number {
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

export function innerOf(value: Value): number {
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
