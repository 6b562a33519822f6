// Says in plain words what stands out in a profile. Each rule gives its findings, or none.
//
// A rule that has an option in mind gives it as a trial. `withGains` compiles the model with each, and keeps
// those that are accepted, fit and gain.
import type { Report } from "../../../compiler/cost/report.js";
import { showBytes } from "../../../ir/base/table.js";
import type { CompileOptions } from "../../../ir/program/options.js";
import { showGrowth } from "../diff.js";
import type { Finding, Suggestion } from "../types.js";
import { idleTiles, unevenExchange } from "./balance.js";
import { costliestOps, halfMath, precision, randomBits, rearrangements, smallSteps } from "./cycles.js";
import type { Facts } from "./facts.js";
import { hostIo, idleIpus } from "./machine.js";
import { memory } from "./memory.js";
import type { Draft, Rule, Trial } from "./rule.js";

/** The estimate of the same model with some options changed, or nothing if they are refused. */
export type Replan = (change: CompileOptions) => Promise<Report | undefined>;

type Tried = Trial & Pick<Suggestion, "predicted">;

const FAULTS = [idleTiles, unevenExchange, rearrangements, hostIo, idleIpus, smallSteps];
/** A smaller gain is not worth a change. */
const LEAST_GAIN = 0.01;

/** Memory comes first, and then what loses most cycles. What is true of any program comes after those. */
function draftsOf(facts: Facts): Draft[] {
  const apply = (rules: Rule[]): Draft[] => rules.flatMap((rule) => rule(facts));
  const faults = facts.cycles.total ? apply(FAULTS).sort((a, b) => b.share - a.share) : [];
  return [...apply([memory]), ...faults, ...apply([costliestOps, precision, halfMath, randomBits])];
}

function showTrial({ options, goal, caveat, predicted }: Tried): string {
  const change = Object.entries(options).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const speed = predicted && `${showGrowth({ before: 1, after: predicted.speedup }) || "the same"} samples/s`;
  const gain = !predicted
    ? "may help, and was not tried"
    : goal === "speed"
      ? `gives ${speed}`
      : `leaves ${showBytes(predicted.maxTileBytes)} on the fullest tile, at ${speed}`;
  return `${change.join(" with ")} ${gain}${caveat ? `; ${caveat}` : ""}`;
}

function worded(
  { remedies = [], trials: _, listed = [], ...draft }: Draft,
  trials: readonly Tried[],
): Finding[] {
  if (!draft.advice && !trials.length) return [];
  const lead = [draft.advice, trials.length > 0 && "To try:"].filter(Boolean).join(" ");
  return [
    {
      ...draft,
      advice: [lead, ...remedies, ...trials.map(showTrial)].join("\n"),
      suggestions: trials.map(({ options, predicted }) => ({ options, ...(predicted && { predicted }) })),
      ops: draft.ops ?? listed.map(({ ops }) => ops[0]),
      listed,
    },
  ];
}

export function findingsOf(facts: Facts): Finding[] {
  return draftsOf(facts).flatMap((draft) => worded(draft, draft.trials ?? []));
}

async function ifGains(trial: Trial, before: Report, replan: Replan): Promise<Tried[]> {
  // The speed of a program that does not fit is no measure, and its remedies come first.
  const after = before.memory.fits ? await replan(trial.options) : undefined;
  if (!after?.memory.fits) return [];
  const { maxTileBytes } = after.memory;
  const speedup = after.samplesPerSecond / before.samplesPerSecond;
  const gain = trial.goal === "speed" ? speedup - 1 : 1 - maxTileBytes / before.memory.maxTileBytes;
  return gain >= LEAST_GAIN ? [{ ...trial, predicted: { speedup, maxTileBytes } }] : [];
}

export async function withGains(facts: Facts, replan: Replan): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const draft of draftsOf(facts)) {
    const gainful: Tried[] = [];
    for (const trial of draft.trials ?? []) gainful.push(...(await ifGains(trial, facts, replan)));
    findings.push(...worded(draft, gainful));
  }
  return findings;
}
