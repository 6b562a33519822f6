// Searches the parallel splits of a product with the cost model.

import { bytesOf } from "../../base/dtype.js";
import { badInput } from "../../base/errors.js";
import { product } from "../../base/shape.js";
import { exchangeCycles } from "../../estimate/exchange-cost.js";
import { LAUNCH_CYCLES, matmulCycles } from "../../estimate/vertex-cost.js";
import { panelOf, type Target } from "../../program/target.js";
import { isCompact } from "../layout/cuts.js";
import { type Cut, cutsOf, mostParts, worthwhile } from "./cuts.js";
import { type Problem, ROLES, type Role, sizeOf } from "./problem.js";

export interface Plan {
  readonly cuts: Readonly<Record<Role, Cut>>;
  /** The right operand is streamed as rows, and the left loaded as panels. */
  readonly swapped: boolean;
  /** The role whose neighbouring parts lie on neighbouring tiles, which then share a stream of the other operand. */
  readonly paired: "m" | "n";
  readonly cycles: number;
  readonly temporaryBytes: number;
}

// What the small vertices around the product cost, as the estimate would find.

const FILL_CYCLES_PER_BYTE = 1 / 8;
/** One sum of two halves needs no widening. */
const SUM_CYCLES = {
  f32: { term: 0.5, result: 3 },
  f16: { term: 1, result: 2 },
  pair: { term: 0.15, result: 0 },
} as const;
const CAST_CYCLES_PER_ELEMENT = 0.75;
const TRANSPOSE_CYCLES_PER_ELEMENT = 4;
/** Of plans this close, the one on fewer tiles wins: it needs less code and vertex state. */
const WHOLE_CHIP_SURCHARGE = 0.02;

/** A multiply and an add for each element, and in f16 the conversions around them. */
const VECTOR_CYCLES_PER_MAC = { f32: 1.1, f16: 2.1 } as const;

function filling(bytes: number): number {
  return bytes && LAUNCH_CYCLES + bytes * FILL_CYCLES_PER_BYTE;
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
  const moved = larger.free || k === 1 ? 0 : (share * bytesOf(input)) / 4;
  const summing = results < tiles * 8 && k > share ? phase + LAUNCH_CYCLES : 0;
  return phase + moved + 1.5 * LAUNCH_CYCLES + share * VECTOR_CYCLES_PER_MAC[input] + summing;
}

function grainsOf(problem: Problem, target: Target, swapped: boolean): Record<Role, number> {
  const { k, n } = panelOf(target, problem.input, problem.partials);
  return { batch: 1, k, m: swapped ? n : 1, n: swapped ? 1 : n };
}

/** Undefined if the user's split cannot be had with these grains. */
function choices(problem: Problem, grains: Record<Role, number>): Cut[][] | undefined {
  const lists = ROLES.map((role) => {
    const cuts = cutsOf(problem.roles[role], grains[role], problem.tiles);
    const wanted = problem.split?.[role];
    if (wanted === undefined) return worthwhile(cuts);
    // Blocks are equal, so not every count comes out exactly; then the nearest below it serves.
    return wanted > mostParts(problem.roles[role], grains[role])
      ? []
      : cuts.filter(({ parts }) => parts <= wanted).slice(-1);
  });
  return lists.every((list) => list.length) ? lists : undefined;
}

function impossible(problem: Problem, target: Target, name: string): Error {
  const { split = {}, tiles } = problem;
  const asked = ROLES.filter((role) => split[role] !== undefined);
  const total = product(asked.map((role) => split[role] as number));
  const start = `${name}: the split { ${asked.map((role) => `${role}: ${split[role]}`).join(", ")} } is impossible`;
  if (total > tiles)
    return badInput(`${start}: it needs ${total} tiles, and there are ${tiles}. Use fewer parts`);
  const grains = grainsOf(problem, target, false);
  const role = asked.find(
    (each) => (split[each] as number) > mostParts(problem.roles[each], grains[each]),
  ) as Role;
  const size = product(problem.roles[role].axes.map((axis) => axis.size));
  const why = grains[role] > 1 ? `, and the matrix unit takes it ${grains[role]} at a time` : "";
  return badInput(
    `${start}: ${role} has size ${size}${why}, so it has at most ${mostParts(problem.roles[role], grains[role])} parts`,
  );
}

/** The fastest plan within the budget or, if there is none, the one with the least temporaries. */
export function planProduct(problem: Problem, target: Target, name: string): Plan {
  const { input, partials, tiles, budget, roles } = problem;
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
  const roomForResults = target.tileBytes - target.interleavedStart;
  const [left, right] = problem.operands;
  let best: Plan | undefined;
  let bestPrice = Infinity;
  let leanest: Plan | undefined;

  const consider = (batch: Cut, m: Cut, k: Cut, n: Cut, swapped: boolean, grain: number): void => {
    const leftBytes = batch.size * k.size * m.held * inBytes;
    const rightBytes = batch.size * k.size * taps * n.size * inBytes;
    const elements = batch.size * m.size * n.size;
    const blocks = batch.parts * m.parts * k.parts * n.parts;
    const leftMoves = !left.free || n.parts > 1 || slides || !isCompact(wholeLeft, blocks, leftBytes);
    const rightMoves = !right.free || m.parts > 1 || !isCompact(wholeRight, blocks, rightBytes);
    const [leftIn, rightIn] = [leftMoves ? leftBytes : 0, rightMoves ? rightBytes : 0];
    const savedByN = pairs && n.parts % 2 === 0 ? leftIn / 2 : 0;
    const savedByM = pairs && m.parts % 2 === 0 ? rightIn / 2 : 0;
    const received = leftIn + rightIn - Math.max(savedByM, savedByN);
    const sent = (leftMoves ? left.blockBytes : 0) + (rightMoves ? right.blockBytes : 0);
    const [rows, columns] = swapped ? [n.size, m.size] : [m.size, n.size];
    let cycles = matmulCycles(target, input, partials, batch.size, rows, (k.size / grain) * taps, columns);
    if (received) cycles += phase + Math.max(received, sent) / 4;
    cycles += filling(left.holes || k.padded ? leftIn : 0) + filling(right.holes || k.padded ? rightIn : 0);
    let summed = 0;
    if (k.parts > 1) {
      summed = k.parts * Math.max(8, (1.05 * results) / tiles);
      const { term, result } =
        SUM_CYCLES[input === "f16" && partials === "f16" && k.parts === 2 ? "pair" : partials];
      const sent = (results * k.parts) / blocks;
      // Results that are mostly padding are packed before they are sent.
      if (elements > 4 * sent) cycles += LAUNCH_CYCLES + sent;
      cycles += phase + (Math.max(summed, sent) * outBytes) / 4;
      cycles += LAUNCH_CYCLES + summed * (term + (k.parts > 15 ? result : 0.5) / k.parts);
    } else if (partials !== input) cycles += LAUNCH_CYCLES + elements * CAST_CYCLES_PER_ELEMENT;
    if (problem.inner === (swapped ? "n" : "m"))
      cycles += phase + LAUNCH_CYCLES + (TRANSPOSE_CYCLES_PER_ELEMENT * results) / Math.min(tiles, blocks);
    const temporaryBytes = elements * outBytes + Math.max(leftIn + rightIn, summed * outBytes);
    const fits = temporaryBytes <= budget && elements * outBytes <= roomForResults;
    const price = cycles * (1 + (WHOLE_CHIP_SURCHARGE * blocks) / tiles);
    if (fits ? price >= bestPrice : best || (leanest && temporaryBytes >= leanest.temporaryBytes)) return;
    const plan: Plan = {
      cuts: { batch, m, k, n },
      swapped,
      paired: savedByM > savedByN ? "m" : "n",
      cycles,
      temporaryBytes,
    };
    if (fits) [best, bestPrice] = [plan, price];
    else leanest = plan;
  };

  const total = product(ROLES.map((role) => problem.split?.[role] ?? 1));
  for (const swapped of total > tiles ? [] : slides ? [false] : [false, true]) {
    const grains = grainsOf(problem, target, swapped);
    const [batches, ms, ks, ns] = choices(problem, grains) ?? [[], [], [], []];
    for (const batch of batches) {
      for (const k of ks) {
        for (const n of ns) {
          const room = tiles / (batch.parts * k.parts * n.parts);
          if (room < 1) break;
          for (let i = 0; i < ms.length && ms[i].parts <= room; i++)
            consider(batch, ms[i], k, n, swapped, grains.k);
        }
      }
    }
  }
  const plan = best ?? leanest;
  if (!plan) throw impossible(problem, target, name);
  return plan;
}
