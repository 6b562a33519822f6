// Where a program's bytes are: by category on each tile, and over its steps.

import { bytesOf } from "../../ir/base/dtype.js";
import { IntervalSums } from "../../ir/base/interval-sums.js";
import { sum } from "../../ir/base/shape.js";
import { liveness } from "../../ir/program/liveness.js";
import type { Program, Schedule, VariableId } from "../../ir/program/program.js";
import { firstPeak } from "./peak.js";
import { blockBytes, residentBytes, STACK_BYTES } from "./resident.js";

/** One tile, or without `tile` all the tiles of an IPU. */
export interface Place {
  readonly ipu: number;
  readonly tile?: number;
}

/** The bytes of one tile. They add up to what it needs. */
export interface TileMemory {
  /** Weights, buffers and optimiser state. */
  readonly state: number;
  readonly constants: number;
  /** At the step where this tile holds most. */
  readonly temporaries: number;
  readonly code: number;
  readonly exchangeCode: number;
  readonly vertexState: number;
  readonly stacks: number;
  /** Holes between variables, and room that is in the wrong region. */
  readonly gaps: number;
}

/** For each variable, the bytes that it has in a place. */
export function bytesAt(program: Schedule, { ipu, tile }: Place): number[] {
  const counts = new Map<Int32Array, number>();
  return program.variables.map((variable) => {
    const { tiles, group } = variable;
    if (program.groups[group].ipu !== ipu) return 0;
    let count = tile === undefined ? tiles.length : counts.get(tiles);
    if (count === undefined) {
      count = 0;
      for (let at = tiles.indexOf(tile ?? 0); at >= 0; at = tiles.indexOf(tile ?? 0, at + 1)) count++;
      counts.set(tiles, count);
    }
    return count * blockBytes(variable);
  });
}

export interface LiveBytes {
  /** The bytes of all live variables, at each of `liveness(program).steps`. */
  readonly bytes: Float64Array;
  /** The first position with the most. */
  readonly peak: number;
  /** What is live there, largest first. */
  readonly atPeak: readonly { readonly variable: VariableId; readonly bytes: number }[];
}

export function liveBytes(program: Schedule, place: Place): LiveBytes {
  const { intervals, steps } = liveness(program);
  const sizes = bytesAt(program, place);
  const sums = new IntervalSums(Math.max(1, steps.length));
  intervals.forEach((life, id) => {
    for (const { start, end } of life) sums.add(start, end, sizes[id]);
  });
  const bytes = sums.totals();
  const peak = firstPeak(bytes);
  const atPeak = sizes
    .map((size, variable) => ({ variable, bytes: size }))
    .filter(
      (item) => item.bytes && intervals[item.variable].some(({ start, end }) => start <= peak && peak <= end),
    )
    .sort((a, b) => b.bytes - a.bytes);
  return { bytes, peak, atPeak };
}

export function tileMemory(program: Program, ipu: number, tile: number): TileMemory {
  const { atPeak } = liveBytes(program, { ipu, tile });
  const inRole = (role: string): number =>
    sum(atPeak.filter(({ variable }) => program.variables[variable].role === role).map(({ bytes }) => bytes));
  const { code, exchangeCode, vertexState } = residentBytes(program)[ipu];
  const used = {
    state: inRole("state"),
    constants: inRole("constant"),
    temporaries: inRole("temporary"),
    code: code[tile],
    exchangeCode: exchangeCode[tile],
    vertexState: vertexState[tile],
    stacks: STACK_BYTES,
  };
  return { ...used, gaps: program.allocation.tileBytes[ipu][tile] - sum(Object.values(used)) };
}

/** What an IPU keeps in streaming memory. */
export function streamingBytesOf({ remoteBuffers }: Pick<Schedule, "remoteBuffers">, ipu: number): number {
  const own = remoteBuffers.filter((buffer) => buffer.ipu === ipu);
  return sum(own.map(({ rows, rowSize, dtype }) => rows * rowSize * bytesOf(dtype)));
}
