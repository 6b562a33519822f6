// The lives that decide which variables may share addresses. A pipeline calls each stage again and again as it
// fills and drains, so every temporary of a stage has a dozen lives. A call in which no more is live than in the
// fullest call of its function shows no new conflict, and the lives that lie wholly inside it are left out.
import { addToGroup } from "../../ir/base/grouped.js";
import { sum } from "../../ir/base/shape.js";
import { type Interval, liveness, oncePerSchedule } from "../../ir/program/liveness.js";
import { atPeaks, type Lives } from "../../ir/program/packing.js";
import type { Schedule, Sequence, Step, VariableId } from "../../ir/program/program.js";
import { sequencesRunBy } from "../../ir/program/walk.js";

interface Call extends Interval {
  readonly callee: number;
  /** The lives that meet it, cut to it and counted from its start. */
  readonly lives: Map<VariableId, Interval[]>;
  /** The tile groups that have lives wholly inside it. */
  readonly groups: Set<number>;
}

/** In order, and none inside another. Layers that share a function each have other values live around it, and are left alone. */
function callsIn(steps: readonly Step[], schedule: Schedule): Call[] {
  const lengths = new Map<Sequence, number>();
  const lengthOf = (sequence: Sequence): number => {
    if (!lengths.has(sequence))
      lengths.set(
        sequence,
        sum(sequence.map((step) => 1 + sum(sequencesRunBy(step, schedule).map(lengthOf)))),
      );
    return lengths.get(sequence) as number;
  };
  const calls: Call[] = [];
  for (let start = 0; start < steps.length; start++) {
    const step = steps[start];
    if (step.kind !== "call" || step.chargedTo) continue;
    const end = start + lengthOf(schedule.functions[step.callee]);
    calls.push({ start, end, callee: step.callee, lives: new Map(), groups: new Set() });
    start = end;
  }
  return calls;
}

function holds(outer: Interval, inner: Interval): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

/** For each variable, some of its intervals. Two variables that are ever live together are so in these. */
const conflictingLives = oncePerSchedule((schedule): readonly (readonly Interval[])[] => {
  const { intervals, steps, alwaysLive } = liveness(schedule);
  const calls = callsIn(steps, schedule);
  const around = new Map<Interval, Call>();
  if (!calls.length) return intervals;
  for (const [id, life] of intervals.entries()) {
    let first = 0;
    for (const interval of alwaysLive[id] ? [] : life) {
      while (calls[first]?.end < interval.start) first++;
      for (let at = first; calls[at]?.start <= interval.end; at++) {
        const { start, end, lives, groups } = calls[at];
        const cut = {
          start: Math.max(interval.start, start) - start,
          end: Math.min(interval.end, end) - start,
        };
        addToGroup(lives, id, cut);
        if (!holds(calls[at], interval)) continue;
        around.set(interval, calls[at]);
        groups.add(schedule.variables[id].group);
      }
    }
  }
  const ownLives = ({ lives, groups }: Call): [VariableId, Interval[]][] =>
    [...lives].filter(([id]) => groups.has(schedule.variables[id].group));
  const fullest = new Map<number, { call: Call; size: number }>();
  for (const call of calls) {
    const size = sum(ownLives(call).flatMap(([, cuts]) => cuts.map(({ start, end }) => end - start + 1)));
    if (size > (fullest.get(call.callee)?.size ?? -1)) fullest.set(call.callee, { call, size });
  }
  const repeats = new Set<Call | undefined>(
    calls.filter((call) => {
      const model = fullest.get(call.callee)?.call as Call;
      const isCovered = ([id, cuts]: [VariableId, Interval[]]): boolean =>
        cuts.every((cut) => model.lives.get(id)?.some((other) => holds(other, cut)));
      return call !== model && ownLives(call).every(isCovered);
    }),
  );
  return intervals.map((life) => life.filter((interval) => !repeats.has(around.get(interval))));
});

/** By variable, the lives of `ids` on the shortest clock that shows all their conflicts. The others have none. */
export function livesAmong(ids: readonly VariableId[], schedule: Schedule): Lives {
  const all = conflictingLives(schedule);
  const own = atPeaks({
    intervals: ids.map((id) => all[id]),
    duration: liveness(schedule).steps.length || 1,
  });
  const intervals = new Array<readonly Interval[]>(all.length).fill([]);
  for (const [i, id] of ids.entries()) intervals[id] = own.intervals[i];
  return { intervals, duration: own.duration };
}
