// The one routine that brings any view into any layout, by the route that route.ts finds cheapest.

import { bytesOf, type DType, perWord, wideType } from "../../ir/base/dtype.js";
import { product, roundUp } from "../../ir/base/shape.js";
import type { VariableId } from "../../ir/program/program.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import { geometryOf, isPadded, type Layout, layoutOn } from "../layout/layout.js";
import { residentBlocks } from "../layout/local.js";
import { rowMajor } from "../layout/order.js";
import { hasHoles, type View } from "../layout/view.js";
import type { Mapper } from "./mapper.js";
import { FILLER_BYTES, lengthened, planRoute } from "./route.js";
import { spreadLayout, storageLayout } from "./spread.js";
import { type Placed, type Value, wholeVariable } from "./value.js";

/** The same view over variables of the site's tile group, which links bring from any other IPU. */
export function fetchView(mapper: Mapper, view: View): View {
  if (view.pieces.every(({ variable }) => mapper.isHere(variable))) return view;
  const copies = new Map<VariableId, VariableId>();
  for (const { variable: from } of view.pieces) {
    if (copies.has(from) || mapper.isHere(from)) continue;
    const to = mapper.twin(from);
    mapper.append({ kind: "link", group: mapper.variables[from].group, from, to });
    copies.set(from, to);
  }
  return withVariables(view, (variable) => copies.get(variable) ?? variable);
}

function withVariables(view: View, rename: (variable: VariableId) => VariableId): View {
  return { ...view, pieces: view.pieces.map((piece) => ({ ...piece, variable: rename(piece.variable) })) };
}

/** Blocks that hold `view` as `layout` says, moved only if need be. Padding along `zeroAxes` is zero. */
export function deliver(
  mapper: Mapper,
  source: View,
  layout: Layout,
  zeroAxes: readonly number[] = [],
): Block {
  const view = fetchView(mapper, source);
  const padded = zeroAxes.filter((axis) => isPadded(layout, axis));
  const resident = residentBlocks(mapper.variables, view, layout);
  if (resident) {
    const { cut, zeroPadded } = mapper.variables[resident.variable];
    const whole = product(cut.shape) === product(view.shape) && !view.repeats;
    if (!padded.length || (whole && zeroPadded)) return resident;
  }
  return mapper.blocks(copyTo(mapper, view, layout, padded));
}

/**
 * The blocks of a vertex's operand. A value that has no place yet is stored in them, or as near as it can be.
 * With `keep`, one that is fixed at load is brought there then, for good.
 */
export function receive(
  mapper: Mapper,
  value: Value,
  layout: Layout,
  zeroAxes: readonly number[] = [],
  keep = false,
): Block {
  const { view } = value.placed ?? mapper.place(value, storageLayout(mapper, value, layout));
  return (keep && value.loadTime ? deliverAtLoad : deliver)(mapper, view, layout, zeroAxes);
}

/** For a view that is fixed at load. */
export const deliverAtLoad: typeof deliver = (mapper, ...rest) =>
  mapper.at({ sequence: mapper.entries.load }, () => deliver(mapper, ...rest));

export function addRelayout(mapper: Mapper, view: View, layout: Layout): Placed {
  return wholeVariable(mapper, copyTo(mapper, view, layout), layout);
}

/** Copies a view into memory of its own, without holes. */
export function materialise(mapper: Mapper, view: View): Placed {
  return addRelayout(mapper, view, spreadLayout(mapper, view, { order: view.order }));
}

function rearrange(mapper: Mapper, add: () => void): void {
  mapper.at({ op: mapper.opTable.rearranging(mapper.site.op) }, add);
}

/** Copies `source` into a variable of `layout`: `into`, or a new one. */
export function copyTo(
  mapper: Mapper,
  source: View,
  layout: Layout,
  zeroAxes: readonly number[] = [],
  into?: VariableId,
): VariableId {
  let view = fetchView(mapper, source);
  if (zeroAxes.length && !Object.is(view.fill, 0) && hasHoles(view))
    view = addRelayout(mapper, view, spreadLayout(mapper, view, { order: layout.order })).view;
  return (
    followRoute(mapper, view, layout, zeroAxes, into) ??
    copyAligned(mapper, view, layout, zeroAxes, into) ??
    copyWidened(mapper, view, layout, zeroAxes, into)
  );
}

type Copier<Result = VariableId | undefined> = (
  mapper: Mapper,
  view: View,
  layout: Layout,
  zeroAxes: readonly number[],
  into?: VariableId,
) => Result;

/** A short block of one value on every tile of the group, from which exchanges write holes. It is made once, at load. */
function filler(mapper: Mapper, dtype: DType, value: number): VariableId {
  const { group } = mapper.site;
  const key = `filler ${group} ${dtype} ${Object.is(value, -0) ? "-0" : value}`;
  return mapper.journal.ensure(mapper.madeAtLoad, key, () =>
    mapper.at({ sequence: mapper.entries.load }, () => {
      const { tiles } = mapper.onePerTile();
      const size = FILLER_BYTES / bytesOf(dtype);
      const layout = layoutOn(geometryOf([tiles.length * size], [size], rowMajor(1)), [1], tiles);
      const variable = mapper.variable(dtype, layout, { name: "padding" });
      mapper.fill(variable, value);
      return variable;
    }),
  );
}

const followRoute: Copier = (mapper, view, layout, zeroAxes, into) => {
  const route = planRoute(mapper, view, layout, zeroAxes);
  if (!route) return undefined;
  let { sources } = route;
  for (const hop of route.hops) {
    const to = (hop === route.hops.at(-1) ? into : undefined) ?? mapper.variable(view.dtype, hop.layout);
    if (hop.kind === "rearrange")
      rearrange(mapper, () => mapper.copyStrided({ ...hop.access, variable: sources[0] }, to, hop.sizes));
    else {
      const { fill, holes } = hop;
      const copies = hop.copies.map(({ from, plan }) => ({ from: sources[from], plan }));
      if (holes) copies.push(...holes.map((plan) => ({ from: filler(mapper, view.dtype, fill ?? 0), plan })));
      else if (fill !== undefined) mapper.fill(to, fill);
      if (copies.length) mapper.append({ kind: "relayout", to, copies });
    }
    sources = [to];
  }
  return sources[0];
};

/** Before a multicast, rows are padded with zeros to whole words, so that only a tile's own share goes the slow way. */
const copyAligned: Copier = (mapper, view, layout, zeroAxes, into) => {
  const axis = layout.dims.at(-1)?.axis;
  if (!layout.partOf || axis === undefined || (hasHoles(view) && !Object.is(view.fill, 0))) return undefined;
  const shape = view.shape.with(axis, roundUp(view.shape[axis], perWord(view.dtype)));
  const padded = { ...view, shape, fill: 0 };
  const longer = lengthened(layout, shape);
  if (!longer) return undefined;
  const middle = spreadLayout(mapper, padded, { order: layout.order, near: layout.extents });
  const aligned = wholeVariable(mapper, mapper.variable(view.dtype, middle), middle).view;
  if (!planRoute(mapper, aligned, longer, zeroAxes)) return undefined;
  copyTo(mapper, padded, middle, [], aligned.pieces[0].variable);
  return followRoute(mapper, aligned, longer, zeroAxes, into ?? mapper.variable(view.dtype, layout));
};

/** Elements of under 32 bits that do not move in whole words travel as words of their own. */
const copyWidened: Copier<VariableId> = (mapper, view, layout, zeroAxes, into) => {
  const dtype = wideType(view.dtype);
  const widened = new Map(view.pieces.map(({ variable }) => [variable, variable]));
  rearrange(mapper, () => {
    for (const variable of widened.keys())
      widened.set(variable, mapper.copyBlocks(variable, mapper.twin(variable, dtype)));
  });
  const wideView = withVariables({ ...view, dtype }, (variable) => widened.get(variable) as VariableId);
  const wide = copyTo(mapper, wideView, layout, zeroAxes);
  const narrow = into ?? mapper.twin(wide, view.dtype);
  rearrange(mapper, () => mapper.copyBlocks(wide, narrow));
  return narrow;
};

/** One whole variable, and its layout. */
export interface Held {
  readonly variable: VariableId;
  readonly layout: Layout;
}

/** A value as one whole variable on the site's IPU. */
export function holdWhole(mapper: Mapper, value: Value): Held {
  const placed = mapper.place(value);
  const { view, layout } = placed.layout ? placed : materialise(mapper, placed.view);
  return { variable: fetchView(mapper, view).pieces[0].variable, layout: layout as Layout };
}

/** A view of weights is copied into its consumer's layout, `hint`, once at load. Any other is left as it is. */
export function relayoutAtLoad(
  mapper: Mapper,
  placed: Placed,
  loadTime: boolean | undefined,
  hint?: Layout,
): Placed {
  const { view, layout } = placed;
  return loadTime && hint && !layout && !view.repeats && view.pieces.length
    ? addRelayout(mapper, view, hint)
    : placed;
}
