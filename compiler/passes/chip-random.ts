// The graph's part in `randomBits: "chip"`: it marks what the tiles' generators may take over. The marks change no
// value, and schedule/chip-arithmetic.ts acts on them once it is known which vertex does what.

import { BodyBuilder } from "../../ir/graph/builder.js";
import { loadTimeValues } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type ValueId } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { RandomBits } from "../../ir/graph/random.js";
import { interpret, mapBodies } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { oncePerBody } from "./once-per-body.js";
import { accumulatesInHalf, ROUNDING_STREAM, roundingNodes } from "./stochastic.js";
import { withRandomKeys } from "./threading.js";
import { Writer } from "./writer.js";

const annotate = (w: Writer, label: ValueId, x: ValueId): ValueId =>
  w.add({ kind: "map", fn: "annotate" }, label, x);

/** Labels each draw with a number, which it shares with any other that may have the same key. */
export function markDraws(main: Body): Body {
  const sites = new Map<string, number>();
  return oncePerBody(main, (body, mark) => {
    const into = new BodyBuilder();
    const results = interpret(body, into.paramsLike(body), (node, inputs) => {
      const outputs = into.copy({ ...node, op: mapBodies(node.op, mark) }, body, inputs);
      if (!isOp(node, "map") || node.op.draw === undefined) return outputs;
      const type = into.types[outputs[0]];
      const site = `${node.op.draw} ${type.shape}`;
      sites.set(site, sites.get(site) ?? sites.size);
      const w = new Writer(into, node);
      return [annotate(w, w.full(type, sites.get(site) as number), outputs[0])];
    });
    return into.finish(results);
  });
}

/** Has the vertex that computes `x` round it stochastically. */
export function roundedOnChip(w: Writer, x: ValueId, key: ValueId): ValueId {
  return annotate(w, new RandomBits<ValueId>(w.addNode).spread(key, w.into.types[x].shape), x);
}

/**
 * Labels each f16 result that `stochasticRounding` covers with a key, which so reaches the vertex that rounds it.
 * Here that includes a product with f32 partials, whose last step narrows them.
 */
export function markRounding(main: Body, options: ResolvedOptions): Body {
  return withRandomKeys(main, ROUNDING_STREAM, (body) => {
    const rounding = roundingNodes(body);
    const loadTime = loadTimeValues(body);
    // One key serves a whole body, so that it goes to the tiles once.
    let key: ValueId | undefined;
    return (node) => {
      const [result] = node.outputs;
      const narrowsSums =
        isProduct(node) &&
        body.types[result].dtype === "f16" &&
        (node.hints.partials ?? options.partials) === "f32" &&
        !loadTime.has(result);
      const accumulates = accumulatesInHalf(node, options);
      if (!rounding.has(node) && !narrowsSums && !accumulates) return undefined;
      return (inputs, w, thread) => {
        const random = new RandomBits<ValueId>(w.addNode);
        if (key === undefined) key = thread.value = random.derive(thread.value, 1);
        if (accumulates) return w.into.copy(node, body, [...inputs, key]);
        return [roundedOnChip(w, w.into.copy(node, body, inputs)[0], key)];
      };
    };
  });
}
