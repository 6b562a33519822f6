// A loop on the device. It can carry values from trip to trip, and work through tensors slice by slice.
//
// An exchange cannot depend on the trip, so a sliced tensor is first laid out as a stack: every tile
// holds its share of every slice, one after another. Each trip then copies its row out of the stack,
// or into it, on each tile alone.

import { perWord, wideType } from "../../ir/base/dtype.js";
import { product, range, roundUp } from "../../ir/base/shape.js";
import type { VariableId } from "../../ir/program/program.js";
import { lanesOf } from "../../ir/vertex/kinds/bound.js";
import { moveCursorVertex, putRowVertex, takeRowVertex } from "../../ir/vertex/kinds/rows.js";
import { type Layout, stacked } from "../layout/layout.js";
import { residentVariable } from "../layout/local.js";
import { likeRowOf, reshapeView, viewOf } from "../layout/view.js";
import type { Site } from "../mapped/builder.js";
import type { MappedOp } from "../mapped/graph.js";
import { concat } from "./concat.js";
import { mapFormula } from "./fused.js";
import type { Mapper } from "./mapper.js";
import { mutable, store } from "./mutable.js";
import { copyTo, holdWhole } from "./relayout.js";
import { spreadLayout } from "./spread.js";
import { cast, leaf } from "./terms.js";
import {
  elementsOf,
  literalOf,
  type Placed,
  placedValue,
  type RecipeOf,
  splat,
  unplaced,
  type Value,
  wholeVariable,
} from "./value.js";
import { reshape, sliceAlong, transpose } from "./views.js";

/** Slice i is `length` indices of `axis`, from `i · step`. */
export interface Slices {
  readonly axis: number;
  readonly length: number;
  readonly step: number;
}

/** The slices along a new axis 0. Nothing moves yet. */
function stackOf(mapper: Mapper, value: Value, { axis, length, step }: Slices, count: number): Value {
  const shape = value.shape.with(axis, length);
  const apart = (): Value[] =>
    range(count).map((i) =>
      reshape(mapper, sliceAlong(mapper, value, axis, i * step, length), [1, ...shape]),
    );
  if (step !== length) return concat(mapper, apart(), 0);
  const used = sliceAlong(mapper, value, axis, 0, count * length);
  const split = shape.toSpliced(axis, 0, count);
  if (used.placed && !reshapeView(used.placed.view, split)) return concat(mapper, apart(), 0);
  return transpose(mapper, reshape(mapper, used, split), [axis, ...range(split.length).toSpliced(axis, 1)]);
}

export function placeRow(
  mapper: Mapper,
  { stack, cursor, outer }: RecipeOf<"row">,
  row: Value,
  hint?: Layout,
): Placed {
  const source = stack.placed?.view;
  const near = source?.pieces.length ? likeRowOf(source) : {};
  const layout = hint && hint.blockSize % perWord(row.dtype) === 0 ? hint : spreadLayout(mapper, row, near);
  const all = stacked(layout, stack.shape[0]);
  const held = mapper.at(outer, () => {
    const { view } = mapper.place(stack, all);
    const resident = residentVariable(mapper.variables, view, all);
    return mapper.isHere(resident) ? (resident as VariableId) : copyTo(mapper, view, all);
  });
  const { zeroPadded, cut } = mapper.variables[held];
  const variable = mapper.variable(row.dtype, layout, {
    zeroPadded: zeroPadded && product(cut.shape) === elementsOf(stack),
  });
  const { blockSize } = layout;
  const rows = {
    stack: mapper.blocks(held),
    cursor: mapper.blocksOn(cursor, layout.tiles),
    length: blockSize,
    pitch: blockSize,
  };
  mapper.compute(layout.tiles, takeRowVertex(rows, mapper.blocks(variable)));
  return wholeVariable(mapper, variable, layout);
}

export class DeviceLoop {
  readonly body: MappedOp[] = [];
  /** What the body reads of the trip before, and assigns for the trip after. */
  readonly carried: Value[];
  private readonly outer: Site;
  private cursor: VariableId | undefined;

  /** Without `trips`, it runs while the first carried value is true. */
  constructor(
    private readonly mapper: Mapper,
    private readonly initial: readonly Value[],
    private readonly trips?: number,
  ) {
    this.outer = mapper.site;
    this.carried = initial.map((value) => mutable(mapper, value));
  }

  /** The trip's slice of a value from outside the loop. */
  slice(value: Value, slices: Slices): Value {
    const { mapper, outer } = this;
    const type = { dtype: value.dtype, shape: value.shape.with(slices.axis, slices.length) };
    const known = literalOf(value);
    if (known !== undefined) return splat(type, known);
    const site = { ...outer, sequence: this.body };
    // A row is whole words, and a single narrow element cannot be padded to one.
    if (elementsOf(type) === 1 && perWord(type.dtype) > 1) {
      const wide = this.slice(
        mapFormula(mapper, value.shape, cast(leaf(value), wideType(type.dtype))),
        slices,
      );
      return mapper.at(site, () => mapFormula(mapper, type.shape, cast(leaf(wide), type.dtype)));
    }
    const stack = stackOf(mapper, value, slices, this.trips as number);
    return unplaced(mapper, type, { kind: "row", stack, cursor: this.counter(), outer }, { site });
  }

  /** Called inside the body. The result, which is for after the loop, has every trip's value along a new axis 0. */
  collect(value: Value): Value {
    const { mapper } = this;
    const trips = this.trips as number;
    const { variable, layout } = holdWhole(mapper, value);
    const pitch = roundUp(layout.blockSize, lanesOf(value.dtype));
    const all = stacked({ ...layout, blockSize: pitch }, trips);
    const stack = mapper.variable(value.dtype, all);
    const cursor = mapper.blocksOn(this.counter(), layout.tiles);
    // A variable's life starts where one step writes all of it.
    mapper.at({ sequence: this.outer.sequence }, () => mapper.fill(stack, 0));
    const rows = { stack: mapper.blocks(stack), cursor, length: layout.blockSize, pitch };
    mapper.compute(layout.tiles, putRowVertex(rows, mapper.blocks(variable)));
    return placedValue({ view: viewOf(stack, value.dtype, all) });
  }

  /** Adds the loop, once its body has been mapped. Gives the last of the carried values. */
  close(): Value[] {
    const { mapper, cursor, trips, body, carried } = this;
    if (cursor !== undefined)
      mapper.at({ sequence: body }, () =>
        mapper.compute(
          mapper.variables[cursor].tiles,
          moveCursorVertex(mapper.blocks(cursor), 1, trips as number),
        ),
      );
    mapper.fence();
    for (const [i, target] of carried.entries()) store(mapper, target, this.initial[i]);
    const results = carried.map((value) => placedValue(mapper.place(value)));
    const flag = results[0]?.placed?.view.pieces[0]?.variable as VariableId;
    mapper.appendControl(
      trips === undefined
        ? { kind: "while", id: mapper.branches++, op: mapper.site.op, flag, body }
        : { kind: "repeat", count: trips, body },
    );
    mapper.fence();
    return results;
  }

  /** The trip's number, on every tile. */
  private counter(): VariableId {
    const { mapper, outer } = this;
    this.cursor ??= mapper.at(outer, () => {
      const cursor = mapper.variable("i32", mapper.onePerTile());
      mapper.fill(cursor, 0);
      return cursor;
    });
    return this.cursor;
  }
}

/** Concatenates the rows of a stack along `axis`. */
export function unstack(mapper: Mapper, stack: Value, axis: number): Value {
  const [count, ...shape] = stack.shape;
  const inOrder = transpose(mapper, stack, range(shape.length, 1).toSpliced(axis, 0, 0));
  const whole = shape.with(axis, count * shape[axis]);
  return placedValue({ view: reshapeView(mapper.place(inOrder).view, whole) as Placed["view"] });
}
