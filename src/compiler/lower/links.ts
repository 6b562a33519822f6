// Brings data from another IPU of the replica.
import type { VariableId } from "../../program/program.js";
import type { View } from "../layout/view.js";
import type { Emitter } from "./emitter.js";

/** The same view over variables of the site's tile group. */
export function fetched(e: Emitter, view: View): View {
  const { group, op } = e.site;
  if (view.pieces.every(({ variable }) => e.variables[variable].group === group)) return view;
  const copies = new Map<VariableId, VariableId>();
  for (const { variable: from } of view.pieces) {
    const sender = e.variables[from].group;
    if (copies.has(from) || sender === group) continue;
    const to = e.twin(from);
    e.append({ kind: "link", op, group: sender, from, to });
    copies.set(from, to);
  }
  return {
    ...view,
    pieces: view.pieces.map((piece) => ({
      ...piece,
      variable: copies.get(piece.variable) ?? piece.variable,
    })),
  };
}
