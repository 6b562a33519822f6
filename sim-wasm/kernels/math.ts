// Elementary functions on four f32 lanes, to a few units in the last place. No lane's result depends on
// another lane. The polynomials of log, sin, cos and atan are those of Moshier's Cephes library.

import { i32, type Ref } from "./code.js";
import { ERF_ABOVE, ERF_BELOW, ERF_SATURATES } from "./erf-fit.js";
import { SIGN, type Simd } from "./simd.js";

const LN2_HIGH = 0.693359375;
const LN2_LOW = Math.LN2 - LN2_HIGH;
/** Adding this rounds to a whole number, which is left in the low bits of the sum. */
const WHOLE = 1.5 * 2 ** 23;

/** A fit of (exp(r) - 1 - r) / r² for |r| up to ln 2 / 2. */
const EXP_TAIL = [0.0013882507, 0.00836659565, 0.0416672023, 0.166665431, 0.499999981];

/**
 * exp(x) = 2^n · (1 + rest). `scale` is 2^(n + shift), or 0 where that would be subnormal by one place.
 * The chain of dependent steps is kept short, since its length and not their number sets the speed.
 */
function reduceExp(s: Simd, x: Ref, shift: number): { scale: Ref; rest: Ref } {
  const magic = WHOLE + 127 + shift;
  const sum = s.f("add", s.f("mul", x, Math.LOG2E), magic);
  const n = s.f("sub", sum, magic);
  const r = s.f("sub", s.f("sub", x, s.f("mul", n, LN2_HIGH)), s.f("mul", n, LN2_LOW));
  const square = s.f("mul", r, r);
  const high = s.f("add", s.f("mul", square, EXP_TAIL[0]), s.polynomial(r, EXP_TAIL.slice(1, 3)));
  const low = s.f("add", s.f("mul", s.polynomial(r, EXP_TAIL.slice(3)), square), r);
  return {
    scale: s.shift("shl", sum, 23),
    rest: s.f("add", s.f("mul", high, s.f("mul", square, square)), low),
  };
}

/** What is below 1.7e-38 becomes 0, since subnormal arithmetic is slow. */
export function exp(s: Simd, x: Ref): Ref {
  // 2^128 is no f32, so one doubling goes to the other factor.
  const { scale, rest } = reduceExp(s, s.clamp(x, -87.5, 89), -1);
  return s.f("mul", s.f("add", s.f("add", rest, rest), 2), scale);
}

/** For x from -80 to 80. */
function boundedExpm1(s: Simd, x: Ref): Ref {
  const { scale, rest } = reduceExp(s, x, 0);
  return s.f("add", s.f("mul", rest, scale), s.f("sub", scale, 1));
}

export function expm1(s: Simd, x: Ref): Ref {
  const value = s.where(s.f("gt", x, 20), exp(s, x), boundedExpm1(s, s.clamp(x, -20, 20)));
  return s.v("or", value, s.v("and", x, SIGN));
}

export function tanh(s: Simd, x: Ref): Ref {
  const size = s.f("pmin", s.f("abs", x), 10);
  const grown = boundedExpm1(s, s.f("add", size, size));
  return s.withSign(s.f("div", grown, s.f("add", grown, 2)), x);
}

/** The numerator makes what would be a subnormal quotient 0, since those are slow. */
export function sigmoid(s: Simd, x: Ref): Ref {
  const one = s.v("and", s.f("gt", x, -87.3), s.code.floats(1));
  return s.f("div", one, s.f("add", exp(s, s.f("neg", x)), 1));
}

/** A positive x is 2^n · m, with m from √½ to √2. */
function reduceLog(s: Simd, x: Ref): { n: Ref; m: Ref } {
  const subnormal = s.f("lt", x, 2 ** -126);
  const normal = s.where(subnormal, s.f("convert_i32x4_s", x), x);
  const n = s.shift("shr_s", s.i("sub", normal, s.code.floats(Math.SQRT1_2)), 23);
  return {
    n: s.f("convert_i32x4_s", s.i("sub", n, s.v("and", subnormal, 149))),
    m: s.i("sub", normal, s.shift("shl", n, 23)),
  };
}

/** `value` where x is positive and finite, and elsewhere what every logarithm of x is. */
function logLimits(s: Simd, x: Ref, value: Ref): Ref {
  const limit = s.where(s.f("eq", x, 0), -Infinity, s.where(s.f("lt", x, 0), Number.NaN, x));
  return s.where(s.v("and", s.f("gt", x, 0), s.f("lt", x, Infinity)), value, limit);
}

const LOG_TAIL = [
  7.0376836292e-2, -1.151461031e-1, 1.167699874e-1, -1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1,
  2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1,
];

export function log(s: Simd, x: Ref): Ref {
  const { n, m } = reduceLog(s, x);
  const r = s.f("sub", m, 1);
  const tail = s.f("mul", s.f("sub", s.f("mul", s.polynomial(r, LOG_TAIL), r), 0.5), s.f("mul", r, r));
  const small = s.f("add", s.f("add", tail, s.f("mul", n, LN2_LOW)), r);
  return logLimits(s, x, s.f("add", small, s.f("mul", n, LN2_HIGH)));
}

export function log1p(s: Simd, x: Ref): Ref {
  // The quotient makes up for the rounding of 1 + x.
  const sum = s.f("add", x, 1);
  const value = s.f("mul", log(s, sum), s.f("div", x, s.f("sub", sum, 1)));
  return s.where(s.v("or", s.f("eq", sum, 1), s.f("eq", x, Infinity)), x, value);
}

export function erf(s: Simd, x: Ref): Ref {
  const size = s.f("pmin", s.f("abs", x), 4);
  const square = s.f("mul", size, size);
  const value = s.f(
    "mul",
    size,
    s.f("div", s.polynomial(square, ERF_ABOVE), s.polynomial(square, ERF_BELOW)),
  );
  return s.withSign(s.where(s.f("gt", size, ERF_SATURATES), 1, s.f("pmin", value, 1)), x);
}

/** The first 33 bits of π/2, whose product with a quadrant below 2^20 is exact, and the rest. */
const HALF_PI_HIGH = 1.5707963267341256;
const HALF_PI_LOW = 6.077100506506192e-11;
const GREATEST_ANGLE = 1e6;

export function sinOrCos(s: Simd, name: "sin" | "cos", x: Ref): Ref {
  const size = s.f("abs", x);
  const sum = s.f("add", s.f("mul", size, 2 / Math.PI), WHOLE);
  const r = s.inDoubles([size, s.f("sub", sum, WHOLE)], (angle, n) =>
    s.d("sub", s.d("sub", angle, s.d("mul", n, HALF_PI_HIGH)), s.d("mul", n, HALF_PI_LOW)),
  );
  const square = s.f("mul", r, r);
  const sinTail = s.polynomial(square, [-1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1]);
  const sin = s.f("add", s.f("mul", s.f("mul", sinTail, square), r), r);
  const cos = s.polynomial(
    square,
    [2.443315711809948e-5, -1.388731625493765e-3, 4.166664568298827e-2, -0.5, 1],
  );
  const quadrant = name === "cos" ? s.i("add", sum, 1) : sum;
  const flip = name === "cos" ? s.shift("shl", quadrant, 30) : s.v("xor", s.shift("shl", quadrant, 30), x);
  const near = s.v("xor", s.where(s.i("eq", s.v("and", quadrant, 1), 0), sin, cos), s.v("and", flip, SIGN));

  // Huge angles are rare, and go to the host.
  const { code } = s;
  const far = s.f("gt", size, GREATEST_ANGLE);
  const result = code.cell("v128", near);
  code.if(s.v("any_true", far), () => {
    const exact = s.byLane("f32x4", [x], (angle) => code.now(`call ${name}`, angle));
    code.set(result, s.where(far, exact, near));
  });
  return code.get(result);
}

export function atan2(s: Simd, y: Ref, x: Ref): Ref {
  const [across, up] = [s.f("abs", x), s.f("abs", y)];
  const steep = s.f("gt", up, across);
  const quotient = s.f("div", s.where(steep, across, up), s.where(steep, up, across));
  // Two zeros count as flat, and two infinities as diagonal.
  const slope = s.where(s.f("eq", up, across), s.where(s.f("eq", up, 0), 0, 1), quotient);
  const high = s.f("gt", slope, Math.SQRT2 - 1);
  const r = s.where(high, s.f("div", s.f("sub", slope, 1), s.f("add", slope, 1)), slope);
  const square = s.f("mul", r, r);
  const tail = s.polynomial(
    square,
    [8.05374449538e-2, -1.38776856032e-1, 1.99777106478e-1, -3.33329491539e-1],
  );
  const octant = s.f(
    "add",
    s.f("add", s.f("mul", s.f("mul", tail, square), r), r),
    s.where(high, Math.PI / 4, 0),
  );
  const quadrant = s.where(steep, s.f("sub", Math.PI / 2, octant), octant);
  return s.withSign(s.where(s.i("lt_s", x, 0), s.f("sub", Math.PI, quadrant), quadrant), y);
}

const factorial = (n: number): number => (n ? n * factorial(n - 1) : 1);
/** Taylor series: of log2((1 + t) / (1 - t)) / t in t², and of 2^r. */
const LOG2_SERIES = [15, 13, 11, 9, 7, 5, 3, 1].map((power) => (2 * Math.LOG2E) / power);
const EXP2_SERIES = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0].map((power) => Math.LN2 ** power / factorial(power));

/** In f64, since the exponent magnifies the logarithm's error. Special cases are those of C. */
export function pow(s: Simd, x: Ref, y: Ref): Ref {
  if (y.literal === 2) return s.f("mul", x, x);
  const size = s.f("abs", x);
  const { n, m } = reduceLog(s, size);
  const positive = s.inDoubles([logLimits(s, size, n), m, y], (whole, mantissa, exponent) => {
    const t = s.d("div", s.d("sub", mantissa, 1), s.d("add", mantissa, 1));
    const log2 = s.d("add", whole, s.d("mul", t, s.polynomial(s.d("mul", t, t), LOG2_SERIES, "d")));
    const power = s.d("pmin", s.d("pmax", s.d("mul", log2, exponent), -200), 200);
    const nearest = s.d("nearest", power);
    const scale = s.code.op("i64x2.shl", s.d("add", nearest, 2 ** 52 + 1023), i32(52));
    return s.d("mul", s.polynomial(s.d("sub", power, nearest), EXP2_SERIES, "d"), scale);
  });
  const isWhole = (value: Ref): Ref => s.f("eq", s.f("trunc", value), value);
  const odd = s.v("andnot", isWhole(y), isWhole(s.f("mul", y, 0.5)));
  const signed = s.withSign(s.where(s.f("eq", size, 1), 1, positive), s.v("and", x, odd));
  const complex = s.v("andnot", s.v("and", s.f("lt", x, 0), s.f("gt", x, -Infinity)), isWhole(y));
  return s.where(s.f("eq", y, 0), 1, s.where(complex, Number.NaN, signed));
}
