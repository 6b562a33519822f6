// Joins graphs into one, so that they share one copy of their state on the tiles.

import { isRecord } from "../ir/base/checks.js";
import { badInput, unsupported } from "../ir/base/errors.js";
import { showValue } from "../ir/base/messages.js";
import type { TensorType } from "../ir/base/shape.js";
import { assignedKeys } from "../ir/graph/dataflow.js";
import { dispatcher, ENTRY_INPUT, portName } from "../ir/graph/entry-points.js";
import { type Body, type Graph, isGraph, isOp, type Node, type State } from "../ir/graph/graph.js";

/** The states of all the graphs. Those with one cell are one state, and so are the random streams. */
class SharedStates {
  readonly states: State[] = [];
  private readonly keys = new Map<unknown, string>();
  private readonly taken = new Set<string>();

  /** The state's key in the joined graph: its own, unless another state has that. */
  add(entry: string, state: State): string {
    const identity = state.role === "random" ? state.key : state.cell;
    const known = this.keys.get(identity);
    if (known !== undefined) return known;
    let { key } = state;
    while (this.taken.has(key)) key = portName(entry, key);
    this.taken.add(key);
    this.keys.set(identity, key);
    this.states.push({ ...state, key });
    return key;
  }
}

function renamed(entry: string, { body, states }: Graph, shared: SharedStates): Body {
  const keys = new Map(states.map((state) => [state.key, shared.add(entry, state)]));
  const nodes = body.nodes.map((node): Node => {
    const { op } = node;
    if (op.kind === "input" || op.kind === "output")
      return { ...node, op: { ...op, name: portName(entry, op.name) } };
    if (op.kind === "state" || op.kind === "assign")
      return { ...node, op: { ...op, key: keys.get(op.key) as string } };
    return node;
  });
  return { ...body, nodes };
}

/** A state that only another entry point changes is assigned to itself, or passes would take it for a constant. */
function withMutable(body: Body, mutable: ReadonlySet<string>): Body {
  const own = assignedKeys(body);
  const identities = body.nodes.flatMap((node): Node[] =>
    isOp(node, "state") && mutable.has(node.op.key) && !own.has(node.op.key)
      ? [
          {
            ...node,
            op: { kind: "assign", key: node.op.key, every: "microBatch" },
            inputs: node.outputs,
            outputs: [],
          },
        ]
      : [],
  );
  return { ...body, nodes: [...body.nodes, ...identities] };
}

function checkEntry(name: string, graph: Graph): void {
  if (!/^[A-Za-z_]\w*$/.test(name))
    throw badInput(`entryPoints: ${showValue(name)} is no name for an entry point; use an identifier`);
  if (!isGraph(graph)) throw badInput(`entryPoints: "${name}" must be a graph, but is ${showValue(graph)}`);
  if (graph.entryPoints)
    throw unsupported(`entryPoints: "${name}" has entry points of its own; list them all in one call`);
}

/**
 * One graph that runs any of several: `engine.run(inputs, { entry: NAME })`. Parameters and buffers that
 * they have in common exist once. The first is the one that is estimated, and that weights are laid out for.
 */
export function entryPoints(graphs: Readonly<Record<string, Graph>>): Graph {
  const entries = isRecord(graphs) ? Object.entries(graphs) : [];
  if (entries.length === 0)
    throw badInput(
      `entryPoints: expected graphs by name, as in { decode, prefill }, but got ${showValue(graphs)}`,
    );
  for (const [name, graph] of entries) checkEntry(name, graph);
  const shared = new SharedStates();
  const bodies = entries.map(([name, graph]) => renamed(name, graph, shared));
  const mutable = new Set(bodies.flatMap((body) => [...assignedKeys(body)]));
  const joined = <T>(of: (graph: Graph) => Readonly<Record<string, T>> | undefined): Record<string, T> =>
    Object.fromEntries(
      entries.flatMap(([entry, graph]) =>
        Object.entries(of(graph) ?? {}).map(([name, value]) => [portName(entry, name), value]),
      ),
    );
  const selector: TensorType = { dtype: "i32", shape: [] };
  return {
    inputs: { ...joined(({ inputs }) => inputs), [ENTRY_INPUT]: selector },
    outputs: joined(({ outputs }) => outputs),
    frozenInputs: joined(({ frozenInputs }) => frozenInputs),
    entryPoints: entries.map(([name]) => name),
    training: entries.some(([, { training }]) => training),
    states: shared.states,
    body: dispatcher(bodies.map((body) => withMutable(body, mutable))),
  };
}
