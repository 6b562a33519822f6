// The fused ops that onnxruntime's optimiser and model builder write for transformers, attention aside:
// https://github.com/microsoft/onnxruntime/blob/main/docs/ContribOperators.md

import { standardize } from "../../../dsl/functional/index.js";
import { rotaryEmbedding } from "../../../dsl/functional/rotary.js";
import * as ops from "../../../dsl/ops/index.js";
import { convert, filled, iota } from "../../../dsl/primitives.js";
import type { Value } from "../../../dsl/value.js";
import { range } from "../../../ir/base/shape.js";
import type { OnnxNode, Rules } from "../node.js";
import { addOptional } from "./common.js";
import { joinHeads, splitHeads } from "./heads.js";

/** The result, and the inverse of the deviation that it divided by. */
function rootMeanSquare(x: Value, axis: number, weight: Value, eps: number): [Value, Value] {
  const wide = convert(x, "f32");
  const inverse = ops.rsqrt(
    ops.add(ops.mean(ops.square(wide), range(x.shape.length).slice(axis), true), eps),
  );
  return [convert(ops.mul(ops.mul(wide, inverse), convert(weight, "f32")), weight.dtype), inverse];
}

const epsilon = (node: OnnxNode): number => node.float("epsilon", 1e-12);

function skipLayerNorm(node: OnnxNode): Value[] {
  const total = addOptional(ops.add(node.input(0), node.input(1)), node.optional(4));
  const affine = { weight: node.input(2, 1), bias: node.optional(3, 1), eps: epsilon(node) };
  const { output, mean, variance } = standardize(total, [total.shape.length - 1], affine);
  return [output, mean, ops.rsqrt(ops.add(variance, affine.eps)), total];
}

function skipRmsNorm(node: OnnxNode): Value[] {
  const total = addOptional(ops.add(node.input(0), node.input(1)), node.optional(3));
  const [output, inverse] = rootMeanSquare(total, -1, node.input(2, 1), epsilon(node));
  return [output, ops.zerosLike(inverse), inverse, total];
}

/** `floats` gives input 2 to 6 as floats, or with `indices` those rows of it. */
function embedLayerNorm(
  node: OnnxNode,
  positions: Value | undefined,
  floats: (input: number, indices?: Value) => Value,
): Value[] {
  const [ids, segments, mask] = [node.input(0, 2), node.optional(1, 2), node.optional(7, 2)];
  const words = ops.add(floats(2, ids), floats(3, positions ?? iota([1, ids.shape[1]], 1)));
  const total = addOptional(words, segments && floats(4, segments));
  const { output } = standardize(total, [2], { weight: floats(5), bias: floats(6), eps: epsilon(node) });
  const lengths = mask ? ops.sum(convert(ops.eq(mask, 1), "i32"), 1) : filled([ids.shape[0]], 0, "i32");
  return [output, lengths, total];
}

const rowsOrAll = (node: OnnxNode, input: number, indices?: Value): Value =>
  indices ? ops.indexSelect(node.input(input, 2), 0, indices) : node.input(input, 1);

/** The cosines and sines at `positions`, [batch, tokens], shaped for heads [batch, heads, tokens, width]. */
export function rotaryAt(node: OnnxNode, firstTable: number, positions: Value): { cos: Value; sin: Value } {
  const [cos, sin] = [0, 1].map((i) =>
    ops.unsqueeze(ops.indexSelect(node.input(firstTable + i, 2), 0, positions), 1),
  );
  return { cos, sin };
}

function rotary(node: OnnxNode): Value {
  if (node.flag("is_packed_batching")) throw node.unsupported("packed batching");
  const [given, ids] = [node.input(0, 3, true), node.input(1)];
  const heads = node.int("num_heads", 0);
  const [count, width] =
    heads && node.int("rotary_embedding_dim", 0) ? [heads, -1] : [-1, 2 * node.input(2, 2).shape[1]];
  const x = given.shape.length === 3 ? splitHeads(given, count, width) : given;
  // A single number is the position of the first token.
  const positions = ids.shape.length === 2 ? ids : ops.add(ops.reshape(ids, []), iota([1, x.shape[2]], 1));
  const pairs = (node.int("rotary_embedding_dim", 0) || x.shape[3]) / 2;
  const { cos, sin } = rotaryAt(node, 2, positions);
  const tables = { cos: ops.narrow(cos, -1, 0, pairs), sin: ops.narrow(sin, -1, 0, pairs) };
  const y = rotaryEmbedding(x, tables, { interleaved: node.flag("interleaved") });
  return x === given ? y : joinHeads(y);
}

function fusedMatMul(node: OnnxNode): Value {
  const [a, b] = ["A", "B"].map((name, index) => {
    const x = node.flag(`transBatch${name}`) ? ops.movedim(node.input(index), 0, -2) : node.input(index);
    return node.flag(`trans${name}`) && x.shape.length > 1 ? ops.transpose(x) : x;
  });
  return ops.mul(ops.matmul(a, b), node.float("alpha", 1));
}

export const MICROSOFT: Rules = {
  // onnxruntime registers this one in ONNX's own domain.
  SimplifiedLayerNormalization: (node) =>
    rootMeanSquare(node.input(), node.axis(-1), node.input(1), node.float("epsilon", 1e-5)),
  "com.microsoft.SkipLayerNormalization": skipLayerNorm,
  "com.microsoft.SkipSimplifiedLayerNormalization": skipRmsNorm,
  "com.microsoft.EmbedLayerNormalization": (node) =>
    embedLayerNorm(node, node.optional(8, 2), (input, indices) => rowsOrAll(node, input, indices)),
  "com.microsoft.QEmbedLayerNormalization": (node) =>
    embedLayerNorm(node, undefined, (input, indices) => {
      const [codes, zero] = [rowsOrAll(node, input, indices), node.input(input + 11)].map((x) =>
        convert(x, "f32"),
      );
      return ops.mul(ops.sub(codes, zero), node.input(input + 6));
    }),
  "com.microsoft.Gelu": (node) => ops.gelu(node.input()),
  "com.microsoft.BiasGelu": (node) => ops.gelu(ops.add(node.input(), node.input(1))),
  "com.microsoft.FastGelu": (node) =>
    ops.gelu(addOptional(node.input(), node.optional(1)), { approximate: "tanh" }),
  "com.microsoft.QuickGelu": (node) =>
    ops.inF32(node.input(), (x) => ops.mul(x, ops.sigmoid(ops.mul(x, node.float("alpha", 1.702))))),
  "com.microsoft.RotaryEmbedding": rotary,
  "com.microsoft.FusedMatMul": fusedMatMul,
};
