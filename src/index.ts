// Everything exported here is kept for good, so the list is short on purpose.
export { array, type HostArray } from "./base/array.js";
export type { DType } from "./base/dtype.js";
export { type ErrorCode, TilewrightError } from "./base/errors.js";
export { readIdx } from "./formats/idx.js";
export { readNpy, writeNpy } from "./formats/npy.js";
export { readNpz } from "./formats/npz.js";
export { readSafetensors, writeSafetensors } from "./formats/safetensors.js";
