// Node 20 has no Float16Array, so the host converts by hand.
import { HALF_MAX } from "./dtype.js";

const float = new Float32Array(1);
const word = new Uint32Array(float.buffer);
export const HALF_MIN_NORMAL = 2 ** -14;

export function halfToFloat(bits: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 31;
  const fraction = bits & 1023;
  if (exponent === 0) return sign * fraction * 2 ** -24;
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  word[0] = ((exponent + 112) << 23) | (fraction << 13);
  return sign * float[0];
}

/**
 * Rounds to nearest even. Whatever is too large saturates at ±65504, as on the chip. That includes
 * infinities, which the chip's arithmetic would turn into NaN: a mask of -Infinity stays a mask.
 */
export function floatToHalf(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  float[0] = value;
  const sign = (word[0] >>> 16) & 0x8000;
  const size = Math.min(Math.abs(float[0]), HALF_MAX);
  if (size < HALF_MIN_NORMAL) {
    // The last place of an f32 near 0.5 is 2^-24, so the addition does the rounding.
    float[0] = size + 0.5;
    return sign | (word[0] - 0x3f000000);
  }
  float[0] = size;
  return sign | ((word[0] - (112 << 23) + 0xfff + ((word[0] >> 13) & 1)) >> 13);
}

/** The f16 nearest to a number. */
export function roundToHalf(value: number): number {
  return halfToFloat(floatToHalf(value));
}

/** Limits a number to the range of f16, without rounding it. */
export function clampToHalf(value: number): number {
  return Math.max(-HALF_MAX, Math.min(HALF_MAX, value));
}
