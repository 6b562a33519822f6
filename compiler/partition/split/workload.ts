// What each stretch of a graph costs. Each distinct block is mapped once, and its cycles and bytes are shared out
// among the segments that it and its repeats lie in. A segment is what lies between two possible cuts.

import { bytesOf, type DType } from "../../../ir/base/dtype.js";
import { range, sizeBytes, sum } from "../../../ir/base/shape.js";
import { type Graph, isCheckpoint, isOp, keysInRole, type Node } from "../../../ir/graph/graph.js";
import { isProduct } from "../../../ir/graph/products.js";
import type { ResolvedOptions } from "../../../ir/program/options.js";
import { collectiveCycles } from "../../cost/collective-cost.js";
import { hashOf } from "../../mapped/memo.js";
import { type Block, blocksOf, indexByPlace } from "./blocks.js";
import { type BlockCost, type BlockMapper, measure } from "./measure.js";
import type { Crossing, Places } from "./places.js";

/**
 * When memory is short, repeats call one function, in leaner code. These are shares of a block's code as it was
 * measured, and the share of its codelets that other blocks have no use for.
 */
const CODE_SHARES = { function: 0.7, eachRepeat: 0.15, ownCodelets: 0.6 } as const;

/** What some segments ask of the IPU that they share. Cycles are for one micro batch, and bytes of one tile. */
export class Load {
  cycles = 0;
  /** The part of `cycles` that recomputation would repeat. */
  repeatedCycles = 0;
  /** The part of `cycles` that products take, and the same weighted by the bytes that they would like for temporaries. */
  productCycles = 0;
  temporaryByteCycles = 0;
  /** Beside `cycles`, and with the IPUs of each collective side by side. */
  collectiveCycles = 0;
  /** For one step. */
  updateCycles = 0;
  /** To and from the host, in all. */
  hostBytes = 0;
  weightBytes = 0;
  gradientBytes = 0;
  optimizerBytes = 0;
  /** How many states and constants there are. */
  tensors = 0;
  codeBytes = 0;
  /** What waits for the backward pass, and the parts of that which recomputation keeps. */
  savedBytes = 0;
  checkpointBytes = 0;
  collectedBytes = 0;
  checkpoints = 0;
  blocks = 0;
  // The rest are the most that any one block needs.
  peakBytes = 0;
  /** The same of a block without products, such as an embedding, which needs no room for their temporaries. */
  plainPeakBytes = 0;
  mostSavedBytes = 0;
  /** What it keeps live beside the saved values of other blocks. */
  workingBytes = 0;
  commonBytes = 0;

  plus(other: Load): Load {
    const total = new Load();
    total.cycles = this.cycles + other.cycles;
    total.repeatedCycles = this.repeatedCycles + other.repeatedCycles;
    total.productCycles = this.productCycles + other.productCycles;
    total.temporaryByteCycles = this.temporaryByteCycles + other.temporaryByteCycles;
    total.collectiveCycles = this.collectiveCycles + other.collectiveCycles;
    total.collectedBytes = this.collectedBytes + other.collectedBytes;
    total.updateCycles = this.updateCycles + other.updateCycles;
    total.hostBytes = this.hostBytes + other.hostBytes;
    total.weightBytes = this.weightBytes + other.weightBytes;
    total.gradientBytes = this.gradientBytes + other.gradientBytes;
    total.optimizerBytes = this.optimizerBytes + other.optimizerBytes;
    total.tensors = this.tensors + other.tensors;
    total.codeBytes = this.codeBytes + other.codeBytes;
    total.savedBytes = this.savedBytes + other.savedBytes;
    total.checkpointBytes = this.checkpointBytes + other.checkpointBytes;
    total.checkpoints = this.checkpoints + other.checkpoints;
    total.blocks = this.blocks + other.blocks;
    total.mostSavedBytes = Math.max(this.mostSavedBytes, other.mostSavedBytes);
    total.plainPeakBytes = Math.max(this.plainPeakBytes, other.plainPeakBytes);
    total.peakBytes = Math.max(this.peakBytes, other.peakBytes);
    total.workingBytes = Math.max(this.workingBytes, other.workingBytes);
    total.commonBytes = Math.max(this.commonBytes, other.commonBytes);
    return total;
  }
}

/** Something that an IPU holds once, however many of its segments need it: a state, a constant or a block's code. */
interface Holding {
  readonly load: Load;
  readonly segments: Set<number>;
}

/** Segment i runs from place `starts[i]` up to the next. */
export class Workload {
  readonly count: number;
  private readonly own: Load[];
  private readonly holdings = new Map<unknown, Holding>();
  private readonly shared: Holding[][];
  private readonly segmentAt: Int32Array;
  private readonly rows: Load[][] = [];
  private readonly optimizerKeys: ReadonlySet<string>;
  private readonly sumType?: DType;
  private readonly costs = new Map<number, BlockCost>();
  private readonly spreads = new Map<string, number>();

  private constructor(
    readonly places: Places,
    readonly starts: readonly number[],
    readonly graph: Graph,
    private readonly options: ResolvedOptions,
  ) {
    this.count = starts.length;
    this.own = starts.map(() => new Load());
    this.shared = starts.map(() => []);
    this.segmentAt = indexByPlace(starts, places.count);
    this.sumType = places.body.nodes.findLast((node) => isOp(node, "accumulate"))?.op.dtype;
    this.optimizerKeys = keysInRole(graph.states, "optimizer");
  }

  /** `cuts` are the places at which a stage may start. */
  static async of(
    places: Places,
    cuts: readonly number[],
    graph: Graph,
    options: ResolvedOptions,
    map: BlockMapper,
  ): Promise<Workload> {
    const workload = new Workload(
      places,
      [...new Set([0, ...cuts])].sort((a, b) => a - b),
      graph,
      options,
    );
    const { costs } = workload;
    for (const block of blocksOf(places, places.blockStarts, graph)) {
      if (!costs.has(block.structure)) costs.set(block.structure, await measure(block, places, options, map));
      workload.addBlock(block, costs.get(block.structure) as BlockCost);
    }
    for (const holding of workload.holdings.values())
      for (const segment of holding.segments)
        if (holding.segments.size > 1) workload.shared[segment].push(holding);
        else workload.own[segment] = workload.own[segment].plus(holding.load);
    return workload;
  }

  /** At the start of a segment. Nothing crosses before the first or after the last. */
  crossing(segment: number): Crossing {
    return this.places.crossings[this.starts[segment] ?? 0];
  }

  /** Whether the last place of a segment is a checkpoint, which a stage that ends there hands on and does not keep. */
  endsInCheckpoint(segment: number): boolean {
    const { forward } = this.places;
    return isCheckpoint(forward[(this.starts[segment + 1] ?? forward.length) - 1]);
  }

  /** How many times as long collectives take under `options`. Stages lie between their IPUs, and share their links. */
  collectiveSlowdown(options: ResolvedOptions): number {
    const key = `${options.ipus} ${options.replicationFactor}`;
    if (!this.spreads.has(key)) {
      const all = [...this.costs.values()].map(({ collectives }) => collectives);
      const measured = sum(all.map(({ price }) => price));
      const spread = sum(all.flatMap(({ list }) => list.map((each) => collectiveCycles(each, options))));
      this.spreads.set(key, measured ? spread / measured : 1);
    }
    return this.spreads.get(key) as number;
  }

  /** Of the segments from `from` up to `to`. */
  load(from: number, to: number): Load {
    this.rows[from] ??= this.totals(range(this.count - from, from));
    return this.rows[from][to - from];
  }

  /** Of several stretches on one IPU. */
  loadOfAll(stretches: readonly { from: number; to: number }[]): Load {
    if (stretches.length === 1) return this.load(stretches[0].from, stretches[0].to);
    return this.totals(stretches.flatMap(({ from, to }) => range(to - from, from))).at(-1) as Load;
  }

  /** Entry i is the load of the first i of `segments`. */
  totals(segments: readonly number[]): Load[] {
    const held = new Set<Holding>();
    const totals = [new Load()];
    for (const segment of segments) {
      let total = totals[totals.length - 1].plus(this.own[segment]);
      for (const holding of this.shared[segment])
        if (held.size < held.add(holding).size) total = total.plus(holding.load);
      totals.push(total);
    }
    return totals;
  }

  /** Of the weights that both halves of the graph read, as a tied embedding and head are: the largest, and its last reader. */
  tie(): { bytes: number; segment: number } | undefined {
    const ties = [...this.holdings.values()]
      .map(({ load, segments }) => ({
        bytes: load.weightBytes,
        first: Math.min(...segments),
        segment: Math.max(...segments),
      }))
      .filter(({ first, segment }) => 2 * (segment - first) >= this.count);
    return ties.sort((a, b) => b.bytes - a.bytes)[0];
  }

  private segmentOf(node: Node): number {
    return this.segmentAt[this.places.of(node)];
  }

  private bytesOf({ inputs, outputs }: Node): number {
    return sizeBytes(this.places.body.types[outputs[0] ?? inputs[0]]);
  }

  /** How many times as large as a weight the sum of its gradients is. */
  private wideningOf({ outputs }: Node): number {
    const { dtype } = this.places.body.types[outputs[0]];
    return bytesOf(this.sumType ?? dtype) / bytesOf(dtype);
  }

  private hold(key: unknown, segment: number, load: Partial<Load>): void {
    const holding = this.holdings.get(key) ?? { load: Object.assign(new Load(), load), segments: new Set() };
    this.holdings.set(key, holding);
    holding.segments.add(segment);
  }

  /** Blocks with the same forward products share most of their code, as a model's first layer does with the rest. */
  private codeKeyOf({ members, structure }: Block): string {
    const products = members
      .filter((node) => isProduct(node) && !node.origin.pass)
      .map(({ op, inputs }) => [op, inputs.map((id) => this.places.body.types[id])]);
    return `code ${products.length ? hashOf(products) : structure}`;
  }

  private addBlock(block: Block, cost: BlockCost): void {
    const { places, options, graph } = this;
    const [total, count] = [sum(cost.cycles), block.members.length];
    const segments = new Set<number>();
    for (const [i, node] of block.members.entries()) {
      const load = this.own[this.segmentOf(node)];
      const [share, cycles] = [
        total ? cost.cycles[i] / total : 1 / count,
        cost.cycles[i] * places.tripsOf(node),
      ];
      segments.add(this.segmentOf(node));
      load.cycles += cycles;
      load.productCycles += share * cost.productCycles * places.tripsOf(node);
      load.temporaryByteCycles += share * cost.productCycles * places.tripsOf(node) * cost.temporaryBytes;
      load.collectiveCycles += share * cost.collectives.cycles * places.tripsOf(node);
      if (places.neededAgain.has(node) && cost.collectedBytes[i])
        load.collectedBytes += cost.collectedBytes[i];
      else if (places.neededAgain.has(node)) load.repeatedCycles += cycles;
      load.updateCycles += share * cost.updateCycles;
      load.savedBytes += share * cost.savedBytes;
      load.codeBytes += share * CODE_SHARES.eachRepeat * cost.codeBytes;
      load.blocks += share;
      if (isCheckpoint(node)) {
        load.checkpoints++;
        load.checkpointBytes += this.bytesOf(node) / options.tiles;
      }
    }
    for (const port of block.ports.filter((each) => this.travelsEachTime(each)))
      this.own[this.segmentOf(port)].hostBytes += this.bytesOf(port);
    const { savedBytes: mostSavedBytes, peakBytes } = cost;
    // A peak far above what a block saves is that of its update, when no activations are left.
    const workingBytes = Math.max(0, Math.min(peakBytes - mostSavedBytes, 2 * mostSavedBytes));
    const codeBytes = CODE_SHARES.function * cost.codeBytes + CODE_SHARES.ownCodelets * cost.commonBytes;
    const commonBytes = (1 - CODE_SHARES.ownCodelets) * cost.commonBytes;
    const peak = cost.productCycles ? { peakBytes } : { plainPeakBytes: peakBytes };
    const codeKey = this.codeKeyOf(block);
    for (const segment of segments) {
      this.hold(block.structure, segment, { ...peak, mostSavedBytes, workingBytes });
      this.hold(codeKey, segment, { codeBytes, commonBytes });
    }
    for (const { source, reader } of block.reads) {
      const key = isOp(source, "state") ? source.op.key : undefined;
      const bytes = cost.storedShare * this.bytesOf(source);
      const assignment = graph.training && key !== undefined && places.roles.assignments.get(key);
      const trained = assignment && places.roles.late.has(assignment);
      const load = this.optimizerKeys.has(key as string)
        ? { optimizerBytes: bytes }
        : { weightBytes: bytes, gradientBytes: trained ? bytes * this.wideningOf(source) : 0 };
      this.hold(source, this.segmentOf(reader), { ...load, tensors: Number(key !== undefined) });
    }
  }

  /** Whether it is an input or an output of every micro batch. */
  private travelsEachTime({ op }: Node): boolean {
    const { syntheticData, sharedInputs, outputMode } = this.options;
    if (syntheticData) return false;
    if (op.kind === "input") return !sharedInputs.includes(op.name);
    return op.kind === "output" && (op.mode ?? outputMode) === "all";
  }
}
