// Trains BERT-base in a pipeline over four IPUs, to tell made-up sequences apart.
// With --large, it only estimates a step of BERT-large on 64 IPUs: 4 stages × 16 replicas.
// Usage: npm run example -- examples/train-bert.ts [--steps N] [--tokens N] [--layers-per-ipu N] [--large]
import { parseArgs } from "node:util";
import { array, compile, estimate, i32, nn, optim, simulate, trainingGraph } from "tilewright";
import { BASE, Bert, LARGE, VOCABULARY } from "./models/bert.js";

const { values } = parseArgs({
  options: {
    steps: { type: "string", default: "4" },
    tokens: { type: "string" },
    "layers-per-ipu": { type: "string", default: "3" },
    large: { type: "boolean", default: false },
  },
});
const { large } = values;
const tokens = Number(values.tokens ?? (large ? 128 : 32));
const each = Number(values["layers-per-ipu"]);
const microBatches = large ? 32 : 8;

const model = large
  ? new Bert(LARGE, tokens, 2, [4, 7, 7, 6]).half()
  : new Bert({ ...BASE, layers: 4 * each }, tokens, 2, [each, each, each, each]);
const graph = trainingGraph(
  model,
  { text: i32(1, tokens), label: i32(1) },
  ({ text, label }) => ({ loss: nn.crossEntropy(model.forward(text), label) }),
  { optimizer: large ? optim.adamw({ lr: 1e-4, accumType: "f16" }) : optim.sgd({ lr: 2e-3 }) },
);
const program = await compile(graph, {
  ipus: 4,
  execution: "pipelined",
  gradientAccumulation: microBatches,
  outputMode: "sum",
  ...(large && { target: "pod64", partials: "f16", replicationFactor: 16, shardOptimizerState: true }),
});

const report = estimate(program);
for (const { ipu, cycles, linkCycles, memory } of report.ipus)
  console.log(
    `IPU ${ipu}: ${cycles.total} cycles, ${linkCycles} on links, ${memory.maxTileBytes} bytes on its fullest tile`,
  );
console.log(
  `${report.memory.fits ? "fits" : "does not fit"}; utilisation ${report.utilisation.toFixed(2)}, ${Math.round(report.samplesPerSecond)} samples/s`,
);

if (!large) {
  // Each class draws its tokens from its own half of the vocabulary.
  const labels = Array.from({ length: microBatches }, (_, i) => i % 2);
  const half = VOCABULARY / 2;
  const text = labels.flatMap((label, row) =>
    Array.from({ length: tokens }, (_, i) => label * half + ((7 * row + i) % 5)),
  );
  const batch = {
    text: array(text, [microBatches, tokens], "i32"),
    label: array(labels, [microBatches], "i32"),
  };
  const engine = await simulate(program);
  for (let step = 1; step <= Number(values.steps); step++)
    console.log(`step ${step}: loss ${((await engine.run(batch)).loss.item() / microBatches).toFixed(4)}`);
  await engine.close();
}
