// Configurations that Graphcore's stack runs on real IPUs, as whole models through the public API.
// Nothing is sliced or mapped by hand; only the published stages and checkpoints are followed.
import {
  type CompileOptions,
  cat,
  f16,
  type Graph,
  i32,
  inferenceGraph,
  nn,
  optim,
  stage,
  type Tensor,
  trainingGraph,
  u8,
} from "tilewright";
import { resnet50 } from "../../examples/models/resnet.js";

export interface Application {
  readonly id: string;
  /** Theirs, for one micro batch of one replica. Absent where only the fit is published. */
  readonly cycles?: number;
  readonly source: string;
  build(): { graph: Graph; options: CompileOptions };
}

type Half = Tensor<"f16">;

interface TransformerSize {
  readonly width: number;
  readonly heads: number;
  /** How many layers each stage has. */
  readonly split: readonly number[];
}

/** A stack of layers, with a checkpoint after each. */
class Layers extends nn.Module {
  layers: nn.TransformerEncoderLayer[];
  private readonly stages: number[];

  constructor({ width, heads, split }: TransformerSize, normFirst: boolean) {
    super();
    const options = { dimFeedforward: 4 * width, activation: "gelu", batchFirst: true, normFirst } as const;
    this.stages = split.flatMap((count, index) => new Array<number>(count).fill(index));
    this.layers = this.stages.map(() => new nn.TransformerEncoderLayer(width, heads, options));
  }

  forward(input: Tensor, isCausal = false): Tensor {
    return this.layers.reduce(
      (x, layer, i) => stage(this.stages[i], () => layer.forward(x, { isCausal }).checkpoint()),
      input,
    );
  }
}

class Vit extends nn.Module {
  patches = new nn.Conv2d(3, 768, 16, { stride: 16 });
  token = nn.parameter({ dtype: "f32", shape: [1, 1, 768] }, 0);
  positions = nn.parameter({ dtype: "f32", shape: [197, 768] }, nn.init.normal());
  encoder = new Layers({ width: 768, heads: 12, split: [12] }, true);
  norm = new nn.LayerNorm(768);
  head = new nn.Linear(768, 1000);

  forward(images: Tensor): Tensor {
    const patches: Tensor = this.patches.forward(images).flatten(2).transpose(1, 2);
    const tokens = cat([this.token.expand([images.shape[0], 1, 768]), patches] as Tensor[], 1).add(
      this.positions,
    );
    return this.head.forward(this.norm.forward(this.encoder.forward(tokens).select(1, 0)));
  }
}

/** The embeddings and the head, whose weights are tied, are on IPU 0. */
class LanguageModel extends nn.Module {
  words: nn.Embedding;
  positions: nn.Parameter<"f32">;
  encoder: Layers;
  norm: nn.LayerNorm;

  constructor(
    private readonly size: TransformerSize,
    vocabulary: number,
    tokens: number,
    protected readonly causal: boolean,
  ) {
    super();
    this.words = new nn.Embedding(vocabulary, size.width);
    this.positions = nn.parameter({ dtype: "f32", shape: [tokens, size.width] }, nn.init.normal());
    this.encoder = new Layers(size, causal);
    this.norm = new nn.LayerNorm(size.width);
  }

  /** GPT-2 normalises last, and BERT first. */
  encode(tokens: Tensor<"i32">): Tensor {
    const embedded = stage(0, () => {
      const sum: Tensor = this.words.forward(tokens).add(this.positions);
      return this.causal ? sum : this.norm.forward(sum);
    });
    return this.encoder.forward(embedded, this.causal);
  }

  inHead<T>(work: () => T): T {
    const stages = this.size.split.length;
    return stages > 1 ? stage(stages, work, { ipu: 0 }) : work();
  }

  logits(hidden: Tensor): Tensor {
    return (this.causal ? this.norm.forward(hidden) : hidden).linear(this.words.weight);
  }
}

class BertForPretraining extends LanguageModel {
  transform = new nn.Sequential(new nn.Linear(1024, 1024), new nn.GELU(), new nn.LayerNorm(1024));
  pooler = new nn.Sequential(new nn.Linear(1024, 1024), new nn.Tanh(), new nn.Linear(1024, 2));
}

const IN_HALF = { partials: "f16", halfMath: "f16" } as const;
const TRAINING = { ...IN_HALF, stochasticRounding: true, randomBits: "chip" } as const;
const BERT_LARGE = { width: 1024, heads: 16 } as const;
const POPRT = "graphcore/PopRT@7487d65";

function inference(
  model: nn.Module,
  x: Parameters<typeof inferenceGraph>[1][string],
  forward: (x: never) => Tensor,
) {
  const graph: Graph = inferenceGraph(model.half(), { x }, ({ x }) => ({ y: forward(x as never) }));
  return { graph, options: { ...IN_HALF, target: "c600" } as CompileOptions };
}

function vit(batch: number, cycles: number): Application {
  return {
    id: `c600-vit-base-b${batch}`,
    cycles,
    source: `${POPRT}:benchmarks/ViT/README.md`,
    build() {
      const model = new Vit();
      return inference(model, f16(batch, 3, 224, 224), (x) => model.forward(x));
    },
  };
}

function resnetTraining(batch: number): Graph {
  const model = resnet50().half();
  const blocks = [model.layer1, model.layer2, model.layer3, model.layer4].map((layer) =>
    Array.from({ length: layer.length }, (_, i) => layer.at(i) as { forward(x: Tensor): Tensor }),
  );
  const checkpoints = [blocks[0][0], blocks[0][2], blocks[1][0], blocks[1][2], blocks[2][0], blocks[2][3]];
  const loss = ({ x, label }: { x: Tensor<"u8">; label: Tensor<"i32"> }) => {
    let h: Tensor = model.maxpool.forward(
      model.bn1.forward(model.conv1.forward(x.cast("f16").mul(1 / 255))).relu(),
    );
    for (const block of blocks.flat())
      h = checkpoints.includes(block) ? block.forward(h).checkpoint() : block.forward(h);
    return { loss: nn.crossEntropy(model.fc.forward(model.avgpool.forward(h).flatten(1)) as Half, label) };
  };
  const optimizer = optim.sgd({ lr: 0.1, momentum: 0.9, masterWeights: false, accumType: "f16" });
  return trainingGraph(model, { x: u8(batch, 3, 224, 224), label: i32(batch) }, loss, { optimizer });
}

export const APPLICATIONS: readonly Application[] = [
  {
    id: "c600-resnet50-b90",
    cycles: 7_892_429,
    source: `${POPRT}:benchmarks/resnet50/README.md`,
    build() {
      const model = resnet50();
      const graph = inferenceGraph(model, { x: { dtype: "f32", shape: [90, 3, 224, 224] } }, ({ x }) => ({
        y: model.forward(x),
      }));
      return { graph, options: { ...IN_HALF, half: true, target: "c600" } };
    },
  },
  vit(8, 4_614_925),
  vit(32, 15_438_833),
  {
    id: "c600-bert-large-squad-b18",
    cycles: 18_331_961,
    source: `${POPRT}:benchmarks/bert/README.md`,
    build() {
      const model = Object.assign(new LanguageModel({ ...BERT_LARGE, split: [24] }, 30_522, 128, false), {
        spans: new nn.Linear(1024, 2),
      });
      return inference(model, i32(18, 128), (x) => model.spans.forward(model.encode(x)));
    },
  },
  {
    id: "pod16-resnet50-train-b20",
    cycles: 14_647_577,
    source:
      "mlcommons/training_results_v1.1@ebe92f8:Graphcore/results/ipu-pod16-TF1/resnet/result_0.txt; SGD stands for its LARS",
    build: () => ({
      graph: resnetTraining(20),
      options: {
        ...TRAINING,
        target: "pod16",
        replicationFactor: 16,
        gradientAccumulation: 10,
        recompute: true,
      },
    }),
  },
  {
    id: "bow-pod16-bert-large-train-s128",
    cycles: 13_077_093,
    source:
      "graphcore.cn/performance-results, with graphcore/examples@v3.3.0:nlp/bert/tensorflow2/configs/pretrain_large_128_phase1.json",
    build() {
      const model = new BertForPretraining({ ...BERT_LARGE, split: [3, 7, 7, 7] }, 30_400, 128, false).half();
      const inputs = { tokens: i32(8, 128), masked: i32(8, 20), words: i32(160), next: i32(8) };
      const optimizer = optim.lamb({ lr: 1e-3, masterWeights: false, accumType: "f16" });
      const graph = trainingGraph(
        model,
        inputs,
        ({ tokens, masked, words, next }) => {
          const hidden = model.encode(tokens);
          return model.inHead(() => {
            const chosen: Tensor = hidden
              .gather(1, masked.unsqueeze(2).expand([8, 20, 1024]))
              .reshape([160, 1024]);
            const wordLoss = nn.crossEntropy(model.logits(model.transform.forward(chosen)) as Half, words);
            return {
              loss: wordLoss.add(nn.crossEntropy(model.pooler.forward(hidden.select(1, 0)) as Half, next)),
            };
          });
        },
        { optimizer },
      );
      return { graph, options: pipelined(2040) };
    },
  },
  {
    id: "bow-pod16-gpt2-small-train-s1024",
    cycles: 6_987_724,
    source: "argonne-lcf/user-guides@7d04a3f9:docs/ai-testbed/graphcore/example-programs.md",
    build() {
      const model = new LanguageModel(
        { width: 768, heads: 12, split: [0, 4, 4, 4] },
        50_272,
        1024,
        true,
      ).half();
      const optimizer = optim.adamw({ lr: 1e-4, masterWeights: false, accumType: "f16" });
      const graph = trainingGraph(
        model,
        { tokens: i32(1, 1024), labels: i32(1024) },
        ({ tokens, labels }) => {
          const hidden = model.encode(tokens);
          return model.inHead(() => ({
            loss: nn.crossEntropy(model.logits(hidden.squeeze(0)) as Half, labels),
          }));
        },
        { optimizer },
      );
      return { graph, options: { ...pipelined(2048), shardOptimizerState: true } };
    },
  },
  {
    id: "bow-gpt2-xl-s1024",
    source: "graphcore/examples@v3.3.0:nlp/gpt2/pytorch/benchmarks.yml",
    build() {
      const model = new LanguageModel(
        { width: 1600, heads: 25, split: [1, 6, 6, 7, 7, 7, 7, 7] },
        50_272,
        1024,
        true,
      );
      const { graph } = inference(model, i32(1, 1024), (x) => {
        const hidden = model.encode(x);
        return model.inHead(() => model.logits(hidden).argmax(-1));
      });
      return { graph, options: { ...IN_HALF, target: "bow-pod16", ipus: 8 } };
    },
  },
];

/** Four replicas of a pipeline over four IPUs. */
function pipelined(gradientAccumulation: number): CompileOptions {
  return {
    ...TRAINING,
    target: "bow-pod16",
    ipus: 4,
    replicationFactor: 4,
    execution: "pipelined",
    gradientAccumulation,
    offChip: { optimizerState: true },
  };
}
