// Follows the control flow of a run: which steps it reaches, how often, and what reports number them.

import { sum } from "../../ir/base/shape.js";
import type { BranchCount } from "../../ir/program/device.js";
import type { OpId, Schedule, Sequence, Step } from "../../ir/program/program.js";
import { childrenOf, mapChildren } from "../../ir/program/walk.js";
import { type StepCost, stepCosts } from "./step-cost.js";

const chargedCalls = new WeakMap<Step, Sequence>();

function chargedTo(ops: Readonly<Record<OpId, OpId>>, sequence: Sequence): Sequence {
  return sequence.map((step) => {
    if (step.kind === "call") {
      const inner = Object.entries(step.chargedTo ?? {}).map(([own, op]) => [own, ops[op] ?? op]);
      return { ...step, chargedTo: step.chargedTo ? Object.fromEntries(inner) : ops };
    }
    return mapChildren<Step>("op" in step ? { ...step, op: ops[step.op] ?? step.op } : step, (inner) =>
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

/** How often the sequences in control steps run: as counted, or else the first entry point, one trip and the slower branch. */
export class Flow {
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
    const slower = (): number => Number(this.cyclesOf(step.ifTrue) >= this.cyclesOf(step.ifFalse));
    const share = counted?.tests ? counted.taken / counted.tests : slower();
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
