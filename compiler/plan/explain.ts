// Says why one choice loses to another.
import { sum } from "../../ir/base/shape.js";
import { showCount } from "../../ir/base/table.js";
import type { Report } from "../cost/report.js";
import { type Goal, ipusUsedBy, type Scored, speedOf, TOLERANCE } from "./request.js";

/** The shares of its IPUs' time that a choice does not spend on the model's own work. */
export type Overheads = Readonly<
  Record<"waiting" | "links" | "streaming" | "host" | "recomputation", number>
>;

export interface Explained extends Scored {
  readonly microBatch: number;
  readonly overheads: Overheads;
}

export function overheadsOf({ ipus, ops, cycles, utilisation, streamingCycles }: Report): Overheads {
  const share = (parts: readonly number[]): number => sum(parts) / (cycles.total * ipus.length || 1);
  return {
    waiting: 1 - utilisation,
    links: share(ipus.map(({ linkCycles }) => linkCycles)),
    streaming: (utilisation * streamingCycles) / (cycles.total || 1),
    host: share(ipus.map((ipu) => ipu.cycles.hostIo)),
    recomputation: share(ops.map((op) => (op.pass === "recompute" ? op.cycles : 0))),
  };
}

function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

function describeOverhead(part: keyof Overheads, { overheads, options }: Explained): string {
  const time = `${percent(overheads[part])} of the time`;
  const waits =
    options.execution === "pipelined"
      ? "for the slowest stage, or while the pipeline fills and drains"
      : "for their turn";
  return {
    waiting: `its IPUs wait ${time}, ${waits}`,
    links: `links between IPUs take ${time}`,
    streaming: `streaming memory takes ${time}`,
    host: `transfers to and from the host take ${time}`,
    recomputation: `recomputation takes ${time}`,
  }[part];
}

function describeWork(loser: Explained, best: Explained, goal: Goal): string {
  const { tensorParallel = 1 } = loser.options;
  if (tensorParallel > (best.options.tensorParallel ?? 1))
    return `cutting each op over ${tensorParallel} IPUs costs more than it saves`;
  if (goal === "latency" && loser.microBatch > best.microBatch)
    return `a run takes ${showCount(loser.microBatch)} samples`;
  if (loser.microBatch < best.microBatch)
    return `a micro batch of ${showCount(loser.microBatch)} keeps the tiles less busy`;
  return "its ops take more cycles for each sample";
}

/** Speed is IPUs × their share of time at work × the speed of that work. The factor that falls most is the cause. */
export function whyItLoses(loser: Explained, best: Explained, goal: Goal): string {
  const [own, most] = [loser, best].map(({ options }) => ipusUsedBy(options));
  const ratio = speedOf(loser, goal) / speedOf(best, goal);
  if (ratio > 1 - TOLERANCE && own > most) return `it takes ${own} IPUs, where ${most} do as well`;
  if (ratio > 0.995) return "it is no faster";
  const [working, bestWorking] = [loser, best].map(({ overheads }) =>
    Math.max(0.01, 1 - sum(Object.values(overheads))),
  );
  const parts = Object.keys(loser.overheads) as (keyof Overheads)[];
  const [part] = parts.sort(
    (a, b) => loser.overheads[b] - best.overheads[b] - (loser.overheads[a] - best.overheads[a]),
  );
  const factors: [number, string][] = [
    [own / most, `it uses ${own} ${own > 1 ? "IPUs" : "IPU"}, and the best ${most}`],
    [working / bestWorking, describeOverhead(part, loser)],
    [ratio / (own / most) / (working / bestWorking), describeWork(loser, best, goal)],
  ];
  const [[, cause]] = factors.sort((a, b) => a[0] - b[0]);
  const gap = goal === "latency" ? `${percent(1 / ratio - 1)} longer` : `${percent(1 - ratio)} slower`;
  return `${gap}: ${cause}`;
}
