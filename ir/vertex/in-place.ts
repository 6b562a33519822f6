import { withKey } from "./build.js";
import type { Expr, LoopVertex, Statement } from "./ir.js";
import { mapTerms } from "./rewrite.js";

/**
 * The vertex that updates in place: for each entry of `into`, that "in" edge is dropped and its
 * loads read the "out" edge that it maps to, which becomes "inout".
 */
export function inPlace(vertex: LoopVertex, into: ReadonlyMap<number, number>): LoopVertex {
  const kept = vertex.edges.map((_, edge) => edge).filter((edge) => !into.has(edge));
  const renumber = (edge: number): number => kept.indexOf(into.get(edge) ?? edge);
  const expr = (value: Expr): Expr =>
    mapTerms(value, (term) => (term.kind === "load" ? { ...term, edge: renumber(term.edge) } : term));
  const statement = (old: Statement): Statement[] => {
    switch (old.kind) {
      case "let":
      case "assign":
        return [{ ...old, value: expr(old.value) }];
      case "store": {
        const store = { ...old, edge: renumber(old.edge), index: expr(old.index), value: expr(old.value) };
        const { value } = store;
        const toItself =
          value.kind === "load" &&
          value.edge === store.edge &&
          JSON.stringify(value.index) === JSON.stringify(store.index);
        return toItself ? [] : [store];
      }
      case "for": {
        const body = old.body.flatMap(statement);
        return body.length ? [{ ...old, loop: { ...old.loop, count: expr(old.loop.count) }, body }] : [];
      }
      case "reduce": {
        const loops = old.loops.map((loop) => ({ ...loop, count: expr(loop.count) }));
        return [{ ...old, loops, body: old.body.flatMap(statement), value: expr(old.value) }];
      }
      case "if":
        return [
          {
            ...old,
            condition: expr(old.condition),
            body: old.body.flatMap(statement),
            otherwise: old.otherwise.flatMap(statement),
          },
        ];
      case "expect":
        return [{ ...old, condition: expr(old.condition) }];
    }
  };
  const updated = new Set(into.values());
  const edges = kept.map((edge) =>
    updated.has(edge) ? { ...vertex.edges[edge], access: "inout" as const } : vertex.edges[edge],
  );
  return withKey({ ...vertex, edges, body: vertex.body.flatMap(statement) });
}
