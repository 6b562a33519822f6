// onnxruntime's own forms of attention: https://github.com/microsoft/onnxruntime/blob/main/docs/ContribOperators.md

import { attentionWeights } from "../../../dsl/functional/index.js";
import { rotaryEmbedding } from "../../../dsl/functional/rotary.js";
import { along } from "../../../dsl/functional/shared.js";
import * as ops from "../../../dsl/ops/index.js";
import {
  convert,
  iota,
  padAxis,
  scatterRows,
  sliceAxis,
  stretch,
  withShape,
} from "../../../dsl/primitives.js";
import { checkCount, refuse } from "../../../dsl/scope.js";
import type { Value } from "../../../dsl/value.js";
import { showType } from "../../../ir/base/shape.js";
import { type OnnxNode, type Rules, withGap } from "../node.js";
import { addOptional } from "./common.js";
import { groupedScores, groupedSums, joinHeads, softCapped, splitHeads } from "./heads.js";
import { rotaryAt } from "./microsoft.js";
import { integerMatMul } from "./quantised.js";

const headsIn = (node: OnnxNode, name = "num_heads"): number => checkCount(name, node.int(name), 1);

/** Refuses what would otherwise be ignored: attributes that are set, and inputs that are given. */
function refuseAny(
  node: OnnxNode,
  attributes: readonly string[],
  inputs: Readonly<Record<string, number>> = {},
): void {
  const given = Object.keys(inputs).filter((name) => node.items[inputs[name]]);
  const [first] = [...attributes.filter((name) => node.int(name, 0) > 0), ...given];
  if (first) throw node.unsupported(first);
}

/** Heads [batch, heads, tokens, width] give [batch, tokens, heads · width]. `bias` is added to the scores. */
function attend(
  node: OnnxNode,
  [query, keys, values]: Value[],
  bias: Value | undefined,
  masks: Value[],
): Value {
  const raw = groupedScores(query, keys, node.float("scale", 0) || undefined);
  const scores = addOptional(softCapped(raw, node.float("softcap", 0)), bias);
  return joinHeads(groupedSums(attentionWeights(scores, masks), values));
}

/** Which keys a padding mask lets through. It is ones and zeros, or each sequence's end and perhaps then its start. */
function unpadded(node: OnnxNode, mask: Value, batch: number, keys: number): Value {
  if (mask.shape.length === 2) return ops.gt(withShape(mask, [mask.shape[0], 1, 1, mask.shape[1]]), 0);
  if (mask.shape.length === 3) return ops.gt(ops.unsqueeze(mask, 1), 0);
  if (mask.shape.length !== 1 || ![batch, 2 * batch].includes(mask.shape[0]))
    throw node.unsupported(`a mask of ${showType(mask)}`);
  const [end, start] = ops.split(mask, batch).map((each) => along(each, 0, 4));
  const key = iota([keys], 0);
  return start ? ops.logicalAnd(ops.lt(key, end), ops.ge(key, start)) : ops.lt(key, end);
}

/** What Attention and MultiHeadAttention share. The keys include the past ones. */
function attendMasked(
  node: OnnxNode,
  heads: Value[],
  mask: Value | undefined,
  bias: Value | undefined,
): Value {
  const [[batch, , queries], [, , keys]] = heads.map(({ shape }) => shape);
  const filter = node.float("mask_filter_value", -10_000);
  const padding = mask && convert(ops.where(unpadded(node, mask, batch, keys), 0, filter), heads[0].dtype);
  const causal = ops.le(iota([queries, keys], 1), ops.add(iota([queries, keys], 0), keys - queries));
  return attend(
    node,
    heads,
    padding ? addOptional(padding, bias) : bias,
    node.flag("unidirectional") && queries > 1 ? [causal] : [],
  );
}

/** `projected` holds the queries, keys and values side by side. The past is [2, batch, heads, tokens, width]. */
function packedAttention(
  node: OnnxNode,
  projected: Value,
  mask?: Value,
  past?: Value,
  bias?: Value,
): (Value | undefined)[] {
  refuseAny(node, ["do_rotary", "past_present_share_buffer"]);
  const sizes = node.ints("qkv_hidden_sizes") ?? projected.shape[2] / 3;
  const [query, ...fresh] = ops.split(projected, sizes, 2).map((x) => splitHeads(x, headsIn(node)));
  const cached = fresh.map((x, i) => (past ? ops.cat([ops.select(past, 0, i), x], 2) : x));
  return [attendMasked(node, [query, ...cached], mask, bias), node.wants(1) ? ops.stack(cached) : undefined];
}

function attention(node: OnnxNode): (Value | undefined)[] {
  const projected = addOptional(ops.matmul(node.input(0, 3), node.input(1, 2)), node.optional(2, 1));
  return packedAttention(node, projected, node.optional(3), node.optional(4, 5), node.optional(5, 4));
}

function quantisedAttention(node: OnnxNode): (Value | undefined)[] {
  const total = integerMatMul(node, 1, 6, 7);
  const bias = node.input(2, 1);
  const projected = ops.add(ops.mul(convert(total, bias.dtype), ops.mul(node.input(3), node.input(4))), bias);
  return packedAttention(node, projected, node.optional(5), node.optional(8, 5));
}

function multiHeadAttention(node: OnnxNode): Value[] {
  refuseAny(node, [], { past_sequence_length: 8, cache_indirection: 9 });
  if (node.wants(3)) throw node.unsupported("the output qk");
  // Packed ones are [batch, tokens, heads, 2 or 3, width].
  const given = [node.input(0), node.optional(1), node.optional(2)].flatMap((x) =>
    x?.shape.length === 5 ? ops.unbind(x, 3).map((part) => ops.flatten(part, 2)) : (x ?? []),
  );
  if (given.length !== 3) throw refuse("it needs queries, keys and values");
  const bias = node.optional(3, 1);
  const width = given[0].shape[2];
  const offsets = bias && ops.split(bias, [width, width, bias.shape[0] - 2 * width]);
  // Keys and values that come by head are a cache, which has its bias already.
  const [query, ...fresh] = given.map((x, i) =>
    x.shape.length === 4 ? x : splitHeads(addOptional(x, offsets?.[i]), headsIn(node)),
  );
  const cached = fresh.map((x, i) => (node.optional(6 + i) ? ops.cat([node.input(6 + i, 4), x], 2) : x));
  return [attendMasked(node, [query, ...cached], node.optional(4), node.optional(5, 4)), ...cached];
}

/** The cache is a buffer that is filled from its start. Input 5 says where each sequence's last token goes. */
function groupQueryAttention(node: OnnxNode): Value[] {
  const inputs = {
    head_sink: 11,
    k_scale: 12,
    v_scale: 13,
    q_norm_weight: 14,
    k_norm_weight: 15,
    query_seqlens: 16,
  };
  refuseAny(node, ["smooth_softmax", "qk_output", "sliding_window_cache"], inputs);
  if (!node.flag("causal", true)) throw node.unsupported("causal = 0");
  const [heads, keyHeads] = [headsIn(node), headsIn(node, "kv_num_heads")];
  const [batch, count] = node.input(0, 3).shape;
  let [query, key, value] = node.optional(1)
    ? [heads, keyHeads, keyHeads].map((each, i) => splitHeads(node.input(i, 3), each))
    : ops.split(splitHeads(node.input(), heads + 2 * keyHeads), [heads, keyHeads, keyHeads], 1);
  const last = ops.reshape(node.input(5), [batch, 1]);
  // A first prompt that is shorter than the block is padded at its end.
  const positions = ops.add(ops.maximum(ops.sub(last, count - 1), 0), iota([batch, count], 1));
  if (node.flag("do_rotary")) {
    const tables = rotaryAt(node, 7, node.optional(9, 2) ?? positions);
    [query, key] = [query, key].map((x) =>
      rotaryEmbedding(x, tables, { interleaved: node.flag("rotary_interleaved") }),
    );
  }
  const room = Math.max(node.number(6), node.optional(3, 4)?.shape[2] ?? 0);
  const rows = stretch(ops.unsqueeze(positions, 1), [batch, keyHeads, count]);
  const cached = [key, value].map((fresh, i) => {
    const past = node.optional(3 + i, 4) ?? sliceAxis(fresh, 2, 0, 0);
    return scatterRows("set", padAxis(past, 2, 0, room - past.shape[2]), rows, fresh, 2);
  });
  const [slot, own] = [iota([room], 0), withShape(positions, [batch, 1, count, 1])];
  const window = node.int("local_window_size", -1);
  const masks = [ops.le(slot, ops.minimum(own, withShape(last, [batch, 1, 1, 1])))];
  if (window >= 0) masks.push(ops.gt(slot, ops.sub(own, window)));
  const bias = node.optional(10, 4);
  return [
    attend(node, [query, ...cached], bias && padAxis(bias, 3, 0, room - bias.shape[3]), masks),
    ...cached,
  ];
}

const NO_SHARED_BUFFER = "No rotary embedding inside it, and no buffer that the past and the present share";

export const MICROSOFT_ATTENTION: Rules = {
  "com.microsoft.Attention": withGap(NO_SHARED_BUFFER, attention),
  "com.microsoft.QAttention": withGap(NO_SHARED_BUFFER, quantisedAttention),
  "com.microsoft.MultiHeadAttention": withGap("No shared buffer, beams or qk output", multiHeadAttention),
  "com.microsoft.GroupQueryAttention": withGap(
    "Causal, with a float cache; no head sink, smooth softmax, norms or qk output",
    groupQueryAttention,
  ),
};
