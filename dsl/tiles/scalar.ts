// The numbers inside a custom vertex. Each operation becomes a statement where it is written, so a
// value that is used twice is computed once, and a load sees the stores before it.
import { RANGE } from "../../ir/base/dtype.js";
import { accepts, SCALAR_OPS, type ScalarOp } from "../../ir/base/scalar-ops.js";
import { apply, constant, convert } from "../../ir/vertex/build.js";
import type { Expr, ScalarType } from "../../ir/vertex/ir.js";
import { refuse } from "../scope.js";
import { describe } from "../value.js";

export type Operand<T extends ScalarType> = Scalar<T> | (T extends "bool" ? boolean : number);

type Unary<T extends ScalarType, Names extends string> = { [Name in Names]: () => Scalar<T> };
type Binary<T extends ScalarType, Names extends string, R extends ScalarType = T> = {
  [Name in Names]: (other: Operand<T>) => Scalar<R>;
};
type OpsOn<Arity extends number, Domain extends string> = {
  [Op in ScalarOp]: (typeof SCALAR_OPS)[Op] extends { arity: Arity; domain: Domain } ? Op : never;
}[ScalarOp];

type Arithmetic<T extends ScalarType> = Unary<T, "neg" | "abs"> &
  Binary<T, "add" | "sub" | "mul" | "div" | "rem" | "min" | "max"> &
  Binary<T, "lt" | "le" | "gt" | "ge", "bool"> & {
    /** The same bits as another type. */
    bitcast<To extends "f32" | "i32" | "u32">(to: To): Scalar<To>;
  };
type Logic<T extends ScalarType> = Unary<T, "not"> & Binary<T, "and" | "or" | "xor">;

interface Methods {
  f32: Arithmetic<"f32"> & Unary<"f32", OpsOn<1, "float">> & Binary<"f32", OpsOn<2, "float">>;
  i32: Arithmetic<"i32"> & Logic<"i32"> & Binary<"i32", "shl" | "shr">;
  u32: Arithmetic<"u32"> & Logic<"u32"> & Binary<"u32", "shl" | "shr">;
  bool: Logic<"bool">;
}

interface Common<T extends ScalarType> {
  readonly type: T;
  eq(other: Operand<T>): Scalar<"bool">;
  ne(other: Operand<T>): Scalar<"bool">;
  cast<To extends ScalarType>(to: To): Scalar<To>;
}

/** One number on a tile. f16 is computed as f32, and 8-bit integers as i32. */
export type Scalar<T extends ScalarType = "f32"> = Common<T> & Methods[T];

/** A block of statements. What is made in it can be used until it closes. */
export interface Block {
  open: boolean;
}

/** The body under construction. */
export interface OpenVertex {
  /** Gives an expression a name in the current block. */
  bind(expr: Expr): Term;
}

const SCALAR_TYPES: readonly ScalarType[] = ["f32", "i32", "u32", "bool"];

/** A `Scalar` without static types. */
export class Term {
  constructor(
    private readonly expr: Expr,
    readonly vertex: OpenVertex,
    private readonly block: Block,
  ) {}

  get type(): ScalarType {
    return this.expr.type;
  }

  read(): Expr {
    if (this.block.open) return this.expr;
    throw refuse("a value is used outside the loop or branch that made it; keep it in a variable()");
  }

  [Symbol.toPrimitive](): never {
    throw refuse(
      "a value on a tile is not a JavaScript number; compute with methods such as add, and branch with if()",
    );
  }
}

/** A number takes the type that it meets. */
export function exprOf(given: unknown, type: ScalarType, what: string): Expr {
  if (given instanceof Term) {
    if (given.type === type) return given.read();
    throw refuse(`${what} must be ${type}, but is ${given.type}; cast it`);
  }
  const [least, greatest] = RANGE[type];
  const fits =
    type === "bool"
      ? typeof given === "boolean"
      : typeof given === "number" &&
        (type === "f32" || (Number.isInteger(given) && given >= least && given <= greatest));
  if (!fits) throw refuse(`${what} must be ${type}, but is ${describe(given)}`);
  return constant(type, type === "f32" ? Math.fround(Number(given)) : Number(given));
}

/** The type of the first value on a tile among `operands`, or else the one that a plain value suggests. */
export function typeAmong(...operands: unknown[]): ScalarType {
  return (
    operands.find((each) => each instanceof Term)?.type ?? (typeof operands[0] === "boolean" ? "bool" : "f32")
  );
}

function method(name: string, op: ScalarOp, build: (x: Expr, argument: unknown) => Expr): void {
  Object.defineProperty(Term.prototype, name, {
    value(this: Term, argument: unknown): Term {
      if (!accepts(op, this.type)) throw refuse(`${name} is not defined for ${this.type}; cast it`);
      return this.vertex.bind(build(this.read(), argument));
    },
  });
}

for (const op of Object.keys(SCALAR_OPS) as ScalarOp[]) {
  if (op === "cast" || op === "bitcast") {
    const types = SCALAR_TYPES.filter((type) => accepts(op, type));
    method(op, op, (x, to) => {
      if (types.includes(to as ScalarType)) return convert(op, x, to as ScalarType);
      throw refuse(`${op} takes one of ${types.join(", ")}, but got ${describe(to)}`);
    });
  } else if (SCALAR_OPS[op].arity === 1) method(op, op, (x) => apply(op, x));
  else if (op !== "select" && op !== "annotate")
    method(op, op, (x, y) => apply(op, x, exprOf(y, x.type, `the operand of ${op}`)));
}
method("gt", "lt", (x, y) => apply("lt", exprOf(y, x.type, "the operand of gt"), x));
method("ge", "le", (x, y) => apply("le", exprOf(y, x.type, "the operand of ge"), x));
