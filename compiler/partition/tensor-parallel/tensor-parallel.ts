// The `tensorParallel` option. The N IPUs that share a stage run one program, so each of the user's replicas
// becomes N replicas, called its ranks, whose sharded states differ. The rest of the compiler sees only those
// replicas. Afterwards the ports are put right, so that the host sees whole tensors and the user's replicas.

import { product, range } from "../../../ir/base/shape.js";
import { perEntry } from "../../../ir/graph/entry-points.js";
import type { Body, Graph, ReplicaGroups, State } from "../../../ir/graph/graph.js";
import { groupsOfInput, ipusOfOneRank, type ResolvedOptions } from "../../../ir/program/options.js";
import type { Port, Program } from "../../../ir/program/program.js";
import { targetNamed } from "../../../ir/program/target.js";
import { runOutputs } from "../outputs.js";
import { firstOfEachSlot, slotsOf } from "../slots.js";
import { type Context, Partitioner, type Source } from "./partitioner.js";
import { type Form, shardShape } from "./sharding.js";

type Slots = Pick<Port, "slots" | "slotOf" | "stripes">;

function sourceOf({ role, groups }: State): Source {
  const mayShard = !groups && role !== "setting" && role !== "random";
  return { open: mayShard, isWeight: mayShard };
}

/** The slots of each rank, given those of the user's replicas. Ranks share a slot, unless they hold shards. */
function slotsOfRanks(port: Port, graph: Graph, options: ResolvedOptions, form: Form): Slots | undefined {
  const { tensorParallel: count, replicationFactor: replicas } = options;
  const ofRanks = ({ slots, slotOf }: Slots): Slots => ({
    slots,
    slotOf: slotOf.flatMap((slot) => range(count).map(() => slot)),
  });
  if (port.role === "input") return ofRanks(slotsOf(replicas, groupsOfInput(port.name, options)));
  if (port.role === "output" && port.name in graph.outputs)
    return ofRanks(slotsOf(replicas, { size: 1, stride: 1 }));
  const state = port.role === "state" && graph.states.find(({ key }) => key === port.name);
  if (!state) return undefined;
  if (!form) return ofRanks(slotsOf(replicas, state.groups));
  const stripes = product(state.type.shape.slice(0, form.axis + 1)) / (form.grain * count);
  return { ...slotsOf(replicas * count, { size: replicas, stride: count }), stripes };
}

/** What one rank runs. */
export interface Rank {
  readonly body: Body;
  readonly graph: Graph;
  readonly options: ResolvedOptions;
  /** The replicas that hold the same weights: the same rank of each of the user's. */
  readonly dataParallel: ReplicaGroups;
  /** The rank's program as the user's: with whole tensors at its ports. */
  wholeProgram(program: Program): Program;
}

/** The options under which one rank is compiled: every rank of every replica counts as a replica. */
export function optionsOfRank(options: ResolvedOptions): ResolvedOptions {
  const replicationFactor = options.replicationFactor * options.tensorParallel;
  return { ...options, tensorParallel: 1, ipus: ipusOfOneRank(options), replicationFactor };
}

export function rankOf(micro: Body, graph: Graph, options: ResolvedOptions): Rank {
  const { tensorParallel: count, replicationFactor: replicas, tiles } = options;
  const dataParallel = { size: replicas, stride: count };
  if (count === 1) return { body: micro, graph, options, dataParallel, wholeProgram: (program) => program };
  const weights = graph.states.filter(({ role }) => role === "parameter");
  const context: Context = {
    count,
    replicas,
    tiles,
    target: targetNamed(options.target),
    longestAxis: weights.reduce((most, { type }) => Math.max(most, ...type.shape), 0),
    states: new Map(graph.states.map((state) => [state.key, sourceOf(state)])),
    calls: new Map(),
  };
  const body = perEntry(graph, micro, (main) => new Partitioner(main, context).run().body);
  const formOf = (key: string): Form => context.states.get(key)?.form;
  const states = graph.states.map(({ groups: _, ...state }) => ({
    ...state,
    type: { ...state.type, shape: shardShape(state.type.shape, formOf(state.key), count) },
  }));
  const portOf = (port: Port): Port => {
    const slots = slotsOfRanks(port, graph, options, formOf(port.name));
    if (!slots || port.direction === "in") return { ...port, ...slots };
    return { ...port, ...slots, slotOf: firstOfEachSlot(slots.slotOf) };
  };
  return {
    body,
    graph: { ...graph, states },
    options: optionsOfRank(options),
    dataParallel,
    wholeProgram: (program) => ({
      ...program,
      graph,
      options,
      ports: program.ports.map(portOf),
      outputs: { ...program.outputs, ...runOutputs(graph, options) },
    }),
  };
}
