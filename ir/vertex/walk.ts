// Ways to go over the statements and expressions of a vertex's body.
import type { Expr, Statement } from "./ir.js";

export function statementsIn(body: readonly Statement[]): Statement[] {
  return body.flatMap((statement) => [
    statement,
    ...("body" in statement ? statementsIn(statement.body) : []),
    ...(statement.kind === "if" ? statementsIn(statement.otherwise) : []),
  ]);
}

/** The expressions that a statement evaluates itself, leaving out the statements inside it. */
export function expressionsOf(statement: Statement): Expr[] {
  switch (statement.kind) {
    case "let":
    case "assign":
      return [statement.value];
    case "store":
      return [statement.index, statement.value];
    case "for":
      return [statement.loop.count];
    case "reduce":
      return [...statement.loops.map((loop) => loop.count), statement.value];
    case "if":
    case "expect":
      return [statement.condition];
  }
}

/** An expression and all that is inside it. */
export function termsOf(expr: Expr): Expr[] {
  const terms: Expr[] = [];
  const visit = (term: Expr): void => {
    terms.push(term);
    if (term.kind === "load") visit(term.index);
    else if (term.kind === "op") term.args.forEach(visit);
  };
  visit(expr);
  return terms;
}

/** The value of each local that is set once. */
export function definitionsIn(body: readonly Statement[]): Map<number, Expr> {
  const values = new Map<number, Expr>();
  for (const statement of statementsIn(body)) {
    if (statement.kind === "let") values.set(statement.id, statement.value);
    if (statement.kind === "assign") values.delete(statement.id);
    if (statement.kind === "reduce") values.delete(statement.into);
  }
  return values;
}

/** All that these statements evaluate themselves. */
export function termsInStatements(statements: readonly Statement[]): Expr[] {
  return statements.flatMap(expressionsOf).flatMap(termsOf);
}
