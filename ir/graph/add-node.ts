// Lets one piece of code build nodes for both the DSL and the compiler, which refer to values differently.

import { array } from "../base/array.js";
import type { TensorType } from "../base/shape.js";
import type { Op } from "./graph.js";
import type { SourceKind } from "./infer.js";

/** Adds one node and returns its result. `V` is however the caller refers to values. */
export type AddNode<V> = (op: Exclude<Op, { kind: SourceKind }>, inputs: V[]) => V;

/** A tensor with `value` in every element. */
export function addFull<V>(add: AddNode<V>, { dtype, shape }: TensorType, value: number): V {
  const ones = shape.map(() => 1);
  return add({ kind: "broadcast", shape }, [
    add({ kind: "constant", value: array([value], ones, dtype) }, []),
  ]);
}
