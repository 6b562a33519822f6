// From the loop IR to the vector IR. `ipu-lanes.ts` says which loop has lanes; this walks the
// statements once for each form of a stretch.
import type { Combiner } from "../../base/scalar-ops.js";
import { range } from "../../base/shape.js";
import { type Access, type IpuLanes, ipuLanes } from "../ipu-lanes.js";
import type { Expr, LoopVertex, Loop as SourceLoop, Statement } from "../ir.js";
import { statementsIn } from "../walk.js";
import { Builder, literal, ONE, type Scope, ZERO } from "./builder.js";
import { finished, neededBy } from "./finish.js";
import type { VectorUnit } from "./instructions.js";
import {
  type Bound,
  costOfTrip,
  issuesOf,
  type Loop,
  type Operand,
  type Step,
  stepsIn,
  type Variable,
  type VectorCode,
} from "./ir.js";
import { combineLinear, type Linear, type OpenLoop, Place, valueOfLinear } from "./memory.js";
import { Selector } from "./operations.js";
import { constantValue, REGISTER_OF, type Value } from "./values.js";

type Reduce = Extract<Statement, { kind: "reduce" }>;

/** Variables that hold a value, in the registers that `like` has. */
interface Mutable {
  readonly like: Value;
  readonly variables: readonly Variable[];
}

/** What leaves every float unchanged. `min` and `max` pass over a NaN. */
const NEUTRAL: Partial<Record<Combiner, number>> = { add: -0, mul: 1, min: Number.NaN, max: Number.NaN };

/** About what the two stretches cost that a share has more when it starts and ends inside rows. */
const SPLIT_ROW_ISSUES = 90;

const bound = (of: Bound["of"]): Bound => ({ kind: "bound", type: "int", of });
const scalarInt = (operand: Operand): Value => ({ type: "i32", uniform: true, wide: [operand] });

class Vectoriser {
  private readonly b = new Builder();
  private s = new Selector(this.b, 1);
  private readonly plan: IpuLanes;
  private readonly locals = new Map<number, Value | Linear | Mutable>();
  /** The locals that need variables: all that change, except by a reduction beside their `let`. */
  private readonly mutated = new Set<number>();
  /** The random words of this iteration that have not been used yet. */
  private drawn: Value[] | undefined;
  private aligned: Operand = literal("bool", 1);

  constructor(
    private readonly vertex: LoopVertex,
    private readonly unit: VectorUnit,
  ) {
    this.plan = ipuLanes(vertex);
    const statements = statementsIn(vertex.body);
    const blocks = statements.flatMap((each) => [
      ...("body" in each ? [each.body] : []),
      ...(each.kind === "if" ? [each.otherwise] : []),
    ]);
    for (const block of [vertex.body, ...blocks])
      for (const each of block) {
        if (each.kind === "assign") this.mutated.add(each.id);
        if (each.kind === "reduce" && !block.some((other) => other.kind === "let" && other.id === each.into))
          this.mutated.add(each.into);
      }
  }

  run(): VectorCode {
    const { b, s, vertex, plan, unit } = this;
    const counts = vertex.parallel.map(({ count }) => this.scalar(count));
    const lanes = plan.axis === "parallel" ? plan.lanes : 1;
    // Rows of whole vectors leave no elements over but the vertex's last.
    const offsets = [
      ...plan.aligned.map((each) => this.scalar(each)),
      ...(lanes > 1 && counts.length > 1 ? counts.slice(-1) : []),
    ];
    if (offsets.length) {
      const all = [...new Set(offsets)].map(scalarInt).reduce((x, y) => s.op("or", x, y));
      [this.aligned] = s.scalars(s.op("eq", s.op("and", all, plan.lanes - 1), 0));
    }
    const { aligned } = this;
    const setup = vertex.body.slice(0, vertex.generator?.setup ?? 0);
    this.block(setup);
    const last = setup.at(-1);
    const seed = last?.kind === "let" ? [this.scalar({ kind: "local", type: "u32", id: last.id })] : [];
    const generator = vertex.generator && { ...vertex.generator, seed: seed[0] };
    const forms = [this.stretch(1), ...(lanes > 1 ? [this.stretch(lanes)] : [])];
    const needed = neededBy([...b.root.steps, ...forms.flat()], [...counts, aligned, ...seed]);
    const [prologue, narrow, wide] = [b.root.steps, ...forms].map((steps) => finished(steps, needed, unit));
    const loops = stepsIn(wide ?? narrow).filter((step) => step.kind === "loop");
    const isFlat = loops.length === Math.min(2, counts.length);
    const iteration = issuesOf(costOfTrip(loops[loops.length - 1], unit)) / lanes;
    const worthSplitting =
      isFlat && !generator?.draws ? Math.floor(SPLIT_ROW_ISSUES / Math.max(iteration, 1 / lanes)) : 0;
    const shortRow = vertex.byColumns ? unit.repeat.trips : worthSplitting;
    return { prologue, counts, grain: plan.grain, shortRow, lanes, aligned, wide, narrow, generator };
  }

  private stretch(lanes: number): Step[] {
    const { b, vertex, unit } = this;
    const { parallel } = vertex;
    const last = parallel.length - 1;
    // A stretch is never longer. The mask only shows that to the C++ compiler.
    const repeatable = (trips: Operand): Operand =>
      b.emit("int.bitAnd", "int", trips, literal("int", unit.repeat.trips));
    const columns = (write: () => void): void => {
      const vectors = b.emit("int.shr", "int", bound("columns"), literal("int", Math.log2(lanes)));
      const isRemainder = lanes < this.plan.lanes && this.plan.axis === "parallel" && last === 0;
      this.loop(
        parallel[last].id,
        bound(last),
        repeatable(vectors),
        isRemainder ? "branch" : "repeat",
        lanes,
        write,
      );
    };
    const rows = (form: Loop["form"], write: () => void): void => {
      const trips = form === "repeat" ? repeatable(bound("rows")) : bound("rows");
      this.loop(parallel[last - 1].id, bound(last - 1), trips, form, 1, write);
    };
    const iteration = (): void => this.iteration();
    return b.inside("everything", () => {
      for (const [depth, { id }] of parallel.entries()) this.locals.set(id, scalarInt(bound(depth)));
      if (last === 0) columns(iteration);
      else if (vertex.byColumns) columns(() => rows("repeat", iteration));
      else rows("branch", () => columns(iteration));
    }).steps;
  }

  private iteration(): void {
    const { body, generator } = this.vertex;
    this.drawn = undefined;
    this.block(body.slice(generator?.setup));
  }

  /** An iteration draws all its words before the next does, so that every form takes them in one order. */
  private draw(): Value {
    const { b, s } = this;
    const each = range(this.vertex.generator?.draws ?? 1);
    if (!this.drawn) {
      const lanes = range(s.count).map(() => each.map(() => b.emitInOrder("random.bits", "unsigned")));
      this.drawn = each.map((nth) => ({
        type: "u32",
        uniform: s.count === 1,
        wide: lanes.map((lane) => lane[nth]),
      }));
    }
    return this.drawn.shift() as Value;
  }

  private chance(threshold: Value): Value {
    const { b, s } = this;
    if (s.count < 4) return s.op("lt", s.op("shr", this.draw(), 16), threshold);
    return {
      type: "bool",
      uniform: false,
      half: [b.emitInOrder("random.mask", "half4", ...s.scalars(threshold))],
    };
  }

  /** The local `id` counts from `first`. A user's load stays in a loop that may make no trip. */
  private loop(
    id: number,
    first: Operand,
    trips: Operand,
    form: Loop["form"],
    lanes: number,
    write: () => void,
  ): void {
    const { b, s } = this;
    const mayBeEmpty = first.kind !== "bound";
    const { steps, inductions } = b.inside(this.vertex.custom && mayBeEmpty ? "loads" : "nothing", (body) => {
      const loop: OpenLoop = { body, lanes };
      this.locals.set(id, { strides: new Map([[loop, ONE]]), rest: first });
      if (lanes > 1) this.s = new Selector(b, lanes);
      write();
      this.s = s;
    });
    b.append({ kind: "loop", trips, form, inductions, body: steps });
  }

  /** As `loop`, from 0 up to `count`, with each trip written out. */
  private unrolled(id: number, count: number, lanes: number, write: () => void): void {
    const { b, s } = this;
    this.s = new Selector(b, lanes);
    for (let unrolledAt = 0; unrolledAt < count; unrolledAt += lanes) {
      this.locals.set(id, { strides: new Map([[{ body: b.scope, lanes, unrolledAt }, ONE]]), rest: ZERO });
      write();
    }
    this.s = s;
  }

  private nest([outer, ...inner]: readonly SourceLoop[], write: () => void): void {
    if (outer)
      this.loop(outer.id, ZERO, this.scalar(outer.count), "chunked", 1, () => this.nest(inner, write));
    else write();
  }

  private block(statements: readonly Statement[]): void {
    for (const statement of statements) this.statement(statement);
  }

  private statement(statement: Statement): void {
    const { b } = this;
    switch (statement.kind) {
      case "let": {
        const { id, value } = statement;
        const local: Expr = { kind: "local", type: value.type, id };
        const varies =
          this.s.count > 1 && [...this.plan.loops.values()].some((of) => of(local) !== "uniform");
        this.locals.set(
          id,
          this.mutated.has(id) ? this.mutable(this.value(value), varies) : this.evaluate(value),
        );
        break;
      }
      case "assign":
        this.assign(this.locals.get(statement.id) as Mutable, this.value(statement.value));
        break;
      case "store":
        this.place(statement).store(this.value(statement.value), statement.exact);
        break;
      case "for":
        this.nest([statement.loop], () => this.block(statement.body));
        break;
      case "reduce": {
        const total = this.reduce(statement);
        if (this.mutated.has(statement.into)) this.assign(this.locals.get(statement.into) as Mutable, total);
        else this.locals.set(statement.into, total);
        break;
      }
      case "if": {
        const condition = this.scalar(statement.condition);
        const [body, otherwise] = [statement.body, statement.otherwise].map(
          (side) => b.inside("loads", () => this.block(side)).steps,
        );
        b.append({ kind: "if", condition, body, otherwise });
        break;
      }
      case "expect":
        break;
    }
  }

  private reduce(statement: Reduce): Value {
    const { b, s } = this;
    const { loops, combiner, into, body, value } = statement;
    const { scope } = b;
    const start = this.value({ kind: "local", type: value.type, id: into });
    const term = (): Value => {
      this.block(body);
      return this.value(value);
    };
    const { id, count } = loops[loops.length - 1];
    if (this.plan.axis !== "reduce" || !this.plan.loops.has(id)) {
      let total: Mutable | undefined;
      this.nest(loops, () => {
        total = this.accumulate(combiner, term(), scope, start);
      });
      const result = this.read(total as Mutable);
      return result.exact ? s.op(combiner, start, result) : result;
    }

    // Whole vectors go into partial results, and the elements after them into the total.
    const { lanes } = this.plan;
    const total = this.mutable(start, false);
    const addToTotal = (next: Value): void => {
      for (const lane of this.s.scalars(next))
        this.assign(
          total,
          s.op(combiner, this.read(total), { type: next.type, uniform: true, wide: [lane] }),
        );
    };
    const wideLanes = new Selector(b, lanes);
    let partials: Mutable | undefined;
    const addVector = (): void => {
      const next = term();
      const spread = next.uniform
        ? { ...next, uniform: false, wide: this.registers(next, true), half: undefined, exact: false }
        : next;
      if (next.type !== "f32") addToTotal(spread);
      else partials = this.accumulateLanes(combiner, spread, scope, partials);
    };
    const isAligned: Value = { type: "bool", uniform: true, wide: [this.aligned] };
    const outer = loops.slice(0, -1);
    if (count.kind === "const" && count.value % lanes === 0 && outer.length) {
      // Rows of one grain are written out, so that the loop round them is the one that repeats.
      const [first, ...between] = outer;
      const tripsIf = (...choices: (Value | number)[]): Operand =>
        s.scalars(s.op("select", isAligned, ...choices))[0];
      const rows = this.value(first.count);
      this.loop(first.id, ZERO, tripsIf(rows, 0), "chunked", 1, () =>
        this.nest(between, () => this.unrolled(id, count.value, lanes, addVector)),
      );
      this.loop(first.id, ZERO, tripsIf(0, rows), "branch", 1, () =>
        this.nest([...between, { id, count }], () => addToTotal(term())),
      );
    } else
      this.nest(outer, () => {
        const length = s.op("max", this.value(count), 0);
        const vectors = s.op("select", isAligned, s.op("shr", length, Math.log2(lanes)), 0);
        const done = s.op("mul", vectors, lanes);
        const [trips, first, rest] = [vectors, done, s.op("sub", length, done)].map(
          (each) => s.scalars(each)[0],
        );
        this.loop(id, ZERO, trips, "chunked", lanes, addVector);
        this.loop(id, first, rest, "branch", 1, () => addToTotal(term()));
      });
    if (partials) addToTotal({ type: "f32", uniform: false, wide: wideLanes.scalars(this.read(partials)) });
    return this.read(total);
  }

  /**
   * Folds a term into variables in `scope`, lane for lane: those of `sofar`, or else new ones. Those of halves start
   * empty, and the others at `start`.
   */
  private accumulate(combiner: Combiner, term: Value, scope: Scope, start: Value, sofar?: Mutable): Mutable {
    const { b, s } = this;
    const inHalves =
      s.count === 4 && term.exact && !term.uniform && (combiner === "min" || combiner === "max");
    const total: Mutable =
      sofar ??
      (inHalves
        ? {
            like: { type: "f32", uniform: false, exact: true },
            variables: [b.variable(literal("half4", Number.NaN), scope)],
          }
        : this.mutable(start, !term.uniform || !start.uniform, scope));
    this.assign(total, s.op(combiner, this.read(total), term));
    return total;
  }

  /** As `accumulate`, where the lanes will be folded together and so may be mixed. */
  private accumulateLanes(combiner: Combiner, term: Value, scope: Scope, sofar?: Mutable): Mutable {
    const { b, s } = this;
    const neutral = constantValue("f32", NEUTRAL[combiner] ?? 0);
    if (combiner !== "add" || !term.exact) return this.accumulate(combiner, term, scope, neutral, sofar);
    const total = sofar?.variables[0] ?? b.variable(literal("float2", -0), scope);
    const pairs = b.emit("half4.sumPairs", "float2", s.quad(term));
    const value = b.emit("float2.add", "float2", b.emitInOrder("any.copy", "float2", total), pairs);
    b.append({ kind: "assign", to: total, value });
    return { like: { type: "f32", uniform: false }, variables: [total] };
  }

  /** A value in 32-bit registers: one, or if it `varies` enough for every lane. */
  private registers(value: Value, varies: boolean): readonly Operand[] {
    const { s } = this;
    if (varies && value.type === "f32") return s.pairs(value);
    const scalars = s.scalars(value);
    return varies && value.uniform ? new Array(s.count).fill(scalars[0]) : scalars;
  }

  private mutable(initial: Value, varies: boolean, scope?: Scope): Mutable {
    const variables = this.registers(initial, varies).map((each) => this.b.variable(each, scope));
    return { like: { type: initial.type, uniform: !varies }, variables };
  }

  private assign({ like, variables }: Mutable, value: Value): void {
    const registers = like.exact ? [this.s.quad(value)] : this.registers(value, !like.uniform);
    for (const [i, to] of variables.entries()) this.b.append({ kind: "assign", to, value: registers[i] });
  }

  private read({ like, variables }: Mutable): Value {
    const now = variables.map((variable) => this.b.emitInOrder("any.copy", variable.type, variable));
    return like.exact ? { ...like, half: now } : { ...like, wide: now };
  }

  private place(access: Access): Place {
    const { s, b, vertex, plan } = this;
    const base = b.member("edge", "pointer", access.edge);
    return new Place(s, vertex.edges[access.edge], base, this.evaluate(access.index), plan.isWide(access));
  }

  private scalar(expr: Expr): Operand {
    return this.s.scalars(this.value(expr))[0];
  }

  private value(expr: Expr): Value {
    return this.inRegisters(this.evaluate(expr));
  }

  private inRegisters(value: Value | Linear): Value {
    return "strides" in value ? valueOfLinear(this.b, value) : value;
  }

  private evaluate(expr: Expr): Value | Linear {
    const { b, s } = this;
    const { type } = expr;
    switch (expr.kind) {
      case "const":
        return constantValue(type, expr.value);
      case "field":
        return { type, uniform: true, wide: [b.member("field", REGISTER_OF[type], expr.field)] };
      case "local": {
        const local = this.locals.get(expr.id) as Value | Linear | Mutable;
        return "variables" in local ? this.read(local) : local;
      }
      case "load": {
        const { lane, index } = expr;
        if (lane === undefined || s.count === 1 || index.kind !== "op") return this.place(expr).load();
        return this.place({ ...expr, index: index.args[0] }).loadAcross(lane);
      }
      case "op": {
        const { op } = expr;
        if (op === "random") return this.draw();
        if (op === "chance") return this.chance(this.value(expr.args[1]));
        // The generator's mode decides how the chip rounds.
        if (op === "roundRandom") return s.op("roundHalf", this.value(expr.args[0]));
        const args = expr.args.map((arg) => this.evaluate(arg));
        if (type === "i32" && (op === "add" || op === "sub" || op === "mul")) {
          const [x, y] = args.map((arg) =>
            "strides" in arg ? arg : arg.uniform && { strides: new Map(), rest: s.scalars(arg)[0] },
          );
          const linear = x && y && combineLinear(b, op, x, y);
          if (linear) return linear;
        }
        const values = args.map((arg) => this.inRegisters(arg));
        return op === "cast" || op === "bitcast" ? s[op](values[0], type) : s.op(op, ...values);
      }
    }
  }
}

/** A search builds the same few vertex types again and again. */
const MOST_REMEMBERED = 2000;
const remembered = new Map<VectorUnit, Map<string, VectorCode>>();

export function vectorise(vertex: LoopVertex, unit: VectorUnit): VectorCode {
  const known = remembered.get(unit) ?? new Map<string, VectorCode>();
  if (known.size > MOST_REMEMBERED) known.clear();
  const code = known.get(vertex.key) ?? new Vectoriser(vertex, unit).run();
  remembered.set(unit, known.set(vertex.key, code));
  return code;
}
