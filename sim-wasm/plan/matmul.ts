// Jobs for the matrix unit's vertex. Its kernel wants f32, and its weights turned.

import { counting, picked } from "../../ir/base/columns.js";
import { bytesOf } from "../../ir/base/dtype.js";
import { product, range } from "../../ir/base/shape.js";
import type { Boxes, BoxShape } from "../../ir/program/program.js";
import type { MatmulVertex } from "../../ir/vertex/ir.js";
import { AUDIT_MATMUL, FREE_SCRATCH, MATMUL, PACK, WIDEN } from "../assembly/layout.js";
import { firstOfEach, type Job, type Operand, Store } from "./jobs.js";
import type { Records } from "./records.js";

export function matmulCost(
  { batch, inOffsets, inGrain, outGroups, outGrain }: MatmulVertex,
  rows: number,
): number {
  return 20 + (batch * rows * inOffsets.length * inGrain * outGroups * outGrain) / 12;
}

/** The words of a MATMUL record that come before its vertices. */
function headerOf(type: MatmulVertex, wanted: readonly number[]): number[] {
  const { batch, rows, inBatchStride, inGrain, outGroups, outGrain, partials, inOffsets } = type;
  const sizes = [batch, rows, inBatchStride, inGrain, outGroups, outGrain];
  const entries = wanted.flatMap((row) => [row * inGrain * 4, row * outGrain * 4]);
  return [...sizes, Number(partials === "f16"), inOffsets.length, wanted.length, ...inOffsets, ...entries];
}

function panelsOf({ batch, inOffsets, outGroups, inGrain, outGrain }: MatmulVertex): number[] {
  return [batch * inOffsets.length * outGroups, inGrain, outGrain];
}

/** Checked mode: each vertex makes its own operands ready, in the scratch area. */
export function literalMatmul(
  type: MatmulVertex,
  input: Store,
): (records: Records, rows: number, weights: number, out: number) => void {
  const [audit, header, panels] = [headerOf(type, []), headerOf(type, range(type.rows)), panelsOf(type)];
  const widened = FREE_SCRATCH + product(panels) * 4;
  const half = type.input === "f16";
  return (records, rows, weights, out) => {
    records.record(AUDIT_MATMUL, audit);
    records.record(PACK, [...panels, weights, FREE_SCRATCH]);
    if (half) records.record(WIDEN, [input.blockBytes / 2, rows, widened]);
    records.record(MATMUL, [...header, half ? widened : rows, FREE_SCRATCH, out]);
  };
}

/** The words that start a record, and the cost of each unit in it. */
interface Variant {
  readonly words: readonly number[];
  readonly cost: number;
}

/** A job whose records are a variant's words and then some units' addresses. It writes its last operand. */
function listJob(kind: number, variants: readonly Variant[], operands: readonly Operand[]): Job {
  return {
    units: variants.length,
    cost: Float32Array.from(variants, ({ cost }) => cost),
    accesses: operands.map((operand, i) => ({ ...operand, writes: i === operands.length - 1 })),
    write(records, units) {
      const addresses = operands.map(({ store }) => store.addresses);
      const lists = new Map<Variant, number[]>();
      for (const unit of units) if (!lists.get(variants[unit])?.push(unit)) lists.set(variants[unit], [unit]);
      for (const [{ words }, list] of lists) {
        records.open(kind);
        records.addAll(words);
        for (const unit of list)
          for (let i = 0; i < operands.length; i++) records.add(addresses[i][operands[i].blocks[unit]]);
        records.close();
      }
    },
  };
}

/** The rows of which a box reads anything, if it starts at `start`. */
function rowsOfBox({ rows, outGrain }: MatmulVertex, { loops, run }: BoxShape, start: number): Int32Array {
  const found = new Set<number>();
  const visit = (depth: number, at: number): void => {
    const loop = loops.at(depth);
    if (loop) for (let i = 0; i < loop.count; i++) visit(depth + 1, at + i * loop.from);
    else for (let row = Math.floor(at / outGrain); row * outGrain < at + run; row++) found.add(row % rows);
  };
  visit(0, start);
  return Int32Array.from(found);
}

/** For each block of the output, a variant that computes only the rows that are read. */
function trimmedVariants(type: MatmulVertex, out: Store, readers: readonly Boxes[]): Variant[] {
  const { rows } = type;
  const read = new Uint8Array(out.blocks * rows);
  for (const { shapes, shape, fromPart, fromOffset } of readers) {
    const known = shapes.map(() => new Map<number, Int32Array>());
    for (let box = 0; box < shape.length; box++) {
      let found = known[shape[box]].get(fromOffset[box]);
      if (!found) {
        found = rowsOfBox(type, shapes[shape[box]], fromOffset[box]);
        known[shape[box]].set(fromOffset[box], found);
      }
      for (let i = 0; i < found.length; i++) read[fromPart[box] * rows + found[i]] = 1;
    }
  }
  const patterns = new TextDecoder().decode(read);
  const variants = new Map<string, Variant>();
  return range(out.blocks).map((block) => {
    const pattern = patterns.slice(block * rows, (block + 1) * rows);
    const wanted = variants.has(pattern) ? [] : range(rows).filter((row) => read[block * rows + row]);
    const variant = variants.get(pattern) ?? {
      words: headerOf(type, wanted),
      cost: matmulCost(type, wanted.length),
    };
    variants.set(pattern, variant);
    return variant;
  });
}

/** Each part of an operand is made ready once, however many tiles hold it. */
export function matmulJobs(type: MatmulVertex, [input, weights, out]: readonly Operand[]): Job[] {
  const jobs: Job[] = [];
  const size = bytesOf(type.input);
  const prepared = ({ store, blocks }: Operand, kind: number, words: number[]): Operand => {
    const used = picked(blocks, firstOfEach(blocks, store.blocks));
    const result = new Store(used.length, (store.blockBytes / size) * 4, "local");
    const renumbered = new Int32Array(store.blocks);
    for (let i = 0; i < used.length; i++) renumbered[used[i]] = i;
    const variants = new Array(used.length).fill({ words, cost: 10 + result.blockBytes / 12 });
    jobs.push(
      listJob(kind, variants, [
        { store, blocks: used },
        { store: result, blocks: counting(used.length) },
      ]),
    );
    return { store: result, blocks: picked(renumbered, blocks) };
  };
  const rows = type.input === "f16" ? prepared(input, WIDEN, [input.store.blockBytes / size]) : input;
  const operands = [rows, prepared(weights, PACK, panelsOf(type)), out];
  const whole = { words: headerOf(type, range(type.rows)), cost: matmulCost(type, type.rows) };
  const trimmed = (readers: readonly Boxes[]): Job => {
    const variants = trimmedVariants(type, out.store, readers);
    return listJob(
      MATMUL,
      Array.from(out.blocks, (block) => variants[block]),
      operands,
    );
  };
  const job = listJob(MATMUL, new Array(out.blocks.length).fill(whole), operands);
  return [...jobs, { ...job, trimming: { output: out.store, trimmed } }];
}
