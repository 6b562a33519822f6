// Reshapes, slices and the like. Nearly always they move nothing.

import { inverse, product, range, type Shape, sameShape, type TensorType } from "../../ir/base/shape.js";
import { inferTypes } from "../../ir/graph/infer.js";
import { type Layout, renameLayout } from "../layout/layout.js";
import { reshapeGroups, reshapeOrder, unitReshape } from "../layout/order.js";
import { splitLayout } from "../layout/split.js";
import { isPlain, reachOf, type Use } from "../layout/uses.js";
import { applyView, hasHoles, type View, type ViewOp } from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { materialise, relayoutAtLoad } from "./relayout.js";
import { MOST_SPANS, reshapePlaced, spansAfterMerge } from "./reshape.js";
import { spreadLayout } from "./spread.js";
import { substitute } from "./terms.js";
import {
  type Epilogue,
  elementsOf,
  type Forms,
  type Placed,
  type RecipeOf,
  splat,
  unplaced,
  type Value,
} from "./value.js";

/** For an op that only renames axes: the old axis of each new one. */
function renaming(op: ViewOp, from: Shape, to: Shape): readonly (number | undefined)[] | undefined {
  if (op.kind === "transpose") return op.order;
  return op.kind === "reshape" ? unitReshape(from, to) : undefined;
}

/** Axes of size 1 that a layout has padded cannot be dropped from it. */
function renamed(layout: Layout, from: readonly (number | undefined)[]): Layout | undefined {
  return layout.dims.every(({ axis }) => from.includes(axis)) ? renameLayout(layout, from) : undefined;
}

/** The layout for an op's operand that comes nearest to giving its result the layout `hint`. */
function hintForOperand(mapper: Mapper, op: ViewOp, base: TensorType, hint: Layout): Layout {
  const back = op.kind === "transpose" ? inverse(op.order) : renaming(op, hint.shape, base.shape);
  const order = op.kind === "reshape" ? reshapeOrder(hint.order, hint.shape, base.shape) : hint.order;
  return (
    (back ? renamed(hint, back) : op.kind === "reshape" && splitLayout(hint, base.shape)) ||
    spreadLayout(mapper, base, { order: op.kind === "transpose" ? undefined : order, persistent: true })
  );
}

function applyToPlaced(mapper: Mapper, { view, layout }: Placed, op: ViewOp, shape: Shape): Placed {
  if (op.kind === "reshape" && view.pieces.length === 0)
    return mapper.place(splat({ ...view, shape }, view.fill));
  const names = renaming(op, view.shape, shape);
  if (op.kind === "reshape" && !names) return { view: reshapePlaced(mapper, view, shape) };
  const result = applyView(view, op, shape) ?? (applyView(materialise(mapper, view).view, op, shape) as View);
  return { view: result, layout: layout && names && renamed(layout, names) };
}

function isAffine(view: View | undefined): view is View {
  return (
    view?.pieces.length === 1 && !hasHoles(view) && view.pieces[0].axes.every((spans) => spans.length === 1)
  );
}

/** The same epilogue, for the transpose of its result. */
function transposeEpilogue(
  mapper: Mapper,
  { term, over, op }: Epilogue,
  from: Shape,
  order: readonly number[],
): Epilogue {
  const kept = over ? over.shape.map((size, axis) => (over.axes.includes(axis) ? 1 : size)) : from;
  const names = unitReshape(kept, from) as (number | undefined)[];
  const results = order.flatMap((axis) => names[axis] ?? []);
  const axes = [...range(kept.length).filter((axis) => !results.includes(axis)), ...results];
  const moved = (value: Value): Value => {
    const { indexed } = value.forms;
    const result = transpose(mapper, reshape(mapper, value, over?.shape ?? from), axes);
    if (!indexed || value.placed) return result;
    const uses = indexed.uses.map((each) => each.map((use) => ({ ...use, axis: axes.indexOf(use.axis) })));
    return unplaced(
      mapper,
      result,
      { kind: "alias", of: result },
      { forms: { indexed: { ...indexed, uses } } },
    );
  };
  const [changed] = substitute([term], (each) =>
    each.kind === "leaf" ? { ...each, leaf: moved(each.leaf) } : undefined,
  );
  if (!over) return { term: changed, op };
  const { product: multiplied } = over;
  return {
    term: changed,
    op,
    over: {
      shape: axes.map((axis) => over.shape[axis]),
      axes: over.axes.map((axis) => axes.indexOf(axis)),
      product: multiplied && { ...multiplied, roles: axes.map((axis) => multiplied.roles[axis]) },
    },
  };
}

/** Windows that lose an axis of size 1 may look like a plain read of their base, and yet leave some of it out. */
function readsAll(base: Value, uses: readonly (readonly Use[])[], shape: Shape): boolean {
  return uses.every((each, axis) => !isPlain(each) || base.shape[axis] === reachOf(each, shape));
}

function formsAfter(mapper: Mapper, base: Value, op: ViewOp, shape: Shape): Forms {
  const { index, indexed, epilogue } = base.forms;
  const indices = index && applyView(index, op, shape);
  if (isAffine(indices)) return { index: indices };
  if (op.kind === "broadcast") {
    const isKept = (axis: number): boolean => shape[axis] === base.shape[axis];
    const uses = base.placed
      ? undefined
      : indexed?.uses.map((each) => each.filter(({ axis }) => isKept(axis)));
    if (indexed && uses && readsAll(indexed.base, uses, shape)) return { indexed: { ...indexed, uses } };
    return { indexed: { base, uses: shape.map((_, axis) => (isKept(axis) ? [{ axis, step: 1 }] : [])) } };
  }
  // Broadcasts and windows stay so when their axes are renamed, or each of their elements would be sent by itself.
  const names = indexed && !base.placed && renaming(op, base.shape, shape);
  if (names) {
    const moved = (use: Use): Use[] =>
      names.includes(use.axis) ? [{ ...use, axis: names.indexOf(use.axis) }] : [];
    const uses = indexed.uses.map((each) => each.flatMap(moved));
    if (readsAll(indexed.base, uses, shape)) return { indexed: { ...indexed, uses } };
  }
  if (!epilogue || base.placed) return {};
  if (op.kind === "transpose") return { epilogue: transposeEpilogue(mapper, epilogue, base.shape, op.order) };
  return op.kind === "reshape" && unitReshape(base.shape, shape) ? { epilogue } : {};
}

/**
 * Makes a view part of the copy that brings an array from the host, so that the tiles do nothing for it.
 * Undefined unless the array is still unplaced and has one consumer, or is weights that are being sliced.
 */
function foldIntoHostCopy(base: Value, op: ViewOp, shape: Shape): Value | undefined {
  const host = base.recipe;
  if (
    host?.kind !== "host" ||
    base.placed ||
    op.kind === "broadcast" ||
    (base.shared && !(base.loadTime && op.kind === "slice"))
  )
    return undefined;
  // Padding an input on the tiles is far cheaper than sending its zeros in every run.
  if (
    op.kind === "pad" &&
    (!base.loadTime || !Object.is(op.value, 0) || product(shape) > 1.5 * elementsOf(base))
  )
    return undefined;
  if (
    op.kind === "reshape" &&
    reshapeGroups(base.shape, shape).some(({ from }) => spansAfterMerge(host.view, from) > MOST_SPANS)
  )
    return undefined;
  const view = applyView(host.view, op, shape);
  return view?.pieces.length === 1 ? { ...base, shape, shared: false, recipe: { ...host, view } } : undefined;
}

export function mapView(mapper: Mapper, base: Value, op: ViewOp): Value {
  const [type] = inferTypes(op, [base]);
  const { shape } = type;
  if (product(shape) === 0) return splat(type, 0);
  if (elementsOf(base) === 0) return splat(type, op.kind === "pad" ? op.value : 0);
  if (op.kind !== "transpose" && op.kind !== "reverse" && sameShape(shape, base.shape)) return base;
  const loaded = foldIntoHostCopy(base, op, shape);
  if (loaded) return loaded;
  const forms = formsAfter(mapper, base, op, shape);
  const { depth, loadTime, shared, pinned, trained } = base;
  const result = unplaced(
    mapper,
    type,
    { kind: "view", base, op },
    { forms, depth, loadTime, shared, pinned, trained },
  );
  if (base.placed) mapper.place(result);
  return result;
}

export function placeView(
  mapper: Mapper,
  { base, op }: RecipeOf<"view">,
  { shape, loadTime }: Value,
  hint?: Layout,
): Placed {
  const passed =
    hint && !base.placed && op.kind !== "broadcast" ? hintForOperand(mapper, op, base, hint) : undefined;
  return relayoutAtLoad(mapper, applyToPlaced(mapper, mapper.place(base, passed), op, shape), loadTime, hint);
}

export function reshape(mapper: Mapper, base: Value, shape: Shape): Value {
  return mapView(mapper, base, { kind: "reshape", shape });
}

export function transpose(mapper: Mapper, base: Value, order: readonly number[]): Value {
  return order.every((axis, i) => axis === i) ? base : mapView(mapper, base, { kind: "transpose", order });
}

export function broadcast(mapper: Mapper, base: Value, shape: Shape): Value {
  return mapView(mapper, base, { kind: "broadcast", shape });
}

export function sliceAlong(mapper: Mapper, base: Value, axis: number, start: number, length: number): Value {
  const zeros = base.shape.map(() => 0);
  return mapView(mapper, base, {
    kind: "slice",
    start: zeros.with(axis, start),
    step: zeros.map(() => 1),
    shape: base.shape.with(axis, length),
  });
}

export function padAlong(
  mapper: Mapper,
  base: Value,
  axis: number,
  before: number,
  after: number,
  value: number,
): Value {
  const zeros = base.shape.map(() => 0);
  return mapView(mapper, base, {
    kind: "pad",
    before: zeros.with(axis, before),
    after: zeros.with(axis, after),
    between: zeros,
    value,
  });
}
