// Everything exported here is kept for good, so the list is short on purpose.

export type { Report } from "./compiler/cost/report.js";
export type { MachinePlan, PlanChoice } from "./compiler/plan/plan.js";
export * as addons from "./dsl/addons/index.js";
export { assert } from "./dsl/assert.js";
export { grad } from "./dsl/autodiff/grad.js";
export type { WhileOptions } from "./dsl/control.js";
export { call, cond, forLoop, whileLoop } from "./dsl/control.js";
export { entryPoints } from "./dsl/entry-points.js";
export * as fft from "./dsl/fft/index.js";
export type { DecoderSizes } from "./dsl/language/decoder.js";
export * as linalg from "./dsl/linalg/index.js";
export * as nn from "./dsl/nn/index.js";
export type { GeluOptions, SoftplusOptions } from "./dsl/ops/activations.js";
export type { DivOptions } from "./dsl/ops/arithmetic.js";
export type { ConvOptions, ConvTransposeOptions } from "./dsl/ops/conv.js";
export type { PrintOptions } from "./dsl/ops/host.js";
export type { ScatterReduceOptions } from "./dsl/ops/indexing.js";
export type { PadOptions } from "./dsl/ops/pad.js";
export { recompute, sideBySide } from "./dsl/ops/placement.js";
export type { ReduceOptions, VarianceOptions } from "./dsl/ops/reduce.js";
export type { MultinomialOptions } from "./dsl/ops/sampling.js";
export type { SortOptions, TopkOptions } from "./dsl/ops/sort.js";
export * as optim from "./dsl/optim/index.js";
export type { StageOptions } from "./dsl/scope.js";
export { named, stage } from "./dsl/scope.js";
export type { Tensor } from "./dsl/tensor.js";
export * as tiles from "./dsl/tiles/index.js";
export { bool, f16, f32, i8, i32, trace, u8, u32 } from "./dsl/trace.js";
export type { GraphOptions, TrainingOptions } from "./dsl/training.js";
export { inferenceGraph, trainingGraph } from "./dsl/training.js";
export {
  hessian,
  type JacobianOptions,
  jacfwd,
  jacrev,
  jvp,
  type ScanOptions,
  scan,
  type VmapOptions,
  vjp,
  vmap,
} from "./dsl/transforms/index.js";
export {
  arange,
  bernoulli,
  cartesianProd,
  cat,
  constant,
  customGradient,
  einsum,
  eye,
  full,
  hostCall,
  linspace,
  meshgrid,
  normal,
  ones,
  rand,
  randint,
  randn,
  replicaIndex,
  stack,
  uniform,
  where,
  zeros,
} from "./dsl/typed-ops.js";
export { multinomial, randperm } from "./dsl/typed-sampling.js";
export { type HuggingFaceOptions, importHuggingFace } from "./formats/hugging-face/import.js";
export type { ChatMessage, Tokenizer } from "./formats/hugging-face/tokenizer.js";
export { readIdx } from "./formats/idx.js";
export { readNpy, writeNpy } from "./formats/npy.js";
export { readNpz } from "./formats/npz.js";
export type { OnnxOptions } from "./formats/onnx/import.js";
export { importOnnx } from "./formats/onnx/import.js";
export type { WriteSafetensorsOptions } from "./formats/safetensors.js";
export { readSafetensors, writeSafetensors } from "./formats/safetensors.js";
export { array, type HostArray } from "./ir/base/array.js";
export type { DType, FloatType, IntType } from "./ir/base/dtype.js";
export { type ErrorCode, TilewrightError } from "./ir/base/errors.js";
export type { Progress, TaskOptions } from "./ir/base/progress.js";
export type { Shape, TensorType } from "./ir/base/shape.js";
export type { Graph, Mapping, PlanOptions, Signature } from "./ir/graph/graph.js";
export type { CompileOptions, OpOptions, StagePlace } from "./ir/program/options.js";
export { compile } from "./runtime/compile.js";
export type { DataLoaderOptions } from "./runtime/data/loader.js";
export { DataLoader } from "./runtime/data/loader.js";
export { type PackGraphsOptions, packGraphs } from "./runtime/data/pack-graphs.js";
export { type Sampler, type WeightedSamplerOptions, weightedSampler } from "./runtime/data/samplers.js";
export type { DataSource, Dataset } from "./runtime/data/sources.js";
export type { CheckpointOptions, Engine, RunOptions } from "./runtime/engine.js";
export type { EntryOptions } from "./runtime/entry-points.js";
export type { ExportOptions } from "./runtime/export.js";
export { exportPoplar } from "./runtime/export.js";
export type { EarlyStoppingOptions } from "./runtime/fit/best-epoch.js";
export { evaluate, predict } from "./runtime/fit/evaluate.js";
export { type EpochMetrics, type FitOptions, fit } from "./runtime/fit/fit.js";
export type { Metrics, PassOptions } from "./runtime/fit/meter.js";
export type {
  GeneratedToken,
  GenerateOptions,
  GenerationSpeed,
  LanguageModel,
  Prompt,
} from "./runtime/language/generator.js";
export { type LanguageModelOptions, languageModel } from "./runtime/language/model.js";
export type { ModelOptions } from "./runtime/models.js";
export { inferenceModel, trainingModel } from "./runtime/models.js";
export type { CacheOptions, EngineOptions } from "./runtime/options.js";
export { type OptionsFile, readOptions, readOptionsFile } from "./runtime/options-file.js";
export { type MachinePlanOptions, type PlanModel, plan } from "./runtime/plan.js";
export type { Program } from "./runtime/program.js";
export { estimate, profile } from "./runtime/report.js";
export { ipuHardwareIsAvailable, simulate } from "./runtime/simulate.js";
export type { LoadOptions } from "./runtime/stored/twx.js";
export { loadProgram, saveProgram } from "./runtime/stored/twx.js";
export { summary } from "./runtime/summary.js";
export type { HtmlOptions, Profile } from "./tools/profiler/types.js";
