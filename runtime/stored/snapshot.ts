// A tiled program as it lies in memory, sharing and all. Only the compiler that made it reads it
// back, so it needs no form of its own, and a change to the program needs no change here.
import { HostArray } from "../../ir/base/array.js";
import { STORAGE } from "../../ir/base/dtype.js";
import { oddNumber } from "../../ir/base/exact-json.js";
import type { Graph, HostFunction } from "../../ir/graph/graph.js";
import type { Program } from "../../ir/program/program.js";
import { compilerVersion } from "./compiler-version.js";
import { type Blocks, Table } from "./table.js";

export interface Snapshot {
  readonly compiler: string;
  /** The block that holds the rows, as JSON. */
  readonly block: number;
}

/** What the program refers to but does not own. */
interface Surroundings {
  readonly graph: Graph;
  readonly functions: readonly HostFunction[];
}

const VIEWS = new Map(
  [...Object.values(STORAGE), Int16Array, Float64Array].map((view) => [view.name, view] as const),
);

/** Within a row, a list of one item stands for another row, an odd number, or undefined. */
type Row =
  | ["outside", number]
  | ["view", string, number]
  | ["list", unknown[]]
  | ["object" | "array", Record<string, unknown>];

function outsideOf({ graph, functions }: Surroundings): unknown[] {
  return [graph, ...functions.map(({ run }) => run)];
}

/** Undefined if the program holds something that cannot be stored, such as a function of the compiler's. */
export function takeSnapshot(program: Program, around: Surroundings, blocks: Blocks): Snapshot | undefined {
  const outside = new Map(outsideOf(around).map((thing, index) => [thing, index]));
  let storable = true;
  const cell = (value: unknown): unknown => {
    if (value === undefined) return [null];
    if (value !== null && (typeof value === "object" || typeof value === "function"))
      return [table.indexOf(value)];
    const odd = oddNumber(value);
    return odd ? [odd] : value;
  };
  const table: Table<object, Row> = new Table((thing): Row => {
    const index = outside.get(thing);
    if (index !== undefined) return ["outside", index];
    if (Array.isArray(thing)) return ["list", Array.from(thing, cell)];
    if (ArrayBuffer.isView(thing) && VIEWS.has(thing.constructor.name))
      return ["view", thing.constructor.name, blocks.indexOf(thing)];
    storable &&= thing instanceof HostArray || Object.getPrototypeOf(thing) === Object.prototype;
    const fields = storable ? Object.entries(thing).map(([key, value]) => [key, cell(value)]) : [];
    return [thing instanceof HostArray ? "array" : "object", Object.fromEntries(fields)];
  });
  table.indexOf(program);
  if (!storable) return undefined;
  return {
    compiler: compilerVersion(),
    block: blocks.indexOf(new TextEncoder().encode(JSON.stringify(table.rows))),
  };
}

/** Undefined if another compiler made it. */
export function restoreSnapshot(
  snapshot: Snapshot | undefined,
  around: Surroundings,
  blocks: readonly Uint8Array[],
): Program | undefined {
  if (snapshot?.compiler !== compilerVersion()) return undefined;
  const outside = outsideOf(around);
  const things: unknown[] = [];
  const value = (cell: unknown): unknown => {
    if (!Array.isArray(cell)) return cell;
    if (typeof cell[0] === "number") return things[cell[0]];
    return cell[0] === null ? undefined : Number(cell[0]);
  };
  const restore = (row: Row): unknown => {
    if (row[0] === "outside") return outside[row[1]];
    if (row[0] === "list") return row[1].map(value);
    if (row[0] === "view") return new (VIEWS.get(row[1]) ?? Uint8Array)(blocks[row[2]].buffer as ArrayBuffer);
    const fields = row[1];
    for (const key in fields) fields[key] = value(fields[key]);
    return row[0] === "array" ? Object.setPrototypeOf(fields, HostArray.prototype) : fields;
  };
  for (const row of JSON.parse(new TextDecoder().decode(blocks[snapshot.block]))) things.push(restore(row));
  return things.at(-1) as Program;
}
