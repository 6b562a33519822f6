// What stays on a tile for good besides variables: code, vertex state and stacks.

import { bytesOf } from "../../ir/base/dtype.js";
import { ceilDiv, range, roundUp } from "../../ir/base/shape.js";
import { oncePerSchedule } from "../../ir/program/liveness.js";
import type { GroupId, Port, Schedule, Step, Variable, Vertices } from "../../ir/program/program.js";
import { alignmentOf } from "../../ir/program/target.js";
import { type Accesses, accessesOf, allSteps, ipuCount, isAction, tileLimit } from "../../ir/program/walk.js";
import type { VertexType } from "../../ir/vertex/ir.js";
import { trafficOf } from "./exchange-cost.js";
import { blocksOn, mostBlocksOnATile } from "./relayout-cost.js";
import { codeOf, vertexStateBytes } from "./vertex-cost.js";

/** What an empty program takes on each tile. [TF] */
export const STACK_BYTES = 3168;
const BASE_CONTROL_BYTES = 700;
const BASE_HOST_EXCHANGE_BYTES = 300;

/** Inferred: two instructions on every tile for a sync, a loop or a call, and three to start a vertex. */
const STEP_BYTES = 8;
export const LAUNCH_BYTES = 12;
/** Inferred: data that leaves the chip goes in packets, each with a header and an instruction. */
const PACKET_BYTES = 1024;
const PACKET_CODE_BYTES = 12;

/** Bytes on each tile of one IPU. */
export interface Resident {
  /** Vertex and control code. */
  readonly code: Float64Array;
  readonly exchangeCode: Float64Array;
  readonly vertexState: Float64Array;
}

/** A block's size with its alignment. */
export function blockBytes(variable: Variable): number {
  return roundUp(variable.blockSize * bytesOf(variable.dtype), alignmentOf(variable));
}

export function bytesOnTile(variable: Variable, tile: number): number {
  return (blocksOn(variable.tiles)[tile] ?? 0) * blockBytes(variable);
}

export function bytesOnFullestTile(variable: Variable): number {
  return mostBlocksOnATile(variable.tiles) * blockBytes(variable);
}

type MaybeStream = { readonly kind: string } & Partial<
  Pick<Extract<Step, { kind: "stream" }>, "group" | "port">
>;

/** Whether a step is a stream that Poplar merges with the one just before it. */
export function sharesSync(
  step: MaybeStream,
  before: MaybeStream | undefined,
  ports: readonly Pick<Port, "direction">[],
): boolean {
  const directionOf = ({ port }: MaybeStream): string => ports[port as number].direction;
  return (
    step.kind === "stream" &&
    before?.kind === "stream" &&
    step.group === before.group &&
    directionOf(step) === directionOf(before)
  );
}

/** What the steps of one tile group add up to. Steps on the same tiles are totalled before the tiles are gone over. */
interface GroupTally {
  syncs: number;
  readonly vertices: Map<Int32Array, { count: number; stateBytes: number; types: Set<VertexType> }>;
  readonly codeOnEach: Map<Int32Array, number>;
  readonly codeByTile: Map<Float64Array, number>;
}

/** Adds up the code and vertex state of steps. A step counts once however often it runs, so loops and calls share their code. */
export class ResidentTally {
  private readonly tallies: GroupTally[];
  private controls = 0;

  constructor(private readonly program: Pick<Schedule, "target" | "groups" | "variables">) {
    this.tallies = program.groups.map(() => ({
      syncs: 0,
      vertices: new Map(),
      codeOnEach: new Map(),
      codeByTile: new Map(),
    }));
  }

  addControl(): void {
    this.controls++;
  }

  addVertices(group: GroupId, { type, tiles }: Pick<Vertices, "type" | "tiles">): void {
    const { vertices } = this.tallies[group];
    const total = vertices.get(tiles) ?? { count: 0, stateBytes: 0, types: new Set() };
    vertices.set(tiles, total);
    total.count++;
    total.stateBytes += vertexStateBytes(type);
    total.types.add(type);
  }

  /** `codes` has, for each of its transfers, the bytes of code on each tile. */
  addExchange(group: GroupId, codes: readonly Float64Array[], isJoined = false): void {
    const tally = this.tallies[group];
    if (!isJoined) tally.syncs++;
    for (const code of codes) tally.codeByTile.set(code, (tally.codeByTile.get(code) ?? 0) + 1);
  }

  addCodeOnEach(group: GroupId, tiles: Int32Array, bytes: number): void {
    const { codeOnEach } = this.tallies[group];
    codeOnEach.set(tiles, (codeOnEach.get(tiles) ?? 0) + bytes);
  }

  /** A step that moves whole variables on or off the chip. */
  addTransfer(group: GroupId, { reads, writes }: Accesses, isMerged: boolean): void {
    if (!isMerged) this.tallies[group].syncs++;
    for (const variable of [...reads, ...writes].map((id) => this.program.variables[id]))
      this.addCodeOnEach(
        variable.group,
        variable.tiles,
        ceilDiv(blockBytes(variable), PACKET_BYTES) * PACKET_CODE_BYTES,
      );
  }

  /** For each IPU. */
  finish(): Resident[] {
    const size = tileLimit(this.program);
    const ipus = range(ipuCount(this.program)).map(() => ({
      code: new Float64Array(size).fill(BASE_CONTROL_BYTES),
      exchangeCode: new Float64Array(size).fill(BASE_HOST_EXCHANGE_BYTES),
      vertexState: new Float64Array(size),
    }));
    for (const [group, { ipu, firstTile, tileCount }] of this.program.groups.entries()) {
      const { syncs, vertices, codeOnEach, codeByTile } = this.tallies[group];
      const { code, exchangeCode, vertexState } = ipus[ipu];
      /** For each piece of code, the tiles that hold it. */
      const holders = new Map<string, Uint8Array>();
      for (const [tiles, { count, stateBytes, types }] of vertices) {
        for (let i = 0; i < tiles.length; i++) {
          vertexState[tiles[i]] += stateBytes;
          code[tiles[i]] += count * LAUNCH_BYTES;
        }
        for (const [name, bytes] of [...types].flatMap((type) => codeOf(type, this.program.target))) {
          const held = holders.get(name) ?? new Uint8Array(size);
          holders.set(name, held);
          for (let i = 0; i < tiles.length; i++) {
            if (!held[tiles[i]]) code[tiles[i]] += bytes;
            held[tiles[i]] = 1;
          }
        }
      }
      for (const [tiles, bytes] of codeOnEach)
        for (let i = 0; i < tiles.length; i++) exchangeCode[tiles[i]] += bytes;
      for (const [bytes, count] of codeByTile)
        for (let tile = 0; tile < size; tile++) exchangeCode[tile] += count * bytes[tile];
      for (const tile of range(tileCount, firstTile)) code[tile] += (syncs + this.controls) * STEP_BYTES;
    }
    return ipus;
  }
}

/** For each IPU. */
export const residentBytes = oncePerSchedule((program: Schedule): Resident[] => {
  const tally = new ResidentTally(program);
  for (const step of allSteps(program)) {
    if (!isAction(step)) tally.addControl();
    else if (step.kind === "compute")
      for (const vertices of step.vertices) tally.addVertices(step.group, vertices);
    else if (step.kind === "exchange")
      tally.addExchange(
        step.group,
        step.transfers.map((transfer) => trafficOf([transfer], program).codeBytes),
      );
    else tally.addTransfer(step.group, accessesOf(step, program), step.kind === "stream" && !!step.merged);
  }
  return tally.finish();
});
