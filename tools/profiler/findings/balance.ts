// Findings on tiles that wait for other tiles.
import { showType, sum } from "../../../ir/base/shape.js";
import { showCount, showShare } from "../../../ir/base/table.js";
import { type Spread, stepSpread, tileCountOf } from "../queries.js";
import type { StepProfile, Total } from "../types.js";
import type { Facts } from "./facts.js";
import { LISTED, NOTABLE, opsRankedBy, plural, type Rule, showOps } from "./rule.js";

/** A step is uneven when its busiest tile has this many times the mean of the work. */
const UNEVEN = 3;
/** Much of a shorter step is its fixed cost, which no spreading lessens. */
export const SHORT_STEP_CYCLES = 1000;

/** For each op, the cycles that the mean tile waits in its steps of one kind, and the step with most. */
function waits(
  facts: Facts,
  kind: StepProfile["kind"],
  counts: (spread: Spread) => boolean,
): { cycles: number; step: number; inStep: number }[] {
  const byOp = facts.ops.map(() => ({ cycles: 0, step: -1, inStep: 0 }));
  for (const [step, each] of facts.steps.entries()) {
    const spread = each.kind === kind && stepSpread(facts, each);
    if (!spread || !counts(spread)) continue;
    const [own, cycles] = [byOp[each.op], each.runs * (spread.most - spread.mean)];
    own.cycles += cycles;
    if (cycles > own.inStep) Object.assign(own, { step, inStep: cycles });
  }
  return byOp;
}

/** The repeated ops that lose much in uneven steps of one kind, each with its worst step. */
function unevenOps(facts: Facts, kind: StepProfile["kind"]): { total: Total; step: number; share: number }[] {
  const lost = waits(facts, kind, ({ most, mean }) => most >= SHORT_STEP_CYCLES && most >= UNEVEN * mean);
  return facts.totals.ops
    .map((total) => ({
      total,
      step: total.ops.map((op) => lost[op]).reduce((a, b) => (b.inStep > a.inStep ? b : a)).step,
      share: sum(total.ops.map((op) => lost[op].cycles)) / facts.opCycles,
    }))
    .filter(({ share }) => share >= NOTABLE)
    .sort((a, b) => b.share - a.share)
    .slice(0, LISTED - 1);
}

/** Idleness that no one op is to blame for. */
const idleInAll: Rule = (facts) => {
  const lost = waits(facts, "compute", () => true);
  const share = sum(lost.map(({ cycles }) => cycles)) / facts.opCycles;
  if (share < NOTABLE) return [];
  return [
    {
      kind: "idle-tiles",
      title: `The mean tile stands idle for ${showShare(share, 1)} of the cycles`,
      detail: "It waits for the busiest tile in each compute step. These are its longest waits:",
      advice: `Sizes seldom divide evenly among the tiles.${facts.sequential ? "" : " A larger batch gives the planner more ways to cut them."}`,
      share,
      listed: opsRankedBy(facts, (op) => lost[op].cycles).slice(0, LISTED),
    },
  ];
};

export const idleTiles: Rule = (facts) => {
  const uneven = unevenOps(facts, "compute");
  if (!uneven.length) return idleInAll(facts);
  return uneven.map(({ total, step, share }) => {
    const { op, ipu } = facts.steps[step];
    const { most, mean, active, tile, count } = stepSpread(facts, facts.steps[step]);
    return {
      kind: "idle-tiles",
      title: `Tiles stand idle in ${showOps(facts, total)}`,
      detail:
        `It computes on ${showCount(active)} of ${plural(count, "tile")}. The busiest takes ${showCount(most)} cycles, ` +
        `the mean is ${showCount(mean)}, and the wait is ${showShare(share, 1)} of the cycles.`,
      advice: total.macs
        ? `Give it a split over more tiles, or leave the split to the planner. Its plan: ${facts.ops[op].plan}.`
        : `An op runs where its operand lies: map that over more tiles${facts.sequential ? "" : ", or use a larger batch"}.`,
      share,
      ops: [op],
      step,
      tile: { ipu, tile },
    };
  });
};

export const unevenExchange: Rule = (facts) =>
  unevenOps(facts, "exchange").map(({ total, step, share }) => {
    const { op, ipu, reads, writes } = facts.steps[step];
    const { most, mean, tile } = stepSpread(facts, facts.steps[step]);
    const held = (id: number): number =>
      facts.variables[id].blockBytes * facts.variables[id].tiles.filter((each) => each === tile).length;
    const variable = [...reads, ...writes].reduce((a, b) => (held(b) > held(a) ? b : a));
    const culprit = facts.variables[variable];
    return {
      kind: "uneven-exchange",
      title: `A few tiles hold up the exchange of ${showOps(facts, total)}`,
      detail:
        `Tile ${tile} ${reads.includes(variable) ? "sends" : "receives"} for ${showCount(most)} cycles, and the mean is ${showCount(mean)}: ` +
        `“${culprit.name}”, ${showType(culprit)}, lies on ${plural(tileCountOf(culprit), "tile")}. The wait is ${showShare(share, 1)} of the cycles.`,
      advice:
        "A tile moves 4 bytes a cycle. Spread that tensor over more tiles, or leave its mapping to the compiler.",
      share,
      ops: [op],
      step,
      variable,
      tile: { ipu, tile },
    };
  });
