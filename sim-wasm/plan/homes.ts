// Where the variables that outlast a segment lie in an IPU's memory.
import { bytesOf } from "../../ir/base/dtype.js";
import { range, roundUp } from "../../ir/base/shape.js";
import { type Interval, liveness } from "../../ir/program/liveness.js";
import { FirstFit } from "../../ir/program/packing.js";
import type { Program, Sequence, Step } from "../../ir/program/program.js";
import { childrenOf, ipuCount, tileLimit } from "../../ir/program/walk.js";
import { Store } from "./jobs.js";

export type Work = Extract<Step, { kind: "compute" | "exchange" | "stream" }>;

/** Whether a step can be part of a segment. The others need JavaScript between one step and the next. */
export function isWork(step: Step): step is Work {
  return step.kind === "compute" || step.kind === "exchange" || step.kind === "stream";
}

export interface Homes {
  /** For each variable. Absent when each segment that uses it may put it where it likes. */
  readonly stores: readonly (Store | undefined)[];
  /** For each IPU, the first free address. */
  readonly ends: number[];
  /** Checked mode: where tile 0 starts, the step to the next, and where the shadow starts. */
  readonly tiles?: readonly [number, number, number];
}

/** Tiles whose bases were a round number apart would share sets of the host's cache. */
const TILE_SKEW = 64;

/** Checked mode: every block is on its tile, at the allocator's address. */
export function literalHomes(program: Program, start: number): Homes {
  const stride = program.target.tileBytes + TILE_SKEW;
  const bytes = tileLimit(program) * stride;
  const stores = program.variables.map(({ tiles, blockSize, dtype }, id) => {
    const store = new Store(tiles.length, blockSize * bytesOf(dtype), "lasting", id + 1);
    const offsets = program.allocation.addresses[id];
    store.addresses = new Uint32Array(tiles.length).map(
      (_, block) => start + tiles[block] * stride + offsets[block],
    );
    return store;
  });
  const end = roundUp(start + bytes * 1.5 + 64, 64);
  return { stores, ends: range(ipuCount(program)).map(() => end), tiles: [start, stride, start + bytes] };
}

/** For each position of the liveness analysis, the segment that it is in. */
function segmentsByPosition(program: Program): (Interval | undefined)[] {
  const segments: (Interval | undefined)[] = [];
  const visit = (sequence: Sequence): void => {
    let open: { start: number; end: number } | undefined;
    for (const step of sequence) {
      open = isWork(step) ? (open ?? { start: segments.length, end: 0 }) : undefined;
      if (open) open.end = segments.length;
      segments.push(open);
      (step.kind === "call" ? [program.functions[step.callee]] : childrenOf(step)).forEach(visit);
    }
  };
  Object.values(program.entries).forEach(visit);
  return segments;
}

/** Fast mode: a variable's parts lie side by side. Steps of a segment overlap, so lives are widened to whole ones. */
export function compactHomes(program: Program, start: number): Homes {
  const { intervals, alwaysLive } = liveness(program);
  const segments = segmentsByPosition(program);
  const stores = program.variables.map(({ parts, blockSize, dtype }, id) => {
    const local = intervals[id].every(
      ({ start, end }) => segments[start] && segments[start] === segments[end],
    );
    return local && !alwaysLive[id] ? undefined : new Store(parts, blockSize * bytesOf(dtype), "lasting");
  });
  const ends = range(ipuCount(program)).map((ipu) => {
    const own = stores.flatMap((store, id) =>
      store && program.groups[program.variables[id].group].ipu === ipu ? [{ store, id }] : [],
    );
    let bottom = start;
    for (const { store } of own.filter(({ id }) => alwaysLive[id])) {
      store.placeAt(bottom);
      bottom += store.bytes;
    }
    const memory = new FirstFit(segments.length);
    let end = bottom;
    for (const { store, id } of own
      .filter(({ id }) => !alwaysLive[id])
      .sort((a, b) => b.store.bytes - a.store.bytes)) {
      const life = intervals[id].map(({ start, end }) => ({
        start: segments[start]?.start ?? start,
        end: segments[end]?.end ?? end,
      }));
      const address = bottom + memory.place(life, store.bytes);
      store.placeAt(address);
      end = Math.max(end, address + store.bytes);
    }
    return end;
  });
  return { stores, ends };
}
