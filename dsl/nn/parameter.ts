// The state that modules own.
import { HostArray } from "../../ir/base/array.js";
import { DTYPES, type DType, isFloat } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import type { Shape, TensorType } from "../../ir/base/shape.js";
import { StateCell } from "../../ir/graph/state.js";
import { type Group, replicaGroups } from "../ops/collectives.js";
import { op, refuse } from "../scope.js";
import type { Tensor } from "../tensor.js";
import type { Valid } from "../types/sizes.js";
import type { SameTensor } from "../types/trees.js";
import { describe, type Value } from "../value.js";
import { Variable } from "../variable.js";
import { type Init, init, initialValue } from "./init.js";

/** A tensor that stays on the device between runs: a parameter or a buffer. */
export type Parameter<D extends DType = DType, S extends Shape = Shape> = Tensor<D, S> & {
  /** Whether training updates it. Set this before tracing. */
  trainable: boolean;
  /** Inside a trace: gives it a new value, for the rest of the trace and for later micro batches. */
  assign<X, V extends Value, K>(this: X, value: Valid<V, "assign", SameTensor<V, X, K>>): void;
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

/**
 * Makes each row of a parameter or buffer the value of one group of replicas. The model sees one row, and
 * a gradient is reduced within its group. State dictionaries hold all the rows.
 */
export function perReplicaGroup<D extends DType>(rows: Parameter<D>, group: Group): Parameter<D> {
  return op("nn.perReplicaGroup", () => {
    const old = rows as Value;
    if (!(old instanceof Variable) || old.groups || !old.shape[0])
      throw refuse(`expected a parameter or buffer with a row for each group, but got ${describe(old)}`);
    const { dtype, shape, role, cell, trainable } = old;
    const groups = { ...replicaGroups(group), count: shape[0] };
    if (groups.count % groups.stride !== 0)
      throw refuse(
        `with a stride of ${groups.stride} there must be a multiple of that many rows, but there are ${groups.count}`,
      );
    const variable = new Variable({ type: { dtype, shape: shape.slice(1) }, role, cell, trainable, groups });
    if (transient.has(old)) transient.add(variable);
    return variable as Value as Parameter<D>;
  });
}

export interface BufferOptions {
  readonly persistent?: boolean;
}

/** State that only `assign` changes. It starts as zeros unless told. State dictionaries hold it if it is persistent. */
export function buffer<D extends DType, S extends Shape>(
  type: TensorType<D, S>,
  fill?: Init | number,
  { persistent = true }: BufferOptions = {},
): Parameter<D, [...S]> {
  const variable = declare("buffer", type, fill);
  if (!persistent) transient.add(variable);
  return variable as Value as Parameter<D, [...S]>;
}
