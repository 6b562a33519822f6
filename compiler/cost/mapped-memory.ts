// The bytes that a mapped graph will need on the fullest tile of each IPU, but for the gaps between variables.
import { IntervalSums } from "../../ir/base/interval-sums.js";
import { range, sum } from "../../ir/base/shape.js";
import { allSteps, tileLimit } from "../../ir/program/walk.js";
import type { VertexType } from "../../ir/vertex/ir.js";
import type { Kernel, MappedGraph, MappedOp } from "../mapped/graph.js";
import { accessesOfOp, livenessOf } from "../mapped/walk.js";
import { Arithmetic } from "./arithmetic.js";
import { trafficOf } from "./exchange-cost.js";
import { Phases } from "./mapped-cost.js";
import { copyLoad } from "./relayout-cost.js";
import { blockBytes, type Resident, ResidentTally, STACK_BYTES, sharesSync } from "./resident.js";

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

export function memoryOf(graph: MappedGraph): TileNeeds[] {
  const { groups } = graph;
  const variables = graph.ops.length ? graph.variables : [];
  const { intervals, alwaysLive, steps } = livenessOf(graph);
  const size = tileLimit(graph);
  const counts = new Map<Int32Array, Int32Array>();
  const blocksOn = (tiles: Int32Array): Int32Array => {
    const known = counts.get(tiles) ?? new Int32Array(size);
    if (!counts.has(tiles)) for (let block = 0; block < tiles.length; block++) known[tiles[block]]++;
    counts.set(tiles, known);
    return known;
  };
  // A row for rearranging has the name of the op that it serves.
  const madeBy = new Map<string, number[]>();
  for (const [id, { op }] of variables.entries()) {
    const { name } = graph.ops[op];
    if (!alwaysLive[id] && !madeBy.get(name)?.push(id)) madeBy.set(name, [id]);
  }
  const argMax = (values: Float64Array | Int32Array): number => values.indexOf(Math.max(...values));
  return residentOf(graph).map(({ code, exchangeCode, vertexState }, ipu) => {
    const own = range(variables.length).filter(
      (id) => groups[variables[id].group].ipu === ipu && intervals[id].length,
    );
    const overhead = code.map((bytes, tile) => bytes + exchangeCode[tile] + vertexState[tile] + STACK_BYTES);
    const persistent = overhead.slice();
    const temporaries = own.filter((id) => !alwaysLive[id]);
    for (const { tiles, bytes } of own
      .filter((id) => alwaysLive[id])
      .map((id) => ({ tiles: variables[id].tiles, bytes: blockBytes(variables[id]) })))
      for (let block = 0; block < tiles.length; block++) persistent[tiles[block]] += bytes;
    const largest = temporaries
      .toSorted((a, b) => blockBytes(variables[b]) - blockBytes(variables[a]))
      .slice(0, 4);
    const probes = new Set([
      argMax(persistent),
      ...largest.map((id) => argMax(blocksOn(variables[id].tiles))),
      ...range(PROBED_TILES).map((i) => Math.floor((i * size) / PROBED_TILES)),
    ]);
    let fullest = { bytes: 0, overheadBytes: 0 };
    const peaks = new Map<string, Peak>();
    for (const tile of probes) {
      const sums = new IntervalSums(steps.length);
      const bytesOf = (id: number): number => blocksOn(variables[id].tiles)[tile] * blockBytes(variables[id]);
      for (const id of temporaries)
        for (const { start, end } of intervals[id]) sums.add(start, end, bytesOf(id));
      const temporaryBytes = sums.totals();
      for (const [at, op] of steps.entries()) {
        const live = persistent[tile] + temporaryBytes[at];
        if (live > fullest.bytes) fullest = { bytes: live, overheadBytes: overhead[tile] };
        if (!("group" in op) || groups[op.group].ipu !== ipu || live < NEARLY_FULL * graph.target.tileBytes)
          continue;
        const { name } = graph.ops[op.op];
        if (live <= (peaks.get(name)?.bytes ?? 0)) continue;
        const isLive = (id: number): boolean =>
          intervals[id].some(({ start, end }) => start <= at && at <= end);
        const ownBytes = sum((madeBy.get(name) ?? []).filter(isLive).map(bytesOf));
        peaks.set(name, { name, bytes: live, ownBytes, structure: graph.structures.get(name) });
      }
    }
    return {
      ...fullest,
      peaks: [...peaks.values()],
      codeBytes: Math.max(...code.map((bytes, tile) => bytes + exchangeCode[tile])),
    };
  });
}
