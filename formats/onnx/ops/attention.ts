// Attention and rotary position embeddings.

import { attentionWeights } from "../../../dsl/functional/index.js";
import { rotaryEmbedding } from "../../../dsl/functional/rotary.js";
import { along } from "../../../dsl/functional/shared.js";
import * as ops from "../../../dsl/ops/index.js";
import { convert, iota, padAxis } from "../../../dsl/primitives.js";
import type { Value } from "../../../dsl/value.js";
import { type OnnxNode, type Rules, withGap } from "../node.js";
import { groupedScores, groupedSums, joinHeads, softCapped, splitHeads } from "./heads.js";

const DISPUTED =
  "a mask with softcap, or with qk_matmul_output_mode 1, before opset 27: ONNX's releases disagree on their order";

/** From [batch, tokens, heads · width], if it is that, to [batch, heads, tokens, width]. */
function byHead(node: OnnxNode, index: number, heads: string): Value {
  if (node.input(index).shape.length !== 3) return node.input(index, 4);
  return splitHeads(node.input(index), node.int(heads));
}

const likeInput = (node: OnnxNode, y: Value): Value => (node.input().shape.length === 3 ? joinHeads(y) : y);

function masksOf(node: OnnxNode, queries: number, keys: number): Value[] {
  const [given, past, lengths] = [node.optional(3, 1, true), node.optional(4), node.optional(6, 1)];
  const masks: Value[] = [];
  if (given) {
    const last = given.shape.length - 1;
    masks.push(padAxis(given, last, 0, keys - given.shape[last], given.dtype === "bool" ? 0 : -Infinity));
  }
  const [query, key] = [0, 1].map((axis) => iota([queries, keys], axis));
  if (lengths) masks.push(ops.lt(key, along(lengths, 0, 4)));
  const offset = lengths ? ops.sub(along(lengths, 0, 4), queries) : (past?.shape[2] ?? 0);
  const ahead = ops.sub(key, ops.add(query, offset));
  const [left, right] = [
    node.int("left_window_size", -1),
    node.flag("is_causal") ? 0 : node.int("right_window_size", -1),
  ];
  if (left >= 0) masks.push(ops.ge(ahead, -left));
  if (right >= 0) masks.push(ops.le(ahead, right));
  return masks;
}

function attention(node: OnnxNode): Value[] {
  const query = byHead(node, 0, "q_num_heads");
  const [keys, values] = [1, 2].map((index) => {
    const [past, fresh] = [node.optional(index + 3, 4), byHead(node, index, "kv_num_heads")];
    return past ? ops.cat([past, fresh], 2) : fresh;
  });
  const scale = node.has("scale") ? node.float("scale") : undefined;
  const raw = groupedScores(query, keys, scale);
  const cap = node.float("softcap", 0);
  const capped = softCapped(raw, cap);
  const masks = masksOf(node, query.shape[2], keys.shape[2]);
  const mode = node.wants(3) ? node.int("qk_matmul_output_mode", 0) : 0;
  // Up to release 1.21, ONNX added the mask before the cap. Later ones swapped the two, in the same opsets.
  const adds = masks.some(({ dtype }) => dtype !== "bool");
  if (
    node.opset <= 26 &&
    ((cap > 0 && adds) || (masks.length > 0 && (mode === 1 || (mode === 2 && cap > 0))))
  )
    throw node.unsupported(DISPUTED);
  const weights = attentionWeights(capped, masks);
  const y = groupedSums(weights, values);
  const masked = masks.reduce(
    (x, mask) => (mask.dtype === "bool" ? ops.where(mask, x, -Infinity) : ops.add(x, mask)),
    capped,
  );
  const shown = [raw, capped, masked, weights][mode];
  return [likeInput(node, convert(y, query.dtype)), keys, values, shown];
}

function rotary(node: OnnxNode): Value {
  const x = byHead(node, 0, "num_heads");
  const width = node.int("rotary_embedding_dim", 0) || x.shape[3];
  const positions = node.optional(3, 2);
  const [cos, sin] = [1, 2].map((index) => {
    const angles = positions ? ops.indexSelect(node.input(index, 2), 0, positions) : node.input(index, 3);
    return ops.unsqueeze(ops.narrow(angles, -1, 0, width / 2), 1);
  });
  return likeInput(node, rotaryEmbedding(x, { cos, sin }, { interleaved: node.flag("interleaved") }));
}

export const ATTENTION: Rules = {
  Attention: withGap(`Not ${DISPUTED}`, attention),
  RotaryEmbedding: rotary,
};
