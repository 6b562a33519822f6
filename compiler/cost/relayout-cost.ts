// What a planned copy would cost as an exchange, without listing its boxes.
import { boundsOf } from "../../ir/base/columns.js";
import { bytesOf } from "../../ir/base/dtype.js";
import type { Variable } from "../../ir/program/program.js";
import type { Target } from "../../ir/program/target.js";
import type { CopyPlan } from "../layout/boxes.js";
import { boxCost, pairedParts } from "./exchange-cost.js";

type Destination = Pick<Variable, "dtype" | "tiles" | "parts" | "partOf" | "blockSize">;

export interface CopyLoad {
  /** How long the busiest sender and receiver are busy, as bytes at the plain rate. */
  readonly sending: number;
  readonly receiving: number;
  /** The exchange code of all senders together, and of one block of every part together. */
  readonly sendCode: number;
  readonly receiveCode: number;
}

const crowding = new WeakMap<Int32Array, { readonly counts: Int32Array; readonly most: number }>();

function crowdingOf(tiles: Int32Array): { readonly counts: Int32Array; readonly most: number } {
  let known = crowding.get(tiles);
  if (known) return known;
  const counts = new Int32Array(tiles.length && boundsOf(tiles).greatest + 1);
  let most = 0;
  for (let block = 0; block < tiles.length; block++) most = Math.max(most, ++counts[tiles[block]]);
  known = { counts, most };
  crowding.set(tiles, known);
  return known;
}

/** By tile. Tiles after the last that holds a block are left out. */
export function blocksOn(tiles: Int32Array): Int32Array {
  return crowdingOf(tiles).counts;
}

export function mostBlocksOnATile(tiles: Int32Array): number {
  return crowdingOf(tiles).most;
}

export function copyLoad(
  plan: CopyPlan,
  from: Pick<Variable, "tiles">,
  to: Destination,
  target: Target,
): CopyLoad {
  const size = bytesOf(to.dtype);
  const allPaired = to.partOf !== undefined && !pairedParts(to, target.tiles).includes(0);
  let [busy, sendCode, receiveCode] = [0, 0, 0];
  for (const [i, shape] of plan.shapes.entries()) {
    const [cost, count] = [boxCost(shape, size, target), plan.boxCounts[i]];
    busy += (count * cost.bytes) / (allPaired && cost.pairs ? 2 : 1);
    sendCode += count * cost.sendCode;
    receiveCode += count * cost.receiveCode;
  }
  return {
    // A sender to a pair takes its neighbour's lane too, so pairing saves senders nothing.
    sending: plan.mostSent * size * mostBlocksOnATile(from.tiles),
    receiving: (plan.mostReceived * busy * mostBlocksOnATile(to.tiles)) / Math.max(1, plan.elements),
    sendCode,
    receiveCode,
  };
}

export interface RelayoutLoad {
  readonly sending: number;
  readonly receiving: number;
  /** On a tile that both sends and receives. */
  readonly codeBytes: number;
}

/** Copies from different variables mostly come from different tiles, or take turns to be the busiest. */
export function relayoutLoad(
  copies: readonly { readonly from: number; readonly plan: CopyPlan }[],
  to: Destination,
  variables: readonly Pick<Variable, "tiles" | "blockSize">[],
  target: Target,
): RelayoutLoad {
  const sources = new Map<number, { sending: number; senders: number; code: number }>();
  let [receiving, receiveCode] = [0, 0];
  for (const { from, plan } of copies) {
    const load = copyLoad(plan, variables[from], to, target);
    const source = sources.get(from) ?? { sending: 0, senders: 0, code: 0 };
    sources.set(from, {
      sending: source.sending + load.sending * plan.senders,
      senders: Math.min(variables[from].tiles.length, source.senders + plan.senders),
      code: source.code + load.sendCode,
    });
    receiving += load.receiving;
    receiveCode += load.receiveCode;
  }
  const all = [...sources.values()];
  return {
    sending: Math.max(0, ...all.map(({ sending, senders }) => sending / senders)),
    receiving: Math.min(receiving, to.blockSize * bytesOf(to.dtype) * mostBlocksOnATile(to.tiles)),
    codeBytes: receiveCode / to.parts + Math.max(0, ...all.map(({ code, senders }) => code / senders)),
  };
}
