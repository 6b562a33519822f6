import { estimate } from "../../compiler/cost/estimate.js";
import type { Report } from "../../compiler/cost/report.js";
import { aBoolean, anObject, aString, aWholeNumber } from "../../ir/base/checks.js";
import type { HostPhase } from "../../ir/base/phases.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import { TASK_FIELDS } from "../../ir/base/progress.js";
import { showType } from "../../ir/base/shape.js";
import type { BranchCount } from "../../ir/program/device.js";
import type { CompileOptions } from "../../ir/program/options.js";
import type { Program } from "../../ir/program/program.js";
import { tileLimit } from "../../ir/program/walk.js";
import { detailsOf } from "./details.js";
import { factsOf } from "./findings/facts.js";
import { findingsOf, withGains } from "./findings/index.js";
import { livenessAt } from "./queries.js";
import { totalsOf } from "./totals.js";
import { traceOf } from "./trace.js";
import type { Profile, RunReport } from "./types.js";

/** What compiling and running have shown. */
export interface Observed extends Pick<RunReport, "wall" | "measuredCycles"> {
  readonly branches?: readonly BranchCount[];
  readonly hostPhases: readonly HostPhase[];
  /** The estimate of the model with some options changed, or nothing if they are refused. */
  replan(
    change: CompileOptions,
    branches: readonly BranchCount[] | undefined,
    task: TaskOptions,
  ): Promise<Report | undefined>;
}

/** A program with more steps takes minutes to compile, and each suggestion would take as long again. */
const MOST_STEPS_RETRIED = 4000;

/** Whether gains are predicted when the user has not said. */
export function isQuickToRetry({ steps }: Pick<Profile, "steps">): boolean {
  return steps.length <= MOST_STEPS_RETRIED;
}

function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => {
    made ??= make();
    return made;
  };
}

export function profileOf(
  program: Program,
  { wall, measuredCycles, branches, hostPhases, replan }: Observed,
): Profile {
  const report: RunReport = {
    ...estimate(program, branches),
    wall,
    ...(measuredCycles !== undefined && { measuredCycles }),
  };
  const details = once(() => detailsOf(program, report, branches));
  const totals = once(() => totalsOf(report.ops));
  const facts = once(() => factsOf(program, report, details(), totals()));
  const findings = once(() => findingsOf(facts()));
  const replanned = new Map<string, Report | undefined>();
  const predictGains: Profile["predictGains"] = async (options = {}) => {
    anObject(TASK_FIELDS)(options, "");
    const { signal, onProgress } = options;
    return withGains(facts(), async (change) => {
      const key = JSON.stringify(change);
      const phase = `trying ${Object.keys(change).join(" and ")}`;
      const task: TaskOptions = { signal, onProgress: (progress) => onProgress?.({ ...progress, phase }) };
      if (!replanned.has(key)) replanned.set(key, await replan(change, branches, task));
      return replanned.get(key);
    });
  };
  const profile = { ...report } as Profile;
  const liveness: Profile["liveness"] = (place) => {
    const fields = {
      ipu: aWholeNumber(0, report.ipus.length - 1),
      tile: aWholeNumber(0, tileLimit(program) - 1),
    };
    if (place !== undefined) anObject(fields, ["ipu"])(place, "");
    return livenessAt(details(), place ?? report.memory.fullestTile);
  };
  const toHtml: Profile["toHtml"] = async (options = {}) => {
    const title = aString("a string");
    anObject({ title, gains: aBoolean })(options, "");
    const { pageOf } = await import("./html.js");
    return pageOf({
      kind: "profile",
      title: options.title ?? "Profile",
      ...report,
      ...details(),
      inputs: Object.entries(program.graph.inputs).map(([name, type]) => `${name}: ${showType(type)}`),
      findings: (options.gains ?? isQuickToRetry(details())) ? await predictGains() : findings(),
    });
  };
  const getters: { [K in Exclude<keyof Profile, keyof RunReport>]: () => Profile[K] } = {
    groups: () => details().groups,
    steps: () => details().steps,
    order: () => details().order,
    timeline: () => details().timeline,
    tiles: () => details().tiles,
    variables: () => details().variables,
    dataflow: () => details().dataflow,
    totals,
    findings,
    predictGains: () => predictGains,
    hostPhases: () => hostPhases,
    liveness: () => liveness,
    toHtml: () => toHtml,
    toTrace: () => () => traceOf(profile),
  };
  for (const [name, get] of Object.entries(getters)) Object.defineProperty(profile, name, { get });
  return profile;
}
