// Plans the three products of a trained matmul or convolution together: forward, the input's gradient and the weights'.
//
// With a small batch, moving the weights costs more than moving everything else. So one cut of them
// that suits all three, and lets them stay put, can beat the best plan for each alone. The backward
// products then find that cut by themselves, as the blocks that the weights lie in.
import { bytesOf } from "../../../ir/base/dtype.js";
import type { Target } from "../../../ir/program/target.js";
import { copyRate } from "../../cost/element-cost.js";
import type { Plan } from "../../cost/product-cost.js";
import { type OperandFacts, type Problem, type Role, sizeOf, tapCountOf } from "../../layout/product.js";
import { cutsOf, worthwhile } from "../../layout/product-cuts.js";
import { planProduct, plansInPlace, withinBudget } from "./planner.js";

/** Each axis of the weights is summed over in one product and loaded as panels in another. */
const GRAIN = 16;

/** An update reads a weight, its gradient and a moment or two, and writes them back: about this many copies' work. */
const COPIES_IN_AN_UPDATE = 4;

/** A forward plan that is this many times slower than the best alone is not made up for in the other two products. */
const MOST_SLOWDOWN = 1.5;

/** The two backward products of a layer. In that of the weights, a convolution's taps are one more axis of n. */
function gradientsOf(
  problem: Problem,
  samples: Role,
  outputs: Role,
  taps: number,
): [ofInput: Problem, ofWeights: Problem] {
  const { roles, tiles, input } = problem;
  const spread = (copies: number, ...which: Role[]): OperandFacts => ({
    unplaced: false,
    blockBytes: (copies * sizeOf(problem, "batch", ...which) * bytesOf(input)) / tiles,
    holes: false,
  });
  const shared = { ...problem, trained: undefined };
  const positions = taps > 1 ? { axes: [{ size: sizeOf(problem, samples) }], grained: 0 } : roles[samples];
  const inputs = { ...roles.k, axes: [...roles.k.axes, { size: taps }] };
  return [
    {
      ...shared,
      roles: { batch: roles.batch, m: roles[samples], k: roles[outputs], n: roles.k },
      operands: [spread(1, samples, outputs), spread(taps, outputs, "k")],
    },
    {
      ...shared,
      roles: { batch: roles.batch, m: roles[outputs], k: positions, n: inputs },
      operands: [spread(1, outputs, samples), spread(taps, samples, "k")],
    },
  ];
}

/** The forward plans for a shared cut, if keeping the weights in place beats planning apart, which for this product gives `alone`. */
export function planSharedCut(
  problem: Problem,
  alone: Plan,
  target: Target,
  name: string,
): Plan[] | undefined {
  const { roles, trained, tiles, input } = problem;
  // The input's gradient of a strided convolution takes the weights apart by phase.
  const strided = roles.m.axes.some(({ taps }) => taps && taps.stride > 1);
  if (trained === undefined || problem.split || strided) return undefined;
  const taps = tapCountOf(problem);
  // Transposing and updating the weights take time in proportion to a tile's block of them.
  const weightCycles =
    taps * (copyRate(target, input, input, false) + COPIES_IN_AN_UPDATE * copyRate(target, "f32", "f32"));
  const [samples, outputs] = trained === 1 ? (["m", "n"] as const) : (["n", "m"] as const);
  const [ofInput, ofWeights] = gradientsOf(problem, samples, outputs, taps);
  const inPlace = (each: Problem, blocks: Problem["blocks"]): Plan[] =>
    plansInPlace({ ...each, blocks }, target)
      .filter((plan) => withinBudget(plan, each, target))
      .sort((a, b) => a.cycles - b.cycles);

  let best: { forward: Plan[]; cycles: number } | undefined;
  const [batches, ks, outs] = [
    cutsOf(roles.batch, 1, tiles),
    cutsOf(roles.k, GRAIN, tiles),
    cutsOf(roles[outputs], GRAIN, tiles),
  ].map(worthwhile);
  for (const batch of batches) {
    for (const k of ks) {
      for (const out of outs.filter(({ parts }) => batch.parts * k.parts * parts <= tiles).slice(-3)) {
        const transposed = [...batch.extents, ...out.extents, ...k.extents];
        const forward = inPlace(
          problem,
          trained === 1 ? [undefined, [...batch.extents, ...k.extents, ...out.extents]] : [transposed],
        );
        if (!(forward[0]?.cycles <= MOST_SLOWDOWN * alone.cycles)) continue;
        const cycles = [
          forward,
          inPlace(ofInput, [undefined, transposed]),
          inPlace(ofWeights, [undefined, undefined, [...transposed, taps]]),
        ].reduce(
          (total, [plan]) => total + (plan?.cycles ?? Infinity),
          batch.size * k.size * out.size * weightCycles,
        );
        if (cycles < (best?.cycles ?? Infinity)) best = { forward, cycles };
      }
    }
  }
  if (!best) return undefined;

  // Apart, a gradient still has to travel to wherever the weights rest.
  const whole = [roles.batch, roles[outputs], ofWeights.roles.n].flatMap(({ axes }) =>
    axes.map(({ size }) => size),
  );
  const { cuts } = alone;
  const resting =
    cuts[samples].parts === 1
      ? cuts.batch.size * cuts.k.size * cuts[outputs].size
      : sizeOf(problem, "batch", "k", outputs) / tiles;
  const apart =
    alone.cycles +
    planProduct(ofInput, target, name)[0].cycles +
    planProduct({ ...ofWeights, blocks: [undefined, undefined, whole] }, target, name)[0].cycles +
    resting * weightCycles;
  // The weights have no blocks yet: they are loaded into the plan's.
  return best.cycles < apart ? best.forward.map((plan) => ({ ...plan, stays: undefined })) : undefined;
}
