// Plays the "run" entry point against clocks: one for each tile group, and one for each connection
// to the host and to streaming memory. A step waits for the clocks that it involves and advances only
// those, so pipelines and overlapped transfers need no formula of their own.

import { range, sum } from "../../ir/base/shape.js";
import type { BranchCount } from "../../ir/program/device.js";
import type { Control, GroupId, Schedule, Sequence, Step, TileGroup } from "../../ir/program/program.js";
import { ipuCount } from "../../ir/program/walk.js";
import { Flow } from "./flow.js";
import { ACTIVITIES, type StepCost, stepCosts } from "./step-cost.js";

const PARTS = [...ACTIVITIES, "sync"] as const;
export type Parts = Record<(typeof PARTS)[number], number>;

/** A loop is played until its trips take equal times, or for this many. The rest follow in closed form. */
const MOST_TRIPS_PLAYED = 64;

/** A clock's time is the sum of its parts along the path that led to it. */
type Clock = readonly number[];

/** One run of a step, or the trips of a loop that were not played. */
export interface Span {
  readonly step: Step;
  readonly groups: readonly GroupId[];
  /** In cycles. The step's sync comes first. */
  readonly start: number;
  readonly end: number;
  /** Set when the span stands for this many further trips of the loop `step`. */
  readonly trips?: number;
}

/** `from + share × (to − from)`, clock by clock. */
function blend(from: readonly Clock[], to: readonly Clock[], share: number): Clock[] {
  return from.map((clock, i) => clock.map((part, p) => part + share * (to[i][p] - part)));
}

function latest(clocks: readonly Clock[]): Clock {
  return clocks.reduce((a, b) => (sum(b) > sum(a) ? b : a));
}

class Player {
  clocks: Clock[];
  private readonly flow: Flow;
  private readonly costOf: (step: Step) => StepCost;

  constructor(
    private readonly program: Schedule,
    branches: readonly BranchCount[] | undefined,
    private spans?: Span[],
  ) {
    this.flow = new Flow(program, branches);
    this.costOf = stepCosts(program);
    this.clocks = range(program.groups.length + 2 * ipuCount(program)).map(() => PARTS.map(() => 0));
  }

  play(sequence: Sequence): void {
    for (const step of sequence) {
      if (step.kind !== "repeat" && step.kind !== "call") this.advance(step);
      const bodies = this.flow.bodiesOf(step);
      if (step.kind === "if") this.branch(bodies);
      else if (step.kind === "call") this.play(bodies[0][0]);
      else if (step.kind === "repeat" || step.kind === "while") this.loop(step, ...bodies[0]);
    }
  }

  /**
   * The latest of some clocks. Compute tiles that wait for IO tiles keep their own path, and the wait
   * counts as host I/O. The IO tiles' path would leave out all the work that their transfers overlap.
   */
  meeting(involved: readonly number[]): Clock {
    const inRole = (role: TileGroup["role"]): Clock[] =>
      involved.filter((i) => this.program.groups[i]?.role === role).map((i) => this.clocks[i]);
    const last = latest(involved.map((i) => this.clocks[i]));
    const computing = inRole("compute");
    if (!computing.length || !inRole("io").includes(last)) return last;
    const own = latest(computing);
    return own.map((part, p) => (PARTS[p] === "hostIo" ? part + sum(last) - sum(own) : part));
  }

  private advance(step: Step): void {
    const { groups, sync, work, activity } = this.costOf(step);
    const involved = [...groups];
    if (activity === "hostIo" || activity === "remote") {
      const connection = Math.floor(this.program.groups[groups[0]].ipu / this.program.target.ipusPerHostLink);
      involved.push(this.program.groups.length + 2 * connection + Number(activity === "remote"));
    }
    const before = this.meeting(involved);
    const after = before.map(
      (part, p) => part + (PARTS[p] === activity ? work : PARTS[p] === "sync" ? sync : 0),
    );
    for (const i of involved) this.clocks[i] = after;
    this.spans?.push({ step, groups, start: sum(before), end: sum(after) });
  }

  /** Time advances by the mean of the branches. */
  private branch([[ifTrue, share], [ifFalse]]: [Sequence, number][]): void {
    if (share === 0 || share === 1) {
      this.play(share ? ifTrue : ifFalse);
      return;
    }
    const [whenFalse, whenTrue] = [ifFalse, ifTrue].map((body) => this.aside(() => this.play(body)));
    this.clocks = blend(whenFalse, whenTrue, share);
  }

  /** The clocks after something that leaves no trace. */
  private aside(play: () => void): Clock[] {
    const { clocks, spans } = this;
    [this.clocks, this.spans] = [[...clocks], undefined];
    play();
    const after = this.clocks;
    [this.clocks, this.spans] = [clocks, spans];
    return after;
  }

  private loop(step: Control, body: Sequence, trips: number): void {
    const trip = (): void => {
      this.play(body);
      if (step.kind === "while") this.advance(step);
    };
    const { groups } = this.costOf(step);
    const history = [[...this.clocks]];
    // A delay takes a trip to pass from each group to the next, so that many trips must agree.
    const settled = (): boolean =>
      history.length > groups.length + 1 &&
      range(groups.length, history.length - groups.length).every((at) =>
        blend(history[at - 2], history[at - 1], 2).every((clock, i) =>
          clock.every((part, p) => Math.abs(part - history[at][i][p]) < 1e-3),
        ),
      );
    const played = (): number => history.length - 1;
    while (played() + 1 <= trips && played() < MOST_TRIPS_PLAYED && !settled()) {
      trip();
      history.push([...this.clocks]);
    }
    const left = trips - played();
    if (!left || !groups.length) return;
    const before = this.clocks;
    const window = settled() ? 1 : MOST_TRIPS_PLAYED / 2;
    this.clocks =
      left < 1
        ? blend(before, this.aside(trip), left)
        : blend(history[played() - window], before, 1 + left / window);
    for (const group of groups)
      this.spans?.push({
        step,
        groups: [group],
        start: sum(before[group]),
        end: sum(this.clocks[group]),
        trips: left,
      });
  }
}

/** The cycles of one run, along its critical path. */
export function criticalPath(program: Schedule, branches?: readonly BranchCount[]): Parts {
  const player = new Player(program, branches);
  player.play(program.entries.run);
  const clock = player.meeting(range(player.clocks.length));
  return Object.fromEntries(PARTS.map((part, p) => [part, Math.round(clock[p])])) as Parts;
}

/** When each step of one run starts and ends. An `if` that went both ways shows only its test. */
export function timeline(program: Schedule, branches?: readonly BranchCount[]): Span[] {
  const spans: Span[] = [];
  new Player(program, branches, spans).play(program.entries.run);
  return spans;
}
