// The state that modules own.
import { HostArray } from "../../base/array.js";
import { showValue } from "../../base/checks.js";
import { DTYPES, type DType, isFloat } from "../../base/dtype.js";
import { badInput } from "../../base/errors.js";
import type { Shape, TensorType } from "../../base/shape.js";
import { StateCell } from "../../graph/state.js";
import type { Tensor } from "../tensor.js";
import type { Value } from "../value.js";
import { Variable } from "../variable.js";
import { type Init, init, initialValue } from "./init.js";

/** A tensor that stays on the device between runs: a parameter or a buffer. */
export type Parameter<D extends DType = DType, S extends Shape = Shape> = Tensor<D, S> & {
  /** Whether training updates it. Set this before tracing. */
  trainable: boolean;
  /** Inside a trace: gives it a new value, for the rest of the trace and for later micro batches. */
  assign(value: Value): void;
};

/** The buffers that state dictionaries leave out. */
export const transient = new WeakSet<Variable>();

export function copyOf({ dtype, shape, data }: HostArray): HostArray {
  return new HostArray(dtype, shape, data.slice());
}

/** A cell whose value is made when it is first read. */
export function lazyCell(type: TensorType, fill: Init | number): StateCell {
  const how = typeof fill === "number" ? init.constant(fill) : fill;
  return new StateCell((context) => initialValue(type, how, context));
}

function declare(role: "parameter" | "buffer", given: TensorType, fill: Init | number | undefined): Variable {
  if (!DTYPES.includes(given?.dtype) || !Array.isArray(given.shape))
    throw badInput(`nn.${role}: expected a type such as f32(3, 4), or an array, but got ${showValue(given)}`);
  const type = { dtype: given.dtype, shape: [...given.shape] };
  if (role === "parameter" && !isFloat(type.dtype))
    throw badInput(`nn.parameter: ${type.dtype} has no gradient; use f32 or f16, or make it an nn.buffer`);
  if (given instanceof HostArray && fill === undefined) {
    const value = copyOf(given);
    return new Variable({ type, role, cell: new StateCell(() => value) });
  }
  const start = fill ?? (role === "buffer" ? 0 : undefined);
  if (typeof start !== "number" && typeof start !== "function")
    throw badInput(
      `nn.${role}: the initial value must be a number or a distribution such as nn.init.normal(), but is ${showValue(fill)}`,
    );
  return new Variable({ type, role, cell: lazyCell(type, start) });
}

/** A tensor for training to update, once it is a field of a module. Give an array, or a type and how to fill it. */
export function parameter<D extends DType, S extends Shape>(
  type: TensorType<D, S>,
  fill?: Init | number,
): Parameter<D, [...S]> {
  return declare("parameter", type, fill) as Value as Parameter<D, [...S]>;
}

/** State that only `assign` changes. It starts as zeros unless told. State dictionaries hold it if it is persistent. */
export function buffer<D extends DType, S extends Shape>(
  type: TensorType<D, S>,
  fill?: Init | number,
  { persistent = true }: { readonly persistent?: boolean } = {},
): Parameter<D, [...S]> {
  const variable = declare("buffer", type, fill);
  if (!persistent) transient.add(variable);
  return variable as Value as Parameter<D, [...S]>;
}
