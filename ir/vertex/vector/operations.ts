// Instruction selection: each operation of the loop IR, on the widest registers that give its result.
// The tables are total, and an opcode has a cost, so an operation without one does not compile.
//
// f16 arithmetic is used where it stores what f32 arithmetic would. One sum or product of halves rounds
// the same either way, and min, max, sign and selection commute with rounding.
import type { SCALAR_OPS, ScalarOp } from "../../base/scalar-ops.js";
import type { ScalarType, VertexOp } from "../ir.js";
import { atan2, erf, expm1, log1p, pow, sinOrCos } from "./functions.js";
import type { Opcode } from "./instructions.js";
import type { Operand, RegisterType } from "./ir.js";
import { constantValue, Lanes, literalOf, REGISTER_OF, type Value } from "./values.js";

type OpsOver<Domain> = {
  [Op in ScalarOp]: (typeof SCALAR_OPS)[Op]["domain"] extends Domain ? Op : never;
}[ScalarOp];
type Conversion = "cast" | "bitcast";
/** They have an order, so the walk over the statements emits them. */
type Drawing = "random" | "chance" | "roundRandom";
type IntegerOp = Exclude<OpsOver<"number" | "int" | "bits" | "any">, Conversion>;
type FloatOp = Exclude<VertexOp, OpsOver<"int" | "bits"> | Conversion | Drawing>;

type Rule = (s: Selector, ...args: Value[]) => Value;

const isUniform = (args: readonly Value[]): boolean => args.every(({ uniform }) => uniform);

const byLane =
  (opcode: Opcode, type?: ScalarType): Rule =>
  (s, ...args) =>
    s.byLane(opcode, type ?? args[args.length - 1].type, ...args);

const inPairs = (s: Selector, opcode: Opcode, args: readonly Value[]): Operand[] =>
  s.zip(
    args.map((arg) => s.pairs(arg)),
    (...pairs) => s.b.emit(opcode, "float2", ...pairs),
  );

const inQuads = (s: Selector, opcode: Opcode, args: readonly Value[]): Operand[] => [
  s.b.emit(opcode, "half4", ...args.map((arg) => s.quad(arg))),
];

const areHalves = (s: Selector, args: readonly Value[]): boolean =>
  s.count === 4 && args.every(({ exact }) => exact);

/** Arithmetic that rounds, and comparisons. */
const onExactHalves =
  (name: "add" | "sub" | "mul" | "eq" | "ne" | "lt" | "le", type: ScalarType): Rule =>
  (s, ...args) => {
    if (isUniform(args)) return s.byLane(`float.${name}`, type, ...args);
    const half = areHalves(s, args) ? inQuads(s, `half4.${name}`, args) : undefined;
    return { type, uniform: false, wide: inPairs(s, `float2.${name}`, args), half };
  };

const commutingWithRounding =
  (name: "neg" | "abs" | "min" | "max"): Rule =>
  (s, ...args) => {
    if (isUniform(args)) return s.byLane(`float.${name}`, "f32", ...args);
    const half =
      s.count === 4 && args.every((arg) => arg.half) ? inQuads(s, `half4.${name}`, args) : undefined;
    if (areHalves(s, args)) return { type: "f32", uniform: false, half, exact: true };
    // The identity changes only a NaN, into an infinity, which rounds to NaN again.
    const identity = literalOf(args[0]) === (name === "min" ? Infinity : -Infinity);
    const wide = inPairs(s, `float2.${name}`, args);
    return { type: "f32", uniform: false, wide, half: identity ? args[1]?.half : half };
  };

function selectFloats(s: Selector, condition: Value, ...choices: Value[]): Value {
  const { b } = s;
  const uniform = isUniform([condition, ...choices]);
  const exact = choices.every((choice) => choice.exact);
  const [firstIsZero, secondIsZero] = choices.map((choice) => Object.is(literalOf(choice), 0));
  const blend = (type: "float2" | "half4") => (mask: Operand, ifTrue: Operand, ifFalse: Operand) => {
    const first = b.emit(`${type}.bitAnd`, type, ifTrue, mask);
    const second = b.emit(`${type}.bitAndNot`, type, ifFalse, mask);
    return secondIsZero ? first : firstIsZero ? second : b.emit(`${type}.bitOr`, type, first, second);
  };
  const wide = uniform
    ? s.byLane("float.select", "f32", condition, ...choices).wide
    : s.zip([s.pairs(condition), ...choices.map((choice) => s.pairs(choice))], blend("float2"));
  let half: Operand[] | undefined;
  if (uniform || s.count < 4) {
    const lists = [s.scalars(condition), ...choices.map((choice) => s.halves(choice))];
    if (exact) half = s.zip(lists, (...args) => b.emit("half.select", "half", ...args));
  } else {
    // Narrowing one choice costs no more than narrowing the result.
    const toNarrow = choices.filter((choice) => !choice.half && !choice.uniform).length;
    const cheap = toNarrow < 2 && (condition.half || condition.uniform);
    if (exact || cheap) half = [blend("half4")(s.quad(condition), s.quad(choices[0]), s.quad(choices[1]))];
  }
  // Halves that a mask of halves chooses between are widened once, afterwards.
  const staysNarrow = exact && !uniform && s.count === 4 && condition.half;
  return { type: "f32", uniform, wide: staysNarrow ? undefined : wide, half, exact };
}

function roundHalf(s: Selector, x: Value): Value {
  const half = x.half ?? (x.uniform || s.count < 4 ? s.halves(x) : [s.quad(x)]);
  return { type: "f32", uniform: x.uniform, half, exact: true };
}

const ofHalves =
  (name: "exp" | "tanh" | "sigmoid"): Rule =>
  (s, x) => {
    const half =
      x.uniform || s.count < 4
        ? s.halves(x).map((each) => s.b.emit(`half.${name}`, "half", each))
        : inQuads(s, `half4.${name}`, [x]);
    return { type: "f32", uniform: x.uniform, half, exact: true };
  };

/** For functions that tell infinities apart, which f16 arithmetic takes to NaN. */
const inF32 =
  (rule: Rule): Rule =>
  (s, ...args) =>
    rule(s, ...args.map((arg) => ({ type: arg.type, uniform: arg.uniform, wide: s.scalars(arg) })));

const FLOAT_RULES: Readonly<Record<FloatOp, Rule>> = {
  add: onExactHalves("add", "f32"),
  sub: onExactHalves("sub", "f32"),
  mul: onExactHalves("mul", "f32"),
  eq: onExactHalves("eq", "bool"),
  ne: onExactHalves("ne", "bool"),
  lt: onExactHalves("lt", "bool"),
  le: onExactHalves("le", "bool"),
  neg: commutingWithRounding("neg"),
  abs: commutingWithRounding("abs"),
  min: commutingWithRounding("min"),
  max: commutingWithRounding("max"),
  select: selectFloats,
  div: byLane("float.div"),
  rem: byLane("float.rem"),
  sqrt: byLane("float.sqrt"),
  rsqrt: byLane("float.rsqrt"),
  exp: byLane("float.exp"),
  log: byLane("float.log"),
  tanh: byLane("float.tanh"),
  sigmoid: byLane("float.sigmoid"),
  floor: byLane("float.floor"),
  ceil: byLane("float.ceil"),
  round: byLane("float.round"),
  trunc: byLane("float.trunc"),
  sin: (s, x) => sinOrCos(s, "sin", x),
  cos: (s, x) => sinOrCos(s, "cos", x),
  erf,
  expm1,
  log1p,
  pow: inF32(pow),
  atan2: inF32(atan2),
  roundHalf,
  halfExp: ofHalves("exp"),
  halfTanh: ofHalves("tanh"),
  halfSigmoid: ofHalves("sigmoid"),
  annotate: (_s, _label, x) => x,
};

/** Bools that are masks stay masks. */
const logic =
  (name: "bitAnd" | "bitOr" | "bitNot"): Rule =>
  (s, ...args) => {
    const { type } = args[0];
    const isMask = ({ wide }: Value): boolean => !wide || wide[0].type === "float2";
    if (!args.some(isMask)) return s.byLane(`int.${name}`, type, ...args);
    const inHalves = args.every(({ half, uniform }) => half || uniform);
    const half = inHalves ? inQuads(s, `half4.${name}`, args) : undefined;
    return { type, uniform: false, wide: inPairs(s, `float2.${name}`, args), half };
  };

const dividing =
  (name: "div" | "rem"): Rule =>
  (s, x, y) => {
    const divisor = literalOf(y);
    if (divisor === undefined) return s.byLane(`int.${name}`, x.type, x, y);
    const shifts = Number.isInteger(Math.log2(Math.abs(divisor)));
    return s.byLane(shifts ? `int.${name}ByPowerOfTwo` : `int.${name}ByConstant`, x.type, x, y);
  };

const INTEGER_RULES: Readonly<Record<IntegerOp, Rule>> = {
  neg: byLane("int.neg"),
  abs: byLane("int.abs"),
  add: byLane("int.add"),
  sub: byLane("int.sub"),
  mul: byLane("int.mul"),
  min: byLane("int.min"),
  max: byLane("int.max"),
  shl: byLane("int.shl"),
  shr: byLane("int.shr"),
  xor: byLane("int.bitXor"),
  select: byLane("int.select"),
  eq: byLane("int.eq", "bool"),
  ne: byLane("int.ne", "bool"),
  lt: byLane("int.lt", "bool"),
  le: byLane("int.le", "bool"),
  and: logic("bitAnd"),
  or: logic("bitOr"),
  not: logic("bitNot"),
  annotate: (_s, _label, x) => x,
  div: dividing("div"),
  rem: dividing("rem"),
};

export class Selector extends Lanes {
  /** A number takes the type of the last operand that is not one, the condition of a `select` aside. */
  op(op: FloatOp | IntegerOp, ...operands: (Value | number)[]): Value {
    const typed = operands.slice(op === "select" ? 1 : 0).findLast((each) => typeof each !== "number");
    const type = typed?.type ?? "f32";
    const args = operands.map((each) => (typeof each === "number" ? constantValue(type, each) : each));
    return (type === "f32" ? FLOAT_RULES[op as FloatOp] : INTEGER_RULES[op as IntegerOp])(this, ...args);
  }

  cast(x: Value, to: ScalarType): Value {
    if (x.type === to) return x;
    if (to === "bool") return this.op("ne", x, 0);
    if (x.type === "f32") return this.byLane(to === "i32" ? "float.toInt" : "float.toUnsigned", to, x);
    if (to !== "f32") return this.byLane("int.convert", to, x);
    return x.type === "bool" ? this.op("select", x, 1, 0) : this.byLane("int.toFloat", to, x);
  }

  bitcast(x: Value, to: ScalarType): Value {
    if (x.type === "f32" && to !== "f32") return this.cast(this.byLane("float.asInt", "i32", x), to);
    return x.type !== "f32" && to === "f32" ? this.byLane("int.asFloat", to, x) : this.cast(x, to);
  }

  /** A scalar instruction for each lane. */
  byLane(opcode: Opcode, type: ScalarType, ...args: Value[]): Value {
    const register: RegisterType = REGISTER_OF[type];
    const wide = this.zip(
      args.map((arg) => this.scalars(arg)),
      (...scalars) => this.b.emit(opcode, register, ...scalars),
    );
    return { type, uniform: isUniform(args), wide };
  }
}
