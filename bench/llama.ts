// A Llama for training: grouped-query attention with rotary positions, a gated feed-forward layer, and RMS norms.
import { arange, nn, type Tensor } from "tilewright";

export interface LlamaSize {
  readonly vocabulary: number;
  readonly width: number;
  readonly hidden: number;
  readonly layers: number;
  readonly heads: number;
  /** Heads of keys and values. Each serves an equal share of the queries' heads. */
  readonly keyHeads: number;
  /** Whether the head uses the embedding's table. */
  readonly tied: boolean;
}

/** The sizes of Llama 3.2 1B, which has 1.24 billion parameters. */
export const LLAMA_3_2_1B: LlamaSize = {
  vocabulary: 128_256,
  width: 2048,
  hidden: 8192,
  layers: 16,
  heads: 32,
  keyHeads: 8,
  tied: true,
};

function linear(inputs: number, outputs: number): nn.Linear {
  return new nn.Linear(inputs, outputs, { bias: false });
}

class Attention extends nn.Module {
  query: nn.Linear;
  key: nn.Linear;
  value: nn.Linear;
  out: nn.Linear;
  private readonly headWidth: number;

  constructor({ width, heads, keyHeads }: LlamaSize) {
    super();
    this.headWidth = width / heads;
    this.query = linear(width, width);
    this.key = linear(width, keyHeads * this.headWidth);
    this.value = linear(width, keyHeads * this.headWidth);
    this.out = linear(width, width);
  }

  forward(x: Tensor, angles: nn.RotaryTables<Tensor>): Tensor {
    const [query, key, value] = [this.query, this.key, this.value].map(
      (layer): Tensor => layer.forward(x).unflatten(-1, [-1, this.headWidth]).transpose(1, 2),
    );
    const mixed: Tensor = nn.scaledDotProductAttention(
      nn.rotaryEmbedding(query, angles),
      nn.rotaryEmbedding(key, angles),
      value,
      { isCausal: true, enableGqa: true },
    );
    return this.out.forward(mixed.transpose(1, 2).flatten(2));
  }
}

class Layer extends nn.Module {
  attentionNorm: nn.RMSNorm;
  attention: Attention;
  feedForwardNorm: nn.RMSNorm;
  gate: nn.Linear;
  up: nn.Linear;
  down: nn.Linear;

  constructor(size: LlamaSize) {
    super();
    this.attentionNorm = new nn.RMSNorm(size.width);
    this.attention = new Attention(size);
    this.feedForwardNorm = new nn.RMSNorm(size.width);
    this.gate = linear(size.width, size.hidden);
    this.up = linear(size.width, size.hidden);
    this.down = linear(size.hidden, size.width);
  }

  forward(input: Tensor, angles: nn.RotaryTables<Tensor>): Tensor {
    const x: Tensor = input.add(this.attention.forward(this.attentionNorm.forward(input), angles));
    const normal: Tensor = this.feedForwardNorm.forward(x);
    return x.add(this.down.forward(this.gate.forward(normal).silu().mul(this.up.forward(normal))));
  }
}

export class Llama extends nn.Module {
  words: nn.Embedding;
  layers: Layer[];
  norm: nn.RMSNorm;
  head?: nn.Linear;

  constructor(private readonly size: LlamaSize) {
    super();
    this.words = new nn.Embedding(size.vocabulary, size.width);
    this.layers = Array.from({ length: size.layers }, () => new Layer(size));
    this.norm = new nn.RMSNorm(size.width);
    if (!size.tied) this.head = linear(size.width, size.vocabulary);
  }

  /** From tokens [batch, time] to logits [batch × time, vocabulary]. */
  forward(tokens: Tensor<"i32">): Tensor {
    const angles = nn.rotaryTables(arange(tokens.shape[1]), this.size.width / this.size.heads);
    let x: Tensor = this.words.forward(tokens);
    // With a checkpoint after each layer, the backward pass recomputes one layer at a time.
    for (const layer of this.layers) x = layer.forward(x, angles).checkpoint();
    return this.norm.forward(x.flatten(0, 1)).linear((this.head ?? this.words).weight);
  }
}
