// What the body of a custom vertex is written with: a checked, typed layer over the loop IR's builder.
import { bytesOf, type DType } from "../../ir/base/dtype.js";
import { accepts, type Combiner } from "../../ir/base/scalar-ops.js";
import { product, type Shape, showShape, stridesOf, type TensorType } from "../../ir/base/shape.js";
import { apply, int, plus, times, VertexBuilder } from "../../ir/vertex/build.js";
import { computeType, type Expr, type Field, type LoopVertex, type ScalarType } from "../../ir/vertex/ir.js";
import { refuse } from "../scope.js";
import { describe } from "../value.js";
import { type Block, exprOf, type OpenVertex, type Operand, type Scalar, Term, typeAmong } from "./scalar.js";

type Index = Operand<"i32">;
type Counters = Scalar<"i32">[];
type Computed<D extends DType> = D extends "f16" ? "f32" : D extends "i8" | "u8" ? "i32" : D & ScalarType;

/** One tile's share of an operand. It takes an index for each axis, or one into the row-major order. */
export interface InputShard<D extends DType = DType> {
  readonly shape: Shape;
  readonly size: number;
  get(...index: Index[]): Scalar<Computed<D>>;
}

export interface OutputShard<D extends DType = DType> extends InputShard<D> {
  set(index: Index | readonly Index[], value: Operand<Computed<D>>): void;
}

export interface Variable<T extends ScalarType> {
  get(): Scalar<T>;
  set(value: Operand<T>): void;
}

export interface VertexBody {
  /** The whole body: independent iterations, which the tile's six workers share. With no counts, one worker runs it once. */
  parallel(counts: Index | readonly Index[], body: (...index: Counters) => void): void;
  /** Iterations in order. */
  for(count: Index, body: (index: Scalar<"i32">) => void): void;
  if(condition: Scalar<"bool">, ifTrue: () => void, ifFalse?: () => void): void;
  /** Combines the terms in any order. A term only loads and computes. */
  reduce<T extends ScalarType = "f32">(
    combiner: Combiner,
    counts: Index | readonly Index[],
    term: (...index: Counters) => { type: T },
  ): Scalar<T>;
  sum<T extends ScalarType = "f32">(
    counts: Index | readonly Index[],
    term: (...index: Counters) => { type: T },
  ): Scalar<T>;
  /** Both choices are computed. */
  where<T extends ScalarType = "f32">(
    condition: Scalar<"bool">,
    ifTrue: { type: T } | number,
    ifFalse: { type: T } | number,
  ): Scalar<T>;
  constant<T extends ScalarType = "f32">(value: number | boolean, type?: T): Scalar<T>;
  variable<T extends ScalarType = "f32">(initial: { type: T } | number): Variable<T>;
  /** Checked mode stops with the message where the condition is false. */
  expect(condition: Scalar<"bool">, message: string): void;
}

type Place = "outside" | "statements" | "term" | "done";
const COMBINERS: readonly Combiner[] = ["add", "mul", "min", "max", "and", "or"];

export class BodyWriter implements OpenVertex {
  private readonly b = new VertexBuilder();
  private block: Block = { open: true };
  private place: Place = "outside";
  private serial = false;
  private narrowest = 4;

  bind(expr: Expr): Term {
    // The counts of the parallel nest are expressions of fields, and have no statements before them.
    const inline = this.place === "outside" || expr.kind === "const";
    return new Term(inline ? expr : this.b.let(expr), this, this.block);
  }

  field(name: string, type: Field["type"]): Term {
    return this.bind(this.b.field(name, type));
  }

  shard(name: string, { dtype, shape }: TensorType, access: "in" | "out"): object {
    const edge = this.b.edge(name, dtype, access);
    if (access === "out") this.narrowest = Math.min(this.narrowest, bytesOf(dtype));
    const get = (...given: unknown[]): Term => {
      this.expectPlace(`${name}.get`, access === "in" || this.serial);
      const index = this.offsetOf(name, shape, given);
      const value = this.bind(this.b.load(edge, index));
      // Writing it back makes a read of what another worker writes a race that checked mode can see.
      if (access === "out" && !this.serial) this.b.store(edge, index, value.read(), true);
      return value;
    };
    const set = (index: unknown, value: unknown): void => {
      if (access === "in") throw refuse(`${name} is an input, and cannot be set; write to an output`);
      this.expectPlace(`${name}.set`);
      this.b.store(
        edge,
        this.offsetOf(name, shape, [index].flat()),
        exprOf(value, computeType(dtype), `a value for ${name}`),
      );
    };
    return { shape, size: product(shape), get, set };
  }

  /** Lets `write` describe the body. */
  finish(name: string, write: (v: VertexBody) => void): LoopVertex {
    const methods: Record<keyof VertexBody, (...args: never[]) => unknown> = {
      parallel: this.parallel.bind(this),
      for: (count: unknown, body: (index: Term) => void) => {
        this.expectPlace("for");
        this.b.for(exprOf(count, "i32", "a count"), (counter) => this.inBlock("statements", [counter], body));
      },
      if: (condition: unknown, ifTrue: () => void, ifFalse = (): void => {}) => {
        this.expectPlace("if");
        const branch = (body: () => void) => () => this.inBlock("statements", [], body);
        this.b.if(exprOf(condition, "bool", "a condition"), branch(ifTrue), branch(ifFalse));
      },
      reduce: this.reduce.bind(this),
      sum: (counts: unknown, term: (...index: Term[]) => unknown) => this.reduce("add", counts, term),
      where: (condition: unknown, ...choices: [unknown, unknown]) => {
        const [a, b] = [0, 1].map((i) => exprOf(choices[i], typeAmong(...choices), "a choice of where"));
        return this.bind(apply("select", exprOf(condition, "bool", "a condition"), a, b));
      },
      constant: (value: unknown, type = typeAmong(value)) => this.bind(exprOf(value, type, "a constant")),
      variable: this.variable.bind(this),
      expect: (condition: unknown, message: string) => {
        this.expectPlace("expect");
        this.b.expect(exprOf(condition, "bool", "a condition"), String(message));
      },
    };
    write(methods as VertexBody);
    if (this.place !== "done") throw refuse("the body must call parallel(counts, (...index) => { ... })");
    this.block.open = false;
    // Shares of this many iterations write whole words, if each iteration writes the next elements.
    return this.b.finish(name, 4 / this.narrowest);
  }

  private parallel(counts: unknown, body: (...index: Term[]) => void): void {
    if (this.place !== "outside") throw refuse("a body has one parallel(); inside it, loop with for()");
    const sizes = [counts].flat().map((count) => exprOf(count, "i32", "a count"));
    this.serial = sizes.every((size) => size.kind === "const" && size.value === 1);
    const counters = (sizes.length ? sizes : [int(1)]).map((size) => this.b.parallel(size));
    this.inBlock("statements", counters.slice(0, sizes.length), body);
    this.place = "done";
  }

  private reduce(combiner: Combiner, counts: unknown, term: (...index: Term[]) => unknown): Term {
    this.expectPlace("a reduction");
    if (!COMBINERS.includes(combiner))
      throw refuse(`reduce takes one of ${COMBINERS.join(", ")}, but got ${describe(combiner)}`);
    const sizes = [counts].flat().map((count) => exprOf(count, "i32", "a count"));
    const total = this.b.fold(combiner, sizes.length ? sizes : [int(1)], (counters) =>
      this.inBlock("term", counters, (...index) => {
        const value = term(...index);
        const type = typeAmong(value);
        if (!accepts(combiner, type)) throw refuse(`${combiner} is not defined for ${type}; cast the term`);
        return exprOf(value, type, "the term of a reduction");
      }),
    );
    return new Term(total, this, this.block);
  }

  private variable(initial: unknown): object {
    this.expectPlace("variable");
    const type = typeAmong(initial);
    const local = this.b.let(exprOf(initial, type, "a variable"));
    const held = new Term(local, this, this.block);
    return {
      get: () => this.bind(held.read()),
      set: (value: unknown) => {
        this.expectPlace("set");
        held.read();
        this.b.assign(local, exprOf(value, type, "the variable's value"));
      },
    };
  }

  private offsetOf(name: string, shape: Shape, index: readonly unknown[]): Expr {
    if (index.length !== shape.length && index.length !== 1)
      throw refuse(
        `${name} is ${showShape(shape)} on each tile, so it takes ${shape.length} indices, or 1; got ${index.length}`,
      );
    const strides = index.length === 1 ? [1] : stridesOf(shape);
    return plus(
      ...index.map((each, axis) => times(exprOf(each, "i32", `an index of ${name}`), int(strides[axis]))),
    );
  }

  private inBlock<T>(place: Place, counters: readonly Expr[], body: (...index: Term[]) => T): T {
    if (typeof body !== "function") throw refuse(`expected a function, but got ${describe(body)}`);
    const outer = [this.block, this.place] as const;
    [this.block, this.place] = [{ open: true }, place];
    const result = body(...counters.map((counter) => new Term(counter, this, this.block)));
    this.block.open = false;
    [this.block, this.place] = outer;
    return result;
  }

  private expectPlace(what: string, allowedInTerm = false): void {
    if (this.place === "statements" || (allowedInTerm && this.place === "term")) return;
    throw refuse(
      this.place === "term"
        ? `${what} cannot stand in the term of a reduction; use for() and a variable()`
        : `${what} must stand inside parallel()`,
    );
  }
}
