// The functions that the chip has no instruction for, written out in those that it has. They take vectors
// and have no branch, where the library's routines take one element at a time: its sin costs 2,300 issues.
// Each is good to a few units in the last place, for every argument.
import type { Selector } from "./operations.js";
import { constantValue, literalOf, type Value } from "./values.js";

type Operand = Value | number;

const SIGN = 2 ** 31;
const FRACTION = 2 ** 23 - 1;
const LEAST_NORMAL = 2 ** -126;

/** Short names for one selector's operations. */
function arithmetic(s: Selector) {
  const named =
    (op: Parameters<Selector["op"]>[0]) =>
    (...args: Operand[]): Value =>
      s.op(op, ...args);
  const [add, sub, mul] = [named("add"), named("sub"), named("mul")];
  return {
    add,
    sub,
    mul,
    div: named("div"),
    abs: named("abs"),
    neg: named("neg"),
    min: named("min"),
    max: named("max"),
    eq: named("eq"),
    lt: named("lt"),
    and: named("and"),
    shl: named("shl"),
    shr: named("shr"),
    select: named("select"),
    /** Coefficients go from the highest power down. */
    polynomial: (x: Value, [first, ...rest]: readonly number[]): Value =>
      rest.reduce((total: Value, next) => add(mul(total, x), next), constantValue("f32", first)),
    /** Veltkamp's split: the first 12 bits, so that the product of two such numbers is exact. */
    leading(x: Value): Value {
      const scaled = mul(x, 2 ** 12 + 1);
      return sub(scaled, sub(scaled, x));
    },
    /** -1 or 1, by the top bit of some u32s. */
    signOf: (bits: Value): Value => s.bitcast(s.op("or", s.op("and", bits, SIGN), 127 << 23), "f32"),
  };
}

/** A minimax fit of atanh(erf(x)) / x in x². Beyond its range it only grows, so tanh saturates as erf does. */
const ATANH_ERF = [
  1.4185201e-7, -5.66847193e-6, 8.76373052e-5, -0.000619784601, -0.000191830869, 0.102769056, 1.12837927,
];

export function erf(s: Selector, x: Value): Value {
  const { mul, polynomial } = arithmetic(s);
  return s.op("tanh", mul(x, polynomial(mul(x, x), ATANH_ERF)));
}

/** Kahan's way: the rounding error of exp cancels between the two uses of it. */
export function expm1(s: Selector, x: Value): Value {
  const { sub, mul, div, abs, eq, lt, select } = arithmetic(s);
  const grown = s.op("exp", x);
  const less = sub(grown, 1);
  return select(eq(grown, 1), x, select(lt(abs(x), 1), mul(less, div(x, s.op("log", grown))), less));
}

/** The quotient makes up for the rounding of 1 + x. */
export function log1p(s: Selector, x: Value): Value {
  const { add, sub, mul, div, eq, select } = arithmetic(s);
  const sum = add(x, 1);
  return select(s.op("or", eq(sum, 1), eq(x, Infinity)), x, mul(s.op("log", sum), div(x, sub(sum, 1))));
}

/** Taylor's series of atan(t) / t in t². Within tan(π / 8) of zero it reaches the last place. */
const ATAN_SERIES = [17, 15, 13, 11, 9, 7, 5, 3, 1].map((power) => (power % 4 === 1 ? 1 : -1) / power);

export function atan2(s: Selector, y: Value, x: Value): Value {
  const { add, sub, mul, div, abs, eq, lt, select, polynomial, signOf } = arithmetic(s);
  const [across, up] = [abs(x), abs(y)];
  const steep = lt(across, up);
  const quotient = div(select(steep, across, up), select(steep, up, across));
  // Two zeros count as flat, and two infinities as diagonal.
  const slope = select(eq(up, across), select(eq(up, 0), 0, 1), quotient);
  const high = lt(Math.SQRT2 - 1, slope);
  const t = select(high, div(sub(slope, 1), add(slope, 1)), slope);
  const octant = add(mul(t, polynomial(mul(t, t), ATAN_SERIES)), select(high, Math.PI / 4, 0));
  const quadrant = select(steep, sub(Math.PI / 2, octant), octant);
  const backwards = lt(signOf(s.bitcast(x, "u32")), 0);
  return mul(select(backwards, sub(Math.PI, quadrant), quadrant), signOf(s.bitcast(y, "u32")));
}

/** A minimax fit of sin(πf) / f in f², for |f| up to a half. */
const SIN_PI = [0.0775602542, -0.598242067, 2.55006972, -5.16770968, 3.14159264];
/** Below this, sin x is x and cos x is 1. The table of 1 / π starts at its exponent. */
const TINY_ANGLE = 2 ** -12;

/**
 * Payne and Hanek's reduction, in 32-bit words. With |x| = m · 2^e for a whole m, the bits of 2^e / π
 * above the units only add whole turns, so a window of the table and a product that wraps give |x| / π
 * modulo 2. Near a zero the leading bits cancel, so a second window gives 24 more.
 */
export function sinOrCos(s: Selector, name: "sin" | "cos", x: Value): Value {
  const { add, sub, mul, abs, min, max, lt, and, shl, shr, select, polynomial, signOf } = arithmetic(s);
  const bits = s.bitcast(x, "u32");
  const row = max(sub(s.cast(shr(shl(bits, 1), 24), "i32"), 127 + Math.log2(TINY_ANGLE)), 0);
  const mantissa = s.op("or", and(bits, FRACTION), 2 ** 23);
  const scaled = mul(s.cast(s.cast(mantissa, "i32"), "f32"), 2 ** -32);
  /** |x| / π · 2^(31 + depth), modulo 2^32, to within 3. Floats supply the carry from the word below. */
  const window = (depth: number): Value => {
    const word = (offset: number): Value =>
      s.byLane("int.inversePi", "u32", row, constantValue("i32", offset));
    const carry = s.byLane("float.truncate", "i32", mul(scaled, s.cast(word(depth + 32), "f32")));
    return add(mul(mantissa, word(depth)), s.cast(carry, "u32"));
  };
  // A cosine is a sine a quarter turn later.
  const coarse = add(window(0), name === "cos" ? 2 ** 30 : 0);
  const fine = s.cast(window(24), "i32");
  // The fraction is high · 2^-23 + fine · 2^-55. The two windows overlap by 8 bits, which absorbs their errors.
  const high = shr(add(sub(shr(s.cast(shl(coarse, 1), "i32"), 1), shr(fine, 24)), 128), 8);
  const fraction = add(mul(s.cast(high, "f32"), 2 ** -23), mul(s.cast(fine, "f32"), 2 ** -55));
  const nearestIsOdd = add(coarse, 2 ** 30);
  const sign = signOf(name === "sin" ? s.op("xor", nearestIsOdd, bits) : nearestIsOdd);
  const wave = min(max(mul(fraction, polynomial(mul(fraction, fraction), SIN_PI)), -1), 1);
  // x - x is NaN unless x is finite.
  return select(lt(abs(x), TINY_ANGLE), name === "sin" ? x : 1, add(mul(wave, sign), sub(x, x)));
}

/** Taylor's series of (atanh(t) - t) / t³ in t². */
const ATANH_TAIL = [11, 9, 7, 5, 3].map((power) => 1 / power);
/** 2 / ln 2, and its first 12 bits. */
const TO_LOG2 = 2 * Math.LOG2E;
const TO_LOG2_HIGH = Math.round(TO_LOG2 * 2 ** 10) / 2 ** 10;
const SQRT_HALF_BITS = 0x3f3504f3;

/** log2 of a positive, normal x, to 29 bits, as a sum whose first term has only 12. */
function preciseLog2(s: Selector, x: Value): [high: Value, low: Value] {
  const { add, sub, mul, div, shl, shr, polynomial, leading } = arithmetic(s);
  // x = 2^n · (1 + u), with 1 + u from √½ to √2. Then ln(1 + u) = 2 atanh(t), for t = u / (2 + u).
  const bits = s.bitcast(x, "i32");
  const exponent = shr(sub(bits, SQRT_HALF_BITS), 23);
  const n = s.cast(exponent, "f32");
  const u = sub(s.bitcast(sub(bits, shl(exponent, 23)), "f32"), 1);
  const inverse = div(1, add(u, 2));
  const [tHigh, uHigh] = [leading(mul(u, inverse)), leading(u)];
  const remainder = sub(sub(sub(u, add(tHigh, tHigh)), mul(tHigh, uHigh)), mul(tHigh, sub(u, uHigh)));
  const tLow = mul(remainder, inverse);
  const t = add(tHigh, tLow);
  const square = mul(t, t);
  const tail = add(tLow, mul(mul(t, square), polynomial(square, ATANH_TAIL)));
  const exact = mul(tHigh, TO_LOG2_HIGH);
  const rest = add(mul(tHigh, TO_LOG2 - TO_LOG2_HIGH), mul(tail, TO_LOG2));
  const high = leading(add(n, add(exact, rest)));
  return [high, add(add(sub(n, high), exact), rest)];
}

/** Adding this rounds to a whole number, which is left in the low bits of the sum. */
const WHOLE = 1.5 * 2 ** 23;

/** 2^(y · log2 |x|), with more than 24 bits until the exponent is split off. Special cases are those of C. */
export function pow(s: Selector, x: Value, y: Value): Value {
  const { add, sub, mul, abs, neg, min, max, eq, lt, and, shl, shr, select, leading, signOf } = arithmetic(s);
  if (literalOf(y) === 2) return mul(x, x);
  const clamp = (value: Value, limit: number): Value => min(max(value, -limit), limit);
  const size = abs(x);
  const [logHigh, logLow] = preciseLog2(s, size);
  // Past this, the power of any x but 1 is out of range.
  const bounded = clamp(y, 2 ** 40);
  const yHigh = leading(bounded);
  const high = mul(yHigh, logHigh);
  const low = add(mul(sub(bounded, yHigh), logHigh), mul(bounded, logLow));
  const shifted = add(clamp(add(high, low), 200), WHOLE);
  const fraction = clamp(add(sub(high, sub(shifted, WHOLE)), low), 1);
  // The whole part is applied in two halves, each of which is a normal float.
  const whole = sub(s.bitcast(shifted, "i32"), 0x4b400000);
  const halves = [shr(whole, 1), sub(whole, shr(whole, 1))].map((n) =>
    s.bitcast(shl(add(n, 127), 23), "f32"),
  );
  const ordinary = halves.reduce((a, b) => mul(a, b), s.op("exp", mul(fraction, Math.LN2)));

  const [isZero, isInfinite] = [lt(size, LEAST_NORMAL), eq(size, Infinity)];
  const limit = select(lt(0, select(isZero, neg(y), y)), Infinity, 0);
  const magnitude = select(s.op("or", isZero, isInfinite), limit, ordinary);
  const isWhole = (value: Value): Value => eq(s.op("trunc", value), value);
  const isOdd = and(isWhole(y), s.op("not", isWhole(mul(y, 0.5))));
  const signed = mul(magnitude, select(isOdd, signOf(s.bitcast(x, "u32")), 1));
  const complex = and(and(lt(x, 0), s.op("not", isInfinite)), s.op("not", isWhole(y)));
  const invalid = s.op("or", complex, s.op("or", s.op("ne", x, x), s.op("ne", y, y)));
  return select(s.op("or", eq(y, 0), eq(x, 1)), 1, select(invalid, Number.NaN, signed));
}
