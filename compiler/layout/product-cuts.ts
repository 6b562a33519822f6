// The ways worth trying to cut the axes of one role.
import { ceilDiv, product, roundUp, type Shape } from "../../ir/base/shape.js";
import { forEachCut } from "./cuts.js";
import { type Axes, streamOf } from "./product.js";

export interface Cut {
  readonly extents: Shape;
  readonly parts: number;
  /** Indices that a block computes, padding and borders included. */
  readonly size: number;
  /** Indices that a block of the operand holds, halos included. */
  readonly held: number;
  /** How many separate stretches those make in the whole tensor. */
  readonly runs: number;
  readonly padded: boolean;
}

/** Exchange code grows with runs, so a run counts as this many more indices. */
const RUN_WEIGHT = 0.75;

function score({ size, held, runs }: Cut): number {
  return size + held / 4 + RUN_WEIGHT * runs;
}

/** The most parts that the axes can be cut into. */
export function mostParts({ axes, grained }: Axes, grain: number): number {
  return product(axes.map(({ size }, i) => (i === grained ? ceilDiv(size, grain) : size)));
}

/** With a grain of 1, no axis has one. */
export function cutOf(role: Axes, grain: number, extents: Shape): Cut {
  const { axes, grained } = role;
  const room = extents.map((extent, i) => (i === grained ? roundUp(extent, grain) : extent));
  const stream = streamOf(role, room);
  let parts = 1;
  let held = 1;
  let whole = 1;
  let runs = 1;
  /** The runs that there would be if the next axis were the last that is cut. */
  let rows = 1;
  for (let i = 0; i < axes.length; i++) {
    const { size } = axes[i];
    const { phases, width, reach } = stream.windows[i];
    parts *= ceilDiv(size, extents[i]);
    held *= phases * width;
    whole *= size;
    if (grain === 1 && extents[i] < size) runs = rows;
    rows *= reach;
  }
  const padded = product(room) * parts > whole;
  return { extents: extents.slice(), parts, size: stream.rows, held, runs, padded };
}

/** The best cut for each number of parts, fewest first. */
export function cutsOf(role: Axes, grain: number, tiles: number): Cut[] {
  const shape = role.axes.map(({ size }) => size);
  const best = new Map<number, Cut>();
  forEachCut(
    shape,
    shape.map((_, i) => (i === role.grained ? grain : 1)),
    tiles,
    (extents, parts) => {
      const cut = cutOf(role, grain, extents);
      const rival = best.get(parts);
      if (!rival || score(cut) < score(rival)) best.set(parts, cut);
    },
  );
  return [...best.values()].sort((a, b) => a.parts - b.parts);
}

/** Drops the cuts that take more tiles than a better one. An even cut has only even rivals, since pairs of tiles share streams. */
export function worthwhile(cuts: readonly Cut[]): Cut[] {
  let [least, leastEven] = [Infinity, Infinity];
  return cuts.filter((cut) => {
    const even = cut.parts % 2 === 0;
    const kept = score(cut) < (even ? leastEven : least);
    least = Math.min(least, score(cut));
    if (even) leastEven = Math.min(leastEven, score(cut));
    return kept;
  });
}
