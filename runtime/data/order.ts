// The order of samples, and their cutting into batches. A checkpoint's position relies on these orders staying as they are.
import { counting } from "../../ir/base/columns.js";
import type { Arrays } from "../engine.js";
import { concatRows, rowCount, sliceRows, takeRows } from "./rows.js";

/** MurmurHash3's 32-bit finaliser. */
function mix(value: number): number {
  const a = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return (b ^ (b >>> 16)) >>> 0;
}

/** A numbered series of draws from [0, 1), which depends only on the keys. */
export function uniformDraws(...keys: number[]): (index: number) => number {
  const key = keys.reduce((hash, each) => mix(hash + each + 0x9e3779b9), 0);
  return (index) => mix(key ^ mix(index)) / 2 ** 32;
}

/** A Fisher-Yates shuffle that depends only on its arguments. */
export function shuffledOrder(count: number, ...keys: number[]): Int32Array {
  const draw = uniformDraws(...keys);
  const order = counting(count);
  for (let i = count - 1; i > 0; i--) {
    const j = Math.floor(draw(i) * (i + 1));
    [order[i], order[j]] = [order[j], order[i]];
  }
  return order;
}

/** Chunks of exactly `size` rows, and a shorter one at the end. Each is a copy. */
export async function* rebatched(chunks: AsyncIterable<Arrays>, size: number): AsyncGenerator<Arrays> {
  let held: Arrays[] = [];
  let count = 0;
  for await (const chunk of chunks) {
    for (let at = 0; at < rowCount(chunk); ) {
      const end = Math.min(rowCount(chunk), at + size - count);
      const piece = sliceRows(chunk, at, end);
      count += end - at;
      at = end;
      // What waits for more rows is copied now, since a source may fill one buffer again and again.
      held.push(count < size ? concatRows([piece]) : piece);
      if (count < size) continue;
      yield concatRows(held);
      held = [];
      count = 0;
    }
  }
  if (count) yield concatRows(held);
}

/** Shuffles up to `buffer` rows at a time, and carries half of them on to mix with the next. */
export async function* shuffledStream(
  chunks: AsyncIterable<Arrays>,
  buffer: number,
  ...keys: number[]
): AsyncGenerator<Arrays> {
  const half = Math.ceil(buffer / 2);
  let carried: Arrays | undefined;
  let round = 0;
  for await (const fresh of rebatched(chunks, half)) {
    const rows: Arrays = carried ? concatRows([carried, fresh]) : fresh;
    const order = shuffledOrder(rowCount(rows), ...keys, round++);
    carried = takeRows(rows, order.subarray(0, half));
    if (order.length > half) yield takeRows(rows, order.subarray(half));
  }
  if (carried) yield carried;
}
