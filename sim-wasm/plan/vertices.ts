// Jobs for compute steps.

import { isCounting, picked } from "../../ir/base/columns.js";
import { bytesOf } from "../../ir/base/dtype.js";
import { product, sum } from "../../ir/base/shape.js";
import type { Vertices } from "../../ir/program/program.js";
import type { Expr, Loop, LoopVertex, Statement, VertexType } from "../../ir/vertex/ir.js";
import { expressionsOf, statementsIn } from "../../ir/vertex/walk.js";
import { ENTER, LEAVE } from "../assembly/layout.js";
import type { Kernel } from "../kernels/compile.js";
import { type Known, weightOf } from "../kernels/emit.js";
import type { Context } from "./copies.js";
import { firstOfEach, type Job, type Operand, type Store } from "./jobs.js";
import { literalMatmul, matmulCost } from "./matmul.js";
import { loadsEvery, plainCopy } from "./patterns.js";
import type { Records } from "./records.js";

export interface ComputeContext extends Context {
  /** Work shorter than this is not worth a kernel of its own. */
  readonly leastNs: number;
  /** The kind of the records that run a kernel. */
  kindOf(kernel: Kernel): number;
  /** A number by which a fault names these vertices of the step. */
  siteOf(vertices: Vertices): number;
}

/** The trips that are assumed of a loop whose count is not simply a field. */
const USUAL_TRIPS = 8;

/** Equal kernels share their list of fields. */
const COSTS = new WeakMap<Vertices["fields"], { type: VertexType; cost: number }>();

/** That of the first vertex. */
function costOf({ type, fields }: Vertices): number {
  if (type.form === "matmul") return matmulCost(type, type.rows);
  const known = COSTS.get(fields);
  if (known?.type === type) return known.cost;
  const tripsOf = (count: Expr): number => {
    if (count.kind !== "field") return count.kind === "const" ? count.value : USUAL_TRIPS;
    const value = fields[count.field];
    return Math.max(0, typeof value === "number" ? value : value[0]);
  };
  const nest = (loops: readonly Loop[]): number => product(loops.map(({ count }) => tripsOf(count)));
  const weigh = (statement: Statement): number => {
    const loops =
      statement.kind === "for" ? [statement.loop] : statement.kind === "reduce" ? statement.loops : [];
    const inside = "body" in statement ? sum(statement.body.map(weigh)) : 0;
    return nest(loops) * (0.5 + weightOf(expressionsOf(statement)) + inside);
  };
  const cost = 10 + (nest(type.parallel) * sum(type.body.map(weigh))) / 16;
  COSTS.set(fields, { type, cost });
  return cost;
}

/** The innermost counts that are so small that the loop's own tests would take much of the time. */
function shortCounts({ parallel, body }: LoopVertex, fields: Vertices["fields"]): Known {
  const known: Record<number, number> = {};
  const note = ({ count }: Loop, most: number): void => {
    const value = count.kind === "field" && fields[count.field];
    if (count.kind === "field" && typeof value === "number" && value <= most) known[count.field] = value;
  };
  note(parallel[parallel.length - 1], 24);
  for (const statement of statementsIn(body))
    if (statement.kind === "reduce")
      for (const loop of statement.loops.slice(-1)) note(loop, statement.loops.length > 1 ? 16 : 3);
  return known;
}

/** Each field as 32-bit words. */
function fieldWords({ type, fields }: Vertices): (number | Int32Array)[] {
  return fields.map((value, i) => {
    if ((type as LoopVertex).fields[i].type === "i32")
      return value instanceof Float32Array ? new Int32Array(value) : value;
    const words = new Int32Array(Float32Array.from(typeof value === "number" ? [value] : value).buffer);
    return typeof value === "number" ? words[0] : words;
  });
}

function addFields(records: Records, fields: readonly (number | Int32Array)[], vertex: number): void {
  for (const field of fields) records.add(typeof field === "number" ? field : field[vertex]);
}

function enter(
  records: Records,
  head: number[],
  type: VertexType,
  operands: readonly Operand[],
  vertex: number,
): void {
  records.open(ENTER);
  records.addAll(head);
  operands.forEach(({ store, blocks }, edge) => {
    const size = bytesOf(type.edges[edge].dtype);
    const fresh = store.tag !== 0 && type.edges[edge].access === "out";
    records.addAll([
      store.addresses[blocks[vertex]],
      store.blockBytes / size,
      Math.log2(size),
      store.tag,
      Number(fresh),
    ]);
  });
  records.close();
}

/** Whether `units[next]` continues the series that starts at `units[first]`. */
function continues(
  operands: readonly Operand[],
  fields: readonly (number | Int32Array)[],
  units: Int32Array,
  first: number,
  next: number,
): boolean {
  for (let edge = 0; edge < operands.length; edge++) {
    const { blocks } = operands[edge];
    const { addresses } = operands[edge].store;
    const step = addresses[blocks[units[first + 1]]] - addresses[blocks[units[first]]];
    if (addresses[blocks[units[next]]] - addresses[blocks[units[next - 1]]] !== step) return false;
  }
  for (let i = 0; i < fields.length; i++) {
    const field = fields[i];
    if (typeof field !== "number" && field[units[next]] !== field[units[first]]) return false;
  }
  return true;
}

/** One record runs a series of vertices whose fields agree and whose blocks lie at even steps. */
function writeSeries(
  records: Records,
  kind: number,
  operands: readonly Operand[],
  fields: readonly (number | Int32Array)[],
  units: Int32Array,
): void {
  for (let first = 0; first < units.length; ) {
    let end = first + 1;
    while (end < units.length && continues(operands, fields, units, first, end)) end++;
    records.open(kind);
    records.add(end - first);
    for (let edge = 0; edge < operands.length; edge++) {
      const { store, blocks } = operands[edge];
      const address = store.addresses[blocks[units[first]]];
      records.add(address);
      records.add(end - first > 1 ? store.addresses[blocks[units[first + 1]]] - address : 0);
    }
    addFields(records, fields, units[first]);
    records.close();
    first = end;
  }
}

/** Fast mode keeps one block of each part. */
export function fastJobs(vertices: Vertices, context: ComputeContext): Job[] {
  const { type, tiles } = vertices;
  let fields = type.form === "loops" ? fieldWords(vertices) : [];
  let operands = vertices.operands.map(({ variable, blocks }): Operand => {
    const { partOf } = context.program.variables[variable];
    return { store: context.storeOf(variable), blocks: partOf ? picked(partOf, blocks) : blocks };
  });
  if (!tiles.length) return [];
  const accessesOf = (): Job["accesses"] =>
    operands.map(({ store, blocks }, edge) => ({ store, blocks, writes: type.edges[edge].access !== "in" }));
  if (type.form === "matmul")
    return [{ units: 0, cost: 0, accesses: accessesOf(), matmul: { type, operands }, write: () => {} }];

  let units = tiles.length;
  if (operands.length === 1 && type.edges[0].access === "out" && units > operands[0].store.blocks) {
    // A fill of a multicast operand.
    const kept = firstOfEach(operands[0].blocks, operands[0].store.blocks);
    operands = [{ store: operands[0].store, blocks: picked(operands[0].blocks, kept) }];
    fields = fields.map((field) => (typeof field === "number" ? field : picked(field, kept)));
    units = kept.length;
  }
  const cost = costOf(vertices);
  const { count } = type.parallel[type.parallel.length - 1];
  // Pairs would otherwise go one element at a time, and take far longer than their cost says.
  const slowness = count.kind === "field" && vertices.fields[count.field] === 2 ? 8 : 1;
  const known = slowness * cost * units > context.leastNs ? shortCounts(type, vertices.fields) : {};
  const kind = context.kindOf({ type, known });
  const site = type.custom ? context.siteOf(vertices) : 0;
  const write = (records: Records, units: Int32Array): void => {
    if (!type.custom) writeSeries(records, kind, operands, fields, units);
    else
      units.forEach((vertex, i) => {
        enter(records, [site, tiles[vertex]], type, operands, vertex);
        writeSeries(records, kind, operands, fields, units.subarray(i, i + 1));
      });
  };
  if (type.custom) return [{ units, cost, accesses: accessesOf(), write, mayFault: true }];
  const readsEvery = (step: number, read: Store): boolean =>
    operands.every(
      ({ store }, edge) =>
        store !== read || (type.edges[edge].access === "in" && loadsEvery(step, type, vertices.fields, edge)),
    );
  return [
    {
      units,
      cost,
      accesses: accessesOf(),
      write,
      readsEvery,
      copies: copyByVertex(type, vertices.fields, operands),
    },
  ];
}

function copyByVertex(
  type: LoopVertex,
  fields: Vertices["fields"],
  operands: readonly Operand[],
): Job["copies"] {
  const copy = plainCopy(type, fields);
  if (!copy) return undefined;
  const [from, to] = [operands[copy.from], operands[copy.to]];
  const whole = copy.length * bytesOf(type.edges[copy.to].dtype) === to.store.blockBytes;
  if (!whole || to.blocks.length !== to.store.blocks || !isCounting(to.blocks) || from.store === to.store)
    return undefined;
  return {
    to: to.store,
    alias: { of: from.store, blocks: from.blocks, offsets: new Int32Array(to.store.blocks) },
  };
}

/** Checked mode runs each vertex on its own tile's blocks. */
export function checkedJob(vertices: Vertices, context: ComputeContext): Job {
  const { type, tiles } = vertices;
  const site = context.siteOf(vertices);
  const operands = vertices.operands.map(({ variable, blocks }) => ({
    store: context.storeOf(variable),
    blocks,
  }));
  const addressOf = (edge: number, vertex: number): number =>
    operands[edge].store.addresses[operands[edge].blocks[vertex]];
  let body: (records: Records, vertex: number) => void;
  if (type.form === "loops") {
    const [kind, fields] = [context.kindOf({ type, known: {} }), fieldWords(vertices)];
    body = (records, vertex) => {
      records.open(kind);
      records.add(1);
      for (let edge = 0; edge < operands.length; edge++) records.addAll([addressOf(edge, vertex), 0]);
      addFields(records, fields, vertex);
      records.close();
    };
  } else {
    const write = literalMatmul(type, operands[0].store);
    body = (records, vertex) =>
      write(records, addressOf(0, vertex), addressOf(1, vertex), addressOf(2, vertex));
  }
  return {
    units: tiles.length,
    cost: tiles.length && 100 + 2 * costOf(vertices),
    accesses: [],
    write(records, units) {
      for (const vertex of units) {
        enter(records, [site, tiles[vertex]], type, operands, vertex);
        body(records, vertex);
        records.record(LEAVE, []);
      }
    },
  };
}
