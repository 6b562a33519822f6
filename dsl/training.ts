// Graphs of a model: one micro batch of inference, or of training.
import { oneOf } from "../ir/base/checks.js";
import { isFloat } from "../ir/base/dtype.js";
import { badInput } from "../ir/base/errors.js";
import { showValue } from "../ir/base/messages.js";
import { product, showType } from "../ir/base/shape.js";
import type { Graph } from "../ir/graph/graph.js";
import { warnOfHiddenState } from "./nn/hidden-state.js";
import { distinctVariables } from "./nn/members.js";
import { Module } from "./nn/module.js";
import { claim } from "./nn/naming.js";
import { promised } from "./nn/state-dict.js";
import { type Optimizer, sgd } from "./optim/optimizer.js";
import { checkOptimizer } from "./optim/settings.js";
import { minimize } from "./optim/update.js";
import { type InputTypes, type TensorsOf, type Traced, traceGraph } from "./trace.js";
import type { ScalarLoss } from "./types/dtypes.js";
import type { Valid } from "./types/sizes.js";
import { describe, Value } from "./value.js";

export interface GraphOptions {
  /** The seed that the graph will be compiled with, for weights that are read before it runs. */
  readonly seed?: number;
}

export interface TrainingOptions extends GraphOptions {
  /** SGD at 0.01 unless told. */
  readonly optimizer?: Optimizer;
  /** Whether a step's gradient is the mean (the default) or the sum over its micro batches and replicas. */
  readonly gradientReduction?: "mean" | "sum";
}

type Outputs = Readonly<Record<string, Value>>;

function traceModel<I extends InputTypes>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => Outputs,
  { seed }: GraphOptions,
  train?: (outputs: Outputs) => void,
): Graph {
  if (!(model instanceof Module))
    throw badInput(`the model must be an nn.Module, but is ${showValue(model)}`);
  if (typeof fn !== "function")
    throw badInput(`expected a function from the inputs to the outputs, but got ${showValue(fn)}`);
  for (const [key, variable] of distinctVariables(model))
    promised.set(variable, { key, seed: seed ?? promised.get(variable)?.seed ?? 0 });
  const run = (values: Outputs): Outputs => {
    claim(model);
    const outputs = fn(values as TensorsOf<I>);
    warnOfHiddenState(model);
    train?.(outputs);
    return outputs;
  };
  return traceGraph(inputs, run, { training: train !== undefined });
}

/** Like `trace`, with the state named from `model` whichever part of it `fn` uses. */
export function inferenceGraph<I extends InputTypes, O extends Readonly<Record<keyof O, Value>>>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => O,
  options: GraphOptions = {},
): Graph<keyof I & string, keyof O & string, Traced<I, O, false>> {
  return traceModel(model, inputs, fn, options);
}

function lossIn(outputs: Outputs): Value {
  const loss = outputs?.loss;
  if (!(loss instanceof Value)) {
    const names =
      describe(outputs) === "an object" ? `{ ${Object.keys(outputs).join(", ")} }` : describe(outputs);
    throw badInput(
      `training: the function must return the tensor to minimise as { loss }, but returned ${names}`,
    );
  }
  if (!isFloat(loss.dtype) || product(loss.shape) !== 1)
    throw badInput(
      `training: the loss must be a float scalar, but is ${showType(loss)}; reduce it with mean() or sum()`,
    );
  return loss;
}

/** The outputs of a training step, or the message about their loss. */
export type WithLoss<O extends { readonly loss: Value }, K> = Valid<O, "training", ScalarLoss<O["loss"], K>>;

/** One micro batch of training: `fn` in train mode, and an update of `model` that lowers the output `loss`. */
export function trainingGraph<
  I extends InputTypes,
  O extends Readonly<Record<keyof O | "loss", Value>>,
  K = unknown,
>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => WithLoss<O, K>,
  options?: TrainingOptions,
): Graph<keyof I & string, keyof O & string, Traced<I, O, true>>;
export function trainingGraph(
  model: Module,
  inputs: InputTypes,
  fn: (inputs: TensorsOf<InputTypes>) => Outputs,
  options: TrainingOptions = {},
): Graph {
  const { optimizer = sgd({ lr: 0.01 }), gradientReduction = "mean" } = options;
  checkOptimizer(optimizer);
  oneOf(["mean", "sum"])(gradientReduction, "gradientReduction");
  return traceModel(model, inputs, fn, options, (outputs) => {
    const parameters = distinctVariables(model).filter(([, { role }]) => role === "parameter");
    minimize(
      lossIn(outputs),
      parameters.map(([key, weight]) => ({ key, weight })),
      optimizer,
      gradientReduction,
    );
  });
}
