// Which loops of a vertex take vectors on the IPU, and which of their accesses move one whole.

import { isFloat } from "../base/dtype.js";
import type { Expr, LoopVertex, Statement } from "./ir.js";
import { chooseLaneAxis, type LaneAxis, type Variation, variationAlong } from "./lanes.js";
import { definitionsIn, expressionsOf, statementsIn, termsOf } from "./walk.js";

export type Access = Extract<Expr, { kind: "load" }> | Extract<Statement, { kind: "store" }>;

export interface IpuLanes {
  /** Four where halves move or masks are drawn, and two for floats alone. */
  readonly lanes: 1 | 2 | 4;
  /** "none" exactly when there is one lane. */
  readonly axis: LaneAxis;
  /** What workers' shares are multiples of: the vertex's grain, in whole vectors. */
  readonly grain: number;
  /** The loops that have lanes, by counter, and how expressions vary along each. */
  readonly loops: ReadonlyMap<number, (expr: Expr) => Variation>;
  /** Accesses that move a whole vector. Others that differ between lanes go lane by lane. */
  isWide(access: Access): boolean;
  /** Expressions of fields alone. Unless each is a multiple of `lanes`, the codelet runs its scalar form. */
  readonly aligned: readonly Expr[];
}

/** An index multiplied out into a sum of products, signs aside. Each product is a list of factors. */
function productsOf(index: Expr, definitions: ReadonlyMap<number, Expr>): Expr[][] {
  const defined = index.kind === "local" && definitions.get(index.id);
  if (defined) return productsOf(defined, definitions);
  if (index.kind !== "op" || !["add", "sub", "mul"].includes(index.op)) return [[index]];
  const [left, right] = index.args.map((arg) => productsOf(arg, definitions));
  return index.op === "mul" ? left.flatMap((a) => right.map((b) => [...a, ...b])) : [...left, ...right];
}

function accessesIn(body: readonly Statement[], ...more: Expr[]): Access[] {
  const statements = statementsIn(body).filter((statement) => statement.kind !== "expect");
  const terms = [...statements.flatMap(expressionsOf), ...more].flatMap(termsOf);
  return [...terms.filter((term) => term.kind === "load"), ...statements.filter((s) => s.kind === "store")];
}

/** What must be a multiple of the lanes for an access to be aligned; undefined if no field can promise it. */
function alignmentOf(products: Expr[][], counter: number): Expr[] | undefined {
  const fixed = (factor: Expr): boolean =>
    termsOf(factor).every(({ kind }) => kind !== "local" && kind !== "load");
  const offsets = products
    .filter(([first, second]) => second || first.kind !== "local" || first.id !== counter)
    .map((factors) => factors.filter(fixed));
  if (offsets.some((factors) => factors.length === 0)) return undefined;
  return offsets.map((factors) =>
    factors.reduce((a, b): Expr => ({ kind: "op", op: "mul", type: "i32", args: [a, b] })),
  );
}

export function ipuLanes(vertex: LoopVertex): IpuLanes {
  const axis = chooseLaneAxis(vertex);
  const last = <T>(list: readonly T[]): T => list[list.length - 1];
  const candidates =
    axis === "parallel"
      ? [{ counter: last(vertex.parallel).id, body: vertex.body, accesses: accessesIn(vertex.body) }]
      : statementsIn(axis === "reduce" ? vertex.body : [])
          .filter((statement) => statement.kind === "reduce")
          .map(({ loops, body, value }) => ({
            counter: last(loops).id,
            body,
            accesses: accessesIn(body, value),
          }));

  const definitions = definitionsIn(vertex.body);
  const nameOf = (access: Access): string => JSON.stringify([access.edge, access.index]);
  const loops = new Map<number, (expr: Expr) => Variation>();
  const wide = new Set<string>();
  const aligned = new Map<string, Expr>();
  const bools: { access: Access; offsets: Expr[] }[] = [];
  let halves = false;
  for (const { counter, body, accesses } of candidates) {
    const variation = variationAlong(counter, body);
    for (const access of accesses) {
      const { dtype } = vertex.edges[access.edge];
      const offsets =
        variation(access.index) === "unit" && alignmentOf(productsOf(access.index, definitions), counter);
      if (offsets && dtype === "bool") bools.push({ access, offsets });
      if (!offsets || !isFloat(dtype)) continue;
      for (const offset of offsets) aligned.set(JSON.stringify(offset), offset);
      wide.add(nameOf(access));
      loops.set(counter, variation);
      halves ||= dtype === "f16" || Boolean(vertex.generator?.draws);
    }
  }
  const lanes = halves ? 4 : wide.size ? 2 : 1;
  // Four bools move as a word, if that is aligned whenever the floats are.
  for (const { access, offsets } of bools)
    if (lanes === 4 && offsets.every((offset) => aligned.has(JSON.stringify(offset))))
      wide.add(nameOf(access));
  /** A multiple of an aligned offset needs no test of its own. */
  const isImplied = (offset: Expr): boolean =>
    offset.kind === "op" &&
    offset.op === "mul" &&
    offset.args.some((factor) => aligned.has(JSON.stringify(factor)) || isImplied(factor));
  let grain = vertex.grain;
  while (axis === "parallel" && grain % lanes) grain *= 2;
  return {
    lanes,
    axis: wide.size ? axis : "none",
    grain,
    loops,
    isWide: (access) => wide.has(nameOf(access)),
    aligned: [...aligned.values()].filter((offset) => !isImplied(offset)),
  };
}
