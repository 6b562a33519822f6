// Adds the compute step for a fused expression whose space has been chosen: one nest of loops on each tile.

import { bytesOf } from "../../ir/base/dtype.js";
import { identityOf } from "../../ir/base/scalar-ops.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import { type NestLoop, type Source, termsIn } from "../../ir/vertex/kinds/nest.js";
import { copyRate } from "../cost/element-cost.js";
import { LAUNCH_CYCLES } from "../cost/vertex-cost.js";
import { type Dim, isPadded, type Layout, partsOf, refine, validAlong } from "../layout/layout.js";
import { iota } from "./indexed.js";
import type { Mapper } from "./mapper.js";
import { grainOf, sourceFor } from "./operands.js";
import { readingOf, resultLayout } from "./space.js";
import { type Formula, leaf, leavesOf, literal, mapTerm, type ReduceTerm, substitute } from "./terms.js";
import { type Placed, type Value, wholeVariable } from "./value.js";
import { reshape } from "./views.js";

export function reductionIn(outputs: readonly Formula[]): ReduceTerm | undefined {
  return termsIn(outputs).find((term) => term.kind === "reduce");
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

/** A convolution on the vector unit that sums in f32. */
function isSlidingProduct({ fn, inHalves, args }: ReduceTerm): boolean {
  const multiplies = fn === "add" && !inHalves && args[0].kind === "map" && args[0].fn === "mul";
  return multiplies && leavesOf(args).some((value) => readingOf(value).uses.some(({ length }) => length > 1));
}

/** Widening a block must save this many times what it costs, since a vertex may widen some elements outside its inner loop. */
const LEAST_WIDENING_GAIN = 2;

/** Halves that a vertex would widen at each of many reads are widened once, into a block of their own. */
function widenedIfReused(mapper: Mapper, block: Block | undefined, space: Layout): Block | undefined {
  if (block?.dtype !== "f16" || mapper.limits.tight) return block;
  const { blockSize } = mapper.variables[block.variable];
  const rate = copyRate(mapper.target, "f16", "f32");
  const pays = space.blockSize * rate > LEAST_WIDENING_GAIN * (LAUNCH_CYCLES + blockSize * rate);
  // Its operands and results need about as much room again.
  if (!pays || 2 * blockSize * bytesOf("f32") > mapper.freeBytes) return block;
  const variable = mapper.copyBlocks(block.variable, mapper.twin(block.variable, "f32"));
  return { ...block, variable, dtype: "f32" };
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
  const slides = !!found && isSlidingProduct(found);
  const sources = new Map<Value, Source>();
  for (const value of leavesOf(outputs)) {
    const outer = found && outside.get(value);
    const source = outer ? sourceFor(mapper, outer, layout, kept) : sourceFor(mapper, value, space, loops);
    const block = slides && inside.has(value) ? widenedIfReused(mapper, source.block, space) : source.block;
    const strides = outer ? loops.map((loop) => source.strides[kept.indexOf(loop)] ?? 0) : source.strides;
    sources.set(value, { ...source, block, strides, offset: withinBlock.has(value) ? 0 : source.offset });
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
