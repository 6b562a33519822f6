// Removes copies as a register allocator does: two temporaries of one form become one if, whenever both are live,
// one is an unchanged copy of the other. So a shared layer writes its result where the next call reads it.
import { range } from "../../ir/base/shape.js";
import type { Interval } from "../../ir/program/liveness.js";
import type { VariableId } from "../../ir/program/program.js";
import { mapChildren } from "../../ir/program/walk.js";
import type { MappedGraph, MappedOp, MappedSequence } from "../mapped/graph.js";
import { hashOf } from "../mapped/memo.js";
import { accessesOfOp, livenessOf, mapSequences, renameVariables } from "../mapped/walk.js";

/** `copies` are ops of the graph that copy one whole variable to another, block for block. */
export function coalesceCopies(graph: MappedGraph, copies: ReadonlySet<MappedOp>): MappedGraph {
  const { intervals, alwaysLive, steps } = livenessOf(graph);
  const lives = [...intervals];
  const parents = range(graph.variables.length);
  const find = (id: VariableId): VariableId => {
    while (parents[id] !== id) id = parents[id] = parents[parents[id]];
    return id;
  };
  const endsOf = (copy: MappedOp): VariableId[] => Object.values(accessesOfOp(copy, graph)).flat().map(find);
  const formOf = (id: VariableId): number =>
    hashOf([graph.variables[id].tiles, graph.variables[id].interleaved]);

  const writtenAt = graph.variables.map((): number[] => []);
  for (const [at, step] of steps.entries())
    for (const id of accessesOfOp(step, graph).writes) writtenAt[id].push(at);

  /** Undefined if the two ever hold different values at once. */
  const joined = (a: VariableId, b: VariableId): Interval[] | undefined => {
    const all = [...lives[a], ...lives[b]].sort((x, y) => x.start - y.start || x.end - y.end);
    const result: Interval[] = [];
    for (const { start, end } of all) {
      const last = result.at(-1);
      if (!last || last.end < start) {
        result.push({ start, end });
        continue;
      }
      const isCopy = copies.has(steps[start]) && endsOf(steps[start]).every((id) => id === a || id === b);
      const changes = (at: number): boolean => start < at && at <= Math.min(last.end, end);
      if (!isCopy || writtenAt[a].some(changes) || writtenAt[b].some(changes)) return undefined;
      result[result.length - 1] = { start: last.start, end: Math.max(last.end, end) };
    }
    return result;
  };
  for (const copy of copies) {
    const [from, to] = endsOf(copy);
    const life =
      from !== to && !alwaysLive[from] && !alwaysLive[to] && formOf(from) === formOf(to) && joined(from, to);
    if (!life) continue;
    parents[to] = from;
    lives[from] = life;
    writtenAt[from].push(...writtenAt[to]);
  }
  const isIdle = (op: MappedOp): boolean => copies.has(op) && new Set(endsOf(op)).size === 1;
  const withoutIdle = (sequence: MappedSequence): MappedOp[] =>
    sequence.filter((op) => !isIdle(op)).map((op) => mapChildren(op, withoutIdle));
  return mapSequences(graph, (sequence) => withoutIdle(sequence).map((op) => renameVariables(op, find)));
}
