// The ops that can take a selection. Each applies the op's ordinary rule to whole tensors.
import { along } from "../../../dsl/functional/shared.js";
import * as ops from "../../../dsl/ops/index.js";
import { constant, filled, padAxis, sliceAxis, withShape } from "../../../dsl/primitives.js";
import { Value } from "../../../dsl/value.js";
import { array } from "../../../ir/base/array.js";
import { identityOf } from "../../../ir/base/scalar-ops.js";
import { product, range, sameShape } from "../../../ir/base/shape.js";
import type { OnnxNode, Results, Rule } from "../node.js";
import { ELEMENTWISE } from "../ops/elementwise.js";
import {
  alignedWith,
  countOf,
  isSelection,
  refuseUnless,
  Selection,
  spreadInto,
  withOnesElsewhere,
} from "./selection.js";

export const wholesOf = (node: OnnxNode): OnnxNode =>
  node.withItems(node.items.map((item) => (isSelection(item) ? item.whole : item)));

/** The first operand, which must be the only selection. */
export function onlySelection(node: OnnxNode): Selection {
  const [x, ...others] = node.items;
  refuseUnless(isSelection(x) && !others.some(isSelection));
  return x;
}

type Handler = (node: OnnxNode, rule: Rule) => Results;

const elementwise: Handler = (node, rule) => {
  const first = node.items.find(isSelection) as Selection;
  const fromEnd = first.axis - first.shape.length;
  const items = node.items.map((item) => {
    refuseUnless(
      isSelection(item)
        ? item.axis - item.shape.length === fromEnd
        : ((item as Value)?.shape.at(fromEnd) ?? 1) === 1,
    );
    return isSelection(item)
      ? withOnesElsewhere(alignedWith(item, first), item.axis, first.mask).whole
      : item;
  });
  const y = rule(node.withItems(items));
  refuseUnless(y instanceof Value);
  return new Selection(y, y.shape.length + fromEnd, first.mask);
};

/** The selected axis keeps all that comes before it, and may take in or give up axes after it. */
export function reshaped(x: Selection, y: Value, axis?: number): Selection {
  const before = product(x.shape.slice(0, x.axis));
  const starts = range(y.shape.length).filter((each) => product(y.shape.slice(0, each)) === before);
  const found = axis ?? starts.find((each) => y.shape[each] > 1) ?? starts[0];
  refuseUnless(starts.includes(found));
  return new Selection(y, found, x.mask);
}

const regrouping: Handler = (node, rule) => reshaped(onlySelection(node), rule(wholesOf(node)) as Value);

/** For an op along other axes. */
const alongOtherAxes =
  (axesOf: (node: OnnxNode) => readonly number[]): Handler =>
  (node, rule) => {
    const x = onlySelection(node);
    const axes = ops.axesOf(axesOf(node), x.shape.length);
    refuseUnless(!axes.includes(x.axis));
    return [rule(wholesOf(node))].flat().map((item) => {
      const y = item as Value;
      const shift = axes[0] < x.axis ? y.shape.length - x.shape.length : 0;
      return new Selection(y, x.axis + shift, x.mask);
    });
  };

const rowByRow: Handler = (node, rule) => {
  const x = onlySelection(node);
  refuseUnless(x.axis < x.shape.length - 1 && node.input(1).shape.length === 2 && !node.flag("transA"));
  refuseUnless(node.items.slice(2).every((bias) => ((bias as Value)?.shape.at(-2) ?? 1) === 1));
  return new Selection(rule(wholesOf(node)) as Value, x.axis, x.mask);
};

const reduction =
  (fn: "add" | "mul" | "min" | "max" | "mean"): Handler =>
  (node, rule) => {
    const x = onlySelection(node);
    const given = node.listFrom("axes", 1) ?? [];
    refuseUnless(given.length > 0 || !node.flag("noop_with_empty_axes"));
    const axes = ops.axesOf(given.length ? given : undefined, x.shape.length);
    const on = (whole: Value): Value => rule(node.withItems(node.items.with(0, whole))) as Value;
    const dropped = node.flag("keepdims", true) ? 0 : axes.filter((axis) => axis < x.axis).length;
    if (!axes.includes(x.axis)) return new Selection(on(x.whole), x.axis - dropped, x.mask);
    if (fn !== "mean") return on(x.filled(filled([], identityOf(fn, x.dtype), x.dtype)));
    refuseUnless(x.dtype === "f32" || x.dtype === "f16");
    return ops.inF32(x.filled(0), (wide) => ops.div(ops.mul(on(wide), x.shape[x.axis]), countOf(x)));
  };

function gatherNd(node: OnnxNode, rule: Rule): Results {
  const [data, indices] = node.items;
  refuseUnless(
    isSelection(indices) &&
      !isSelection(data) &&
      indices.axis < indices.shape.length - 1 &&
      !node.flag("batch_dims"),
  );
  const { shape } = node.input();
  const { coordinatesOf: all, axis, mask } = indices;
  const y =
    all && sameShape(shape.slice(0, all.length), all)
      ? withShape(node.input(), [product(all), ...shape.slice(all.length)])
      : (rule(node.withItems([data, indices.filled(0)])) as Value);
  return withOnesElsewhere(y, axis, mask);
}

function gather(node: OnnxNode, rule: Rule): Results {
  const [data, indices] = node.items;
  if (!isSelection(indices)) return alongOtherAxes(() => [node.axis(0)])(node, rule);
  refuseUnless(!isSelection(data));
  const y = rule(node.withItems([data, indices.filled(0)])) as Value;
  return new Selection(y, node.axis(0) + indices.axis, indices.mask);
}

function scatterNd(node: OnnxNode, rule: Rule): Results {
  const [data, indices, updates] = [0, 1, 2].map((i) => node.input(i));
  refuseUnless(
    !isSelection(data) && isSelection(indices) && indices.axis === 0 && indices.shape.length === 2,
  );
  refuseUnless(!isSelection(updates) || updates.axis === 0);
  const rows = isSelection(updates) ? alignedWith(updates, indices) : spreadInto(updates, indices);
  const all = indices.coordinatesOf;
  const how = node.string("reduction", "none");
  if (all && sameShape(data.shape.slice(0, all.length), all) && (how === "none" || how === "add")) {
    const spread = ops.reshape(rows, data.shape);
    const chosen = along(withShape(indices.chosen, all), 0, data.shape.length);
    return ops.where(chosen, how === "add" ? ops.add(data, spread) : spread, data);
  }
  // What is not chosen is written to a spare row.
  const [size] = data.shape;
  const spare = constant(
    array(
      range(indices.shape[1]).map((axis) => (axis ? 0 : size)),
      [indices.shape[1]],
      "i32",
    ),
  );
  const wrapped = ops.where(ops.lt(indices.whole, 0), ops.add(indices.whole, spare), indices.whole);
  const targets = new Selection(wrapped, 0, indices.mask).filled(spare);
  return sliceAxis(rule(node.withItems([padAxis(data, 0, 0, 1), targets, rows])) as Value, 0, 0, size);
}

/** By op, for a node that has a selection among its operands. */
export const HANDLERS: Readonly<Record<string, Handler>> = {
  ...Object.fromEntries(Object.keys(ELEMENTWISE).map((op) => [op, elementwise])),
  Identity: (node) => [node.items[0]],
  Squeeze: regrouping,
  Unsqueeze: regrouping,
  Flatten: regrouping,
  Transpose(node, rule) {
    const x = onlySelection(node);
    const order = node.ints("perm") ?? range(x.shape.length).reverse();
    return new Selection(rule(wholesOf(node)) as Value, order.indexOf(x.axis), x.mask, x.coordinatesOf);
  },
  Shape(node) {
    const x = onlySelection(node);
    const sizes = x.shape.map((size, axis) => (axis === x.axis ? countOf(x) : filled([], size, "i32")));
    return ops.slice(ops.stack(sizes), 0, node.int("start", 0), node.int("end", sizes.length));
  },
  Concat(node, rule) {
    const [first] = node.items;
    refuseUnless(isSelection(first) && node.axis() !== first.axis);
    const items = node.items.map((item) => {
      refuseUnless(isSelection(item) && item.axis === first.axis);
      return alignedWith(item, first);
    });
    return new Selection(rule(node.withItems(items)) as Value, first.axis, first.mask);
  },
  Slice: alongOtherAxes((node) => node.listFrom("axes", 3) ?? range(node.listFrom("starts", 1)?.length ?? 0)),
  Split: alongOtherAxes((node) => [node.axis(0)]),
  Softmax: alongOtherAxes((node) =>
    node.opset < 13 ? range(node.input().shape.length).slice(node.axis(1)) : [node.axis(-1)],
  ),
  LayerNormalization: alongOtherAxes((node) => range(node.input().shape.length).slice(node.axis(-1))),
  MatMul: rowByRow,
  Gemm: rowByRow,
  Gather: gather,
  GatherND: gatherNd,
  ScatterND: scatterNd,
  ReduceSum: reduction("add"),
  ReduceProd: reduction("mul"),
  ReduceMin: reduction("min"),
  ReduceMax: reduction("max"),
  ReduceMean: reduction("mean"),
};
