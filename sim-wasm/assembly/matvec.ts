// A matmul of which one row or one column is wanted: a matrix times a vector. Each element of the matrix is used
// once, so it is read as it lies on the tile, and is transposed and widened in registers. Terms are added in the
// order of matmul.ts, so the bits are the same.
import { flush, narrow, roundHalf, widen } from "./floats";
import { TOTALS_SCRATCH } from "./layout";
import { addProduct } from "./matmul";
import { resolve, scratch, word } from "./thread";

// How the matrix's elements are read.
const FLOATS: u32 = 0;
const HALVES: u32 = 1;
/**
 * Moving an f16's bits into an f32's places gives 2^-112 times its value, unless it is infinite or NaN.
 * The vector is multiplied by 2^112 to make up for that, which is exact.
 */
const SCALED_HALVES: u32 = 2;

/** The word at which a record's offsets start. */
const OFFSETS: u32 = 11;

/** The f16 in the high half of each lane. */
@inline
function highHalves(words: v128, form: u32): v128 {
  if (form === HALVES) return widen(i32x4.shr_u(words, 16));
  return v128.and(i32x4.shr_s(words, 3), i32x4.splat(0x8fffe000));
}

/** Adds the terms of one 32-bit word of each of four rows. `vector` points at their factors. */
@inline
function addWord(sum: v128, words: v128, vector: usize, form: u32): v128 {
  if (form === FLOATS) return addProduct(sum, words, v128.load32_splat(vector));
  sum = addProduct(sum, highHalves(i32x4.shl(words, 16), form), v128.load32_splat(vector));
  return addProduct(sum, highHalves(words, form), v128.load32_splat(vector, 4));
}

@inline
function storeFour(out: usize, step: u32, totals: v128, half: bool): void {
  if (half) {
    const halves = narrow(totals);
    v128.store16_lane(out, halves, 0);
    v128.store16_lane(out + step, halves, 2);
    v128.store16_lane(out + 2 * step, halves, 4);
    v128.store16_lane(out + 3 * step, halves, 6);
    return;
  }
  const floats = flush(f32x4.add(totals, f32x4.splat(0)));
  if (step === 4) v128.store(out, floats);
  else {
    v128.store32_lane(out, floats, 0);
    v128.store32_lane(out + step, floats, 1);
    v128.store32_lane(out + 2 * step, floats, 2);
    v128.store32_lane(out + 3 * step, floats, 3);
  }
}

/** Copies the vector's K groups to the scratch area, as f32. */
@inline
function gatherVector(record: usize, vector: usize, form: u32): void {
  let to = scratch + TOTALS_SCRATCH;
  for (let group: u32 = 0; group < word(record, 6); group++) {
    const start = vector + word(record, OFFSETS + 2 * group + 1);
    for (let from = start; from < start + 32; from += form === FLOATS ? 16 : 8, to += 16) {
      const four = form === FLOATS ? v128.load(from) : widen(v128.load16x4_u(from));
      v128.store(to, form === SCALED_HALVES ? f32x4.mul(four, i32x4.splat((127 + 112) << 23)) : four);
    }
  }
}

/** Four rows at a time, of which the last four may overlap. False if `form` does not serve for this matrix. */
@inline
function multiply(record: usize, matrix: usize, vector: usize, out: usize, form: u32): bool {
  gatherVector(record, vector, form);
  const rows = word(record, 3);
  const half = word(record, 5) !== 0;
  const step = word(record, 9);
  const offsets = record + OFFSETS * 4;
  const end = offsets + word(record, 6) * 8;
  const wordFactors: u32 = form === FLOATS ? 4 : 8;
  // Adding to a negative zero changes nothing.
  const nothing = i32x4.splat(0x80000000);
  let greatest = i32x4.splat(0);
  for (let next: u32 = 0; next < rows; next += 4) {
    const row = min(next, rows - 4);
    let factors = scratch + TOTALS_SCRATCH;
    let totals = nothing;
    for (let group = offsets; group < end; group += 8) {
      // A row of a K group is 32 bytes in either type.
      let from = matrix + word(group, 0) + (row << 5);
      const last = from + 32;
      let sum = nothing;
      do {
        const a = v128.load(from);
        const b = v128.load(from, 32);
        const c = v128.load(from, 64);
        const d = v128.load(from, 96);
        if (form === SCALED_HALVES) {
          const first = i16x8.max_u(i16x8.add(a, a), i16x8.add(b, b));
          greatest = i16x8.max_u(i16x8.max_u(greatest, first), i16x8.max_u(i16x8.add(c, c), i16x8.add(d, d)));
        }
        const abLow = v128.shuffle<f32>(a, b, 0, 4, 1, 5);
        const cdLow = v128.shuffle<f32>(c, d, 0, 4, 1, 5);
        const abHigh = v128.shuffle<f32>(a, b, 2, 6, 3, 7);
        const cdHigh = v128.shuffle<f32>(c, d, 2, 6, 3, 7);
        sum = addWord(sum, v128.shuffle<f64>(abLow, cdLow, 0, 2), factors, form);
        sum = addWord(sum, v128.shuffle<f64>(abLow, cdLow, 1, 3), factors + wordFactors, form);
        sum = addWord(sum, v128.shuffle<f64>(abHigh, cdHigh, 0, 2), factors + 2 * wordFactors, form);
        sum = addWord(sum, v128.shuffle<f64>(abHigh, cdHigh, 1, 3), factors + 3 * wordFactors, form);
        factors += 4 * wordFactors;
        from += 16;
      } while (from !== last);
      totals = f32x4.add(sum, totals);
      if (half) totals = roundHalf(totals);
    }
    storeFour(out + row * step, step, totals, half);
  }
  // Without its sign, an infinity or a NaN starts with five ones.
  return !v128.any_true(i16x8.ge_u(greatest, i16x8.splat(<i16>0xf800)));
}

// Exported only to keep the optimiser from joining them up, as in matmul.ts.

export function floatMatvec(record: usize, matrix: usize, vector: usize, out: usize): void {
  multiply(record, matrix, vector, out, FLOATS);
}

export function halfMatvec(record: usize, matrix: usize, vector: usize, out: usize): void {
  if (!multiply(record, matrix, vector, out, SCALED_HALVES)) multiply(record, matrix, vector, out, HALVES);
}

export function matvec(record: usize): void {
  const end = record + word(record, 1);
  for (let vertex = record + ((OFFSETS + 2 * word(record, 6)) << 2); vertex < end; vertex += 12) {
    for (let item: u32 = 0; item < word(record, 2); item++) {
      const matrix = resolve(word(vertex, 0)) + item * word(record, 7);
      const vector = resolve(word(vertex, 1)) + item * word(record, 8);
      const out = resolve(word(vertex, 2)) + item * word(record, 10);
      if (word(record, 4)) halfMatvec(record, matrix, vector, out);
      else floatMatvec(record, matrix, vector, out);
    }
  }
}
