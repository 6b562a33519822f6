import type { Module } from "../dsl/nn/module.js";
import { observeForward } from "../dsl/nn/naming.js";
import type { InputTypes, TensorsOf } from "../dsl/trace.js";
import { inferenceGraph } from "../dsl/training.js";
import { Value } from "../dsl/value.js";
import { badInput } from "../ir/base/errors.js";
import { product, showType, sum, type TensorType } from "../ir/base/shape.js";
import { showCount, showTable } from "../ir/base/table.js";

function typesIn(result: unknown): string[] {
  if (result instanceof Value) return [showType(result)];
  return typeof result === "object" && result !== null ? Object.values(result).flatMap(typesIn) : [];
}

function elementsOf(named: readonly [string, TensorType][]): number {
  return sum(named.map(([, { shape }]) => product(shape)));
}

function forward(model: Module, inputs: object): unknown {
  if ("forward" in model && typeof model.forward === "function")
    return model.forward(...Object.values(inputs));
  throw badInput(
    "summary: the model has no forward method; give a function of the inputs as the third argument",
  );
}

/**
 * A table of the layers, with their outputs and parameter counts. It traces `fn`, by default
 * `model.forward` of the inputs in order, and makes no weights.
 */
export function summary<I extends InputTypes>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => unknown = (given) => forward(model, given),
): string {
  const outputs = new Map<Module, string>();
  observeForward(
    (module, result) => outputs.set(module, typesIn(result).join(", ")),
    () =>
      inferenceGraph(model, inputs, (given) => {
        fn(given);
        return {};
      }),
  );
  const parameters = model.namedParameters();
  const modules = model.namedModules();
  // A parameter counts for the innermost module above its first key, so tied ones count once.
  const ownerOf = (key: string): string | undefined =>
    modules.findLast(([path]) => path === "" || key.startsWith(`${path}.`))?.[0];
  const owners = parameters.map(([key]) => ownerOf(key));
  const rows = modules.flatMap(([path, module]) => {
    const own = elementsOf(parameters.filter((_, i) => owners[i] === path));
    const isLeaf = module.namedModules().length === 1;
    return isLeaf || own
      ? [[path || "(model)", module.constructor.name, outputs.get(module) ?? "", showCount(own)]]
      : [];
  });
  const trainable = elementsOf(parameters.filter(([, each]) => each.trainable));
  const total = elementsOf(parameters);
  return [
    showTable("lllr", [["layer", "type", "output", "parameters"], ...rows]),
    `${showCount(total)} parameters: ${showCount(trainable)} trainable, ${showCount(total - trainable)} not`,
  ].join("\n");
}
