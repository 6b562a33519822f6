// Writes a loop vertex as a Wasm module. Its one function runs a record: a series of vertices that have
// the same fields and whose operands lie at even steps.

import { type Combiner, identityOf } from "../../ir/base/scalar-ops.js";
import { range } from "../../ir/base/shape.js";
import { iterationOf } from "../../ir/vertex/build.js";
import { modelOf } from "../../ir/vertex/generator.js";
import type { Expr, Loop, LoopVertex, ScalarType, Statement } from "../../ir/vertex/ir.js";
import { chooseLaneAxis, type LaneAxis, variationAlong } from "../../ir/vertex/lanes.js";
import { expressionsOf, statementsIn, termsInStatements, termsOf } from "../../ir/vertex/walk.js";
import { SCRATCH_BYTES } from "../assembly/layout.js";
import { type Cell, Code, i32, type Ref } from "./code.js";
import { EdgeAccess } from "./edges.js";
import type { Listing } from "./listing.js";
import { Simd } from "./simd.js";
import { applyOp, laneOf, product, scalar, sum, type Value, VECTOR_LANES, vectorOf } from "./values.js";

/** "bounds" keeps a user's own vertex inside its operands in fast mode. All three give the same bits. */
export type Checks = "none" | "bounds" | "all";

/** The values of some i32 fields, by position. The kernel is then only for vertices that have them. */
export type Known = Readonly<Record<number, number>>;

/** More, and V8 runs out of registers, as it loads everything first. */
const MOST_UNROLLED = 3;

/** Vertices with a pair of results run this many at a time, which fills two vectors and keeps two sums going. */
const PAIRS_TOGETHER = 4;

function isIndex({ type }: Expr): boolean {
  return type === "i32" || type === "u32";
}

/** Whether the data is floats, and integers only say where it lies. Vertices with equal fields then take one path. */
function keepsIndicesApart({ edges, body }: LoopVertex): boolean {
  return (
    edges.every(({ dtype }) => dtype === "f32" || dtype === "f16") &&
    statementsIn(body).every(({ kind }) => kind !== "if") &&
    termsInStatements(statementsIn(body)).every(
      (term) => term.kind !== "op" || term.args.every((arg) => isIndex(arg) === isIndex(term)),
    )
  );
}

export function emitKernel(vertex: LoopVertex, checks: Checks, known: Known): Listing {
  return new Emitter(vertex, checks, known).write();
}

/** A vertex's `expect` statements. A fault names one by its position here. */
export function expectationsOf(vertex: LoopVertex): Extract<Statement, { kind: "expect" }>[] {
  return statementsIn(vertex.body).filter((statement) => statement.kind === "expect");
}

/**
 * The edges of which iteration i of the parallel nest stores element i, as the last thing that it does
 * with them. One check then does for all their stores.
 */
function edgesWrittenInOrder({ parallel, body }: LoopVertex): number[] {
  const dense = iterationOf(parallel);
  const statements = statementsIn(body);
  return body.flatMap((store) => {
    if (store.kind !== "store" || JSON.stringify(store.index) !== JSON.stringify(dense)) return [];
    const stores = statements.filter((other) => other.kind === "store" && other.edge === store.edge);
    const later = termsInStatements(statements.slice(statements.indexOf(store) + 1));
    const loaded = later.some((term) => term.kind === "load" && term.edge === store.edge);
    return stores.length === 1 && !loaded ? [store.edge] : [];
  });
}

const COSTLY = new Set(
  "exp expm1 log log1p tanh sigmoid erf sin cos pow atan2 rem halfExp halfTanh halfSigmoid random".split(" "),
);

/** Roughly the instructions that the expressions take for one vector. */
export function weightOf(exprs: readonly Expr[]): number {
  const weigh = (term: Expr): number => {
    if (term.kind !== "op") return term.kind === "load" ? 1 : 0;
    return COSTLY.has(term.op) ? 30 : term.type === "i32" ? 0.25 : 1;
  };
  return exprs.flatMap(termsOf).reduce((total, term) => total + weigh(term), 0);
}

/** A local that is assigned to. */
interface Mutable {
  readonly type: ScalarType;
  readonly cells: readonly Cell[];
  readonly uniform: boolean;
}

class Emitter {
  private readonly code = new Code();
  private readonly s = new Simd(this.code);
  private readonly axis: LaneAxis;
  /** An iteration may run twice, so a last vector can overlap the one before it. */
  private readonly mayRepeat: boolean;
  private readonly assigned: Set<number>;
  private readonly varies: (local: Expr) => boolean;
  private readonly locals = new Map<number, Value | Mutable>();
  private fields: Value[] = [];
  private edges: EdgeAccess[] = [];
  /** The vectors in each trip of the loop being written; 0 where it takes one element at a time. */
  private count = 0;
  /** The vertices that share those vectors. */
  private together = 1;
  private iteration = i32(0);

  constructor(
    private readonly vertex: LoopVertex,
    private readonly checks: Checks,
    private readonly known: Known,
  ) {
    this.axis = chooseLaneAxis(vertex);
    this.mayRepeat = this.axis === "parallel" && vertex.edges.every(({ access }) => access !== "inout");
    const targets = statementsIn(vertex.body).flatMap((statement) =>
      statement.kind === "assign" ? [statement.id] : statement.kind === "reduce" ? [statement.into] : [],
    );
    this.assigned = new Set(targets);
    const variation = variationAlong(vertex.parallel[vertex.parallel.length - 1].id, vertex.body);
    this.varies = (local) =>
      this.count > 0 && (variation(local) !== "uniform" || (this.together > 1 && !isIndex(local)));
  }

  write(): Listing {
    const { code, vertex, checks, known } = this;
    const [record, scratch] = code.parameters;
    const word = (index: number, load = "i32.load"): Ref => code.load(`${load} offset=${index * 4}`, record);
    const firstField = 3 + 2 * vertex.edges.length;
    this.fields = vertex.fields.map(({ type }, i) =>
      type === "f32"
        ? { type, vectors: [word(firstField + i, "v128.load32_splat")], uniform: true }
        : scalar(type, known[i] === undefined ? word(firstField + i) : i32(known[i])),
    );
    const counts = vertex.parallel.map((loop) => this.scalarOf(loop.count));
    for (const count of counts) code.if(code.op("i32.le_s", count, i32(0)), () => code.do("return"));
    const iterations = counts.reduce((a, b) => product(code, a, b));
    const inOrder = checks === "none" ? [] : edgesWrittenInOrder(vertex);
    if (checks === "all") code.do("call shareOut", iterations, i32(vertex.grain));
    const runVertices = (nth: Ref, together: number): void => {
      this.together = together;
      this.edges = vertex.edges.map((edge, e) => {
        const first = word(3 + 2 * e);
        const own = code.op("select", scratch, i32(0), code.op("i32.lt_u", first, i32(SCRATCH_BYTES)));
        const step = word(4 + 2 * e);
        const bases = range(together).map((i) =>
          sum(code, [first, own, product(code, i32(i), step), product(code, nth, step)]),
        );
        // An unchecked vertex has no ENTER record, so it must not even ask what is readable.
        if (checks === "none") return new EdgeAccess(this.s, edge, bases, undefined);
        const checking = {
          edge: e,
          readable: edge.access === "out" ? i32(0) : code.now("call readable", i32(e)),
          writes: !inOrder.includes(e),
        };
        return new EdgeAccess(this.s, edge, bases, checking);
      });
      for (const edge of inOrder) code.do("call checkBounds", i32(edge), iterations);
      this.nest(vertex.parallel, true, this.parallelWidths(), () => {
        if (checks === "all") {
          const counters = vertex.parallel.map(({ id }) => this.scalarOf({ kind: "local", type: "i32", id }));
          this.iteration = counters.reduce((outer, counter, i) =>
            sum(code, [product(code, outer, counts[i]), counter]),
          );
        }
        this.block(vertex.body);
      });
      for (const edge of inOrder) code.do("call wroteInOrder", i32(edge), iterations);
    };
    const next = code.cell("i32", i32(0));
    if (this.isPair(counts[counts.length - 1]) && keepsIndicesApart(vertex)) {
      const limit = code.op("i32.and", word(2), i32(-PAIRS_TOGETHER));
      code.loop(next, limit, PAIRS_TOGETHER, true, (nth) => runVertices(nth, PAIRS_TOGETHER));
    }
    code.loop(next, word(2), 1, true, (nth) => runVertices(nth, 1));
    return code.finish();
  }

  /** The chip's vectors hold two f32, so a small tensor often leaves a pair of results on each tile. */
  private isPair(trips: Ref): boolean {
    return trips.literal === 2 && this.axis === "parallel" && this.checks === "none";
  }

  /** A light body is unrolled to outweigh its loop, and a loop inside it to keep several sums going. */
  private parallelWidths(): number[] | undefined {
    if (this.axis !== "parallel") return undefined;
    const statements = statementsIn(this.vertex.body);
    const weight = weightOf(statements.flatMap(expressionsOf));
    const loops = statements.some(({ kind }) => kind === "reduce" || kind === "for");
    if (weight > (loops ? 100 : 24)) return [1, 0];
    return loops || weight < 8 ? [4, 2, 1, 0] : [2, 1, 0];
  }

  /** Writes loops around `write`. With `widths`, the last has lanes: a stage for each number of vectors. */
  private nest(
    loops: readonly Loop[],
    certain: boolean,
    widths: number[] | undefined,
    write: () => void,
  ): void {
    const { code } = this;
    const [{ id, count }, ...inner] = loops;
    const trips = this.scalarOf(count);
    const counter = code.cell("i32", i32(0));
    // A count that is known needs no test for each stage, and a very short innermost loop no loop.
    let done = 0;
    const stage = (step: number, unrolled: number, trip: (now: Ref) => void): void => {
      if (trips.literal === undefined) {
        code.loop(counter, step > 1 ? code.op("i32.and", trips, i32(-step)) : trips, step, certain, trip);
        return;
      }
      const count = Math.max(0, Math.floor((trips.literal - done) / step));
      if (count > unrolled) {
        code.set(counter, i32(done));
        code.loop(counter, i32(done + count * step), step, true, trip);
      } else for (let i = 0; i < count; i++) trip(i32(done + i * step));
      done += count * step;
    };
    if (inner.length || !widths) {
      stage(1, inner.length ? 1 : MOST_UNROLLED, (now) => {
        this.locals.set(id, scalar("i32", now));
        if (inner.length) this.nest(inner, certain, widths, write);
        else write();
      });
      return;
    }
    const lanesAt = (width: number, first: Ref): void => {
      this.count = width;
      this.locals.set(id, { type: "i32", terms: [first], stride: width ? i32(1) : undefined });
      write();
    };
    const isPair = this.isPair(trips);
    if (isPair) {
      // Alone, a pair takes half a vector.
      if (this.together === 1) for (const edge of this.edges) edge.lanes = [0, 1];
      lanesAt(Math.ceil(this.together / 2), i32(0));
    }
    for (const width of isPair ? [] : widths) {
      const left = (trips.literal ?? 0) - done;
      if (!width && left > 1 && done && this.mayRepeat) lanesAt(1, i32(done + left - VECTOR_LANES));
      else stage(width * VECTOR_LANES || 1, 1, (now) => lanesAt(width, now));
    }
    this.count = 0;
  }

  private block(statements: readonly Statement[]): void {
    for (const statement of statements) this.statement(statement);
  }

  private statement(statement: Statement): void {
    const { code } = this;
    switch (statement.kind) {
      case "let": {
        const { id } = statement;
        const value = this.value(statement.value);
        const varies = this.varies({ kind: "local", type: value.type, id });
        this.locals.set(id, this.assigned.has(id) ? this.mutable(value, varies ? this.count : 0) : value);
        break;
      }
      case "assign":
        this.assign(this.locals.get(statement.id) as Mutable, this.value(statement.value));
        break;
      case "store": {
        const [index, value] = [this.value(statement.index), this.value(statement.value)];
        this.edges[statement.edge].store(index, value, statement.exact, this.count, this.iteration);
        break;
      }
      case "for":
        this.nest([statement.loop], false, undefined, () => this.block(statement.body));
        break;
      case "reduce":
        this.reduce(statement);
        break;
      case "if":
        code.if(
          this.scalarOf(statement.condition),
          () => this.block(statement.body),
          () => this.block(statement.otherwise),
        );
        break;
      case "expect":
        if (this.checks === "all") this.expect(statement);
        break;
    }
  }

  private expect(statement: Extract<Statement, { kind: "expect" }>): void {
    const { code, s } = this;
    const value = this.value(statement.condition);
    const holds =
      "vectors" in value
        ? s.i(
            "all_true",
            value.vectors.reduce((a, b) => s.v("and", a, b)),
          )
        : laneOf(code, value);
    const position = i32(expectationsOf(this.vertex).indexOf(statement));
    code.if(code.op("i32.eqz", holds), () => code.do("call failExpectation", position));
  }

  private reduce({ loops, combiner, into, body, value }: Extract<Statement, { kind: "reduce" }>): void {
    const { s } = this;
    const total = this.locals.get(into) as Mutable;
    const term = (): Value => {
      this.block(body);
      return this.value(value);
    };
    const addToTotal = (next: Value): void =>
      this.assign(total, applyOp(s, combiner, total.type, [this.read(total), next], this.count));
    if (this.axis !== "reduce") {
      this.nest(loops, false, undefined, () => addToTotal(term()));
      return;
    }
    // Sixteen partial results, whatever the checks or the threads, so the grouping never changes.
    const { type } = total;
    const identity = type === "f32" && combiner === "add" ? -0 : identityOf(combiner, type);
    const partials = this.mutable(this.value({ kind: "const", type, value: identity }), 4);
    this.nest(loops, false, [4, 1, 0], () => {
      const next = term();
      if (this.count === 0) addToTotal(next);
      for (const [n, cell] of partials.cells.slice(0, this.count).entries()) {
        this.code.set(cell, this.combine(combiner, type, this.code.get(cell), vectorOf(s, next, n)));
      }
    });
    const [a, b, c, d] = partials.cells.map((cell) => this.code.get(cell));
    const join = (x: Ref, y: Ref): Ref => this.combine(combiner, type, x, y);
    const four = join(join(a, b), join(c, d));
    const two = join(four, s.shuffle(4, [2, 3, 0, 1], four));
    const one = s.shuffle(4, [0], join(two, s.shuffle(4, [1, 0, 3, 2], two)));
    addToTotal({ type, vectors: [one], uniform: true });
  }

  /** Folds a vector into partial results. Those of min and max are never NaN, which saves a test. */
  private combine(combiner: Combiner, type: ScalarType, partial: Ref, next: Ref): Ref {
    if (type === "f32" && (combiner === "min" || combiner === "max"))
      return this.s.f(`p${combiner}`, partial, next);
    const args = [partial, next].map((vector) => ({ type, vectors: [vector], uniform: false }));
    return vectorOf(this.s, applyOp(this.s, combiner, type, args, 1), 0);
  }

  /** `count` is its number of vectors, or 0 when all lanes agree. */
  private mutable(value: Value, count: number): Mutable {
    const { code } = this;
    const cells =
      count || value.type === "f32"
        ? Array.from({ length: count || 1 }, (_, n) => code.cell("v128", vectorOf(this.s, value, n)))
        : [code.cell("i32", laneOf(code, value))];
    return { type: value.type, cells, uniform: count === 0 };
  }

  private assign({ cells }: Mutable, value: Value): void {
    for (const [n, cell] of cells.entries()) {
      this.code.set(cell, cell.type === "i32" ? laneOf(this.code, value) : vectorOf(this.s, value, n));
    }
  }

  private read({ type, cells, uniform }: Mutable): Value {
    const refs = cells.map((cell) => this.code.get(cell));
    return cells[0].type === "i32" ? scalar(type, refs[0]) : { type, vectors: refs, uniform };
  }

  private scalarOf(expr: Expr): Ref {
    return laneOf(this.code, this.value(expr));
  }

  private value(expr: Expr): Value {
    const { type } = expr;
    switch (expr.kind) {
      case "const":
        if (type === "f32") return { type, vectors: [this.code.floats(expr.value)], uniform: true };
        return scalar(type, i32(expr.value));
      case "field":
        return this.fields[expr.field];
      case "local": {
        const local = this.locals.get(expr.id) as Value | Mutable;
        return "cells" in local ? this.read(local) : local;
      }
      case "load":
        return this.edges[expr.edge].load(this.value(expr.index), this.count);
      case "op": {
        if (expr.op === "annotate") return this.value(expr.args[1]);
        const model = modelOf(expr);
        if (model) return this.value(model);
        const args = expr.args.map((arg) => this.value(arg));
        return applyOp(this.s, expr.op, type, args, this.count);
      }
    }
  }
}
