// Elementwise arithmetic, comparisons, logic and casts.

import { bytesOf, type DType, HALF_MAX, isFloat, isInt, RANGE } from "../../ir/base/dtype.js";
import { HALF_MIN_NORMAL, roundToHalf } from "../../ir/base/half.js";
import { accepts, type ScalarOp } from "../../ir/base/scalar-ops.js";
import { showType } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { convert, emit1, filled, map } from "../primitives.js";
import { checkOptionNames, op, refuse } from "../scope.js";
import { checkValue, describe, Value } from "../value.js";
import {
  align,
  checkDType,
  commonShape,
  conform,
  floatType,
  type Operand,
  resultType,
  tensorOp,
} from "./operands.js";

type Binary = (a: Operand, b: Operand) => Value;

/** Whether rounding to f16 may take more from an operand than its last bits. */
function spoiltByHalf(x: Operand): boolean {
  if (x instanceof Value) return bytesOf(x.dtype) === 4;
  if (typeof x !== "number" || x === 0 || !Number.isFinite(x)) return false;
  return Math.abs(x) > HALF_MAX || Math.abs(x) < HALF_MIN_NORMAL;
}

/** Applies a scalar op in `dtype`. What f16 cannot hold, as in `x.div(1e5)` or `x.div(count)`, keeps its f32 value. */
export function apply(fn: ScalarOp, operands: readonly Operand[], dtype = resultType(operands)): Value {
  if (!accepts(fn, dtype)) throw refuse(`it is not defined for ${dtype}; cast the tensor first`);
  // The lesser or greater of two is the same whether they are rounded before or after.
  const widens = dtype === "f16" && fn !== "min" && fn !== "max" && operands.some(spoiltByHalf);
  const working = widens ? "f32" : dtype;
  return convert(map(fn, ...align(operands, working)), dtype);
}

function binary(name: string, fn: ScalarOp, forBool = fn): Binary {
  return (a, b) => op(name, () => apply(resultType([a, b]) === "bool" ? forBool : fn, [a, b]));
}

export const add = binary("add", "add", "or");
export const sub = binary("sub", "sub");
export const mul = binary("mul", "mul", "and");
export const minimum = binary("minimum", "min", "and");
export const maximum = binary("maximum", "max", "or");
/** The remainder with the sign of `a`. */
export const fmod = binary("fmod", "rem");
export const bitwiseAnd = binary("bitwiseAnd", "and");
export const bitwiseOr = binary("bitwiseOr", "or");
export const bitwiseXor = binary("bitwiseXor", "xor");
export const bitwiseLeftShift = binary("bitwiseLeftShift", "shl");
export const bitwiseRightShift = binary("bitwiseRightShift", "shr");
export const bitwiseNot = tensorOp("bitwiseNot", (x) => apply("not", [x]));
export const neg = tensorOp("neg", (x) => apply("neg", [x]));
export const abs = tensorOp("abs", (x) => apply("abs", [x]));
export const square = tensorOp("square", (x) => mul(x, x));
export const reciprocal = tensorOp("reciprocal", (x) => div(1, x));
export const sign = tensorOp("sign", (x) => sub(convert(gt(x, 0), x.dtype), convert(lt(x, 0), x.dtype)));

export interface DivOptions {
  readonly roundingMode?: "trunc" | "floor";
}

/** True division, which gives a float, unless a rounding mode is named. */
export function div(a: Operand, b: Operand, options: DivOptions = {}): Value {
  return op("div", () => {
    checkOptionNames(options, ["roundingMode"]);
    const dtype = resultType([a, b]);
    const mode = options.roundingMode;
    if (mode === undefined) return apply("div", [a, b], floatType(dtype));
    if (mode !== "trunc" && mode !== "floor")
      throw refuse(`roundingMode must be "trunc" or "floor", but is ${describe(mode)}`);
    if (mode === "trunc") return isFloat(dtype) ? map("trunc", apply("div", [a, b])) : apply("div", [a, b]);
    // Taking the remainder off first keeps a quotient just under a whole number from rounding up to it.
    const rest = fmod(a, b);
    const quotient = isFloat(dtype) ? map("round", apply("div", [sub(a, rest), b])) : apply("div", [a, b]);
    const floored = sub(quotient, convert(signsDiffer(rest, b), dtype));
    return isFloat(dtype) ? where(isnan(rest), apply("div", [a, b]), floored) : floored;
  });
}

function signsDiffer(rest: Value, divisor: Operand): Value {
  return logicalAnd(ne(rest, 0), ne(lt(rest, 0), lt(divisor, 0)));
}

export const floorDivide: Binary = (a, b) => op("floorDivide", () => div(a, b, { roundingMode: "floor" }));

/** The remainder with the sign of `b`. */
export const remainder: Binary = (a, b) =>
  op("remainder", () => {
    const rest = fmod(a, b);
    return where(signsDiffer(rest, b), add(rest, b), rest);
  });

/** Up to here, multiplying is cheaper and more exact than pow. */
const MOST_MULTIPLIED_POWER = 4;

export const pow: Binary = (a, b) =>
  op("pow", () => {
    const dtype = resultType([a, b]);
    if (a instanceof Value && typeof b === "number") {
      const base = convert(a, dtype);
      if (b === 0.5 || b === -0.5) return map(b > 0 ? "sqrt" : "rsqrt", base);
      if (isInt(dtype) && b < 0) throw refuse(`an integer has no power ${b}; cast it to f32 first`);
      if (isInt(dtype) || (Number.isInteger(b) && b >= 0 && b <= MOST_MULTIPLIED_POWER))
        return wholePower(base, b);
    }
    return isInt(dtype) ? integerPower(align([a, b])) : apply("pow", [a, b]);
  });

function wholePower(x: Value, n: number): Value {
  if (n < 2) return n === 1 ? x : filled(x.shape, 1, x.dtype);
  const even = square(wholePower(x, Math.floor(n / 2)));
  return n % 2 ? mul(even, x) : even;
}

/** Exact for every power that fits the type: past 31, only 0, 1 and -1 have one. */
function integerPower([base, exponent]: Value[]): Value {
  const small = logicalAnd(ge(exponent, 0), lt(exponent, 32));
  const bits = where(small, exponent, add(bitwiseAnd(exponent, 1), 2));
  let result = filled(base.shape, 1, base.dtype);
  for (let bit = 1, factor = base; bit < 32; bit *= 2, factor = square(factor))
    result = where(ne(bitwiseAnd(bits, bit), 0), mul(result, factor), result);
  return where(logicalAnd(lt(exponent, 0), ne(abs(base), 1)), 0, result);
}

export const lerp = tensorOp("lerp", (start, end: Operand, weight: Operand) =>
  add(start, mul(sub(end, start), weight)),
);

function comparison(name: string, fn: ScalarOp, swap = false): Binary {
  return (a, b) =>
    op(name, () => {
      let dtype = resultType([a, b]);
      const outside = (x: Operand): boolean =>
        typeof x === "number" && (x < RANGE[dtype][0] || x > RANGE[dtype][1]);
      // A number must not wrap round: every u8 is less than 300.
      if (isInt(dtype) && [a, b].some(outside)) dtype = "f32";
      return map(fn, ...align(swap ? [b, a] : [a, b], accepts(fn, dtype) ? dtype : "u8"));
    });
}

export const eq = comparison("eq", "eq");
export const ne = comparison("ne", "ne");
export const lt = comparison("lt", "lt");
export const le = comparison("le", "le");
export const gt = comparison("gt", "lt", true);
export const ge = comparison("ge", "le", true);

function logical(name: string, fn: ScalarOp): Binary {
  return (a, b) => op(name, () => apply(fn, [a, b], "bool"));
}

export const logicalAnd = logical("logicalAnd", "and");
export const logicalOr = logical("logicalOr", "or");
export const logicalXor = logical("logicalXor", "xor");
export const logicalNot = tensorOp("logicalNot", (x) => apply("not", [x], "bool"));

export const isnan = tensorOp("isnan", (x) => ne(x, x));
export const isinf = tensorOp("isinf", (x) => eq(map("abs", convert(x, "f32")), Infinity));
export const isfinite = tensorOp("isfinite", (x) => lt(map("abs", convert(x, "f32")), Infinity));

const FLOAT_MAX = 3.4028234663852886e38;

export const nanToNum = tensorOp(
  "nanToNum",
  (x, nan: number = 0, posinf: number = FLOAT_MAX, neginf: number = -FLOAT_MAX) => {
    if (!isFloat(x.dtype)) return x;
    const finite = x.dtype === "f16" ? x : where(eq(x, Infinity), posinf, where(eq(x, -Infinity), neginf, x));
    return where(isnan(x), nan, finite);
  },
);

function checkMask(mask: Value): Value {
  if (checkValue(mask).dtype === "bool") return mask;
  throw refuse(`the condition must be bool, but is ${showType(mask)}; compare it first, as in mask.ne(0)`);
}

export function where(condition: Value, a: Operand, b: Operand): Value {
  return op("where", () => {
    // JavaScript cannot tell 1.0 from 1, and two numbers are most often meant as floats.
    const dtype = typeof a === "number" && typeof b === "number" ? "f32" : resultType([a, b]);
    const shape = commonShape([checkMask(condition), a, b]);
    return map(
      "select",
      conform(condition, "bool", shape),
      conform(a, dtype, shape),
      conform(b, dtype, shape),
    );
  });
}

export const maskedFill = tensorOp("maskedFill", (x, mask: Value, value: Operand) =>
  where(mask, conform(value, x.dtype, x.shape), x),
);

/** As in PyTorch, no gradient passes at a bound that is a number, and half does at one that is a tensor. */
export const clamp = tensorOp("clamp", (x, least?: Operand | null, most?: Operand | null) => {
  if ((least ?? most ?? undefined) === undefined)
    throw refuse("give a least value, a greatest value or both");
  // A bound beyond the type's range does nothing, and must not wrap round.
  const [floor, ceiling] = RANGE[x.dtype];
  const low = typeof least === "number" && least <= floor ? undefined : (least ?? undefined);
  const high = typeof most === "number" && most >= ceiling ? undefined : (most ?? undefined);
  if (low === undefined && high === undefined) return x;
  const limit = (value: Value): Value => {
    const raised = low === undefined ? value : maximum(value, low);
    return high === undefined ? raised : minimum(raised, high);
  };
  if (low instanceof Value || high instanceof Value) return limit(x);
  // The next layer keeps the result anyway, but it equals a bound only if every rounding leaves that bound alone.
  const testsResult = [low, high].every(
    (bound) => bound === undefined || roundToHalf(Number(bound)) === bound,
  );
  return customGradient([x], limit, (g, y, [input]) => {
    const tested = testsResult ? y : input;
    const above = low === undefined ? g : where(gt(tested, low), g, 0);
    return [high === undefined ? above : where(lt(tested, high), above, 0)];
  });
});

export const cast = tensorOp("cast", (x, dtype: DType) => convert(x, checkDType(dtype)));

/** The same bits, read as another type of the same size. */
export const bitcast = tensorOp("bitcast", (x, to: DType) => {
  if (bytesOf(checkDType(to)) !== bytesOf(x.dtype) || [to, x.dtype].includes("bool"))
    throw refuse(`${x.dtype} and ${to} are not numbers of one size; use cast to convert values`);
  return to === x.dtype ? x : emit1({ kind: "map", fn: "bitcast", to }, [x]);
});

export const detach = tensorOp("detach", (x) => emit1({ kind: "mark", mark: "stopGradient" }, [x]));
