// Gradients of `map`, with PyTorch's choices where a function has no slope.
import type { ScalarOp } from "../../ir/base/scalar-ops.js";
import { add, div, eq, ge, logicalAnd, lt, mul, neg, sign, square, sub, where } from "../ops/arithmetic.js";
import { convert, map } from "../primitives.js";
import type { Value } from "../value.js";
import type { Rule } from "./rule.js";

/** The gradient of one operand, from that of the result `y` and from the operands. */
type Partial = (g: Value, y: Value, a: Value, b: Value) => Value | undefined;

const same: Partial = (g) => g;
const negated: Partial = (g) => neg(g);

/** Equal operands share the gradient. */
const sharedOnTies = (lost: Value, g: Value, a: Value, b: Value): Value =>
  where(lost, 0, where(eq(a, b), mul(g, 0.5), g));
const ifNotLess: Partial = (g, _, a, b) => sharedOnTies(lt(a, b), g, a, b);
const ifNotGreater: Partial = (g, _, a, b) => sharedOnTies(lt(b, a), g, a, b);

/** g · top / (a² + b²), which is 0 at the origin. */
function atan2Partial(g: Value, top: Value, a: Value, b: Value): Value {
  const radius = add(square(a), square(b));
  return div(mul(g, top), where(eq(radius, 0), 1, radius));
}

/** An empty list is for an op whose result never varies. */
export const PARTIALS: Record<ScalarOp, readonly Partial[]> = {
  neg: [negated],
  abs: [(g, _, a) => mul(g, sign(a))],
  sqrt: [(g, y) => div(mul(g, 0.5), y)],
  rsqrt: [(g, y) => mul(mul(mul(g, -0.5), y), square(y))],
  exp: [(g, y) => mul(g, y)],
  expm1: [(g, y) => mul(g, add(y, 1))],
  log: [(g, _, a) => div(g, a)],
  log1p: [(g, _, a) => div(g, add(a, 1))],
  tanh: [(g, y) => mul(g, sub(1, square(y)))],
  sigmoid: [(g, y) => mul(g, mul(y, sub(1, y)))],
  erf: [(g, _, a) => mul(g, mul(map("exp", neg(square(a))), 2 / Math.sqrt(Math.PI)))],
  sin: [(g, _, a) => mul(g, map("cos", a))],
  cos: [(g, _, a) => neg(mul(g, map("sin", a)))],
  add: [same, same],
  sub: [same, negated],
  mul: [(g, _, __, b) => mul(g, b), (g, _, a) => mul(g, a)],
  div: [(g, _, __, b) => div(g, b), (g, y, _, b) => neg(mul(g, div(y, b)))],
  rem: [same, (g, _, a, b) => neg(mul(g, map("trunc", div(a, b))))],
  min: [ifNotGreater, ifNotLess],
  max: [ifNotLess, ifNotGreater],
  pow: [
    (g, _, a, b) => where(eq(b, 0), 0, mul(g, mul(b, map("pow", a, sub(b, 1))))),
    (g, y, a, b) => where(logicalAnd(eq(a, 0), ge(b, 0)), 0, mul(g, mul(y, map("log", a)))),
  ],
  atan2: [(g, _, a, b) => atan2Partial(g, b, a, b), (g, _, a, b) => atan2Partial(g, neg(a), a, b)],
  annotate: [() => undefined, (g) => g],
  select: [() => undefined, (g, _, flag) => where(flag, g, 0), (g, _, flag) => where(flag, 0, g)],
  cast: [(g, _, a) => convert(g, a.dtype)],
  floor: [],
  ceil: [],
  round: [],
  trunc: [],
  bitcast: [],
  not: [],
  and: [],
  or: [],
  xor: [],
  shl: [],
  shr: [],
  eq: [],
  ne: [],
  lt: [],
  le: [],
};

export const mapRule: Rule<"map"> = ({ op, inputs: [a, b], y, g, give }) => {
  for (const [i, partial] of PARTIALS[op.fn].entries()) give(i, () => partial(g, y, a, b));
};
