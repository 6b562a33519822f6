// Keeps 1/R of the optimiser's state on each replica. A gradient is reduce-scattered, the update runs
// on that shard for as long as it is elementwise, and the new weight is all-gathered.

import { ceilDiv, product, range, type Shape } from "../../ir/base/shape.js";
import {
  type Body,
  type Graph,
  isOp,
  keysInRole,
  type Node,
  type ReplicaGroups,
  type ValueId,
} from "../../ir/graph/graph.js";
import type { Writer } from "../passes/writer.js";
import { type Division, followingElementwise, partwise } from "./partwise.js";
import { Roles } from "./roles.js";

/** The shards of a smaller tensor would save less memory than their code takes. */
const LEAST_SHARDED_ELEMENTS = 2048;

/** A shard is a run of rows. Where they do not divide evenly, rows of zeros follow the last. */
export function replicaShardShape(shape: Shape, count: number): Shape {
  return shape.with(0, ceilDiv(shape[0], count));
}

/** The shards of a whole tensor, along a new axis 0. */
function stacked(writer: Writer, whole: ValueId, count: number): ValueId {
  const { shape } = writer.into.types[whole];
  const [shard, zeros] = [replicaShardShape(shape, count), shape.map(() => 0)];
  const after = zeros.with(0, count * shard[0] - shape[0]);
  const padded = writer.add({ kind: "pad", before: zeros, after, between: zeros, value: 0 }, whole);
  // A reshape would first move the tensor, wherever a shard ends inside a block.
  const runs = range(count).map((i) =>
    writer.reshape(writer.slice(padded, zeros.with(0, i * shard[0]), shard), [1, ...shard]),
  );
  return writer.add({ kind: "concat", axis: 0 }, ...runs);
}

function overReplicas(groups: ReplicaGroups): Division {
  const { size } = groups;
  return {
    shapesOf: (whole) => [replicaShardShape(whole, size)],
    stateOf: (key) => ({ kind: "state", key, part: { of: key, shardedOver: groups } }),
    cut: (writer, whole) =>
      writer.add({ kind: "machine", action: "ownRow", groups }, stacked(writer, whole, size)),
    join(writer, [shard], whole) {
      const rows = writer.add({ kind: "collective", fn: "allGather", groups }, shard);
      const shape = whole.with(0, size * replicaShardShape(whole, size)[0]);
      return writer.slice(
        writer.reshape(rows, shape),
        whole.map(() => 0),
        whole,
      );
    },
    total: (writer, [sum]) => writer.add({ kind: "collective", fn: "allReduce", groups }, sum),
    reduce: (writer, op, whole) => writer.add({ ...op, fn: "reduceScatter" }, stacked(writer, whole, size)),
  };
}

/** `groups` are those of the replicas that hold the same weights. */
export function shardOptimizerState(body: Body, { states }: Graph, groups: ReplicaGroups): Body {
  if (groups.size === 1) return body;
  const roles = new Roles(body);
  const isScattered = (node: Node): boolean => {
    if (!roles.late.has(node) || !isOp(node, "collective") || node.op.fn !== "allReduce") return false;
    const [{ size, stride }, { shape }] = [node.op.groups, body.types[node.outputs[0]]];
    const isWorthIt = product(shape) >= LEAST_SHARDED_ELEMENTS && shape[0] >= size;
    return size === groups.size && stride === groups.stride && isWorthIt;
  };
  const gradients = followingElementwise(body, roles, isScattered);
  const optimizers = keysInRole(states, "optimizer");
  const keys = new Set(
    body.nodes.flatMap(({ op }) => {
      const assignment = op.kind === "state" && optimizers.has(op.key) && roles.assignments.get(op.key);
      return assignment && gradients.has(roles.operandsOf(assignment)[0]) ? op.key : [];
    }),
  );
  const sharded = followingElementwise(
    body,
    roles,
    (node) => isScattered(node) || (isOp(node, "state") && keys.has(node.op.key)),
  );
  return partwise(body, roles, sharded, keys, overReplicas(groups));
}
