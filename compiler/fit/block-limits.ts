// The limits under which one block of a graph is mapped alone, to forecast a split.

import type { ResolvedOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import type { Limits } from "../mapped/limits.js";
import { looseLimits } from "./limits.js";

/** The share of a tile that a block which is mapped alone may fill, beside its own weights. */
const BLOCK_ROOM = 0.5;

/** For a block of a larger graph that is mapped alone, and keeps `ownBytes` of weights on a tile. */
export function blockLimits(options: ResolvedOptions, ownBytes: number): Limits {
  const room = [ownBytes + BLOCK_ROOM * targetNamed(options.target).tileBytes];
  return { ...looseLimits(options, false), variableBytes: room, tensorBytes: room };
}
