// Helpers for passes over a vertex's body.
import { withKey } from "./build.js";
import type { Expr, LoopVertex, Statement } from "./ir.js";
import { definitionsIn, expressionsOf, statementsIn, termsOf } from "./walk.js";

export type OpExpr = Extract<Expr, { kind: "op" }>;

/** The value of each field, where all the vertices of a set have the same. */
export type KnownFields = readonly (number | undefined)[];

/** Reads a body's expressions through the locals that are set once. */
export class Definitions {
  private readonly values: ReadonlyMap<number, Expr>;

  constructor(
    vertex: LoopVertex,
    private readonly fields: KnownFields,
  ) {
    this.values = definitionsIn(vertex.body);
  }

  resolve(expr: Expr): Expr {
    const defined = expr.kind === "local" && this.values.get(expr.id);
    return defined ? this.resolve(defined) : expr;
  }

  /** The arguments of `expr`, if it is an `op`. */
  argsOf(expr: Expr | undefined, op: OpExpr["op"]): Expr[] {
    const resolved = expr && this.resolve(expr);
    return resolved?.kind === "op" && resolved.op === op ? resolved.args.map((arg) => this.resolve(arg)) : [];
  }

  constantOf(expr: Expr | undefined): number | undefined {
    const resolved = expr && this.resolve(expr);
    return resolved?.kind === "const"
      ? resolved.value
      : resolved?.kind === "field"
        ? this.fields[resolved.field]
        : undefined;
  }

  /** All that an expression is computed from, itself included, each once and after its operands. */
  sourcesOf(expr: Expr): Expr[] {
    const found = new Set<Expr>();
    const visit = (given: Expr): void => {
      const each = this.resolve(given);
      if (found.has(each)) return;
      if (each.kind === "op") each.args.forEach(visit);
      if (each.kind === "load") visit(each.index);
      found.add(each);
    };
    visit(expr);
    return [...found];
  }
}

/** Rebuilds an expression from its leaves up. `change` gets each new term, and the one that it was. */
export function mapTerms(expr: Expr, change: (term: Expr, was: Expr) => Expr): Expr {
  if (expr.kind === "load") return change({ ...expr, index: mapTerms(expr.index, change) }, expr);
  return change(
    expr.kind === "op" ? { ...expr, args: expr.args.map((arg) => mapTerms(arg, change)) } : expr,
    expr,
  );
}

/** As `mapTerms`, for the values that a body names, stores and reduces, in the order that they run. */
export function mapValues(body: readonly Statement[], change: (term: Expr, was: Expr) => Expr): Statement[] {
  return body.map((statement) => {
    const inner = "body" in statement ? { ...statement, body: mapValues(statement.body, change) } : statement;
    if (inner.kind === "if") return { ...inner, otherwise: mapValues(inner.otherwise, change) };
    return "value" in inner ? { ...inner, value: mapTerms(inner.value, change) } : inner;
  });
}

/** Drops the outermost `let`s that nothing reads, but for a generator's setup. */
export function withoutUnused(body: readonly Statement[], generator?: LoopVertex["generator"]): Statement[] {
  const read = new Set<number>();
  const isUsed = (statement: Statement): boolean => {
    if (statement.kind === "let" && !read.has(statement.id)) return false;
    for (const each of statementsIn([statement])) {
      for (const term of expressionsOf(each).flatMap(termsOf)) if (term.kind === "local") read.add(term.id);
      if (each.kind === "assign" || each.kind === "reduce")
        read.add(each.kind === "assign" ? each.id : each.into);
    }
    return true;
  };
  const setup = generator?.setup ?? 0;
  return [...body.slice(0, setup), ...body.slice(setup).toReversed().filter(isUsed).reverse()];
}

/** Whether an expression depends on the counter of every parallel loop. */
export function variesWithAll({ parallel }: LoopVertex, definitions: Definitions, expr: Expr): boolean {
  const sources = definitions.sourcesOf(expr);
  return parallel.every(({ id }) => sources.some((each) => each.kind === "local" && each.id === id));
}

/** Replaces each `annotate` that `isDone` picks by its value. */
export function withoutAnnotations(
  vertex: LoopVertex,
  isDone: (annotation: Expr) => boolean = () => true,
): LoopVertex {
  if (!vertex.key.includes('"annotate"')) return vertex;
  const body = mapValues(vertex.body, (term) =>
    term.kind === "op" && term.op === "annotate" && isDone(term) ? term.args[1] : term,
  );
  return withKey({ ...vertex, body: withoutUnused(body, vertex.generator) });
}
