// Gives every block an address in its tile. From the bottom up a tile holds its code, vertex state,
// stacks and the variables that are always live. The others hang from the top, the interleaved ones
// first, since that is where the interleaved region is.
//
// Tiles stack them in one order. One that then overflows gets an order made for it, which others may take too.
//
// The matrix unit reads its rows and writes its results in one cycle, so the two must lie in different
// memory elements. That can leave a gap, which counts against a tile only where free memory cannot supply it.
import { range, roundUp } from "../../ir/base/shape.js";
import { liveness } from "../../ir/program/liveness.js";
import type { Lives } from "../../ir/program/packing.js";
import type { Allocation, GroupId, Schedule, VariableId } from "../../ir/program/program.js";
import { allSteps } from "../../ir/program/walk.js";
import { blockBytes, residentBytes, STACK_BYTES } from "../cost/resident.js";
import { livesAmong } from "./conflicts.js";
import { hang } from "./hang.js";
import { type Apart, commonOrder, orderFor, type Stacked } from "./stacking-order.js";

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

/** The most tiles of a group that get an order made for them. */
const MOST_GUIDES = 24;

/** What lies at the bottom of the tiles: code, vertex state, stacks and the variables that are always live. */
interface Bottom {
  readonly addresses: ReadonlyMap<VariableId, Int32Array>;
  /** By IPU and tile. */
  readonly bytes: readonly Float64Array[];
}

function bottomOf(schedule: Schedule, apart: Apart): Bottom {
  const { variables, groups } = schedule;
  const { alwaysLive } = liveness(schedule);
  const bytes = residentBytes(schedule).map(({ code, exchangeCode, vertexState }) =>
    code.map((own, tile) => roundUp(own + exchangeCode[tile] + vertexState[tile] + STACK_BYTES, 8)),
  );
  const addresses = new Map<VariableId, Int32Array>();
  // The rows of a product go lowest, as far as can be from its results.
  const isBound = (id: VariableId): number => Number(Boolean(apart[id]?.size));
  const ids = range(variables.length).filter((id) => alwaysLive[id] && !variables[id].interleaved);
  for (const id of ids.sort((a, b) => isBound(b) - isBound(a))) {
    const { tiles, group } = variables[id];
    const [filled, size, own] = [
      bytes[groups[group].ipu],
      blockBytes(variables[id]),
      new Int32Array(tiles.length),
    ];
    for (let block = 0; block < tiles.length; block++) {
      own[block] = filled[tiles[block]];
      filled[tiles[block]] += size;
    }
    addresses.set(id, own);
  }
  return { addresses, bytes };
}

/** The addresses of one tile group's temporaries, and what each tile then needs. */
interface Filled {
  readonly addresses: ReadonlyMap<VariableId, Int32Array>;
  readonly tileBytes: Float64Array;
}

class GroupAllocator {
  private readonly ids: VariableId[];
  private readonly lives: Lives;
  private readonly bottom: Float64Array;

  constructor(
    private readonly schedule: Schedule,
    private readonly group: GroupId,
    private readonly below: Bottom,
  ) {
    const { variables, groups } = schedule;
    const { intervals } = liveness(schedule);
    this.ids = range(variables.length).filter(
      (id) => variables[id].group === group && intervals[id].length && !below.addresses.has(id),
    );
    this.lives = livesAmong(this.ids, schedule);
    this.bottom = below.bytes[groups[group].ipu];
  }

  inCommonOrder(apart: Apart): Filled {
    return this.fill(commonOrder(this.ids, this.lives, this.schedule, apart), apart);
  }

  /** While a tile overflows, finds an order for it alone. Every tile that this order serves better takes it too. */
  refined(apart: Apart): Filled {
    const { schedule, bottom } = this;
    const limit = schedule.target.tileBytes;
    const best = this.inCommonOrder(apart);
    for (let guides = 0; guides < MOST_GUIDES; guides++) {
      const tile = best.tileBytes.indexOf(Math.max(...best.tileBytes));
      if (best.tileBytes[tile] <= limit || this.codeExcess(tile) > 0) break;
      const order = orderFor(tile, limit - bottom[tile], this.ids, this.lives, schedule, apart);
      if (order) this.adopt(best, this.fill(order, apart));
      if (best.tileBytes[tile] > limit) break;
    }
    return best;
  }

  private adopt(best: Filled, rival: Filled): void {
    const isBetter = Uint8Array.from(rival.tileBytes, (bytes, tile) => Number(bytes < best.tileBytes[tile]));
    for (const [id, addresses] of rival.addresses) {
      const [{ tiles }, kept] = [this.schedule.variables[id], best.addresses.get(id) as Int32Array];
      for (let block = 0; block < tiles.length; block++)
        if (isBetter[tiles[block]]) kept[block] = addresses[block];
    }
    best.tileBytes.set(rival.tileBytes.map((bytes, tile) => Math.min(bytes, best.tileBytes[tile])));
  }

  private codeExcess(tile: number): number {
    const { schedule } = this;
    const { code, exchangeCode } = residentBytes(schedule)[schedule.groups[this.group].ipu];
    return code[tile] + exchangeCode[tile] - schedule.target.interleavedStart;
  }

  private fill(order: readonly Stacked[], apart: Apart): Filled {
    const { schedule } = this;
    const { firstTile, tileCount } = schedule.groups[this.group];
    const { addresses, depth, trespass } = hang(order, this.lives, schedule, apart, this.below.addresses);
    const tileBytes = this.bottom.map((bytes, tile) => {
      if (tile < firstTile || tile >= firstTile + tileCount) return 0;
      // What overflows its region counts as overflowing the tile by as much.
      const excess = Math.max(trespass[tile], this.codeExcess(tile));
      return Math.max(bytes + depth[tile], excess > 0 ? schedule.target.tileBytes + excess : 0);
    });
    return { addresses, tileBytes };
  }
}

/** A program that does not fit still gets its figures; its addresses then mean nothing. */
export function allocate(schedule: Schedule): Allocation {
  const { variables, groups, target } = schedule;
  const apart = keptApart(schedule);
  const below = bottomOf(schedule, apart);
  const addresses = variables.map(({ tiles }, id) => below.addresses.get(id) ?? new Int32Array(tiles.length));
  const tileBytes = below.bytes.map((bytes) => bytes.slice());
  for (const [group, { ipu, firstTile, tileCount }] of groups.entries()) {
    const allocator = new GroupAllocator(schedule, group, below);
    const [packed, spaced] = [allocator.inCommonOrder([]).tileBytes, allocator.refined(apart)];
    for (const [id, own] of spaced.addresses) addresses[id] = own;
    for (const tile of range(tileCount, firstTile)) {
      const needed = spaced.tileBytes[tile];
      const onlyGapsOverflow = needed > target.tileBytes && packed[tile] <= target.tileBytes;
      tileBytes[ipu][tile] = onlyGapsOverflow ? needed : Math.min(needed, packed[tile]);
    }
  }
  const fits = tileBytes.every((tiles) => tiles.every((bytes) => bytes <= target.tileBytes));
  return { addresses, tileBytes, fits };
}
