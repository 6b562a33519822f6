// BERT with a head that classifies a sequence, in as many stages as it is given.
import { f32, nn, stage, type Tensor } from "tilewright";

export const VOCABULARY = 30_522;

export interface BertSize {
  readonly width: number;
  readonly heads: number;
  readonly layers: number;
}

export const BASE: BertSize = { width: 768, heads: 12, layers: 12 };
export const LARGE: BertSize = { width: 1024, heads: 16, layers: 24 };

export class Bert extends nn.Module {
  words: nn.Embedding;
  positions: nn.Parameter<"f32">;
  norm: nn.LayerNorm;
  layers: nn.TransformerEncoderLayer[];
  pooler: nn.Linear;
  classifier: nn.Linear;

  /** `split` says how many layers each stage has. The embeddings join the first stage, and the head the last. */
  constructor(
    { width, heads, layers }: BertSize,
    tokens: number,
    classes: number,
    private readonly split?: readonly number[],
  ) {
    super();
    this.words = new nn.Embedding(VOCABULARY, width);
    this.positions = nn.parameter(f32(tokens, width), nn.init.normal());
    this.norm = new nn.LayerNorm(width);
    const options = { dimFeedforward: 4 * width, activation: "gelu", batchFirst: true } as const;
    this.layers = Array.from({ length: layers }, () => new nn.TransformerEncoderLayer(width, heads, options));
    this.pooler = new nn.Linear(width, width);
    this.classifier = new nn.Linear(width, classes);
  }

  /** From tokens [batch, time] to logits [batch, classes]. */
  forward(tokens: Tensor<"i32">): Tensor {
    const stages = this.split?.flatMap((count, index) => new Array<number>(count).fill(index));
    const at = <T>(layer: number, fn: () => T): T => (stages ? stage(stages.at(layer) as number, fn) : fn());
    let x: Tensor = at(0, () => this.norm.forward(this.words.forward(tokens).add(this.positions)));
    // With a checkpoint after each layer, the backward pass recomputes one layer at a time.
    for (const [i, layer] of this.layers.entries()) x = at(i, () => layer.forward(x).checkpoint());
    return at(-1, () => this.classifier.forward(this.pooler.forward(x.select(1, 0)).tanh()));
  }
}
