// Gives every block an address in its tile. From the bottom up a tile holds its code, vertex state,
// stacks and the variables that are always live. The others hang from the top, the interleaved ones
// first, since that is where the interleaved region is.
//
// All tiles stack them in one order, and each closes up the room of the blocks that it does not hold.
//
// The matrix unit reads its rows and writes its results in one cycle, so the two must lie in different
// memory elements. That can leave a gap, which counts against a tile only where free memory cannot supply it.
import { range, roundUp } from "../../ir/base/shape.js";
import { liveness } from "../../ir/program/liveness.js";
import { Skyline } from "../../ir/program/packing.js";
import type { Allocation, Schedule, VariableId } from "../../ir/program/program.js";
import { elementStart, type Target } from "../../ir/program/target.js";
import { allSteps, tileLimit } from "../../ir/program/walk.js";
import { blockBytes, residentBytes, STACK_BYTES } from "../cost/resident.js";
import { livesAmong } from "./conflicts.js";
import { ALIGNMENT_BYTES, type Apart, stackingOrder } from "./stacking-order.js";

/** [PL poplin/codelets/ConvPartial1x1Out.cpp] */
function keptApart(schedule: Schedule): Apart {
  const apart = schedule.variables.map(() => new Set<VariableId>());
  for (const step of allSteps(schedule)) {
    for (const { type, operands } of step.kind === "compute" ? step.vertices : []) {
      if (type.form !== "matmul") continue;
      const [rows, , results] = operands.map(({ variable }) => variable);
      apart[rows].add(results);
      apart[results].add(rows);
    }
  }
  return apart;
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

/** With `again`, only those IPUs get addresses, by a thorough search. */
function allocateBy(schedule: Schedule, apart: Apart, again?: readonly boolean[]): Allocation {
  const { target, variables, groups } = schedule;
  const { intervals, alwaysLive } = liveness(schedule);
  const resident = residentBytes(schedule);
  const size = tileLimit(schedule);
  const ipus = resident.map(({ code, exchangeCode, vertexState }) => ({
    bottom: code.map((bytes, tile) =>
      roundUp(bytes + exchangeCode[tile] + vertexState[tile] + STACK_BYTES, 8),
    ),
    depth: new Float64Array(size),
    interleavedDepth: new Float64Array(size),
    /** By how much a variable at the bottom reaches into the memory element of one that it must keep apart from. */
    intrusion: new Float64Array(size),
  }));
  const addresses = variables.map(({ tiles }) => new Int32Array(tiles.length));

  const hanging = groups.map((): VariableId[] => []);
  const hangs = (id: VariableId): boolean => !alwaysLive[id] || variables[id].interleaved;
  // The rows of a product go lowest, as far as can be from its results.
  const isBound = (id: VariableId): number => Number(Boolean(apart[id]?.size));
  for (const id of range(variables.length).sort((a, b) => isBound(b) - isBound(a))) {
    const variable = variables[id];
    if (hangs(id)) {
      if (intervals[id].length) hanging[variable.group].push(id);
      continue;
    }
    const { bottom } = ipus[groups[variable.group].ipu];
    const [tiles, address, bytes] = [variable.tiles, addresses[id], blockBytes(variable)];
    for (let block = 0; block < tiles.length; block++) {
      address[block] = bottom[tiles[block]];
      bottom[tiles[block]] += bytes;
    }
  }

  hanging.forEach((ids, group) => {
    const { ipu } = groups[group];
    if (again && !again[ipu]) return;
    const { depth, interleavedDepth, intrusion } = ipus[ipu];
    const lives = livesAmong(ids, schedule).intervals;
    const skyline = new Skyline(size);
    const placed = new Set<VariableId>();
    for (const { id, floor } of stackingOrder(ids, schedule, apart, again !== undefined)) {
      const { tiles, interleaved } = variables[id];
      const [address, bytes] = [addresses[id], blockBytes(variables[id])];
      const level = skyline.level(lives[id]);
      if (floor) lowerTo(level, tiles, floor);
      const others = [...(apart[id] ?? [])];
      for (const other of others.filter((each) => placed.has(each)))
        clearElements(level, variables[other].tiles, addresses[other], target);
      placed.add(id);
      stackBlocks(level, tiles, bytes, interleaved ? ALIGNMENT_BYTES : 1, address, target.tileBytes);
      deepen(depth, level, tiles);
      if (interleaved) deepen(interleavedDepth, level, tiles);
      for (const other of others.filter((each) => !hangs(each)))
        variables[other].tiles.forEach((tile, block) => {
          const end = addresses[other][block] + blockBytes(variables[other]);
          intrusion[tile] = Math.max(
            intrusion[tile],
            end - elementStart(target, target.tileBytes - level[tile]),
          );
        });
    }
  });

  // What overflows its region counts as overflowing the tile by as much.
  const overflowing = (excess: number): number => (excess > 0 ? target.tileBytes + excess : 0);
  const tileBytes = ipus.map(({ bottom, depth, interleavedDepth, intrusion }, ipu) =>
    bottom.map((bytes, tile) =>
      Math.max(
        bytes + depth[tile],
        overflowing(intrusion[tile]),
        overflowing(resident[ipu].code[tile] + resident[ipu].exchangeCode[tile] - target.interleavedStart),
        overflowing(interleavedDepth[tile] - (target.tileBytes - target.interleavedStart)),
      ),
    ),
  );
  const fits = tileBytes.every((tiles) => tiles.every((bytes) => bytes <= target.tileBytes));
  return { addresses, tileBytes, fits };
}

/** For each IPU, the quick order if it fits, and otherwise the better of that and a thorough one. */
function bestOrder(schedule: Schedule, apart: Apart): Allocation {
  const first = allocateBy(schedule, apart);
  if (first.fits) return first;
  const { variables, groups, target } = schedule;
  const overflows = first.tileBytes.map((tiles) => Math.max(...tiles) > target.tileBytes);
  const second = allocateBy(schedule, apart, overflows);
  const better = first.tileBytes.map((tiles, ipu) =>
    overflows[ipu] && Math.max(...second.tileBytes[ipu]) < Math.max(...tiles) ? second : first,
  );
  const tileBytes = better.map((allocation, ipu) => allocation.tileBytes[ipu]);
  return {
    addresses: variables.map(({ group }, id) => better[groups[group].ipu].addresses[id]),
    tileBytes,
    fits: tileBytes.every((tiles) => Math.max(...tiles) <= target.tileBytes),
  };
}

/** A program that does not fit still gets its figures; its addresses then mean nothing. */
export function allocate(schedule: Schedule): Allocation {
  const packed = bestOrder(schedule, []);
  if (!packed.fits) return packed;
  const spaced = bestOrder(schedule, keptApart(schedule));
  const tileBytes = spaced.tileBytes.map((tiles, ipu) =>
    tiles.map((bytes, tile) => (bytes > schedule.target.tileBytes ? bytes : packed.tileBytes[ipu][tile])),
  );
  return { ...spaced, tileBytes };
}
