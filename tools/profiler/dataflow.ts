// Which op reads what which other op wrote, from the steps of a run in order.
import type { NumberedSteps } from "../../compiler/cost/flow.js";
import { liveness } from "../../ir/program/liveness.js";
import type { OpId, Program, VariableId } from "../../ir/program/program.js";
import { accessesOf } from "../../ir/program/walk.js";

/** The ops whose results a variable holds, until the position at which that value dies. */
interface Contents {
  readonly makers: Set<OpId>;
  readonly end: number;
}

/**
 * Each pair once, in the order in which the run first needs it. The exchanges of an op that also computes only
 * fetch its operands, so they pass their sources on. A relayout then lies between its producer and its consumer.
 */
export function dataflowOf(program: Program, { steps, order }: NumberedSteps): [from: OpId, to: OpId][] {
  const { intervals } = liveness(program);
  const working = new Set(steps.filter(({ kind }) => kind !== "exchange").map(({ op }) => op));
  const contents = new Map<VariableId, Contents>();
  const edges = new Map<string, [OpId, OpId]>();
  for (const [at, number] of order.entries()) {
    if (number < 0) continue;
    const step = steps[number];
    const held = (id: VariableId): Contents => {
      const known = contents.get(id);
      if (known && known.end >= at) return known;
      const fresh = { makers: new Set<OpId>(), end: intervals[id].find(({ end }) => end >= at)?.end ?? at };
      contents.set(id, fresh);
      return fresh;
    };
    if (step.kind === "exchange" && working.has(step.op)) {
      for (const { from, to } of step.transfers) for (const op of held(from).makers) held(to).makers.add(op);
      continue;
    }
    const { reads, writes } = accessesOf(step, program);
    for (const id of reads)
      for (const op of held(id).makers) if (op !== step.op) edges.set(`${op} ${step.op}`, [op, step.op]);
    for (const id of writes) {
      if (reads.includes(id)) held(id).makers.clear();
      held(id).makers.add(step.op);
    }
  }
  return [...edges.values()];
}
