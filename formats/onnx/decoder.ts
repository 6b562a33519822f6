// A decoder that optimum or onnxruntime's model builder exported, with its cache kept on the tiles.
//
// optimum's graphs append to the past, so the cache is a window that ends at the newest token, and the attention
// mask hides its unused start, as left padding would. GroupQueryAttention fills a buffer from its start instead.

import { type Decoder, type DecoderSizes, zeroState } from "../../dsl/language/decoder.js";
import * as ops from "../../dsl/ops/index.js";
import { constant, convert, iota } from "../../dsl/primitives.js";
import { applyGraph } from "../../dsl/trace.js";
import type { Value } from "../../dsl/value.js";
import { Variable } from "../../dsl/variable.js";
import { array } from "../../ir/base/array.js";
import type { FloatType } from "../../ir/base/dtype.js";
import { badInput, unsupported } from "../../ir/base/errors.js";
import type { Shape } from "../../ir/base/shape.js";
import { plainType } from "../../ir/base/shape.js";
import type { State } from "../../ir/graph/graph.js";
import { feedBack, feedbackPairs } from "./feedback.js";
import type { OnnxFile } from "./file.js";
import { type DeclaredInput, declaredInputs } from "./inputs.js";

const CACHE = new Map([["present.*", "past_key_values.*"]]);
const STEP_INPUTS = ["input_ids", "attention_mask", "position_ids", "use_cache_branch"];
const EXPORT = "export it with `optimum-cli export onnx --task text-generation-with-past`";

/** A merged decoder has a branch for the first step, which has no past. An empty cache is masked instead. */
const USE_CACHE = array([1], [1], "bool");

function checkSignature(
  { name: file, graph }: OnnxFile,
  inputs: readonly string[],
  fillsBuffer: boolean,
): void {
  const needed = ["input_ids", "attention_mask", ...(fillsBuffer ? [] : ["position_ids"])];
  const [missing] = [
    ...needed.filter((name) => !inputs.includes(name)).map((name) => `input "${name}"`),
    ...(inputs.some((name) => name.startsWith("past_key_values.")) ? [] : ['inputs "past_key_values.*"']),
    ...(graph.output.some(({ name }) => name === "logits") ? [] : ['output "logits"']),
  ];
  if (missing) throw badInput(`${file} has no ${missing}, which generating needs; ${EXPORT}`);
  const unknown = inputs.find((name) => !STEP_INPUTS.includes(name) && !name.startsWith("past_key_values."));
  if (unknown) throw unsupported(`${file} has the input "${unknown}", for which generating has no value`);
}

/** [batch, ..., tokens, width]. */
function cacheShape(
  { name, sizes = [] }: DeclaredInput,
  batch: number,
  tokens: number,
  headWidth: number | undefined,
): Shape {
  const shape = sizes.map((size, axis) => {
    const wanted = [batch, tokens, headWidth][[0, sizes.length - 2, sizes.length - 1].indexOf(axis)];
    return typeof size === "string" ? wanted : size;
  });
  if (shape.length > 2 && shape.at(-2) === tokens && shape.every((size) => size !== undefined)) return shape;
  throw unsupported(
    `input "${name}" is [${sizes.join(", ")}], but a cache must be [batch, heads, any length, width]; ${EXPORT}`,
  );
}

/** `headWidth` is for a file that leaves it open. */
export async function onnxDecoder(
  file: OnnxFile,
  sizes: DecoderSizes,
  cacheType: FloatType,
  headWidth?: number,
): Promise<Decoder> {
  const { batch, context } = sizes;
  const declared = new Map(declaredInputs(file.graph, () => false).map((input) => [input.name, input]));
  const fillsBuffer = file.parts.nodes.some(({ opType }) => opType === "GroupQueryAttention");
  file.checkSupported();
  checkSignature(file, [...declared.keys()], fillsBuffer);
  const pairs = feedbackPairs(CACHE, file.graph);
  const past = fillsBuffer ? context : context - 1;
  const caches = new Map(
    [...declared.values()]
      .filter(({ name }) => !STEP_INPUTS.includes(name))
      .map((input) => {
        if (!pairs.some(([, name]) => name === input.name))
          throw badInput(`${file.name} has no output "present.*" for "${input.name}"; ${EXPORT}`);
        const dtype = input.dtype === "f32" ? cacheType : input.dtype;
        return [
          input.name,
          zeroState(input.name, { dtype, shape: cacheShape(input, batch, past, headWidth) }),
        ];
      }),
  );
  const weights = new Map<string, Variable>();
  const shared = (state: State): Variable => {
    if (!weights.has(state.key)) weights.set(state.key, new Variable(state));
    return weights.get(state.key) as Variable;
  };
  const traceFor = await file.tracer();

  const forward = (tokens: Value, starts: Value): Value => {
    const [count, first] = [tokens.shape[1], ops.unsqueeze(starts, 1)];
    const seen = fillsBuffer
      ? ops.le(iota([batch, context], 1), first)
      : ops.ge(ops.add(iota([batch, past + count], 1), first), past);
    const values: Record<string, Value> = {
      input_ids: tokens,
      attention_mask: seen,
      position_ids: ops.maximum(ops.add(first, iota(tokens.shape, 1)), 0),
      use_cache_branch: constant(USE_CACHE),
      ...Object.fromEntries(caches),
    };
    const inputs = Object.fromEntries(
      [...declared.values()].map(({ name, dtype }) => [name, convert(values[name], dtype)]),
    );
    const types = Object.entries(inputs).map(([name, value]) => [name, plainType(value)]);
    const outputs = applyGraph(
      traceFor(Object.fromEntries(types), new Map([["use_cache_branch", () => USE_CACHE]])),
      inputs,
      shared,
    );
    for (const [output, input] of pairs) feedBack(caches.get(input) as Variable, output, outputs[output]);
    return outputs.logits;
  };
  // Padding before a block is masked, which a buffer that is filled from its start cannot do.
  const takesBlocks = !fillsBuffer && typeof declared.get("input_ids")?.sizes?.[1] !== "number";
  const vocabulary = file.graph.output
    .find(({ name }) => name === "logits")
    ?.type?.tensorType?.shape?.dim.at(-1)?.dimValue;
  return { ...sizes, block: takesBlocks ? sizes.block : 1, vocabulary, forward };
}
