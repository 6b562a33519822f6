// Checks what later stages take for granted of a mapped graph. A failure is a bug in the compiler.

import { perWord } from "../../ir/base/dtype.js";
import { allSteps } from "../../ir/program/walk.js";
import { movesWholeWords } from "../layout/boxes.js";
import type { MappedGraph, MappedOp } from "./graph.js";
import { accessesOfOp } from "./walk.js";

function faultOf(op: MappedOp, graph: MappedGraph, written: ReadonlySet<number>): string | undefined {
  const { variables } = graph;
  const { reads, writes } = accessesOfOp(op, graph);
  const unknown = [...reads, ...writes].find((id) => !variables[id]);
  if (unknown !== undefined) return `there is no variable v${unknown}`;
  const unwritten = reads.find((id) => !written.has(id));
  if (unwritten !== undefined) return `it reads v${unwritten}, which nothing writes`;
  if (op.kind === "call" && !graph.functions[op.callee]) return `there is no function ${op.callee}`;
  if (op.kind === "compute") {
    const { tiles, blocks, type } = op.kernel;
    const wrong = op.variables.findIndex(
      (id, edge) =>
        variables[id].dtype !== type.edges[edge].dtype ||
        blocks[edge].some((block, i) => variables[id].tiles[block] !== tiles[i]),
    );
    if (wrong >= 0)
      return `v${op.variables[wrong]} has another type than its edge, or is not on the vertex's tile`;
  }
  if (op.kind !== "relayout") return undefined;
  const { dtype, group } = variables[op.to];
  const stray = op.copies.find(
    ({ from }) =>
      variables[from].dtype !== dtype || variables[from].group !== group || variables[from].partOf,
  );
  if (stray) return `v${stray.from} has copies, or another type or IPU than v${op.to}`;
  return op.copies.every(({ plan }) => movesWholeWords(plan, perWord(dtype)))
    ? undefined
    : "it moves parts of words";
}

export function verifyMappedGraph(graph: MappedGraph): void {
  const ops = allSteps<MappedOp>(graph);
  const written = new Set(ops.flatMap((op) => accessesOfOp(op, graph).writes));
  for (const op of ops) {
    const fault = faultOf(op, graph, written);
    if (fault)
      throw new Error(
        `the mapped graph is invalid: a ${op.kind}${"op" in op ? ` of ${graph.ops[op.op]?.name}` : ""}: ${fault}`,
      );
  }
}
