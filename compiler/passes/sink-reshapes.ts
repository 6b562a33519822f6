// Moves a reshape below the elementwise nodes after it, since it would keep them from fusing with those before it:
//
//   silu(reshape(norm))   becomes   reshape(silu(norm))
//
// One that has only such nodes between it and the outputs moves too, since the host reshapes an output for nothing.

import { sameShape } from "../../ir/base/shape.js";
import { useCounts } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import { Writer } from "./writer.js";

/** The values that something other than maps and outputs depends on. */
function usedOnDevice({ nodes, results }: Body): Set<ValueId> {
  const used = new Set(results);
  for (const { op, inputs, outputs } of nodes.toReversed())
    if (op.kind === "map" ? used.has(outputs[0]) : op.kind !== "output")
      for (const id of inputs) used.add(id);
  return used;
}

/** The results of reshapes that are the only use of what a map has made, or that lead only to outputs. */
function movableIn(body: Body): Set<ValueId> {
  const uses = useCounts(body);
  const mapped = new Set(body.nodes.flatMap((node) => (isOp(node, "map") ? node.outputs : [])));
  const onDevice = usedOnDevice(body);
  const isMovable = (node: Node): boolean =>
    isOp(node, "reshape") &&
    ((mapped.has(node.inputs[0]) && uses[node.inputs[0]] === 1) || !onDevice.has(node.outputs[0]));
  return new Set(body.nodes.filter(isMovable).map(({ outputs }) => outputs[0]));
}

export function sinkReshapes(main: Body): Body {
  const movables = new Map<Body, Set<ValueId>>();
  return rewriteBody(main, (node, inputs, into, from) => {
    if (!isOp(node, "map")) return undefined;
    const movable = movables.get(from) ?? movableIn(from);
    movables.set(from, movable);
    const reshapes = inputs.map((id, i) => (movable.has(node.inputs[i]) ? into.producer(id) : undefined));
    const first = reshapes.find((each) => each !== undefined);
    if (!first) return undefined;
    const { shape } = into.types[first.inputs[0]];
    const numbers = inputs.map((id) => into.numberBehind(id));
    const follows = (each: Node | undefined, i: number): boolean =>
      each ? sameShape(into.types[each.inputs[0]].shape, shape) : numbers[i] !== undefined;
    if (!reshapes.every(follows)) return undefined;
    const w = new Writer(into, node);
    const operands = inputs.map(
      (id, i) =>
        reshapes[i]?.inputs[0] ?? w.full({ dtype: into.types[id].dtype, shape }, numbers[i] as number),
    );
    movable.add(node.outputs[0]);
    return [w.reshape(w.add(node.op, ...operands), from.types[node.outputs[0]].shape)];
  });
}
