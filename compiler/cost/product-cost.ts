// What one plan for a product would cost, before its operands have layouts.
import { bytesOf } from "../../ir/base/dtype.js";
import { ceilDiv, roundUp } from "../../ir/base/shape.js";
import { panelOf, type Target, WORKERS } from "../../ir/program/target.js";
import { isCompact } from "../layout/cuts.js";
import {
  type Axes,
  type Problem,
  type Role,
  sizeOf,
  type TensorIndex,
  tapCountOf,
} from "../layout/product.js";
import type { Cut } from "../layout/product-cuts.js";
import { addRate, copyRate, fillRate, multiplyAddRate, sumRate } from "./element-cost.js";
import { exchangeCycles, transferredCycles } from "./exchange-cost.js";
import { LAUNCH_CYCLES, matmulCycles } from "./vertex-cost.js";

/** In each of `count` passes, a block has `extent` indices of one axis of k. */
export interface Passes {
  readonly axis: number;
  readonly extent: number;
  readonly count: number;
}

/** Passes are written out, so each has code of its own. */
const MOST_PASSES = 16;
/** Receiving a run is a change of sender and of address. A pass is also a launch and the state of two vertices. */
const CODE_BYTES = { run: 8, pass: 160 } as const;

/** At least `wanted` passes, along the axis that a block has most steps of. */
function passesOf(
  { axes, grained }: Axes,
  { extents }: Cut,
  grain: number,
  wanted: number,
): Passes | undefined {
  const unitOf = (axis: number): number => (axis === grained ? grain : 1);
  const steps = axes.map((_, axis) => ceilDiv(extents[axis], unitOf(axis)));
  const axis = steps.indexOf(Math.max(...steps));
  const each = Math.floor(steps[axis] / wanted);
  if (!(each >= 1) || steps[axis] > MOST_PASSES * each) return undefined;
  const count = ceilDiv(steps[axis], each);
  return { axis, extent: ceilDiv(steps[axis], count) * unitOf(axis), count };
}

export interface Plan {
  readonly cuts: Readonly<Record<Role, Cut>>;
  /** The right operand is streamed as rows, and the left loaded as panels. */
  readonly swapped: boolean;
  /** The role whose neighbouring parts lie on neighbouring tiles, which then share a stream of the other operand. */
  readonly paired: "m" | "n";
  /** The tensor whose own blocks it works on, so that this one never leaves its tiles. */
  readonly stays?: TensorIndex;
  /** For each operand: the bytes of the copy of its block that a tile keeps from load on, or 0 if it keeps none. */
  readonly keptBytes: readonly [left: number, right: number];
  /** Set if each tile takes its part of k a slice at a time, and adds up the slices' results. `cuts.k` is that of the whole. */
  readonly passes?: Passes;
  readonly cycles: number;
  /** Roughly, on a tile. */
  readonly codeBytes: number;
  /** The part of those that comes after the matrix unit: summing, converting or packing its results. */
  readonly finishCycles: number;
  readonly temporaryBytes: number;
}

/**
 * About what the vector unit would take. Infinity unless one side is a vector or there is nothing to
 * sum: only then does the matrix unit idle enough to lose.
 */
export function vectorCycles(problem: Problem, target: Target): number {
  const { tiles, input, operands } = problem;
  const taps = tapCountOf(problem);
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
  const taps = tapCountOf(problem);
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
  const turnedBytes = (left.turned ? wholeLeft : 0) + (right.turned ? wholeRight : 0);
  const grain = panelOf(target, input, partials).k;
  const fillPerByte = fillRate(target, input) / inBytes;
  // While code is cheap, the exchange writes an operand's holes along with the rest of its block.
  const filling = (bytes: number): number =>
    problem.cyclesPerCodeByte === undefined ? 0 : bytes && LAUNCH_CYCLES + bytes * fillPerByte;
  const [converting, packing] = [copyRate(target, partials, input), copyRate(target, input, input, false)];
  const adding = addRate(target, partials);
  const sumRates: number[] = [];
  return (batch, m, k, n, swapped, stays) => {
    const leftBytes = batch.size * k.size * m.held * inBytes;
    const rightBytes = batch.size * k.size * taps * n.size * inBytes;
    const elements = batch.size * m.size * n.size;
    const blocks = batch.parts * m.parts * k.parts * n.parts;
    const leftCopied =
      stays !== 0 && (!left.unplaced || n.parts > 1 || slides || !isCompact(wholeLeft, blocks, leftBytes));
    const rightCopied =
      stays !== 1 && (!right.unplaced || m.parts > 1 || !isCompact(wholeRight, blocks, rightBytes));
    const leftKept = leftCopied && leftBytes <= (left.mostKeptBytes ?? 0) ? leftBytes : 0;
    const rightKept = rightCopied && rightBytes <= (right.mostKeptBytes ?? 0) ? rightBytes : 0;
    const leftMoves = leftCopied && !leftKept;
    const rightMoves = rightCopied && !rightKept;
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
    const partialBytes = elements * outBytes;
    const spare = problem.budget - 2 * partialBytes;
    const operandBytes = leftIn + rightIn + (received && turnedBytes / blocks);
    const passes =
      leftMoves && rightMoves && !problem.split && partialBytes + operandBytes > problem.budget && spare > 0
        ? passesOf(roles.k, k, grain, Math.ceil(operandBytes / spare))
        : undefined;
    const count = passes?.count ?? 1;
    /** Of a block's k, in one pass. */
    const share = passes
      ? passes.extent / roundUp(k.extents[passes.axis], passes.axis === roles.k.grained ? grain : 1)
      : 1;
    const groups = Math.round((share * k.size) / grain);
    let cycles = matmulCycles(target, input, partials, batch.size, rows, groups * taps, columns);
    if (received) cycles += phase + transferredCycles(Math.max(share * received, sent));
    cycles += filling(left.holes || k.padded ? share * leftIn : 0);
    cycles += filling(right.holes || k.padded ? share * rightIn : 0);
    cycles = count * cycles + (count - 1) * (LAUNCH_CYCLES + elements * adding);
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
    if (swapped && problem.wantsColumns)
      finishCycles += phase + LAUNCH_CYCLES + (results / tiles) * (packing + transferredCycles(inBytes));
    cycles += finishCycles;
    if (problem.blocks?.[2] && stays !== 2 && k.parts === 1)
      cycles += phase + transferredCycles(elements * outBytes);
    const whileMultiplying = passes ? partialBytes + share * operandBytes : operandBytes;
    const temporaryBytes = partialBytes + Math.max(whileMultiplying, summed * outBytes);
    const runs =
      Math.max(leftIn / left.blockBytes, leftIn && m.runs * batch.size * groups * count) +
      rightIn / right.blockBytes +
      2 * (k.parts - 1);
    return {
      cuts: { batch, m, k, n },
      swapped,
      paired: savedByM > savedByN ? "m" : "n",
      stays,
      keptBytes: [leftKept, rightKept],
      passes,
      cycles,
      codeBytes: runs * CODE_BYTES.run + count * CODE_BYTES.pass,
      finishCycles,
      temporaryBytes,
    };
  };
}
