// Which slice of a host array each replica moves.
import { range } from "../../ir/base/shape.js";
import type { ReplicaGroups, State, StatePart } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import type { Port } from "../../ir/program/program.js";

/** Replicas in one group share a slot. */
export function slotsOf(
  replicas: number,
  { size, stride }: ReplicaGroups = { size: replicas, stride: 1 },
): Pick<Port, "slots" | "slotOf"> {
  const slotOf = range(replicas).map(
    (replica) => Math.floor(replica / (size * stride)) * stride + (replica % stride),
  );
  return { slots: replicas / size, slotOf };
}

/** Whether a replica can move its part of a state alone. Shards must then be equal slices of the array, one for each replica. */
export function hasOwnPort({ type }: State, { shardedOver }: StatePart, options: ResolvedOptions): boolean {
  return (
    !shardedOver || (shardedOver.size === options.replicationFactor && type.shape[0] % shardedOver.size === 0)
  );
}

/** For an outward port: of the replicas that share a slot, only the first sends it. The others get -1. */
export function firstOfEachSlot(slotOf: readonly number[]): number[] {
  return slotOf.map((slot, replica) => (slotOf.indexOf(slot) === replica ? slot : -1));
}
