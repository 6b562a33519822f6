// Maps a product whose axes have their roles: offers its plans, slices it if it must, and sums its partials.
import { bytesOf, type FloatType, isFloat } from "../../../ir/base/dtype.js";
import { product, range, type Shape, sizeBytes } from "../../../ir/base/shape.js";
import type { PlanOptions } from "../../../ir/graph/graph.js";
import { isCodeCostly } from "../../cost/exchange-cost.js";
import { type Plan, vectorCycles } from "../../cost/product-cost.js";
import { LEAST_BLOCK_BYTES } from "../../layout/cuts.js";
import { type Layout, partsOf } from "../../layout/layout.js";
import { followView } from "../../layout/local.js";
import { innerAxis } from "../../layout/order.js";
import { type OperandFacts, type Problem, ROLES, type Role, sizeOf, TENSORS } from "../../layout/product.js";
import type { Use } from "../../layout/uses.js";
import { hasHoles } from "../../layout/view.js";
import type { Candidate } from "../choices.js";
import { mapFormula, mapFused } from "../fused.js";
import { indexed } from "../indexed.js";
import type { Mapper } from "../mapper.js";
import { addTo, mapInSlices } from "../slices.js";
import { cast, leaf, mapTerm, reduceTerm } from "../terms.js";
import { splat, unplaced, type Value } from "../value.js";
import { reshape } from "../views.js";
import { describeSlices, describeSplit, showPlan } from "./describe.js";
import type { FixedLayouts, Operands } from "./matrix.js";
import { multiplyInPasses } from "./passes.js";
import { planWithinBudget, requestedSlicing, type Slicing } from "./serial.js";

/** What is asked of a product, by its user or by the graph around it. */
export interface Request {
  readonly options: PlanOptions;
  /** The options are those of the forward product that this is a gradient of. */
  readonly inherited?: boolean;
  readonly wantsColumns?: boolean;
  /** The layout of the weights that the result is a gradient for. */
  readonly gradientFor?: Layout;
}

interface Product extends Request {
  readonly roles: Problem["roles"];
  readonly operands: Operands;
  /** It is one of the slices that the planner cut a product into, and is not cut again. */
  readonly isSlice?: boolean;
}

function shapeOf({ roles }: Pick<Product, "roles">, ...which: Role[]): number[] {
  return which.flatMap((role) => roles[role].axes.map(({ size }) => size));
}

function sizesOf(job: Product): Record<Role, number> {
  const [batch, m, k, n] = ROLES.map((role) => sizeOf(job, role));
  return { batch, m, k, n };
}

function tapsOf({ roles }: Product): Shape {
  return roles.m.axes.flatMap(({ taps }) => (taps ? [taps.size] : []));
}

function macsOf(job: Product): number {
  return sizeOf(job, ...ROLES) * product(tapsOf(job));
}

function partialsOf(mapper: Mapper, { operands, options }: Product): FloatType {
  return operands[0].dtype === "f16" ? (options.partials ?? mapper.options.partials) : "f32";
}

/** Gives the op's row the sizes of the whole product. Its split follows once it is known. */
function describeWork(mapper: Mapper, job: Product): void {
  const { op } = mapper.site;
  if (mapper.opTable.list[op].product) return;
  const input = job.operands[0].dtype;
  const sizes = sizesOf(job);
  const partials = isFloat(input) ? partialsOf(mapper, job) : input;
  mapper.opTable.describe(op, { product: { macs: macsOf(job), input, partials, sizes, split: sizes } });
}

/** Integers have no other unit, and a depthwise convolution would leave nearly all of a panel idle. */
function needsVectorUnit(job: Product): boolean {
  const { k, n } = sizesOf(job);
  return !isFloat(job.operands[0].dtype) || (!job.options.split && tapsOf(job).length > 0 && k * n <= 4);
}

/** As one nest over [...batch, ...m, ...k, ...n, ...kernel]. */
function onVectorUnit(mapper: Mapper, job: Product): Value {
  const { roles, operands } = job;
  const shape = [...shapeOf(job, ...ROLES), ...tapsOf(job)];
  let next = 0;
  const [batch, m, k, n, kernel] = [...ROLES.map((role) => roles[role].axes), tapsOf(job)].map((axes) =>
    axes.map(() => next++),
  );
  const plain = (axis: number): Use[] => (shape[axis] > 1 ? [{ axis, step: 1 }] : []);
  const sliding = roles.m.axes.map(({ taps }, i) =>
    taps
      ? [
          { axis: m[i], step: taps.stride },
          { axis: kernel[i - (m.length - kernel.length)], step: taps.dilation },
        ]
      : plain(m[i]),
  );
  const left = indexed(mapper, operands[0], shape, [...batch.map(plain), ...sliding, ...k.map(plain)]);
  const right = indexed(mapper, operands[1], shape, [...batch, ...k, ...n, ...kernel].map(plain));
  const axisRoles = [
    ...ROLES.flatMap((role) => roles[role].axes.map(() => role)),
    ...kernel.map(() => "k" as const),
  ];
  const outputs = [
    {
      ...reduceTerm("add", mapTerm("mul", [leaf(left), leaf(right)])),
      inHalves: partialsOf(mapper, job) === "f16",
    },
  ];
  return mapFused(mapper, {
    shape: shapeOf(job, "batch", "m", "n"),
    outputs,
    over: { shape, axes: [...k, ...kernel], product: { op: mapper.site.op, roles: axisRoles } },
  })[0];
}

function factsOf(mapper: Mapper, value: Value, grained: number, macs: number): OperandFacts {
  const view = value.placed?.view;
  const bytes = bytesOf(value.dtype);
  const even = Math.max(LEAST_BLOCK_BYTES, sizeBytes(value) / mapper.site.tileCount);
  // An operand that is one number all over has no blocks.
  const held = view?.pieces.length
    ? Math.max(...view.pieces.map(({ variable }) => mapper.variables[variable].blockSize * bytes))
    : even;
  // Layers can share code only if they have one plan, so small differences in their operands must not tip it.
  const blockBytes = mapper.limits.tight && (held < 2 * even || value.trained) ? even : held;
  const { spare } = mapper.limits;
  return {
    mostKeptBytes:
      spare?.bytesPerMac && value.loadTime ? Math.floor(even + macs * spare.bytesPerMac) : undefined,
    // Trained weights will be read again, perhaps by this product's recomputation, which should get the same plan.
    unplaced: !view && !(value.trained && isCodeCostly(mapper.limits)),
    blockBytes: Math.round(Math.min(blockBytes, sizeBytes(value))),
    holes: !!view && hasHoles(view),
    turned: !!view?.pieces.length && innerAxis(view.order, view.shape) !== grained,
  };
}

/** The blocks that a convolution's trained weights lie in, if each has whole kernels. The gradient of its input reads them reversed. */
function kernelBlocks(mapper: Mapper, { trained, placed }: Value, rank: number): Layout | undefined {
  const view = placed?.view;
  if (!trained || !view || hasHoles(view) || !mapper.isHere(view.pieces[0]?.variable)) return undefined;
  const layout = followView(mapper.variables, view, view.order);
  return layout && product(partsOf(layout).slice(-rank)) === 1 ? layout : undefined;
}

function fixedLayouts(mapper: Mapper, job: Product): FixedLayouts {
  if (mapper.site.tileCount !== mapper.groups[mapper.site.group].tileCount) return [];
  const rank = tapsOf(job).length;
  if (rank) return [undefined, kernelBlocks(mapper, job.operands[1], rank), job.gradientFor];
  return [
    ...job.operands.map(({ trained, placed }) =>
      (trained || job.isSlice) && placed && mapper.isHere(placed.view.pieces[0]?.variable)
        ? placed.layout
        : undefined,
    ),
    job.gradientFor,
  ];
}

function problemOf(mapper: Mapper, job: Product): Problem {
  const { roles, operands, options, inherited } = job;
  const { tileBytes } = mapper.target;
  const grained = roles.batch.axes.length + roles.k.grained;
  const share = options.availableMemoryProportion ?? mapper.options.availableMemoryProportion;
  return {
    roles,
    input: operands[0].dtype as FloatType,
    partials: partialsOf(mapper, job),
    operands: [
      factsOf(mapper, operands[0], grained + roles.m.axes.length, macsOf(job)),
      factsOf(mapper, operands[1], grained, macsOf(job)),
    ],
    tiles: mapper.site.tileCount,
    budget: Math.min(share * tileBytes, mapper.freeBytes),
    cyclesPerCodeByte: mapper.limits.tight ? mapper.limits.cyclesPerCodeByte : undefined,
    inherited: inherited && !!(options.split ?? options.serialSplit),
    split: options.split,
    wantsColumns: job.wantsColumns,
    indivisible: job.isSlice,
    blocks: fixedLayouts(mapper, job).map((layout) => layout?.extents),
    trained: (tapsOf(job).length ? ([1] as const) : ([1, 0] as const)).find(
      (side) => operands[side].trained && !operands[side].placed,
    ),
  };
}

function methodOf({ swapped }: Plan): string {
  return swapped ? "matrix unit, operands swapped" : "matrix unit";
}

function onMatrixUnit(mapper: Mapper, job: Product, problem: Problem, plan: Plan): Value {
  const parts = ROLES.map((role) => plan.cuts[role].parts);
  if (plan.passes) describeSlices(mapper, "k", plan.passes.count);
  describeSplit(mapper, mapper.site.op, methodOf(plan), ROLES, parts);
  const partials = multiplyInPasses(mapper, problem, plan, job.operands, fixedLayouts(mapper, job));
  const shape = shapeOf(job, "batch", "m", "n");
  if (plan.cuts.k.parts > 1) {
    const axes = range(job.roles.k.axes.length, job.roles.batch.axes.length + job.roles.m.axes.length);
    return mapFused(mapper, {
      shape,
      outputs: [{ ...reduceTerm("add", leaf(partials), problem.input), inHalves: partials.dtype === "f16" }],
      over: { shape: partials.shape, axes },
    })[0];
  }
  const result = reshape(mapper, partials, shape);
  const term = cast(leaf(result), problem.input);
  if (term.kind === "leaf") return result;
  const results: Value[] = [];
  const fused = { shape, outputs: [term] };
  // A consumer that fuses with it reads the partials as they are, and rounds once, at its end.
  const epilogue = {
    term: { kind: "leaf", dtype: problem.input, leaf: result },
    op: mapper.site.op,
  } as const;
  results.push(
    unplaced(
      mapper,
      { dtype: problem.input, shape },
      { kind: "fused", fused, results, index: 0, anchored: true },
      { forms: { epilogue } },
    ),
  );
  return results[0];
}

/** One slice after another. Sums over slices are kept as wide as the partials. */
function inSlices(
  mapper: Mapper,
  job: Product,
  { role, axis, length, count }: Slicing,
  options: PlanOptions,
): Value {
  describeSlices(mapper, role, count);
  const { axes, grained } = job.roles[role];
  const { taps, size } = axes[axis];
  const [left, right, resultAxis] = TENSORS.map((roles) =>
    roles.includes(role) ? shapeOf(job, ...roles.slice(0, roles.indexOf(role))).length + axis : undefined,
  );
  const { dtype } = job.operands[0];
  const shape = shapeOf(job, "batch", "m", "n");
  const wide = dtype === "f16" ? partialsOf(mapper, job) : dtype;
  const result = mapInSlices(mapper, {
    size,
    length,
    operands: [
      { value: job.operands[0], axis: left, window: taps },
      { value: job.operands[1], axis: right },
    ],
    ...(resultAxis === undefined ? { initial: splat({ dtype: wide, shape }, 0) } : { resultAxis }),
    mapSlice([first, second], own, total) {
      const roles = { ...job.roles, [role]: { axes: axes.with(axis, { size: own, taps }), grained } };
      const part = mapProduct(mapper, {
        roles,
        operands: [first, second],
        options,
        inherited: job.inherited,
        wantsColumns: job.wantsColumns,
        isSlice: job.isSlice,
      });
      return addTo(mapper, total, part);
    },
  });
  return mapFormula(mapper, shape, cast(leaf(result), dtype));
}

function candidateOf(plan: Plan): Candidate<Plan> {
  const { batch, m, k, n } = plan.cuts;
  const split = { batch: batch.parts, m: m.parts, k: k.parts, n: n.parts };
  return { plan, label: showPlan(methodOf(plan), split), cycles: plan.cycles };
}

/** The result is [...batch, ...m, ...n]. Its last step may be left for its consumer to fuse with. */
export function mapProduct(mapper: Mapper, job: Product): Value {
  const { options } = job;
  const { target, memo, opTable, site } = mapper;
  const { name } = opTable.list[site.op];
  const problem = problemOf(mapper, job);
  describeWork(mapper, job);
  const requested = options.serialSplit && requestedSlicing(problem, options.serialSplit, name);
  if (requested)
    return inSlices(mapper, job, requested, {
      ...options,
      serialSplit: { ...options.serialSplit, [requested.role]: 1 },
    });
  if (needsVectorUnit(job)) return onVectorUnit(mapper, job);
  const search = (each: Problem): ReturnType<typeof planWithinBudget> =>
    memo.get("product", [each, target.name], () => planWithinBudget(each, target, name));
  // Free memory differs from layer to layer, but seldom rules a plan out. So repeated layers can share one search.
  const roomy = search({ ...problem, budget: target.tileBytes });
  const ample = "plans" in roomy && roomy.plans[0].temporaryBytes <= problem.budget;
  const found = ample
    ? roomy
    : search({
        ...problem,
        budget: roundedDown(problem.budget),
        sliceBudget: roundedDown(sliceBudgetOf(mapper, problem)),
      });
  const plans =
    "plans" in found ? found.plans.filter((plan, i) => i === 0 || plan.temporaryBytes <= problem.budget) : [];
  const candidates: Candidate<Plan | undefined>[] = plans.map(candidateOf);
  const vector = options.split ? Infinity : vectorCycles(problem, target);
  if (vector < Infinity)
    candidates.splice(vector < (plans[0]?.cycles ?? Infinity) ? 0 : 1, 0, {
      plan: undefined,
      label: "vector unit",
      cycles: vector,
    });
  if ("slicing" in found && !candidates.length)
    return inSlices(mapper, { ...job, isSlice: true }, found.slicing, {
      ...options,
      availableMemoryProportion: found.budget / target.tileBytes,
    });
  const [first, ...others] = candidates;
  const plan = mapper.choices.choose(["product", candidates.map(({ label }) => label)], first, () => others);
  return plan ? onMatrixUnit(mapper, job, problem, plan) : onVectorUnit(mapper, job);
}

/** The results of slices lie in a stack, as does an operand of theirs. */
function sliceBudgetOf({ freeBytes }: Mapper, problem: Problem): number {
  const { budget, input, tiles } = problem;
  const stacks =
    ((sizeOf(problem, "batch", "m", "n") + sizeOf(problem, "batch", "m", "k")) * bytesOf(input)) / tiles;
  return Math.max(budget / 4, Math.min(budget, freeBytes - stacks));
}

/** To a power of 2^(1/8), so that nearly equal budgets share a memoised search. */
function roundedDown(bytes: number): number {
  return Math.floor(2 ** (Math.floor(8 * Math.log2(bytes)) / 8));
}
