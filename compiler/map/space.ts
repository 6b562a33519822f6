// The candidates for where a nest runs: the cut of its space, and the order of its results.
import { bytesOf, type DType, perWord } from "../../ir/base/dtype.js";
import { product, range, type Shape, sameShape, showShape } from "../../ir/base/shape.js";
import { panelOf } from "../../ir/program/target.js";
import { exchangeCycles, runCyclesAt } from "../cost/exchange-cost.js";
import {
  type NestOperand,
  type NestProblem,
  nestPricer,
  resultLanes,
  termSharing,
} from "../cost/nest-cost.js";
import { LAUNCH_CYCLES } from "../cost/vertex-cost.js";
import { cheapestCut } from "../layout/cuts.js";
import { geometryOf, type Layout, partsOf, refine, renameLayout, roomOf } from "../layout/layout.js";
import { followView, localAccess } from "../layout/local.js";
import { fittedTo, innerAxis, type Order, renameOrder, rowMajor } from "../layout/order.js";
import type { Use } from "../layout/uses.js";
import { isBroadcast, sourceExtents } from "../layout/view.js";
import type { Candidate } from "./choices.js";
import type { Mapper } from "./mapper.js";
import { cutRules, isCrowded, layoutOf, rowMultiple } from "./spread.js";
import type { Value } from "./value.js";

const LEAST_CHANNELS = 8;
const MOST_PHASES = 4;

/** A leaf as the tensor in memory that it reads, and how the space's axes index that. */
export interface Reading {
  readonly base: Value;
  readonly uses: readonly (readonly Use[])[];
}

export function readingOf(value: Value): Reading {
  const { placed, forms } = value;
  if (!placed && forms.indexed) return forms.indexed;
  return {
    base: value,
    uses: value.shape.map((_, axis) => (placed && isBroadcast(placed.view, axis) ? [] : [{ axis, step: 1 }])),
  };
}

/** Whether a leaf is in memory with an element of its own for each point of the space, so that the nest can run where it lies. */
export function canAnchor(value: Value): boolean {
  const view = value.placed?.view;
  return (
    !!view?.pieces.length &&
    !value.forms.index &&
    value.shape.every((size, axis) => size === 1 || !isBroadcast(view, axis))
  );
}

export interface SpaceProblem extends Pick<NestProblem, "shape" | "reduced" | "dtype" | "pointCycles"> {
  /** The leaves that range over the whole space. */
  readonly leaves: readonly Value[];
  /** For the results. It has size 1 along the reduced axes. */
  readonly hint?: Layout;
  /** The order that the results must have. */
  readonly order?: Order;
}

/** Results take the grain in which the matrix unit would read them, which costs nothing here. */
function regrained(mapper: Mapper, order: Order, extents: Shape, dtype: DType): Order {
  const { grain } = order;
  if (!grain || (dtype !== "f32" && dtype !== "f16")) return order;
  const size = panelOf(mapper.target, dtype, dtype).k;
  return size < grain.size || extents[grain.axis] % size === 0
    ? { ...order, grain: { ...grain, size } }
    : order;
}

/** The space in which a leaf is read where it lies. */
function spaceAt(mapper: Mapper, value: Value, dtype: DType): Layout | undefined {
  const { view, layout } = mapper.place(value);
  if (!mapper.isHere(view.pieces[0].variable)) return undefined;
  if (layout && value.pinned) return layout;
  const extents = sourceExtents(view);
  const order = fittedTo(regrained(mapper, view.order, extents, dtype), view.shape);
  if (layout && order.grain?.size === layout.order.grain?.size) return layout;
  const space = followView(mapper.variables, view, order);
  return space && localAccess(mapper.variables, view, space, refine(space.dims, [view.order.grain])) && space;
}

/** The spaces of the leaves that can anchor the nest, best first. A pinned one has no rivals. */
function* anchorsOf(
  mapper: Mapper,
  { leaves, dtype }: SpaceProblem,
): Generator<{ space: Layout; pinned: boolean }> {
  const rank = ({ pinned, loadTime }: Value): number => (pinned ? 0 : loadTime ? 2 : 1);
  for (const value of leaves.filter(canAnchor).sort((a, b) => rank(a) - rank(b))) {
    const space = spaceAt(mapper, value, dtype);
    if (space && (value.pinned || !isCrowded(mapper, space))) yield { space, pinned: !!value.pinned };
  }
}

/** Lets a layout of the results run over the reduced axes too. */
function extended(hint: Layout, shape: Shape, reduced: readonly number[]): Layout {
  if (!reduced.length) return hint;
  const whole = (sizes: Shape): Shape =>
    sizes.map((size, axis) => (reduced.includes(axis) ? shape[axis] : size));
  return { ...hint, ...geometryOf(shape, whole(hint.extents), hint.order, whole(roomOf(hint))) };
}

function operandOf(value: Value): NestOperand {
  const { base, uses } = readingOf(value);
  const view = base.placed?.view;
  return {
    uses,
    bytes: bytesOf(base.dtype),
    source: view && { extents: sourceExtents(view), order: view.order },
  };
}

function operandsOf(leaves: readonly Value[]): NestOperand[] {
  return leaves.filter((value) => !value.forms.index).map(operandOf);
}

/** Windows are best read with a channel innermost: that is the last long axis that they do not slide over. */
function windowOrder(mapper: Mapper, shape: Shape, leaves: readonly Value[], dtype: DType): Order {
  const sliding = leaves.map(readingOf).find(({ uses }) => uses.some((each) => each.length > 1));
  const channel = sliding?.uses.findLast(
    (each) => each.length === 1 && shape[each[0].axis] >= LEAST_CHANNELS,
  )?.[0].axis;
  const order = rowMajor(shape.length);
  return channel === undefined
    ? order
    : fittedTo(regrained(mapper, { ...order, grain: { axis: channel, size: 16 } }, shape, dtype), shape);
}

/** The order of the largest leaf in memory, as an order of the space. */
function naturalOrder(mapper: Mapper, { shape, leaves, dtype, hint }: SpaceProblem): Order {
  const readings = leaves
    .map(readingOf)
    .filter(({ base }) => base.placed?.view.pieces.length && !base.forms.index);
  const span = ({ uses }: Reading): number => product(uses.flat().map(({ axis }) => shape[axis]));
  const [largest] = readings.sort((a, b) => span(b) - span(a));
  if (!largest || span(largest) * 4 < product(shape))
    return hint?.order ?? windowOrder(mapper, shape, leaves, dtype);
  const from = range(shape.length).map((axis) => largest.uses.findIndex((uses) => uses[0]?.axis === axis));
  const order = renameOrder(
    mapper.place(largest.base).view.order,
    from.map((axis) => (axis < 0 ? undefined : axis)),
  );
  // The phases of an interleaving follow the axis that they will be merged with, so that merging moves nothing.
  const phases = range(shape.length).filter(
    (axis) => order.grain && from[axis] < 0 && from[axis - 1] >= 0 && shape[axis] <= MOST_PHASES,
  );
  const axes = order.axes
    .filter((axis) => !phases.includes(axis))
    .flatMap((axis) => (phases.includes(axis + 1) ? [axis, axis + 1] : [axis]));
  return fittedTo(regrained(mapper, { ...order, axes }, shape, dtype), shape);
}

/** A sum of partials has few results, which no matrix unit reads. Whole vectors of them will do. */
function rulesFor(nest: NestProblem): number[] {
  const { shape, reduced, order } = nest;
  const rules = cutRules(shape, order);
  const lanes = resultLanes(nest);
  const inner = innerAxis(order, shape);
  return reduced.length && !order.grain && lanes > 1 && inner !== undefined
    ? rules.with(inner, Math.max(lanes, perWord(nest.dtype)))
    : rules;
}

/** A layout that exists, or the extents of a new one. */
type Space = Layout | { readonly extents: Shape };

export function chooseSpace(mapper: Mapper, problem: SpaceProblem): Layout {
  const { shape, reduced, leaves, dtype, pointCycles, hint } = problem;
  const { target, memo, site } = mapper;
  const anchors = anchorsOf(mapper, problem);
  const anchor = problem.order || (hint && !reduced.length) ? undefined : anchors.next().value;
  if (!reduced.length && (anchor?.pinned || (hint && site.sequence === mapper.entries.load)))
    return hint ?? anchor.space;
  const order = problem.order ?? naturalOrder(mapper, problem);
  const operands = operandsOf(leaves);
  const runCycles = runCyclesAt(mapper.limits.cyclesPerCodeByte);
  const nest: NestProblem = {
    shape,
    reduced,
    dtype,
    operands,
    order,
    pointCycles,
    tiles: site.tileCount,
    runCycles,
  };
  const candidate = (label: string, plan: Space, resident = false): Candidate<Space> => ({
    plan,
    label: `${label}, in blocks of ${showShape(plan.extents)}`,
    cycles: nestPricer(
      nest,
      target,
      resident,
    )(plan.extents, product(partsOf({ shape, extents: plan.extents }))),
  });
  const spread = (): Candidate<Space> => {
    const extents = memo.get("space", [nest, target.name], () =>
      cheapestCut(shape, rulesFor(nest), site.tileCount, nestPricer(nest, target)),
    );
    return candidate("spread out", { extents });
  };
  const anchored = anchor && candidate("where its operand lies", anchor.space, true);
  const hinted = hint && candidate("where its consumer reads it", extended(hint, shape, reduced));
  const relayout = exchangeCycles(target, 0) + LAUNCH_CYCLES;

  let first: Candidate<Space>;
  const given = reduced.length ? undefined : (hinted ?? anchored);
  if (given) {
    // Leaving a layout that it has been given costs an exchange, and probably another to come back.
    const saving = (product(given.plan.extents) - product(shape) / site.tileCount) * pointCycles;
    const worthMoving = saving > 4 * relayout && 2 * spread().cycles + 2 * relayout < given.cycles;
    first = worthMoving ? spread() : given;
  } else {
    first = spread();
    const suits = hint && innerAxis(hint.order, hint.shape) === innerAxis(order, hint.shape);
    if (anchored && anchored.cycles <= first.cycles) first = anchored;
    // Meeting the hint saves an exchange later.
    else if (hinted && suits && hinted.cycles <= 1.5 * first.cycles) first = hinted;
  }

  const others = (): Candidate<Space>[] => {
    const all = [
      first,
      ...(reduced.length ? [anchored, spread(), hinted] : [given]),
      ...[...anchors].map(({ space }) => candidate("where another operand lies", space)),
    ].flatMap((each) => each ?? []);
    const isNew = ({ plan }: Candidate<Space>, i: number): boolean =>
      all.slice(0, i).every((earlier) => !sameShape(earlier.plan.extents, plan.extents));
    return all.filter((each, i) => i > 0 && isNew(each, i) && each.cycles < Infinity);
  };
  const space = mapper.choices.choose(["space", nest, hint?.extents], first, others);
  if ("tiles" in space) return space;
  // Windows arrive in blocks of their own anyway, so rows of whole vectors cost nothing, and keep the taps aligned.
  const slides = operands.some(({ uses }) => uses.some((each) => each.length > 1));
  const multiple = Math.max(rowMultiple(dtype), slides && reduced.length ? resultLanes(nest) : 1);
  return layoutOf(mapper, { dtype, shape }, space.extents, order, {}, multiple);
}

/** Into how many shares the workers cut the terms of each result, if they do. */
export function sharesFor(space: Layout, { reduced, leaves, pointCycles }: SpaceProblem): number | undefined {
  const room = roomOf(space);
  const terms = product(reduced.map((axis) => room[axis]));
  const lanes = resultLanes({ ...space, reduced, operands: operandsOf(leaves) });
  const staged = reduced.some((axis) => partsOf(space)[axis] > 1);
  const { shares } = termSharing(product(room) / terms, terms, lanes, pointCycles, staged);
  // With a share for every term, the next stage would have as much to do, and there would be no last one.
  return shares > 1 && shares < product(reduced.map((axis) => space.extents[axis])) ? shares : undefined;
}

/** The layout of a nest's results: along the reduced axes, one for each block and each of its `shares`. */
export function resultLayout(space: Layout, reduced: readonly number[], shares = 1): Layout {
  const parts = partsOf(space);
  const kept = renameLayout(
    space,
    space.shape.map((_, axis) => (reduced.includes(axis) ? undefined : axis)),
  );
  const shape = kept.shape.map((size, axis) => (reduced.includes(axis) ? parts[axis] : size));
  const layout = { ...kept, shape, partStrides: space.partStrides };
  if (shares === 1) return layout;
  const [axis] = reduced;
  return {
    ...layout,
    shape: shape.with(axis, shape[axis] * shares),
    extents: kept.extents.with(axis, shares),
    order: { ...kept.order, axes: [axis, ...kept.order.axes.filter((other) => other !== axis)] },
    dims: [{ axis, size: shares, unit: 1, stride: kept.blockSize }, ...kept.dims],
    blockSize: shares * kept.blockSize,
  };
}
