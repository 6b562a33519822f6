// Lets small inputs, and small outputs, travel together. Poplar merges stream copies that follow one another
// directly, so that they pay the host's latency once. Inputs move up to an earlier one, and outputs down to a later:
//
//   in x; work; in label; work; out loss; work; out y    becomes    in x, label; work; out loss, y

import type { Schedule, Sequence, Step } from "../../ir/program/program.js";
import { deepAccesses, mapChildren, type StreamStep } from "../../ir/program/walk.js";
import { bytesOnFullestTile, sharesSync } from "../cost/resident.js";

/** A stream that moves keeps its variable live for longer, so it may have only this much on any tile. */
const MOST_MOVED_BYTES = 1024;

export function withMergedStreams(schedule: Schedule): Schedule {
  const { ports, variables } = schedule;
  const directionOf = (step: Step): string | undefined =>
    step.kind === "stream" ? ports[step.port].direction : undefined;

  /** Each stream of this direction joins the nearest one before it, unless a step in between uses its variable. */
  const grouped = (steps: Sequence, direction: string): Step[][] => {
    const groups: Step[][] = [];
    for (const step of steps) {
      const at = step.kind === "stream" && directionOf(step) === direction ? partnerOf(step, groups) : -1;
      if (at < 0) groups.push([step]);
      else groups[at].push(step);
    }
    return groups;
  };

  const partnerOf = (stream: StreamStep, groups: readonly Step[][]): number => {
    const at = groups.findLastIndex(([first]) => sharesSync(stream, first, ports));
    const isSmall = bytesOnFullestTile(variables[stream.variable]) <= MOST_MOVED_BYTES;
    if (at < 0 || !(isSmall || at === groups.length - 1)) return -1;
    const isInTheWay = (step: Step): boolean => {
      const { reads, writes } = deepAccesses(step, schedule);
      return (
        writes.includes(stream.variable) || (directionOf(stream) === "in" && reads.includes(stream.variable))
      );
    };
    return groups.slice(at).some((group) => group.some(isInTheWay)) ? -1 : at;
  };

  const joined = (group: readonly Step[]): Step[] =>
    group.map((step, i) => (i ? { ...step, merged: true } : step));

  const rewrite = (steps: Sequence): Step[] => {
    const inner = steps.map((step) => mapChildren(step, rewrite));
    const withInputs = grouped(inner, "in").flatMap(joined);
    return grouped(withInputs.reverse(), "out")
      .reverse()
      .flatMap((group) => joined(group.reverse()));
  };

  /** Weights travel once, so those that follow one another anyway are enough. */
  const adjacent = (steps: Sequence): Step[] =>
    steps.map((step, i) => (sharesSync(step, steps[i - 1], ports) ? { ...step, merged: true } : step));

  const { load, configure, run, read } = schedule.entries;
  const entries = { load: adjacent(load), configure, run: rewrite(run), read: adjacent(read) };
  return { ...schedule, entries, functions: schedule.functions.map(rewrite) };
}
