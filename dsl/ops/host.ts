// Ways to look into a running graph: printing, extra outputs and functions on the host.
import type { HostArray } from "../../ir/base/array.js";
import { isFloat } from "../../ir/base/dtype.js";
import { showType, type TensorType } from "../../ir/base/shape.js";
import type { HostFunction, OutputMode } from "../../ir/graph/graph.js";
import { customGradient } from "../autodiff/custom.js";
import { addGradientOutput, addOutput } from "../outputs.js";
import { emit } from "../primitives.js";
import { checkCount, checkOptionNames, op, refuse } from "../scope.js";
import { describe, type Value } from "../value.js";
import { checkDType, checkShape, tensorOp } from "./operands.js";

/** An identity that shows its gradient to `observe`. */
function watchGradient(x: Value, observe: (gradient: Value) => void): Value {
  const backward = (g: Value): Value[] => {
    observe(g);
    return [g];
  };
  return customGradient([x], (same) => same, backward, { observes: true });
}

export interface PrintOptions {
  /** Whether the gradient of the result prints too, as `<title>_gradient`. True by default. */
  readonly gradient?: boolean;
  /** A tensor of more elements shows only `edgeItems` at each end of each axis. */
  readonly threshold?: number;
  readonly edgeItems?: number;
  readonly digits?: number;
}

export const print = tensorOp("print", (x, title: string = "", options: PrintOptions = {}) => {
  checkOptionNames(options, ["gradient", "threshold", "edgeItems", "digits"]);
  if (typeof title !== "string") throw refuse(`the title must be a string, but is ${describe(title)}`);
  const format = {
    threshold: checkCount("threshold", options.threshold ?? 1000),
    edgeItems: checkCount("edgeItems", options.edgeItems ?? 3),
    digits: checkCount("digits", options.digits ?? 4),
  };
  const show = (value: Value, as: string): void => {
    emit({ kind: "host", fn: { name: "print", print: { title: as, ...format } }, results: [] }, [value]);
  };
  show(x, title);
  return options.gradient === false || !isFloat(x.dtype)
    ? x
    : watchGradient(x, (g) => show(g, `${title}_gradient`));
});

function checkAnchor(name: string, mode: OutputMode | undefined): void {
  if (typeof name !== "string") throw refuse(`the output's name must be a string, but is ${describe(name)}`);
  if (typeof mode === "object") checkCount("every", mode?.every, 1);
  else if (mode !== undefined && !["all", "final", "sum"].includes(mode))
    throw refuse(`the mode must be "all", "final", "sum" or { every }, but is ${describe(mode)}`);
}

/** Makes `x` an output of the graph as well, from however deep in a model. */
export const anchor = tensorOp("anchor", (x, name: string, mode?: OutputMode) => {
  checkAnchor(name, mode);
  addOutput(name, x, mode);
  return x;
});

/** Makes the gradient of `x`, which may be a parameter, an output of a graph that takes one. */
export const anchorGradient = tensorOp("anchorGradient", (x, name: string, mode?: OutputMode) => {
  checkAnchor(name, mode);
  if (!isFloat(x.dtype)) throw refuse(`only floats have gradients, but got ${showType(x)}`);
  addGradientOutput(name, x, mode);
  return x;
});

export type HostCallback = (args: HostArray[], replica: number) => HostArray[] | Promise<HostArray[]>;

/** Runs `run` on the host in the middle of every run of the graph. Its results have no gradient. */
export function hostCall(
  name: string,
  args: readonly Value[],
  results: readonly TensorType[],
  run: HostCallback,
): Value[] {
  return op("hostCall", () => {
    if (
      typeof name !== "string" ||
      !Array.isArray(args) ||
      !Array.isArray(results) ||
      typeof run !== "function"
    )
      throw refuse(
        'expected a name, a list of tensors, a list of result types and a function, as in hostCall("f", [x], [f32(2)], ([x]) => [x])',
      );
    const fn: HostFunction = { name, run };
    const types = results.map((type) => ({ dtype: checkDType(type?.dtype), shape: checkShape(type.shape) }));
    return emit({ kind: "host", fn, results: types }, args);
  });
}
