// Chooses how a collective runs. A ring moves the fewest bytes, but in as many steps as it has members; a
// butterfly takes few steps, but its far partners share links.

import { bytesOf, type DType } from "../../ir/base/dtype.js";
import { range, sum } from "../../ir/base/shape.js";
import type { OpOf, ReplicaGroups } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { addBlocksVertex } from "../../ir/vertex/kinds/collectives.js";
import { probeBlock } from "./element-cost.js";
import { linkCycles, routeBetweenReplicas } from "./link-cost.js";
import { vertexCycles } from "./vertex-cost.js";

export type Method = "a ring" | "two opposed rings" | "recursive halving and doubling" | "recursive doubling";

export interface Collective {
  readonly fn: OpOf<"collective">["fn"];
  readonly groups: ReplicaGroups;
  readonly dtype: DType;
  /** The blocks of a whole stack, and the elements in each. */
  readonly blocks: number;
  readonly blockSize: number;
}

/** For each replica, the one that has rank `senderOf(rank)` in its group. */
export function sendersOf(
  replicas: number,
  { size, stride }: ReplicaGroups,
  senderOf: (rank: number) => number,
): number[] {
  return range(replicas).map((replica) => {
    const rank = Math.floor(replica / stride) % size;
    return replica + stride * (senderOf(rank) - rank);
  });
}

/** A ring goes up the even ranks and down the odd. */
export function previousInRing(rank: number, size: number): number {
  return rank % 2 ? Math.min(rank + 2, 2 * size - 3 - rank) : rank === 0 ? 1 : rank - 2;
}

function cheapest(collective: Collective, options: ResolvedOptions): [method: Method, cycles: number] {
  const { fn, groups, dtype, blocks, blockSize } = collective;
  const { size } = groups;
  if (size === 1) return ["a ring", 0];
  const target = targetNamed(options.target);
  const anyBlock = probeBlock(dtype);
  const { type } = addBlocksVertex(anyBlock, anyBlock, anyBlock, 0);
  /** One link step for a share of the stack, and the vertices that go over that share. */
  const step = (senderOf: (rank: number) => number, share: number, vertices: number, opposed = 0): number => {
    const route = routeBetweenReplicas(
      sendersOf(options.replicationFactor, groups, senderOf),
      options.ipus,
      opposed,
    );
    const length = Math.ceil(blockSize * share);
    const link = linkCycles(target, blocks * length * bytesOf(dtype), route, blocks);
    return link + vertices * vertexCycles(type, [length], target);
  };
  const phases = fn === "allReduce" ? 2 : 1;
  const ring = (opposed: number): number =>
    phases *
    (size - 1) *
    step((rank) => previousInRing(rank, size), fn === "allToAll" ? 1 : 1 / size, 2, opposed);
  const prices: [Method, number][] = [
    ["a ring", ring(0)],
    ["two opposed rings", ring(Math.floor(blocks / 2) / blocks)],
  ];
  if (fn !== "allToAll" && Number.isInteger(Math.log2(size))) {
    const butterfly = (shareAt: (distance: number) => number, vertices: number): number =>
      sum(
        range(Math.log2(size)).map((bit) => step((rank) => rank ^ (1 << bit), shareAt(2 ** bit), vertices)),
      );
    const halving = (distance: number): number => (fn === "allReduce" ? 0.5 / distance : distance / size);
    prices.push(["recursive halving and doubling", phases * butterfly(halving, 1.5)]);
    if (fn === "allReduce") prices.push(["recursive doubling", butterfly(() => 1, 1)]);
  }
  return prices.reduce((best, each) => (each[1] < best[1] ? each : best));
}

export function cheapestMethod(collective: Collective, options: ResolvedOptions): Method {
  return cheapest(collective, options)[0];
}

export function collectiveCycles(collective: Collective, options: ResolvedOptions): number {
  return cheapest(collective, options)[1];
}
