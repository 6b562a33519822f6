// The matrix unit's vertex. Its operands arrive as f32, the weights packed as [g][p] panels.
//
// Each K group is summed in order, in registers, and then added to totals that stay in the first-level
// cache. So every output has the same bits however rows and columns are blocked. It is built
// twice: with and without fused multiply-add.
import { checkBounds, checkRead, readable, wroteInOrder } from "./checks";
import { flush, narrowRun, roundHalf, widen } from "./floats";
import { TOTALS_SCRATCH } from "./layout";
import { resolve, scratch, word } from "./thread";

/** The totals of this many rows stay in the first-level cache. */
const ROW_BLOCK: u32 = 128;
/** The size of a row's entry in a record. */
const ROW_BYTES: u32 = 8;

// What to do with a K group's sums.
const ADD: u32 = 1;
const FLUSH: u32 = 2;
const ROUND: u32 = 4;

@inline
function loadFour(from: usize, half: bool): v128 {
  return half ? widen(v128.load16x4_u(from)) : v128.load(from);
}

@inline
function packPanels(from: usize, to: usize, panels: u32, outGrain: u32, half: bool): void {
  const pitch = outGrain << 2;
  // A row of a panel is 32 bytes in either type.
  for (; panels; panels--, to += pitch * (half ? 16 : 8)) {
    for (let p: u32 = 0; p < pitch; p += 16, from += 128) {
      let target = to + p;
      for (let g: u32 = 0; g < 32; g += half ? 8 : 16, target += pitch << 2) {
        const a = loadFour(from + g, half);
        const b = loadFour(from + g + 32, half);
        const c = loadFour(from + g + 64, half);
        const d = loadFour(from + g + 96, half);
        const abLow = v128.shuffle<f32>(a, b, 0, 4, 1, 5);
        const cdLow = v128.shuffle<f32>(c, d, 0, 4, 1, 5);
        const abHigh = v128.shuffle<f32>(a, b, 2, 6, 3, 7);
        const cdHigh = v128.shuffle<f32>(c, d, 2, 6, 3, 7);
        v128.store(target, v128.shuffle<f64>(abLow, cdLow, 0, 2));
        v128.store(target + pitch, v128.shuffle<f64>(abLow, cdLow, 1, 3));
        v128.store(target + pitch * 2, v128.shuffle<f64>(abHigh, cdHigh, 0, 2));
        v128.store(target + pitch * 3, v128.shuffle<f64>(abHigh, cdHigh, 1, 3));
      }
    }
  }
}

export function pack(record: usize): void {
  for (let block = record + 20, end = record + word(record, 1); block < end; block += 8) {
    const from = resolve(word(block, 0));
    const to = resolve(word(block, 1));
    if (word(record, 3) === 16) packPanels(from, to, word(record, 2), word(record, 4), true);
    else packPanels(from, to, word(record, 2), word(record, 4), false);
  }
}

@inline
export function addProduct(sum: v128, a: v128, b: v128): v128 {
  return ASC_FEATURE_RELAXED_SIMD ? f32x4.relaxed_madd(a, b, sum) : f32x4.add(sum, f32x4.mul(a, b));
}

/** Shows how this host rounds. */
export function multiplyAdd(a: f32, b: f32, sum: f32): f32 {
  return f32x4.extract_lane(addProduct(f32x4.splat(sum), f32x4.splat(a), f32x4.splat(b)), 0);
}

@inline
function settled(sum: v128, total: v128, mode: u32): v128 {
  if (mode & ADD) sum = f32x4.add(sum, total);
  if (mode & ROUND) sum = roundHalf(sum);
  // Adding zero gives a sum of negative zeros the sign that it would have had by starting from zero.
  return mode & FLUSH ? flush(f32x4.add(sum, f32x4.splat(0))) : sum;
}

/** Columns 0 to 7 of a row of totals. */
@inline
function settleLow(totals: usize, mode: u32, a: v128, b: v128): void {
  v128.store(totals, settled(a, mode & ADD ? v128.load(totals) : a, mode));
  v128.store(totals, settled(b, mode & ADD ? v128.load(totals, 16) : b, mode), 16);
}

/** Columns 8 to 15. */
@inline
function settleHigh(totals: usize, mode: u32, a: v128, b: v128): void {
  v128.store(totals, settled(a, mode & ADD ? v128.load(totals, 32) : a, mode), 32);
  v128.store(totals, settled(b, mode & ADD ? v128.load(totals, 48) : b, mode), 48);
}

// The loops over a K group are not unrolled, since V8 would then load everything first and spill it.
// `list` to `end` hold the rows' entries, and `pitch` is the bytes in a row of the input.

/** Two rows of 16 columns at a time. */
@inline
function wideRows(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, mode: u32): void {
  const lastWeights = panel + ((pitch - 4) << 4);
  do {
    let first = input + word(list, 0);
    let second = input + word(list, 2);
    let x = v128.load32_splat(first);
    let y = v128.load32_splat(second);
    let w = v128.load(panel);
    let a = f32x4.mul(x, w);
    let e = f32x4.mul(y, w);
    w = v128.load(panel, 16);
    let b = f32x4.mul(x, w);
    let f = f32x4.mul(y, w);
    w = v128.load(panel, 32);
    let c = f32x4.mul(x, w);
    let g = f32x4.mul(y, w);
    w = v128.load(panel, 48);
    let d = f32x4.mul(x, w);
    let h = f32x4.mul(y, w);
    let weights = panel;
    do {
      x = v128.load32_splat(first, 4);
      y = v128.load32_splat(second, 4);
      w = v128.load(weights, 64);
      a = addProduct(a, x, w);
      e = addProduct(e, y, w);
      w = v128.load(weights, 80);
      b = addProduct(b, x, w);
      f = addProduct(f, y, w);
      w = v128.load(weights, 96);
      c = addProduct(c, x, w);
      g = addProduct(g, y, w);
      w = v128.load(weights, 112);
      d = addProduct(d, x, w);
      h = addProduct(h, y, w);
      weights += 64;
      first += 4;
      second += 4;
    } while (weights !== lastWeights);
    first = totals + word(list, 1);
    second = totals + word(list, 3);
    settleLow(first, mode, a, b);
    settleHigh(first, mode, c, d);
    settleLow(second, mode, e, f);
    settleHigh(second, mode, g, h);
    list += 2 * ROW_BYTES;
  } while (list !== end);
}

/** Four rows of 8 columns at a time. */
@inline
function narrowRows(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, mode: u32): void {
  do {
    const first = input + word(list, 0);
    const second = input + word(list, 2);
    const third = input + word(list, 4);
    const fourth = input + word(list, 6);
    let v = v128.load(panel);
    let w = v128.load(panel, 16);
    let x = v128.load32_splat(first);
    let a = f32x4.mul(x, v);
    let b = f32x4.mul(x, w);
    x = v128.load32_splat(second);
    let c = f32x4.mul(x, v);
    let d = f32x4.mul(x, w);
    x = v128.load32_splat(third);
    let e = f32x4.mul(x, v);
    let f = f32x4.mul(x, w);
    x = v128.load32_splat(fourth);
    let g = f32x4.mul(x, v);
    let h = f32x4.mul(x, w);
    let at: u32 = 4;
    do {
      v = v128.load(panel + (at << 3));
      w = v128.load(panel + (at << 3), 16);
      x = v128.load32_splat(first + at);
      a = addProduct(a, x, v);
      b = addProduct(b, x, w);
      x = v128.load32_splat(second + at);
      c = addProduct(c, x, v);
      d = addProduct(d, x, w);
      x = v128.load32_splat(third + at);
      e = addProduct(e, x, v);
      f = addProduct(f, x, w);
      x = v128.load32_splat(fourth + at);
      g = addProduct(g, x, v);
      h = addProduct(h, x, w);
      at += 4;
    } while (at !== pitch);
    settleLow(totals + word(list, 1), mode, a, b);
    settleLow(totals + word(list, 3), mode, c, d);
    settleLow(totals + word(list, 5), mode, e, f);
    settleLow(totals + word(list, 7), mode, g, h);
    list += 4 * ROW_BYTES;
  } while (list !== end);
}

/** A row that is left over, of 16 columns if `wide` and otherwise 8. */
@inline
function oneRow(input: usize, pitch: u32, weights: usize, totals: usize, mode: u32, wide: bool): void {
  let x = v128.load32_splat(input);
  let a = f32x4.mul(x, v128.load(weights));
  let b = f32x4.mul(x, v128.load(weights, 16));
  let c = wide ? f32x4.mul(x, v128.load(weights, 32)) : x;
  let d = wide ? f32x4.mul(x, v128.load(weights, 48)) : x;
  const last = input + pitch - 4;
  do {
    weights += wide ? 64 : 32;
    x = v128.load32_splat(input, 4);
    a = addProduct(a, x, v128.load(weights));
    b = addProduct(b, x, v128.load(weights, 16));
    if (wide) {
      c = addProduct(c, x, v128.load(weights, 32));
      d = addProduct(d, x, v128.load(weights, 48));
    }
    input += 4;
  } while (input !== last);
  settleLow(totals, mode, a, b);
  if (wide) settleHigh(totals, mode, c, d);
}

@inline
function addRows(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool, mode: u32): void {
  let rest = end - ((end - list) & ((wide ? 1 : 3) * ROW_BYTES));
  if (rest !== list) {
    if (wide) wideRows(list, rest, input, pitch, panel, totals, mode);
    else narrowRows(list, rest, input, pitch, panel, totals, mode);
  }
  for (; rest !== end; rest += ROW_BYTES) oneRow(input + word(rest, 0), pitch, panel, totals + word(rest, 1), mode, wide);
}

// Each mode has a function of its own, free of the others' tests and constants. They are exported only
// to keep the optimiser from joining them up again.

export function onlyGroup(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool): void {
  if (wide) addRows(list, end, input, pitch, panel, totals, true, FLUSH);
  else addRows(list, end, input, pitch, panel, totals, false, FLUSH);
}

export function firstGroup(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool): void {
  if (wide) addRows(list, end, input, pitch, panel, totals, true, 0);
  else addRows(list, end, input, pitch, panel, totals, false, 0);
}

export function middleGroup(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool): void {
  if (wide) addRows(list, end, input, pitch, panel, totals, true, ADD);
  else addRows(list, end, input, pitch, panel, totals, false, ADD);
}

export function lastGroup(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool): void {
  if (wide) addRows(list, end, input, pitch, panel, totals, true, ADD | FLUSH);
  else addRows(list, end, input, pitch, panel, totals, false, ADD | FLUSH);
}

export function firstHalfGroup(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool): void {
  if (wide) addRows(list, end, input, pitch, panel, totals, true, ROUND);
  else addRows(list, end, input, pitch, panel, totals, false, ROUND);
}

export function laterHalfGroup(list: usize, end: usize, input: usize, pitch: u32, panel: usize, totals: usize, wide: bool): void {
  if (wide) addRows(list, end, input, pitch, panel, totals, true, ADD | ROUND);
  else addRows(list, end, input, pitch, panel, totals, false, ADD | ROUND);
}

export function matmul(record: usize): void {
  const pitch = word(record, 5) << 2;
  const outGroups = word(record, 6);
  const outGrain = word(record, 7);
  const half = word(record, 8) !== 0;
  const wide = outGrain === 16;
  const groups = word(record, 9);
  const panelBytes = pitch * outGrain;
  const outputs = word(record, 3) * outGrain;
  const list = record + ((11 + groups) << 2);
  const listEnd = list + word(record, 10) * ROW_BYTES;
  for (let vertex = listEnd, end = record + word(record, 1); vertex < end; vertex += 12) {
    let input = resolve(word(vertex, 0));
    let weights = resolve(word(vertex, 1));
    let out = resolve(word(vertex, 2));
    for (let batch = word(record, 2); batch; batch--) {
      for (let column: u32 = 0; column < outGroups; column++) {
        const totals = half ? scratch + TOTALS_SCRATCH : out;
        for (let first = list; first < listEnd; first += ROW_BLOCK * ROW_BYTES) {
          const last = min(first + ROW_BLOCK * ROW_BYTES, listEnd);
          for (let group: u32 = 0; group < groups; group++) {
            const panel = weights + (group * outGroups + column) * panelBytes;
            const start = input + (word(record, 11 + group) << 2);
            if (half) {
              if (group) laterHalfGroup(first, last, start, pitch, panel, totals, wide);
              else firstHalfGroup(first, last, start, pitch, panel, totals, wide);
            } else if (group < groups - 1) {
              if (group) middleGroup(first, last, start, pitch, panel, totals, wide);
              else firstGroup(first, last, start, pitch, panel, totals, wide);
            } else if (group) lastGroup(first, last, start, pitch, panel, totals, wide);
            else onlyGroup(first, last, start, pitch, panel, totals, wide);
          }
        }
        if (half) narrowRun(totals, out, outputs);
        out += outputs << (half ? 1 : 2);
      }
      input += word(record, 4) << 2;
      weights += groups * outGroups * panelBytes;
    }
  }
}

export function auditMatmul(shape: usize): void {
  const batch = word(shape, 2);
  const rows = word(shape, 3);
  const inGrain = word(shape, 5);
  const columns = word(shape, 6) * word(shape, 7);
  const groups = word(shape, 9);
  const clean = readable(0);
  for (let q: u32 = 0; q < batch; q++) {
    for (let group: u32 = 0; group < groups; group++) {
      const start = q * word(shape, 4) + word(shape, 11 + group);
      if (start + rows * inGrain > clean) checkRead(0, start, rows * inGrain);
    }
  }
  checkRead(1, 0, batch * groups * inGrain * columns);
  checkBounds(2, batch * rows * columns);
  wroteInOrder(2, batch * rows * columns);
}
