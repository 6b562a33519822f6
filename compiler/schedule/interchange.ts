// Interchanges the two inner loops of a vertex where that is faster. A block in the matrix unit's order has many rows
// of one grain, and a loop along such a row costs as much to enter as to run:
//
//   for (196 rows) for (4 vectors) y = x * scale[column]   becomes   for (4 vectors) for (196 rows) y = x * s
//
// Every use of a vertex type takes the same order, so the program has no more code than before.
import { grouped } from "../../ir/base/grouped.js";
import { sum } from "../../ir/base/shape.js";
import type { Schedule, Vertices } from "../../ir/program/program.js";
import { vectorUnitOf } from "../../ir/program/target.js";
import { withKey } from "../../ir/vertex/build.js";
import type { LoopVertex } from "../../ir/vertex/ir.js";
import { loopCycles } from "../cost/vertex-cost.js";
import { fieldsOf, generatedVertices, type Loops, withVertices } from "./vertices.js";

export function interchangeLoops(schedule: Schedule): Schedule {
  // The order of the iterations decides which of them gets which random bits.
  const eligible = generatedVertices(schedule).filter(
    ({ type }) => type.parallel.length >= 2 && !type.generator?.draws,
  );
  const uses = grouped(eligible, ({ type }) => type.key);
  const hasFewRows = ({ type, fields }: Loops): boolean => {
    const { count } = type.parallel[type.parallel.length - 2];
    const rows = count.kind === "field" && fields[count.field];
    return typeof rows === "number" && rows <= vectorUnitOf(schedule.target).repeat.trips;
  };
  const changed = new Map<Vertices, Vertices>();
  for (const all of uses.values()) {
    const cyclesAs = (type: LoopVertex): number =>
      sum(all.map((vertices) => loopCycles(type, fieldsOf(vertices, 0), schedule.target)));
    if (!all.every(hasFewRows)) continue;
    const type = withKey({ ...all[0].type, byColumns: true });
    if (cyclesAs(type) < cyclesAs(all[0].type))
      for (const vertices of all) changed.set(vertices, { ...vertices, type });
  }
  return withVertices(schedule, changed);
}
