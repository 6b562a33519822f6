// A mapped graph as stable text.

import { bytesOf } from "../../ir/base/dtype.js";
import { showShape, showType, sum } from "../../ir/base/shape.js";
import { showCount } from "../../ir/base/table.js";
import { showTiles } from "../../ir/program/print.js";
import type { OpId } from "../../ir/program/program.js";
import { childrenOf } from "../../ir/program/walk.js";
import type { MappedAction, MappedGraph, MappedOp, MappedSequence, MappedVariable } from "./graph.js";
import { accessesOfOp, usedVariables } from "./walk.js";

const names = (ids: readonly number[]): string => ids.map((id) => `v${id}`).join(", ");

function showVariable(
  { name, role, dtype, cut, order, parts, tiles, group }: MappedVariable,
  id: number,
): string {
  const grain = order.grain ? `, axis ${order.grain.axis} in grains of ${order.grain.size}` : "";
  const copies = tiles.length > parts ? `, each on ${tiles.length / parts} tiles` : "";
  const blocks = `${parts} x ${showShape(cut.extents)}${cut.halos ? " with halos" : ""}${copies}`;
  const place = `${group ? `IPU ${group} ` : ""}${showTiles(tiles)}`;
  return `v${id} ${role} ${JSON.stringify(name)} ${showType({ dtype, shape: cut.shape })}: ${blocks}, order ${showShape(order.axes)}${grain}, ${place}`;
}

function showAction(action: MappedAction, graph: MappedGraph): string {
  const { reads, writes } = accessesOfOp(action, graph);
  const call = (name: string): string =>
    `${writes.length ? `${names(writes)} = ` : ""}${name}(${names([...new Set(reads)])})`;
  switch (action.kind) {
    case "compute":
      return `${call(action.kernel.type.name)} on ${showTiles(action.kernel.tiles)}`;
    case "relayout": {
      const plans = action.copies.map(({ plan }) => plan);
      const bytes = sum(plans.map(({ elements }) => elements)) * bytesOf(graph.variables[action.to].dtype);
      return `${call("relayout")}, ${showCount(bytes)} bytes in ${showCount(sum(plans.map(({ runs }) => runs)))} runs`;
    }
    case "stream":
      return `${call("stream")} ${graph.ports[action.port].role} ${JSON.stringify(graph.ports[action.port].name)}`;
    case "exchange":
    case "callback":
    case "link":
    case "remote":
      return call(action.kind);
  }
}

function showSequence(sequence: MappedSequence, graph: MappedGraph): string[] {
  let row: OpId | undefined;
  const lines = sequence.flatMap((op) => {
    if (!("group" in op)) {
      row = undefined;
      const head =
        op.kind === "call"
          ? `call function ${op.callee}`
          : op.kind === "repeat"
            ? `repeat ${op.count}`
            : `${op.kind} v${op.flag}`;
      return [
        head,
        ...childrenOf<MappedOp>(op).flatMap((inner, i) => [
          ...(i ? ["else"] : []),
          ...showSequence(inner, graph),
        ]),
      ];
    }
    const { kind, name, plan } = graph.ops[op.op];
    const heading = op.op === row ? [] : [`# ${kind} ${JSON.stringify(name)}${plan && `: ${plan}`}`];
    row = op.op;
    return [...heading, showAction(op, graph)];
  });
  return lines.map((line) => `  ${line}`);
}

export function printMappedGraph(graph: MappedGraph): string {
  const used = usedVariables(graph);
  const decisions = graph.decisions.flatMap(({ op, instances, trials }) => [
    `tried for ${JSON.stringify(graph.ops[op].name)}${instances > 1 ? ` and ${instances - 1} like it` : ""}:`,
    ...trials.map(
      ({ label, cycles, price }) =>
        `  ${showCount(cycles)} alone, ${showCount(price)} with its chain: ${label}`,
    ),
  ]);
  return [
    ...graph.variables.flatMap((variable, id) => (used.has(id) ? showVariable(variable, id) : [])),
    ...graph.functions.flatMap((body, id) => [`function ${id}`, ...showSequence(body, graph)]),
    ...Object.entries(graph.entries).flatMap(([name, body]) =>
      body.length ? [name, ...showSequence(body, graph)] : [],
    ),
    ...decisions,
  ].join("\n");
}
