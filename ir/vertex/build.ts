// Writes vertex bodies in the loop IR.

import type { DType } from "../base/dtype.js";
import { exactJson } from "../base/exact-json.js";
import { type Combiner, identityOf, isComparison, type ScalarOp } from "../base/scalar-ops.js";
import {
  computeType,
  type Edge,
  type Expr,
  type Field,
  type Loop,
  type LoopVertex,
  type ScalarType,
  type Statement,
  type VertexOp,
} from "./ir.js";

export type Local = Extract<Expr, { kind: "local" }>;

export function constant(type: ScalarType, value: number): Expr {
  return { kind: "const", type, value };
}

export function int(value: number): Expr {
  return constant("i32", value);
}

export function apply(op: VertexOp, ...args: Expr[]): Expr {
  const compares = isComparison(op as ScalarOp);
  return { kind: "op", op, type: compares ? "bool" : args[args.length - 1].type, args };
}

export function convert(op: "cast" | "bitcast", value: Expr, type: ScalarType): Expr {
  return value.type === type ? value : { kind: "op", op, type, args: [value] };
}

function isInt(value: Expr, wanted: number): boolean {
  return value.kind === "const" && value.value === wanted;
}

/** A sum of indices, without the terms that are zero. */
export function plus(...terms: Expr[]): Expr {
  const kept = terms.filter((term) => !isInt(term, 0));
  return kept.length ? kept.reduce((a, b) => apply("add", a, b)) : int(0);
}

/** A product of indices, folded where a factor is 0 or 1. */
export function times(a: Expr, b: Expr): Expr {
  if (isInt(a, 0) || isInt(b, 1)) return a;
  return isInt(b, 0) || isInt(a, 1) ? b : apply("mul", a, b);
}

/** The row-major number of the current iteration of some loops, which lie inside iteration `outer` of others. */
export function iterationOf(loops: readonly Loop[], outer: Expr = int(0)): Expr {
  return loops.reduce(
    (at, { id, count }) => plus(times(at, count), { kind: "local", type: "i32", id }),
    outer,
  );
}

export function withKey(vertex: Omit<LoopVertex, "key">): LoopVertex {
  return { ...vertex, key: exactJson({ ...vertex, key: undefined }) };
}

export class VertexBuilder {
  private readonly edges: Edge[] = [];
  private readonly fields: Field[] = [];
  private readonly nest: Loop[] = [];
  private statements: Statement[] = [];
  private locals = 0;

  edge(name: string, dtype: DType, access: Edge["access"]): number {
    return this.edges.push({ name, dtype, access }) - 1;
  }

  field(name: string, type: Field["type"] = "i32"): Expr {
    return { kind: "field", type, field: this.fields.push({ name, type }) - 1 };
  }

  /** Adds a loop to the parallel nest, inside those already there, and returns its counter. */
  parallel(count: Expr): Local {
    const counter = this.local("i32");
    this.nest.push({ id: counter.id, count });
    return counter;
  }

  load(edge: number, index: Expr): Expr {
    return { kind: "load", type: computeType(this.edges[edge].dtype), edge, index };
  }

  store(edge: number, index: Expr, value: Expr, exact = false): void {
    this.statements.push({ kind: "store", edge, index, value, exact });
  }

  let(value: Expr): Local {
    const local = this.local(value.type);
    this.statements.push({ kind: "let", id: local.id, value });
    return local;
  }

  assign(local: Local, value: Expr): void {
    this.statements.push({ kind: "assign", id: local.id, value });
  }

  for(count: Expr, write: (counter: Local) => void): void {
    const counter = this.local("i32");
    const [body] = this.block(() => write(counter));
    this.statements.push({ kind: "for", loop: { id: counter.id, count }, body });
  }

  reduce(into: Local, combiner: Combiner, counts: readonly Expr[], term: (counters: Local[]) => Expr): void {
    const counters = counts.map(() => this.local("i32"));
    const [body, value] = this.block(() => term(counters));
    const loops = counters.map(({ id }, i) => ({ id, count: counts[i] }));
    this.statements.push({ kind: "reduce", loops, combiner, into: into.id, body, value });
  }

  /** A `reduce` into a new local, which takes its type from the term. */
  fold(combiner: Combiner, counts: readonly Expr[], term: (counters: Local[]) => Expr): Local {
    const counters = counts.map(() => this.local("i32"));
    const [body, value] = this.block(() => term(counters));
    const total = this.let(constant(value.type, identityOf(combiner, value.type)));
    const loops = counters.map(({ id }, i) => ({ id, count: counts[i] }));
    this.statements.push({ kind: "reduce", loops, combiner, into: total.id, body, value });
    return total;
  }

  if(condition: Expr, write: () => void, writeOtherwise: () => void = () => {}): void {
    const [body] = this.block(write);
    const [otherwise] = this.block(writeOtherwise);
    this.statements.push({ kind: "if", condition, body, otherwise });
  }

  expect(condition: Expr, message: string): void {
    this.statements.push({ kind: "expect", condition, message });
  }

  finish(name: string, grain: number): LoopVertex {
    const { edges, fields, nest: parallel, statements: body } = this;
    return withKey({ form: "loops", name, edges, fields, parallel, grain, body });
  }

  private local(type: ScalarType): Local {
    return { kind: "local", type, id: this.locals++ };
  }

  private block<T>(write: () => T): [Statement[], T] {
    const outer = this.statements;
    const inner: Statement[] = [];
    this.statements = inner;
    const result = write();
    this.statements = outer;
    return [inner, result];
  }
}
