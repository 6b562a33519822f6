// What the views of a profile share: its data, the selection and the settings.

import type { Place } from "../../../compiler/cost/memory.js";
import type { ProfileData } from "../html.js";
import { allLayers, type Layer, layersOf } from "../layers.js";
import { usersOf } from "../queries.js";
import { layerTotal, totalsOf } from "../totals.js";
import type { Total, Totals } from "../types.js";

export type Tile = Required<Place>;

export const TABS = {
  summary: "Summary",
  graph: "Graph",
  tiles: "Tiles",
  timeline: "Timeline",
  memory: "Memory",
  ops: "Ops",
  tensors: "Tensors",
};
export type Tab = keyof typeof TABS;

export interface Selection {
  /** Several ops: an index into the model's `totals`. */
  readonly total?: number;
  readonly op?: number;
  readonly step?: number;
  readonly tile?: Tile;
  readonly variable?: number;
}

/** Selects the whole program, and leaves the tile and the tensor as they are. */
export const NO_OPS: Selection = { total: undefined, op: undefined, step: undefined };

/** How the views are set, as text from the address. Each view checks its own. */
export interface Settings {
  /** What colours the tile map: on Summary, and on Tiles. */
  readonly map?: string;
  readonly metric?: string;
  /** Graph: the open layer, the stretch of it, the pass, and what colours the nodes. */
  readonly layer?: string;
  readonly part?: string;
  readonly pass?: string;
  readonly colour?: string;
  /** Timeline: the cycles in view, as "start-end". */
  readonly zoom?: string;
  /** Memory: a tile or its whole IPU. */
  readonly scope?: string;
  /** Ops: the grouping and the filter. */
  readonly by?: string;
  readonly findOp?: string;
  /** Tensors: all or those of the selection, and the filter. */
  readonly only?: string;
  readonly findTensor?: string;
}

/** A profile's data, and what several views work out from it. */
export interface Model {
  readonly data: ProfileData;
  readonly model: Layer;
  readonly totalsBy: Totals;
  /** All that can be selected: those of `totalsBy`, and every inner layer's. */
  readonly totals: readonly Total[];
  readonly totalIndex: ReadonlyMap<string, number>;
  /** For each variable, the ops that touch it. */
  readonly users: readonly (readonly number[])[];
  /** For each op, the bytes of the state and constants that it is the first to use. */
  readonly heldBytes: readonly number[];
}

export interface Change {
  readonly tab?: Tab;
  readonly select?: Selection;
  readonly set?: Settings;
  /** One of many in a row, such as a key's repeat, which Back should not stop at. */
  readonly passing?: boolean;
}

export interface Context extends Model {
  readonly selection: Selection;
  readonly settings: Settings;
  go(change: Change): void;
  /** A step brings its op with it, and an op or a tensor drops what does not go with it. */
  select(change: Selection): void;
  /** Puts in the address what a view has already drawn. */
  note(set: Settings): void;
  /** Opens a view on a selection, with no filter or zoom that could hide it. */
  reveal(tab: Tab, selection: Selection): void;
}

export interface View {
  readonly element: HTMLElement;
  /** Called while it is on the page, whenever the selection, a setting, the size or the colours change. */
  update(): void;
}

export type Named = Pick<Total, "name" | "kind" | "ops">;

export function totalKey({ name, kind, ops }: Named): string {
  return JSON.stringify([name, kind, ops[0], ops.length]);
}

export function modelOf(data: ProfileData): Model {
  const model = layersOf(data.ops);
  const totalsBy = totalsOf(data.ops, model);
  const inner = allLayers(model).slice(1);
  const totals = [...inner.map((layer) => layerTotal(data.ops, layer)), ...Object.values(totalsBy).flat()];
  const users = usersOf(data);
  const heldBytes = data.ops.map(() => 0);
  for (const [id, { role, tiles, blockBytes }] of data.variables.entries())
    if (role !== "temporary" && users[id].length) heldBytes[users[id][0]] += tiles.length * blockBytes;
  const totalIndex = new Map(totals.map((total, index) => [totalKey(total), index]));
  return { data, model, totalsBy, totals, totalIndex, users, heldBytes };
}
