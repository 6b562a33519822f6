// From config.json to a transformer, for each architecture. Defaults and tensor names are those of transformers.
import { layerNorm, rmsNorm } from "../../dsl/functional/index.js";
import type { Sublayer, Transformer, TransformerLayer } from "../../dsl/language/transformer.js";
import * as ops from "../../dsl/ops/index.js";
import { named } from "../../dsl/scope.js";
import type { Value } from "../../dsl/value.js";
import { showValue } from "../../ir/base/messages.js";
import { range, sum } from "../../ir/base/shape.js";
import type { Checkpoint } from "./checkpoint.js";
import { rotaryOf } from "./rotary.js";
import type { Settings } from "./settings.js";

const MOST_LAYERS = 1024;

const tanhGelu: Sublayer = (x) => ops.gelu(x, { approximate: "tanh" });

const ACTIVATIONS: Readonly<Record<string, Sublayer>> = {
  silu: ops.silu,
  swish: ops.silu,
  relu: ops.relu,
  relu2: (x) => ops.square(ops.relu(x)),
  gelu: (x) => ops.gelu(x),
  gelu_new: tanhGelu,
  gelu_fast: tanhGelu,
  gelu_pytorch_tanh: tanhGelu,
  quick_gelu: (x) => ops.mul(x, ops.sigmoid(ops.mul(x, 1.702))),
  tanh: ops.tanh,
};

/** Settings for training, for other heads, for generation or for tools. None changes the logits. */
const NO_EFFECT = `
  _name_or_path name_or_path _commit_hash transformers_version transformers.js_config torch_dtype dtype
  _attn_implementation_autoset attn_implementation use_cache return_dict output_attentions output_hidden_states
  output_past torchscript use_bfloat16 tf_legacy_loss chunk_size_feed_forward is_decoder tokenizer_class
  initializer_range gradient_checkpointing pretraining_tp attention_dropout attn_pdrop embd_pdrop resid_pdrop
  bos_token_id eos_token_id pad_token_id sep_token_id unk_token_id
  id2label label2id num_labels _num_labels problem_type finetuning_task task_specific_params
  summary_activation summary_first_dropout summary_proj_to_labels summary_type summary_use_proj
  do_sample max_length min_length temperature top_k top_p num_beams
  typical_p early_stopping num_beam_groups num_return_sequences diversity_penalty length_penalty repetition_penalty
  no_repeat_ngram_size encoder_no_repeat_ngram_size output_scores return_dict_in_generate remove_invalid_values
  tie_encoder_decoder n_special predict_special_tokens is_llama_config max_sequence_length n_ctx unsloth_fixed unsloth_version
`
  .trim()
  .split(/\s+/);

const under =
  (path: string, layer: Sublayer): Sublayer =>
  (x) =>
    named(path, () => layer(x));

const chain =
  (...layers: Sublayer[]): Sublayer =>
  (x) =>
    layers.reduce((y, layer) => layer(y), x);

function headsOf(config: Settings, key: string, fallback: number, total: number, what: string): number {
  const heads = config.count(key, fallback);
  if (total % heads) throw config.invalid(`"${key}" is ${heads}, which does not divide ${what}, ${total}`);
  return heads;
}

function layersOf(config: Settings, key: string, fallback: number): number[] {
  const count = config.count(key, fallback);
  if (count > MOST_LAYERS) throw config.refuse(key, `the limit is ${MOST_LAYERS}`);
  return range(count);
}

function outputHead(config: Settings, checkpoint: Checkpoint, table: Value, tied: boolean): Sublayer {
  const shares = config.flag("tie_word_embeddings", tied);
  if (shares) checkpoint.allow(/^lm_head\.weight$/);
  const weight = shares ? table : checkpoint.parameter("lm_head.weight", table.shape);
  return under("lm_head", (x) => ops.linear(x, weight));
}

/** Where the members of the Llama family differ. */
interface LlamaVariant {
  readonly defaults: { vocabulary: number; hidden: number; maxPositions: number; keyHeads?: number };
  readonly bias: { qkv: boolean; output: boolean; feedForward: boolean };
  readonly windowOf?: (layer: number) => number | undefined;
}

function llamaFamily(config: Settings, checkpoint: Checkpoint, variant: LlamaVariant): Transformer {
  const { defaults, bias } = variant;
  const vocabulary = config.count("vocab_size", defaults.vocabulary);
  const width = config.count("hidden_size", 4096);
  const hidden = config.count("intermediate_size", defaults.hidden);
  const heads = config.count("num_attention_heads", 32);
  const usual = config.raw("num_key_value_heads") === undefined ? defaults.keyHeads : undefined;
  const keyHeads = headsOf(config, "num_key_value_heads", usual ?? heads, heads, "the number of heads");
  const headWidth = config.count("head_dim", Math.floor(width / heads));
  const maxPositions = config.count("max_position_embeddings", defaults.maxPositions);
  const rotary = rotaryOf(config, headWidth, maxPositions);
  const eps = config.number("rms_norm_eps", 1e-6);
  const activation = config.choice("hidden_act", ACTIVATIONS, "silu");
  checkpoint.allow(/\.rotary_emb\.inv_freq$/);

  const norm = (path: string): Sublayer => {
    const weight = checkpoint.parameter(`${path}.weight`, [width]);
    return under(path, (x) => rmsNorm(x, width, { weight, eps }));
  };
  /** Projections of one input are stacked into one product. `parts` gives the rows of each. */
  const linear = (
    scope: string,
    name: string,
    inputs: number,
    parts: Record<string, number>,
    biased: boolean,
  ): Sublayer => {
    const stacked = (kind: string, columns: number[]): Value =>
      checkpoint.parameter(
        `${scope}.${name}.${kind}`,
        [sum(Object.values(parts)), ...columns],
        Object.entries(parts).map(([part, rows]) => ({
          name: `${scope}.${part}.${kind}`,
          shape: [rows, ...columns],
        })),
      );
    const [weight, offset] = [stacked("weight", [inputs]), biased ? stacked("bias", []) : undefined];
    return under(`${scope}.${name}`, (x) => ops.linear(x, weight, offset));
  };
  const gated: Sublayer = (x) => {
    const [gate, up] = ops.chunk(x, 2, -1);
    return ops.mul(activation(gate), up);
  };
  const layer = (i: number): TransformerLayer => {
    const path = `model.layers.${i}`;
    const [attention, mlp] = [`${path}.self_attn`, `${path}.mlp`];
    const [queries, keys] = [heads * headWidth, keyHeads * headWidth];
    return {
      attentionPath: attention,
      project: chain(
        norm(`${path}.input_layernorm`),
        linear(attention, "qkv_proj", width, { q_proj: queries, k_proj: keys, v_proj: keys }, bias.qkv),
      ),
      merge: linear(attention, "o_proj", queries, { o_proj: width }, bias.output),
      feedForward: chain(
        norm(`${path}.post_attention_layernorm`),
        linear(mlp, "gate_up_proj", width, { gate_proj: hidden, up_proj: hidden }, bias.feedForward),
        under(mlp, gated),
        linear(mlp, "down_proj", hidden, { down_proj: width }, bias.feedForward),
      ),
      scale: headWidth ** -0.5,
      window: variant.windowOf?.(i),
    };
  };
  const table = checkpoint.parameter("model.embed_tokens.weight", [vocabulary, width]);
  return {
    vocabulary,
    maxPositions: rotary.maxPositions ?? maxPositions,
    heads,
    keyHeads,
    headWidth,
    rotary,
    embed: under("model.embed_tokens", (tokens) => ops.indexSelect(table, 0, tokens)),
    layers: layersOf(config, "num_hidden_layers", 32).map(layer),
    head: chain(norm("model.norm"), outputHead(config, checkpoint, table, false)),
  };
}

function llama(config: Settings, checkpoint: Checkpoint): Transformer {
  const attention = config.flag("attention_bias", false);
  return llamaFamily(config, checkpoint, {
    defaults: { vocabulary: 32_000, hidden: 11_008, maxPositions: 2048 },
    bias: { qkv: attention, output: attention, feedForward: config.flag("mlp_bias", false) },
  });
}

/** Null turns the window off. */
function slidingWindow(config: Settings): number | undefined {
  return config.raw("sliding_window") === null ? undefined : config.count("sliding_window", 4096);
}

function mistral(config: Settings, checkpoint: Checkpoint): Transformer {
  const window = slidingWindow(config);
  for (const key of ["attention_bias", "mlp_bias"]) config.require(key, false);
  return llamaFamily(config, checkpoint, {
    defaults: { vocabulary: 32_000, hidden: 14_336, maxPositions: 131_072, keyHeads: 8 },
    bias: { qkv: false, output: false, feedForward: false },
    windowOf: () => window,
  });
}

function qwen2(config: Settings, checkpoint: Checkpoint): Transformer {
  config.skip(["sliding_window"]);
  for (const key of ["use_mrope", "mlp_bias"]) config.require(key, false);
  const window = config.flag("use_sliding_window", false) ? slidingWindow(config) : undefined;
  const [firstSliding, types] = [config.count("max_window_layers", 28, 0), config.list("layer_types")];
  const slides = (layer: number): boolean => {
    if (!types) return layer >= firstSliding;
    if (types[layer] === "full_attention" || types[layer] === "sliding_attention")
      return types[layer] === "sliding_attention";
    throw config.refuse(
      "layer_types",
      `layer ${layer} is ${showValue(types[layer])}, not full_attention or sliding_attention`,
    );
  };
  return llamaFamily(config, checkpoint, {
    defaults: { vocabulary: 151_936, hidden: 22_016, maxPositions: 32_768, keyHeads: 32 },
    bias: { qkv: true, output: false, feedForward: false },
    windowOf: (layer) => (slides(layer) ? window : undefined),
  });
}

function gpt2(config: Settings, checkpoint: Checkpoint): Transformer {
  const vocabulary = config.count("vocab_size", 50_257);
  const maxPositions = config.count("n_positions", 1024);
  const width = config.count("n_embd", 768);
  const heads = headsOf(config, "n_head", 12, width, '"n_embd"');
  const hidden = config.count("n_inner", 4 * width);
  const eps = config.number("layer_norm_epsilon", 1e-5);
  const activation = config.choice("activation_function", ACTIVATIONS, "gelu_new");
  const scale = config.flag("scale_attn_weights", true) ? (width / heads) ** -0.5 : 1;
  const byDepth = config.flag("scale_attn_by_inverse_layer_idx", false);
  // The softmax is in f32 either way.
  config.skip(["reorder_and_upcast_attn"]);
  // Old checkpoints hold the causal mask.
  checkpoint.allow(/\.attn\.(masked_)?bias$/);

  const norm = (path: string): Sublayer => {
    const [weight, bias] = ["weight", "bias"].map((kind) => checkpoint.parameter(`${path}.${kind}`, [width]));
    return under(path, (x) => layerNorm(x, width, { weight, bias, eps }));
  };
  /** GPT-2 stores a weight as [inputs, outputs]. */
  const linear = (path: string, inputs: number, outputs: number): Sublayer => {
    const weight = checkpoint.parameter(`${path}.weight`, [inputs, outputs]);
    const bias = checkpoint.parameter(`${path}.bias`, [outputs]);
    return under(path, (x) => ops.add(ops.matmul(x, weight), bias));
  };
  const layer = (i: number): TransformerLayer => {
    const path = `transformer.h.${i}`;
    return {
      attentionPath: `${path}.attn`,
      project: chain(norm(`${path}.ln_1`), linear(`${path}.attn.c_attn`, width, 3 * width)),
      merge: linear(`${path}.attn.c_proj`, width, width),
      feedForward: chain(
        norm(`${path}.ln_2`),
        linear(`${path}.mlp.c_fc`, width, hidden),
        under(`${path}.mlp`, activation),
        linear(`${path}.mlp.c_proj`, hidden, width),
      ),
      scale: byDepth ? scale / (i + 1) : scale,
    };
  };
  const table = checkpoint.parameter("transformer.wte.weight", [vocabulary, width]);
  const places = checkpoint.parameter("transformer.wpe.weight", [maxPositions, width]);
  return {
    vocabulary,
    maxPositions,
    heads,
    keyHeads: heads,
    headWidth: width / heads,
    embed: (tokens, positions) =>
      ops.add(
        named("transformer.wte", () => ops.indexSelect(table, 0, tokens)),
        named("transformer.wpe", () => ops.indexSelect(places, 0, positions)),
      ),
    layers: layersOf(config, "n_layer", 12).map(layer),
    head: chain(norm("transformer.ln_f"), outputHead(config, checkpoint, table, true)),
  };
}

/** By "model_type": the class in transformers that generates text, and how to build the same. */
const ARCHITECTURES = {
  llama: { name: "LlamaForCausalLM", build: llama },
  mistral: { name: "MistralForCausalLM", build: mistral },
  qwen2: { name: "Qwen2ForCausalLM", build: qwen2 },
  gpt2: { name: "GPT2LMHeadModel", build: gpt2 },
};

/** Declares the model's tensors in `checkpoint`, and reads none. */
export function transformerOf(config: Settings, checkpoint: Checkpoint): Transformer {
  const { name, build } = config.choice("model_type", ARCHITECTURES);
  const other = config
    .list("architectures")
    ?.find((each) => String(each).toLowerCase() !== name.toLowerCase());
  if (other !== undefined) throw config.refuse("architectures", `it names ${showValue(other)}, not ${name}`);
  if (config.has("auto_map")) throw config.refuse("auto_map", "no code from a model's folder is run");
  if (config.has("quantization_config"))
    throw config.refuse(
      "quantization_config",
      "give the unquantised model, with --weight-storage int8 or int4",
    );
  for (const key of ["add_cross_attention", "is_encoder_decoder"]) config.require(key, false);
  config.require("is_causal", true);
  config.inner("pruned_heads").finish();
  config.skip(NO_EFFECT);
  const model = build(config, checkpoint);
  config.finish();
  return model;
}
