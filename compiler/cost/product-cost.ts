// What one plan for a product would cost, before its operands have layouts.
import { bytesOf } from "../../ir/base/dtype.js";
import { product } from "../../ir/base/shape.js";
import { panelOf, type Target, WORKERS } from "../../ir/program/target.js";
import { isCompact } from "../layout/cuts.js";
import { type Problem, type Role, sizeOf, type TensorIndex } from "../layout/product.js";
import type { Cut } from "../layout/product-cuts.js";
import { copyRate, fillRate, multiplyAddRate, sumRate } from "./element-cost.js";
import { exchangeCycles, transferredCycles } from "./exchange-cost.js";
import { LAUNCH_CYCLES, matmulCycles } from "./vertex-cost.js";

export interface Plan {
  readonly cuts: Readonly<Record<Role, Cut>>;
  /** The right operand is streamed as rows, and the left loaded as panels. */
  readonly swapped: boolean;
  /** The role whose neighbouring parts lie on neighbouring tiles, which then share a stream of the other operand. */
  readonly paired: "m" | "n";
  /** The tensor whose own blocks it works on, so that this one never leaves its tiles. */
  readonly stays?: TensorIndex;
  readonly cycles: number;
  /** The part of those that comes after the matrix unit: summing, converting or packing its results. */
  readonly finishCycles: number;
  readonly temporaryBytes: number;
}

/**
 * About what the vector unit would take. Infinity unless one side is a vector or there is nothing to
 * sum: only then does the matrix unit idle enough to lose.
 */
export function vectorCycles(problem: Problem, target: Target): number {
  const { roles, tiles, input, operands } = problem;
  const taps = product(roles.m.axes.map((axis) => axis.taps?.size ?? 1));
  const [m, k, n] = [sizeOf(problem, "m"), sizeOf(problem, "k") * taps, sizeOf(problem, "n")];
  if (Math.min(m, k, n) > 1) return Infinity;
  const results = sizeOf(problem, "batch", "m", "n");
  const phase = exchangeCycles(target, 0);
  const share = Math.max(32, (results * k) / tiles);
  const larger = operands[m >= n ? 0 : 1];
  const moved = larger.unplaced || k === 1 ? 0 : transferredCycles(share * bytesOf(input));
  // Each worker takes whole vectors of results, so with few results on a tile some have nothing to do.
  const idling = k === 1 ? 1 : Math.max(1, (WORKERS * 8) / bytesOf(input) / Math.max(6, results / tiles));
  const summing = results < tiles * 8 && k > share ? phase + LAUNCH_CYCLES : 0;
  return phase + moved + 1.5 * LAUNCH_CYCLES + share * multiplyAddRate(target, input) * idling + summing;
}

export type Pricer = (batch: Cut, m: Cut, k: Cut, n: Cut, swapped: boolean, stays?: TensorIndex) => Plan;

export function pricerFor(problem: Problem, target: Target): Pricer {
  const { input, partials, tiles, roles } = problem;
  const taps = product(roles.m.axes.map((axis) => axis.taps?.size ?? 1));
  const slides = roles.m.axes.some((axis) => axis.taps);
  const [inBytes, outBytes] = [bytesOf(input), bytesOf(partials)];
  const results = sizeOf(problem, "batch", "m", "n");
  const [wholeLeft, wholeRight] = [
    sizeOf(problem, "batch", "m", "k") * inBytes,
    sizeOf(problem, "batch", "k", "n") * taps * inBytes,
  ];
  const phase = exchangeCycles(target, 0);
  const pairs = target.generation === "mk2" && tiles % 2 === 0;
  const [left, right] = problem.operands;
  const grain = panelOf(target, input, partials).k;
  const fillPerByte = fillRate(target, input) / inBytes;
  const filling = (bytes: number): number => bytes && LAUNCH_CYCLES + bytes * fillPerByte;
  const [converting, packing] = [copyRate(target, partials, input), copyRate(target, input, input, false)];
  const sumRates: number[] = [];
  return (batch, m, k, n, swapped, stays) => {
    const leftBytes = batch.size * k.size * m.held * inBytes;
    const rightBytes = batch.size * k.size * taps * n.size * inBytes;
    const elements = batch.size * m.size * n.size;
    const blocks = batch.parts * m.parts * k.parts * n.parts;
    const leftMoves =
      stays !== 0 && (!left.unplaced || n.parts > 1 || slides || !isCompact(wholeLeft, blocks, leftBytes));
    const rightMoves =
      stays !== 1 && (!right.unplaced || m.parts > 1 || !isCompact(wholeRight, blocks, rightBytes));
    const leftIn = leftMoves ? leftBytes : 0;
    const rightIn = rightMoves ? rightBytes : 0;
    // Blocks that exist already need not lie in the pairs that would share a stream.
    const paired = pairs && stays === undefined;
    const savedByN = paired && n.parts % 2 === 0 ? leftIn / 2 : 0;
    const savedByM = paired && m.parts % 2 === 0 ? rightIn / 2 : 0;
    const received = leftIn + rightIn - Math.max(savedByM, savedByN);
    const sent = (leftMoves ? left.blockBytes : 0) + (rightMoves ? right.blockBytes : 0);
    const rows = swapped ? n.size : m.size;
    const columns = swapped ? m.size : n.size;
    let cycles = matmulCycles(target, input, partials, batch.size, rows, (k.size / grain) * taps, columns);
    if (received) cycles += phase + transferredCycles(Math.max(received, sent));
    cycles += filling(left.holes || k.padded ? leftIn : 0) + filling(right.holes || k.padded ? rightIn : 0);
    let summed = 0;
    let finishCycles = 0;
    if (k.parts > 1) {
      // Blocks of the sum are whole vectors, and never cut quite evenly.
      const own = Math.max(8, (1.05 * results) / tiles);
      const sent = (results * k.parts) / blocks;
      summed = k.parts * own;
      sumRates[k.parts] ??= sumRate(target, partials, input, k.parts);
      // Results that are mostly padding are packed before they are sent.
      if (elements > 4 * sent) finishCycles += LAUNCH_CYCLES + sent;
      finishCycles += phase + transferredCycles(Math.max(summed, sent) * outBytes);
      finishCycles += LAUNCH_CYCLES + own * sumRates[k.parts];
    } else {
      if (partials !== input) finishCycles += LAUNCH_CYCLES + elements * converting;
      // Whatever comes next has to pack results that are much padded, or to work on the padding.
      if (elements * blocks > 1.25 * results + 1024)
        finishCycles += LAUNCH_CYCLES + (packing * results) / blocks;
    }
    cycles += finishCycles;
    if (problem.blocks?.[2] && stays !== 2 && k.parts === 1)
      cycles += phase + transferredCycles(elements * outBytes);
    const temporaryBytes = elements * outBytes + Math.max(leftIn + rightIn, summed * outBytes);
    return {
      cuts: { batch, m, k, n },
      swapped,
      paired: savedByM > savedByN ? "m" : "n",
      stays,
      cycles,
      finishCycles,
      temporaryBytes,
    };
  };
}
