// Searches the parallel splits of a product with the cost model.

import { bytesOf } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { product } from "../../../ir/base/shape.js";
import { panelOf, type Target } from "../../../ir/program/target.js";
import { type Plan, pricerFor } from "../../cost/product-cost.js";
import { peakMacs } from "../../cost/vertex-cost.js";
import {
  type Problem,
  ROLES,
  type Role,
  TENSORS,
  type TensorIndex,
  tapCountOf,
} from "../../layout/product.js";
import { type Cut, cutOf, cutsOf, mostParts, worthwhile } from "../../layout/product-cuts.js";

/** Of plans this close, the one on fewer tiles wins: it needs less code and vertex state. */
const WHOLE_CHIP_SURCHARGE = 0.02;

/** An eighth of what receiving it would take, so that a plan keeps larger copies only for a real gain. */
const CYCLES_PER_KEPT_BYTE = 1 / 32;

function grainsOf(problem: Problem, target: Target, swapped: boolean): Record<Role, number> {
  const { k, n } = panelOf(target, problem.input, problem.partials);
  return { batch: 1, k, m: swapped ? n : 1, n: swapped ? 1 : n };
}

/** The values that `swapped` can take. Windows slide only over the operand that is streamed. */
function sidesOf({ roles }: Problem): boolean[] {
  return roles.m.axes.some((axis) => axis.taps) ? [false] : [false, true];
}

/** Undefined if the user's split cannot be had with these grains. */
function choices(problem: Problem, grains: Record<Role, number>): Cut[][] | undefined {
  const lists = ROLES.map((role) => {
    const cuts = cutsOf(problem.roles[role], grains[role], problem.tiles);
    const wanted = problem.split?.[role];
    if (wanted === undefined) return worthwhile(cuts);
    // Blocks are equal, so not every count comes out exactly; then the nearest below it serves.
    return wanted > mostParts(problem.roles[role], grains[role]) && !problem.inherited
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

/** The plans that work on the blocks which one of the three tensors has already. */
export function plansInPlace(problem: Problem, target: Target): Plan[] {
  const price = pricerFor(problem, target);
  return TENSORS.flatMap((own, tensor) =>
    sidesOf(problem).flatMap((swapped) => {
      const extents = problem.blocks?.[tensor]?.slice();
      if (!extents) return [];
      const grains = grainsOf(problem, target, swapped);
      const [batch, m, k, n] = ROLES.map((role) => {
        const { axes } = problem.roles[role];
        return cutOf(
          problem.roles[role],
          grains[role],
          own.includes(role) ? extents.splice(0, axes.length) : axes.map(({ size }) => size),
        );
      });
      const aligned = Object.entries({ m, k, n }).every(([role, cut]) => {
        const { axes, grained } = problem.roles[role as Role];
        return (
          cut.extents[grained] === axes[grained].size || cut.extents[grained] % grains[role as Role] === 0
        );
      });
      // Padding along k must be zero, which only an exchange or a fresh load can promise.
      const usable =
        aligned && (tensor === 2 || !k.padded) && batch.parts * m.parts * k.parts * n.parts <= problem.tiles;
      return usable ? [price(batch, m, k, n, swapped, tensor as TensorIndex)] : [];
    }),
  );
}

export function withinBudget(
  { cuts, passes, temporaryBytes }: Plan,
  problem: Problem,
  target: Target,
): boolean {
  const results = (passes ? 2 : 1) * cuts.batch.size * cuts.m.size * cuts.n.size * bytesOf(problem.partials);
  return temporaryBytes <= problem.budget && results <= target.tileBytes - target.interleavedStart;
}

/** Cycles, with charges for code and for kept copies. */
export function priceOf(
  { cuts, cycles, codeBytes, keptBytes }: Plan,
  { tiles, cyclesPerCodeByte = 0 }: Problem,
): number {
  const blocks = cuts.batch.parts * cuts.m.parts * cuts.k.parts * cuts.n.parts;
  const charges = codeBytes * cyclesPerCodeByte + (keptBytes[0] + keptBytes[1]) * CYCLES_PER_KEPT_BYTE;
  return cycles * (1 + (WHOLE_CHIP_SURCHARGE * blocks) / tiles) + charges;
}

/** Plans of one kind leave their results alike, so only the fastest of each kind is a candidate. */
function kindOf(m: Cut, k: Cut, n: Cut, swapped: boolean, inPlace = false): number {
  const columns = swapped ? m : n;
  return Number(swapped) + 2 * (inPlace ? 0 : k.parts > 1 ? 1 : columns.parts > 1 ? 2 : 3);
}

/** The fastest plan of each kind within the budget, fastest first. If there is none, the one with the least temporaries. */
export function planProduct(problem: Problem, target: Target, name: string): Plan[] {
  const { tiles, split } = problem;
  const price = pricerFor(problem, target);
  const best: { plan: Plan; cycles: number }[] = [];
  let leanest: Plan | undefined;
  const consider = (plan: Plan): void => {
    const cycles = priceOf(plan, problem);
    const kind = kindOf(plan.cuts.m, plan.cuts.k, plan.cuts.n, plan.swapped, plan.stays !== undefined);
    if (cycles >= best[kind]?.cycles) return;
    if (withinBudget(plan, problem, target)) best[kind] = { plan, cycles };
    else if (plan.temporaryBytes < (leanest?.temporaryBytes ?? Infinity)) leanest = plan;
  };
  if (!split) plansInPlace(problem, target).forEach(consider);
  const total = product(ROLES.map((role) => split?.[role] ?? 1));
  const sides = (total > tiles ? [] : sidesOf(problem)).flatMap((swapped) => {
    const lists = choices(problem, grainsOf(problem, target, swapped));
    const exact = ROLES.every(
      (role, i) => split?.[role] === undefined || lists?.[i][0].parts === split[role],
    );
    return lists ? [{ swapped, lists, exact }] : [];
  });
  const cyclesPerMac = tapCountOf(problem) / peakMacs(target, problem.input, problem.partials);
  // The streamed side has no grain, so swapping the operands may give a user's counts exactly.
  for (const { swapped, lists } of sides.filter(({ exact }) => exact || !sides.some((side) => side.exact))) {
    const [batches, ms, ks, ns] = lists;
    for (const batch of batches) {
      for (const k of ks) {
        for (const n of ns) {
          const room = tiles / (batch.parts * k.parts * n.parts);
          if (room < 1) break;
          const cyclesPerIndex = batch.size * k.size * n.size * cyclesPerMac;
          for (let i = 0; i < ms.length && ms[i].parts <= room; i++) {
            // Most cuts would lose even if the matrix unit ran at its peak and nothing else took time.
            const toBeat = best[kindOf(ms[i], k, n, swapped)]?.cycles ?? Infinity;
            if (ms[i].size * cyclesPerIndex < toBeat) consider(price(batch, ms[i], k, n, swapped));
          }
        }
      }
    }
  }
  if (!best.length && !leanest) throw impossible(problem, target, name);
  const plans = Object.values(best).sort((a, b) => a.cycles - b.cycles);
  return best.length ? plans.map(({ plan }) => plan) : [leanest as Plan];
}
