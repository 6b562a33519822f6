// Ways to go over the ops of a mapped graph.

import { sum } from "../../ir/base/shape.js";
import { analyseLiveness, type Liveness, type Touches, touchesFrom } from "../../ir/program/liveness.js";
import type { Port, Step, Stream, VariableId } from "../../ir/program/program.js";
import {
  type Accesses,
  accessesOf,
  allSteps,
  deepAccessesOf,
  elementsCopied,
  mapChildren,
  mapEntries,
} from "../../ir/program/walk.js";
import type { MappedGraph, MappedOp } from "./graph.js";

/** The variables that an op itself touches, leaving out the ops inside it. */
export function accessesOfOp(op: MappedOp, { ports }: Pick<MappedGraph, "ports">): Accesses {
  switch (op.kind) {
    case "compute": {
      const { edges } = op.kernel.type;
      return {
        reads: op.variables.filter((_, edge) => edges[edge].access !== "out"),
        writes: op.variables.filter((_, edge) => edges[edge].access !== "in"),
      };
    }
    case "relayout":
      return { reads: op.copies.map(({ from }) => from), writes: [op.to] };
    case "exchange":
      return { reads: [op.from], writes: [op.to] };
    default:
      // The other kinds are steps already, and of a port they need only its direction.
      return accessesOf(op as Step, { ports: ports as readonly Port[] });
  }
}

export function usedVariables(graph: MappedGraph): Set<VariableId> {
  const used = new Set<VariableId>();
  for (const op of allSteps<MappedOp>(graph))
    for (const id of Object.values(accessesOfOp(op, graph)).flat()) used.add(id);
  return used;
}

export function deepAccessesOfOp(op: MappedOp, graph: Pick<MappedGraph, "ports" | "functions">): Accesses {
  return deepAccessesOf(op, graph, (each) => accessesOfOp(each, graph));
}

export function touchesOfOp(op: MappedOp, graph: Pick<MappedGraph, "ports" | "variables">): Touches {
  const written = (id: VariableId): number => {
    if (op.kind === "relayout") return sum(op.copies.map(({ plan }) => plan.elements));
    if (op.kind === "exchange") return elementsCopied(op.boxes);
    if (op.kind !== "compute") return Infinity;
    const { blockSize, parts, tiles } = graph.variables[id];
    return (op.kernel.tiles.length * blockSize * parts) / tiles.length;
  };
  return touchesFrom(accessesOfOp(op, graph), written, graph.variables);
}

export function livenessOf(graph: MappedGraph): Liveness<MappedOp> {
  return analyseLiveness<MappedOp>(graph, (op) => touchesOfOp(op, graph));
}

/** The same op over other variables. A called function is left as it is. */
export function renameVariables(op: MappedOp, rename: (id: VariableId) => VariableId): MappedOp {
  const holder = <T extends Pick<Stream, "variable">>(old: T): T => ({
    ...old,
    variable: rename(old.variable),
  });
  switch (op.kind) {
    case "compute":
      return { ...op, variables: op.variables.map(rename) };
    case "relayout":
      return {
        ...op,
        to: rename(op.to),
        copies: op.copies.map(({ from, plan }) => ({ from: rename(from), plan })),
      };
    case "exchange":
    case "link":
      return { ...op, from: rename(op.from), to: rename(op.to) };
    case "stream":
      return holder(op);
    case "callback":
      return { ...op, args: op.args.map(holder), results: op.results.map(holder) };
    case "remote":
      return op.row === undefined ? holder(op) : { ...holder(op), row: rename(op.row) };
    case "repeat":
    case "while":
    case "if":
    case "call":
      return mapChildren<MappedOp>("flag" in op ? { ...op, flag: rename(op.flag) } : op, (inner) =>
        inner.map((child) => renameVariables(child, rename)),
      );
  }
}

/** The same graph with each entry point and function changed. */
export function mapSequences(
  graph: MappedGraph,
  change: (sequence: readonly MappedOp[]) => readonly MappedOp[],
): MappedGraph {
  return {
    ...graph,
    functions: graph.functions.map((sequence) => change(sequence)),
    entries: mapEntries(graph.entries, change),
  };
}
