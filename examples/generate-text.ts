// Continues a text greedily with distilgpt2. Each run sends one token to the device and gets one back.
// Usage: npm run example -- examples/generate-text.ts [PROMPT] [--tokens N] [--model NAME_OR_FOLDER]
import { parseArgs } from "node:util";
import { array, i32, inferenceModel, readSafetensors } from "tilewright";
import { modelFile, modelJson, modelTokenizer } from "./hub.js";
import { Gpt2, type Gpt2Config } from "./models/gpt2.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    tokens: { type: "string", default: "20" },
    model: { type: "string", default: "distilbert/distilgpt2" },
  },
});
const tokenizer = await modelTokenizer(values.model);
const config = await modelJson<Gpt2Config>(values.model, "config.json");
const ids = tokenizer.encode(positionals[0] || "The first computers were built to").ids;
const prompted = ids.length;
const context = Math.min(prompted + Number(values.tokens), config.n_positions);

// Some files put "transformer." before each key, and some hold a mask that this model has no use for.
const model = new Gpt2(config, context);
const stored = Object.entries(await readSafetensors(await modelFile(values.model, "model.safetensors")))
  .map(([key, value]) => [key.replace(/^transformer\./, ""), value] as const)
  .filter(([key]) => !/\.attn\.(masked_)?bias$/.test(key));
await model.loadStateDict(Object.fromEntries(stored));

const engine = await inferenceModel(model, { token: i32(1), position: i32(1) }, ({ token, position }) => ({
  next: model.forward(token, position).argmax(-1),
}));
for (let at = 0; at < context - 1; at++) {
  const { next } = await engine.run({
    token: array([ids[at]], [1], "i32"),
    position: array([at], [1], "i32"),
  });
  if (at >= prompted - 1) ids.push(next.item());
}
console.log(tokenizer.decode(ids));
console.log(`\nnew tokens: ${ids.slice(prompted).join(" ")}`);
console.log(`${Math.round(1 / engine.profile().seconds)} tokens/s predicted on a GC200`);
await engine.close();
