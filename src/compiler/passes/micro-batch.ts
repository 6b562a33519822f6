// The passes over the graph of one micro batch, in order.
import type { Body, Graph } from "../../graph/graph.js";
import type { ResolvedOptions } from "../../program/options.js";
import { half } from "./half.js";
import { applyOpOptions } from "./names.js";
import { simplify } from "./simplify.js";

/** The result repeats nodes on purpose, so it must not be simplified again. */
export function microBatch(graph: Graph, options: ResolvedOptions): Body {
  let body = simplify(applyOpOptions(graph.body, options.ops));
  if (options.half) body = half(body, options.outputMode);
  return body;
}
