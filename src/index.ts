// Everything exported here is kept for good, so the list is short on purpose.
export { array, type HostArray } from "./base/array.js";
export type { DType } from "./base/dtype.js";
export { type ErrorCode, TilewrightError } from "./base/errors.js";
