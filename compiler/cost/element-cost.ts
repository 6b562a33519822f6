// Cycles for each element of common work, for searches that have no vertex yet. Each rate is measured
// on the vertex that would do the work, by the estimate's own count, so the two cannot disagree.

import type { DType } from "../../ir/base/dtype.js";
import type { ScalarOp } from "../../ir/base/scalar-ops.js";
import type { Target } from "../../ir/program/target.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import { nestVertex, type Source, type Term, termsIn } from "../../ir/vertex/kinds/nest.js";
import { vertexCycles } from "./vertex-cost.js";

/** Whole vectors for every worker, in any type. */
const PROBE_ELEMENTS = 384;

/** An operand for a vertex that is only priced, and never run. */
export function probeBlock(dtype: DType): Block {
  return { variable: 0, dtype, blocks: new Int32Array(1) };
}

/** What one more result costs a tile, when each reduces `terms` and the leaves are read `stride` apart. */
export function cyclesPerResult<Leaf>(
  outputs: readonly Term<Leaf>[],
  target: Target,
  { terms = 1, stride = 1 } = {},
): number {
  const cyclesFor = (count: number): number => {
    const sources = termsIn(outputs).flatMap((term): [Leaf, Source][] =>
      term.kind === "leaf"
        ? [[term.leaf, { offset: 0, strides: [count * stride, stride], block: probeBlock(term.dtype) }]]
        : [],
    );
    const { type, fields } = nestVertex({
      loops: [
        { count: terms, reduced: true },
        { count, reduced: false },
      ],
      sources: new Map(sources),
      outputs: outputs.map((term) => ({ term, block: probeBlock(term.dtype) })),
    });
    return vertexCycles(type, fields as number[], target);
  };
  return (cyclesFor(2 * PROBE_ELEMENTS) - cyclesFor(PROBE_ELEMENTS)) / PROBE_ELEMENTS;
}

const leaf = (dtype: DType, id = 0): Term<number> => ({ kind: "leaf", dtype, leaf: id });

const rates = new WeakMap<Target, Map<string, number>>();

function rateOf(target: Target, name: string, measure: () => number): number {
  const known = rates.get(target) ?? new Map<string, number>();
  rates.set(target, known);
  if (!known.has(name)) known.set(name, measure());
  return known.get(name) as number;
}

export function fillRate(target: Target, dtype: DType): number {
  return rateOf(target, `fill ${dtype}`, () =>
    cyclesPerResult([{ kind: "literal", dtype, value: 0 }], target),
  );
}

/** A copy whose source is contiguous, or is not. It converts if the types differ. */
export function copyRate(target: Target, from: DType, to: DType, contiguous = true): number {
  const term: Term<number> =
    from === to ? leaf(from) : { kind: "map", dtype: to, fn: "cast", args: [leaf(from)] };
  return rateOf(target, `copy ${from} ${to} ${contiguous}`, () =>
    cyclesPerResult([term], target, { stride: contiguous ? 1 : 16 }),
  );
}

export function addRate(target: Target, dtype: DType): number {
  const term: Term<number> = { kind: "map", dtype, fn: "add", args: [leaf(dtype), leaf(dtype, 1)] };
  return rateOf(target, `add ${dtype}`, () => cyclesPerResult([term], target));
}

/** Beyond this many terms, a sum is a plain loop, whose cycles grow evenly. */
const LONG_SUM = 16;

/** A sum of `terms` partials, for each result. */
export function sumRate(target: Target, partials: DType, to: DType, terms: number): number {
  const sum: Term<number> = {
    kind: "reduce",
    dtype: to,
    fn: "add",
    args: [leaf(partials)],
    inHalves: partials === "f16",
  };
  const rate = (count: number): number =>
    rateOf(target, `sum ${partials} ${to} ${count}`, () => cyclesPerResult([sum], target, { terms: count }));
  if (terms <= LONG_SUM) return rate(terms);
  return rate(LONG_SUM) + (terms / LONG_SUM - 1) * (rate(2 * LONG_SUM) - rate(LONG_SUM));
}

/** One multiply-add of a long sum on the vector unit. */
export function multiplyAddRate(target: Target, dtype: DType): number {
  const each: Term<number> = { kind: "map", dtype, fn: "mul", args: [leaf(dtype), leaf(dtype, 1)] };
  const terms = 4 * LONG_SUM;
  return rateOf(
    target,
    `multiply-add ${dtype}`,
    () => cyclesPerResult([{ kind: "reduce", dtype, fn: "add", args: [each] }], target, { terms }) / terms,
  );
}

/** Functions that take far longer to compute than their results take to store and load. */
export const COSTLY_FUNCTIONS: readonly ScalarOp[] = ["sin", "cos", "pow", "atan2", "exp", "log"];
