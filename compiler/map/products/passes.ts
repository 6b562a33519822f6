// Runs a product in passes over k, where its operands' blocks would not fit a tile at once. Each tile adds
// up its own results, so that partials cross the exchange once, however many passes there are.
import { bytesOf } from "../../../ir/base/dtype.js";
import { ceilDiv, range, sizeBytes } from "../../../ir/base/shape.js";
import type { VariableId } from "../../../ir/program/program.js";
import type { Term } from "../../../ir/vertex/kinds/nest.js";
import type { Plan } from "../../cost/product-cost.js";
import type { Layout } from "../../layout/layout.js";
import type { Problem } from "../../layout/product.js";
import { cornerOf } from "../../layout/view.js";
import { type KernelUse, nestKernel, updatingInPlace } from "../../mapped/kernels.js";
import type { Mapper } from "../mapper.js";
import { addRelayout } from "../relayout.js";
import { planRoute } from "../route.js";
import { spreadLayout } from "../spread.js";
import { type Placed, placedValue, type Value } from "../value.js";
import { padAlong, sliceAlong } from "../views.js";
import { arrange, type FixedLayouts, type Operands } from "./matrix.js";

/** An operand in memory, in the order in which the passes read it, unless a copy of it all would take more room than they save. */
function readyFor(mapper: Mapper, value: Value, layout: Layout): Value {
  const { order, extents: near, blockSize } = layout;
  const stored = (persistent: boolean): Layout =>
    spreadLayout(mapper, value, { order, near, feeds: layout, persistent });
  const placed = value.placed ?? mapper.place(value, stored(true));
  const isSmall = sizeBytes(value) / mapper.site.tileCount < (blockSize * bytesOf(value.dtype)) / 2;
  // Reordering it once saves a route of several hops in every pass.
  const route =
    isSmall && placed.view.pieces.length
      ? planRoute(mapper, cornerOf(placed.view, layout.shape), layout)
      : undefined;
  return placedValue(
    route && route.hops.length > 1 ? addRelayout(mapper, placed.view, stored(false)) : placed,
  );
}

/** In place and block for block, borders and padding included. */
function accumulate(mapper: Mapper, total: VariableId, part: VariableId): void {
  const { dtype, tiles, blockSize } = mapper.variables[total];
  const sides = [total, part];
  const args = sides.map((leaf): Term<VariableId> => ({ kind: "leaf", dtype, leaf }));
  const sum = -1;
  const adding = nestKernel(mapper.memo, tiles, {
    loops: [{ count: blockSize, reduced: false }],
    sources: new Map(sides.map((id) => [id, { offset: 0, strides: [1], block: mapper.blocks(id) }])),
    outputs: [
      { term: { kind: "map", dtype, fn: "add", args }, block: { ...mapper.blocks(total), variable: sum } },
    ],
  });
  mapper.append({ kind: "compute", ...(updatingInPlace(mapper.memo, adding, sum, total) as KernelUse) });
}

/** The partial results, shaped [...batch, ...m, ...parts of k, ...n]. */
export function multiplyInPasses(
  mapper: Mapper,
  problem: Problem,
  plan: Plan,
  operands: Operands,
  fixed: FixedLayouts,
): Value {
  const shapes = operands.map(({ shape }) => shape);
  if (!plan.passes) return placedValue(arrange(mapper, problem, plan, shapes, fixed).multiply(operands));
  const { axis, extent } = plan.passes;
  const { roles } = problem;
  const { size } = roles.k.axes[axis];
  const length = extent * ceilDiv(size, plan.cuts.k.extents[axis]);
  const along = [roles.m.axes.length + axis, axis].map((each) => roles.batch.axes.length + each);
  const pass = arrange(
    mapper,
    { ...problem, roles: { ...roles, k: { ...roles.k, axes: roles.k.axes.with(axis, { size: length }) } } },
    {
      ...plan,
      cuts: { ...plan.cuts, k: { ...plan.cuts.k, extents: plan.cuts.k.extents.with(axis, extent) } },
    },
    shapes.map((shape, side) => shape.with(along[side], length)),
    fixed,
  );
  const ready = operands.map((value, side) => readyFor(mapper, value, pass.layouts[side]));
  let total: Placed | undefined;
  for (const start of range(ceilDiv(size, length)).map((i) => i * length)) {
    const own = Math.min(length, size - start);
    mapper.fence();
    const [left, right] = ready.map((value, side) =>
      padAlong(mapper, sliceAlong(mapper, value, along[side], start, own), along[side], 0, length - own, 0),
    );
    const part = pass.multiply([left, right]);
    if (total) accumulate(mapper, total.view.pieces[0].variable, part.view.pieces[0].variable);
    else total = part;
  }
  return placedValue(total as Placed);
}
