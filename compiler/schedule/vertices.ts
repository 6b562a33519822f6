// For passes that change only the code and the fields of a finished schedule's vertices.

import type { Schedule, Sequence, Vertices } from "../../ir/program/program.js";
import { allSteps, mapChildren, mapEntries } from "../../ir/program/walk.js";
import type { LoopVertex } from "../../ir/vertex/ir.js";

export type Loops = Vertices & { readonly type: LoopVertex };

/** A user's own vertex computes as it is written. */
const isGenerated = (vertices: Vertices): vertices is Loops =>
  vertices.type.form === "loops" && !vertices.type.custom;

export function generatedVertices(schedule: Schedule): Loops[] {
  const all = allSteps(schedule).flatMap((step) =>
    step.kind === "compute" ? step.vertices.filter(isGenerated) : [],
  );
  return [...new Set(all)];
}

export const fieldsOf = ({ fields }: Vertices, vertex: number): number[] =>
  fields.map((field) => (typeof field === "number" ? field : field[vertex]));

export function withVertices(schedule: Schedule, changed: ReadonlyMap<Vertices, Vertices>): Schedule {
  const rewritten = (steps: Sequence): Sequence =>
    steps.map((step) =>
      step.kind === "compute"
        ? { ...step, vertices: step.vertices.map((each) => changed.get(each) ?? each) }
        : mapChildren(step, rewritten),
    );

  return {
    ...schedule,
    functions: schedule.functions.map(rewritten),
    entries: mapEntries(schedule.entries, rewritten),
  };
}
