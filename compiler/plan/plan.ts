// Plans a machine. Forecasts rank thousands of candidates, and the few that lead are compiled and estimated.
// One that turns out not to fit shows how much the forecasts promise too much, and the rest are ranked again.
// All of it is bounded by counts and none by time, so the answer is the same on every host.
import { badInput, TilewrightError } from "../../ir/base/errors.js";
import type { TaskOptions } from "../../ir/base/progress.js";
import { showBytes, showCount } from "../../ir/base/table.js";
import type { CompileOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { describeEmptyIpus } from "../cost/empty-ipus.js";
import type { Report } from "../cost/report.js";
import { Memo } from "../mapped/memo.js";
import { type Candidate, candidatesOf, fullest } from "./candidates.js";
import { type Explained, overheadsOf, whyItLoses } from "./explain.js";
import { bestOf, type Dims, type Goal, ipusUsedBy, type Request, speedOf, TOLERANCE } from "./request.js";
import { stageNames } from "./stage-names.js";
import { leaderOf, Survey } from "./survey.js";

/** The candidates that are compiled have about this many nodes together, but are at least one and at most `MOST_TRIALS`. */
const TRIAL_NODES = 12_000;
const MOST_TRIALS = 5;
/** Until one fits and keeps its promise, this many more are tried. */
const SPARE_TRIALS = 4;
/** A runner-up is worth a spare trial if the best so far has less than this share of its forecast speed. */
const DISAPPOINTING = 0.88;
/** Forecasts make up the runners-up to this number. */
const LEAST_OTHERS = 3;
/** A forecast of memory may also be too careful, so a faster candidate is tried if it overflows by at most this share. */
const BOLDNESS = 0.15;
/** The share of a tile by which one misfit lowers the room that forecasts count on. */
const CORRECTION = { least: 0.03, most: 0.15 } as const;

export interface PlanChoice {
  /** All the compile options: those given, and those chosen. */
  readonly options: CompileOptions;
  readonly dims: Dims;
  readonly samplesPerSecond: number;
  /** Of one run. */
  readonly seconds: number;
  readonly maxTileBytes: number;
  /** Whether it was compiled, so that its figures are exactly those of `estimate`. If not, they are a forecast. */
  readonly confirmed: boolean;
  /** Why it loses. The best has none. */
  readonly reason?: string;
}

export interface MachinePlan {
  readonly version: 1;
  readonly goal: Goal;
  readonly best: PlanChoice;
  /** The runners-up: first those that were compiled, and the faster first. */
  readonly others: readonly PlanChoice[];
  /** Those that were compiled and do not fit. */
  readonly misfits: readonly PlanChoice[];
  /** What else a user should know, such as why IPUs stay unused. */
  readonly notes: readonly string[];
}

interface Trial extends Explained {
  readonly candidate: Candidate;
  readonly report: Report;
}

function identityOf({ variant, options, stages }: Candidate): string {
  return JSON.stringify([variant.dims, options, stages]);
}

/** Runners-up should differ in more than a detail. */
function outlineOf({ variant, options }: Candidate): string {
  return JSON.stringify([variant.dims, variant.options, options.ipus, options.replicationFactor]);
}

/** Where the cuts have no names, the automatic split finds them again. */
function optionsOf({ options, stages, variant }: Candidate): CompileOptions {
  const names = stages.length > 1 && !variant.ownStages && stageNames(stages, variant.workload);
  return names ? { ...options, stages: names } : options;
}

class Planner {
  private readonly trials: Trial[] = [];
  private readonly tried = new Set<string>();
  private readonly tileBytes: number;
  /** What a forecast may put on a tile. */
  private roomBytes: number;
  private refusal?: TilewrightError;

  constructor(
    private readonly request: Request,
    private readonly survey: Survey,
    private readonly task: TaskOptions,
  ) {
    this.tileBytes = targetNamed(request.given.target ?? "gc200").tileBytes;
    this.roomBytes = this.tileBytes;
  }

  async run(): Promise<MachinePlan> {
    const { request, survey } = this;
    const planned =
      request.trials ?? Math.max(1, Math.min(MOST_TRIALS, Math.floor(TRIAL_NODES / survey.nodes)));
    while (this.tried.size < planned + (this.isSettled() ? 0 : SPARE_TRIALS)) {
      if (!this.fitting().length) await survey.explore(this.roomBytes);
      const candidate = this.next();
      if (!candidate) break;
      await this.confirm(candidate, Math.max(planned, this.tried.size + 1));
    }
    const best = bestOf(this.fitting(), request.goal);
    if (!best) throw this.failure();
    const losers = this.fitting().filter((trial) => trial !== best);
    const others = losers
      .sort((a, b) => speedOf(b, request.goal) - speedOf(a, request.goal))
      .map((trial) => ({ ...choiceOf(trial), reason: whyItLoses(trial, best, request.goal) }));
    const misfits = this.trials
      .filter(({ report }) => !report.memory.fits)
      .map((trial) => ({ ...choiceOf(trial), reason: `it does not fit: ${this.describeNeed(trial)}` }));
    return {
      version: 1,
      goal: request.goal,
      best: choiceOf(best),
      others: [...others, ...this.forecastOthers(best, LEAST_OTHERS - others.length)],
      misfits,
      notes: this.notesOn(best),
    };
  }

  private fitting(): Trial[] {
    return this.trials.filter(({ report }) => report.memory.fits);
  }

  /** A candidate that fits only when it is sliced heavily can be far slower than its forecast. */
  private isSettled(): boolean {
    const { goal, trials } = this.request;
    const best = bestOf(this.fitting(), goal);
    if (!best || trials !== undefined) return best !== undefined;
    const [next] = this.runnersUp();
    return (
      !next ||
      speedOf(best, goal) >= DISAPPOINTING * Math.min(speedOf(best.candidate, goal), speedOf(next, goal))
    );
  }

  private untried(roomBytes: number): Candidate[] {
    return this.survey.candidates(roomBytes).filter((each) => !this.tried.has(identityOf(each)));
  }

  /** The best that fits of each outline that has not been compiled, the fastest first. */
  private runnersUp(): Candidate[] {
    const { goal } = this.request;
    const seen = new Set(this.fitting().map(({ candidate }) => outlineOf(candidate)));
    return this.untried(this.roomBytes)
      .filter((each) => fullest(each) <= this.roomBytes)
      .sort((a, b) => speedOf(b, goal) - speedOf(a, goal))
      .filter((each) => seen.size < seen.add(outlineOf(each)).size);
  }

  private next(): Candidate | undefined {
    const { request, roomBytes } = this;
    const fitting = this.fitting().map(({ candidate }) => candidate);
    if (!fitting.length) {
      const leader = leaderOf(this.untried(roomBytes), request, roomBytes);
      // One compile shows what fills the tiles. More would not change a verdict that is this clear.
      return leader && this.trials.length && fullest(leader) > 1.5 * this.tileBytes ? undefined : leader;
    }
    const boldRoom = (1 + BOLDNESS) * roomBytes;
    const bold = fitting.length === this.trials.length && leaderOf(this.untried(boldRoom), request, boldRoom);
    const beats = (candidate: Candidate): boolean =>
      fullest(candidate) > roomBytes &&
      fullest(candidate) <= boldRoom &&
      bestOf([...fitting, candidate], request.goal) === candidate;
    return bold && beats(bold) ? bold : this.runnersUp()[0];
  }

  private async confirm(candidate: Candidate, total: number): Promise<void> {
    const progress = { phase: "compiling the leading candidates", done: this.tried.size, total };
    this.tried.add(identityOf(candidate));
    const [options, { graph, microBatch }] = [optionsOf(candidate), candidate.variant];
    const onProgress = (): void => this.task.onProgress?.(progress);
    let report: Report;
    try {
      report = await this.request.confirm(graph, options, { ...this.task, onProgress });
    } catch (error) {
      if (!(error instanceof TilewrightError) || error.code === "cancelled") throw error;
      this.refusal ??= error;
      return;
    }
    const { samplesPerSecond, seconds } = report;
    this.trials.push({
      candidate,
      report,
      options,
      samplesPerSecond,
      seconds,
      microBatch,
      overheads: overheadsOf(report),
    });
    for (const [ipu, bytes] of this.fitting().length ? [] : candidate.bytes.entries()) {
      const overflow = (report.ipus[ipu].memory.maxTileBytes - this.tileBytes) / this.tileBytes;
      const correction = this.tileBytes * Math.min(CORRECTION.most, Math.max(CORRECTION.least, overflow));
      if (overflow > 0) this.roomBytes = Math.min(this.roomBytes, bytes - correction);
    }
  }

  /** Their forecasts are scaled as the best's had to be. */
  private forecastOthers(best: Trial, count: number): PlanChoice[] {
    const scale = best.seconds / best.candidate.seconds;
    const explained = (each: Candidate): Explained => ({ ...each, microBatch: each.variant.microBatch });
    return this.runnersUp()
      .filter((each) => bestOf([best.candidate, each], this.request.goal) !== each)
      .slice(0, Math.max(0, count))
      .map((each) => ({
        options: optionsOf(each),
        dims: each.variant.dims,
        samplesPerSecond: each.samplesPerSecond / scale,
        seconds: each.seconds * scale,
        maxTileBytes: Math.round(fullest(each)),
        confirmed: false,
        reason: whyItLoses(explained(each), explained(best.candidate), this.request.goal),
      }));
  }

  private notesOn({ candidate, report, options }: Trial): string[] {
    const { request, survey } = this;
    const { maxIpus, given, goal } = request;
    const notes = [describeEmptyIpus(report) ?? []].flat();
    if (given.ipus) {
      const variant = { ...candidate.variant, options: { ...candidate.variant.options, ipus: undefined } };
      const smaller = candidatesOf(
        variant,
        { ...request, maxIpus: ipusUsedBy(options) },
        survey.samplesPerUpdate,
        this.roomBytes,
      )
        .filter((each) => fullest(each) <= this.roomBytes && ipusUsedBy(each.options) < ipusUsedBy(options))
        .filter((each) => speedOf(each, goal) >= (1 - TOLERANCE) * speedOf(candidate, goal))
        .map((each) => ipusUsedBy(each.options));
      if (smaller.length)
        notes.push(
          `"ipus" was given as ${given.ipus}, but by the forecast ${Math.min(...smaller)} in all would do as well; leave it out, and the plan chooses`,
        );
    }
    const used = ipusUsedBy(options);
    if (used === maxIpus) return notes;
    const limits = [
      ...(["ipus", "replicationFactor", "tensorParallel"] as const)
        .filter((name) => given[name])
        .map((name) => `"${name}" as given`),
      ...(survey.samplesPerUpdate
        ? [`${showCount(survey.samplesPerUpdate)} samples in a weight update`]
        : []),
    ];
    const within = limits.length ? `with ${limits.join(" and ")}, ` : "";
    return [
      ...notes,
      `it uses ${used} of the ${maxIpus} IPUs: ${within}no choice on more was found to be ${100 * TOLERANCE}% faster`,
    ];
  }

  private describeNeed({ report: { memory } }: Trial): string {
    return `a tile of IPU ${memory.fullestTile.ipu} needs ${showBytes(memory.maxTileBytes)} of ${showBytes(this.tileBytes)}`;
  }

  private failure(): TilewrightError {
    const { maxIpus, given, vary } = this.request;
    const [nearest] = this.trials.toSorted(
      (a, b) => a.report.memory.maxTileBytes - b.report.memory.maxTileBytes,
    );
    if (!nearest)
      return (
        this.refusal ??
        badInput(
          `the options that were given leave no way to run on ${maxIpus} IPUs; leave out "ipus", "replicationFactor" or "tensorParallel"`,
        )
      );
    const ways = [
      "a larger machine (--target, --max-ipus)",
      ...(vary.length ? [] : ["a smaller micro batch (--vary batch)"]),
      ...(given.half ? [] : ["f16 (--half)"]),
      ...(nearest.candidate.variant.graph.training || given.weightStorage === "int4"
        ? []
        : ["quantised weights (--weight-storage)"]),
    ];
    return new TilewrightError(
      "out-of-memory",
      `nothing that was tried fits ${maxIpus > 1 ? `${maxIpus} IPUs` : "one IPU"}. At best ${this.describeNeed(nearest)}, with ${JSON.stringify(nearest.options)}\n  try ${ways.join(", or ")}`,
      { report: nearest.report },
    );
  }
}

function choiceOf({ options, candidate, samplesPerSecond, seconds, report }: Trial): PlanChoice {
  const { maxTileBytes } = report.memory;
  return { options, dims: candidate.variant.dims, samplesPerSecond, seconds, maxTileBytes, confirmed: true };
}

export async function planMachine(request: Request, task: TaskOptions): Promise<MachinePlan> {
  return new Planner(request, await Survey.open(request, { ...task, memo: new Memo() }), task).run();
}
