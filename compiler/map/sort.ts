// Sorting and top-k, by a fixed network: chunks are sorted where they lie, then merged in pairs.

import { type DType, isFloat, RANGE } from "../../ir/base/dtype.js";
import { ceilDiv, powerOfTwoFrom, product, range } from "../../ir/base/shape.js";
import type { OpOf } from "../../ir/graph/graph.js";
import { WORKERS } from "../../ir/program/target.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import { mergeVertex, type Pair, sortVertex } from "../../ir/vertex/kinds/sort.js";
import { type Layout, originAlong } from "../layout/layout.js";
import { rowMajor } from "../layout/order.js";
import { takeSpans } from "../layout/spans.js";
import type { View } from "../layout/view.js";
import { orderKey } from "../passes/order-key.js";
import { mapFused } from "./fused.js";
import { iota } from "./indexed.js";
import type { Mapper } from "./mapper.js";
import { deliver } from "./relayout.js";
import { layoutOf } from "./spread.js";
import { cast, type Formula, leaf, literal, mapTerm } from "./terms.js";
import { placedValue, splat, type Value, wholeVariable } from "./value.js";
import { padAlong, reshape, sliceAlong } from "./views.js";

const [LEAST, GREATEST] = RANGE.i32;
const CHUNK = { least: 32, most: 4096 };

const word = (value: number): Formula => literal("i32", value);
const powerOfTwo = (size: number): number => powerOfTwoFrom(Math.max(1, size));
const both = <A, B>([a, b]: Pair<A>, change: (item: A) => B): Pair<B> => [change(a), change(b)];

/** The value of a key. Every NaN comes back as one, and a zero with the sign that `negativeZero` says. */
function decoded(key: Formula, negativeZero: Formula, dtype: DType): Formula {
  if (dtype === "u32") return mapTerm("bitcast", [mapTerm("xor", [key, word(LEAST)])], dtype);
  if (!isFloat(dtype)) return cast(key, dtype);
  const negative = mapTerm("or", [mapTerm("lt", [key, word(0)]), negativeZero]);
  return mapTerm(
    "bitcast",
    [mapTerm("or", [mapTerm("abs", [key]), mapTerm("select", [negative, word(LEAST), word(0)])])],
    dtype,
  );
}

/** Chunk i of the result is chunk `i ^ flip`, or itself where there is none. */
function partnerOf(view: View, flip: number): View {
  const [piece] = view.pieces;
  const chunks = view.shape[1];
  const spans = range(chunks).map((i) => ({
    ...takeSpans(piece.axes[1], (i ^ flip) < chunks ? i ^ flip : i, 1, 1)[0],
    start: i,
  }));
  return { ...view, pieces: [{ ...piece, axes: piece.axes.with(1, spans) }] };
}

function stage(
  mapper: Mapper,
  layout: Layout,
  bind: (out: Pair<Block>) => ReturnType<typeof sortVertex>,
): Pair<Value> {
  const out: Pair<number> = [mapper.variable("i32", layout), mapper.variable("i32", layout)];
  mapper.compute(layout.tiles, bind(both(out, (variable) => mapper.blocks(variable))));
  return both(out, (variable) => placedValue(wholeVariable(mapper, variable, layout)));
}

/** Sorts the rows of keys and indices, each [rows, size], and keeps the first of each. */
function sortPairs(mapper: Mapper, pair: Pair<Value>, keep: number): Pair<Value> {
  const [rows, size] = pair[0].shape;
  const { tileCount } = mapper.site;
  // Each worker takes whole chunks.
  const share = powerOfTwo((rows * size) / tileCount / WORKERS);
  const length = Math.min(powerOfTwo(size), Math.max(CHUNK.least, Math.min(CHUNK.most, share)));
  const chunks = ceilDiv(size, length);
  const shape = [rows, chunks, length];
  const perBlock = Math.min(chunks, ceilDiv(chunks, Math.max(1, Math.floor(tileCount / rows))));
  const layout = layoutOf(
    mapper,
    { dtype: "i32", shape },
    [ceilDiv(rows, Math.floor(tileCount / ceilDiv(chunks, perBlock))), perBlock, length],
    rowMajor(3),
  );
  const [blockRows] = layout.extents;
  const held = (values: Pair<Value>): Pair<Block> =>
    both(values, (value) => deliver(mapper, mapper.place(value).view, layout));
  const padded = held(
    both(pair, (value) =>
      reshape(mapper, padAlong(mapper, value, 1, 0, chunks * length - size, GREATEST), shape),
    ),
  );
  let sorted = stage(mapper, layout, (out) => sortVertex(blockRows * perBlock, length, padded, out));
  for (let run = 1; run < chunks; run *= 2) {
    for (let gap = run; gap >= 1; gap /= 2) {
      const flip = gap === run ? 2 * run - 1 : gap;
      const sizes = {
        rows: blockRows,
        chunks: perBlock,
        length,
        firstChunk: originAlong(layout, 1),
        rowChunks: chunks,
        flip,
      };
      const [own, partner] = [
        held(sorted),
        both(sorted, (value) => deliver(mapper, partnerOf(mapper.place(value).view, flip), layout)),
      ];
      sorted = stage(mapper, layout, (out) => mergeVertex(sizes, own, partner, out));
    }
  }
  return both(sorted, (value) =>
    sliceAlong(mapper, reshape(mapper, value, [rows, chunks * length]), 1, 0, keep),
  );
}

export function mapSort(mapper: Mapper, x: Value, { descending, keep }: OpOf<"sort">): Value[] {
  const shape = x.shape.with(-1, keep);
  if (product(shape) === 0) return [splat({ dtype: x.dtype, shape }, 0), splat({ dtype: "i32", shape }, 0)];
  const rows = reshape(mapper, x, [product(x.shape.slice(0, -1)), x.shape[x.shape.length - 1]]);
  const input = leaf(rows);
  const directed = (key: Formula): Formula => (descending ? mapTerm("not", [key]) : key);
  // -0 sorts as 0, so its sign travels in the lowest bit of its index.
  const sign = isFloat(x.dtype)
    ? cast(mapTerm("eq", [mapTerm("bitcast", [input], "i32"), word(LEAST)]), "i32")
    : word(0);
  const tagged = mapTerm("add", [mapTerm("shl", [leaf(iota(mapper, rows.shape, 1)), word(1)]), sign]);
  const [keys, tags] = mapFused(mapper, {
    shape: rows.shape,
    outputs: [directed(orderKey({ map: mapTerm, word }, input, input.dtype)), tagged],
  });
  const [key, tag] = both(sortPairs(mapper, [keys, tags], keep), leaf);
  const negativeZero = mapTerm("eq", [mapTerm("and", [tag, word(1)]), word(1)]);
  const outputs = [decoded(directed(key), negativeZero, x.dtype), mapTerm("shr", [tag, word(1)])];
  return mapFused(mapper, { shape: rows.shape.with(1, keep), outputs }).map((value) =>
    reshape(mapper, value, shape),
  );
}
