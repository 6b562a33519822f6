// Cycles of transfers over IPU-Links. docs/accuracy.md lists the sources in brackets.
//
// The links form a ladder, with IPUs 2i and 2i + 1 as a rung. Data crosses its own rung if it must change
// sides, and then goes up or down. [PL f657f06a, lib/poplibs_test/Util.cpp]
//
//   0 - 2 - 4 - 6
//   |   |   |   |
//   1 - 3 - 5 - 7
import { powerOfTwoFrom } from "../../ir/base/shape.js";
import type { Target } from "../../ir/program/target.js";

/** A sync across chips. [STK] */
export const GLOBAL_SYNC_CYCLES = 600;

/**
 * A small message takes 0.6 µs to a neighbouring chip, 2.5 µs when every tile sends one, and 1.76 µs
 * over the eight hops across 16 chips. Measured on Mk1. [CIT 4.1]
 */
const LATENCY_SECONDS = {
  oneTile: 0.6e-6,
  allTiles: 2.5e-6,
  eachFurtherHop: (1.76e-6 - 0.6e-6) / 7,
} as const;

/** What a step asks of the ladder. */
export interface Route {
  /** Of the longest way. */
  readonly hops: number;
  /** The bytes on the busiest link in one direction, for each byte that an IPU sends. */
  readonly congestion: number;
}

/** Two IPUs, and the share of the sender's bytes that go this way. */
type Flow = readonly [from: number, to: number, share: number];

const NEIGHBOURS: Route = { hops: 1, congestion: 1 };

export function routeOf(flows: readonly Flow[]): Route {
  const ipus = 2 + flows.reduce((last, [from, to]) => Math.max(last, from, to), 0);
  // By IPU: what it sends over its rung, and how the traffic along its side changes at it.
  const [across, up, down] = [0, 1, 2].map(() => new Float64Array(ipus));
  let hops = 0;
  for (const [from, to, share] of flows) {
    const turn = from - (from % 2) + (to % 2);
    if (turn !== from) across[from] += share;
    const side = to > turn ? up : down;
    side[Math.min(turn, to)] += share;
    side[Math.max(turn, to)] -= share;
    hops = Math.max(hops, Number(turn !== from) + Math.abs(to - turn) / 2);
  }
  let congestion = 0;
  for (let ipu = 0; ipu < ipus; ipu++) {
    up[ipu] += up[ipu - 2] ?? 0;
    down[ipu] += down[ipu - 2] ?? 0;
    congestion = Math.max(congestion, across[ipu], up[ipu], down[ipu]);
  }
  return { hops, congestion };
}

/** How far apart replicas lie. Devices come in powers of two. */
export function pitchOf(ipusInReplica: number): number {
  return powerOfTwoFrom(ipusInReplica);
}

/** Replica r receives from `senderOf[r]`, but for an `opposed` share of the bytes, which goes the other way. */
export function routeBetweenReplicas(senderOf: readonly number[], ipusInReplica: number, opposed = 0): Route {
  const pitch = pitchOf(ipusInReplica);
  return routeOf(
    senderOf.flatMap((sender, receiver): Flow[] => [
      [sender * pitch, receiver * pitch, 1 - opposed],
      [receiver * pitch, sender * pitch, opposed],
    ]),
  );
}

export function linkLatencySeconds(target: Target, { hops }: Route, sendingTiles: number): number {
  const { oneTile, allTiles, eachFurtherHop } = LATENCY_SECONDS;
  const load = Math.min(1, sendingTiles / target.tiles);
  return oneTile + (allTiles - oneTile) * load + eachFurtherHop * Math.max(0, hops - 1);
}

/** Before there is a variable to ask: the cycles of a link step that carries this much, sync included. */
export function linkCycles(target: Target, bytes: number, route = NEIGHBOURS, sendingTiles = 0): number {
  const carrying = (bytes * route.congestion) / target.linkBytesPerSecond;
  return GLOBAL_SYNC_CYCLES + (linkLatencySeconds(target, route, sendingTiles) + carrying) * target.clockHz;
}
