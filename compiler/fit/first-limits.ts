// The limits that the search starts from. Most graphs get loose ones. A graph that will plainly be short
// of memory starts where the search would have led it, which saves mapping it once or twice.
import { sum } from "../../ir/base/shape.js";
import { isProduct, macsOf } from "../../ir/graph/products.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import type { Limits } from "../mapped/limits.js";
import { hashOf } from "../mapped/memo.js";
import { type FusedGraph, leastBytesOf } from "../passes/analyse.js";
import { CODE_PRICES, looseLimits } from "./limits.js";
import { withSpareMemory } from "./spare-memory.js";

/** Code and vertex state on a tile once layers share them, as measured on residual networks and transformers. */
const OVERHEAD_BYTES = { fixed: 14_000, eachDistinctProduct: 3100, eachProduct: 220 } as const;
/** With fewer multiply-adds than this, a product's blocks arrive in fewer runs, and its code shrinks with their sides. */
const SMALL_PRODUCTS = { macs: 2 ** 27, leastShare: 0.35 } as const;
/** A pipeline's stage also has the code of its stashes and links, and of its update apart from the other stages'. */
const PIPELINED_OVERHEAD = 1.4;
/** Memory is short if less than this share of a tile is left for the temporaries of products. */
const AMPLE_SHARE = 0.2;
/** Code is costly once it is expected to fill this share of its region. */
const CROWDED_SHARE = { whenShort: 0.55, otherwise: 0.85 } as const;
/** A function's variables have one address for all its calls, so many functions leave wider gaps. */
const CROWDED_GAP_SHARE = 0.03;

function expectedOverhead({ bodies }: FusedGraph, ipu: number): number {
  const { fixed, eachDistinctProduct, eachProduct } = OVERHEAD_BYTES;
  const distinct = new Map<number, number>();
  let products = 0;
  for (const body of bodies.keys())
    for (const node of body.nodes.filter((each) => isProduct(each) && (each.hints.ipu ?? 0) === ipu)) {
      const share = Math.sqrt(macsOf(node, body) / SMALL_PRODUCTS.macs);
      const bytes = eachDistinctProduct * Math.min(1, Math.max(SMALL_PRODUCTS.leastShare, share));
      distinct.set(hashOf([node.op, node.inputs.map((id) => body.types[id])]), bytes);
      products++;
    }
  return fixed + sum([...distinct.values()]) + eachProduct * products;
}

export function firstLimits(fused: FusedGraph, options: ResolvedOptions, trials: boolean): Limits {
  const loose = looseLimits(options, trials);
  const { tileBytes, interleavedStart } = targetNamed(options.target);
  const growth = options.execution === "pipelined" && options.ipus > 1 ? PIPELINED_OVERHEAD : 1;
  const overheads = loose.variableBytes.map((_, ipu) => growth * expectedOverhead(fused, ipu));
  const evenBytes = leastBytesOf(fused).map((bytes) => bytes / (options.tiles - options.ioTiles));
  const isShort = evenBytes.some(
    (bytes, ipu) => bytes + overheads[ipu] + loose.gapBytes > (1 - AMPLE_SHARE) * tileBytes,
  );
  const crowding = Math.max(...overheads) / interleavedStart;
  const isCrowded = crowding > (isShort ? CROWDED_SHARE.whenShort : CROWDED_SHARE.otherwise);
  if (!isShort && !isCrowded)
    return withSpareMemory(loose, fused, options, {
      tensorBytes: Math.max(...evenBytes),
      overheadBytes: Math.max(...overheads),
    });
  const gapBytes = isCrowded ? CROWDED_GAP_SHARE * tileBytes : loose.gapBytes;
  const variableBytes = loose.variableBytes.map((bytes, ipu) =>
    Math.min(bytes, tileBytes - gapBytes - overheads[ipu]),
  );
  const cyclesPerCodeByte = CODE_PRICES[isCrowded ? CODE_PRICES.length - 1 : 0];
  return { ...loose, gapBytes, variableBytes, tensorBytes: variableBytes, cyclesPerCodeByte, tight: true };
}
