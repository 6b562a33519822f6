// Gradients of what has been traced so far. They are ordinary nodes, so they can be differentiated again.

import { isFloat } from "../../ir/base/dtype.js";
import { product, showType } from "../../ir/base/shape.js";
import { div } from "../ops/arithmetic.js";
import { gradientOutputs } from "../outputs.js";
import { convert, filled, withShape, zerosFor } from "../primitives.js";
import { currentScope, op, refuse } from "../scope.js";
import { leavesOf, matching, type Tree } from "../tree.js";
import type { Differentiable, ScalarLoss } from "../types/dtypes.js";
import type { Concrete, Noting, Valid } from "../types/sizes.js";
import { checkValue, currentFrame, describe, type Frame, type Value } from "../value.js";
import { inBackwardOf } from "./rule.js";
import { sweep } from "./sweep.js";
import { varyingIn } from "./varying.js";

export const SAME_AS_OUTPUT = "the cotangent must have the types of the output";

/** The gradient of `seed` times `loss` for each value, or undefined where the loss does not depend on it. */
export function gradients(loss: Value, values: readonly Value[], seed?: Value): (Value | undefined)[] {
  return op("grad", () => {
    if (typeof loss === "function")
      throw refuse("it takes a loss, as in grad(f(x), [x]); for the gradient as a function, use jacrev(f)");
    if (!isFloat(checkValue(loss).dtype) || product(loss.shape) !== 1)
      throw refuse(
        `the loss must be a float scalar, but is ${showType(loss)}; reduce it with sum() or mean(), or pass a cotangent`,
      );
    const frame = currentFrame();
    const start = inBackwardOf(frame.builder.producer(frame.idOf(loss)) ?? currentScope(), () =>
      seed ? withShape(seed, loss.shape) : filled(loss.shape, 1, loss.dtype),
    );
    return pullBack([loss], [start], values, seed);
  });
}

/** The gradient for each value, from a cotangent for each output. Anchored gradients are divided by `scale`. */
function pullBack(
  outputs: readonly Value[],
  cotangents: readonly Value[],
  values: readonly Value[],
  scale?: Value,
): (Value | undefined)[] {
  if (!Array.isArray(values))
    throw refuse(`expected a list of tensors, as in grad(loss, [w, b]), but got ${describe(values)}`);
  const odd = [...outputs, ...values].find((value) => !isFloat(checkValue(value).dtype));
  if (odd) throw refuse(`only floats have gradients, but got ${showType(odd)}`);
  const frame = currentFrame();
  const seeds = outputs.map((output, i) => [frame.idOf(output), cotangents[i]] as const);
  const wanted = values.map((value) => frame.idOf(value));
  checkNothingHidden(frame, values);
  const anchors = frame.parent ? [] : gradientOutputs();
  const all = [...wanted, ...anchors.map(({ value }) => frame.idOf(value))];
  const found = sweep({ frame, read: (id) => frame.valueAt(id) }, seeds, all);
  for (const [i, anchor] of anchors.entries())
    anchor.gradient = inBackwardOf(anchor.scope, () => {
      const gradient = found[wanted.length + i] ?? zerosFor(anchor.value);
      return scale ? convert(div(convert(gradient, "f32"), scale), gradient.dtype) : gradient;
    });
  return found.slice(0, wanted.length);
}

/** Inside a body, the ops outside cannot be seen, and a path through them would be left out in silence. */
function checkNothingHidden(frame: Frame, values: readonly Value[], used: readonly Value[] = []): void {
  const { parent } = frame;
  if (!parent) return;
  const sources = values.filter((value) => !frame.defines(value));
  const outer = [...new Set([...used, ...frame.captured.keys()])].filter((value) => !frame.defines(value));
  const varying = varyingIn(
    parent.builder,
    sources.map((value) => parent.idOf(value)),
  );
  const hidden = outer.find((value) => !sources.includes(value) && varying.has(parent.idOf(value)));
  if (hidden)
    throw refuse(
      `inside a loop, cond, call or transform, it cannot follow a ${showType(hidden)} that was computed outside from one of its tensors; compute it inside, detach it, or use vjp`,
    );
  checkNothingHidden(parent, sources, outer);
}

/**
 * The gradient of a scalar for each tensor in the list: zeros for one that it does not depend on. With a
 * `cotangent` of the output's own types, the output may be any tensor, or a list or record of them, and the
 * result is the vector-Jacobian product.
 */
export function grad<
  const T extends readonly Value[],
  const Y extends Tree = Value,
  C = undefined,
  K = unknown,
>(
  output: Valid<
    Y,
    "grad",
    Concrete<C, K> extends true ? ([C] extends [undefined] ? ScalarLoss<Y, K> : true) : true
  >,
  tensors: Valid<T, "grad", Differentiable<T, K>>,
  cotangent?: Noting<C, NoInfer<Y>, K>,
): { -readonly [I in keyof T]: T[I] };
export function grad(output: Tree, tensors: readonly Value[], cotangent?: Tree): Value[] {
  return op("grad", () => {
    const found =
      cotangent === undefined
        ? gradients(output as Value, tensors)
        : pullBack(leavesOf(output), matching(cotangent, output, SAME_AS_OUTPUT), tensors);
    return found.map((gradient, i) => gradient ?? zerosFor(tensors[i]));
  });
}
