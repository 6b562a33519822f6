// Trace, compile and open in one call.
import { type Fields, pick } from "../base/checks.js";
import type { TaskOptions } from "../base/progress.js";
import type { Module } from "../dsl/nn/module.js";
import type { InputTypes, TensorsOf } from "../dsl/trace.js";
import { inferenceGraph, type TrainingOptions, trainingGraph } from "../dsl/training.js";
import type { Value } from "../dsl/value.js";
import type { Graph } from "../graph/graph.js";
import type { CompileOptions } from "../program/options.js";
import { compile } from "./compile.js";
import type { Engine } from "./engine.js";
import {
  CACHE_FIELDS,
  type CacheOptions,
  COMPILE_FIELDS,
  checkOptions,
  ENGINE_FIELDS,
  type EngineOptions,
  TASK_FIELDS,
} from "./options.js";
import { simulate } from "./simulate.js";

export type ModelOptions = CompileOptions & EngineOptions & CacheOptions & TaskOptions;

const MODEL_FIELDS: Fields<ModelOptions> = {
  ...COMPILE_FIELDS,
  ...ENGINE_FIELDS,
  ...CACHE_FIELDS,
  ...TASK_FIELDS,
};

/** `trainingGraph` checks the values. */
const TRAINING_FIELDS: Fields<Omit<TrainingOptions, "seed">> = {
  optimizer: () => {},
  gradientReduction: () => {},
};

async function open<I extends string, O extends string>(
  graph: Graph<I, O>,
  options: ModelOptions,
): Promise<Engine<I, O>> {
  const program = await compile(
    graph,
    pick<CompileOptions & CacheOptions & TaskOptions>(options, {
      ...COMPILE_FIELDS,
      ...CACHE_FIELDS,
      ...TASK_FIELDS,
    }),
  );
  return simulate(program, pick<EngineOptions & TaskOptions>(options, { ...ENGINE_FIELDS, ...TASK_FIELDS }));
}

/** An engine that runs `fn` with `model` in eval mode. `inputs` describes one micro batch. */
export async function inferenceModel<I extends InputTypes, O extends Readonly<Record<keyof O, Value>>>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => O,
  options: ModelOptions = {},
): Promise<Engine<keyof I & string, keyof O & string>> {
  checkOptions(options, MODEL_FIELDS);
  return open(inferenceGraph(model, inputs, fn, { seed: options.seed }), options);
}

/** An engine that runs `fn` with `model` in train mode, and updates `model` to lower the output `loss`. */
export async function trainingModel<
  I extends InputTypes,
  O extends Readonly<Record<keyof O | "loss", Value>>,
>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => O,
  options: ModelOptions & TrainingOptions = {},
): Promise<Engine<keyof I & string, keyof O & string>> {
  checkOptions(options, MODEL_FIELDS, TRAINING_FIELDS);
  const { optimizer, gradientReduction, seed } = options;
  return open(trainingGraph(model, inputs, fn, { optimizer, gradientReduction, seed }), options);
}
