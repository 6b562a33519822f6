// A pipeline's last stage runs its backward pass straight after its forward pass, so it need repeat nothing. But it then
// holds the activations of all its layers at once. Where that crowds its IPU, it too recomputes between its checkpoints.
import { type Body, isCheckpoint } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { targetNamed } from "../../ir/program/target.js";
import { type FusedGraph, leastBytesOf } from "../passes/analyse.js";
import { recomputedInStage } from "../passes/recompute.js";

/** Tensors that take more of a tile than this leave too little for code and for the temporaries of products. */
const CROWDED_SHARE = 0.65;

/** `body` is a micro batch with its stages, and `run` is the whole run that was made of it. Undefined if it had better stay. */
export function withLeanerLastStage(body: Body, run: FusedGraph, options: ResolvedOptions): Body | undefined {
  const forward = body.nodes.filter(({ origin }) => !origin.pass);
  const last = forward.reduce((most, { hints }) => Math.max(most, hints.stage ?? 0), 0);
  const mark = forward.find((node) => isCheckpoint(node) && node.hints.stage === last);
  if (options.execution !== "pipelined" || !options.recompute || !mark || !last) return undefined;
  const bytes = leastBytesOf(run)[mark.hints.ipu ?? 0] / (options.tiles - options.ioTiles);
  return bytes > CROWDED_SHARE * targetNamed(options.target).tileBytes
    ? recomputedInStage(body, mark.hints)
    : undefined;
}
