// Everything exported here is kept for good, so the list is short on purpose.
export { array, type HostArray } from "./base/array.js";
export type { DType } from "./base/dtype.js";
export { type ErrorCode, TilewrightError } from "./base/errors.js";
export { named, recompute, stage } from "./dsl/scope.js";
export type { Tensor } from "./dsl/tensor.js";
export { bool, f16, f32, i8, i32, trace, u8, u32 } from "./dsl/trace.js";
export { readIdx } from "./formats/idx.js";
export { readNpy, writeNpy } from "./formats/npy.js";
export { readNpz } from "./formats/npz.js";
export { readSafetensors, writeSafetensors } from "./formats/safetensors.js";
export type { Graph } from "./graph/graph.js";
