// Splits a product over time, when no split over tiles keeps its temporaries within the budget.
import { bytesOf } from "../../../ir/base/dtype.js";
import { badInput } from "../../../ir/base/errors.js";
import { ceilDiv, roundUp } from "../../../ir/base/shape.js";
import type { Split } from "../../../ir/graph/graph.js";
import type { Target } from "../../../ir/program/target.js";
import { addRate } from "../../cost/element-cost.js";
import { transferredCycles } from "../../cost/exchange-cost.js";
import type { Plan } from "../../cost/product-cost.js";
import { type OperandFacts, type Problem, ROLES, type Role, sizeOf, TENSORS } from "../../layout/product.js";
import { planProduct, priceOf } from "./planner.js";
import { planSharedCut } from "./weight-cut.js";

/** Slices of `length` indices along one axis of a role. */
export interface Slicing {
  readonly role: Role;
  readonly axis: number;
  readonly length: number;
  readonly count: number;
}

const SLICE_COUNTS = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256];
/** Of the counts that meet the budget, for each role. */
const MOST_TRIED = 3;
/** A shorter last slice needs code of its own. */
const UNEVEN_SURCHARGE = 1.05;
/** Both grains of every panel divide this. */
const GRAIN = 16;

/** On the outermost axis that is long enough, or else the longest. */
function slicing({ roles }: Problem, role: Role, wanted: number): Slicing {
  const { axes, grained } = roles[role];
  const sizes = axes.map(({ size }) => size);
  const long = sizes.findIndex((size) => size >= wanted);
  const axis = long >= 0 ? long : sizes.indexOf(Math.max(...sizes));
  const size = sizes[axis] ?? 1;
  const even = ceilDiv(size, wanted);
  const whole = roundUp(even, GRAIN);
  const length =
    axis === grained && role !== "batch" && ceilDiv(size, whole) === ceilDiv(size, even) ? whole : even;
  return { role, axis, length, count: ceilDiv(size, length) };
}

function isEven({ roles }: Problem, { role, axis, length }: Slicing): boolean {
  return roles[role].axes[axis].size % length === 0;
}

function sliced(problem: Problem, { role, axis, length }: Slicing): Problem {
  const { axes, grained } = problem.roles[role];
  const facts = (side: 0 | 1): OperandFacts =>
    TENSORS[side].includes(role) ? { ...problem.operands[side], unplaced: false } : problem.operands[side];
  return {
    ...problem,
    blocks: undefined,
    // What is sliced is laid out first, as a whole.
    operands: [facts(0), facts(1)],
    roles: { ...problem.roles, [role]: { axes: axes.with(axis, { ...axes[axis], size: length }), grained } },
  };
}

/** The first slicing that a user asked for, if any. */
export function requestedSlicing(problem: Problem, serialSplit: Split, name: string): Slicing | undefined {
  const role = ROLES.find((each) => (serialSplit[each] ?? 1) > 1);
  if (!role) return undefined;
  const wanted = serialSplit[role] as number;
  const longest = Math.max(1, ...problem.roles[role].axes.map(({ size }) => size));
  if (wanted > longest && !problem.inherited)
    throw badInput(
      `${name}: ${role} cannot be split into ${wanted} slices, since its longest axis has size ${longest}`,
    );
  return slicing(problem, role, Math.min(wanted, longest));
}

interface Sliced {
  readonly slices: Slicing;
  /** Of each slice. */
  readonly budget: number;
  readonly price: number;
}

/** The cheapest way to cut a product into slices that each meet its budget. Uncut, it takes `wholeBytes` at least. */
function bestSlicing(
  problem: Problem,
  roles: readonly Role[],
  wholeBytes: number,
  target: Target,
  name: string,
): Sliced | undefined {
  const resultShare = sizeOf(problem, "batch", "m", "n") / problem.tiles;
  const options = roles.flatMap((role) => {
    const budget = problem.sliceBudget ?? problem.budget;
    const found: Sliced[] = [];
    // Temporaries shrink at best in proportion to the slices.
    for (const count of SLICE_COUNTS.filter(
      (each) => each <= sizeOf(problem, role) && each * budget >= wholeBytes,
    )) {
      const slices = slicing(problem, role, count);
      const [each] = planProduct({ ...sliced(problem, slices), budget }, target, name);
      if (each.temporaryBytes > budget) continue;
      // The results of slices are summed, or gathered into one layout later.
      const joining =
        role === "k"
          ? resultShare * addRate(target, problem.partials)
          : transferredCycles(resultShare * bytesOf(problem.input)) / slices.count;
      const surcharge = isEven(problem, slices) ? 1 : UNEVEN_SURCHARGE;
      found.push({ slices, budget, price: slices.count * (priceOf(each, problem) + joining) * surcharge });
      // More slices can pay only by saving passes.
      if (!each.passes || found.length === MOST_TRIED) break;
    }
    return found;
  });
  return options.sort((a, b) => a.price - b.price)[0];
}

/** Like PopLibs, it doubles a budget that nothing can meet. */
export function planWithinBudget(
  given: Problem,
  target: Target,
  name: string,
): { plans: Plan[] } | { slicing: Slicing; budget: number } {
  for (let budget = Math.max(given.budget, target.tileBytes / 64); ; budget *= 2) {
    const problem = {
      ...given,
      budget,
      sliceBudget: budget - given.budget + (given.sliceBudget ?? given.budget),
    };
    const plans = planProduct(problem, target, name);
    const [plan] = plans;
    const fits = plan.temporaryBytes <= budget;
    const isFinal = problem.split || problem.indivisible || budget > 2 * target.tileBytes;
    // Passes are the better way to slice k.
    const roles = ROLES.filter((role) => !(fits && role === "k"));
    const rival =
      isFinal || (fits && !plan.passes)
        ? undefined
        : bestSlicing(problem, roles, plan.temporaryBytes, target, name);
    if (rival && !(fits && priceOf(plan, problem) <= rival.price))
      return { slicing: rival.slices, budget: rival.budget };
    if (fits || isFinal) return { plans: planSharedCut(problem, plan, target, name) ?? plans };
  }
}
