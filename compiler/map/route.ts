// Plans how to bring a view into a layout. It prices each route without adding anything to the graph.
//
// An exchange moves whole words, and its code grows with its contiguous runs. So where the orders
// differ, a vertex rearranges each block first, afterwards, or halfway between two exchanges.
import { bytesOf, perWord } from "../../ir/base/dtype.js";
import { product, roundUp, type Shape, sameShape, sum } from "../../ir/base/shape.js";
import type { VariableId } from "../../ir/program/program.js";
import type { Access } from "../../ir/vertex/kinds/bound.js";
import { copyRate, fillRate } from "../cost/element-cost.js";
import { exchangeCycles } from "../cost/exchange-cost.js";
import { kernelCycles } from "../cost/mapped-cost.js";
import { relayoutLoad } from "../cost/relayout-cost.js";
import { LAUNCH_CYCLES } from "../cost/vertex-cost.js";
import { type CopyPlan, movesWholeWords, planCopy, toWordEnd, type Want, wantsOf } from "../layout/boxes.js";
import { planHoles } from "../layout/holes.js";
import {
  type Dim,
  geometryOf,
  isPadded,
  type Layout,
  offsetAlong,
  paddedRows,
  partsOf,
  refine,
  roomOf,
} from "../layout/layout.js";
import { followView, localAccess, type Storage } from "../layout/local.js";
import { fittedTo, innerAxis, type Order, readableOrder } from "../layout/order.js";
import { covered } from "../layout/spans.js";
import { applyView, hasHoles, sourceExtents, type View, viewOf, withoutBorder } from "../layout/view.js";
import { copyNest, nestKernel } from "../mapped/kernels.js";
import type { Mapper } from "./mapper.js";
import { cutRules, rowMultiple, spreadLayout } from "./spread.js";

/** One op of a route, which writes a variable in `layout`. The first hop reads the view, and each other the hop before it. */
export type Hop = { readonly layout: Layout } & (
  | {
      readonly kind: "exchange";
      /** `from` counts the view's variables from 0. */
      readonly copies: readonly { readonly from: number; readonly plan: CopyPlan }[];
      /** The value of the elements that no copy covers, if there are any. */
      readonly fill?: number;
      /** Copies that write those from the mapper's `filler`. Without them, a vertex fills the blocks first. */
      readonly holes?: readonly CopyPlan[];
    }
  | { readonly kind: "rearrange"; readonly access: Access; readonly sizes: readonly number[] }
);

export interface Route {
  readonly hops: readonly Hop[];
  /** Cycles, with a charge for code. */
  readonly price: number;
}

/** Of each block of a `filler`, and so the longest run that it sends. */
export const FILLER_BYTES = 512;

/** A view whose pieces number their variables from 0, so that equal views of other variables are the same. */
interface Source {
  readonly view: View;
  readonly storage: readonly Storage[];
  /** What follows the end of each row is zero. */
  readonly zeroPadded?: boolean;
}

function sourceIn({ dtype }: View, layout: Layout): Source {
  const { blockSize, tiles } = layout;
  return { view: viewOf(0, dtype, layout), storage: [{ blockSize, tiles, parts: tiles.length }] };
}

/** The same blocks for a shape that reaches into their padding, if it needs no more of them. */
export function lengthened(layout: Layout, shape: Shape): Layout | undefined {
  const parts = partsOf(layout);
  const extents = layout.extents.map((extent, axis) =>
    parts[axis] === 1 && shape[axis] > layout.shape[axis] ? shape[axis] : extent,
  );
  const longer = { ...layout, shape, extents };
  return sameShape(partsOf(longer), parts) ? longer : undefined;
}

/** A row of odd length takes the rest of its last word along, into the destination's padding. */
function toWholeWords(
  { view, storage, zeroPadded }: Source,
  layout: Layout,
  zeroAxes: readonly number[],
): [View, Layout] {
  const words = perWord(view.dtype);
  const axis = layout.dims.at(-1)?.axis;
  const [piece] = view.pieces;
  if (axis === undefined || view.shape[axis] % words === 0 || layout.halos?.[axis]) return [view, layout];
  if (zeroAxes.includes(axis) && !zeroPadded) return [view, layout];
  const isWhole = view.pieces.length === 1 && covered(piece.axes[axis]) === view.shape[axis];
  if (!isWhole || storage[0].blockSize % words !== 0) return [view, layout];
  const spans = toWordEnd(piece.axes[axis], words);
  const shape = view.shape.with(axis, covered(spans));
  const longer = lengthened(layout, shape);
  if (!longer) return [view, layout];
  return [{ ...view, shape, pieces: [{ ...piece, axes: piece.axes.with(axis, spans) }] }, longer];
}

/** One exchange. Undefined if it would move less than whole words. Padding along `zeroAxes` gets the view's fill. */
function byExchange(
  { target, limits, rarity, memo, site }: Mapper,
  source: Source,
  destination: Layout,
  zeroAxes: readonly number[] = [],
): Route | undefined {
  const [view, layout] = toWholeWords(source, destination, zeroAxes);
  const { dtype } = view;
  const [words, parts, holes] = [perWord(dtype), product(partsOf(layout)), hasHoles(view)];
  const { tiles: _, partOf: __, ...geometry } = layout;
  const fillerSize = FILLER_BYTES / bytesOf(dtype);
  const storage = [...source.storage, { tiles: layout.tiles.subarray(0, parts), blockSize: fillerSize }];
  const priceOf = (
    copies: readonly { from: number; plan: CopyPlan }[],
    holes: readonly CopyPlan[] = [],
  ): number => {
    const all = [...copies, ...holes.map((plan) => ({ from: storage.length - 1, plan }))];
    const { sending, receiving, codeBytes } = relayoutLoad(all, { dtype, parts, ...layout }, storage, target);
    // The filler's senders have pieces to send too.
    const besides = sum(holes.map(({ mostSent }) => mostSent)) * bytesOf(dtype);
    return (
      exchangeCycles(target, Math.max(sending + besides, receiving)) +
      codeBytes * limits.cyclesPerCodeByte * rarity
    );
  };
  const lacking = (plans: readonly CopyPlan[]): number =>
    parts * layout.blockSize - sum(plans.map(({ elements }) => elements));
  const priced = (repeatInPadding: boolean): (Route & { fills: boolean }) | undefined => {
    let known: Want[][] | undefined;
    const wants = (): Want[][] =>
      (known ??= layout.shape.map((size, axis) => wantsOf(layout, axis, repeatInPadding ? size : undefined)));
    const copies = view.pieces
      .map(({ variable, ...piece }) => ({
        from: variable,
        plan: memo.get("copy", [piece, geometry, repeatInPadding], () => planCopy(piece, wants())),
      }))
      .filter(({ plan }) => plan.elements > 0);
    if (words > 1 && !copies.every(({ plan }) => movesWholeWords(plan, words))) return undefined;
    const hop = { kind: "exchange", layout: destination, copies } as const;
    const plans = copies.map(({ plan }) => plan);
    if (!lacking(plans)) return { fills: false, hops: [hop], price: priceOf(copies) };
    const fill = holes ? view.fill : 0;
    const filling = LAUNCH_CYCLES + layout.blockSize * fillRate(target, dtype);
    const filled = { fills: true, hops: [{ ...hop, fill }], price: priceOf(copies) + filling };
    if (repeatInPadding || !copies.length || parts > site.tileCount) return filled;
    const rest = memo.get("holes", [view.pieces, geometry, fillerSize], () =>
      planHoles(view.pieces, geometry, fillerSize),
    );
    if (lacking([...plans, ...rest]) || !rest.every((plan) => movesWholeWords(plan, words))) return filled;
    const price = priceOf(copies, rest);
    return price < filled.price ? { fills: true, hops: [{ ...hop, fill, holes: rest }], price } : filled;
  };
  const exact = priced(false);
  if (!exact?.fills || holes || zeroAxes.some((axis) => isPadded(layout, axis))) return exact;
  const repeated = priced(true);
  return repeated && repeated.price < exact.price ? repeated : exact;
}

function rearranging(mapper: Mapper, access: Access, layout: Layout, loops: readonly Dim[]): Route {
  const sizes = loops.map(({ size }) => size);
  const to = { variable: 0, dtype: access.dtype, blocks: mapper.column(layout.tiles.length) };
  const { kernel } = nestKernel(mapper.memo, layout.tiles, copyNest(access, to, sizes));
  return { hops: [{ kind: "rearrange", layout, access, sizes }], price: kernelCycles(kernel, mapper.target) };
}

/** Undefined unless each block's elements are on its tile already. */
function onTheTiles(mapper: Mapper, { view, storage }: Source, layout: Layout): Route | undefined {
  const loops = refine(layout.dims, [view.order.grain]);
  const access = localAccess(storage, view, layout, loops);
  return access && rearranging(mapper, access, layout, loops);
}

function followedBy(first: Route | undefined, second: () => Route | undefined): Route | undefined {
  const rest = first && second();
  return rest && { hops: [...first.hops, ...rest.hops], price: first.price + rest.price };
}

/** The cut of `layout` in another order, with room for loops that read the source's order. */
function reordered(layout: Layout, order: Order, source: View): Layout {
  const { extents } = layout;
  const { grain } = source.order;
  const room =
    grain && extents[grain.axis] > grain.size
      ? extents.with(grain.axis, roundUp(extents[grain.axis], grain.size))
      : extents;
  // A grain must not straddle two blocks.
  const cutAcross = order.grain && partsOf(layout)[order.grain.axis] > 1;
  const fitted = cutAcross ? readableOrder(order, extents) : fittedTo(order, extents);
  return {
    ...layout,
    ...geometryOf(layout.shape, extents, fitted, paddedRows(room, fitted, rowMultiple(source.dtype))),
  };
}

type Strategy = (
  mapper: Mapper,
  source: Source,
  layout: Layout,
  zeroAxes: readonly number[],
) => Route | undefined;

/** Puts the view in the destination's order by `reorder`, and then exchanges. A border stays out of the first part. */
function thenExchange(
  reorder: (mapper: Mapper, core: Source, layout: Layout) => Route | undefined,
): Strategy {
  return (mapper, { view, storage }, layout, zeroAxes) => {
    const { core = view, pad } = withoutBorder(view) ?? {};
    const first = reorder(mapper, { view: core, storage }, layout);
    return followedBy(first, () => {
      const middle = sourceIn(core, first?.hops.at(-1)?.layout as Layout);
      const whole = pad ? (applyView(middle.view, pad, view.shape) as View) : middle.view;
      return byExchange(mapper, { ...middle, view: whole }, layout, zeroAxes);
    });
  };
}

const rearrangeFirst = thenExchange((mapper, source, { order }) => {
  const followed = followView(source.storage, source.view, source.view.order);
  return followed && onTheTiles(mapper, source, reordered(followed, order, source.view));
});

const rearrangeLast: Strategy = (mapper, source, layout) => {
  const { dtype } = source.view;
  const room = roomOf(layout);
  const order = readableOrder(source.view.order, room);
  const before = {
    ...layout,
    ...geometryOf(layout.shape, layout.extents, order, paddedRows(room, order, rowMultiple(dtype))),
  };
  const loops = refine(layout.dims, [order.grain]);
  const strides = loops.map(({ axis, unit }) => offsetAlong(before, axis, unit));
  const access = { variable: 0, dtype, blocks: mapper.column(layout.tiles.length), offset: 0, strides };
  return followedBy(byExchange(mapper, source, before), () => rearranging(mapper, access, layout, loops));
};

const rearrangeBetween = thenExchange((mapper, source, layout) => {
  const { view } = source;
  const { order } = layout;
  const rules = cutRules(view.shape, view.order, order);
  const spread = spreadLayout(mapper, view, {
    order: view.order,
    near: sourceExtents(view),
    feeds: layout.partOf && layout,
    rules,
    passing: true,
  });
  return rearrangeLast(mapper, source, reordered(spread, order, view), []);
});

/** Gathers long runs on a few tiles first, so that the many tiles of a multicast each receive few. */
const regroupFirst = thenExchange((mapper, source, layout) => {
  const { view } = source;
  const options = { order: layout.order, near: sourceExtents(view), feeds: layout, passing: true };
  return byExchange(mapper, source, spreadLayout(mapper, view, options));
});

function cheapestRoute(
  mapper: Mapper,
  source: Source,
  layout: Layout,
  zeroAxes: readonly number[],
): Route | undefined {
  const { target, site } = mapper;
  const { dtype, shape } = source.view;
  const plain = !layout.partOf && !layout.halos && !zeroAxes.length;
  const local = plain ? onTheTiles(mapper, source, layout) : undefined;
  if (local) return local;
  let best = byExchange(mapper, source, layout, zeroAxes);
  // Every other route receives the same blocks, and copies an even share of the elements besides.
  const bound =
    exchangeCycles(target, layout.blockSize * bytesOf(dtype) * (layout.partOf ? 0.5 : 1)) +
    LAUNCH_CYCLES +
    (product(shape) / site.tileCount) * copyRate(target, dtype, dtype);
  const inOrder = innerAxis(source.view.order, shape) === innerAxis(layout.order, shape);
  const strategies = [
    ...(layout.partOf && inOrder && !source.view.repeats ? [regroupFirst] : []),
    rearrangeFirst,
    ...(plain ? [rearrangeLast] : []),
    rearrangeBetween,
  ];
  for (const strategy of strategies) {
    if (best && best.price <= bound) break;
    const route = strategy(mapper, source, layout, zeroAxes);
    if (route && (!best || route.price < best.price)) best = route;
  }
  return best;
}

/** The cheapest route, and the variables that its first hop's numbers stand for. Undefined if none moves whole words. */
export function planRoute(
  mapper: Mapper,
  view: View,
  layout: Layout,
  zeroAxes: readonly number[] = [],
): (Route & { readonly sources: readonly VariableId[] }) | undefined {
  const sources = [...new Set(view.pieces.map(({ variable }) => variable))];
  const source: Source = {
    view: {
      ...view,
      pieces: view.pieces.map((piece) => ({ ...piece, variable: sources.indexOf(piece.variable) })),
    },
    storage: sources.map((id) => {
      const { blockSize, parts, tiles } = mapper.variables[id];
      return { blockSize, parts, tiles };
    }),
    zeroPadded: sources.every((id) => {
      const { zeroPadded, cut } = mapper.variables[id];
      return zeroPadded && !view.repeats && !hasHoles(view) && sameShape(cut.shape, view.shape);
    }),
  };
  const { target, limits, site } = mapper;
  const question = [
    source,
    layout,
    zeroAxes,
    site.firstTile,
    site.tileCount,
    limits.cyclesPerCodeByte,
    mapper.rarity,
    target.name,
  ];
  const route = mapper.memo.get("route", question, () => cheapestRoute(mapper, source, layout, zeroAxes));
  return route && { sources, ...route };
}
