// Gives each block of a nest's space the elements of a leaf that it needs.
import { bytesOf } from "../../ir/base/dtype.js";
import { product, range, sameShape, sum } from "../../ir/base/shape.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import type { Source } from "../../ir/vertex/kinds/nest.js";
import {
  type Dim,
  geometryOf,
  type Halo,
  type Layout,
  offsetAlong,
  operandOf,
  paddedRows,
  partsOf,
  perBlock,
  roomOf,
} from "../layout/layout.js";
import { localAccess } from "../layout/local.js";
import { type Order, readableOrder, renameOrder, withInner } from "../layout/order.js";
import { isPlain, reachOf, type Use } from "../layout/uses.js";
import { applyView, cornerOf, hasRows, type View } from "../layout/view.js";
import type { MappedOp } from "../mapped/graph.js";
import type { Mapper } from "./mapper.js";
import { deliver, deliverAtLoad, fetchView } from "./relayout.js";
import { planRoute } from "./route.js";
import { type Reading, readingOf } from "./space.js";
import { rowMultiple, storageLayout } from "./spread.js";
import { elementsOf, type Value } from "./value.js";

function indexSource({ pieces: [piece] }: View, space: Layout, loops: readonly Dim[]): Source {
  const spans = piece.axes.map(([span]) => span);
  const base = piece.offset + sum(spans.map(({ offset }) => offset));
  const offsets = perBlock(
    space,
    (axis, position) => position * space.extents[axis] * spans[axis].stride,
    base,
  );
  return {
    offset: offsets.every((offset) => offset === base) ? base : offsets,
    strides: loops.map(({ axis, unit }) => unit * spans[axis].stride),
  };
}

/** Where each block of the space starts reading along an axis that windows slide over. */
function haloOf(uses: readonly Use[], space: Layout): Halo {
  const parts = partsOf(space);
  const origins = uses.reduce(
    (starts, { axis, step }) =>
      starts.flatMap((start) => range(parts[axis]).map((i) => start + i * space.extents[axis] * step)),
    [0],
  );
  return { origins, reach: reachOf(uses, space.extents) };
}

/** The order that a leaf arrives in: its own, if the loops can read that, since that moves in the longest runs. */
function arrivalOrder({ base, uses }: Reading, space: Layout, room: readonly number[]): Order {
  const view = base.placed?.view;
  const order =
    view?.pieces.length && hasRows(view)
      ? view.order
      : renameOrder(
          space.order,
          uses.map((each) => each[0]?.axis),
        );
  const { grain } = order;
  return grain && !isPlain(uses[grain.axis]) ? withInner(order, grain.axis) : readableOrder(order, room);
}

/** The grain, on an axis of the space, at which loops must split to read a leaf. There is none where its grains follow each other in memory. */
export function grainOf(value: Value): Order["grain"] {
  const { base, uses } = readingOf(value);
  const view = base.placed?.view;
  const grain = view?.order.grain;
  const axis = grain && uses[grain.axis][0]?.axis;
  if (!view || !grain || axis === undefined) return undefined;
  const isOneRow = view.pieces.every(({ axes }) =>
    axes[grain.axis].every(({ stride, part }, i, spans) => stride === 1 && part !== spans[i - 1]?.part),
  );
  return isOneRow && view.pieces.length ? undefined : { axis, size: grain.size };
}

/** `loops` are the space's dims, split at the grain of every leaf. */
export function sourceFor(mapper: Mapper, value: Value, space: Layout, loops: readonly Dim[]): Source {
  if (value.forms.index) return indexSource(value.forms.index, space, loops);
  const reading = readingOf(value);
  const { base, uses } = reading;
  const spaceRoom = roomOf(space);
  const shape = base.shape.map((size, axis) => (uses[axis].length ? size : 1));
  const room = uses.map((each) => reachOf(each, spaceRoom));
  const layoutFor = (wanted = arrivalOrder(reading, space, room)): Layout => {
    // A leaf that was placed just now may have a grain that the loops do not split at.
    const { grain } = wanted;
    const splits =
      !grain ||
      room[grain.axis] <= grain.size ||
      loops.some(({ axis, unit }) => axis === uses[grain.axis][0].axis && unit === grain.size);
    const order = splits ? wanted : withInner(wanted, grain.axis);
    const halos = uses.map((each) => (isPlain(each) ? undefined : haloOf(each, space)));
    const extents = uses.map((each) => reachOf(each.slice(0, 1), space.extents));
    const geometry = geometryOf(
      shape,
      extents,
      order,
      paddedRows(room, order, base.placed ? rowMultiple(base.dtype) : 1),
    );
    return operandOf(
      space,
      halos.some(Boolean) ? { ...geometry, halos } : geometry,
      uses.map((each) => each.map(({ axis }) => axis)),
    );
  };
  if (!base.placed) {
    const layout = layoutFor();
    mapper.place(base, layout.partOf || layout.halos ? storageLayout(mapper, base, layout) : layout);
  }
  let view = fetchView(mapper, mapper.place(base).view);
  const alignsWithSpace =
    uses.every((each, axis) => isPlain(each) && (each[0]?.axis ?? axis) === axis) &&
    base.shape.length === space.shape.length;
  if (alignsWithSpace) {
    const access = localAccess(
      mapper.variables,
      base === value ? view : stretched(view, space),
      space,
      loops,
    );
    if (access) return { block: access, ...access };
  }
  view = cornerOf(view, shape);
  let layout = layoutFor();
  const scalar = product(shape) === 1 ? sharedScalar(mapper, base, view, layout) : undefined;
  if (scalar) return { block: scalar, offset: 0, strides: loops.map(() => 0) };
  // A gradient whose order differs from its weight's may take far less code by a route that reorders it on the way.
  if (mapper.rarity > 1 && alignsWithSpace && sameShape(shape, space.shape)) {
    const [own, reordered] = [layout, layoutFor(space.order)];
    const priceOf = (arrival: Layout): number => planRoute(mapper, view, arrival)?.price ?? Infinity;
    if (priceOf(reordered) < priceOf(own)) layout = reordered;
  }
  const strides = loops.map((loop) =>
    sum(
      uses.map((each, axis) =>
        sum(
          each.map((use) => (use.axis === loop.axis ? offsetAlong(layout, axis, loop.unit * use.step) : 0)),
        ),
      ),
    ),
  );
  const keep =
    base.loadTime &&
    mapper.place(base).view.pieces.every(({ variable }) => mapper.isHere(variable)) &&
    layout.blockSize * bytesOf(base.dtype) <= (mapper.limits.spare?.bytesPerOperand ?? 0);
  return { block: (keep ? deliverAtLoad : deliver)(mapper, view, layout), offset: 0, strides };
}

/**
 * A number that many ops read, as a learning rate is, goes to every tile once, so that none of them needs an
 * exchange for it. Gives the blocks on the tiles of `layout`, or undefined for a number that has no other readers.
 */
function sharedScalar(mapper: Mapper, value: Value, view: View, layout: Layout): Block | undefined {
  let root = value;
  while (root.recipe?.kind === "view") root = root.recipe.base;
  const mayChange = root.pinned && !(root.recipe?.kind === "state" && root.recipe.setting);
  if (!value.shared || value.loadTime || mayChange || elementsOf(root) > 1) return undefined;
  const { journal, site } = mapper;
  const ofValue = journal.ensure(mapper.scalarCopies, root, () => new Map<MappedOp[], Block[]>());
  const byGroup = journal.ensure(ofValue, site.sequence, () => []);
  const everywhere = mapper.onePerTile();
  if (!byGroup[site.group]) {
    const uses = layout.shape.map(() => []);
    journal.set(byGroup, site.group, deliver(mapper, view, operandOf(everywhere, layout, uses)));
  }
  const { blocks, ...variable } = byGroup[site.group];
  return { ...variable, blocks: layout.tiles.map((tile) => blocks[tile - everywhere.tiles[0]]) };
}

function stretched(view: View, { shape }: Layout): View {
  return applyView(view, { kind: "broadcast", shape }, shape) as View;
}
