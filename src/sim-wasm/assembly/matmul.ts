// The matrix unit's vertex. Its operands arrive as f32, the weights packed as [g][p] panels.
//
// Each K group is summed in order, in registers, and then added to totals that stay in the first-level
// cache. So every output has the same bits however rows and columns are blocked.
import { checkBounds, checkRead, readable, wroteInOrder } from "./checks";
import { flush, narrowRun, roundHalf, widen } from "./floats";
import { TOTALS_SCRATCH } from "./layout";
import { resolve, scratch, word } from "./thread";

/** 128 rows of 16 totals fill TOTALS_SCRATCH. */
const ROW_BLOCK: u32 = 128;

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
function addProduct(sum: v128, a: v128, b: v128): v128 {
  return f32x4.add(sum, f32x4.mul(a, b));
}

@inline
function settle(totals: usize, sum: v128, mode: u32): void {
  if (mode & ADD) sum = f32x4.add(sum, v128.load(totals));
  if (mode & ROUND) sum = roundHalf(sum);
  // Adding zero gives a sum of negative zeros the sign that it would have had by starting from zero.
  if (mode & FLUSH) sum = flush(f32x4.add(sum, f32x4.splat(0)));
  v128.store(totals, sum);
}

/** Eight vectors of sums, which lie side by side in the totals. */
@inline
function settleEight(at: usize, mode: u32, a: v128, b: v128, c: v128, d: v128, e: v128, f: v128, g: v128, h: v128): void {
  settle(at, a, mode);
  settle(at + 16, b, mode);
  settle(at + 32, c, mode);
  settle(at + 48, d, mode);
  settle(at + 64, e, mode);
  settle(at + 80, f, mode);
  settle(at + 96, g, mode);
  settle(at + 112, h, mode);
}

/** Two rows of 16 columns at a time. `pitch` is the bytes in a row of the input. */
function wideRows(input: usize, end: usize, pitch: u32, panel: usize, totals: usize, mode: u32): void {
  do {
    let x = v128.load32_splat(input);
    let y = v128.load32_splat(input + pitch);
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
    const last = input + pitch - 4;
    do {
      x = v128.load32_splat(input, 4);
      y = v128.load32_splat(input + pitch, 4);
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
      input += 4;
    } while (input !== last);
    if (mode === ADD) settleEight(totals, ADD, a, b, c, d, e, f, g, h);
    else settleEight(totals, mode, a, b, c, d, e, f, g, h);
    input += pitch + 4;
    totals += 128;
  } while (input !== end);
}

/** Four rows of 8 columns at a time. */
function narrowRows(input: usize, end: usize, pitch: u32, panel: usize, totals: usize, mode: u32): void {
  do {
    let v = v128.load(panel);
    let w = v128.load(panel, 16);
    let x = v128.load32_splat(input);
    let a = f32x4.mul(x, v);
    let b = f32x4.mul(x, w);
    x = v128.load32_splat(input + pitch);
    let c = f32x4.mul(x, v);
    let d = f32x4.mul(x, w);
    x = v128.load32_splat(input + pitch * 2);
    let e = f32x4.mul(x, v);
    let f = f32x4.mul(x, w);
    x = v128.load32_splat(input + pitch * 3);
    let g = f32x4.mul(x, v);
    let h = f32x4.mul(x, w);
    let weights = panel;
    const last = input + pitch - 4;
    do {
      v = v128.load(weights, 32);
      w = v128.load(weights, 48);
      x = v128.load32_splat(input, 4);
      a = addProduct(a, x, v);
      b = addProduct(b, x, w);
      x = v128.load32_splat(input + pitch, 4);
      c = addProduct(c, x, v);
      d = addProduct(d, x, w);
      x = v128.load32_splat(input + pitch * 2, 4);
      e = addProduct(e, x, v);
      f = addProduct(f, x, w);
      x = v128.load32_splat(input + pitch * 3, 4);
      g = addProduct(g, x, v);
      h = addProduct(h, x, w);
      weights += 32;
      input += 4;
    } while (input !== last);
    if (mode === ADD) settleEight(totals, ADD, a, b, c, d, e, f, g, h);
    else settleEight(totals, mode, a, b, c, d, e, f, g, h);
    input += pitch * 3 + 4;
    totals += 128;
  } while (input !== end);
}

/** One row of 8 columns, for the rows that are left over. */
@inline
function oneRow(input: usize, pitch: u32, weights: usize, panelPitch: u32, totals: usize, mode: u32): void {
  let x = v128.load32_splat(input);
  let a = f32x4.mul(x, v128.load(weights));
  let b = f32x4.mul(x, v128.load(weights, 16));
  for (let g: u32 = 4; g < pitch; g += 4) {
    weights += panelPitch;
    x = v128.load32_splat(input + g);
    a = addProduct(a, x, v128.load(weights));
    b = addProduct(b, x, v128.load(weights, 16));
  }
  settle(totals, a, mode);
  settle(totals + 16, b, mode);
}

@inline
function addGroup(input: usize, rows: u32, pitch: u32, panel: usize, panelPitch: u32, totals: usize, mode: u32): void {
  let row = rows & (panelPitch === 64 ? ~1 : ~3);
  if (row && panelPitch === 64) wideRows(input, input + row * pitch, pitch, panel, totals, mode);
  else if (row) narrowRows(input, input + row * pitch, pitch, panel, totals, mode);
  for (; row < rows; row++) {
    for (let p: u32 = 0; p < panelPitch; p += 32) {
      oneRow(input + row * pitch, pitch, panel + p, panelPitch, totals + row * panelPitch + p, mode);
    }
  }
}

function multiply(shape: usize, input: usize, weights: usize, out: usize): void {
  const rows = word(shape, 3);
  const pitch = word(shape, 5) << 2;
  const outGroups = word(shape, 6);
  const outGrain = word(shape, 7);
  const half = word(shape, 8) !== 0;
  const groups = word(shape, 9);
  const panelBytes = pitch * outGrain;
  for (let batch = word(shape, 2); batch; batch--) {
    for (let column: u32 = 0; column < outGroups; column++) {
      for (let first: u32 = 0; first < rows; first += ROW_BLOCK) {
        const count = min(ROW_BLOCK, rows - first);
        const totals = half ? scratch + TOTALS_SCRATCH : out;
        for (let group: u32 = 0; group < groups; group++) {
          const mode = (group ? ADD : 0) | (half ? ROUND : group === groups - 1 ? FLUSH : 0);
          const panel = weights + (group * outGroups + column) * panelBytes;
          const start = input + (word(shape, 10 + group) << 2) + first * pitch;
          addGroup(start, count, pitch, panel, outGrain << 2, totals, mode);
        }
        if (half) narrowRun(totals, out, count * outGrain);
        out += (count * outGrain) << (half ? 1 : 2);
      }
    }
    input += word(shape, 4) << 2;
    weights += groups * outGroups * panelBytes;
  }
}

export function matmul(record: usize): void {
  for (let at = record + ((10 + word(record, 9)) << 2), end = record + word(record, 1); at < end; at += 12) {
    multiply(record, resolve(word(at, 0)), resolve(word(at, 1)), resolve(word(at, 2)));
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
      const start = q * word(shape, 4) + word(shape, 10 + group);
      if (start + rows * inGrain > clean) checkRead(0, start, rows * inGrain);
    }
  }
  checkRead(1, 0, batch * groups * inGrain * columns);
  checkBounds(2, batch * rows * columns);
  wroteInOrder(2, batch * rows * columns);
}
