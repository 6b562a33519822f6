// The general vertex: a fused expression over a nest of loops, some of which it may reduce.
// Elementwise maths, reductions, pooling, depthwise convolution, fills and rearranging copies are
// all this one kind, with different terms and strides.
import { bytesOf, type DType, isFloat } from "../../base/dtype.js";
import { type Combiner, identityOf, type ScalarOp } from "../../base/scalar-ops.js";
import { apply, constant, convert, int, plus, times } from "../build.js";
import { computeType, type Expr } from "../ir.js";
import {
  type Affine,
  Binder,
  type Block,
  type BoundVertex,
  type PerVertex,
  VECTOR_BYTES,
  wrapTo,
} from "./bound.js";

/** A fused expression. A leaf is whatever its writer needs to say where a value comes from. */
export type Term<Leaf> = { readonly dtype: DType } & (
  | { readonly kind: "leaf"; readonly leaf: Leaf }
  | { readonly kind: "literal"; readonly value: number }
  | { readonly kind: "map"; readonly fn: ScalarOp; readonly args: readonly Term<Leaf>[] }
  /** Over the nest's reduced loops. Terms inside and outside it are evaluated apart. */
  | { readonly kind: "reduce"; readonly fn: Combiner; readonly args: readonly [Term<Leaf>] }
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

export function nestVertex<Leaf>(nest: Nest<Leaf>): BoundVertex {
  const b = new Binder();
  const parallel = joinLoops(nest, false);
  const reduced = joinLoops(nest, true);
  const sizes = parallel.map(({ count }, i) => b.value(`size${i}`, count));
  const counters = sizes.map((size) => b.parallel(size));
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
  const along = (name: string, source: Affine, loops: Joined[], at: readonly Expr[]): Expr =>
    plus(
      ...loops.map((loop, i) => {
        const stride = source.strides[loop.at] ?? 0;
        // What the emitters must see, to use vectors, is spelt out; the rest stays out of the key.
        const known = stride === 0 || (stride === 1 && i === loops.length - 1);
        return times(at[i], known ? int(stride) : b.value(`${name}${i}`, stride));
      }),
    );
  let leaves = 0;
  const read = (source: Source, inner: readonly Expr[] | undefined): Expr => {
    const name = `${source.block ? "in" : "index"}${leaves++}`;
    const aligned = isDense(source);
    const start = aligned
      ? dense
      : plus(
          source.offset === 0 ? int(0) : b.value(`${name}Offset`, source.offset),
          along(`${name}Stride`, source, parallel, counters),
        );
    const index = inner ? plus(along(`${name}Step`, source, reduced, inner), start) : start;
    if (!source.block) return index;
    const edge = b.operand(name, source.block, "in");
    if (aligned && !inner) overwritable.push(edge);
    return b.load(edge, index);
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
          return b.let(read(nest.sources.get(term.leaf) as Source, inner));
        case "literal":
          return type !== "f32" || PLAIN_LITERALS.includes(term.value)
            ? constant(type, term.value)
            : b.value(`constant${leaves++}`, term.value, "f32");
        case "map": {
          const onlyStored = !all.some((user) => "args" in user && user.args.includes(term));
          return b.let(mapExpr(term.fn, term.args.map(evaluate), term.args[0].dtype, term.dtype, onlyStored));
        }
        case "reduce": {
          const total = b.let(constant(type, identityOf(term.fn, term.dtype)));
          const counts = reduced.map(({ count }, i) => b.value(`terms${i}`, count));
          b.reduce(total, term.fn, counts, (at) => evaluator(at)(term.args[0]));
          return wrapTo(term.dtype, total);
        }
      }
    };
    return evaluate;
  };

  // Every load comes before the first store, so an output may take the place of an input.
  const values = nest.outputs.map(({ term }) => term).map(evaluator());
  for (const [i, { term, block }] of nest.outputs.entries()) {
    b.store(b.operand(`out${i}`, block, "out"), dense, values[i], onlyMoves(term));
  }
  const names = new Set(
    all.flatMap((term) =>
      term.kind === "map" ? [term.fn] : term.kind === "reduce" ? [`reduce_${term.fn}`] : [],
    ),
  );
  const name = [...names].slice(0, 4).join("_") || (nest.sources.size ? "copy" : "fill");
  const narrowest = Math.min(...nest.outputs.map(({ block }) => bytesOf(block.dtype)));
  // A long reduction is worth a worker to itself.
  return b.bind(name, (sizeOf(reduced) > 64 ? 4 : VECTOR_BYTES) / narrowest, overwritable);
}

function sizeOf(loops: readonly Joined[]): number {
  return loops.reduce((total, { count }) => total * (typeof count === "number" ? count : count[0]), 1);
}

/** Whether a term's value is always one that was loaded or written down, and so needs no rounding. */
function onlyMoves<Leaf>(term: Term<Leaf>): boolean {
  if (term.kind !== "map") return term.kind !== "reduce";
  return term.fn === "bitcast" || (term.fn === "select" && term.args.slice(1).every(onlyMoves));
}

function mapExpr(fn: ScalarOp, args: Expr[], from: DType, to: DType, onlyStored: boolean): Expr {
  if (fn === "bitcast") return wrapTo(to, convert("bitcast", args[0], computeType(to)));
  if (fn !== "cast") return isFloat(to) ? apply(fn, ...args) : wrapTo(to, apply(fn, ...args));
  const cast = wrapTo(to, convert("cast", args[0], computeType(to)));
  // Storing rounds anyway.
  return to === "f16" && from !== "f16" && !onlyStored ? apply("roundHalf", cast) : cast;
}
