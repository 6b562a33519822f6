// Closes a mapped graph: says how long each variable must last, and drops the rows that nothing is charged to.
import { range } from "../../ir/base/shape.js";
import type { Variable } from "../../ir/program/program.js";
import { allSteps, mapChildren } from "../../ir/program/walk.js";
import type { Decision, MappedGraph, MappedOp } from "../mapped/graph.js";
import { accessesOfOp, deepAccessesOfOp, mapSequences } from "../mapped/walk.js";
import { runOutputs } from "../partition/outputs.js";
import type { Mapper } from "./mapper.js";

/** What one entry point writes and another touches is persistent. */
function rolesOf(mapper: Mapper): (id: number) => Variable["role"] {
  const accesses = (...entries: MappedOp[][]) => entries.flat().map((op) => deepAccessesOfOp(op, mapper));
  const { load, configure, run, read } = mapper.entries;
  const prepared = new Set(accesses(load, configure).flatMap(({ writes }) => writes));
  const later = accesses(configure, run, read);
  const needed = new Set(later.flatMap(({ reads, writes }) => [...reads, ...writes]));
  const changed = new Set(later.flatMap(({ writes }) => writes));
  // What is made from weights at load is weights too.
  const weights = new Set<number>();
  for (const op of load) {
    const { reads, writes } = deepAccessesOfOp(op, mapper);
    if (op.kind === "stream" ? mapper.ports[op.port].role === "state" : reads.some((id) => weights.has(id)))
      for (const id of writes) weights.add(id);
  }
  return (id) => {
    if (!prepared.has(id) || !needed.has(id)) return "temporary";
    return changed.has(id) || weights.has(id) ? "state" : "constant";
  };
}

/** By variable: the name of the weights that it is a copy of, made at load, so that reports can call it that. */
function namesOfCopies({ entries, ports, variables, opTable }: Mapper): Map<number, string> {
  const names = new Map<number, string>();
  for (const op of entries.load) {
    if (op.kind === "stream" && ports[op.port].role === "state")
      names.set(op.variable, variables[op.variable].name);
    const rearranges = op.kind === "compute" && opTable.list[op.op].kind === "rearrange";
    if (op.kind !== "relayout" && !rearranges) continue;
    const { reads, writes } = accessesOfOp(op, { ports });
    const [name, ...others] = new Set(reads.flatMap((id) => names.get(id) ?? []));
    if (name !== undefined && !others.length) for (const id of writes) names.set(id, name);
  }
  return names;
}

export function finish(
  mapper: Mapper,
  decisions: readonly Decision[],
  structures: ReadonlyMap<string, number>,
): MappedGraph {
  const { graph, options, variables, opTable } = mapper;
  const charged = new Set<number>();
  for (const op of allSteps<MappedOp>(mapper)) {
    if ("op" in op) charged.add(op.op);
    const { reads, writes } = accessesOfOp(op, mapper);
    for (const id of [...reads, ...writes]) charged.add(variables[id].op);
  }
  const kept = range(opTable.list.length).filter((id) => charged.has(id));
  const rows = new Map(kept.map((id, row) => [id, row]));
  const renumber = (sequence: readonly MappedOp[]): MappedOp[] =>
    sequence.map((op) =>
      mapChildren<MappedOp>("op" in op ? { ...op, op: rows.get(op.op) as number } : op, renumber),
    );
  const [roleOf, copied] = [rolesOf(mapper), namesOfCopies(mapper)];
  const whole: MappedGraph = {
    target: mapper.target,
    options,
    graph,
    replicas: options.replicationFactor,
    groups: mapper.groups,
    ops: kept.map((id) => opTable.list[id]),
    variables: variables.map((variable, id) => ({
      ...variable,
      op: rows.get(variable.op) ?? 0,
      role: roleOf(id),
      name: (!variable.holdsState && roleOf(id) === "state" && copied.get(id)) || variable.name,
    })),
    ports: mapper.ports,
    remoteBuffers: mapper.remoteBuffers,
    functions: mapper.functions,
    entries: mapper.entries,
    structures,
    outputs: runOutputs(graph, options),
    decisions: decisions.flatMap((each) =>
      rows.has(each.op) ? { ...each, op: rows.get(each.op) as number } : [],
    ),
  };
  return mapSequences(whole, renumber);
}
