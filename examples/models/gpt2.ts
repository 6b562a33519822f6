// GPT-2 (Radford et al., 2019) for one token at a time, with the state keys of Hugging Face's transformers.
// The keys and values of earlier tokens are buffers, so they stay on the tiles between runs.
import { arange, f32, nn, type Tensor } from "tilewright";

export interface Gpt2Config {
  readonly n_embd: number;
  readonly n_head: number;
  readonly n_layer: number;
  readonly n_positions: number;
  readonly vocab_size: number;
}

type Row = Tensor<"f32", [1, number]>;
type Index = Tensor<"i32", [1]>;

/** A linear layer whose weight is [in, out], as GPT-2 stores it. */
class Dense extends nn.Module {
  weight: nn.Parameter<"f32", [number, number]>;
  bias: nn.Parameter<"f32", [number]>;

  constructor(inputs: number, outputs: number) {
    super();
    this.weight = nn.parameter(f32(inputs, outputs), nn.init.normal(0, 0.02));
    this.bias = nn.parameter(f32(outputs), 0);
  }

  forward(x: Row): Row {
    return x.matmul(this.weight).add(this.bias);
  }
}

class Attention extends nn.Module {
  c_attn: Dense;
  c_proj: Dense;
  /** The keys and the values, each [heads, context, width of a head]. */
  cache: nn.Parameter<"f32", [number, number, number]>[];

  constructor({ n_embd: width, n_head: heads }: Gpt2Config, context: number) {
    super();
    this.c_attn = new Dense(width, 3 * width);
    this.c_proj = new Dense(width, width);
    this.cache = [0, 1].map(() => nn.buffer(f32(heads, context, width / heads), 0, { persistent: false }));
  }

  forward(x: Row, position: Index): Row {
    const [keys, values] = this.cache;
    const [heads, context, size] = keys.shape;
    const [query, key, value] = this.c_attn.forward(x).reshape([3, heads, 1, size]).unbind(0);
    keys.assign(keys.dynamicUpdate(key, 1, position));
    values.assign(values.dynamicUpdate(value, 1, position));
    const mixed = nn.scaledDotProductAttention(query, keys, values, {
      attnMask: arange(context).le(position),
    });
    return this.c_proj.forward(mixed.reshape([1, -1]));
  }
}

class Block extends nn.Module {
  ln_1: nn.LayerNorm;
  attn: Attention;
  ln_2: nn.LayerNorm;
  mlp: { c_fc: Dense; c_proj: Dense };

  constructor(config: Gpt2Config, context: number) {
    super();
    const width = config.n_embd;
    this.ln_1 = new nn.LayerNorm(width);
    this.attn = new Attention(config, context);
    this.ln_2 = new nn.LayerNorm(width);
    this.mlp = { c_fc: new Dense(width, 4 * width), c_proj: new Dense(4 * width, width) };
  }

  forward(x: Row, position: Index): Row {
    const h = x.add(this.attn.forward(this.ln_1.forward(x), position));
    const wide = this.mlp.c_fc.forward(this.ln_2.forward(h)).gelu({ approximate: "tanh" });
    return h.add(this.mlp.c_proj.forward(wide));
  }
}

export class Gpt2 extends nn.Module {
  wte: nn.Embedding;
  wpe: nn.Embedding;
  h: Block[];
  ln_f: nn.LayerNorm;

  /** `context` is the most tokens that the cache holds. */
  constructor(config: Gpt2Config, context: number) {
    super();
    this.wte = new nn.Embedding(config.vocab_size, config.n_embd);
    this.wpe = new nn.Embedding(config.n_positions, config.n_embd);
    this.h = Array.from({ length: config.n_layer }, () => new Block(config, context));
    this.ln_f = new nn.LayerNorm(config.n_embd);
  }

  /** The logits of the token after this one. Those before it must have been given, in order. */
  forward(token: Index, position: Index): Row {
    let x: Row = this.wte.forward(token).add(this.wpe.forward(position));
    for (const block of this.h) x = block.forward(x, position);
    return this.ln_f.forward(x).matmul(this.wte.weight.t());
  }
}
