// Applies the `stages` option, which puts layers in stages by name.
//
// A name covers its own path and all below it: "encoder.1" covers "encoder.1.linear2" but not "encoder.10", and
// "/layer3" covers the ONNX node "/layer3/conv1/Conv". The longest name wins. Ops that no name covers get no stage here,
// and later follow their operands, as the ops between two `stage` scopes do.

import { badInput } from "../../ir/base/errors.js";
import { suggest } from "../../ir/base/messages.js";
import type { Body, Node } from "../../ir/graph/graph.js";
import { mapBodies } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";

/** These go wherever their neighbours do, and their paths are not names of layers. */
const FOLLOWERS: ReadonlySet<string> = new Set(["input", "output", "state"]);

/** The names that cover a node, the longest first. */
export function namesOf({ op, origin: { path, pass } }: Node): string[] {
  if (!path || pass === "update" || FOLLOWERS.has(op.kind)) return [];
  const parents = [...path.matchAll(/[./]/g)].flatMap(({ index }) => [
    path.slice(0, index),
    path.slice(0, index + 1),
  ]);
  return [path, ...parents.filter(Boolean).reverse()];
}

/** `body` has no stages yet. */
export function withNamedStages(body: Body, stages: ResolvedOptions["stages"]): Body {
  const known = new Set<string>();
  const marked = (from: Body): Body => ({
    ...from,
    nodes: from.nodes.map((node): Node => {
      const names = namesOf(node);
      for (const name of names) known.add(name);
      // The body of a call is shared between layers, and has the names of the first.
      const op = node.op.kind === "call" ? node.op : mapBodies(node.op, marked);
      const name = names.find((each) => Object.hasOwn(stages, each));
      if (name === undefined) return { ...node, op };
      const place = stages[name];
      return {
        ...node,
        op,
        hints: { ...node.hints, ...(typeof place === "number" ? { stage: place, ipu: place } : place) },
      };
    }),
  });
  const result = marked(body);
  const unknown = Object.keys(stages).find((name) => !known.has(name));
  if (unknown === undefined) return result;
  throw badInput(
    `option "stages": no layer or op is named ${JSON.stringify(unknown)}; ${suggest(unknown, [...known])}`,
  );
}
