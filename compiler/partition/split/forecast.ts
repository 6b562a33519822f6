// Predicts the cycles and bytes of each IPU from the loads of its stages, without mapping the whole graph.

import { range, sum } from "../../../ir/base/shape.js";
import type { ResolvedOptions } from "../../../ir/program/options.js";
import { type Target, targetNamed } from "../../../ir/program/target.js";
import { linkCycles } from "../../cost/link-cost.js";
import { offChipCycles, sharersOf } from "../../cost/step-cost.js";
import { LEAST_TEMPORARY_SHARE } from "../../mapped/limits.js";
import type { Load, Workload } from "./workload.js";

/** Tensors never lie quite evenly: the fullest tile has this much more than the mean. */
const UNEVEN = 1.08;
/** The share of a tile that the allocator leaves in gaps. */
const GAP_SHARE = 0.03;
/** With 1/n of the room that it would like, a product takes about n slices. Each further one adds this share of its cycles. */
const SLICE_SLOWDOWN = 0.25;
/**
 * Beyond `share` of its room a tile is short of memory. Layers then copy their operands to share code, and take leaner
 * plans. That costs `slowdown` on a full tile of which code takes `codeShare` or more.
 */
const SHORT = { share: 0.8, slowdown: 0.15, codeShare: 0.15 } as const;
/** Of two cuts that are otherwise equal, this prefers the one that leaves more room. */
const FULL_SLOWDOWN = 0.002;

/** The segments from `from` up to `to`. */
export interface Stage {
  readonly from: number;
  readonly to: number;
  readonly ipu: number;
}

/** A stage, and how many come after it. */
interface Turn {
  readonly from: number;
  readonly to: number;
  readonly later: number;
}

export interface IpuForecast {
  /** For one micro batch. */
  readonly cycles: number;
  /** The parts of those that are not the model's own work. */
  readonly overheads: Readonly<Record<"links" | "streaming" | "host" | "recomputation", number>>;
  /** For one step, the collectives aside. */
  readonly updateCycles: number;
  /** The least that its fullest tile needs. */
  readonly bytes: number;
  readonly load: Load;
}

export class Forecaster {
  readonly pipelined: boolean;
  private readonly target: Target;
  private readonly links: number[];
  private readonly recomputes: boolean;
  /** How many IPUs use one connection to the host or to streaming memory at once. */
  private readonly sharers: number;
  private readonly collectiveSlowdown: number;

  /** `options` are those of one rank. `beforePasses` says that the workload's graph has neither `half` nor `recompute` in it yet. */
  constructor(
    readonly workload: Workload,
    readonly options: ResolvedOptions,
    private readonly beforePasses: boolean,
  ) {
    const { ipus, replicationFactor, execution, recompute } = options;
    this.target = targetNamed(options.target);
    this.pipelined = execution === "pipelined" && ipus > 1;
    this.recomputes = workload.graph.training && recompute && (this.pipelined || beforePasses);
    this.sharers = sharersOf(this.target, replicationFactor, ipus);
    this.collectiveSlowdown = workload.collectiveSlowdown(options);
    this.links = [...workload.starts.keys(), workload.count].map((segment) => {
      const { bytes, tensors, trips } = workload.crossing(segment);
      const transfers = tensors * trips * (workload.graph.training ? 2 : 1);
      return transfers && transfers * linkCycles(this.target, this.narrowed(bytes) / tensors);
    });
  }

  /** `load` is that of all its `turns` together. */
  ipu(load: Load, turns: readonly Turn[], roomBytes: number): IpuForecast {
    const { offChip, shardOptimizerState, replicationFactor, tiles, ioTiles } = this.options;
    const crowding = tiles / (tiles - ioTiles);
    let [links, streaming, recomputation] = [this.collectiveSlowdown * load.collectiveCycles, 0, 0];
    let [codeBytes, stashed, live] = [load.codeBytes, 0, 0];
    for (const { from, to, later } of turns) {
      const own = this.workload.load(from, to);
      const entering = this.narrowed(this.workload.crossing(from).bytes) / tiles;
      const repeats = this.recomputes && (later > 0 || !this.pipelined);
      links += this.links[from] + this.links[to];
      if (repeats) {
        // Outside a pipeline the compiler adds checkpoints of its own.
        const stretches = own.checkpoints || (this.pipelined ? 1 : Math.max(1, Math.sqrt(own.blocks)));
        recomputation += own.repeatedCycles;
        codeBytes += own.cycles && (own.codeBytes * own.repeatedCycles) / own.cycles;
        live = Math.max(live, own.mostSavedBytes, own.savedBytes / stretches);
      }
      const handedOn = this.workload.endsInCheckpoint(to - 1) ? 1 / own.checkpoints : 0;
      const checkpoints = (1 - handedOn) * this.narrowed(own.checkpointBytes);
      const kept = repeats ? entering + checkpoints + own.collectedBytes : own.savedBytes;
      if (this.pipelined && later > 0) stashed += kept * (2 * later + 1);
      else if (!offChip.activations) live = repeats ? live + kept : Math.max(live, kept);
      if (offChip.activations) {
        streaming += this.streaming(2 * kept, 2 * own.blocks);
        live = Math.max(live, own.mostSavedBytes);
      }
    }
    const optimizerBytes = load.optimizerBytes / (shardOptimizerState ? replicationFactor : 1);
    let updateCycles = load.updateCycles / (shardOptimizerState ? replicationFactor : 1);
    if (offChip.optimizerState) updateCycles += this.streaming(2 * optimizerBytes, load.tensors);
    // Weights come in for each pass, and the sums of their gradients come in and go out again.
    const passes = load.gradientBytes ? 2 + Number(this.recomputes) : 1;
    const weightBytes = load.weightBytes + load.gradientBytes;
    if (offChip.weights)
      streaming += this.streaming(passes * load.weightBytes + 2 * load.gradientBytes, passes * load.tensors);
    const streamedShare = 1 / Math.max(1, load.blocks);
    const heldBytes =
      weightBytes * (offChip.weights ? streamedShare : 1) +
      (offChip.optimizerState ? 0 : optimizerBytes) +
      (offChip.activations ? 0 : stashed);
    const { tileBytes } = this.target;
    const withLive = (liveBytes: number, unevenness: number): number =>
      unevenness * crowding * (heldBytes + liveBytes) + codeBytes + load.commonBytes + GAP_SHARE * tileBytes;
    const aroundProducts = Math.max(live + load.workingBytes, load.peakBytes);
    const bytes = Math.max(
      withLive(aroundProducts, UNEVEN) + LEAST_TEMPORARY_SHARE * tileBytes,
      withLive(load.plainPeakBytes, UNEVEN),
    );
    const slowdown =
      1 +
      this.slicing(load, roomBytes - withLive(aroundProducts, 1)) +
      this.sharing(bytes / roomBytes, codeBytes) +
      (FULL_SLOWDOWN * bytes) / tileBytes;
    const cycles = (load.cycles + recomputation) * crowding * slowdown + links + streaming;
    const transfers = load.hostBytes && offChipCycles(this.target, "host", load.hostBytes, 2, this.sharers);
    const host = ioTiles ? Math.max(0, transfers - cycles) : transfers;
    return {
      cycles: cycles + host,
      overheads: { links, streaming, host, recomputation },
      updateCycles,
      bytes,
      load,
    };
  }

  /** For each IPU that has a stage. `room` has the bytes that a tile of each can give. */
  ipus(stages: readonly Stage[], room: (ipu: number) => number): IpuForecast[] {
    const turns: Turn[][] = [];
    for (const [at, { from, to, ipu }] of stages.entries())
      turns[ipu] = [...(turns[ipu] ?? []), { from, to, later: stages.length - 1 - at }];
    return Array.from(turns, (own = [], ipu) => this.ipu(this.workload.loadOfAll(own), own, room(ipu)));
  }

  /** What no cut into `ipus` stages can beat: the cycles for each micro batch, and the bytes of the fullest tile. */
  bounds(ipus: number): { cycles: number; bytes: number } {
    const { workload, pipelined, recomputes } = this;
    const { offChip, shardOptimizerState, replicationFactor } = this.options;
    const alone = (from: number, to: number): IpuForecast =>
      this.ipu(workload.load(from, to), [{ from, to, later: 0 }], Infinity);
    const { cycles, overheads, load } = alone(0, workload.count);
    const again = pipelined && recomputes ? (load.repeatedCycles * (ipus - 1)) / (2 * ipus) : 0;
    const held =
      (offChip.weights ? 0 : load.weightBytes + load.gradientBytes) +
      (offChip.optimizerState ? 0 : load.optimizerBytes / (shardOptimizerState ? replicationFactor : 1));
    // Each stage keeps what it saves for as many micro batches as are in flight there.
    const room = sum(range(ipus + 1).map((later) => (pipelined ? 1 / (2 * later + 1) : 1)));
    const saved = recomputes || offChip.activations ? 0 : load.savedBytes / room;
    const largest = Math.max(...range(workload.count).map((from) => alone(from, from + 1).bytes));
    return {
      cycles: Math.max(overheads.host, (cycles + again) / (pipelined ? ipus : 1)),
      bytes: Math.max(largest, held / ipus, saved),
    };
  }

  /** The share of its cycles that a load adds when its products have only `spareBytes` for their temporaries. */
  private slicing({ cycles, productCycles, temporaryByteCycles }: Load, spareBytes: number): number {
    const bytes = Math.max(spareBytes, LEAST_TEMPORARY_SHARE * this.target.tileBytes);
    return (SLICE_SLOWDOWN * Math.max(0, temporaryByteCycles / bytes - productCycles)) / (cycles || 1);
  }

  /** The same when layers must share their code. `fullness` is the share of its room that a tile needs. */
  private sharing(fullness: number, codeBytes: number): number {
    const shortage = Math.min(1, Math.max(0, fullness - SHORT.share) / (1 - SHORT.share));
    return SHORT.slowdown * shortage ** 2 * Math.min(1, codeBytes / this.target.tileBytes / SHORT.codeShare);
  }

  /** The cycles of moving this much of each tile to or from streaming memory. */
  private streaming(tileBytes: number, transfers: number): number {
    const { ipus, replicationFactor, tiles } = this.options;
    const busy = this.pipelined
      ? Math.min(this.target.ipusPerHostLink, ipus * replicationFactor)
      : this.sharers;
    return offChipCycles(this.target, "remote", tileBytes * tiles, transfers, busy);
  }

  private narrowed(bytes: number): number {
    return this.beforePasses && this.options.half ? bytes / 2 : bytes;
  }
}
