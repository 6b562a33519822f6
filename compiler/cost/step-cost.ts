// How long one run of a step takes, and what has to wait for it.
import { bytesOf } from "../../ir/base/dtype.js";
import { sum } from "../../ir/base/shape.js";
import { oncePerSchedule } from "../../ir/program/liveness.js";
import type { Action, GroupId, Schedule, Step, Variable, Vertices } from "../../ir/program/program.js";
import type { Target } from "../../ir/program/target.js";
import { accessesOf, childrenOf, ipuCount, isAction } from "../../ir/program/walk.js";
import { exchangeCycles, syncCycles, trafficOf } from "./exchange-cost.js";
import { GLOBAL_SYNC_CYCLES, linkLatencySeconds, routeBetweenReplicas, routeOf } from "./link-cost.js";
import { isTimedBy, vertexCycles } from "./vertex-cost.js";

/** The least that a transfer to or from the host takes, measured on Mk1; taken for streaming memory too. [CIT 4.7] */
const HOST_LATENCY_SECONDS = 8.8e-6;

export const ACTIVITIES = ["compute", "exchange", "link", "remote", "hostIo"] as const;
export type Activity = (typeof ACTIVITIES)[number];

export interface StepCost {
  /** The groups that meet before the step and are busy during it. */
  readonly groups: readonly GroupId[];
  /** Cycles: first the sync, then the work of the slowest tile. */
  readonly sync: number;
  readonly work: number;
  readonly activity: Activity;
  readonly bytesMoved: number;
}

/** How many IPUs use one connection to the host or to streaming memory at once, since replicas run in step. */
export function sharersOf(target: Target, replicas: number, ipus: number): number {
  return Math.min(replicas, Math.ceil(target.ipusPerHostLink / ipus));
}

/** Before there are variables to ask: the cycles of some transfers that carry this much in all, on a connection that `sharers` IPUs use at once. */
export function offChipCycles(
  target: Target,
  to: "host" | "remote",
  bytes: number,
  transfers: number,
  sharers: number,
): number {
  const rate = to === "host" ? target.hostBytesPerSecond : target.streamingBytesPerSecond;
  return (transfers * HOST_LATENCY_SECONDS + (bytes * sharers) / rate) * target.clockHz;
}

export function greatest(values: Float64Array): number {
  let most = 0;
  for (let i = 0; i < values.length; i++) if (values[i] > most) most = values[i];
  return most;
}

/** Adds the cycles of each vertex to its tile's. */
export function verticesCycles(
  { type, tiles, fields }: Omit<Vertices, "operands">,
  target: Target,
  cycles = new Float64Array(target.tiles),
): Float64Array {
  const values = fields.map((field) => (typeof field === "number" ? field : Number.NaN));
  const columns = fields.flatMap((field, at) =>
    typeof field === "number" || !isTimedBy(type, at, target) ? [] : [{ field, at }],
  );
  const known = new Map<string, number>();
  let last: number | undefined;
  for (let i = 0; i < tiles.length; i++) {
    for (const { field, at } of columns) {
      if (values[at] !== field[i]) last = undefined;
      values[at] = field[i];
    }
    if (last === undefined) {
      const key = values.join();
      last = known.get(key) ?? vertexCycles(type, values, target);
      known.set(key, last);
    }
    cycles[tiles[i]] += last;
  }
  return cycles;
}

/** An exchange without its sync. */
function exchangeWork(target: Target, busiestBytes: number): number {
  return exchangeCycles(target, busiestBytes) - syncCycles(target);
}

function transferCycles(target: Target, variable: Variable, seconds: number, bytesPerSecond: number): number {
  const perTile = new Float64Array(target.tiles);
  for (const tile of variable.tiles) perTile[tile] += variable.blockSize * bytesOf(variable.dtype);
  const onChip = exchangeWork(target, greatest(perTile));
  const offChip = (variableBytes(variable) / bytesPerSecond) * target.clockHz;
  return Math.ceil(seconds * target.clockHz + Math.max(onChip, offChip));
}

function variableBytes({ parts, blockSize, dtype }: Variable): number {
  return parts * blockSize * bytesOf(dtype);
}

/** For each tile of the step's IPU, the cycles that it works in the step. */
export function tileCycles(step: Action, program: Schedule): Float64Array {
  const { target } = program;
  if (step.kind === "exchange") {
    const { sending, receiving } = trafficOf(step.transfers, program);
    const busy = sending.map((bytes, tile) => Math.max(bytes, receiving[tile]));
    return busy.map((bytes) => bytes && exchangeWork(target, bytes));
  }
  const cycles = new Float64Array(target.tiles);
  if (step.kind === "compute") {
    for (const vertices of step.vertices) verticesCycles(vertices, target, cycles);
    return cycles;
  }
  const { reads, writes } = accessesOf(step, program);
  const { work } = stepCosts(program)(step);
  for (const id of step.kind === "link" ? reads : [...reads, ...writes])
    for (const tile of program.variables[id].tiles) cycles[tile] = work;
  return cycles;
}

export function actionCost(step: Action, program: Schedule): Omit<StepCost, "groups"> {
  const { target, variables } = program;
  const sync = syncCycles(target);
  if (step.kind === "compute")
    return { sync: 0, work: greatest(tileCycles(step, program)), activity: "compute", bytesMoved: 0 };
  if (step.kind === "exchange") {
    const { sending, receiving, bytesMoved } = trafficOf(step.transfers, program);
    const work = exchangeWork(target, Math.max(greatest(sending), greatest(receiving)));
    return { sync, work, activity: "exchange", bytesMoved };
  }
  if (step.kind === "link") {
    const from = variables[step.from];
    const [sender, receiver] = [from, variables[step.to]].map(({ group }) => program.groups[group].ipu);
    const route = step.senderOf
      ? routeBetweenReplicas(step.senderOf, ipuCount(program), (step.opposed ?? 0) / from.tiles.length)
      : routeOf([[sender, receiver, 1]]);
    const latency = linkLatencySeconds(target, route, from.tiles.length);
    const work = transferCycles(target, from, latency, target.linkBytesPerSecond / route.congestion);
    return { sync: GLOBAL_SYNC_CYCLES, work, activity: "link", bytesMoved: variableBytes(from) };
  }
  const sharers = sharersOf(target, program.replicas, ipuCount(program));
  const rate =
    (step.kind === "remote" ? target.streamingBytesPerSecond : target.hostBytesPerSecond) / sharers;
  const moved = (step.kind === "callback" ? [...step.args, ...step.results] : [step]).map(
    ({ variable }) => variables[variable],
  );
  const [opening, latency] = step.kind === "stream" && step.merged ? [0, 0] : [sync, HOST_LATENCY_SECONDS];
  return {
    sync: 0,
    work: opening + sum(moved.map((variable) => transferCycles(target, variable, latency, rate))),
    activity: step.kind === "remote" ? "remote" : "hostIo",
    bytesMoved: sum(moved.map(variableBytes)),
  };
}

/** The cost of a control step is that of one test of its flag, which every tile inside it must learn. */
export const stepCosts = oncePerSchedule((program: Schedule): ((step: Step) => StepCost) => {
  const known = new Map<Step, StepCost>();
  const measure = (step: Step): StepCost => {
    const { reads, writes } = accessesOf(step, program);
    const inner = step.kind === "call" ? program.functions[step.callee] : childrenOf(step).flat();
    const groups = [
      ...new Set([
        ...(isAction(step) ? [step.group] : inner.flatMap((child) => costOf(child).groups)),
        ...[...reads, ...writes].map((id) => program.variables[id].group),
      ]),
    ];
    if (isAction(step)) return { groups, ...actionCost(step, program) };
    if (!("flag" in step)) return { groups, sync: 0, work: 0, activity: "exchange", bytesMoved: 0 };
    const { target } = program;
    const spansChips = new Set(groups.map((group) => program.groups[group].ipu)).size > 1;
    const sync = spansChips ? GLOBAL_SYNC_CYCLES : syncCycles(target);
    return {
      groups,
      sync,
      work: exchangeWork(target, 1),
      activity: "exchange",
      bytesMoved: 0,
    };
  };
  const costOf = (step: Step): StepCost => {
    const cost = known.get(step) ?? measure(step);
    known.set(step, cost);
    return cost;
  };
  return costOf;
});
