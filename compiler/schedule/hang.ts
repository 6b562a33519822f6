// Hangs the temporaries of a tile group from the top of memory. All tiles stack them in one order, and each closes up
// the room of the blocks that it does not hold.
import { roundUp } from "../../ir/base/shape.js";
import { type Lives, Skyline } from "../../ir/program/packing.js";
import type { Schedule, VariableId } from "../../ir/program/program.js";
import { elementStart, type Target } from "../../ir/program/target.js";
import { tileLimit } from "../../ir/program/walk.js";
import { blockBytes } from "../cost/resident.js";
import { ALIGNMENT_BYTES, type Apart, type Stacked } from "./stacking-order.js";

/** The addresses of some variables' blocks, and by tile what they need. */
export interface Hung {
  readonly addresses: ReadonlyMap<VariableId, Int32Array>;
  /** Bytes below the top of memory. */
  readonly depth: Float64Array;
  /** By how much a block breaks a rule: an interleaved one leaves its region, or two share a memory element. */
  readonly trespass: Float64Array;
}

/** Takes each tile's level past the memory element in which a block on it starts. */
function clearElements(level: Float64Array, tiles: Int32Array, addresses: Int32Array, target: Target): void {
  for (let block = 0; block < tiles.length; block++) {
    const clear = target.tileBytes - elementStart(target, addresses[block]);
    if (clear > level[tiles[block]]) level[tiles[block]] = clear;
  }
}

/** Hangs each block below its tile's level, which counts down from `top`. */
function stackBlocks(
  level: Float64Array,
  tiles: Int32Array,
  bytes: number,
  alignment: number,
  addresses: Int32Array,
  top: number,
): void {
  for (let block = 0; block < tiles.length; block++) {
    const end = level[tiles[block]] + bytes;
    const reach = alignment > 1 ? roundUp(end, alignment) : end;
    level[tiles[block]] = reach;
    addresses[block] = top - reach;
  }
}

function lowerTo(level: Float64Array, tiles: Int32Array, floor: number): void {
  for (let block = 0; block < tiles.length; block++)
    level[tiles[block]] = Math.max(level[tiles[block]], floor);
}

function deepen(depth: Float64Array, level: Float64Array, tiles: Int32Array): void {
  for (let block = 0; block < tiles.length; block++) {
    const tile = tiles[block];
    if (level[tile] > depth[tile]) depth[tile] = level[tile];
  }
}

/** `below` has the addresses of the variables at the bottom of memory. */
export function hang(
  order: readonly Stacked[],
  lives: Lives,
  schedule: Schedule,
  apart: Apart,
  below: ReadonlyMap<VariableId, Int32Array>,
): Hung {
  const { target, variables } = schedule;
  const size = tileLimit(schedule);
  const [depth, interleavedDepth, intrusion] = [0, 1, 2].map(() => new Float64Array(size));
  const skyline = new Skyline(size);
  const addresses = new Map<VariableId, Int32Array>();
  for (const { id, floor } of order) {
    const { tiles, interleaved } = variables[id];
    const level = skyline.level(lives.intervals[id]);
    if (floor) lowerTo(level, tiles, floor);
    const others = [...(apart[id] ?? [])];
    for (const other of others) {
      const placed = addresses.get(other);
      if (placed) clearElements(level, variables[other].tiles, placed, target);
    }
    const own = new Int32Array(tiles.length);
    addresses.set(id, own);
    stackBlocks(
      level,
      tiles,
      blockBytes(variables[id]),
      interleaved ? ALIGNMENT_BYTES : 1,
      own,
      target.tileBytes,
    );
    deepen(depth, level, tiles);
    if (interleaved) deepen(interleavedDepth, level, tiles);
    for (const other of others)
      below.get(other)?.forEach((address, block) => {
        const tile = variables[other].tiles[block];
        const end = address + blockBytes(variables[other]);
        intrusion[tile] = Math.max(
          intrusion[tile],
          end - elementStart(target, target.tileBytes - level[tile]),
        );
      });
  }
  const region = target.tileBytes - target.interleavedStart;
  const trespass = intrusion.map((bytes, tile) => Math.max(bytes, interleavedDepth[tile] - region));
  return { addresses, depth, trespass };
}
