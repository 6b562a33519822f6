// The bytes that a mapped graph will need on the fullest tile of each IPU, but for the gaps between variables.

import { firstIndexWhere } from "../../ir/base/binary-search.js";
import { IntervalSums } from "../../ir/base/interval-sums.js";
import { range, sum } from "../../ir/base/shape.js";
import type { Liveness } from "../../ir/program/liveness.js";
import type { Variable, VariableId } from "../../ir/program/program.js";
import { allSteps, asControl } from "../../ir/program/walk.js";
import type { VertexType } from "../../ir/vertex/ir.js";
import type { Kernel, MappedAction, MappedGraph, MappedOp } from "../mapped/graph.js";
import { accessesOfOp, livenessOf } from "../mapped/walk.js";
import { Arithmetic } from "./arithmetic.js";
import { trafficOf } from "./exchange-cost.js";
import { Phases } from "./mapped-cost.js";
import { blocksOn, copyLoad } from "./relayout-cost.js";
import {
  blockBytes,
  bytesOnTile,
  type Resident,
  ResidentTally,
  STACK_BYTES,
  sharesSync,
} from "./resident.js";

export interface TileNeeds {
  /** All that the fullest tile holds at its peak. */
  readonly bytes: number;
  /** The part of that which is not variables. */
  readonly overheadBytes: number;
  /** The most code on any tile. */
  readonly codeBytes: number;
  readonly peaks: readonly Peak[];
}

/** The fullest moment of one op of the graph. */
export interface Peak {
  readonly name: string;
  readonly bytes: number;
  /** The part of those that the op made itself. */
  readonly ownBytes: number;
  /** Set if the op has leaner plans. */
  readonly structure?: number;
}

/** Temporaries are spread nearly evenly, so they are followed through time on about this many tiles. */
const PROBED_TILES = 16;

/** Below this share of a tile, no peak is of interest. */
const NEARLY_FULL = 0.75;

const expectedTypes = new WeakMap<VertexType, { options: MappedGraph["options"]; type: VertexType }>();

function residentOf(graph: MappedGraph): Resident[] {
  const { variables, target } = graph;
  const tally = new ResidentTally(graph);
  const [phases, opened, arithmetic] = [new Phases(graph), new Set<string>(), new Arithmetic(graph)];
  const typeOf = ({ type, fields }: Kernel): VertexType => {
    const known = expectedTypes.get(type);
    if (known?.options !== graph.options)
      expectedTypes.set(type, { options: graph.options, type: arithmetic.expected(type, fields) });
    return expectedTypes.get(type)?.type as VertexType;
  };
  const ops = allSteps<MappedOp>(graph);
  for (const [at, op] of ops.entries()) {
    if (!("group" in op)) {
      tally.addControl();
      continue;
    }
    const phase = phases.of(op);
    const isJoined = opened.has(phase);
    if (op.kind === "relayout" || op.kind === "exchange") opened.add(phase);
    if (op.kind === "compute")
      tally.addVertices(op.group, { tiles: op.kernel.tiles, type: typeOf(op.kernel) });
    else if (op.kind === "exchange")
      tally.addExchange(op.group, [trafficOf([op], graph).codeBytes], isJoined);
    else if (op.kind === "relayout") {
      const to = variables[op.to];
      tally.addExchange(op.group, [], isJoined);
      for (const { from, plan } of op.copies) {
        const source = variables[from];
        const { sendCode, receiveCode } = copyLoad(plan, source, to, target);
        tally.addCodeOnEach(op.group, source.tiles, sendCode / source.tiles.length);
        tally.addCodeOnEach(op.group, to.tiles, receiveCode / to.parts);
      }
    } else tally.addTransfer(op.group, accessesOfOp(op, graph), sharesSync(op, ops[at - 1], graph.ports));
  }
  return tally.finish();
}

function argMax(values: Float64Array | Int32Array): number {
  return values.indexOf(Math.max(...values));
}

/** `overhead` and the variables that are always live, by tile. */
function persistentBytes(overhead: Float64Array, variables: readonly Variable[]): Float64Array {
  const total = overhead.slice();
  for (const variable of variables) {
    const { tiles } = variable;
    const bytes = blockBytes(variable);
    for (let block = 0; block < tiles.length; block++) total[tiles[block]] += bytes;
  }
  return total;
}

/** The tiles on which the peak is looked for: the fullest at rest, those of the largest temporaries, and an even sample. */
function probesOf(persistent: Float64Array, temporaries: readonly Variable[]): Set<number> {
  const largest = temporaries.toSorted((a, b) => blockBytes(b) - blockBytes(a)).slice(0, 4);
  return new Set([
    argMax(persistent),
    ...largest.map(({ tiles }) => argMax(blocksOn(tiles))),
    ...range(PROBED_TILES).map((i) => Math.floor((i * persistent.length) / PROBED_TILES)),
  ]);
}

/** Follows the temporaries of one IPU through its steps. */
class Occupancy {
  /** The positions at which the IPU works or one of its lives starts. Nothing that matters happens between them. */
  private readonly moments: number[] = [];
  /** For each moment, the op at work. A row for rearranging has the name of the op that it serves. */
  private readonly names: (string | undefined)[] = [];
  /** For each position, the moments before it. */
  private readonly before: Int32Array;

  constructor(
    private readonly graph: MappedGraph,
    private readonly liveness: Liveness<MappedOp>,
    private readonly temporaries: readonly VariableId[],
    working: readonly (MappedAction | undefined)[],
    ipu: number,
  ) {
    const starting = new Uint8Array(working.length);
    for (const id of temporaries) for (const { start } of liveness.intervals[id]) starting[start] = 1;
    this.before = new Int32Array(working.length + 1);
    for (let at = 0; at < working.length; at++) {
      const op = working[at];
      const isOwn = op !== undefined && graph.groups[op.group].ipu === ipu;
      if (isOwn || starting[at] || at === 0) {
        this.moments.push(at);
        this.names.push(isOwn ? graph.ops[op.op].name : undefined);
      }
      this.before[at + 1] = this.moments.length;
    }
  }

  needs(persistent: Float64Array, overhead: Float64Array): Omit<TileNeeds, "codeBytes"> {
    const { graph, names } = this;
    const nearlyFull = NEARLY_FULL * graph.target.tileBytes;
    const temporaries = this.temporaries.map((id) => graph.variables[id]);
    const most = new Float64Array(this.moments.length);
    const mostOn = new Int32Array(this.moments.length);
    for (const tile of probesOf(persistent, temporaries)) {
      const live = this.liveBytes(tile);
      for (let moment = 0; moment < live.length; moment++) {
        const bytes = persistent[tile] + live[moment];
        if (bytes <= most[moment]) continue;
        most[moment] = bytes;
        mostOn[moment] = tile;
      }
    }
    const peaks = new Map<string, { bytes: number; tile: number; at: number }>();
    let fullest = 0;
    most.forEach((bytes, moment) => {
      if (bytes > most[fullest]) fullest = moment;
      const name = bytes < nearlyFull ? undefined : names[moment];
      if (name !== undefined && bytes > (peaks.get(name)?.bytes ?? 0))
        peaks.set(name, { bytes, tile: mostOn[moment], at: this.moments[moment] });
    });
    const madeBy = new Map([...peaks.keys()].map((name): [string, VariableId[]] => [name, []]));
    for (const id of this.temporaries) madeBy.get(graph.ops[graph.variables[id].op].name)?.push(id);
    return {
      bytes: most[fullest] ?? 0,
      overheadBytes: most.length ? overhead[mostOn[fullest]] : 0,
      peaks: [...peaks].map(([name, { bytes, tile, at }]) => {
        const own = (madeBy.get(name) ?? []).filter((id) => this.isLive(id, at));
        const ownBytes = sum(own.map((id) => bytesOnTile(graph.variables[id], tile)));
        return { name, bytes, ownBytes, structure: graph.structures.get(name) };
      }),
    };
  }

  /** For each moment. */
  private liveBytes(tile: number): Float64Array {
    const { before } = this;
    const sums = new IntervalSums(this.moments.length);
    for (const id of this.temporaries) {
      const bytes = bytesOnTile(this.graph.variables[id], tile);
      if (!bytes) continue;
      for (const { start, end } of this.liveness.intervals[id])
        sums.add(before[start], before[end + 1] - 1, bytes);
    }
    return sums.totals();
  }

  private isLive(id: VariableId, at: number): boolean {
    const life = this.liveness.intervals[id];
    return life[firstIndexWhere(life.length, (i) => life[i].end >= at)]?.start <= at;
  }
}

export function memoryOf(graph: MappedGraph): TileNeeds[] {
  const { groups } = graph;
  const variables = graph.ops.length ? graph.variables : [];
  const liveness = livenessOf(graph);
  const { intervals, alwaysLive, steps } = liveness;
  const working = steps.map((op) => (asControl(op) ? undefined : (op as MappedAction)));
  return residentOf(graph).map(({ code, exchangeCode, vertexState }, ipu) => {
    const own = range(variables.length).filter(
      (id) => groups[variables[id].group].ipu === ipu && intervals[id].length,
    );
    const overhead = code.map((bytes, tile) => bytes + exchangeCode[tile] + vertexState[tile] + STACK_BYTES);
    const persistent = persistentBytes(
      overhead,
      own.filter((id) => alwaysLive[id]).map((id) => variables[id]),
    );
    const temporaries = own.filter((id) => !alwaysLive[id]);
    return {
      ...new Occupancy(graph, liveness, temporaries, working, ipu).needs(persistent, overhead),
      codeBytes: Math.max(...code.map((bytes, tile) => bytes + exchangeCode[tile])),
    };
  });
}
