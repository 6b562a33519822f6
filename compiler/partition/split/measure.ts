// What a block costs on an IPU of its own, read from its mapped graph.
import { sizeBytes, sum } from "../../../ir/base/shape.js";
import { type Body, bodiesOf, type Graph, type Node } from "../../../ir/graph/graph.js";
import { nameOf } from "../../../ir/graph/names.js";
import { isProduct, macsOf } from "../../../ir/graph/products.js";
import { isView } from "../../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../../ir/program/options.js";
import { runCycles, sequencePrice } from "../../cost/mapped-cost.js";
import type { TileNeeds } from "../../cost/mapped-memory.js";
import { blockBytes } from "../../cost/resident.js";
import type { MappedGraph } from "../../mapped/graph.js";
import { fuse } from "../../passes/fuse.js";
import { pressureIn } from "../../passes/pressure.js";
import type { Block } from "./blocks.js";
import type { Places } from "./places.js";

/** The micro batches of a block's training step. No loop over slices is as long, so this count tells their loop from the update. */
const MICRO_BATCHES = 100_003;
/** For sharing a row's cycles among its nodes: a multiply-add takes about as long as this many bytes of another op. */
const BYTES_PER_MAC = 0.25;

export interface MappedBlock {
  /** One micro batch, after the graph passes. */
  readonly body: Body;
  readonly mapped: MappedGraph;
  readonly needs: TileNeeds;
  /** On a tile, the most that its tensors keep live at once. */
  readonly liveBytes: number;
}

export type BlockMapper = (block: Graph, options: ResolvedOptions) => Promise<MappedBlock>;

/** Bytes are those of one tile. */
export interface BlockCost {
  /** For each member, its cycles in one micro batch. */
  readonly cycles: readonly number[];
  readonly updateCycles: number;
  /** The bytes that a state takes on a tile, for each byte of its declared type. */
  readonly storedShare: number;
  /** What waits for the backward pass. */
  readonly savedBytes: number;
  /** The most that its tensors keep live, those included. */
  readonly peakBytes: number;
  /** What its products would like for their temporaries. */
  readonly temporaryBytes: number;
  /** Exchange code, launches and vertex state, which are its own; and codelets and stacks, which others need too. */
  readonly codeBytes: number;
  readonly commonBytes: number;
}

/** The options with nothing in them that spreads a graph over IPUs or over time, tensor parallelism aside. */
function alone(options: ResolvedOptions, training: boolean): ResolvedOptions {
  return {
    ...options,
    ipus: options.tensorParallel,
    execution: "sharded",
    gradientAccumulation: training ? MICRO_BATCHES : 1,
    deviceIterations: 1,
    outputMode: "all",
    ops: {},
    stages: {},
    sharedInputs: [],
    syntheticData: false,
    recompute: false,
    shardOptimizerState: false,
    offChip: {},
    ioTiles: 0,
    overlap: "all",
  };
}

function weightOf(node: Node, body: Body): number {
  const { op, inputs, outputs } = node;
  if (isView(op)) return 0;
  const inner = sum(bodiesOf(op).flatMap((each) => each.nodes.map((own) => weightOf(own, each))));
  const bytes = sum([...inputs, ...outputs].map((id) => sizeBytes(body.types[id])));
  const macs = isProduct(node) ? macsOf(node, body) : 0;
  return bytes + BYTES_PER_MAC * macs + inner * ((op.kind === "loop" && op.trips) || 1);
}

/** Shares out `total` among the members, as the rows of the mapped graph that they became share it. */
function sharedOut(
  total: number,
  { members }: Block,
  { body, roles }: Places,
  mapped: MappedGraph,
): number[] {
  const keyOf = (source: string, name: string): string => `${source} ${name.replace(/#\d+|\.rest/g, "")}`;
  const keys = members.map(({ origin }) => keyOf(origin.source, nameOf(origin)));
  const weights = members.map((node) => (roles.late.has(node) ? 0 : weightOf(node, body)));
  const [weighed, found] = [new Map<string, number>(), new Map<string, number>()];
  for (const [i, key] of keys.entries()) weighed.set(key, (weighed.get(key) ?? 0) + weights[i]);
  for (const [row, cycles] of runCycles(mapped).byOp.entries()) {
    const key = keyOf(mapped.ops[row].source, mapped.ops[row].name);
    found.set(key, (found.get(key) ?? 0) + cycles);
  }
  const byRow = weights.map(
    (weight, i) => weight && (weight * (found.get(keys[i]) ?? 0)) / (weighed.get(keys[i]) as number),
  );
  const shares = sum(byRow) ? byRow : weights;
  const whole = sum(shares);
  return shares.map((share) => share && (total * share) / whole);
}

function savedBytesIn(body: Body): number {
  const fusion = fuse(body);
  const passOf = (unit: number): unknown => fusion.units[unit]?.nodes.at(-1)?.origin.pass;
  const { lifetimes } = pressureIn(body, fusion, new Set());
  return sum(lifetimes.map(({ first, last, bytes }) => (!passOf(first) && passOf(last) ? bytes : 0)));
}

export async function measure(
  block: Block,
  places: Places,
  options: ResolvedOptions,
  map: BlockMapper,
): Promise<BlockCost> {
  const { training } = block.graph;
  const { body, mapped, needs, liveBytes } = await map(block.graph, alone(options, training));
  const { run } = mapped.entries;
  const whole = sequencePrice(run, mapped);
  const loop = training ? run.filter((op) => op.kind === "repeat" && op.count === MICRO_BATCHES) : run;
  const looped = sequencePrice(loop, mapped).cycles;
  const stored = mapped.variables.filter(({ role }) => role !== "temporary");
  const storedBytes = sum(stored.map((each) => each.tiles.length * blockBytes(each))) / options.tiles;
  const declared = sum(block.reads.map(({ source }) => sizeBytes(places.body.types[source.outputs[0]])));
  const sums = sum(
    body.nodes.map(({ op, outputs }) => (op.kind === "accumulate" ? sizeBytes(body.types[outputs[0]]) : 0)),
  );
  const savedBytes = training ? savedBytesIn(body) / options.tiles : 0;
  const codeBytes = Math.min(whole.codeBytes, needs.overheadBytes);
  return {
    cycles: sharedOut(looped / (training ? MICRO_BATCHES : 1), block, places, mapped),
    updateCycles: whole.cycles - looped,
    storedShare: declared && storedBytes / declared,
    savedBytes,
    peakBytes: liveBytes,
    temporaryBytes: Math.max(
      0,
      needs.bytes - needs.overheadBytes - storedBytes - sums / options.tiles - liveBytes,
    ),
    codeBytes,
    commonBytes: needs.overheadBytes - codeBytes,
  };
}
