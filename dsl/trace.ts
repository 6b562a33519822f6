// From a function over tensors to a graph, and back into a trace.
import type { HostArray } from "../ir/base/array.js";
import { DTYPES, type DType } from "../ir/base/dtype.js";
import { type Shape, sameType, showType, type TensorType } from "../ir/base/shape.js";
import type { Body, Graph, State } from "../ir/graph/graph.js";
import { retracers } from "../ir/graph/retrace.js";
import { prune } from "../ir/graph/rewrite.js";
import { replay } from "./body.js";
import { finishBody } from "./finish.js";
import { checkShape } from "./ops/operands.js";
import { addOutput, closeGradientOutputs, outputTypes } from "./outputs.js";
import { currentScope, EMPTY_SCOPE, inScope, op, refuse, scoped } from "./scope.js";
import { type Tensor, typed } from "./tensor.js";
import type { Unnamed } from "./types/sizes.js";
import { checkValue, describe, Frame, inFrame, Value } from "./value.js";
import { closeVariables, type Variable } from "./variable.js";

type Describer<D extends DType> = <const S extends number[]>(...shape: S) => TensorType<D, S>;

function describer<D extends DType>(dtype: D): Describer<D> {
  return (...shape) => op(dtype, () => ({ dtype, shape: checkShape(shape) }));
}

/** `f32(32, 784)` describes an input. */
export const f32 = describer("f32");
export const f16 = describer("f16");
export const i32 = describer("i32");
export const u32 = describer("u32");
export const i8 = describer("i8");
export const u8 = describer("u8");
export const bool = describer("bool");

export type InputTypes = Readonly<Record<string, TensorType>>;

/** The tensors that stand for inputs of these types. */
export type TensorsOf<I extends InputTypes> = {
  -readonly [K in keyof I]: Tensor<I[K]["dtype"], [...I[K]["shape"]]>;
};

/** The signature of a graph whose function takes `I` and returns `O`. */
export type Traced<I, O, Training extends boolean> = Unnamed<{ inputs: I; outputs: O; training: Training }>;

/** Records what `fn` does to tensors of the given types as a static graph. Modules are in eval mode. */
export function trace<I extends InputTypes, O extends Readonly<Record<keyof O, Value>>>(
  inputs: I,
  fn: (inputs: TensorsOf<I>) => O,
): Graph<keyof I & string, keyof O & string, Traced<I, O, false>> {
  return traceGraph(inputs, fn as (inputs: unknown) => O);
}

export interface TraceOptions {
  /** Traces in train mode, and marks the graph as a training step. */
  readonly training?: boolean;
  readonly frozenInputs?: Readonly<Record<string, HostArray>>;
}

/** Each graph's body with its custom gradients still in it. */
const asTraced = new WeakMap<Body, Body>();

export function traceGraph(
  inputs: InputTypes,
  fn: (inputs: Record<string, Value>) => Readonly<Record<string, Value>>,
  { training = false, frozenInputs }: TraceOptions = {},
): Graph {
  const frame = new Frame();
  const build = (): Graph => {
    const values = op("trace", () => addInputs(frame, inputs, fn));
    const results = fn(Object.fromEntries(values));
    op("trace", () => addResults(results));
    closeGradientOutputs();
    const states = closeVariables();
    const traced = prune(frame.builder.finish());
    const body = finishBody(traced);
    asTraced.set(body, traced);
    retracers.set(body, (others) => traceGraph(others, fn, { training, frozenInputs }));
    const live = new Set(traced.nodes.map((node) => ("key" in node.op ? node.op.key : undefined)));
    return {
      inputs: Object.fromEntries(values.map(([name, { dtype, shape }]) => [name, { dtype, shape }])),
      outputs: Object.fromEntries(outputTypes()),
      ...(frozenInputs && { frozenInputs }),
      states: states.filter(({ key }) => live.has(key)),
      training,
      body,
    };
  };
  return inScope({ ...EMPTY_SCOPE, training }, () => inFrame(frame, build));
}

function holdsNames(given: unknown): boolean {
  return (
    typeof given === "object" &&
    given !== null &&
    ![Array, Promise, Value].some((kind) => given instanceof kind)
  );
}

function addInputs(frame: Frame, inputs: InputTypes, fn: unknown): [string, Value][] {
  if (!holdsNames(inputs) || typeof fn !== "function")
    throw refuse(
      "expected inputs by name and a function, as in trace({ x: f32(2, 3) }, ({ x }) => ({ y: x.relu() }))",
    );
  return Object.entries(inputs).map(([name, type]) => {
    if (!DTYPES.includes(type?.dtype) || !Array.isArray(type.shape))
      throw refuse(`input "${name}" must be a type such as f32(32, 784), but is ${describe(type)}`);
    const shape: Shape = [...checkShape(type.shape)];
    const origin = { ...currentScope().origin, op: "input", path: name };
    return [
      name,
      typed(
        frame.valueAt(frame.builder.source({ kind: "input", name }, { dtype: type.dtype, shape }, origin)),
      ),
    ];
  });
}

function addResults(results: Readonly<Record<string, Value>>): void {
  if (!holdsNames(results))
    throw refuse(
      `the function must return tensors by name, as in ({ x }) => ({ y: x.relu() }), but returned ${describe(results)}`,
    );
  for (const [name, value] of Object.entries(results)) {
    if (!(value instanceof Value))
      throw refuse(`output "${name}" must be a tensor, but is ${describe(value)}`);
    scoped({ op: "output", path: name }, () => addOutput(name, value));
  }
}

/** Plays a whole graph into the current trace, reading and setting its state through `variableOf`. */
export function applyGraph(
  graph: Graph,
  inputs: Readonly<Record<string, Value>>,
  variableOf: (state: State) => Variable,
): Record<string, Value> {
  op("graph", () => {
    if (graph.entryPoints)
      throw refuse("it has several entry points; use one of the graphs that it was made from");
    for (const [name, type] of Object.entries(graph.inputs)) {
      const given = Object.hasOwn(inputs, name) ? inputs[name] : undefined;
      if (!given || !sameType(checkValue(given), type))
        throw refuse(
          `input "${name}" must be ${showType(type)}, but is ${given ? showType(given) : "missing"}`,
        );
    }
  });
  const variables = new Map(graph.states.map((state) => [state.key, variableOf(state)]));
  const outputs: [string, Value][] = [];
  const writes: (() => void)[] = [];
  replay(asTraced.get(graph.body) ?? graph.body, [], ({ op: primitive }, [operand]) => {
    switch (primitive.kind) {
      case "input":
        return [inputs[primitive.name]];
      case "state":
        return [variables.get(primitive.key) as Variable];
      case "output":
        outputs.push([primitive.name, operand]);
        return [];
      case "assign":
        writes.push(() => variables.get(primitive.key)?.assign(operand, primitive.every));
        return [];
      default:
        return undefined;
    }
  });
  for (const write of writes) write();
  return Object.fromEntries(outputs);
}
