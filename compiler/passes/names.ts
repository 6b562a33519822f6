// Names every product, and applies the `ops` option, which refers to ops by those names.

import { badInput } from "../../ir/base/errors.js";
import { suggest } from "../../ir/base/messages.js";
import type { Body } from "../../ir/graph/graph.js";
import { nameOf, UniqueNames } from "../../ir/graph/names.js";
import { isProduct } from "../../ir/graph/products.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import type { OpOptions } from "../../ir/program/options.js";

/**
 * An entry for a product's own name wins over one for the layer or scope that it is in. A scope's first
 * product has the scope's name, so "name#1" means that product alone.
 */
export function applyOpOptions(body: Body, ops: Readonly<Record<string, OpOptions>>): Body {
  const entries = new Map(Object.entries(ops));
  const names = new UniqueNames();
  const known = new Set<string>();
  const planned = new Set<string>();
  const lasts = new Map<Body, Map<string, number>>();
  const lastIn = (from: Body): Map<string, number> => {
    const known = lasts.get(from);
    if (known) return known;
    const forward = from.nodes.filter(({ origin, outputs }) => !origin.pass && outputs.length);
    const last = new Map(forward.map(({ origin, outputs }) => [nameOf(origin), outputs[0]]));
    lasts.set(from, last);
    return last;
  };
  const result = rewriteBody(body, (node, inputs, into, from) => {
    const scope = nameOf(node.origin);
    const label = isProduct(node) ? names.take(scope) : undefined;
    const own = label === scope ? `${scope}#1` : label;
    known.add(scope).add(own ?? scope);
    const ofScope = node.origin.path ? entries.get(scope) : undefined;
    const { mapping: _, ...plan } =
      label === undefined ? {} : { ...ofScope, ...entries.get(label), ...entries.get(own ?? label) };
    if (own !== undefined) planned.add(own).add(scope);
    const origin = label === undefined ? node.origin : { ...node.origin, label };
    // A scope's mapping is for its last result.
    const byScope =
      (node.origin.path || label === undefined) && lastIn(from).get(scope) === node.outputs[0]
        ? entries.get(scope)
        : undefined;
    const byLabel =
      label !== undefined && (label !== scope || !node.origin.path) ? entries.get(label) : undefined;
    const mapping = entries.get(own ?? "")?.mapping ?? byLabel?.mapping ?? byScope?.mapping;
    const op = mapping && node.op.kind === "mapTo" ? { ...node.op, mapping } : node.op;
    const outputs = into.copy({ ...node, op, origin, hints: { ...node.hints, ...plan } }, from, inputs);
    if (!mapping || op.kind === "mapTo") return outputs;
    return outputs.with(
      0,
      into.add(
        { kind: "mapTo", mapping },
        [outputs[0]],
        { ...node.origin, op: "mapTo", path: label ?? scope },
        node.hints,
      )[0],
    );
  });
  for (const [name, { mapping, ...plan }] of entries) {
    if (!known.has(name))
      throw badInput(`options.ops: no op is named ${JSON.stringify(name)}; ${suggest(name, [...known])}`);
    if (Object.keys(plan).length && !planned.has(name))
      throw badInput(
        `options.ops: ${JSON.stringify(name)} is not a matmul or convolution, so it takes a mapping but no ${Object.keys(plan)[0]}`,
      );
  }
  return result;
}
