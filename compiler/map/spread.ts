// Layouts for tensors that no product or anchor operand has a claim on.

import { bytesOf, type DType } from "../../ir/base/dtype.js";
import { product, roundUp, type Shape, sizeBytes, type TensorType } from "../../ir/base/shape.js";
import { runCyclesAt } from "../cost/exchange-cost.js";
import { type CutRules, cheapestCut, isCompact, LEAST_BLOCK_BYTES, runsInto } from "../layout/cuts.js";
import { geometryOf, type Layout, layoutOn, paddedRows, partStridesOf, partsOf } from "../layout/layout.js";
import { fittedTo, innerAxis, isShort, type Order, rowMajor } from "../layout/order.js";
import type { Mapper } from "./mapper.js";

/** Rows are cut in multiples of this, so that they are whole vectors and meet the matrix unit's grains. */
const CUT_MULTIPLE = 8;

/** Rows of a narrow type are padded to this, so that they move in words and are computed in vectors. */
export function rowMultiple(dtype: DType): number {
  return bytesOf(dtype) < 4 ? 4 : 1;
}

/** Cuts respect the grain and the rows of each order. */
export function cutRules(shape: Shape, ...orders: Order[]): number[] {
  const rules = shape.map(() => 1);
  for (const order of orders) {
    const inner = innerAxis(order, shape);
    if (inner === undefined) continue;
    const multiple = order.grain?.axis === inner ? order.grain.size : CUT_MULTIPLE;
    rules[inner] = Math.max(rules[inner], isShort(shape[inner], multiple) ? shape[inner] : multiple);
  }
  return rules;
}

interface TileUse {
  /** It stays from load to close, so it takes its turn round the chip even if it is large. */
  readonly persistent?: boolean;
  /** It lives only within a relayout, so it takes no turn. */
  readonly passing?: boolean;
}

/** One block of `extents` on each of the site's tiles, with rows of whole words. */
export function layoutOf(
  mapper: Mapper,
  { dtype, shape }: TensorType,
  extents: Shape,
  order: Order,
  use: TileUse = {},
  multiple = rowMultiple(dtype),
): Layout {
  const geometry = geometryOf(shape, extents, order, paddedRows(extents, order, multiple));
  const parts = partsOf(geometry);
  const { firstTile, tileCount } = mapper.site;
  // Scalars meet on one tile, so that arithmetic on them needs no exchange.
  const tiles =
    product(shape) === 1
      ? mapper.column(1, firstTile + tileCount - 1)
      : use.passing
        ? mapper.column(product(parts), firstTile)
        : mapper.tiles(product(parts), use.persistent);
  return layoutOn(geometry, partStridesOf(parts, order.axes), tiles);
}

/** Blocks are too large if they are this many times an even share, and have this many elements. */
const CROWDED = { share: 4, elements: 4096 };

export function isCrowded(mapper: Mapper, { blockSize, shape }: Layout): boolean {
  return blockSize > Math.max(CROWDED.elements, (CROWDED.share * product(shape)) / mapper.site.tileCount);
}

export interface SpreadOptions extends TileUse {
  readonly order?: Order;
  /** The extents of the blocks that it will be copied to or from. */
  readonly near?: Shape;
  /** The layout that it will be multicast into. Every tile there pays in code for each piece that it gathers. */
  readonly feeds?: Pick<Layout, "extents" | "order">;
  readonly rules?: CutRules;
}

/** A tensor with this even share of a tile pays for the bytes of its blocks at the price of code, and others in proportion. */
const EVENED_BYTES = 1024;

/** Spreads a tensor evenly, in blocks that copy in few runs. */
export function spreadLayout(mapper: Mapper, type: TensorType, options: SpreadOptions = {}): Layout {
  const { shape } = type;
  const order = fittedTo(options.order ?? rowMajor(shape.length), shape);
  const { near = shape, rules = cutRules(shape, order) } = options;
  const feeds = options.feeds && { extents: options.feeds.extents, order: options.feeds.order };
  const runCycles = runCyclesAt(mapper.limits.cyclesPerCodeByte);
  const { tileCount } = mapper.site;
  const least = LEAST_BLOCK_BYTES / bytesOf(type.dtype);
  const { grain } = order;
  const instructionsToGather = (cut: Shape): number =>
    feeds
      ? (1 + runsInto(cut, feeds.extents, feeds.order)) *
        product(feeds.extents.map((extent, axis) => Math.max(1, extent / cut[axis])))
      : 0;
  // A block that stays is as costly as code. Small ones even each other out as they take their turns round the chip.
  const rent =
    options.persistent && feeds
      ? (mapper.limits.cyclesPerCodeByte * bytesOf(type.dtype) * sizeBytes(type)) / tileCount / EVENED_BYTES
      : 0;
  const price = (cut: Shape, blocks: number, best = Infinity): number => {
    const room = grain
      ? (product(cut) / cut[grain.axis]) * roundUp(cut[grain.axis], grain.size)
      : product(cut);
    if (room >= best) return Infinity;
    const instructions = Math.max(runsInto(cut, near, order), 1) + instructionsToGather(cut);
    // The last term breaks ties towards less padding and fewer blocks.
    return (
      Math.max(room, least) +
      rent * room +
      runCycles * instructions +
      (blocks * (room + least)) / tileCount / 16
    );
  };
  const question = [shape, order, near, rules, least, tileCount, feeds, runCycles, rent];
  const extents = mapper.memo.get("spread", question, () => cheapestCut(shape, rules, tileCount, price));
  return layoutOf(mapper, type, extents, order, options);
}

/** Where to keep a tensor that is needed in `operand`: there, or else spread out in the same order. */
export function storageLayout(mapper: Mapper, type: TensorType, operand: Layout): Layout {
  const blockBytes = operand.blockSize * bytesOf(type.dtype);
  if (!operand.partOf && !operand.halos && isCompact(sizeBytes(type), operand.tiles.length, blockBytes))
    return operand;
  return spreadLayout(mapper, type, {
    order: operand.order,
    near: operand.extents,
    feeds: operand,
    persistent: true,
  });
}
