// The general vertex: a fused expression over a nest of loops, some of which it may reduce.
// Elementwise maths, reductions, pooling, depthwise convolution, fills and rearranging copies are
// all this one kind, with different terms and strides.

import { bytesOf, type DType, isFloat } from "../../base/dtype.js";
import type { Combiner, ScalarOp } from "../../base/scalar-ops.js";
import { product, range } from "../../base/shape.js";
import { apply, constant, convert, int, plus, times } from "../build.js";
import { computeType, type Expr } from "../ir.js";
import {
  type Affine,
  Binder,
  type Block,
  type BoundVertex,
  mostOf,
  type PerVertex,
  VECTOR_BYTES,
  wrapTo,
} from "./bound.js";
import { writeReduction } from "./reduction.js";
import { transposeVertex } from "./transpose.js";

/** A fused expression. A leaf is whatever its writer needs to say where a value comes from. */
export type Term<Leaf> = { readonly dtype: DType } & (
  | { readonly kind: "leaf"; readonly leaf: Leaf }
  | { readonly kind: "literal"; readonly value: number }
  | { readonly kind: "map"; readonly fn: ScalarOp; readonly args: readonly Term<Leaf>[] }
  /** Over the nest's reduced loops. Terms inside and outside it are evaluated apart. */
  | {
      readonly kind: "reduce";
      readonly fn: Combiner;
      readonly args: readonly [Term<Leaf>];
      /** It is the sum of a product with f16 partials, and so may be rounded to f16 on the way. */
      readonly inHalves?: boolean;
    }
);

/** With a block, the element at the index. Without, the index itself. */
export type Source = Affine & { readonly block?: Block };

export interface NestLoop {
  readonly count: PerVertex;
  readonly reduced: boolean;
}

export interface Nest<Leaf> {
  /** Outermost first. Each output is dense over the loops that are not reduced. */
  readonly loops: readonly NestLoop[];
  readonly sources: ReadonlyMap<Leaf, Source>;
  readonly outputs: readonly { readonly term: Term<Leaf>; readonly block: Block }[];
  /** Reduces this many slices of the terms apart, so that workers have one each. Outputs get an outer loop over them. */
  readonly shares?: number;
}

/** Every term once, each after its arguments. */
export function termsIn<Leaf>(roots: readonly Term<Leaf>[]): Term<Leaf>[] {
  const seen = new Set<Term<Leaf>>();
  const visit = (term: Term<Leaf>): void => {
    if (seen.has(term)) return;
    if ("args" in term) term.args.forEach(visit);
    seen.add(term);
  };
  roots.forEach(visit);
  return [...seen];
}

/** A loop of the vertex, which stands for one or more of the nest's. `at` is the innermost of them. */
interface Joined {
  count: PerVertex;
  readonly at: number;
}

/** Joins neighbouring loops wherever every source runs on from one into the next. */
function joinLoops<Leaf>({ loops, sources }: Nest<Leaf>, reduced: boolean): Joined[] {
  const joined: Joined[] = [];
  for (const [at, { count }] of [...loops.entries()].reverse()) {
    if (loops[at].reduced !== reduced || count === 1) continue;
    const inner = joined[0];
    const size = inner?.count;
    if (
      typeof size === "number" &&
      [...sources.values()].every(({ strides }) => strides[at] === strides[inner.at] * size)
    ) {
      inner.count = typeof count === "number" ? count * size : count.map((each) => each * size);
    } else joined.unshift({ count, at });
  }
  return joined.length ? joined : [{ count: 1, at: -1 }];
}

/** Other numbers are fields, so that a mean over 768 elements and one over 1,024 share their code. */
const PLAIN_LITERALS = [0, 1, -1, 2, 0.5, Infinity, -Infinity, Number.NaN];

function asTranspose<Leaf>(
  { outputs, sources }: Nest<Leaf>,
  loops: readonly Joined[],
): BoundVertex | undefined {
  const [{ term, block }] = outputs;
  const source = outputs.length === 1 && term.kind === "leaf" ? sources.get(term.leaf) : undefined;
  if (!source?.block) return undefined;
  const from = { ...source.block, offset: source.offset, strides: loops.map(({ at }) => source.strides[at]) };
  return transposeVertex(
    from,
    block,
    loops.map(({ count }) => count as number),
  );
}

export function nestVertex<Leaf>(nest: Nest<Leaf>): BoundVertex {
  const parallel = joinLoops(nest, false);
  const transposing = asTranspose(nest, parallel);
  if (transposing) return transposing;
  const b = new Binder();
  const reduced = joinLoops(nest, true);
  const share = nest.shares ? b.parallel(b.value("shares", nest.shares)) : undefined;
  const sizes = parallel.map(({ count }, i) => b.value(`size${i}`, count));
  const narrowest = Math.min(...nest.outputs.map(({ block }) => bytesOf(block.dtype)));
  // A long reduction is worth a worker to itself.
  const grain = (sizeOf(reduced) > 64 ? 4 : VECTOR_BYTES) / narrowest;
  const counters: Expr[] = [];
  for (const i of nestingOf(parallel, grain)) counters[i] = b.parallel(sizes[i]);
  const dense = counters.reduce<Expr>((outer, counter, i) => plus(times(outer, sizes[i]), counter), int(0));
  const overwritable: number[] = [];
  const all = termsIn(nest.outputs.map(({ term }) => term));

  const isDense = ({ offset, strides }: Affine): boolean => {
    let expected = 1;
    for (const { count, at } of parallel.toReversed()) {
      if (at >= 0 && strides[at] !== expected) return false;
      expected *= count as number;
    }
    return offset === 0;
  };
  const stridesOf = (name: string, source: Affine, loops: Joined[]): Expr[] =>
    loops.map((loop, i) => {
      const stride = source.strides[loop.at] ?? 0;
      // What the emitters must see, to use vectors, is spelt out; the rest stays out of the key.
      const known = stride === 0 || (stride === 1 && i === loops.length - 1);
      return known ? int(stride) : b.value(`${name}${i}`, stride);
    });
  const along = (at: readonly Expr[], strides: readonly Expr[]): Expr =>
    plus(...strides.map((stride, i) => times(at[i], stride)));
  let leaves = 0;
  /** A leaf has one edge and one set of fields, however often it is read. */
  const reader = (source: Source, reducing: boolean): ((inner: readonly Expr[]) => Expr) => {
    const name = `${source.block ? "in" : "index"}${leaves++}`;
    const aligned = isDense(source);
    const offset = aligned || source.offset === 0 ? int(0) : b.value(`${name}Offset`, source.offset);
    // A loop of one trip must not pass for the one along which the terms are neighbours.
    const start =
      aligned && !(reducing && parallel[0].at < 0)
        ? dense
        : plus(offset, along(counters, stridesOf(`${name}Stride`, source, parallel)));
    const steps = reducing ? stridesOf(`${name}Step`, source, reduced) : [];
    const edge = source.block && b.operand(name, source.block, "in");
    if (edge !== undefined && aligned && !reducing) overwritable.push(edge);
    return (inner) => {
      const index = plus(along(inner, steps), start);
      return edge === undefined ? index : b.load(edge, index);
    };
  };
  const readers = new Map<Leaf, ReturnType<typeof reader>>();
  const read = (leaf: Leaf, inner: readonly Expr[] | undefined): Expr => {
    const known = readers.get(leaf) ?? reader(nest.sources.get(leaf) as Source, inner !== undefined);
    readers.set(leaf, known);
    return known(inner ?? []);
  };

  const evaluator = (inner?: readonly Expr[]): ((term: Term<Leaf>) => Expr) => {
    const known = new Map<Term<Leaf>, Expr>();
    const evaluate = (term: Term<Leaf>): Expr => {
      const value = known.get(term) ?? compute(term);
      known.set(term, value);
      return value;
    };
    const compute = (term: Term<Leaf>): Expr => {
      const type = computeType(term.dtype);
      switch (term.kind) {
        case "leaf":
          return b.let(read(term.leaf, inner));
        case "literal":
          return type !== "f32" || PLAIN_LITERALS.includes(term.value)
            ? constant(type, term.value)
            : b.value(`constant${leaves++}`, term.value, "f32");
        case "map": {
          const onlyStored = !all.some((user) => "args" in user && user.args.includes(term));
          return b.let(mapExpr(term.fn, term.args.map(evaluate), term.args[0].dtype, term.dtype, onlyStored));
        }
        case "reduce": {
          return wrapTo(term.dtype, reduction(term));
        }
      }
    };
    return evaluate;
  };

  const reduction = (term: Extract<Term<Leaf>, { kind: "reduce" }>): Expr =>
    writeReduction(b, {
      ...term,
      counts: reduced.map(({ count }) => count),
      runsAlongTerms: reduced[reduced.length - 1].at > parallel[parallel.length - 1].at,
      share: share && { index: share, count: nest.shares as number },
      operations: termsIn(term.args).length,
      termAt: (counters) => evaluator(counters)(term.args[0]),
    });

  // Every load comes before the first store, so an output may take the place of an input.
  const values = nest.outputs.map(({ term }) => term).map(evaluator());
  for (const [i, { term, block }] of nest.outputs.entries()) {
    b.store(
      b.operand(`out${i}`, block, "out"),
      share ? plus(sizes.reduce(times, share), dense) : dense,
      values[i],
      onlyMoves(term, nest.sources),
    );
  }
  const names = new Set(
    all.flatMap((term) =>
      term.kind === "map" ? [term.fn] : term.kind === "reduce" ? [`reduce_${term.fn}`] : [],
    ),
  );
  names.delete("annotate");
  const name = [...names].slice(0, 4).join("_") || (nest.sources.size ? "copy" : "fill");
  return b.bind(name, grain, overwritable);
}

/**
 * The order of the parallel loops. A worker runs the last two without stopping, so the longest of the outer loops
 * comes next to the innermost, if rows are whole shares and so can be written in any order.
 */
function nestingOf(loops: readonly Joined[], grain: number): number[] {
  const outer = range(loops.length - 1);
  const counts = loops.map((loop) => sizeOf([loop]));
  if (counts[outer.length] % grain === 0) outer.sort((i, j) => counts[i] - counts[j]);
  return [...outer, outer.length];
}

function sizeOf(loops: readonly Joined[]): number {
  return product(loops.map(({ count }) => mostOf(count)));
}

/** Whether a term's value is always one that was loaded or written down, and so needs no rounding. */
function onlyMoves<Leaf>(term: Term<Leaf>, sources: Nest<Leaf>["sources"]): boolean {
  // An f16 leaf may stand for a product's f32 partials, which are still to be rounded.
  if (term.kind === "leaf") return sources.get(term.leaf)?.block?.dtype !== "f32" || term.dtype === "f32";
  if (term.kind !== "map") return term.kind !== "reduce";
  const passesOn = term.fn === "select" || term.fn === "annotate";
  return term.fn === "bitcast" || (passesOn && term.args.slice(1).every((arg) => onlyMoves(arg, sources)));
}

function mapExpr(fn: ScalarOp, args: Expr[], from: DType, to: DType, onlyStored: boolean): Expr {
  if (fn === "bitcast") return wrapTo(to, convert("bitcast", args[0], computeType(to)));
  if (fn !== "cast") return isFloat(to) ? apply(fn, ...args) : wrapTo(to, apply(fn, ...args));
  const cast = wrapTo(to, convert("cast", args[0], computeType(to)));
  // Storing rounds anyway.
  return to === "f16" && from !== "f16" && !onlyStored ? apply("roundHalf", cast) : cast;
}
