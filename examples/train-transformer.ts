// Trains a small transformer to predict the next byte of a text, and lets it write.
// Usage: npm run example -- examples/train-transformer.ts [TEXT_FILE] [--epochs N] [--samples N] [--write N]
// By default it reads tilewright's own manual.
import { readdirSync, readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import {
  array,
  f32,
  fit,
  inferenceModel,
  nn,
  optim,
  type Tensor,
  trainingModel,
  u8,
  uniform,
} from "tilewright";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    epochs: { type: "string", default: "4" },
    samples: { type: "string", default: "2048" },
    write: { type: "string", default: "120" },
  },
});
const [CONTEXT, WIDTH, BATCH] = [32, 64, 16];

class ByteModel extends nn.Module {
  embed = new nn.Embedding(256, WIDTH);
  positions = nn.parameter(f32(CONTEXT, WIDTH), nn.init.normal());
  encoder = new nn.TransformerEncoder(
    new nn.TransformerEncoderLayer(WIDTH, 4, {
      dimFeedforward: 4 * WIDTH,
      activation: "gelu",
      normFirst: true,
      batchFirst: true,
    }),
    2,
    { norm: new nn.LayerNorm(WIDTH) },
  );
  head = new nn.Linear(WIDTH, 256);

  /** From bytes [batch, time] to the logits of each one's successor. */
  forward(bytes: Tensor<"u8", [number, number]>): Tensor<"f32", [number, number, 256]> {
    const embedded = this.embed.forward(bytes).add(this.positions);
    return this.head.forward(this.encoder.forward(embedded, { isCausal: true }));
  }
}

const docs = new URL("../docs/", import.meta.url);
const manual = readdirSync(docs).flatMap((name) => (name.endsWith(".md") ? [new URL(name, docs)] : []));
const text = Buffer.concat((positionals.length ? positionals : manual).map((file) => readFileSync(file)));
if (text.length <= CONTEXT) throw new Error(`the text needs more than ${CONTEXT} bytes`);

// Each sample is a window of the text, one byte longer than the context.
const samples = Number(values.samples);
const windows = Array.from({ length: samples }, (_, i) => {
  const start = Math.floor((i / samples) * (text.length - CONTEXT));
  return text.subarray(start, start + CONTEXT + 1);
});
const data = { window: array(Uint8Array.from(Buffer.concat(windows)), [samples, CONTEXT + 1]) };

const model = new ByteModel();
const trainer = await trainingModel(
  model,
  { window: u8(BATCH, CONTEXT + 1) },
  ({ window }) => {
    const logits = model.forward(window.narrow(1, 0, CONTEXT));
    return { loss: nn.crossEntropy(logits.flatten(0, 1), window.narrow(1, 1, CONTEXT).flatten()) };
  },
  { optimizer: optim.adamw({ lr: 3e-3, maxGradNorm: 1 }), deviceIterations: 4, outputMode: "all" },
);
const history = await fit(trainer, data, { epochs: Number(values.epochs) });
console.log(`loss by epoch: ${history.map(({ loss }) => loss.toFixed(3)).join(" ")}`);
await trainer.close();

// Adding Gumbel noise to logits and taking the greatest draws from their softmax.
const writer = await inferenceModel(model, { bytes: u8(1, CONTEXT) }, ({ bytes }) => {
  const logits = model.forward(bytes).select(1, -1);
  return {
    next: logits
      .div(0.7)
      .sub(uniform([1, 256], 1e-6, 1).log().neg().log())
      .argmax(-1),
  };
});
const written = [...text.subarray(0, CONTEXT)];
for (let i = 0; i < Number(values.write); i++)
  written.push((await writer.run({ bytes: array(written.slice(-CONTEXT), [1, CONTEXT], "u8") })).next.item());
console.log(JSON.stringify(Buffer.from(written).toString()));
await writer.close();
