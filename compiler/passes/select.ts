// Replaces a `sort` by cheaper ways to find its first `keep` elements, where there are any.
//
// The sorting network takes many steps, in each of which one worker walks a whole chunk. Two other
// methods use only reductions and gathers, which spread over all tiles:
//
// - Ranking compares every element with every other. It is quadratic, and fastest on short rows.
// - Filtering cuts a row into groups. The best k elements lie in the k groups with the best maxima, so
//   the best 50 of 32,000 are the best 50 of 1,250, after the best 50 of 1,280 maxima.
//
// Filtering solves its smaller problems by whichever method is cheapest. All three are stable.

import { isFloat, RANGE } from "../../ir/base/dtype.js";
import { ceilDiv, product, type Shape } from "../../ir/base/shape.js";
import type { Body, ValueId } from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import { type Arithmetic, orderKey } from "./order-key.js";
import { Writer } from "./writer.js";

const [LEAST] = RANGE.i32;

/** Rough cycles, read off the estimate. They only choose the method. */
const CYCLES = {
  network: { least: 45_000, perDoubling: 12_000, perElementAndPass: 20, chunk: 32 },
  ranking: { least: 4000, perPair: 12 },
  filtering: { least: 8000, perElement: 20 },
};

type Method = { readonly cycles: number } & (
  | { readonly kind: "network" | "ranking" }
  | { readonly kind: "filtering"; readonly group: number }
);

/** For the best `keep` of `size` elements, in `load` rows for each tile. */
function cheapest(load: number, size: number, keep: number): Method {
  const { network, ranking, filtering } = CYCLES;
  const levels = Math.log2(size);
  const waiting = network.least + network.perDoubling * Math.max(0, levels - Math.log2(network.chunk));
  const methods: Method[] = [
    {
      kind: "network",
      cycles: Math.max(waiting, (network.perElementAndPass * load * size * levels ** 2) / 2),
    },
    { kind: "ranking", cycles: ranking.least + ranking.perPair * load * size * (size + keep) },
  ];
  // This makes the maxima and the candidates equally many.
  const group = Math.floor(Math.sqrt(size / keep));
  if (group > 1) {
    const parts = [ceilDiv(size, group), keep, keep * group].map((each) => cheapest(load, each, keep).cycles);
    const cycles = parts.reduce((a, b) => a + b, filtering.least + filtering.perElement * load * size);
    methods.push({ kind: "filtering", group, cycles });
  }
  return methods.reduce((best, method) => (method.cycles < best.cycles ? method : best));
}

/** Keys are i32[rows, size]. Each method gives the positions of the `keep` greatest, the greatest first. */
class Selection extends Writer {
  best(keys: ValueId, keep: number, tiles: number): ValueId {
    const [rows, size] = this.into.types[keys].shape;
    const method = cheapest(rows / tiles, size, keep);
    if (method.kind === "filtering") return this.filter(keys, keep, method.group, tiles);
    return method.kind === "ranking"
      ? this.rank(keys, keep)
      : this.addAll({ kind: "sort", descending: true, keep }, keys)[1];
  }

  keysOf(x: ValueId): ValueId {
    const { dtype, shape } = this.into.types[x];
    const arithmetic: Arithmetic<ValueId> = {
      map: (fn, args, to) => this.add({ kind: "map", fn, ...(to && { to }) }, ...args),
      word: (value) => this.full({ dtype: "i32", shape }, value),
    };
    return orderKey(arithmetic, isFloat(dtype) ? this.cast(x, "f32") : x, dtype);
  }

  reversed(keys: ValueId): ValueId {
    return this.add({ kind: "map", fn: "not" }, keys);
  }

  /** For each row, the entries at its own positions. */
  take(x: ValueId, positions: ValueId): ValueId {
    return this.add({ kind: "gather", batchRank: 1, inRange: true }, x, positions);
  }

  private rank(keys: ValueId, keep: number): ValueId {
    const [rows, size] = this.into.types[keys].shape;
    const pairs = [rows, size, size];
    const [own, other] = [this.spread(keys, pairs, 2), this.spread(keys, pairs, 1)];
    const earlier = this.map("lt", this.iota(pairs, 2), this.iota(pairs, 1));
    const ahead = this.select(earlier, this.map("le", own, other), this.map("lt", own, other));
    const ranks = this.add({ kind: "reduce", fn: "add", axes: [2] }, this.cast(ahead, "i32"));
    const places = [rows, keep, size];
    const found = this.map("eq", this.spread(ranks, places, 1), this.iota(places, 1));
    const positions = this.select(found, this.iota(places, 2), this.full({ dtype: "i32", shape: places }, 0));
    return this.add({ kind: "reduce", fn: "add", axes: [2] }, positions);
  }

  private filter(keys: ValueId, keep: number, group: number, tiles: number): ValueId {
    const [rows, size] = this.into.types[keys].shape;
    const groups = ceilDiv(size, group);
    // The padding comes last, so it loses every tie.
    const pad = {
      kind: "pad",
      before: [0, 0],
      after: [0, groups * group - size],
      between: [0, 0],
      value: LEAST,
    } as const;
    const grouped = this.reshape(size % group ? this.add(pad, keys) : keys, [rows, groups, group]);
    const winners = this.best(this.add({ kind: "reduce", fn: "max", axes: [2] }, grouped), keep, tiles);
    // The candidates stay in the row's order, which decides their ties.
    const inOrder = this.take(winners, this.best(this.reversed(winners), keep, tiles));
    const chosen = this.best(this.reshape(this.take(grouped, inOrder), [rows, keep * group]), keep, tiles);
    const starts = this.map("mul", this.take(inOrder, this.map("div", chosen, { number: group })), {
      number: group,
    });
    return this.map("add", starts, this.map("rem", chosen, { number: group }));
  }

  /** Repeats `x` along a new axis. */
  private spread(x: ValueId, shape: Shape, axis: number): ValueId {
    return this.add({ kind: "broadcast", shape }, this.reshape(x, shape.with(axis, 1)));
  }

  private iota(shape: Shape, axis: number): ValueId {
    return this.add({ kind: "iota", shape, axis });
  }
}

export function selectInsteadOfSorting(body: Body, tiles: number): Body {
  let changed = false;
  const rewritten = rewriteBody(body, (node, [x], into) => {
    if (node.op.kind !== "sort") return undefined;
    const { keep, descending } = node.op;
    const { shape } = into.types[x];
    const [rows, size] = [product(shape.slice(0, -1)), shape[shape.length - 1]];
    if (rows * keep === 0 || cheapest(rows / tiles, size, keep).kind === "network") return undefined;
    changed = true;
    const w = new Selection(into, node);
    const matrix = w.reshape(x, [rows, size]);
    const keys = w.keysOf(matrix);
    const positions = w.best(descending ? keys : w.reversed(keys), keep, tiles);
    return [w.take(matrix, positions), positions].map((y) => w.reshape(y, shape.with(-1, keep)));
  });
  return changed ? rewritten : body;
}
