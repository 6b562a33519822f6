// Plans a gather whose indices are constants. A general gather sends every index to every part of the table. Here
// each tile's lookups are known, so an exchange brings it just the rows that they name, and it picks among those:
//
//   gather(x, [5, 4, 5, 90, 91, 90])   becomes   gather([[x4, x5], [x90, x91]], [[1, 0, 1], [0, 1, 0]])
import { array } from "../../ir/base/array.js";
import { bytesOf } from "../../ir/base/dtype.js";
import { ceilDiv, product, range, roundUp, sum } from "../../ir/base/shape.js";
import { type Body, isOp, type ValueId } from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import { LEAST_BLOCK_BYTES } from "../layout/cuts.js";
import { Writer } from "./writer.js";

/** Each run of neighbouring rows is a piece of a view and an instruction of an exchange. This many for each tile. */
const MOST_RUNS = 32;

const runsIn = (rows: readonly number[]): number => rows.filter((row, i) => row !== rows[i - 1] + 1).length;

/** In order, and in whole words of `unit` rows, which is what an exchange moves. */
function rowsNamed(indices: readonly number[], unit: number): number[] {
  const words = [...new Set(indices.map((index) => Math.floor(index / unit)))].sort((a, b) => a - b);
  return words.flatMap((word) => range(unit, word * unit));
}

export function planKnownLookups(body: Body, tiles: number): Body {
  let changed = false;
  const rewritten = rewriteBody(body, (node, [table, at], into, from) => {
    if (!isOp(node, "gather") || node.op.batchRank > 0 || node.op.rows) return undefined;
    const indices = Array.from(into.constantBehind(at, ({ kind }) => kind === "reshape")?.data ?? []);
    const { dtype, shape } = into.types[table];
    const [size, ...row] = shape;
    const rowBytes = product(row) * bytesOf(dtype);
    if (indices.length * rowBytes === 0 || indices.some((index) => index < 0 || index >= size))
      return undefined;
    const w = new Writer(into, node);
    const constant = (values: readonly number[], to: readonly number[]): ValueId =>
      w.add({ kind: "constant", value: array(values, to, "i32") });
    const take = (rows: readonly number[]): ValueId =>
      w.add({ kind: "gather", batchRank: 0, rows }, table, constant(rows, [rows.length]));
    const unit = rowBytes < 4 && size % (4 / rowBytes) === 0 ? 4 / rowBytes : 1;
    const length = roundUp(
      Math.max(ceilDiv(indices.length, tiles), ceilDiv(LEAST_BLOCK_BYTES, rowBytes)),
      unit,
    );
    const chunks = range(ceilDiv(indices.length, length)).map((i) =>
      indices.slice(i * length, (i + 1) * length),
    );
    const named = chunks.map((chunk) => rowsNamed(chunk, unit));
    const runs = sum(named.map(runsIn));
    if (runs > MOST_RUNS * tiles) return undefined;
    changed = true;
    const wanted = from.types[node.outputs[0]].shape;
    if (rowBytes % 4 === 0 && runsIn(indices) <= Math.min(2 * runs, MOST_RUNS * tiles))
      return [w.reshape(take(indices), wanted)];
    const width = named.reduce((most, rows) => Math.max(most, rows.length), 0);
    // The rows that follow a chunk's last fill it up, and so add no run.
    const filled = named.flatMap((rows) =>
      range(width).map((i) => rows[i] ?? (rows[rows.length - 1] + 1 + i - rows.length) % size),
    );
    const local = chunks.flatMap((chunk, i) => {
      const places = new Map(named[i].map((each, place) => [each, place]));
      return range(length).map((j) => places.get(chunk[j]) ?? 0);
    });
    const picked = w.add(
      { kind: "gather", batchRank: 1, inRange: true },
      w.reshape(take(filled), [chunks.length, width, ...row]),
      constant(local, [chunks.length, length]),
    );
    const all = w.reshape(picked, [local.length, ...row]);
    const zeros = shape.map(() => 0);
    return [w.reshape(w.slice(all, zeros, [indices.length, ...row]), wanted)];
  });
  return changed ? rewritten : body;
}
