// What can be told from a loop vertex's body about the elements that it touches.

import type { Vertices } from "../../ir/program/program.js";
import type { Expr, LoopVertex } from "../../ir/vertex/ir.js";
import { statementsIn, termsInStatements } from "../../ir/vertex/walk.js";

/** Looks through the locals that are set once. */
function resolverOf({ body }: LoopVertex): (expr: Expr) => Expr {
  const values = new Map<number, Expr>();
  for (const statement of statementsIn(body)) {
    if (statement.kind === "let") values.set(statement.id, statement.value);
    if (statement.kind === "assign") values.delete(statement.id);
    if (statement.kind === "reduce") values.delete(statement.into);
  }
  const resolve = (expr: Expr): Expr => {
    const value = expr.kind === "local" && values.get(expr.id);
    return value ? resolve(value) : expr;
  };
  return resolve;
}

/** Whether every index at which the vertices load from an edge is a multiple of `step`. */
export function loadsEvery(
  step: number,
  type: LoopVertex,
  fields: Vertices["fields"],
  edge: number,
): boolean {
  const resolve = resolverOf(type);
  const isMultiple = (given: Expr): boolean => {
    const expr = resolve(given);
    if (expr.kind === "const") return expr.value % step === 0;
    if (expr.kind === "field") {
      const values = fields[expr.field];
      return typeof values === "number" ? values % step === 0 : values.every((value) => value % step === 0);
    }
    if (expr.kind !== "op") return false;
    return expr.op === "mul" ? expr.args.some(isMultiple) : expr.op === "add" && expr.args.every(isMultiple);
  };
  return termsInStatements(statementsIn(type.body)).every(
    (term) => term.kind !== "load" || term.edge !== edge || isMultiple(term.index),
  );
}

/** The edges of a vertex that only copies the start of one block to another, and how many elements that is. */
export function plainCopy(
  type: LoopVertex,
  fields: Vertices["fields"],
): { from: number; to: number; length: number } | undefined {
  const [{ id, count }, ...inner] = type.parallel;
  const length = count.kind === "field" && fields[count.field];
  if (inner.length || type.edges.length !== 2 || typeof length !== "number") return undefined;
  const [store, ...others] = type.body.filter(({ kind }) => kind !== "let");
  if (store?.kind !== "store" || !store.exact || others.length) return undefined;
  const resolve = resolverOf(type);
  const load = resolve(store.value);
  if (load.kind !== "load") return undefined;
  const inOrder = [load.index, store.index]
    .map(resolve)
    .every((index) => index.kind === "local" && index.id === id);
  const { dtype } = type.edges[load.edge];
  // A load makes a bool 0 or 1.
  if (!inOrder || dtype !== type.edges[store.edge].dtype || dtype === "bool") return undefined;
  return { from: load.edge, to: store.edge, length };
}
