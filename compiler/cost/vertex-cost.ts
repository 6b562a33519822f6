// Tile cycles and bytes of one vertex. docs/accuracy.md lists the sources in brackets.
import { bytesOf, type FloatType } from "../../ir/base/dtype.js";
import { ceilDiv, roundUp } from "../../ir/base/shape.js";
import { panelOf, type Target, vectorUnitOf, WORKERS } from "../../ir/program/target.js";
import type { LoopVertex, VertexType } from "../../ir/vertex/ir.js";
import { vectorise } from "../../ir/vertex/vector/vectorise.js";
import { codeSize, fieldsThatCount, workerIssues } from "./loop-cost.js";

/** The supervisor starts six workers and waits for them. [OPS] */
const SUPERVISOR_CYCLES = 15;
/** About what a vertex with a few operands takes to do nothing: for searches that have no vertex yet. [TES] */
export const LAUNCH_CYCLES = SUPERVISOR_CYCLES + WORKERS * 44;

/** Supervisor and worker overheads of the matrix unit's vertex, in cycles. [LIN] */
const MATRIX_UNIT = {
  f16: { row: 4, panel: 139, inGroup: 33, vertex: 80 },
  f32: { row: 8, panel: 157, inGroup: 16, vertex: 60 },
} as const;
/** With fewer rows a worker takes as long as with this many. [LIN] */
const LEAST_WORKER_ROWS = 3;
/** Weights load 64 bits at a time. [LIN] */
const PANEL_BYTES_PER_CYCLE = 8;

/** [ISA 2.5] */
const INSTRUCTION_BYTES = 4;
/** A pointer or a field. */
const WORD_BYTES = 4;
/** Inferred: no sizes are published for PopLibs' assembly. */
const MATMUL_CODE_BYTES = 1024;
/** Three 16-bit values for each worker, four pointers and seven 16-bit fields. [PL] */
const MATMUL_STATE_BYTES = 68;

/** `inGroups` counts K groups, a convolution's taps included. `outColumns` is N. */
export function matmulCycles(
  target: Target,
  input: FloatType,
  partials: FloatType,
  batch: number,
  rows: number,
  inGroups: number,
  outColumns: number,
): number {
  const cost = MATRIX_UNIT[input];
  const { k, n } = panelOf(target, input, partials);
  const panels = ceilDiv(outColumns, n);
  const stream = cost.row * WORKERS * Math.max(LEAST_WORKER_ROWS, ceilDiv(rows, WORKERS));
  const load = (k * n * bytesOf(input)) / PANEL_BYTES_PER_CYCLE;
  // Only the f16 loop zeroes its partials for free.
  const zeroing = input === "f32" ? panels * stream : 0;
  const inGroup = cost.inGroup + panels * (stream + cost.panel + load);
  return SUPERVISOR_CYCLES + cost.vertex + batch * (zeroing + inGroups * inGroup);
}

/** The most multiply-adds that one tile can do in a cycle. */
export function peakMacs(target: Target, input: FloatType, partials: FloatType): number {
  const { k, n } = panelOf(target, input, partials);
  return (k * n) / MATRIX_UNIT[input].row;
}

/** Launch included. The tile takes six cycles for each issue of its busiest worker. [ISA 2.3] */
export function loopCycles(type: LoopVertex, fields: readonly number[], target: Target): number {
  if (type.cycles !== undefined) return type.cycles;
  const unit = vectorUnitOf(target);
  return SUPERVISOR_CYCLES + WORKERS * Math.ceil(workerIssues(vectorise(type, unit), fields, unit));
}

/** Whether a vertex's cycles can depend on a field. */
export function isTimedBy(type: VertexType, field: number, target: Target): boolean {
  if (type.form !== "loops" || type.cycles !== undefined) return false;
  return fieldsThatCount(vectorise(type, vectorUnitOf(target))).has(field);
}

export function vertexCycles(type: VertexType, fields: readonly number[], target: Target): number {
  if (type.form === "loops") return loopCycles(type, fields, target);
  const { input, partials, batch, rows, inOffsets, outGroups, outGrain } = type;
  return matmulCycles(target, input, partials, batch, rows, inOffsets.length, outGroups * outGrain);
}

const codeSizes = new WeakMap<object, ReturnType<typeof codeSize>>();

/** The pieces of code that a tile must hold to run the vertex, by name. It holds each piece once. */
export function codeOf(
  type: VertexType,
  target: Pick<Target, "generation"> = { generation: "mk2" },
): [name: string, bytes: number][] {
  if (type.form === "matmul") return [[`matmul ${type.input} ${type.partials}`, MATMUL_CODE_BYTES]];
  const unit = vectorUnitOf(target);
  const code = vectorise(type, unit);
  if (!codeSizes.has(code)) codeSizes.set(code, codeSize(code, unit));
  const { instructions, shared } = codeSizes.get(code) as ReturnType<typeof codeSize>;
  return [[type.key, roundUp(instructions * INSTRUCTION_BYTES, 8)], ...shared];
}

/** The pointers and fields of one vertex, which stay on its tile for good. */
export function vertexStateBytes(type: VertexType): number {
  if (type.form === "loops") return WORD_BYTES * (type.edges.length + type.fields.length);
  const inGroups = type.inOffsets.length;
  return MATMUL_STATE_BYTES + WORD_BYTES * type.batch * (inGroups + (inGroups + 1) * type.outGroups);
}
