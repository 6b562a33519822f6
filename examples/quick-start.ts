// Trains a 784-128-10 network on Fashion-MNIST, on the 1,472 tiles of a simulated GC200.
// `npm start` uses the slice kept beside this file; `npm start -- --data DIR` reads the full set.
import { parseArgs } from "node:util";
import {
  evaluate,
  fit,
  i32,
  inferenceModel,
  nn,
  optim,
  summary,
  type Tensor,
  trainingModel,
  u8,
} from "tilewright";
import { readFashionMnist } from "./fashion-mnist.js";

class Mlp extends nn.Module {
  fc1 = new nn.Linear(784, 128);
  fc2 = new nn.Linear(128, 10);

  forward(image: Tensor<"u8", [32, 28, 28]>): Tensor<"f32", [32, 10]> {
    const pixels = image.cast("f32").div(255).reshape([32, 784]);
    return this.fc2.forward(this.fc1.forward(pixels).relu());
  }
}

const { values } = parseArgs({ options: { data: { type: "string" } } });
const { train, test } = await readFashionMnist(values.data);
const model = new Mlp();
const inputs = { image: u8(32, 28, 28), label: i32(32) };
console.log(`${summary(model, { image: inputs.image })}\n`);

// One run makes 25 updates on the device, where the weights and Adam's moments stay.
const deviceIterations = 25;
const trainer = await trainingModel(
  model,
  inputs,
  ({ image, label }) => ({ loss: nn.crossEntropy(model.forward(image), label) }),
  { optimizer: optim.adam({ lr: 1e-3 }), deviceIterations, outputMode: "all", verbose: true },
);
await fit(trainer, train, { epochs: 4 });

const tester = await inferenceModel(model, inputs, ({ image, label }) => ({
  accuracy: model.forward(image).argmax(1).eq(label),
}));
const { accuracy } = await evaluate(tester, test);
console.log(`\ntest accuracy ${accuracy.toFixed(3)}`);

const { target, cycles, seconds, memory, tilesUsed } = trainer.profile();
const kib = (bytes: number): string => `${Math.round(bytes / 1024)} KiB`;
const microseconds = ((seconds / deviceIterations) * 1e6).toFixed(1);
console.log(`predicted for training on ${target}:
  ${Math.round(cycles.total / deviceIterations)} cycles per step (${microseconds} µs)
  memory: ${kib(memory.maxTileBytes)} of ${kib(memory.tileCapacityBytes)} on the fullest tile
  tiles used: ${tilesUsed}`);

await Promise.all([trainer.close(), tester.close()]);
