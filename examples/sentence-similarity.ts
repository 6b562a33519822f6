// Compares sentences by their embeddings, with a MiniLM that is imported from ONNX.
// Usage: npm run example -- examples/sentence-similarity.ts [SENTENCE...] [--model NAME_OR_FOLDER] [--out EMBEDDINGS.npy]
import { parseArgs } from "node:util";
import { array, type HostArray, importOnnx, inferenceModel, nn, writeNpy } from "tilewright";
import { modelFile, modelTokenizer } from "./hub.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { model: { type: "string", default: "Xenova/all-MiniLM-L6-v2" }, out: { type: "string" } },
});
const sentences = positionals.length
  ? positionals
  : ["A cat sleeps on the sofa.", "The kitten is napping on a couch.", "Interest rates rose again in March."];

// Shapes are static, so every sentence is padded to the longest.
const tokenizer = await modelTokenizer(values.model);
const tokens = sentences.map((sentence) => tokenizer.encode(sentence).ids);
const length = Math.max(...tokens.map((ids) => ids.length));
const padded = (rows: number[][]): HostArray =>
  array(
    rows.flatMap((row) => [...row, ...Array(length - row.length).fill(0)]),
    [rows.length, length],
    "i32",
  );
const batch = {
  input_ids: padded(tokens),
  attention_mask: padded(tokens.map((ids) => ids.map(() => 1))),
  token_type_ids: padded(tokens.map(() => [])),
};

// As a module, the imported graph can be extended: here with the pooling and the comparison.
const encoder = nn.fromGraph(
  await importOnnx(await modelFile(values.model, "onnx/model.onnx"), { sample: batch }),
);
const engine = await inferenceModel(encoder, batch, (inputs) => {
  const states = encoder.forward(inputs).last_hidden_state;
  const embeddings = nn.normalize(states.mul(inputs.attention_mask.unsqueeze(-1)).sum(1));
  return { embeddings, cosines: embeddings.matmul(embeddings.t()) };
});
const { embeddings, cosines } = await engine.run(batch);
await engine.close();

for (const [i, first] of sentences.entries())
  for (let j = i + 1; j < sentences.length; j++)
    console.log(
      `${cosines.data[i * sentences.length + j].toFixed(3).padStart(6)}  ${first}  |  ${sentences[j]}`,
    );
if (values.out) await writeNpy(values.out, embeddings);
