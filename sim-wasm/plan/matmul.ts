// Jobs for the matrix unit's vertex. Its kernel wants f32, and its weights turned.

import { counting, picked } from "../../ir/base/columns.js";
import { bytesOf } from "../../ir/base/dtype.js";
import { product, range, sum } from "../../ir/base/shape.js";
import type { Boxes, BoxShape } from "../../ir/program/program.js";
import { elementsCopied } from "../../ir/program/walk.js";
import type { MatmulVertex } from "../../ir/vertex/ir.js";
import { AUDIT_MATMUL, FREE_SCRATCH, MATMUL, PACK, WIDEN } from "../assembly/layout.js";
import { firstOfEach, type Job, listJob, type Operand, Store, type Variant } from "./jobs.js";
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

/** For each block of the output and each of its rows, 1 if some box reads it. */
function markRows(
  type: MatmulVertex,
  { shapes, shape, fromPart, fromOffset }: Boxes,
  read: Uint8Array,
): void {
  const known = shapes.map((): Int32Array[] => []);
  for (let box = 0; box < shape.length; box++) {
    const byOffset = known[shape[box]];
    byOffset[fromOffset[box]] ??= rowsOfBox(type, shapes[shape[box]], fromOffset[box]);
    const found = byOffset[fromOffset[box]];
    const first = fromPart[box] * type.rows;
    for (let i = 0; i < found.length; i++) read[first + found[i]] = 1;
  }
}

interface Trimmed {
  readonly variants: readonly Variant[];
  /** For each block of the output. */
  readonly variantOf: Int32Array;
}

/** Variants that compute only the rows that are read. */
function trim(type: MatmulVertex, blocks: number, readers: readonly Boxes[]): Trimmed {
  const { rows } = type;
  const read = new Uint8Array(blocks * rows);
  for (const boxes of readers) markRows(type, boxes, read);
  const patterns = new TextDecoder().decode(read);
  const numbers = new Map<string, number>();
  const variants: Variant[] = [];
  const variantOf = new Int32Array(blocks);
  for (let block = 0; block < blocks; block++) {
    const pattern = patterns.slice(block * rows, (block + 1) * rows);
    if (!numbers.has(pattern)) {
      const wanted = range(rows).filter((row) => read[block * rows + row]);
      numbers.set(pattern, variants.push(variantFor(type, wanted)) - 1);
    }
    variantOf[block] = numbers.get(pattern) as number;
  }
  return { variants, variantOf };
}

function variantFor(type: MatmulVertex, wanted: readonly number[]): Variant {
  return { words: headerOf(type, wanted), cost: matmulCost(type, wanted.length) };
}

/** By the first reader. Repeated layers have the same readers, and are trimmed once. */
const TRIMMED = new WeakMap<Boxes, { question: readonly unknown[]; answer: Trimmed }>();

/** Undefined where so nearly all is read that it is not worth looking. */
function trimmed(type: MatmulVertex, out: Store, readers: readonly Boxes[]): Trimmed | undefined {
  const elements = (out.blocks * out.blockBytes) / bytesOf(type.partials);
  if (!readers.length || sum(readers.map(elementsCopied)) > 0.97 * elements) return undefined;
  const question = [type, out.blocks, readers.length, ...readers];
  const known = TRIMMED.get(readers[0]);
  if (known?.question.every((each, i) => each === question[i])) return known.answer;
  const answer = trim(type, out.blocks, readers);
  TRIMMED.set(readers[0], { question, answer });
  return answer;
}

/** Each part of an operand is made ready once, however many tiles hold it. `readers` are all that read the result. */
export function matmulJobs(
  type: MatmulVertex,
  [input, weights, out]: readonly Operand[],
  readers?: readonly Boxes[],
): Job[] {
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
    jobs.push({
      ...listJob(kind, [{ words, cost: 10 + result.blockBytes / 12 }], operands),
      packedBytes: result.bytes,
    });
    return { store: result, blocks: picked(renumbered, blocks) };
  };
  const rows = type.input === "f16" ? prepared(input, WIDEN, [input.store.blockBytes / size]) : input;
  const operands = [rows, prepared(weights, PACK, panelsOf(type)), out];
  const less = readers && trimmed(type, out.store, readers);
  const variants = less?.variants ?? [variantFor(type, range(type.rows))];
  return [...jobs, listJob(MATMUL, variants, operands, less && picked(less.variantOf, out.blocks))];
}
