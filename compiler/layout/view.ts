// A view is a tensor whose elements lie in variables, in any arrangement. Reshaping, slicing and
// the like make a new view of the same memory, and move nothing.
import type { DType } from "../../ir/base/dtype.js";
import { product, range, type Shape, stridesOf, sum, type TensorType } from "../../ir/base/shape.js";
import type { OpOf, Window } from "../../ir/graph/graph.js";
import type { VariableId } from "../../ir/program/program.js";
import { type Layout, spansOf } from "./layout.js";
import { innerAxis, type Order, renameOrder, reshapeGroups, reshapeOrder, rowMajor } from "./order.js";
import {
  covered,
  mergeSpans,
  reverseSpans,
  type Spans,
  spaceSpans,
  splitSpans,
  takeSpans,
  wholeSpan,
} from "./spans.js";

/** The elements of a view that lie in one variable. `part` and `offset` add to those of the axes. */
export interface Piece {
  readonly variable: VariableId;
  readonly part: number;
  readonly offset: number;
  readonly axes: readonly Spans[];
}

export interface View extends TensorType {
  readonly pieces: readonly Piece[];
  /** The value of every element that no piece covers. */
  readonly fill: number;
  /** The order that the elements roughly lie in. It guides choices, and never decides a value. */
  readonly order: Order;
  /** Some element may appear more than once. */
  readonly repeats?: boolean;
}

export type ViewOp = OpOf<"reshape" | "transpose" | "slice" | "pad" | "broadcast" | "reverse">;

export function viewOf(variable: VariableId, dtype: DType, layout: Omit<Layout, "tiles">): View {
  return {
    dtype,
    shape: layout.shape,
    pieces: [{ variable, part: 0, offset: 0, axes: spansOf(layout) }],
    fill: 0,
    order: layout.order,
  };
}

/** A view of memory that is not on the tiles: by default, a row-major array. */
export function stridedView(
  { dtype, shape }: TensorType,
  strides: Shape = stridesOf(shape),
  offset = 0,
): View {
  const axes = shape.map((size, axis) => wholeSpan(size, strides[axis]));
  return {
    dtype,
    shape,
    pieces: [{ variable: -1, part: 0, offset, axes }],
    fill: 0,
    order: rowMajor(shape.length),
  };
}

export function hasHoles(view: View): boolean {
  return sum(view.pieces.map((piece) => product(piece.axes.map(covered)))) < product(view.shape);
}

/** Whether every index along `axis` gives the same elements. */
export function isBroadcast(view: View, axis: number): boolean {
  const size = view.shape[axis];
  return (
    size === 1 || view.pieces.every(({ axes }) => axes[axis][0].length === size && axes[axis][0].stride === 0)
  );
}

/** Whether neighbours along the inner axis are neighbours in memory. */
export function hasRows(view: View): boolean {
  const inner = innerAxis(view.order, view.shape);
  return (
    inner === undefined ||
    view.pieces.every(({ axes }) => axes[inner].some((span) => span.stride === 1 && span.length > 1))
  );
}

/** Along each axis, how many indices in a row lie in one block. */
export function sourceExtents({ pieces, shape }: View): Shape {
  if (pieces.length !== 1) return shape;
  return pieces[0].axes.map((spans, axis) => {
    const next = spans.find((span) => span.part !== spans[0].part);
    return next ? next.start - spans[0].start : shape[axis];
  });
}

/** The order and the extents that one row, along axis 0, has in the view's first piece. */
export function likeRowOf(stack: View): { order: Order; near: Shape } {
  return {
    order: renameOrder(stack.order, range(stack.shape.length - 1, 1)),
    near: sourceExtents({ ...stack, pieces: stack.pieces.slice(0, 1) }).slice(1),
  };
}

function mapAxes(view: View, shape: Shape, change: (spans: Spans, axis: number) => Spans): View {
  const pieces = view.pieces.map((piece) => ({ ...piece, axes: piece.axes.map(change) }));
  return { ...view, shape, pieces: pieces.filter((piece) => piece.axes.every((spans) => spans.length > 0)) };
}

export function transposeView(view: View, order: readonly number[]): View {
  return {
    ...view,
    shape: order.map((axis) => view.shape[axis]),
    pieces: view.pieces.map((piece) => ({ ...piece, axes: order.map((axis) => piece.axes[axis]) })),
    order: renameOrder(view.order, order),
  };
}

/** The first `shape` indices of each axis. */
export function cornerOf(view: View, shape: Shape): View {
  return mapAxes(view, shape, (spans, axis) =>
    shape[axis] === view.shape[axis] ? spans : takeSpans(spans, 0, 1, shape[axis]),
  );
}

/** Undefined when the rows of a split axis do not all lie alike. */
export function reshapeView(view: View, shape: Shape): View | undefined {
  const groups = reshapeGroups(view.shape, shape);
  const pieces: Piece[] = [];
  for (const piece of view.pieces) {
    const axes = shape.map(() => wholeSpan(1, 0));
    for (const { from, to } of groups) {
      // From the inside out, so that contiguous axes stay one span.
      let spans = piece.axes[from[from.length - 1]];
      let size = view.shape[from[from.length - 1]];
      for (const axis of from.slice(0, -1).reverse()) {
        spans = mergeSpans(piece.axes[axis], spans, size);
        size *= view.shape[axis];
      }
      for (const axis of to.slice(0, -1)) {
        size /= shape[axis];
        const split = splitSpans(spans, shape[axis], size);
        if (!split) return undefined;
        [axes[axis], spans] = split;
      }
      axes[to[to.length - 1]] = spans;
    }
    const dropped = piece.axes.filter((_, axis) => view.shape[axis] === 1).map((spans) => spans[0]);
    pieces.push({
      variable: piece.variable,
      part: piece.part + sum(dropped.map((span) => span.part)),
      offset: piece.offset + sum(dropped.map((span) => span.offset)),
      axes,
    });
  }
  return { ...view, shape, pieces, order: reshapeOrder(view.order, view.shape, shape) };
}

/** Splits an axis into rows of `length`, each a piece of its own, so that the rows need not lie alike. */
export function rowsApart(view: View, axis: number, length: number): View {
  const shape = view.shape.toSpliced(axis, 1, view.shape[axis] / length, length);
  const pieces = range(shape[axis]).flatMap((row) =>
    view.pieces.map((piece) => ({
      ...piece,
      axes: piece.axes.toSpliced(
        axis,
        1,
        spaceSpans(wholeSpan(1, 0), row, 0),
        takeSpans(piece.axes[axis], row * length, 1, length),
      ),
    })),
  );
  return {
    ...view,
    shape,
    pieces: pieces.filter(({ axes }) => axes[axis + 1].length > 0),
    order: reshapeOrder(view.order, view.shape, shape),
  };
}

/** Applies a view op whose result has `shape`. Undefined when no view can say it, and data must move first. */
export function applyView(view: View, op: ViewOp, shape: Shape): View | undefined {
  switch (op.kind) {
    case "reshape":
      return reshapeView(view, shape);
    case "transpose":
      return transposeView(view, op.order);
    case "slice":
      return mapAxes(view, shape, (spans, axis) =>
        takeSpans(spans, op.start[axis], op.step[axis], shape[axis]),
      );
    case "pad":
      if (!Object.is(view.fill, op.value) && hasHoles(view)) return undefined;
      return {
        ...mapAxes(view, shape, (spans, axis) => spaceSpans(spans, op.before[axis], op.between[axis])),
        fill: op.value,
      };
    case "broadcast":
      return mapAxes({ ...view, repeats: true }, shape, (spans, axis) =>
        shape[axis] === view.shape[axis] ? spans : [{ ...spans[0], length: shape[axis], stride: 0 }],
      );
    case "reverse":
      return mapAxes(view, shape, (spans, axis) =>
        op.axes.includes(axis) ? reverseSpans(spans, shape[axis]) : spans,
      );
  }
}

/** The views' holes must have one value. */
export function concatViews(views: readonly View[], axis: number): View {
  let size = 0;
  const pieces = views.flatMap((view) => {
    const before = size;
    size += view.shape[axis];
    return view.pieces.map((piece) => ({
      ...piece,
      axes: piece.axes.with(axis, spaceSpans(piece.axes[axis], before, 0)),
    }));
  });
  const largest = views.reduce((a, b) =>
    b.pieces.length && (!a.pieces.length || b.shape[axis] > a.shape[axis]) ? b : a,
  );
  return {
    ...largest,
    shape: largest.shape.with(axis, size),
    pieces,
    fill: views.find(hasHoles)?.fill ?? 0,
    repeats: views.some((view) => view.repeats),
  };
}

/**
 * Sliding windows over the trailing axes, as [...lead, ...positions, ...size]. Each position is a
 * piece of its own, so it suits few positions of a large window.
 */
export function windowsView(view: View, positions: Shape, size: Shape, { strides, dilation }: Window): View {
  const lead = view.shape.length - size.length;
  let pieces = view.pieces.map((piece) => ({ ...piece, axes: [...piece.axes, ...piece.axes.slice(lead)] }));
  for (const [i, count] of positions.entries()) {
    const [outer, inner] = [lead + i, lead + size.length + i];
    pieces = pieces.flatMap((piece) =>
      range(count).map((at) => ({
        ...piece,
        axes: piece.axes
          .with(outer, spaceSpans(wholeSpan(1, 0), at, 0))
          .with(inner, takeSpans(piece.axes[inner], at * strides[i], dilation[i], size[i])),
      })),
    );
  }
  const from = [...range(lead), ...positions.map(() => undefined), ...range(size.length, lead)];
  return {
    ...view,
    shape: [...view.shape.slice(0, lead), ...positions, ...size],
    pieces: pieces.filter(({ axes }) => axes.every((spans) => spans.length > 0)),
    order: renameOrder(view.order, from),
    repeats: true,
  };
}

/** A padded view as its core and the `pad` that gives it back. Undefined if it has no border, or holes inside. */
export function withoutBorder(view: View): { core: View; pad: OpOf<"pad"> } | undefined {
  if (view.pieces.length !== 1 || !hasHoles(view)) return undefined;
  const [{ axes }] = view.pieces;
  const before = axes.map(([first]) => first.start);
  const shape = axes.map(covered);
  const core = mapAxes(view, shape, (spans, axis) => takeSpans(spans, before[axis], 1, shape[axis]));
  const after = shape.map((size, axis) => view.shape[axis] - before[axis] - size);
  return hasHoles(core)
    ? undefined
    : { core, pad: { kind: "pad", before, after, between: shape.map(() => 0), value: view.fill } };
}
