// What a graph's own ops say about how it may be run.
import { product } from "../base/shape.js";
import { entryBodies } from "./entry-points.js";
import { type Body, bodiesOf, type Graph } from "./graph.js";

/** Each run needs the result of the one before: it keeps a cache between runs, takes one as an input, or takes a single token. */
export function isSequential(graph: Graph): boolean {
  const buffers = new Set(graph.states.filter(({ role }) => role !== "random").map(({ key }) => key));
  const keepsState = entryBodies(graph).some(({ nodes }) =>
    nodes.some(({ op }) => op.kind === "assign" && buffers.has(op.key)),
  );
  const inputs = Object.entries(graph.inputs);
  const takesCache = inputs.some(([name]) => /past|cache/i.test(name));
  const takesToken = inputs.length > 0 && inputs[0][1].dtype === "i32" && product(inputs[0][1].shape) === 1;
  return !graph.training && (keepsState || takesCache || takesToken);
}

/** Whether it would compute something else on another number of replicas. */
export function usesReplicas({ body, states }: Graph): boolean {
  const namesThem = ({ nodes }: Body): boolean =>
    nodes.some(
      ({ op, origin }) =>
        op.kind === "collective" || origin.op === "replicaIndex" || bodiesOf(op).some(namesThem),
    );
  return namesThem(body) || states.some(({ groups }) => groups);
}
