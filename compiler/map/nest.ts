// Maps fused expressions, with or without a reduction, to nests of loops on the tiles.
import { bytesOf, type DType, wideType } from "../../ir/base/dtype.js";
import { identityOf } from "../../ir/base/scalar-ops.js";
import { product, range, type Shape, sizeBytes, sum, type TensorType } from "../../ir/base/shape.js";
import type { OpOf } from "../../ir/graph/graph.js";
import { type NestLoop, type Source, termsIn } from "../../ir/vertex/kinds/nest.js";
import { cyclesPerResult, DEAR_FUNCTIONS } from "../cost/element-cost.js";
import {
  type Dim,
  isPadded,
  type Layout,
  partsOf,
  refine,
  renameLayout,
  validAlong,
} from "../layout/layout.js";
import { type Order, unitReshape } from "../layout/order.js";
import type { Use } from "../layout/uses.js";
import { stridedView } from "../layout/view.js";
import { structureOf } from "../mapped/kernels.js";
import type { Mapper } from "./mapper.js";
import { grainOf, sourceFor } from "./operands.js";
import { describeSplit } from "./products/describe.js";
import { canAnchor, chooseSpace, readingOf, resultLayout, sharesFor } from "./space.js";
import {
  type Formula,
  leaf,
  leavesOf,
  literal,
  mapTerm,
  type ReduceTerm,
  reduceTerm,
  substitute,
} from "./terms.js";
import {
  type Fused,
  literalOf,
  type Placed,
  placedValue,
  type RecipeOf,
  splat,
  unplaced,
  type Value,
  wholeVariable,
} from "./value.js";
import { reshape } from "./views.js";

function reductionIn(outputs: readonly Formula[]): ReduceTerm | undefined {
  return termsIn(outputs).find((term) => term.kind === "reduce");
}

export function iota(mapper: Mapper, shape: Shape, axis: number): Value {
  const index = stridedView(
    { dtype: "i32", shape },
    shape.map((_, other) => Number(other === axis)),
  );
  return unplaced(mapper, index, { kind: "expand" }, { forms: { index } });
}

/** A reduction skips padding by a count for each vertex or, where a grain is partly padding, by a mask. */
function withoutPadding(
  mapper: Mapper,
  space: Layout,
  loops: readonly Dim[],
  axes: readonly number[],
  term: ReduceTerm,
): [NestLoop[], ReduceTerm] {
  const counts: NestLoop[] = loops.map(({ axis, size }) => ({ count: size, reduced: axes.includes(axis) }));
  let [inner] = term.args;
  for (const axis of axes.filter((each) => isPadded(space, each))) {
    const outermost = loops.findIndex((loop) => loop.axis === axis);
    const { unit } = loops[outermost];
    const valid = validAlong(space, axis);
    if (space.shape[axis] % unit === 0 && space.extents[axis] % unit === 0) {
      counts[outermost] = {
        count: typeof valid === "number" ? valid / unit : valid.map((count) => count / unit),
        reduced: true,
      };
      continue;
    }
    const index = leaf(iota(mapper, space.shape, axis));
    const extent = literal("i32", space.extents[axis]);
    const inShape = mapTerm("lt", [index, literal("i32", space.shape[axis])]);
    // Room past the extent would otherwise pass for the start of the next block.
    const overhangs = partsOf(space)[axis] > 1 && space.extents[axis] % unit !== 0;
    const inside = overhangs
      ? mapTerm("and", [inShape, mapTerm("lt", [leaf(localIndex(mapper, space, axis)), extent])])
      : inShape;
    inner = mapTerm("select", [inside, inner, literal(inner.dtype, identityOf(term.fn, inner.dtype))]);
  }
  return [counts, { ...term, args: [inner] }];
}

const withinBlock = new WeakSet<Value>();

function localIndex(mapper: Mapper, space: Layout, axis: number): Value {
  const index = iota(mapper, space.shape, axis);
  withinBlock.add(index);
  return index;
}

/** One compute step over `space`. Along a reduced axis the results have one index for each block. */
export function addNest(
  mapper: Mapper,
  space: Layout,
  formulas: readonly Formula[],
  axes: readonly number[] = [],
  shares?: number,
): Placed[] {
  const layout = resultLayout(space, axes, shares);
  const found = reductionIn(formulas);
  const inside = new Set(found ? leavesOf(found.args) : []);
  const outside = new Map<Value, Value>();
  for (const value of leavesOf(formulas))
    if (!inside.has(value)) outside.set(value, found ? reshape(mapper, value, layout.shape) : value);
  const loops = refine(space.dims, [...inside, ...outside.values()].map(grainOf));
  const [counts, reduction] = found
    ? withoutPadding(mapper, space, loops, axes, found)
    : [loops.map(({ size }) => ({ count: size, reduced: false }))];
  const outputs = substitute(formulas, (term) => (term === found ? reduction : undefined));
  const kept = loops.filter(({ axis }) => !axes.includes(axis));
  const sources = new Map<Value, Source>();
  for (const value of leavesOf(outputs)) {
    const outer = found && outside.get(value);
    const source = outer ? sourceFor(mapper, outer, layout, kept) : sourceFor(mapper, value, space, loops);
    const strides = outer ? loops.map((loop) => source.strides[kept.indexOf(loop)] ?? 0) : source.strides;
    sources.set(value, { ...source, strides, offset: withinBlock.has(value) ? 0 : source.offset });
  }
  const variables = outputs.map(({ dtype }) => mapper.variable(dtype, layout));
  mapper.computeNest(space.tiles, {
    loops: counts,
    sources,
    shares,
    outputs: outputs.map((term, i) => ({ term, block: mapper.blocks(variables[i]) })),
  });
  return variables.map((variable) => wholeVariable(mapper, variable, layout));
}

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

/** Placing a value places what it is made from first, by recursion. So a long run of nests does not wait for its end. */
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
  const results: Value[] = [];
  mapper.at({ op }, () => {
    for (const [index, type] of types.entries())
      results.push(
        unplaced(
          mapper,
          type,
          { kind: "fused", fused, results, index },
          { loadTime, depth, forms: { epilogue } },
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

/** The share of the tiles' memory that one table may keep: of a dear function, such as sines, or else a vector of numbers. */
const MOST_TABLE_SHARE = { dear: 0.01, vector: 0.001 } as const;

/** From load to close: what takes no more room than its operands, and small tables. */
function isWorthKeeping(
  { target, site }: Mapper,
  { shape, outputs }: Fused,
  leaves: readonly Value[],
  results: readonly TensorType[],
): boolean {
  if (leaves.some((value) => isCompact(value, shape))) return !expandsBytes(leaves, results);
  const share = sum(results.map(sizeBytes)) / (target.tileBytes * site.tileCount);
  if (termsIn(outputs).some((term) => term.kind === "map" && DEAR_FUNCTIONS.includes(term.fn)))
    return share <= MOST_TABLE_SHARE.dear;
  return leaves.length === 0 && shape.includes(product(shape)) && share <= MOST_TABLE_SHARE.vector;
}

/** Quantised weights are 8-bit integers. They stay so on the tiles, and are expanded each time they are used. */
function expandsBytes(leaves: readonly Value[], results: readonly TensorType[]): boolean {
  return (
    leaves.some(({ dtype }) => dtype === "i8" || dtype === "u8") &&
    results.some(({ dtype }) => bytesOf(dtype) > 1)
  );
}

function isCompact(value: Value, shape: Shape): boolean {
  const { base, uses } = readingOf(value);
  return product(base.shape.filter((_, axis) => uses[axis].length > 0)) >= product(shape);
}

export function mapFormula(mapper: Mapper, shape: Shape, term: Formula): Value {
  return mapFused(mapper, { shape, outputs: [term] })[0];
}

/** A value that reads `base` through overlapping windows. Copied out, it takes `order`. */
export function indexed(
  mapper: Mapper,
  base: Value,
  shape: Shape,
  uses: readonly (readonly Use[])[],
  order?: Order,
): Value {
  const type: TensorType = { dtype: base.dtype, shape };
  const known = literalOf(base);
  if (known !== undefined) return splat(type, known);
  return unplaced(mapper, type, { kind: "expand", order }, { forms: { indexed: { base, uses } } });
}

export function windows(
  mapper: Mapper,
  base: Value,
  op: OpOf<"windows">,
  shape: Shape,
  order?: Order,
): Value {
  const count = op.size.length;
  const lead = base.shape.length - count;
  const uses = range(base.shape.length).map((axis) =>
    axis < lead
      ? [{ axis, step: 1 }]
      : [
          { axis, step: op.strides[axis - lead] },
          { axis: axis + count, step: op.dilation[axis - lead] },
        ],
  );
  return indexed(mapper, base, shape, uses, order);
}
