// Searches the ways to cut a shape into at most so many equal blocks.
import { ceilDiv, product, roundUp, type Shape } from "../../ir/base/shape.js";
import type { Order } from "./order.js";

/** A smaller block costs more in exchange code and vertex state than it saves. PopLibs' figure for weights. */
export const LEAST_BLOCK_BYTES = 256;

/** Whether blocks have little enough padding for a tensor of `bytes` to stay in them for good. */
export function isCompact(bytes: number, blocks: number, blockBytes: number): boolean {
  return blocks * blockBytes <= 1.25 * bytes + 2 * blocks * LEAST_BLOCK_BYTES;
}

/**
 * The extents worth trying for one axis, largest first: for each number of parts, the least
 * multiple that needs no more. `ratio` thins them out, each being at least that much below the last.
 */
export function extentsOf(size: number, multiple: number, maxParts: number, ratio = 1): number[] {
  const extents = [size];
  for (let parts = 2; parts <= maxParts; parts++) {
    const extent = roundUp(ceilDiv(size, parts), multiple);
    const last = extents[extents.length - 1];
    if (extent < last && (extent * ratio <= last || size % extent === 0)) extents.push(extent);
    if (extent <= multiple) break;
  }
  return extents;
}

/** More cuts than this are thinned out, so that high ranks compile as quickly as low ones. */
const SEARCH_LIMIT = 8_000;

/** For each axis: its extents are multiples of a number, or come from a list that descends. */
export type CutRules = readonly (number | readonly number[])[];

/**
 * The extents of least cost. Of equals, the first found wins: the one that cuts early axes least.
 * `cost` may give up, with Infinity, once it knows that it cannot be below `least`.
 */
export function cheapestCut(
  shape: Shape,
  rules: CutRules,
  maxBlocks: number,
  cost: (extents: Shape, blocks: number, least: number) => number,
): number[] {
  let best = [...shape];
  let least = Infinity;
  forEachCut(shape, rules, maxBlocks, (extents, blocks) => {
    const price = cost(extents, blocks, least);
    if (price >= least) return;
    best = extents.slice();
    least = price;
  });
  return best;
}

/** `see` must not keep the extents that it is given. */
export function forEachCut(
  shape: Shape,
  rules: CutRules,
  maxBlocks: number,
  see: (extents: Shape, blocks: number) => void,
): void {
  const longest = shape.indexOf(Math.max(...shape));
  let choices: (readonly number[])[] = [];
  for (let ratio = 1; ratio < 4; ratio *= 1.2) {
    choices = rules.map((rule, axis) =>
      typeof rule === "number" ? extentsOf(shape[axis], rule, maxBlocks, axis === longest ? 1 : ratio) : rule,
    );
    const most = product(choices.map(({ length }) => length));
    if (most <= SEARCH_LIMIT || countCuts(shape, choices, maxBlocks) <= SEARCH_LIMIT) break;
  }
  visitCuts(shape, choices, maxBlocks, see, shape.slice(), 0, 1);
}

/** `extents` holds the choices for the axes before `axis`, which make `blocks` blocks. */
function visitCuts(
  shape: Shape,
  choices: readonly (readonly number[])[],
  maxBlocks: number,
  see: (extents: Shape, blocks: number) => void,
  extents: number[],
  axis: number,
  blocks: number,
): void {
  if (axis === shape.length) {
    see(extents, blocks);
    return;
  }
  const own = choices[axis];
  for (let i = 0; i < own.length; i++) {
    const total = blocks * ceilDiv(shape[axis], own[i]);
    if (total > maxBlocks) break;
    extents[axis] = own[i];
    visitCuts(shape, choices, maxBlocks, see, extents, axis + 1, total);
  }
}

function countCuts(shape: Shape, choices: readonly (readonly number[])[], maxBlocks: number): number {
  // Cuts that leave the same number of blocks to the later axes count together.
  let ways = new Map([[maxBlocks, 1]]);
  for (const [axis, extents] of choices.entries()) {
    const next = new Map<number, number>();
    for (const [left, count] of ways) {
      for (const extent of extents) {
        const rest = Math.floor(left / ceilDiv(shape[axis], extent));
        if (rest === 0) break;
        next.set(rest, (next.get(rest) ?? 0) + count);
      }
    }
    ways = next;
  }
  return [...ways.values()].reduce((a, b) => a + b, 0);
}

/** About how many contiguous runs fill a block of `extents` from blocks of `source`, when both lie in `order`. */
export function runsInto(extents: Shape, source: Shape, { axes, grain }: Order): number {
  let runs = 1;
  // A block that has only part of a grain takes each row of it by itself.
  let joined = !grain || extents[grain.axis] >= source[grain.axis] || extents[grain.axis] % grain.size === 0;
  for (let i = axes.length - 1; i >= 0; i--) {
    const axis = axes[i];
    const unit = axis === grain?.axis ? grain.size : 1;
    const own = extents[axis];
    const theirs = source[axis];
    if (!joined) runs *= ceilDiv(own, unit);
    else if (own !== theirs) {
      const nested = own % theirs === 0 || theirs % own === 0;
      runs *= nested ? ceilDiv(own, theirs) : 1 + (own - unit) / theirs;
      joined = false;
    }
  }
  return runs;
}
