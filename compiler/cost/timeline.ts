// Plays the "run" entry point against clocks: one for each tile group, and one for each connection
// to the host and to streaming memory. A step waits for the clocks that it involves and advances only
// those, so pipelines and overlapped transfers need no formula of their own.
import { range, sum } from "../../ir/base/shape.js";
import type { BranchCount } from "../../ir/program/device.js";
import type {
  Control,
  GroupId,
  OpId,
  Schedule,
  Sequence,
  Step,
  TileGroup,
} from "../../ir/program/program.js";
import { childrenOf, ipuCount, mapChildren } from "../../ir/program/walk.js";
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

const chargedCalls = new WeakMap<Step, Sequence>();

function chargedTo(ops: Readonly<Record<OpId, OpId>>, sequence: Sequence): Sequence {
  return sequence.map((step) => {
    if (step.kind === "call") {
      const inner = Object.entries(step.chargedTo ?? {}).map(([own, op]) => [own, ops[op]]);
      return { ...step, chargedTo: step.chargedTo ? Object.fromEntries(inner) : ops };
    }
    return mapChildren<Step>("op" in step ? { ...step, op: ops[step.op] } : step, (inner) =>
      chargedTo(ops, inner),
    );
  });
}

/** The steps of a call. Those of a shared function are copies of its own, charged to the ops of the layer that calls it. */
function calledBy(call: Extract<Step, { kind: "call" }>, { functions }: Schedule): Sequence {
  if (call.chargedTo === undefined) return functions[call.callee];
  const steps = chargedCalls.get(call) ?? chargedTo(call.chargedTo, functions[call.callee]);
  chargedCalls.set(call, steps);
  return steps;
}

/** The counts of a run that takes one of a program's entry points: each is an `if` at the top of "run". */
export function entryBranches({ graph, entries }: Schedule, index: number): BranchCount[] | undefined {
  if (!graph.entryPoints) return undefined;
  const branches: BranchCount[] = [];
  for (const [i, { id }] of entries.run.filter((step) => step.kind === "if").entries())
    branches[id] = { tests: 1, taken: Number(i === index) };
  return branches;
}

/** How often the sequences in control steps run: as counted, or else the first entry point, one trip and the dearer branch. */
class Flow {
  private readonly costOf: (step: Step) => StepCost;
  private readonly serial = new Map<Sequence, number>();

  constructor(
    private readonly program: Schedule,
    private readonly branches: readonly BranchCount[] | undefined,
  ) {
    this.costOf = stepCosts(program);
    this.branches ??= entryBranches(program, 0);
  }

  /** The sequences inside a step, each with its mean number of runs for one run of the step. */
  bodiesOf(step: Step): [Sequence, number][] {
    if (step.kind === "call") return [[calledBy(step, this.program), 1]];
    if (step.kind === "repeat") return [[step.body, step.count]];
    if (step.kind !== "while" && step.kind !== "if") return [];
    const counted = this.branches?.[step.id];
    if (step.kind === "while")
      return [[step.body, counted?.tests ? counted.taken / Math.max(1, counted.tests - counted.taken) : 1]];
    const dearer = (): number => Number(this.cyclesOf(step.ifTrue) >= this.cyclesOf(step.ifFalse));
    const share = counted?.tests ? counted.taken / counted.tests : dearer();
    return [
      [step.ifTrue, share],
      [step.ifFalse, 1 - share],
    ];
  }

  private cyclesOf(sequence: Sequence): number {
    const own = (step: Step): number =>
      this.costOf(step).sync +
      this.costOf(step).work +
      sum(this.bodiesOf(step).map(([body, runs]) => runs * this.cyclesOf(body)));
    const cycles = this.serial.get(sequence) ?? sum(sequence.map(own));
    this.serial.set(sequence, cycles);
    return cycles;
  }
}

/** How often one run pays the cost of each step that it reaches. */
export function stepCounts(program: Schedule, branches?: readonly BranchCount[]): Map<Step, number> {
  const flow = new Flow(program, branches);
  const counts = new Map<Step, number>();
  const visit = (sequence: Sequence, runs: number): void => {
    for (const step of sequence) {
      const bodies = flow.bodiesOf(step);
      const tests = step.kind === "while" ? 1 + bodies[0][1] : 1;
      counts.set(step, (counts.get(step) ?? 0) + runs * tests);
      for (const [body, times] of bodies) visit(body, runs * times);
    }
  };
  visit(program.entries.run, 1);
  return counts;
}

/** A step that takes time itself, as a loop or a call does not. */
export type ChargedStep = Extract<Step, { op: OpId }>;

export interface NumberedSteps {
  /** The steps of a run. A step's index here is its number in every report and message. */
  readonly steps: readonly ChargedStep[];
  /** The number of the step at each position of `liveness(program).steps`, or -1. */
  readonly order: Int32Array;
}

export function numberedSteps(program: Schedule): NumberedSteps {
  const writtenOut = (sequence: Sequence): Step[] =>
    sequence.flatMap((step) => [
      step,
      ...writtenOut(step.kind === "call" ? calledBy(step, program) : childrenOf(step).flat()),
    ]);
  const steps = [...new Set(writtenOut(program.entries.run))].filter((step) => "op" in step);
  const numbers = new Map<Step, number>(steps.map((step, number) => [step, number]));
  const positions = writtenOut(Object.values(program.entries).flat());
  return { steps, order: Int32Array.from(positions, (step) => numbers.get(step) ?? -1) };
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
