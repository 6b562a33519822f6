import type { DType } from "../base/dtype.js";
import type { Shape } from "../base/shape.js";
import * as ops from "./ops/index.js";
import { Value } from "./value.js";

type Ops = typeof ops;
type Methods = {
  [K in keyof Ops]: Ops[K] extends (x: Value, ...args: infer A) => infer R
    ? (...args: A) => R extends Value ? Tensor<any, any> : R
    : never;
};

export interface Tensor<D extends DType = DType, S extends Shape = Shape> extends Value, Methods {
  readonly dtype: D;
  readonly shape: S;
}

for (const [name, fn] of Object.entries(ops))
  Object.defineProperty(Value.prototype, name, {
    value(this: Value, ...args: unknown[]) {
      return Reflect.apply(fn, undefined, [this, ...args]);
    },
  });

export function typed<D extends DType = DType, S extends Shape = Shape>(value: Value): Tensor<D, S> {
  return value as Tensor<D, S>;
}
