// Reshapes, slices and the like. Nearly always they move nothing.

import { inverse, product, range, type Shape, sameShape, sum, type TensorType } from "../../ir/base/shape.js";
import { inferTypes } from "../../ir/graph/infer.js";
import { type Layout, renameLayout } from "../layout/layout.js";
import {
  innerAxis,
  type Order,
  reshapeGroups,
  reshapeOrder,
  unitReshape,
  withInner,
} from "../layout/order.js";
import { splitLayout, splittableExtents } from "../layout/split.js";
import type { Use } from "../layout/uses.js";
import {
  applyView,
  concatViews,
  hasHoles,
  reshapeView,
  rowsApart,
  sourceExtents,
  type View,
  type ViewOp,
} from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { addRelayout, materialise } from "./relayout.js";
import { cutRules, isCrowded, spreadLayout } from "./spread.js";
import { substitute } from "./terms.js";
import {
  type Epilogue,
  elementsOf,
  type Forms,
  type Placed,
  placedValue,
  type RecipeOf,
  splat,
  unplaced,
  type Value,
} from "./value.js";

/** Merging axes lists a span for each row. Past this many, it is cheaper to put the rows in order first. */
const MOST_SPANS = 4096;

const MOST_ROW_PIECES = 256;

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
function pulledBack(mapper: Mapper, op: ViewOp, base: TensorType, hint: Layout): Layout {
  const back = op.kind === "transpose" ? inverse(op.order) : renaming(op, hint.shape, base.shape);
  const order = op.kind === "reshape" ? reshapeOrder(hint.order, hint.shape, base.shape) : hint.order;
  return (
    (back ? renamed(hint, back) : op.kind === "reshape" && splitLayout(hint, base.shape)) ||
    spreadLayout(mapper, base, { order: op.kind === "transpose" ? undefined : order, persistent: true })
  );
}

function spansAfterMerge(view: View, axes: readonly number[]): number {
  const last = axes[axes.length - 1];
  const inOrder = axes.every(
    (axis, i) => i === 0 || view.order.axes.indexOf(axis) > view.order.axes.indexOf(axes[i - 1]),
  );
  const inner = innerAxis(view.order, view.shape);
  if (axes.length === 1 || (inOrder && (inner === last || !axes.includes(inner ?? -1)))) return 0;
  return (
    product(axes.slice(0, -1).map((axis) => view.shape[axis])) *
    sum(view.pieces.map((piece) => piece.axes[last].length))
  );
}

/** The order in which the axes of each group lie together, where the last of them was. */
function mergeable(order: Order, from: Shape, merged: Shape): Order {
  const inner = innerAxis(order, from) ?? -1;
  const group = reshapeGroups(from, merged).find((each) => each.from.includes(inner));
  const last = group?.from.at(-1) ?? inner;
  return reshapeOrder(
    reshapeOrder(last === inner ? order : withInner(order, last), from, merged),
    merged,
    from,
  );
}

function reshapePlaced(mapper: Mapper, source: View, shape: Shape): View {
  const groups = reshapeGroups(source.shape, shape);
  const mergedShape = groups.map(({ to }) => product(to.map((axis) => shape[axis])));
  const scattered = groups.some(({ from }) => spansAfterMerge(source, from) > MOST_SPANS);
  const view = scattered
    ? addRelayout(
        mapper,
        source,
        spreadLayout(mapper, source, { order: mergeable(source.order, source.shape, mergedShape) }),
      ).view
    : source;
  const direct = reshapeView(view, shape);
  if (direct) return direct;
  // Some axis splits across the edges of its blocks, so cut it anew.
  const merged = reshapeView(view, mergedShape) as View;
  const sizes = groups.map(({ to }) => to.map((axis) => shape[axis]));
  const { grain } = merged.order;
  const order =
    grain && (sizes[grain.axis].at(-1) as number) % grain.size !== 0
      ? withInner(merged.order, grain.axis)
      : merged.order;
  const rules = cutRules(mergedShape, order).map((rule, i) =>
    sizes[i].length === 1 ? rule : splittableExtents(sizes[i], rule, mapper.site.tileCount),
  );
  const layout = spreadLayout(mapper, merged, { order, rules, near: sourceExtents(merged) });
  // A few long rows of awkward length cut into too few blocks. They stay where they are, as a piece each.
  const axis = sizes.findIndex(
    (each, i) =>
      each.length > 1 &&
      layout.extents[i] >= (each.at(-1) as number) &&
      product(each.slice(0, -1)) <= MOST_ROW_PIECES,
  );
  if (axis >= 0 && isCrowded(mapper, layout)) {
    const rows = rowsApart(merged, axis, sizes[axis].at(-1) as number);
    return reshapeView(rows, shape) ?? reshapePlaced(mapper, materialise(mapper, rows).view, shape);
  }
  return reshapeView(addRelayout(mapper, merged, layout).view, shape) as View;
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

function formsAfter(mapper: Mapper, base: Value, op: ViewOp, shape: Shape): Forms {
  const { index, indexed, epilogue } = base.forms;
  const indices = index && applyView(index, op, shape);
  if (isAffine(indices)) return { index: indices };
  if (op.kind === "broadcast") {
    const isKept = (axis: number): boolean => shape[axis] === base.shape[axis];
    if (indexed && !base.placed)
      return {
        indexed: { ...indexed, uses: indexed.uses.map((each) => each.filter(({ axis }) => isKept(axis))) },
      };
    return { indexed: { base, uses: shape.map((_, axis) => (isKept(axis) ? [{ axis, step: 1 }] : [])) } };
  }
  // Broadcasts and windows stay so when their axes are renamed, or each of their elements would be sent by itself.
  const names = indexed && !base.placed && renaming(op, base.shape, shape);
  if (names) {
    const moved = (use: Use): Use[] =>
      names.includes(use.axis) ? [{ ...use, axis: names.indexOf(use.axis) }] : [];
    return { indexed: { base: indexed.base, uses: indexed.uses.map((each) => each.flatMap(moved)) } };
  }
  if (!epilogue || base.placed) return {};
  if (op.kind === "transpose") return { epilogue: transposeEpilogue(mapper, epilogue, base.shape, op.order) };
  return op.kind === "reshape" && unitReshape(base.shape, shape) ? { epilogue } : {};
}

/** A value that only one consumer needs, or a slice of weights, is rearranged by the host as it is loaded. */
function onHost(base: Value, op: ViewOp, shape: Shape): Value | undefined {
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

/** Weights are put in their consumer's layout once, at load. */
function storeAsHinted(mapper: Mapper, placed: Placed, loadTime: boolean | undefined, hint?: Layout): Placed {
  const { view, layout } = placed;
  return loadTime && hint && !layout && !view.repeats && view.pieces.length
    ? addRelayout(mapper, view, hint)
    : placed;
}

export function mapView(mapper: Mapper, base: Value, op: ViewOp): Value {
  const [type] = inferTypes(op, [base]);
  const { shape } = type;
  if (product(shape) === 0) return splat(type, 0);
  if (elementsOf(base) === 0) return splat(type, op.kind === "pad" ? op.value : 0);
  if (op.kind !== "transpose" && op.kind !== "reverse" && sameShape(shape, base.shape)) return base;
  const loaded = onHost(base, op, shape);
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
    hint && !base.placed && op.kind !== "broadcast" ? pulledBack(mapper, op, base, hint) : undefined;
  return storeAsHinted(mapper, applyToPlaced(mapper, mapper.place(base, passed), op, shape), loadTime, hint);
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

export function concat(mapper: Mapper, all: readonly Value[], axis: number): Value {
  const [type] = inferTypes({ kind: "concat", axis }, all);
  const values = all.filter((value) => elementsOf(value) > 0);
  if (values.length <= 1) return values[0] ?? splat(type, 0);
  const recipe = { kind: "concat", parts: values, axis } as const;
  const loadTime = values.every((value) => value.loadTime);
  if (!loadTime && values.some((value) => value.placed && !value.loadTime))
    return placedValue(placeConcat(mapper, recipe, false));
  return unplaced(mapper, type, recipe, { loadTime });
}

export function placeConcat(
  mapper: Mapper,
  { parts, axis }: RecipeOf<"concat">,
  loadTime?: boolean,
  hint?: Layout,
): Placed {
  const order = hint?.order ?? parts.find((value) => value.placed?.view.pieces.length)?.placed?.view.order;
  const views = parts.map(
    (value) =>
      (value.placed ?? mapper.place(value, spreadLayout(mapper, value, { order, persistent: true }))).view,
  );
  const filler = views.find(hasHoles)?.fill;
  const alike = views.map((view) =>
    hasHoles(view) && !Object.is(view.fill, filler) ? materialise(mapper, view).view : view,
  );
  return storeAsHinted(mapper, { view: concatViews(alike, axis) }, loadTime, hint);
}
