// Findings on where the cycles go.
import { sum } from "../../../ir/base/shape.js";
import { showCount, showShare } from "../../../ir/base/table.js";
import { isRelayout } from "../graph.js";
import type { Total } from "../types.js";
import { SHORT_STEP_CYCLES } from "./balance.js";
import type { Facts } from "./facts.js";
import {
  type Draft,
  LARGE,
  LISTED,
  moreMicroBatches,
  NOTABLE,
  opsRankedBy,
  plural,
  ROUNDS_DIFFERENTLY,
  type Rule,
} from "./rule.js";

const COLLECTIVES = ["allReduce", "reduceScatter", "allGather"];

function adviceOn(
  { training, options, ops }: Facts,
  { kind, macs, breakdown, ops: [first] }: Total,
): Pick<Draft, "advice" | "trials"> {
  if (macs)
    return { advice: "tilewright tune tries other splits of the products against the whole program." };
  if (ops[first].pass === "update" && COLLECTIVES.includes(kind))
    return {
      advice: "The replicas share gradients and weights once in each update, however many samples it has.",
      trials: [moreMicroBatches(training, 4 * options.gradientAccumulation)],
    };
  const remedy =
    breakdown.compute > breakdown.total / 2
      ? "It is bound by arithmetic: look for a cheaper formula, or for results that could be made once and kept."
      : "It is bound by moving data: look at how its operands are mapped.";
  return { advice: `The costliest is no product, so no split will help it. ${remedy}` };
}

export const costliestOps: Rule = (facts) => {
  const { totals, opCycles } = facts;
  const onTiles = totals.ops.filter(({ cycles, breakdown }) => breakdown.hostIo < cycles / 2);
  const top = onTiles.slice(0, LISTED);
  if (!top.length) return [];
  const share = sum(top.map(({ cycles }) => cycles)) / opCycles;
  const [{ breakdown, shareOfPeak }] = top;
  const rate = shareOfPeak ? `, at ${showShare(shareOfPeak, 1)} of the chip's peak` : "";
  const layer = totals.layers.find(({ count }) => count > 1);
  const kinds = totals.kinds
    .slice(0, LISTED)
    .map(({ name, cycles }) => `${name} ${showShare(cycles, opCycles)}`);
  const detail = [
    layer && `The ${layer.count} layers “${layer.name}” take ${showShare(layer.cycles, opCycles)}.`,
    totals.kinds.length > 1 && `By kind: ${kinds.join(", ")}.`,
    `The costliest op computes for ${showShare(breakdown.compute, breakdown.total)} of its time${rate}.`,
  ];
  return [
    {
      kind: "costliest-ops",
      title: `The ${top.length > 1 ? `${top.length} costliest ops on the tiles take` : "one op on the tiles takes"} ${showShare(share, 1)} of the cycles`,
      detail: detail.filter(Boolean).join(" "),
      ...adviceOn(facts, top[0]),
      share,
      listed: top.map(({ name, kind, ops, cycles }) => ({ name, kind, ops, cycles })),
    },
  ];
};

export const rearrangements: Rule = (facts) => {
  const all = opsRankedBy(facts, (id) => (isRelayout(facts.ops[id]) ? facts.ops[id].cycles : 0));
  const share = sum(all.map(({ cycles }) => cycles)) / facts.opCycles;
  if (share < NOTABLE / 3) return [];
  const count = sum(all.map(({ ops }) => ops.length));
  return [
    {
      kind: "rearrangement",
      title: `Rearranging data takes ${showShare(share, 1)} of the cycles`,
      detail: `${plural(count, "op")} only ${count > 1 ? "move" : "moves"} data to another layout. These cost most:`,
      advice:
        "Look for a transpose, reshape or mapTo just before each. A like split for producer and consumer also helps.",
      share,
      listed: all.slice(0, LISTED),
    },
  ];
};

export const smallSteps: Rule = ({ steps, opCycles, sequential }) => {
  const small = steps.filter((step) => step.workCycles + step.syncCycles < SHORT_STEP_CYCLES);
  const share = sum(small.map((step) => step.runs * (step.workCycles + step.syncCycles))) / opCycles;
  if (share < 2 * LARGE) return [];
  return [
    {
      kind: "small-steps",
      title: `Short steps take ${showShare(share, 1)} of the cycles`,
      detail: `${plural(Math.round(sum(small.map(({ runs }) => runs))), "step")} of a run take under ${showCount(SHORT_STEP_CYCLES)} cycles each, much of which is the fixed cost of a sync or of starting a vertex.`,
      advice: sequential
        ? "One stream has little work for each step. Several streams in one batch would share these costs."
        : "A larger micro batch adds little to them. tilewright tune --sweep shows what it would gain.",
      share,
    },
  ];
};

function computeShare({ ops, opCycles }: Facts): number {
  return sum(ops.map((op) => (op.macs ? op.breakdown.compute : 0))) / opCycles;
}

export const precision: Rule = (facts) => {
  const { macShares, options } = facts;
  const share = computeShare(facts);
  const single = macShares.f32 > 0.5 && !options.half;
  const wideSums = macShares.f32Partials > 0.5 && options.partials === "f32" && share >= 2 * LARGE;
  // f16 also halves what is exchanged, so it gains even where little is computed.
  if (!(wideSums || (single && share >= NOTABLE))) return [];
  return [
    {
      kind: "precision",
      title: single ? "Most products are in f32" : "Most products add up in f32",
      detail: `Their compute steps take ${showShare(share, 1)} of the cycles, and the matrix unit is faster in f16.`,
      advice: "",
      trials: [
        { options: single ? { half: true } : { partials: "f16" }, goal: "speed", caveat: ROUNDS_DIFFERENTLY },
      ],
      share,
    },
  ];
};

export const halfMath: Rule = ({ options, halfVectorCycles, opCycles }) => {
  const share = halfVectorCycles / opCycles;
  if (options.halfMath === "f16" || share < NOTABLE) return [];
  return [
    {
      kind: "precision",
      title: "Elementwise work on f16 tensors is done in f32",
      detail: `It takes ${showShare(share, 1)} of the cycles, and the vector unit is faster in f16.`,
      advice: "",
      trials: [{ options: { halfMath: "f16" }, goal: "speed", caveat: ROUNDS_DIFFERENTLY }],
      share,
    },
  ];
};

export const randomBits: Rule = ({ options, draws }) => {
  if (!draws || options.randomBits === "chip") return [];
  return [
    {
      kind: "precision",
      title: "Random numbers are made in software",
      detail:
        "Each is a hash, which is the same for any mapping but takes longer than the tile's own generator.",
      advice: "",
      trials: [
        { options: { randomBits: "chip" }, goal: "speed", caveat: "the draws then depend on the mapping" },
      ],
      share: 0,
    },
  ];
};
