// Maps fused expressions: decides when each runs and over which space, and stages a reduction that crosses tiles.

import { bytesOf, type DType, wideType } from "../../ir/base/dtype.js";
import { product, type Shape, sizeBytes, sum, type TensorType } from "../../ir/base/shape.js";
import { termsIn } from "../../ir/vertex/kinds/nest.js";
import { COSTLY_FUNCTIONS, cyclesPerResult } from "../cost/element-cost.js";
import { type Layout, partsOf, renameLayout } from "../layout/layout.js";
import { type Order, unitReshape } from "../layout/order.js";
import { structureOf } from "../mapped/kernels.js";
import type { Mapper } from "./mapper.js";
import { addNest, reductionIn } from "./nest.js";
import { describeSplit } from "./products/describe.js";
import { canAnchor, chooseSpace, readingOf, sharesFor } from "./space.js";
import { type Formula, leaf, leavesOf, reduceTerm, substitute } from "./terms.js";
import { type Fused, type Placed, placedValue, type RecipeOf, splat, unplaced, type Value } from "./value.js";
import { reshape } from "./views.js";

function narrowest(outputs: readonly Formula[]): DType {
  return outputs.reduce((a, b) => (bytesOf(b.dtype) < bytesOf(a.dtype) ? b : a)).dtype;
}

/** Enough that a reduction is a loop, and its start and end count for little. */
const PROBED_TERMS = 32;

/** The cycles that an expression takes for each point of its space. Of a reduction, only what is reduced counts. */
function pointCyclesOf({ memo, target }: Mapper, outputs: readonly Formula[]): number {
  const reduction = reductionIn(outputs);
  const roots = reduction ? [reduction] : outputs;
  const terms = reduction ? PROBED_TERMS : 1;
  return memo.get(
    "point cycles",
    [structureOf(roots, leavesOf(roots)), target.name],
    () => cyclesPerResult(roots, target, { terms }) / terms,
  );
}

function addFused(mapper: Mapper, fused: Fused, hint?: Layout, order?: Order): Placed[] {
  const { outputs, over } = fused;
  const reduction = reductionIn(outputs);
  const [dtype, pointCycles] = [narrowest(outputs), pointCyclesOf(mapper, outputs)];
  if (!over || !reduction) {
    const { shape } = fused;
    const leaves = leavesOf(outputs);
    const space = chooseSpace(mapper, {
      shape,
      reduced: [],
      leaves,
      dtype,
      pointCycles,
      hint,
      order,
    });
    return addNest(mapper, space, outputs);
  }
  const { shape, axes } = over;
  const kept = shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const names = unitReshape(fused.shape, kept) as (number | undefined)[];
  const inside = leavesOf(reduction.args);
  const wanted =
    hint ??
    leavesOf(outputs).find((value) => value.pinned && value.placed && !inside.includes(value))?.placed
      ?.layout;
  const usable = wanted?.dims.every(({ axis }) => names.includes(axis));
  const problem = {
    shape,
    reduced: axes,
    leaves: inside,
    dtype,
    pointCycles,
    hint: wanted && usable ? renameLayout(wanted, names) : undefined,
  };
  const space = chooseSpace(mapper, problem);
  if (over.product) describeSplit(mapper, over.product.op, "vector unit", over.product.roles, partsOf(space));
  const shares = sharesFor(space, problem);
  if (!shares && axes.every((axis) => partsOf(space)[axis] === 1))
    return addNest(mapper, space, outputs, axes).map((placed) =>
      mapper.place(reshape(mapper, placedValue(placed), fused.shape)),
    );
  // Partial results are kept in 32 bits, so that staging rounds no more than one pass would.
  const wide = reduction.dtype === "bool" ? "bool" : wideType(reduction.dtype);
  const partials = placedValue(addNest(mapper, space, [{ ...reduction, dtype: wide }], axes, shares)[0]);
  const rest = reduceTerm(reduction.fn, leaf(partials), reduction.dtype);
  return addFused(
    mapper,
    {
      shape: fused.shape,
      outputs: substitute(outputs, (term) => (term === reduction ? rest : undefined)),
      over: { shape: partials.shape, axes },
    },
    hint,
  );
}

/** Takes in the expressions that were left for this one to finish: casts, and one reduction. */
function withEpilogues(mapper: Mapper, fused: Fused): [Fused, number] {
  let { over } = fused;
  let { op } = mapper.site;
  const inlined = new Map<Value, Formula>();
  for (const value of leavesOf(fused.outputs)) {
    const { epilogue } = value.forms;
    if (!epilogue || value.placed) continue;
    const fits = epilogue.over
      ? !over
      : leavesOf([epilogue.term]).every(({ shape }) => unitReshape(shape, value.shape));
    if (!fits || value.loadTime) {
      mapper.place(value);
      continue;
    }
    if (epilogue.over) ({ over, op } = epilogue);
    const [term] = epilogue.over
      ? [epilogue.term]
      : substitute([epilogue.term], (each) =>
          each.kind === "leaf" ? { ...each, leaf: reshape(mapper, each.leaf, value.shape) } : undefined,
        );
    inlined.set(value, term);
  }
  return [
    {
      ...fused,
      over,
      outputs: substitute(fused.outputs, (term) =>
        term.kind === "leaf" ? inlined.get(term.leaf) : undefined,
      ),
    },
    op,
  ];
}

function isCastOfTrained([term, ...others]: readonly Formula[]): boolean {
  const [operand] = term.kind === "map" && term.fn === "cast" && !others.length ? term.args : [];
  return operand?.kind === "leaf" && !!operand.leaf.trained;
}

/** Placing a value recurses into its operands, so at most this many nests in a row may wait to be placed. */
const MOST_WAITING = 32;

/**
 * The results of a fused expression. One that has an anchor operand in memory runs now, there. The
 * others wait for a consumer's hint, and a reduction also waits for a consumer to fuse with it.
 */
export function mapFused(mapper: Mapper, given: Fused): Value[] {
  if (given.outputs.every((term) => term.kind === "leaf")) return given.outputs.map((term) => term.leaf);
  const [fused, op] = withEpilogues(mapper, given);
  const { shape, outputs, over } = fused;
  const types = outputs.map(({ dtype }) => ({ dtype, shape }));
  if (product(shape) === 0) return types.map((type) => splat(type, 0));
  if (outputs.every((term) => term.kind === "literal"))
    return outputs.map((term, i) => splat(types[i], term.value));
  const leaves = leavesOf(outputs).filter((value) => !value.forms.index);
  const loadTime = leaves.every((value) => value.loadTime) && isWorthKeeping(mapper, fused, leaves, types);
  const epilogue = given.over && { term: outputs[0], over, op };
  const depth = 1 + Math.max(0, ...leaves.map((value) => (value.placed ? 0 : (value.depth ?? 0))));
  // The f16 copy of an f32 master stands for it in products.
  const trained = isCastOfTrained(outputs);
  const results: Value[] = [];
  mapper.at({ op }, () => {
    for (const [index, type] of types.entries())
      results.push(
        unplaced(
          mapper,
          type,
          { kind: "fused", fused, results, index },
          { loadTime, depth, trained, forms: { epilogue } },
        ),
      );
  });
  if (depth > MOST_WAITING || (!loadTime && !given.over && (over || leaves.some(canAnchor))))
    mapper.place(results[0]);
  return results;
}

export function placeFused(
  mapper: Mapper,
  { fused, results, index, anchored }: RecipeOf<"fused">,
  hint?: Layout,
): Placed {
  const all = addFused(mapper, fused, anchored ? undefined : hint);
  for (const [i, value] of results.entries()) mapper.journal.set(value, "placed", all[i]);
  return all[index];
}

export function placeExpanded(mapper: Mapper, value: Value, order?: Order, hint?: Layout): Placed {
  return addFused(mapper, { shape: value.shape, outputs: [leaf(value)] }, hint, order)[0];
}

/** The share of the tiles' memory that one table may keep: of a costly function, such as sines, or else a vector of numbers. */
const MOST_TABLE_SHARE = { costly: 0.01, vector: 0.001 } as const;

/** Whether to compute a result once, at load, and keep it: if it takes no more room than its operands, or is a small table. */
function isWorthKeeping(
  { target, site }: Mapper,
  { shape, outputs }: Fused,
  leaves: readonly Value[],
  results: readonly TensorType[],
): boolean {
  if (leaves.some((value) => spansWhole(value, shape))) return !expandsBytes(leaves, results);
  const share = sum(results.map(sizeBytes)) / (target.tileBytes * site.tileCount);
  if (termsIn(outputs).some((term) => term.kind === "map" && COSTLY_FUNCTIONS.includes(term.fn)))
    return share <= MOST_TABLE_SHARE.costly;
  return leaves.length === 0 && shape.includes(product(shape)) && share <= MOST_TABLE_SHARE.vector;
}

/** Quantised weights are 8-bit integers. They stay so on the tiles, and are expanded each time they are used. */
function expandsBytes(leaves: readonly Value[], results: readonly TensorType[]): boolean {
  return (
    leaves.some(({ dtype }) => dtype === "i8" || dtype === "u8") &&
    results.some(({ dtype }) => bytesOf(dtype) > 1)
  );
}

function spansWhole(value: Value, shape: Shape): boolean {
  const { base, uses } = readingOf(value);
  return product(base.shape.filter((_, axis) => uses[axis].length > 0)) >= product(shape);
}

export function mapFormula(mapper: Mapper, shape: Shape, term: Formula): Value {
  return mapFused(mapper, { shape, outputs: [term] })[0];
}
