// Chooses the stages of a workload, so that every IPU fits and the slowest takes as few cycles as possible.
// A head whose weights are tied to the embedding may be one stage more, which goes back to the first IPU.
import { range } from "../../../ir/base/shape.js";
import type { Forecaster, IpuForecast, Stage } from "./forecast.js";

/** A smaller share of a tile than this is not worth a stage to keep once. */
const LEAST_TIED_SHARE = 0.02;
/** How many places are tried for the start of the stage that goes back. */
const MOST_TAILS = 3;

/** The first IPUs of a split, by their worst: the bytes by which a tile overflows matter more than cycles. */
interface Prefix {
  readonly overflow: number;
  readonly cycles: number;
  readonly stage: Stage;
  readonly before?: Prefix;
}

function isBetter(overflow: number, cycles: number, than: Prefix | undefined): boolean {
  return !than || overflow < than.overflow || (overflow === than.overflow && cycles < than.cycles);
}

function stagesOf(prefix: Prefix | undefined): Stage[] {
  return prefix ? [...stagesOf(prefix.before), prefix.stage] : [];
}

/** The segments at which a stage other than the first may start. */
export function cutsIn({ workload, pipelined }: Forecaster): number[] {
  return range(workload.count - 1, 1).filter(
    (segment) => !pipelined || workload.crossing(segment).suitsPipeline,
  );
}

/** By dynamic programming over where each IPU's stage ends. The segments from `tail` on go to the first IPU. */
function cutUpTo(
  forecaster: Forecaster,
  ipus: number,
  tail: number,
  room: (ipu: number) => number,
): Prefix | undefined {
  const { workload, options } = forecaster;
  const ends = [...cutsIn(forecaster).filter((segment) => segment < tail), tail];
  const last = tail < workload.count ? [{ from: tail, to: workload.count, later: 0 }] : [];
  const laterThan = (ipu: number): number => ipus - 1 - ipu + last.length;
  const scoreOf = ({ bytes, cycles, updateCycles }: IpuForecast, ipu: number): [number, number] => [
    Math.max(0, bytes - room(ipu)),
    cycles + updateCycles / options.gradientAccumulation,
  ];
  const firsts = workload.totals([...range(workload.count - tail, tail), ...range(tail)]);
  let reached = ends.map((to): Prefix | undefined => {
    const turns = [{ from: 0, to, later: laterThan(0) }, ...last];
    const [overflow, cycles] = scoreOf(forecaster.ipu(firsts[workload.count - tail + to], turns, room(0)), 0);
    return { overflow, cycles, stage: { from: 0, to, ipu: 0 } };
  });
  for (const ipu of range(ipus - 1, 1)) {
    const earlier = reached;
    const unavoidable = Math.min(...earlier.map((prefix) => prefix?.overflow ?? Infinity));
    reached = ends.map((to, end) => {
      let found: Prefix | undefined;
      for (let start = ipu < ipus - 1 || to === tail ? end - 1 : -1; start >= ipu - 1; start--) {
        const [before, from] = [earlier[start], ends[start]];
        if (!before || !isBetter(before.overflow, before.cycles, found)) continue;
        const load = workload.load(from, to);
        // A longer stage only has more to do, and more to hold.
        if (found?.overflow === unavoidable && load.cycles > found.cycles) break;
        const own = scoreOf(forecaster.ipu(load, [{ from, to, later: laterThan(ipu) }], room(ipu)), ipu);
        if (found && own[0] > found.overflow) break;
        const [overflow, cycles] = [Math.max(own[0], before.overflow), Math.max(own[1], before.cycles)];
        if (isBetter(overflow, cycles, found)) found = { overflow, cycles, stage: { from, to, ipu }, before };
      }
      return found;
    });
  }
  return reached.at(-1);
}

/** Where a stage that goes back to the first IPU could start, if there is a reason for one and time to run it. */
function tailsOf(forecaster: Forecaster, ipus: number, roomBytes: number): number[] {
  const { workload, options, pipelined } = forecaster;
  const tie = workload.tie();
  const fills = workload.graph.training
    ? options.gradientAccumulation > 2 * ipus
    : options.deviceIterations > ipus;
  if (!tie || tie.bytes < LEAST_TIED_SHARE * roomBytes || ipus < 2) return [];
  if (options.execution === "phased" || (pipelined && !fills)) return [];
  const blocks = new Set(workload.places.blockStarts);
  return cutsIn(forecaster)
    .filter((segment) => segment <= tie.segment && blocks.has(workload.starts[segment]))
    .slice(-MOST_TAILS);
}

/** There must be at least `ipus` − 1 cuts. `room` has the bytes that a tile of each IPU can give. */
export function bestStages(forecaster: Forecaster, ipus: number, room: (ipu: number) => number): Stage[] {
  const { count } = forecaster.workload;
  let best = cutUpTo(forecaster, ipus, count, room) as Prefix;
  for (const tail of tailsOf(forecaster, ipus, room(0))) {
    const found = cutUpTo(forecaster, ipus, tail, room);
    if (found && isBetter(found.overflow, found.cycles, best))
      best = { ...found, stage: { from: tail, to: count, ipu: 0 }, before: found };
  }
  return stagesOf(best);
}
