// The cycles of a mapped graph, by the same prices as the estimate of its program. Exchanges are priced
// from their copy plans, so nothing has to be emitted.
import { bytesOf } from "../../ir/base/dtype.js";
import type { Action, GroupId, OpId, Schedule, Variable, VariableId } from "../../ir/program/program.js";
import type { Target } from "../../ir/program/target.js";
import { sequencesRunBy } from "../../ir/program/walk.js";
import type { Kernel, MappedAction, MappedGraph, MappedSequence } from "../mapped/graph.js";
import { accessesOfOp } from "../mapped/walk.js";
import { copyRate } from "./element-cost.js";
import { boxCost, exchangeCycles, trafficOf, transferredCycles } from "./exchange-cost.js";
import { type RelayoutLoad, relayoutLoad } from "./relayout-cost.js";
import { LAUNCH_BYTES } from "./resident.js";
import { actionCost, greatest, verticesCycles } from "./step-cost.js";
import { LAUNCH_CYCLES, vertexStateBytes } from "./vertex-cost.js";

type Tables = Pick<MappedGraph, "target" | "options" | "groups" | "variables" | "ports" | "functions">;

const kernelPrices = new WeakMap<Kernel, { target: Target; cycles: number }>();

/** On its slowest tile. */
export function kernelCycles(kernel: Kernel, target: Target): number {
  if (kernelPrices.get(kernel)?.target !== target)
    kernelPrices.set(kernel, { target, cycles: greatest(verticesCycles(kernel, target)) });
  return (kernelPrices.get(kernel) as { cycles: number }).cycles;
}

function loadOf(op: Extract<MappedAction, { kind: "relayout" | "exchange" }>, tables: Tables): RelayoutLoad {
  const { variables, target } = tables;
  if (op.kind === "relayout") return relayoutLoad(op.copies, variables[op.to], variables, target);
  const { sending, receiving, codeBytes } = trafficOf([op], tables);
  return { sending: greatest(sending), receiving: greatest(receiving), codeBytes: greatest(codeBytes) };
}

/** Independent exchanges of one op will share a step. This tells which, as it is shown the actions in turn. It does not foresee that tiny ones of different ops may too. */
export class Phases {
  /** How many exchanges each variable of the epoch waits for. */
  private readonly depths = new Map<VariableId, number>();
  private epoch?: number;
  private epochs = 0;

  constructor(private readonly graph: Pick<MappedGraph, "ports">) {}

  /** Equal for the exchanges of one step. */
  of(action: MappedAction): string {
    if (action.epoch !== this.epoch) {
      this.epoch = action.epoch;
      this.epochs++;
      this.depths.clear();
    }
    const { reads, writes } = accessesOfOp(action, this.graph);
    const waited = Math.max(0, ...reads.map((id) => this.depths.get(id) ?? 0));
    const depth = waited + Number(action.kind === "relayout" || action.kind === "exchange");
    for (const id of writes) this.depths.set(id, depth);
    return `${this.epochs} ${action.sideBySide ? "" : action.op} ${depth}`;
  }
}

/** Learns the cycles of one run of an action, the bytes of its code and state on a tile, and how often it runs. */
type Charge = (action: MappedAction, cycles: number, codeBytes: number, runs: number, row: OpId) => void;

/** Without a run, a `while` makes one trip, and both branches of an `if` count. */
function visit(
  sequence: MappedSequence,
  tables: Tables,
  charge: Charge,
  runs = 1,
  rowOf = (op: OpId): OpId => op,
): void {
  const { target } = tables;
  const phases = new Phases(tables);
  const loads = new Map<string, { sending: number; receiving: number; cycles: number }>();
  for (const op of sequence) {
    if (!("group" in op)) {
      const charged = op.kind === "call" ? op.chargedTo : undefined;
      for (const inner of sequencesRunBy(op as MappedSequence[number], tables))
        visit(inner, tables, charge, runs * (op.kind === "repeat" ? op.count : 1), (row) =>
          rowOf(charged?.[row] ?? row),
        );
      continue;
    }
    const key = phases.of(op);
    if (op.kind === "compute") {
      const bytes = LAUNCH_BYTES + vertexStateBytes(op.kernel.type);
      charge(op, kernelCycles(op.kernel, target), bytes, runs, rowOf(op.op));
    } else if (op.kind === "relayout" || op.kind === "exchange") {
      const [load, before] = [loadOf(op, tables), loads.get(key) ?? { sending: 0, receiving: 0, cycles: 0 }];
      const [sending, receiving] = [before.sending + load.sending, before.receiving + load.receiving];
      const cycles = exchangeCycles(target, Math.max(sending, receiving));
      loads.set(key, { sending, receiving, cycles });
      charge(op, cycles - before.cycles, load.codeBytes, runs, rowOf(op.op));
    } else {
      const { variables, groups, options } = tables;
      const program = { target, variables, groups, options, replicas: options.replicationFactor };
      const { sync, work } = actionCost(op as Action, program as Partial<Schedule> as Schedule);
      charge(op, sync + work, 0, runs, rowOf(op.op));
    }
  }
}

export interface SequencePrice {
  /** Transfers to and from the host are left out. */
  readonly cycles: number;
  readonly matrixCycles: number;
  /** Exchange code, launches and vertex state, on a tile that takes part in everything. */
  readonly codeBytes: number;
}

export function sequencePrice(sequence: MappedSequence, tables: Tables): SequencePrice {
  const price = { cycles: 0, matrixCycles: 0, codeBytes: 0 };
  visit(sequence, tables, (action, cycles, codeBytes, runs) => {
    if (action.kind !== "stream") price.cycles += cycles * runs;
    if (action.kind === "compute" && action.kernel.type.form === "matmul")
      price.matrixCycles += cycles * runs;
    price.codeBytes += codeBytes;
  });
  return price;
}

/** The cycles of one run that each row and each tile group is busy for. */
export function runCycles(graph: MappedGraph): { byOp: Float64Array; byGroup: Float64Array } {
  const [byOp, byGroup] = [graph.ops, graph.groups].map(({ length }) => new Float64Array(length));
  visit(graph.entries.run, graph, (action, cycles, _, runs, row) => {
    const receiver: GroupId = action.kind === "link" ? graph.variables[action.to].group : action.group;
    byOp[row] += cycles * runs;
    for (const group of new Set([action.group, receiver])) byGroup[group] += cycles * runs;
  });
  return { byOp, byGroup };
}

/** Two pointers and a length. */
const COPY_STATE_BYTES = 12;

/** Copying a variable to another on the same tiles: by a vertex of its own or, if that is quicker, in an exchange that runs anyway. */
export function blockCopyPrice(
  { dtype, blockSize }: Variable,
  target: Target,
): { byVertex: boolean; cycles: number; codeBytes: number } {
  const { bytes, sendCode, receiveCode } = boxCost({ loops: [], run: blockSize }, bytesOf(dtype), target);
  const vertex = {
    byVertex: true,
    cycles: LAUNCH_CYCLES + blockSize * copyRate(target, dtype, dtype),
    codeBytes: LAUNCH_BYTES + COPY_STATE_BYTES,
  };
  const exchange = { byVertex: false, cycles: transferredCycles(bytes), codeBytes: sendCode + receiveCode };
  return bytes % 4 === 0 && exchange.cycles < vertex.cycles ? exchange : vertex;
}
