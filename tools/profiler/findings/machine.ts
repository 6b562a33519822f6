// Findings on waiting for the host and for other IPUs.
import { describeEmptyIpus } from "../../../compiler/cost/empty-ipus.js";
import { ioTilesFor } from "../../../compiler/cost/io-room.js";
import { sum } from "../../../ir/base/shape.js";
import { showCount, showShare } from "../../../ir/base/table.js";
import type { Facts } from "./facts.js";
import { LARGE, LISTED, moreMicroBatches, NOTABLE, opsRankedBy, type Rule, type Trial } from "./rule.js";

/** Trips of a loop that make its start and end count for little. */
const ENOUGH_TRIPS = 16;

function ioTilesTrial({ options, memory, steps, sequential }: Facts): Trial[] {
  const { ioTiles, tiles, deviceIterations, gradientAccumulation } = options;
  if (sequential || ioTiles) return [];
  const bytes = sum(steps.map(({ kind, bytesMoved }) => (kind === "stream" ? bytesMoved : 0)));
  const needed = ioTilesFor(bytes, tiles, memory.tileCapacityBytes);
  if (!needed) return [];
  const loops = deviceIterations * gradientAccumulation > 1;
  return [
    {
      options: { ioTiles: needed, ...(!loops && { deviceIterations: ENOUGH_TRIPS }) },
      goal: "speed",
      caveat: loops ? undefined : `a run then takes ${ENOUGH_TRIPS} batches`,
    },
  ];
}

export const hostIo: Rule = (facts) => {
  const { hostIo: cycles, total } = facts.cycles;
  if (cycles < 3 * NOTABLE * total) return [];
  const listed = opsRankedBy(facts, (op) => facts.ops[op].breakdown.hostIo);
  const transfers = sum(listed.map((each) => each.cycles));
  const sends = facts.steps.some(
    ({ op, kind, writes }) => op === listed[0]?.ops[0] && kind === "stream" && writes.length > 0,
  );
  return [
    {
      kind: "host-io",
      title: `${facts.options.ioTiles ? "Waiting for the host takes" : "Transfers to and from the host take"} ${showShare(cycles, total)} of the run`,
      detail: facts.options.ioTiles
        ? `Transfers take ${showCount(transfers)} cycles. The other tiles work through some of them, and wait for ${showCount(cycles)}.`
        : `They take ${showCount(cycles)} cycles, in which the tiles${facts.ipus.length > 1 ? " of that IPU" : ""} compute nothing.`,
      advice: sends
        ? "Send less: the narrowest type that holds an input, and what does not change as a parameter or buffer."
        : "Return less: reduce an output on the device, as with argmax or topk, or give it a narrower type.",
      trials: ioTilesTrial(facts),
      share: cycles / total,
      listed: listed.slice(0, LISTED),
    },
  ];
};

/** More micro batches in each run, through the loop that a pipeline overlaps. */
function fullerPipeline({ options, training }: Facts): Trial {
  const trips = training ? options.gradientAccumulation : options.deviceIterations;
  const enough = 4 * options.ipus;
  if (options.execution === "pipelined") return moreMicroBatches(training, Math.max(4 * trips, enough));
  const longer: Trial = trips < enough ? moreMicroBatches(training, enough) : { options: {}, goal: "speed" };
  return { ...longer, options: { execution: "pipelined", ...longer.options } };
}

export const idleIpus: Rule = (facts) => {
  const { ipus, utilisation, options, sequential } = facts;
  if (ipus.length < 2 || 1 - utilisation < LARGE) return [];
  const sorted = ipus.toSorted((a, b) => a.utilisation - b.utilisation);
  const [least, most] = [sorted[0], sorted[sorted.length - 1]];
  const empty = describeEmptyIpus(facts);
  const advice = (): string => {
    if (sequential)
      return "Each run needs the one before, so the stages take turns: they add memory, and no speed.";
    if (least.utilisation < (1 - LARGE) * most.utilisation && options.execution === "pipelined")
      return `The busiest stage sets the pace. Move layers off IPU ${most.ipu} with stage().`;
    return options.execution === "pipelined"
      ? "They wait while the pipeline fills and drains."
      : "They take turns, as each needs the results of the one before.";
  };
  return [
    {
      kind: "idle-ipus",
      title: `The IPUs wait for ${showShare(1 - utilisation, 1)} of the run`,
      detail: `IPU ${most.ipu} is busy for ${showShare(most.utilisation, 1)} of it, and IPU ${least.ipu} for ${showShare(least.utilisation, 1)}.${empty ? ` ${empty}; tilewright plan finds the fewest that do as well.` : ""}`,
      advice: advice(),
      trials: [
        sequential ? { options: { tensorParallel: options.ipus }, goal: "speed" } : fullerPipeline(facts),
      ],
      share: 1 - utilisation,
    },
  ];
};
