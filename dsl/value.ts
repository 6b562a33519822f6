// Traced values, and the frames that they live in: one frame for each body under construction.
import type { DType } from "../ir/base/dtype.js";
import { MAX_ELEMENTS, MAX_NESTING, MAX_PRIMITIVES, MAX_RANK } from "../ir/base/limits.js";
import { product, type Shape, showType, type TensorType } from "../ir/base/shape.js";
import { BodyBuilder } from "../ir/graph/builder.js";
import type { ValueId } from "../ir/graph/graph.js";
import { op, refuse } from "./scope.js";

/** A tensor without static types. It has no data: it stands for a value in a graph. */
export abstract class Value implements TensorType {
  readonly dtype: DType;
  readonly shape: Shape;

  constructor(type: TensorType) {
    checkSize(type);
    this.dtype = type.dtype;
    this.shape = type.shape;
  }

  /** @internal Gives the value an id in a frame that has not used it yet. */
  abstract enter(frame: Frame): ValueId;

  toString(): string {
    return `Tensor ${showType(this)}`;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }

  /** Always throws: a traced tensor has no number to give. */
  item(): never {
    return op("item", () => noData(this));
  }

  [Symbol.toPrimitive](hint: string): string {
    return hint === "string" ? this.toString() : op("trace", () => noData(this));
  }
}

function checkSize(type: TensorType): void {
  const { shape } = type;
  if (shape.length > MAX_RANK)
    throw refuse(
      `a tensor would have ${shape.length} axes, but the limit is ${MAX_RANK}; merge some with reshape`,
    );
  if (product(shape) > MAX_ELEMENTS || shape.some((size) => size > MAX_ELEMENTS))
    throw refuse(
      `a tensor would be ${showType(type)}, but the limit is ${MAX_ELEMENTS} elements; check its sizes`,
    );
}

/** Ops that give a list call this before they make it. */
export function checkPrimitives(count: number): number {
  if (count <= MAX_PRIMITIVES) return count;
  throw refuse(
    `the graph would pass the limit of ${MAX_PRIMITIVES} primitive ops; a JavaScript loop unrolls, so use forLoop or call`,
  );
}

function noData(value: Value): never {
  throw refuse(
    `a traced tensor (${showType(value)}) has no value yet, so it cannot be used as a JavaScript number. ` +
      "Compute with methods such as add and lt, branch with cond or where, index with dynamicSlice, " +
      "or return it as an output",
  );
}

/** A node's result or a body's parameter. */
class Traced extends Value {
  readonly #owner: Frame;

  constructor(type: TensorType, owner: Frame) {
    super(type);
    this.#owner = owner;
  }

  enter(frame: Frame): ValueId {
    for (let outer = frame.parent; outer; outer = outer.parent)
      if (outer === this.#owner) return frame.capture(this);
    throw refuse(
      this.#owner.root === frame.root
        ? `this ${showType(this)} was made inside a loop, cond, call or transform and is used outside it; return it from the body`
        : `this ${showType(this)} belongs to another trace; compute it in this one, or pass it as an input`,
    );
  }
}

export class Frame {
  readonly builder = new BodyBuilder();
  readonly root: Frame;
  readonly depth: number;
  /** The outer values that the body uses, with the parameters that stand for them. */
  readonly captured = new Map<Value, ValueId>();
  /** The variables set in this body, in the order of their first assignment. */
  readonly assigned = new Set<Value>();
  /** The `recompute` scopes so far. Each body numbers its own, so that equal bodies stay equal and share their code. */
  recomputations = 0;
  private readonly ids = new Map<Value, ValueId>();
  private readonly values: Value[] = [];
  /** In the root: the results made in all its frames. */
  private made = 0;

  constructor(readonly parent?: Frame) {
    this.root = parent?.root ?? this;
    this.depth = parent ? parent.depth + 1 : 0;
    if (this.depth > MAX_NESTING)
      throw refuse(
        `loops, conds and calls nest deeper than the limit of ${MAX_NESTING}; a graph is static, so recursion must end while tracing`,
      );
  }

  idOf(value: Value): ValueId {
    let id = this.ids.get(value);
    if (id === undefined) {
      id = checkValue(value).enter(this);
      this.ids.set(value, id);
    }
    return id;
  }

  valueAt(id: ValueId): Value {
    if (!this.values[id]) {
      checkPrimitives(++this.root.made);
      this.values[id] = new Traced(this.builder.types[id], this);
      this.ids.set(this.values[id], id);
    }
    return this.values[id];
  }

  /** Whether the value was made in this frame, not brought in from outside. */
  defines(value: Value): boolean {
    return this.values[this.ids.get(value) ?? -1] === value;
  }

  param({ dtype, shape }: TensorType): Value {
    return this.valueAt(this.builder.param({ dtype, shape }));
  }

  capture(outer: Value): ValueId {
    const id = this.captured.get(outer) ?? this.idOf(this.param(outer));
    this.captured.set(outer, id);
    return id;
  }

  /** From here on, `variable` stands for `value`. */
  rebind(variable: Value, value: Value): void {
    this.ids.set(variable, this.idOf(value));
    this.assigned.add(variable);
  }
}

let current: Frame | undefined;

export function isTracing(): boolean {
  return current !== undefined;
}

export function currentFrame(): Frame {
  if (current) return current;
  throw refuse(
    "tensors can be computed only while tracing: inside trace(), inferenceModel() or trainingModel()",
  );
}

export function inFrame<T>(frame: Frame, fn: () => T): T {
  const outer = current;
  current = frame;
  try {
    return fn();
  } finally {
    current = outer;
  }
}

/** Returns a getter for something that each trace has one of. */
export function perTrace<T>(make: () => T): () => T {
  const made = new WeakMap<Frame, T>();
  return () => {
    const { root } = currentFrame();
    if (!made.has(root)) made.set(root, make());
    return made.get(root) as T;
  };
}

/** Says what a wrong argument is, without printing its data. */
export function describe(given: unknown): string {
  if (given instanceof Value) return showType(given);
  if (given instanceof Promise) return "a promise; a traced function cannot be async";
  if (Array.isArray(given)) return "a list";
  if (typeof given === "function") return "a function";
  if (typeof given !== "object" || given === null)
    return typeof given === "string" ? `"${given}"` : String(given);
  return "data" in given ? "a host array; wrap it in constant()" : "an object";
}

export function checkValue(given: unknown): Value {
  if (given instanceof Value) return given;
  throw refuse(`expected a tensor, but got ${describe(given)}`);
}
