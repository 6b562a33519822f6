// Exchanges between replicas. A graph does not know how many replicas will run it, so each op names its group.
import { showType } from "../../ir/base/shape.js";
import type { OpOf, ReplicaGroups } from "../../ir/graph/graph.js";
import { emit1 } from "../primitives.js";
import { checkCount, checkOptionNames, refuse } from "../scope.js";
import type { Value } from "../value.js";
import { tensorOp } from "./operands.js";

/** A number of consecutive replicas, or `size` replicas that are `stride` apart. */
export type Group = number | { readonly size: number; readonly stride?: number };

export function replicaGroups(group: Group): ReplicaGroups {
  if (group === undefined)
    throw refuse(
      "it needs a group: a number of replicas, such as the replicationFactor, or { size, stride }",
    );
  const given = typeof group === "number" ? { size: group } : group;
  checkOptionNames(given, ["size", "stride"]);
  return {
    size: checkCount("the group's size", given.size, 1),
    stride: checkCount("the group's stride", given.stride ?? 1, 1),
  };
}

function collective(fn: OpOf<"collective">["fn"]): (x: Value, group: Group) => Value {
  return tensorOp(fn, (x, group: Group) => {
    const groups = replicaGroups(group);
    if (x.dtype === "bool" && (fn === "allReduce" || fn === "reduceScatter"))
      throw refuse(`it cannot sum ${showType(x)}; cast it first`);
    return emit1({ kind: "collective", fn, groups }, [x]);
  });
}

/** The sum over the group. */
export const allReduce = collective("allReduce");
/** Every member's tensor, stacked on a new axis 0. */
export const allGather = collective("allGather");
/** Member i gets row i of the sum over the group. */
export const reduceScatter = collective("reduceScatter");
/** Row j of member i becomes row i of member j. */
export const allToAll = collective("allToAll");
