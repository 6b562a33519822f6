// Which loop of a vertex suits vector lanes, and how each expression varies along it. The emitters
// and the cycle model share this analysis; each chooses its own number of lanes.

import type { Expr, LoopVertex, Statement } from "./ir.js";
import { expressionsOf, statementsIn, termsOf } from "./walk.js";

/** From one lane to the next a value stays the same, goes up by one, or does anything else. */
export type Variation = "uniform" | "unit" | "varying";

/** How expressions in `body` vary when the lanes lie along the loop whose counter is `counter`. */
export function variationAlong(counter: number, body: readonly Statement[]): (expr: Expr) => Variation {
  const locals = new Map<number, Variation>([[counter, "unit"]]);
  const of = (expr: Expr): Variation => {
    if (expr.kind === "local") return locals.get(expr.id) ?? "uniform";
    if (expr.kind === "load") return of(expr.index) === "uniform" ? "uniform" : "varying";
    if (expr.kind !== "op") return "uniform";
    const [a, b, c] = expr.args.map(of);
    if ([a, b, c].every((arg) => arg === undefined || arg === "uniform")) return "uniform";
    const shifted = a === "unit" && b === "uniform";
    const sum = expr.op === "add" && (shifted || (a === "uniform" && b === "unit"));
    return expr.type === "i32" && (sum || (expr.op === "sub" && shifted)) ? "unit" : "varying";
  };
  const writes = statementsIn(body).flatMap((statement) => {
    if (statement.kind === "reduce") return [{ id: statement.into, value: statement.value }];
    return statement.kind === "let" || statement.kind === "assign" ? [statement] : [];
  });
  const reassigned = new Set(writes.map(({ id }) => id).filter((id, i, all) => all.indexOf(id) !== i));
  // A loop can carry a value back to an earlier statement, so go round until nothing changes.
  for (let changed = true; changed; ) {
    changed = false;
    for (const { id, value } of writes) {
      const seen = of(value);
      const variation = seen === "unit" && reassigned.has(id) ? "varying" : seen;
      if (variation === "uniform" || locals.get(id) === variation || locals.get(id) === "varying") continue;
      locals.set(id, variation);
      changed = true;
    }
  }
  return of;
}

/**
 * "parallel" puts lanes along the innermost parallel loop, and "reduce" along the last loop of each
 * reduction. "none" is for a body whose control flow would differ from lane to lane.
 */
export type LaneAxis = "parallel" | "reduce" | "none";

export function chooseLaneAxis(vertex: LoopVertex): LaneAxis {
  const statements = statementsIn(vertex.body);
  const across = variationAlong(vertex.parallel[vertex.parallel.length - 1].id, vertex.body);
  const together = statements.every((statement) => {
    if (statement.kind === "for") return across(statement.loop.count) === "uniform";
    if (statement.kind === "reduce") return statement.loops.every((loop) => across(loop.count) === "uniform");
    if (statement.kind === "if") return across(statement.condition) === "uniform";
    return statement.kind !== "store" || across(statement.index) !== "uniform";
  });
  // Reductions hold the hot loops, so their loads decide: contiguous ones count for an axis, scattered against.
  const worth: Record<Variation, number> = { unit: 1, uniform: 0, varying: -2 };
  const reductions = statements.filter((statement) => statement.kind === "reduce");
  let lead = 0;
  for (const reduction of reductions) {
    const along = variationAlong(reduction.loops[reduction.loops.length - 1].id, reduction.body);
    for (const term of [...reduction.body.flatMap(expressionsOf), reduction.value].flatMap(termsOf)) {
      if (term.kind === "load") lead += worth[along(term.index)] - worth[across(term.index)];
    }
  }
  if (reductions.length && (lead > 0 || !together)) return "reduce";
  return together ? "parallel" : "none";
}
