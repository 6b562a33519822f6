// Runs a planned product on the matrix unit.
//
// The streamed operand lies as [batch][K/G][rows][G], the panels as [batch][K/G][taps][N][G], and the
// result as [batch][N/P][rows][P]. A convolution's input is received once, halo included and split by
// phase, and each tap reads it at another offset. The rows that fall on a border are never used.

import { product, range, roundUp, type Shape } from "../../../ir/base/shape.js";
import { panelOf } from "../../../ir/program/target.js";
import { matmulVertex } from "../../../ir/vertex/kinds/matmul.js";
import type { Plan } from "../../cost/product-cost.js";
import {
  type Digit,
  type Geometry,
  geometryOf,
  type Layout,
  layoutOn,
  offsetAlong,
  operandOf,
  packed,
  partStridesOf,
  partsOf,
} from "../../layout/layout.js";
import { type Order, rowMajor } from "../../layout/order.js";
import { type Problem, ROLES, type Role, streamOf, TENSORS } from "../../layout/product.js";
import { viewOf } from "../../layout/view.js";
import type { Mapper } from "../mapper.js";
import { receive } from "../relayout.js";
import type { Placed, Value } from "../value.js";

/**
 * Axes in a fixed order: left is [...batch, ...m, ...k] and right is [...batch, ...k, ...n, ...kernel].
 * An m axis with taps is the input's spatial axis, and has a kernel axis.
 */
export type Operands = readonly [left: Value, right: Value];

/** For the two operands and the result: the layout that it lies in for good, or is bound for. */
export type FixedLayouts = readonly (Layout | undefined)[];

/** Every axis of the problem, [...batch, ...m, ...k, ...n], cut and given tiles. */
interface Grid extends Layout {
  readonly of: Readonly<Record<Role, number[]>>;
}

function gridOf(
  mapper: Mapper,
  { roles, operands }: Problem,
  { cuts, paired, stays }: Plan,
  fixed: FixedLayouts,
): Grid {
  let next = 0;
  const [batch, m, k, n] = ROLES.map((role) => roles[role].axes.map(() => next++));
  const shape = ROLES.flatMap((role) => roles[role].axes.map(({ size }) => size));
  const geometry = geometryOf(
    shape,
    ROLES.flatMap((role) => cuts[role].extents),
    rowMajor(shape.length),
  );
  const parts = partsOf(geometry);
  const of = { batch, m, k, n };
  const kept = stays === undefined ? undefined : fixed[stays];
  if (kept && stays !== undefined) {
    const own = TENSORS[stays].flatMap((role) => of[role]);
    return {
      of,
      ...layoutOn(
        geometry,
        shape.map((_, axis) => kept.partStrides[own.indexOf(axis)] ?? 1),
        kept.tiles,
      ),
    };
  }
  const keeps = (operands[0].unplaced && cuts.n.parts === 1) || (operands[1].unplaced && cuts.m.parts === 1);
  const partStrides = partStridesOf(parts, [
    ...batch,
    ...k,
    ...(paired === "n" ? [...m, ...n] : [...n, ...m]),
  ]);
  return {
    of,
    ...layoutOn(geometry, partStrides, mapper.tiles(product(parts), keeps && !mapper.limits.tight)),
  };
}

function lastAt(axes: readonly number[], index: number): number[] {
  return [...axes.toSpliced(index, 1), axes[index]];
}

/** A product's vertex, and the layouts that it works on. */
export interface Arrangement {
  /** Of the left and right operands. */
  readonly layouts: readonly Layout[];
  /** Gives the partial results, shaped [...batch, ...m, ...parts of k, ...n]. */
  multiply(operands: Operands): Placed;
}

/** `shapes` are those of the operands. */
export function arrange(
  mapper: Mapper,
  problem: Problem,
  plan: Plan,
  shapes: readonly Shape[],
  fixed: FixedLayouts,
): Arrangement {
  const { roles, input, partials } = problem;
  const grid = gridOf(mapper, problem, plan, fixed);
  const { of, extents } = grid;
  const [rowRole, columnRole] = plan.swapped ? (["n", "m"] as const) : (["m", "n"] as const);
  const panel = panelOf(mapper.target, input, partials);
  const grainK = of.k[roles.k.grained];
  const columnAxes = lastAt(of[columnRole], roles[columnRole].grained);
  const grainN = columnAxes[columnAxes.length - 1];
  const outGrain = roundUp(extents[grainN], panel.n) % 16 === 0 ? 16 : panel.n;
  const room = extents
    .with(grainK, roundUp(extents[grainK], panel.k))
    .with(grainN, roundUp(extents[grainN], outGrain));
  const stream = streamOf(
    roles[rowRole],
    of[rowRole].map((axis) => extents[axis]),
  );
  const { rows, zeroed } = stream;
  const inOrder = <T>(list: readonly T[]): T[] => stream.order.map((i) => list[i]);
  const [rowAxes, rowSpecs, windows] = [
    inOrder(of[rowRole]),
    inOrder(roles[rowRole].axes),
    inOrder(stream.windows),
  ];
  const zeroAxes = zeroed === undefined ? of.k : [...of.k, of[rowRole][zeroed]];
  const tapped = range(rowSpecs.length).filter((i) => rowSpecs[i].taps);

  // Each operand's axes as axes of the grid; the kernel's are in none.
  const gridAxes = [
    [...of.batch, ...of.m, ...of.k],
    [...of.batch, ...of.k, ...of.n],
  ];
  const [rowSide, panelSide] = plan.swapped ? [1, 0] : [0, 1];
  const layoutOf = (side: number, geometry: Geometry): Layout =>
    operandOf(
      grid,
      geometry,
      geometry.shape.map((_, axis) => gridAxes[side].slice(axis, axis + 1)),
    );
  const own = (side: number, axes: readonly number[]): number[] =>
    axes.map((axis) => gridAxes[side].indexOf(axis));
  const sized = (side: number, sizes: Shape): number[] =>
    shapes[side].map((size, axis) => sizes[gridAxes[side][axis]] ?? size);
  const orderOf = (side: number, axes: readonly number[]): Order => ({
    axes,
    grain: { axis: gridAxes[side].indexOf(grainK), size: panel.k },
  });

  const streamedAxes = own(rowSide, rowAxes);
  const digits: Digit[] = [
    ...[...of.batch, ...of.k].map((axis) => {
      const unit = axis === grainK ? panel.k : 1;
      return { axis: gridAxes[rowSide].indexOf(axis), size: room[axis] / unit, unit };
    }),
    ...streamedAxes.map((axis, i) => ({ axis, size: windows[i].phases, unit: 1 })),
    ...streamedAxes.map((axis, i) => ({ axis, size: windows[i].width, unit: rowSpecs[i].taps?.stride ?? 1 })),
    { axis: gridAxes[rowSide].indexOf(grainK), size: panel.k, unit: 1 },
  ];
  const halos = shapes[rowSide].map((_, axis) => {
    const i = streamedAxes.indexOf(axis);
    const stride = rowSpecs[i]?.taps?.stride;
    return stride === undefined
      ? undefined
      : {
          origins: range(partsOf(grid)[rowAxes[i]]).map((part) => part * extents[rowAxes[i]] * stride),
          reach: windows[i].reach,
        };
  });
  const streamed = layoutOf(rowSide, {
    shape: shapes[rowSide],
    extents: sized(
      rowSide,
      extents.map((extent, axis) => extent * (rowSpecs[rowAxes.indexOf(axis)]?.taps?.stride ?? 1)),
    ),
    order: orderOf(rowSide, own(rowSide, [...of.batch, ...of.k, ...rowAxes])),
    ...packed(digits),
    ...(tapped.length > 0 && { halos }),
  });
  const kernelAxes = range(tapped.length, gridAxes[1].length);
  const panelOrder = orderOf(panelSide, [
    ...own(panelSide, [...of.batch, ...of.k]),
    ...kernelAxes,
    ...own(panelSide, columnAxes),
  ]);
  const panels = layoutOf(
    panelSide,
    geometryOf(shapes[panelSide], sized(panelSide, extents), panelOrder, sized(panelSide, room)),
  );

  const groupSize = product(windows.map(({ phases, width }) => phases * width)) * panel.k;
  const groups = product(of.k.map((axis) => room[axis])) / panel.k;
  const tapOffsets = tapped.reduce(
    (offsets, i) => {
      const { size, dilation } = rowSpecs[i].taps as NonNullable<(typeof rowSpecs)[number]["taps"]>;
      return offsets.flatMap((offset) =>
        range(size).map((tap) => offset + offsetAlong(streamed, streamedAxes[i], tap * dilation)),
      );
    },
    [0],
  );
  const result = resultLayout(grid, {
    rowAxes,
    widths: windows.map(({ width }) => width),
    rows,
    columnAxes,
    room,
    outGrain,
  });
  const sizes = {
    input,
    partials,
    batch: product(of.batch.map((axis) => extents[axis])),
    rows,
    inOffsets: range(groups).flatMap((group) => tapOffsets.map((offset) => group * groupSize + offset)),
    inBatchStride: groups * groupSize,
    inGrain: panel.k,
    outGroups: product(columnAxes.map((axis) => room[axis])) / outGrain,
    outGrain,
  };
  const dense = rows === product(rowAxes.map((axis) => extents[axis]));
  return {
    layouts: plan.swapped ? [panels, streamed] : [streamed, panels],
    multiply(operands) {
      const blocks = [
        receive(mapper, operands[rowSide], streamed, own(rowSide, zeroAxes), plan.keptBytes[rowSide] > 0),
        receive(mapper, operands[panelSide], panels, own(panelSide, of.k), plan.keptBytes[panelSide] > 0),
      ];
      const variable = mapper.variable(partials, result, { interleaved: true });
      mapper.compute(grid.tiles, matmulVertex(sizes, blocks[0], blocks[1], mapper.blocks(variable)));
      return { view: viewOf(variable, partials, result), layout: dense ? result : undefined };
    },
  };
}

interface ResultSizes {
  readonly rowAxes: readonly number[];
  /** The pitch of each row axis, which for a convolution is more than its extent. */
  readonly widths: Shape;
  readonly rows: number;
  readonly columnAxes: readonly number[];
  readonly room: Shape;
  readonly outGrain: number;
}

function resultLayout(
  grid: Grid,
  { rowAxes, widths, rows, columnAxes, room, outGrain }: ResultSizes,
): Layout {
  const { of, extents, partStrides, tiles } = grid;
  const grainN = columnAxes[columnAxes.length - 1];
  const outerAxes = [...of.batch, ...columnAxes];
  const outer = packed(
    outerAxes.map((axis) =>
      axis === grainN
        ? { axis, size: room[axis] / outGrain, unit: outGrain }
        : { axis, size: room[axis], unit: 1 },
    ),
  );
  const dims = [
    ...outer.dims.map((dim) => ({ ...dim, stride: dim.stride * rows * outGrain })),
    ...rowAxes.map((axis, i) => ({
      axis,
      size: extents[axis],
      unit: 1,
      stride: product(widths.slice(i + 1)) * outGrain,
    })),
    { axis: grainN, size: outGrain, unit: 1, stride: 1 },
  ];
  const parts = partsOf(grid);
  return {
    shape: grid.shape.map((size, axis) => (of.k.includes(axis) ? parts[axis] : size)),
    extents: extents.map((extent, axis) => (of.k.includes(axis) ? 1 : extent)),
    order: { axes: [...of.k, ...outerAxes, ...rowAxes], grain: { axis: grainN, size: outGrain } },
    dims: dims.filter(({ size }) => size > 1),
    blockSize: outer.blockSize * rows * outGrain,
    partStrides,
    tiles,
  };
}
