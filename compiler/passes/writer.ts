import type { DType } from "../../ir/base/dtype.js";
import type { Combiner, ScalarOp } from "../../ir/base/scalar-ops.js";
import type { Shape, TensorType } from "../../ir/base/shape.js";
import { range } from "../../ir/base/shape.js";
import { type AddNode, addFull } from "../../ir/graph/add-node.js";
import type { BodyBuilder } from "../../ir/graph/builder.js";
import type { Hints, Origin, ValueId } from "../../ir/graph/graph.js";

/** Adds arithmetic to a body on behalf of one node. */
export class Writer {
  constructor(
    readonly into: BodyBuilder,
    private readonly node: { readonly origin: Origin; readonly hints: Hints },
  ) {}

  add(op: Parameters<BodyBuilder["add"]>[0], ...inputs: ValueId[]): ValueId {
    return this.addAll(op, ...inputs)[0];
  }

  /** `add`, as the builders in ir/graph take it. */
  readonly addNode: AddNode<ValueId> = (op, inputs) => this.add(op, ...inputs);

  /** For an op of several results. */
  addAll(op: Parameters<BodyBuilder["add"]>[0], ...inputs: ValueId[]): readonly ValueId[] {
    return this.into.add(op, inputs, this.node.origin, this.node.hints);
  }

  read(key: string, type: TensorType): ValueId {
    return this.into.source({ kind: "state", key }, type, this.node.origin, this.node.hints);
  }

  /** It takes effect when the body ends. */
  write(key: string, x: ValueId): void {
    this.add({ kind: "assign", key, every: "microBatch" }, x);
  }

  full(type: TensorType, value: number): ValueId {
    return addFull(this.addNode, type, value);
  }

  map(fn: ScalarOp, x: ValueId, y: ValueId | { readonly number: number }): ValueId {
    return this.add(
      { kind: "map", fn },
      x,
      typeof y === "number" ? y : this.full(this.into.types[x], y.number),
    );
  }

  select(condition: ValueId, ifTrue: ValueId, ifFalse: ValueId): ValueId {
    return this.add({ kind: "map", fn: "select" }, condition, ifTrue, ifFalse);
  }

  /** Combines all the elements into a scalar. */
  reduceAll(fn: Combiner, x: ValueId): ValueId {
    const axes = range(this.into.types[x].shape.length);
    return axes.length ? this.add({ kind: "reduce", fn, axes }, x) : x;
  }

  reshape(x: ValueId, shape: Shape): ValueId {
    return this.add({ kind: "reshape", shape }, x);
  }

  slice(x: ValueId, start: readonly number[], shape: Shape): ValueId {
    return this.add({ kind: "slice", start, step: shape.map(() => 1), shape }, x);
  }

  cast(x: ValueId, to: DType): ValueId {
    return this.into.types[x].dtype === to ? x : this.add({ kind: "map", fn: "cast", to }, x);
  }
}
