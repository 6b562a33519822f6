// One token of a language model. The file has SmolLM2-135M's architecture and sizes, the inputs and outputs that
// optimum gives a decoder, and random weights. https://huggingface.co/HuggingFaceTB/SmolLM2-135M/blob/main/config.json
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { array, languageModel } from "tilewright";
import { type Contender, onnxruntimeSession, THREADS } from "./contenders.js";
import { inFolder } from "./folder.js";
import { FLOAT, INT64, OnnxWriter } from "./onnx-writer.js";
import { ONNXRUNTIME, type Row, race } from "./timing.js";

const [LAYERS, WIDTH, HIDDEN, VOCABULARY] = [30, 576, 1536, 49_152];
const [HEADS, KEY_HEADS, HEAD_WIDTH, CONTEXT] = [9, 3, 64, 128];
const PAST = [1, KEY_HEADS, CONTEXT - 1, HEAD_WIDTH];
const TOKEN = 7;

class Decoder extends OnnxWriter {
  private readonly positions = this.input("position_ids", [1, 1], INT64);
  /** Stand-ins for the cosines and sines of the rotary embedding. */
  private readonly turns = [0, 1].map(() =>
    this.op("Gather", [this.weight([CONTEXT, HEAD_WIDTH], 0.7), this.positions]),
  );
  private readonly seen = this.op("Cast", [this.input("attention_mask", [1, CONTEXT], INT64)], { to: FLOAT });
  private readonly mask = this.op("Mul", [this.op("Sub", [this.seen, this.scalar(1)]), this.scalar(1e4)]);

  write(): Uint8Array {
    const table = this.weight([VOCABULARY, WIDTH], WIDTH ** -0.5);
    let x = this.op("Gather", [table, this.input("input_ids", [1, 1], INT64)]);
    for (let layer = 0; layer < LAYERS; layer++) {
      x = this.op("Add", [x, this.attention(this.norm(x), layer)]);
      x = this.op("Add", [x, this.feedForward(this.norm(x))]);
    }
    this.output("logits", this.op("MatMul", [this.norm(x), this.op("Transpose", [table])]));
    return this.finish();
  }

  private linear(x: string, from: number, to: number): string {
    return this.op("MatMul", [x, this.weight([from, to], from ** -0.5)]);
  }

  private norm(x: string): string {
    const meanSquare = this.op("ReduceMean", [this.op("Mul", [x, x])], { axes: [-1] });
    const normal = this.op("Div", [x, this.op("Sqrt", [this.op("Add", [meanSquare, this.scalar(1e-5)])])]);
    return this.op("Mul", [normal, this.weight([WIDTH], 0.1, 1)]);
  }

  private rotated(x: string): string {
    const [low, high] = [0, HEAD_WIDTH / 2].map((start) =>
      this.op("Slice", [x, ...[start, start + HEAD_WIDTH / 2, -1].map((each) => this.integers([each]))]),
    );
    const swapped = this.op("Concat", [this.op("Neg", [high]), low], { axis: -1 });
    return this.op(
      "Add",
      [x, swapped].map((each, i) => this.op("Mul", [each, this.turns[i]])),
    );
  }

  private attention(x: string, layer: number): string {
    // Heads that share their keys are the rows of one product.
    const [query, key, value] = [HEADS, KEY_HEADS, KEY_HEADS].map((heads) =>
      this.op("Reshape", [
        this.linear(x, WIDTH, heads * HEAD_WIDTH),
        this.integers([1, KEY_HEADS, -1, HEAD_WIDTH]),
      ]),
    );
    const [keys, values] = Object.entries({ key: this.rotated(key), value }).map(([name, newest]) => {
      const all = this.op("Concat", [this.input(`past_key_values.${layer}.${name}`, PAST), newest], {
        axis: 2,
      });
      this.output(`present.${layer}.${name}`, all);
      return all;
    });
    const products = this.op("MatMul", [
      this.rotated(query),
      this.op("Transpose", [keys], { perm: [0, 1, 3, 2] }),
    ]);
    const scores = this.op("Add", [this.op("Mul", [products, this.scalar(HEAD_WIDTH ** -0.5)]), this.mask]);
    const mixed = this.op("MatMul", [this.op("Softmax", [scores]), values]);
    return this.linear(this.op("Reshape", [mixed, this.integers([1, 1, WIDTH])]), WIDTH, WIDTH);
  }

  private feedForward(x: string): string {
    const [gate, up] = [0, 1].map(() => this.linear(x, WIDTH, HIDDEN));
    return this.linear(
      this.op("Mul", [this.op("Mul", [gate, this.op("Sigmoid", [gate])]), up]),
      HIDDEN,
      WIDTH,
    );
  }
}

// Both sides decode position 0 again and again. The cache is masked, so the work is that of any position.

async function tilewrightToken(file: string): Promise<Contender> {
  const { engine } = await languageModel(file, { dims: { context: CONTEXT }, threads: THREADS });
  const inputs = { tokens: array([TOKEN], [1, 1], "i32"), positions: array([0], [1], "i32") };
  return async () => {
    await engine.run(inputs, { entry: "decode" });
    return (await engine.run({}, { entry: "logits" })).logits.data;
  };
}

async function onnxruntimeToken(file: string): Promise<Contender> {
  const { session, Tensor } = await onnxruntimeSession(file);
  const integers = (values: number[]): InstanceType<typeof Tensor> =>
    new Tensor(BigInt64Array.from(values, BigInt), [1, values.length]);
  const past = new Tensor(new Float32Array(PAST.reduce((a, b) => a * b)), PAST);
  const feeds = {
    ...Object.fromEntries(session.inputNames.map((name) => [name, past])),
    input_ids: integers([TOKEN]),
    position_ids: integers([0]),
    attention_mask: integers([...Array(CONTEXT - 1).fill(0), 1]),
  };
  return async () => (await session.run(feeds)).logits.data as Float32Array;
}

export const tokenRow: Row = inFolder(async (folder) => {
  const file = join(folder, "model.onnx");
  writeFileSync(file, new Decoder().write());
  const [ours, theirs] = [await tilewrightToken(file), await onnxruntimeToken(file)];
  return race(`One token of SmolLM2-135M, context ${CONTEXT}`, ours, ONNXRUNTIME, theirs, 1e-3);
});
