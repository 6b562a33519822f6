// What ONNX's attention and onnxruntime's forms of it share: heads, and keys that several heads use.

import { attentionScores } from "../../../dsl/functional/attention.js";
import * as ops from "../../../dsl/ops/index.js";
import { convert } from "../../../dsl/primitives.js";
import type { Value } from "../../../dsl/value.js";

/** From [batch, tokens, heads · width] to [batch, heads, tokens, width]. One of `heads` and `width` may be -1. */
export function splitHeads(x: Value, heads: number, width = -1): Value {
  return ops.transpose(ops.unflatten(x, 2, [heads, width]), 1, 2);
}

/** The inverse of `splitHeads`. */
export function joinHeads(x: Value): Value {
  return ops.flatten(ops.transpose(x, 1, 2), 2);
}

/** Applies a product to each group of heads and its own head of `shared`, which therefore is not copied. */
function byGroup(x: Value, shared: Value, multiply: (x: Value, shared: Value) => Value): Value {
  return ops.flatten(multiply(ops.unflatten(x, 1, [shared.shape[1], -1]), ops.unsqueeze(shared, 2)), 1, 2);
}

/** [batch, heads, queries, keys]. */
export function groupedScores(query: Value, keys: Value, scale: number | undefined): Value {
  return byGroup(query, keys, (each, shared) => attentionScores(each, shared, scale));
}

/** The values' weighted sums, [batch, heads, queries, width]. */
export function groupedSums(weights: Value, values: Value): Value {
  return byGroup(convert(weights, values.dtype), values, ops.matmul);
}

/** Squashes scores into (-cap, cap). A cap of 0 leaves them as they are. */
export function softCapped(scores: Value, cap: number): Value {
  return cap > 0 ? ops.mul(ops.tanh(ops.div(scores, cap)), cap) : scores;
}
