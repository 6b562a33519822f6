// Jobs for compute steps.
import { bytesOf } from "../../base/dtype.js";
import { product, sum } from "../../base/shape.js";
import type { Vertices } from "../../program/program.js";

import type { Expr, Loop, LoopVertex, MatmulVertex, Statement, VertexType } from "../../vertex/ir.js";
import { expressionsOf } from "../../vertex/lanes.js";
import { AUDIT_MATMUL, ENTER, FREE_SCRATCH, LEAVE, MATMUL, PACK, WIDEN } from "../assembly/layout.js";
import { weightOf } from "../kernels/emit.js";
import type { Context } from "./copies.js";
import { counting, type Job, picked, Store } from "./jobs.js";
import type { Records } from "./records.js";

export interface ComputeContext extends Context {
  /** The kind of the records that run a vertex type. */
  kernelOf(type: LoopVertex): number;
  /** A number by which a fault names these vertices of the step. */
  siteOf(vertices: Vertices): number;
}

/** The trips that are assumed of a loop whose count is not simply a field. */
const USUAL_TRIPS = 8;

/** That of the first vertex. */
function costOf({ type, fields }: Vertices): number {
  if (type.form === "matmul")
    return (
      30 +
      (type.batch * type.rows * type.inOffsets.length * type.inGrain * type.outGroups * type.outGrain) / 12
    );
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
  return 10 + (nest(type.parallel) * sum(type.body.map(weigh))) / 16;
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

function shapeWords(type: MatmulVertex): number[] {
  const { batch, rows, inBatchStride, inGrain, outGroups, outGrain, partials, inOffsets } = type;
  return [
    batch,
    rows,
    inBatchStride,
    inGrain,
    outGroups,
    outGrain,
    Number(partials === "f16"),
    inOffsets.length,
    ...inOffsets,
  ];
}

function packWords({ batch, inOffsets, outGroups, inGrain, outGrain }: MatmulVertex): number[] {
  return [batch * inOffsets.length * outGroups, inGrain, outGrain];
}

interface Operand {
  readonly store: Store;
  readonly blocks: Int32Array;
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

/** One record runs a series of vertices whose fields agree and whose blocks lie at even steps. */
function writeSeries(
  records: Records,
  kind: number,
  operands: readonly Operand[],
  fields: readonly (number | Int32Array)[],
  units: Int32Array,
): void {
  const places = operands.map(({ store, blocks }) => {
    const { addresses } = store;
    const place = new Int32Array(units.length);
    for (let i = 0; i < units.length; i++) place[i] = addresses[blocks[units[i]]];
    return place;
  });
  const varying = fields.filter((field) => typeof field !== "number");
  const continues = (first: number, i: number): boolean => {
    for (const place of places) if (place[i] - place[i - 1] !== place[first + 1] - place[first]) return false;
    for (const field of varying) if (field[units[i]] !== field[units[first]]) return false;
    return true;
  };
  for (let first = 0, end = 1; first < units.length; first = end++) {
    while (end < units.length && continues(first, end)) end++;
    records.open(kind);
    records.add(end - first);
    for (const place of places) {
      records.add(place[first]);
      records.add(end - first > 1 ? place[first + 1] - place[first] : 0);
    }
    addFields(records, fields, units[first]);
    records.close();
  }
}

/** A job whose record is some fixed words and then each unit's addresses. */
function listJob(kind: number, words: number[], cost: number, operands: readonly Operand[]): Job {
  return {
    units: operands[0].blocks.length,
    cost,
    accesses: operands.map((operand, i) => ({ ...operand, writes: i === operands.length - 1 })),
    write(records, units) {
      const addresses = operands.map(({ store }) => store.addresses);
      records.open(kind);
      records.addAll(words);
      for (const unit of units)
        for (let i = 0; i < operands.length; i++) records.add(addresses[i][operands[i].blocks[unit]]);
      records.close();
    },
  };
}

/** The first position of each value. */
function firstOfEach(values: Int32Array, limit: number): Int32Array {
  const seen = new Uint8Array(limit);
  return counting(values.length).filter((i) => !seen[values[i]] && ++seen[values[i]]);
}

/** The kernel wants f32, and its weights turned. Each part is made ready once, however many tiles hold it. */
function matmulJobs(type: MatmulVertex, [input, weights, out]: readonly Operand[], cost: number): Job[] {
  const jobs: Job[] = [];
  const size = bytesOf(type.input);
  const prepared = ({ store, blocks }: Operand, kind: number, words: number[]): Operand => {
    const used = picked(blocks, firstOfEach(blocks, store.blocks));
    const result = new Store(used.length, (store.blockBytes / size) * 4, "local");
    const renumbered = new Int32Array(store.blocks);
    for (let i = 0; i < used.length; i++) renumbered[used[i]] = i;
    const operands = [
      { store, blocks: used },
      { store: result, blocks: counting(used.length) },
    ];
    jobs.push(listJob(kind, words, 10 + result.blockBytes / 12, operands));
    return { store: result, blocks: picked(renumbered, blocks) };
  };
  const rows = type.input === "f16" ? prepared(input, WIDEN, [input.store.blockBytes / size]) : input;
  const packed = prepared(weights, PACK, packWords(type));
  return [...jobs, listJob(MATMUL, shapeWords(type), cost, [rows, packed, out])];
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
  if (type.form === "matmul") return matmulJobs(type, operands, costOf(vertices));

  let units = tiles.length;
  if (operands.length === 1 && type.edges[0].access === "out" && units > operands[0].store.blocks) {
    // A fill of a multicast operand.
    const kept = firstOfEach(operands[0].blocks, operands[0].store.blocks);
    operands = [{ store: operands[0].store, blocks: picked(operands[0].blocks, kept) }];
    fields = fields.map((field) => (typeof field === "number" ? field : picked(field, kept)));
    units = kept.length;
  }
  const kind = context.kernelOf(type);
  const site = type.custom ? context.siteOf(vertices) : 0;
  const write = (records: Records, units: Int32Array): void => {
    if (!type.custom) writeSeries(records, kind, operands, fields, units);
    else
      units.forEach((vertex, i) => {
        enter(records, [site, tiles[vertex]], type, operands, vertex);
        writeSeries(records, kind, operands, fields, units.subarray(i, i + 1));
      });
  };
  const accesses = operands.map((operand, edge) => ({
    ...operand,
    writes: type.edges[edge].access !== "in",
  }));
  return [{ units, cost: costOf(vertices), accesses, write }];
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
    const [kind, fields] = [context.kernelOf(type), fieldWords(vertices)];
    body = (records, vertex) => {
      records.open(kind);
      records.add(1);
      for (let edge = 0; edge < operands.length; edge++) records.addAll([addressOf(edge, vertex), 0]);
      addFields(records, fields, vertex);
      records.close();
    };
  } else {
    const [shape, panels] = [shapeWords(type), packWords(type)];
    const widened = FREE_SCRATCH + product(panels) * 4;
    body = (records, vertex) => {
      const half = type.input === "f16";
      records.record(AUDIT_MATMUL, shape);
      records.record(PACK, [...panels, addressOf(1, vertex), FREE_SCRATCH]);
      if (half) records.record(WIDEN, [operands[0].store.blockBytes / 2, addressOf(0, vertex), widened]);
      records.record(MATMUL, [
        ...shape,
        half ? widened : addressOf(0, vertex),
        FREE_SCRATCH,
        addressOf(2, vertex),
      ]);
    };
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
