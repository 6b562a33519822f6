// What the transforms share. Each starts by tracing the user's function into a closed body.
import type { TensorType } from "../../ir/base/shape.js";
import type { Body } from "../../ir/graph/graph.js";
import { sweep } from "../autodiff/sweep.js";
import { closeBody, outerValues, traceBody } from "../body.js";
import { refuse } from "../scope.js";
import { leavesOf, type Tree } from "../tree.js";
import { currentFrame, type Value } from "../value.js";

export interface TracedFunction {
  /** Takes the arguments' leaves, then `assigned` and `captured`. Gives the result's leaves, then `assigned`. */
  readonly body: Body;
  /** The structure of the result. Its leaves belong to the body. */
  readonly result: Tree;
  readonly assigned: readonly Value[];
  readonly captured: readonly Value[];
}

export function traceFunction(types: readonly TensorType[], fn: (params: Value[]) => Tree): TracedFunction {
  let result!: Tree;
  const open = traceBody(types, (params) => {
    result = checkResult(fn(params));
    return leavesOf(result);
  });
  return { body: closeBody(open), result, ...outerValues(open) };
}

export function checkResult(result: Tree | undefined): Tree {
  if (result !== undefined) return result;
  throw refuse("the function must return a tensor, or a list or record of tensors, but returned nothing");
}

/** What a tensor holds now. It stays so if the tensor is a variable that is set later. */
export function snapshot(x: Value): Value {
  const frame = currentFrame();
  return frame.valueAt(frame.idOf(x));
}

/** The gradients of `wanted`, by a backward pass over the current frame. Undefined is zero. */
export function sweepHere(
  outputs: readonly (Value | undefined)[],
  cotangents: readonly Value[],
  wanted: readonly Value[],
): (Value | undefined)[] {
  const frame = currentFrame();
  return sweep(
    { frame, read: (id) => frame.valueAt(id) },
    outputs.flatMap((y, i) => (y ? [[frame.idOf(y), cotangents[i]] as const] : [])),
    wanted.map((x) => frame.idOf(x)),
  );
}
