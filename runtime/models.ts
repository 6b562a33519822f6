// Trace, compile and open in one call.

import type { Module } from "../dsl/nn/module.js";
import type { InputTypes, TensorsOf, Traced } from "../dsl/trace.js";
import { inferenceGraph, type TrainingOptions, trainingGraph, type WithLoss } from "../dsl/training.js";
import type { Noting } from "../dsl/types/sizes.js";
import type { Value } from "../dsl/value.js";
import { type Fields, pick } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import type { Progress, TaskOptions } from "../ir/base/progress.js";
import { TASK_FIELDS } from "../ir/base/progress.js";
import type { Graph } from "../ir/graph/graph.js";
import type { CompileOptions } from "../ir/program/options.js";
import { compile } from "./compile.js";
import type { Engine } from "./engine.js";
import {
  CACHE_FIELDS,
  type CacheOptions,
  COMPILE_FIELDS,
  checkOptions,
  ENGINE_FIELDS,
  type EngineOptions,
  type Given,
} from "./options.js";
import { ProgressBar } from "./progress-bar.js";
import { simulate } from "./simulate.js";
import type { Run } from "./types.js";

export interface ModelOptions extends CompileOptions, EngineOptions, CacheOptions, TaskOptions {}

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

type Step<Output extends string = string> = (
  inputs: TensorsOf<InputTypes>,
) => Readonly<Record<Output, Value>>;

async function open(graph: Graph, checked: Given<ModelOptions>): Promise<Engine> {
  const options = checked as ModelOptions;
  const bar = options.verbose ? new ProgressBar() : undefined;
  const onProgress = (progress: Progress): void => {
    bar?.update(progress.phase, progress.done, progress.total);
    options.onProgress?.(progress);
  };
  const task = { signal: options.signal, onProgress };
  try {
    const program = await compile(graph, {
      ...pick(options, COMPILE_FIELDS),
      ...pick(options, CACHE_FIELDS),
      ...task,
    });
    const engine = await simulate(program, { ...pick(options, ENGINE_FIELDS), ...task });
    bar?.finish("Compiled", 1, "");
    return engine;
  } finally {
    bar?.clear();
  }
}

/** An engine that runs `fn` with `model` in eval mode. `inputs` describes one micro batch. */
export function inferenceModel<
  I extends InputTypes,
  O extends Readonly<Record<keyof O, Value>>,
  const P = unknown,
  K = unknown,
>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => O,
  options?: Noting<P, Given<ModelOptions>, K>,
): Promise<Engine<keyof I & string, keyof O & string, Run<Traced<I, O, false>, P, K>>>;
export async function inferenceModel(
  model: Module,
  inputs: InputTypes,
  fn: Step,
  options: Given<ModelOptions> = {},
): Promise<Engine> {
  checkOptions(options, MODEL_FIELDS);
  return open(inferenceGraph(model, inputs, fn, { seed: options.seed }), options);
}

/** An engine that runs `fn` with `model` in train mode, and updates `model` to lower the output `loss`. */
export function trainingModel<
  I extends InputTypes,
  O extends Readonly<Record<keyof O | "loss", Value>>,
  const P = unknown,
  K = unknown,
>(
  model: Module,
  inputs: I,
  fn: (inputs: TensorsOf<I>) => WithLoss<O, K>,
  options?: Noting<P, Given<ModelOptions> & TrainingOptions, K>,
): Promise<Engine<keyof I & string, keyof O & string, Run<Traced<I, O, true>, P, K>>>;
export async function trainingModel(
  model: Module,
  inputs: InputTypes,
  fn: Step<"loss">,
  options: Given<ModelOptions> & TrainingOptions = {},
): Promise<Engine> {
  checkOptions(options, MODEL_FIELDS, TRAINING_FIELDS);
  const { optimizer, gradientReduction, seed } = options;
  const trainer = await open(
    trainingGraph(model, inputs, fn, { optimizer, gradientReduction, seed }),
    options,
  );
  const inEvalMode = forValidation(options as ModelOptions);
  VALIDATORS.set(trainer, (task) =>
    inferenceModel(model, inputs, fn, { ...inEvalMode, ...pick(task, TASK_FIELDS) }),
  );
  return trainer;
}

const VALIDATORS = new WeakMap<Engine, (task: TaskOptions) => Promise<Engine>>();

/** A trainer's options without those of its backward pass. A run takes as many samples as before. */
function forValidation(options: ModelOptions): ModelOptions {
  const { gradientAccumulation = 1, deviceIterations = 1, ops = {} } = options;
  return {
    ...pick(options, COMPILE_FIELDS),
    ...pick(options, ENGINE_FIELDS),
    ...pick(options, CACHE_FIELDS),
    deviceIterations: deviceIterations * gradientAccumulation,
    gradientAccumulation: 1,
    outputMode: "all",
    recompute: false,
    shardOptimizerState: false,
    ops: Object.fromEntries(
      Object.entries(ops).filter(([name]) => !/\.(grad|again)(#\d+)?$|^optimizer$/.test(name)),
    ),
  };
}

/** Opens an engine that runs a trainer's function in eval mode. */
export function validatorFor(trainer: Engine, task: TaskOptions): Promise<Engine> {
  const openValidator = VALIDATORS.get(trainer);
  if (openValidator) return openValidator(task);
  throw badInput(
    'fit: this trainer is not from trainingModel, so "validationData" needs a "validator" from inferenceModel',
  );
}
