// What a cut of a nest's space would cost, before it has a layout or a vertex.
import { bytesOf, type DType } from "../../ir/base/dtype.js";
import { ceilDiv, product, roundUp, type Shape } from "../../ir/base/shape.js";
import { type Target, WORKERS } from "../../ir/program/target.js";
import { VECTOR_BYTES } from "../../ir/vertex/kinds/bound.js";
import { LEAST_BLOCK_BYTES, runsInto } from "../layout/cuts.js";
import { innerAxis, type Order, renameOrder } from "../layout/order.js";
import { reachOf, type Use } from "../layout/uses.js";
import { copyRate, fillRate } from "./element-cost.js";
import { exchangeCycles, transferredCycles } from "./exchange-cost.js";
import { LAUNCH_CYCLES } from "./vertex-cost.js";

const DIVISORS_OF_WORKERS = [1, 2, 3, WORKERS];

export interface NestOperand {
  readonly uses: readonly (readonly Use[])[];
  readonly bytes: number;
  /** The blocks that it lies in. Absent for one that is not on the tiles yet, and can be put where it is needed. */
  readonly source?: { readonly extents: Shape; readonly order: Order };
}

export interface NestProblem {
  readonly shape: Shape;
  readonly reduced: readonly number[];
  /** The narrowest of the results. */
  readonly dtype: DType;
  readonly operands: readonly NestOperand[];
  readonly order: Order;
  /** Cycles for each point of the space. */
  readonly pointCycles: number;
  readonly tiles: number;
  /** What the code of one more run in an exchange is worth. */
  readonly runCycles: number;
}

/** How many results a worker takes at once: a vector of them, unless its vectors run along the terms. */
export function resultLanes({
  shape,
  reduced,
  operands,
  order,
}: Pick<NestProblem, "shape" | "reduced" | "operands" | "order">): number {
  const narrowest = Math.min(4, ...operands.map(({ bytes }) => bytes));
  return reduced.includes(innerAxis(order, shape) ?? -1) ? 1 : VECTOR_BYTES / Math.max(2, narrowest);
}

/**
 * Workers share out vectors of results, so a block with few of them leaves some idle. It may then pay to cut the
 * terms into `shares` too. Combining those takes a vertex more, unless the reduction is `staged` anyway.
 */
export function termSharing(
  results: number,
  terms: number,
  lanes: number,
  pointCycles: number,
  staged: boolean,
): { shares: number; cycles: number } {
  let best = { shares: 1, cycles: Infinity };
  for (const shares of DIVISORS_OF_WORKERS) {
    const points = roundUp(ceilDiv(results, lanes) * shares, WORKERS) * lanes * ceilDiv(terms, shares);
    const combining = shares === 1 ? 0 : (staged ? 1 : 2) * LAUNCH_CYCLES + 2 * shares * results;
    const cycles = points * pointCycles + combining;
    if (cycles < best.cycles) best = { shares, cycles };
  }
  return best;
}

/** The axis of the space along which an operand's neighbours lie, or will once it is placed. */
function innerAxisOf({ uses, source }: NestOperand, shape: Shape, order: Order): number | undefined {
  const spanned = uses.map((each) => (each.length ? shape[each[0].axis] : 1));
  const own =
    source?.order ??
    renameOrder(
      order,
      uses.map((each) => each[0]?.axis),
    );
  return uses[innerAxis(own, spanned) ?? -1]?.[0].axis;
}

/** Cycles over blocks of `extents`, with the stages that a cut of the reduced axes leaves to do. `resident` operands need not move. */
export function nestPricer(
  problem: NestProblem,
  target: Target,
  resident = false,
): (extents: Shape, blocks: number, least?: number) => number {
  const { shape, reduced, dtype, operands, order, pointCycles, tiles, runCycles } = problem;
  const lanes = resultLanes(problem);
  const phase = exchangeCycles(target, 0);
  const leastElements = LEAST_BLOCK_BYTES / bytesOf(dtype);
  // Blocks of cheap work stay large enough to be worth their code. Costly work is cut finer.
  const leastCycles = leastElements * Math.min(pointCycles, 4 * copyRate(target, "f32", "f32"));
  const round = (WORKERS * VECTOR_BYTES) / bytesOf(dtype);
  const fillPerByte = fillRate(target, "f32") / bytesOf("f32");
  const innerAxes = operands.map((operand) => innerAxisOf(operand, shape, order));
  const row = innerAxis(order, shape) ?? 0;
  const spanned = operands.map(({ uses }) => product(uses.flat().map(({ axis }) => shape[axis])));
  const goesByRows = spanned.some((count) => count > 1 && count < product(shape));
  const mapping = (extents: Shape, elements: number): number => {
    const cycles = Math.max(elements, round) * pointCycles;
    if (!goesByRows || elements === extents[row]) return cycles;
    // Beside a broadcast, rows are a loop of their own, and odd ones of floats are not aligned for vectors.
    return LAUNCH_CYCLES / 2 + (bytesOf(dtype) === 4 && extents[row] % 2 ? 2 : 1) * cycles;
  };
  const reaches = operands.map(({ uses }) => uses.map(() => 1));
  return (extents, blocks, least = Infinity) => {
    const elements = product(extents);
    let terms = 1;
    let partials = 1;
    for (let i = 0; i < reduced.length; i++) {
      const axis = reduced[i];
      terms *= extents[axis];
      partials *= ceilDiv(shape[axis], extents[axis]);
    }
    if (partials > 1 && terms === 1) return Infinity;
    const results = elements / terms;
    const work =
      terms > 1
        ? termSharing(results, terms, lanes, pointCycles, partials > 1).cycles
        : mapping(extents, elements);
    const busy = Math.max(work, leastCycles);
    const later = partials === 1 ? 0 : phase + 2 * (LAUNCH_CYCLES + Math.max(results, runCycles * partials));
    if (busy + later > least) return Infinity;
    let moved = 0;
    for (let i = 0; i < operands.length && !resident; i++) {
      const { uses, bytes, source } = operands[i];
      let reach = 1;
      let distinct = 1;
      for (let axis = 0; axis < uses.length; axis++) {
        reaches[i][axis] = reachOf(uses[axis], extents);
        reach *= reaches[i][axis];
        for (const use of uses[axis]) distinct *= ceilDiv(shape[use.axis], extents[use.axis]);
      }
      if (source || distinct < blocks) moved += transferredCycles(reach * bytes);
      // Rows that are not whole words are widened to travel, and narrowed again.
      const inner = innerAxes[i];
      const isOdd = inner !== undefined && extents[inner] < shape[inner] && (extents[inner] * bytes) % 4 > 0;
      if (isOdd && (source || distinct < blocks)) moved += 2 * (LAUNCH_CYCLES + reach);
      // A last block that lacks whole grains is set to zero first.
      if (source?.order.grain && inner !== undefined && shape[inner] % extents[inner] > 0)
        moved += LAUNCH_CYCLES + reach * bytes * fillPerByte;
      if (source) moved += runCycles * runsInto(reaches[i], source.extents, source.order);
    }
    // Ties go to results that will move in few runs, to less padding and to fewer blocks.
    const tieBreak =
      (terms > 1 ? 0 : runCycles * runsInto(extents, shape, order)) +
      (blocks * (elements + leastElements)) / tiles / 16;
    return (moved && phase + moved) + busy + later + tieBreak;
  };
}
