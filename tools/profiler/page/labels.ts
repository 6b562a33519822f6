// How the views name and show the things in a profile.
import type { TileMemory } from "../../../compiler/cost/memory.js";
import type { Cycles } from "../../../compiler/cost/report.js";
import { showCount, showShare } from "../../../ir/base/table.js";
import type { ProfileData } from "../html.js";
import { ACTIVITY_NAMES } from "../timeline.js";
import { showRepeats } from "../totals.js";
import type { Total } from "../types.js";
import type { Model, Tile } from "./context.js";
import { bar, type Child, span, swatch } from "./dom.js";

/** Keys are also the names of their colours. */
export const PARTS: Record<Exclude<keyof Cycles, "total">, string> = {
  compute: "Compute",
  exchange: "Exchange",
  sync: "Sync",
  hostIo: "Host I/O",
};

export const CATEGORIES: Record<keyof TileMemory, string> = {
  stacks: "Stacks",
  code: "Code",
  exchangeCode: "Exchange code",
  vertexState: "Vertex state",
  constants: "Constants",
  state: "Weights and state",
  temporaries: "Temporaries",
  gaps: "Gaps",
};

export function entriesOf<K extends string, V>(record: Readonly<Record<K, V>>): [K, V][] {
  return Object.entries(record) as [K, V][];
}

export function cyclesBar(cycles: Cycles, whole: number): HTMLElement {
  return bar(
    entriesOf(PARTS).map(([part]) => [part, cycles[part]]),
    whole,
  );
}

export function withShare(part: number, whole: number): Child {
  return [showCount(part), " ", span("share", showShare(part, whole))];
}

export function showTile({ ipus }: ProfileData, { ipu, tile }: Tile): string {
  return ipus.length > 1 ? `IPU ${ipu}, tile ${tile}` : `Tile ${tile}`;
}

export function totalLabel({ name, kind, count }: Pick<Total, "name" | "kind" | "count">): Child {
  const note = [kind !== name && kind, showRepeats({ count })].filter(Boolean).join(" ");
  return [name, note && [" ", span("kind", note)]];
}

export function opLabel({ ops }: ProfileData, op: number): Child {
  return totalLabel({ ...ops[op], count: 1 });
}

/** The op that made a variable, or for a weight the first to use it, with its layer if its name does not say. */
export function showUser({ data, users }: Model, variable: number): string {
  const own = data.variables[variable];
  const op = data.ops[own.role === "temporary" ? (own.op ?? -1) : (users[variable][0] ?? own.op ?? -1)];
  if (!op) return own.kind;
  const place = op.name.startsWith(op.layer) ? op.name : op.layer;
  return place === own.name || place === op.kind ? op.kind : `${op.kind} ${place}`;
}

export function stepLabel({ steps }: ProfileData, step: number): Child {
  const { activity, kind } = steps[step];
  return [
    swatch(activity),
    `Step ${step}: ${kind === "while" || kind === "if" ? `${kind} test` : ACTIVITY_NAMES[activity]}`,
  ];
}
