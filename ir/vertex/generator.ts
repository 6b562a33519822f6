// Gives a vertex's random work to the worker's own generator, for `randomBits: "chip"`. The graph marks that
// work with `annotate`: a draw's portable hash has the number of its site, and a result that is to be
// rounded stochastically has a key.
//
// A worker seeds its generator at the start of every such vertex, so nothing is carried from one to the next.
// The simulator does not have the chip's sequence. It has `random(seed, position)`, which is as random.

import { roundToHalf } from "../base/half.js";
import { apply, constant, convert, int, iterationOf, plus, times, withKey } from "./build.js";
import type { Expr, LoopVertex, Statement, VertexOp } from "./ir.js";
import {
  Definitions,
  type KnownFields,
  mapTerms,
  mapValues,
  type OpExpr,
  variesWithAll,
  withoutAnnotations,
  withoutUnused,
} from "./rewrite.js";
import { statementsIn, termsInStatements } from "./walk.js";

const word = (value: number): Expr => constant("u32", value);
const GOLDEN = 0x9e3779b9;

/** `random` and `chance` in plain arithmetic: the hash of ir/graph/random.ts. */
export function modelOf({ op, args }: OpExpr): Expr | undefined {
  if (op === "chance") return apply("lt", apply("shr", args[0], word(16)), args[1]);
  if (op !== "random") return undefined;
  const [seed, position] = args;
  const fold = (x: Expr, shift: number): Expr => apply("xor", x, apply("shr", x, word(shift)));
  const half = apply(
    "mul",
    fold(apply("add", apply("mul", position, word(GOLDEN)), seed), 16),
    word(0x7feb352d),
  );
  return fold(apply("mul", fold(apply("xor", half, seed), 15), word(0x846ca68b)), 16);
}

/** A float with a constant label is not ours: that says how large it is. */
function isMark(expr: Expr): expr is OpExpr {
  return (
    expr.kind === "op" && expr.op === "annotate" && (expr.type === "u32" || expr.args[0].kind !== "const")
  );
}

function marksIn(body: readonly Statement[]): OpExpr[] {
  const terms = termsInStatements(statementsIn(body));
  return terms.filter((term): term is OpExpr => isMark(term));
}

const isDraw = ({ type }: OpExpr): boolean => type === "u32";

export function withoutMarks(vertex: LoopVertex): LoopVertex {
  return withoutAnnotations(vertex, isMark);
}

export interface RandomWork {
  /** The sites of its draws, in order. */
  readonly sites: readonly number[];
  /** Whether each element has a draw of its own, outside any reduction, as the generator needs. */
  readonly isPlain: boolean;
  /** The draws and the loops as text, in which a field has the name that `nameOf` gives it. */
  describe(nameOf: (field: number) => string): string;
  /** Whether it has results to round stochastically. */
  readonly rounds: boolean;
}

const knownWork = new WeakMap<LoopVertex, RandomWork>();

export function randomWorkOf(vertex: LoopVertex): RandomWork {
  const work = knownWork.get(vertex) ?? findRandomWork(vertex);
  knownWork.set(vertex, work);
  return work;
}

function findRandomWork(vertex: LoopVertex): RandomWork {
  const definitions = new Definitions(vertex, []);
  const all = marksIn(vertex.body);
  const draws = all.filter(isDraw);
  const outermost = marksIn(vertex.body.filter(({ kind }) => kind === "let"));
  const describe = (nameOf: (field: number) => string): string => {
    const sources = [...vertex.parallel.map(({ count }) => count), ...draws].flatMap((each) =>
      definitions.sourcesOf(each),
    );
    const at = (expr: Expr): number => sources.indexOf(definitions.resolve(expr));
    const text = (expr: Expr): unknown => {
      if (expr.kind === "op") return [expr.op, expr.args.map(at)];
      if (expr.kind === "local") return ["counter", vertex.parallel.findIndex(({ id }) => id === expr.id)];
      return expr.kind === "load"
        ? ["load", at(expr.index)]
        : expr.kind === "field"
          ? nameOf(expr.field)
          : expr.value;
    };
    return JSON.stringify(sources.map(text));
  };
  return {
    sites: draws.map(({ args }) => definitions.constantOf(args[0]) ?? -1),
    isPlain: draws.every((draw) => outermost.includes(draw) && variesWithAll(vertex, definitions, draw)),
    describe,
    rounds: draws.length < all.length,
  };
}

function nextLocal({ parallel, body }: LoopVertex): number {
  const ids = statementsIn(body).flatMap((each) =>
    each.kind === "let"
      ? each.id
      : each.kind === "for"
        ? each.loop.id
        : each.kind === "reduce"
          ? each.loops.map(({ id }) => id)
          : [],
  );
  return 1 + Math.max(...parallel.map(({ id }) => id), ...ids);
}

/** Statements that compute what `expr` is in the vertex's first iteration. The last holds it. */
function atFirstIteration(vertex: LoopVertex, expr: Expr): Extract<Statement, { kind: "let" }>[] {
  const definitions = new Definitions(vertex, []);
  const sources = definitions.sourcesOf(expr).filter(({ kind }) => kind === "op" || kind === "load");
  const first = nextLocal(vertex);
  const named = (given: Expr): Expr => {
    const each = definitions.resolve(given);
    if (sources.includes(each)) return { kind: "local", type: each.type, id: first + sources.indexOf(each) };
    return each.kind === "local" ? int(0) : each;
  };
  return sources.map((each, i) => ({
    kind: "let",
    id: first + i,
    value:
      each.kind === "op"
        ? { ...each, args: each.args.map(named) }
        : each.kind === "load"
          ? { ...each, index: named(each.index) }
          : each,
  }));
}

/** The generator starts from what `expr` is in the first iteration, which no two vertices have alike. */
function seededBy(vertex: LoopVertex, expr: Expr): { setup: Statement[]; seed: Expr } {
  const setup = atFirstIteration(vertex, expr);
  return { setup, seed: { kind: "local", type: "u32", id: setup[setup.length - 1].id } };
}

/** The mask instruction takes a probability in 16 bits. Nearer to 0 or 1 than this, they are too coarse. */
const LEAST_CHANCE = 2 ** -6;
/** Two vertices that draw the same must also share out their iterations alike. */
const DRAWING_GRAIN = 8;

/** For a vertex whose draws are plain. Its other marks stay. */
export function withChipDraws(vertex: LoopVertex, fields: KnownFields): LoopVertex {
  const definitions = new Definitions(vertex, fields);
  const draws = marksIn(vertex.body).filter(isDraw);
  const { setup, seed } = seededBy(vertex, draws[0].args[1]);
  const random = (nth: number): Expr =>
    apply(
      "random",
      seed,
      convert("cast", plus(times(iterationOf(vertex.parallel), int(draws.length)), int(nth)), "u32"),
    );
  /** p, if `expr` is `uniform < p` for the only draw. */
  const chanceOf = (expr: Expr): number | undefined => {
    const [uniform, threshold] = expr.kind === "op" ? definitions.argsOf(expr, "lt") : [];
    const [whole, scale] = definitions.argsOf(uniform, "mul");
    const [bits, shift] = definitions.argsOf(definitions.argsOf(whole, "cast")[0], "shr");
    const p = definitions.constantOf(threshold) ?? 0;
    const isUniform =
      bits === draws[0] && definitions.constantOf(shift) === 8 && definitions.constantOf(scale) === 2 ** -24;
    return isUniform && Math.min(p, 1 - p) >= LEAST_CHANCE ? p : undefined;
  };
  const rewritten = (masks: boolean): Statement[] =>
    withoutUnused(
      mapValues(vertex.body, (term, was) => {
        const p = masks ? chanceOf(was) : undefined;
        if (p)
          return { kind: "op", op: "chance", type: "bool", args: [random(0), word(Math.round(p * 2 ** 16))] };
        return draws.includes(was as OpExpr) ? random(draws.indexOf(was as OpExpr)) : term;
      }),
    );
  const count = (body: readonly Statement[]): number =>
    termsInStatements(statementsIn(body)).filter((term) => term.kind === "op" && term.op === "random").length;
  // A mask uses up its bits, so nothing else may want them.
  const masked = rewritten(draws.length === 1);
  return withKey({
    ...vertex,
    grain: Math.max(vertex.grain, DRAWING_GRAIN),
    body: [...setup, ...(count(masked) === draws.length ? masked : rewritten(false))],
    generator: { setup: setup.length, draws: draws.length, rounds: false },
  });
}

const GIVE_HALVES: readonly VertexOp[] = ["roundHalf", "halfExp", "halfTanh", "halfSigmoid"];
const KEEP_HALVES: readonly VertexOp[] = ["neg", "abs", "min", "max", "select"];

/**
 * Seeds a vertex that has results to round, and drops its marks. One that does not draw gets one more field,
 * which must differ between all vertices that have one key.
 */
export function seededForRounding(vertex: LoopVertex): LoopVertex {
  if (vertex.generator) return withoutMarks(vertex);
  const [key] = marksIn(vertex.body).filter((each) => !isDraw(each))[0].args;
  const { setup } = seededBy(
    vertex,
    apply("add", key, convert("cast", { kind: "field", type: "i32", field: vertex.fields.length }, "u32")),
  );
  return withKey({
    ...vertex,
    fields: [...vertex.fields, { name: "stream", type: "i32" }],
    body: [...setup, ...withoutMarks(vertex).body],
    generator: { setup: setup.length, draws: 0, rounds: false },
  });
}

/** Turns on stochastic rounding in a seeded vertex: the chip then applies it to every result that it narrows. */
export function withChipRounding(vertex: LoopVertex): LoopVertex {
  const { generator, edges } = vertex;
  if (!generator) return vertex;
  const definitions = new Definitions(vertex, []);
  const isHalf = (given: Expr): boolean => {
    const expr = definitions.resolve(given);
    if (expr.kind === "const") return roundToHalf(expr.value) === expr.value;
    if (expr.kind !== "op") return expr.kind === "load" && edges[expr.edge].dtype === "f16";
    return (
      GIVE_HALVES.includes(expr.op) ||
      (KEEP_HALVES.includes(expr.op) && expr.args.every((arg) => arg.type === "bool" || isHalf(arg)))
    );
  };
  const seed: Expr = {
    kind: "local",
    type: "u32",
    id: (vertex.body[generator.setup - 1] as { id: number }).id,
  };
  let sites = 0;
  const roundings = (body: readonly Statement[], iteration: Expr): Statement[] => {
    const round = (x: Expr): Expr => {
      const stream = apply("xor", seed, word(Math.imul(++sites, GOLDEN) >>> 0));
      return {
        kind: "op",
        op: "roundRandom",
        type: "f32",
        args: [x, apply("random", stream, convert("cast", iteration, "u32"))],
      };
    };
    const within = (value: Expr): Expr =>
      mapTerms(value, (term, was) =>
        term.kind === "op" && term.op === "roundHalf" && !isHalf((was as OpExpr).args[0])
          ? round(term.args[0])
          : term,
      );
    return body.map((statement) => {
      if (statement.kind === "reduce") {
        const { loops, into } = statement;
        const term = iterationOf(loops, iteration);
        const inner = roundings(
          [...statement.body, { kind: "assign", id: into, value: statement.value }],
          term,
        );
        return {
          ...statement,
          body: inner.slice(0, -1),
          value: (inner[inner.length - 1] as { value: Expr }).value,
        };
      }
      if (!("value" in statement)) return statement;
      const value = within(statement.value);
      const narrows = statement.kind === "store" && edges[statement.edge].dtype === "f16" && !statement.exact;
      return { ...statement, value: narrows && !isHalf(statement.value) ? round(value) : value };
    });
  };
  const body = roundings(vertex.body, iterationOf(vertex.parallel));
  return withKey({ ...vertex, body, generator: { ...generator, rounds: sites > 0 } });
}
