// What a block costs on an IPU of its own, read from its mapped graph.
import { ceilDiv, product, sizeBytes, sum } from "../../../ir/base/shape.js";
import { type Body, bodiesOf, type Graph, isOp, type Node, type OpOf } from "../../../ir/graph/graph.js";
import { nameOf } from "../../../ir/graph/names.js";
import { isProduct, macsOf } from "../../../ir/graph/products.js";
import { isView } from "../../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../../ir/program/options.js";
import type { OpInfo } from "../../../ir/program/program.js";
import { mapChildren } from "../../../ir/program/walk.js";
import { Arithmetic } from "../../cost/arithmetic.js";
import { type Collective, collectiveCycles } from "../../cost/collective-cost.js";
import { runCycles, sequencePrice } from "../../cost/mapped-cost.js";
import type { TileNeeds } from "../../cost/mapped-memory.js";
import { blockBytes } from "../../cost/resident.js";
import type { MappedGraph, MappedOp, MappedSequence } from "../../mapped/graph.js";
import { mapSequences } from "../../mapped/walk.js";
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
  /** For each member, its cycles in one micro batch, collectives aside. */
  readonly cycles: readonly number[];
  /** The part of their sum that products take. */
  readonly productCycles: number;
  /** The collectives of one micro batch, their cycles, and what the cost model alone would say of those. */
  readonly collectives: {
    readonly list: readonly Collective[];
    readonly cycles: number;
    readonly price: number;
  };
  /** For each member, the result of its forward collective, which recomputation keeps. */
  readonly collectedBytes: readonly number[];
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

/** Links a node to the rows of the mapped graph that it became. */
function keyOf(source: string, name: string): string {
  return `${source} ${name.replace(/#\d+|\.rest/g, "")}`;
}

function keyOfNode({ origin }: Node): string {
  return keyOf(origin.source, nameOf(origin));
}

/** Shares out `total` among the members, as the rows that they became share it. `rows` has the cycles of each. */
function sharedOut(
  total: number,
  { members }: Block,
  { body, roles }: Places,
  rows: readonly (OpInfo & { cycles: number })[],
): number[] {
  const keys = members.map(keyOfNode);
  const weights = members.map((node) => (roles.late.has(node) ? 0 : weightOf(node, body)));
  const [weighed, found] = [new Map<string, number>(), new Map<string, number>()];
  for (const [i, key] of keys.entries()) weighed.set(key, (weighed.get(key) ?? 0) + weights[i]);
  for (const { source, name, cycles } of rows) {
    const key = keyOf(source, name);
    found.set(key, (found.get(key) ?? 0) + cycles);
  }
  const byRow = weights.map(
    (weight, i) => weight && (weight * (found.get(keys[i]) ?? 0)) / (weighed.get(keys[i]) as number),
  );
  const shares = sum(byRow) ? byRow : weights;
  const whole = sum(shares);
  return shares.map((share) => share && (total * share) / whole);
}

/** With the code that its vertices will have under `halfMath` and `randomBits`, which can halve their cycles. */
function withFinalArithmetic(mapped: MappedGraph): MappedGraph {
  const arithmetic = new Arithmetic(mapped);
  const converted = (sequence: MappedSequence): MappedOp[] =>
    sequence.map((op) => {
      if (op.kind !== "compute") return mapChildren(op, converted);
      const type = arithmetic.expected(op.kernel.type, op.kernel.fields);
      if (type === op.kernel.type || type.form !== "loops") return op;
      // Rounding adds a field, whose value changes no cost.
      const fields = type.fields.map((_, i) => op.kernel.fields[i] ?? 0);
      return { ...op, kernel: { ...op.kernel, type, fields } };
    });
  return arithmetic.changesCode ? mapSequences(mapped, converted) : mapped;
}

/** Those that run for each micro batch. */
function collectivesIn(body: Body): Node<OpOf<"collective">>[] {
  return body.nodes
    .filter((node) => isOp(node, "collective"))
    .filter(({ origin }) => origin.pass !== "update");
}

/** For each member, the bytes of the forward collective that it led to. A product's is the sum of its terms over the ranks. */
function collectedBytes({ members }: Block, body: Body): number[] {
  const bytes = members.map(() => 0);
  for (const node of collectivesIn(body).filter(({ origin }) => !origin.pass)) {
    const isSource = (member: Node): boolean => keyOfNode(member) === keyOfNode(node) && !member.origin.pass;
    const own = members.findIndex((member) => isSource(member) && isOp(member, "collective"));
    const at = own < 0 ? members.findIndex(isSource) : own;
    if (at >= 0) bytes[at] += sum(node.outputs.map((id) => sizeBytes(body.types[id])));
  }
  return bytes;
}

function pricedAs({ op, inputs, outputs }: Node<OpOf<"collective">>, body: Body, tiles: number): Collective {
  const elements = Math.max(
    ...[inputs, outputs].map((ids) => sum(ids.map((id) => product(body.types[id].shape)))),
  );
  const { dtype } = body.types[inputs[0]];
  return { fn: op.fn, groups: op.groups, dtype, blocks: tiles, blockSize: ceilDiv(elements, tiles) };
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
  const { body, needs, liveBytes, ...found } = await map(block.graph, alone(options, training));
  const mapped = withFinalArithmetic(found.mapped);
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
  const trips = training ? MICRO_BATCHES : 1;
  const { byOp } = runCycles(mapped);
  const rows = mapped.ops.map((row, id) => ({ ...row, cycles: byOp[id] / trips }));
  const list = collectivesIn(body).map((node) => pricedAs(node, body, options.tiles));
  const isCollective = ({ kind }: OpInfo): boolean => list.some(({ fn }) => fn === kind);
  const cyclesOf = (some: typeof rows): number => sum(some.map(({ cycles }) => cycles));
  const linked = Math.min(looped / trips, cyclesOf(rows.filter(isCollective)));
  return {
    cycles: sharedOut(
      looped / trips - linked,
      block,
      places,
      rows.filter((row) => !isCollective(row)),
    ),
    productCycles: cyclesOf(rows.filter((row) => row.product)),
    collectives: {
      list,
      cycles: linked,
      price: sum(list.map((each) => collectiveCycles(each, mapped.options))),
    },
    collectedBytes: collectedBytes(block, body).map((bytes) => bytes / options.tiles),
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
