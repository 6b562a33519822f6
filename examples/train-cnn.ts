// Trains a convolutional network on Fashion-MNIST, in f32 or in f16 with loss scaling.
// Usage: npm run example -- examples/train-cnn.ts [--data DIR] [--half] [--epochs N] [--samples N] [--out WEIGHTS.safetensors]
// Without --data it uses the small slice beside this file.
import { parseArgs } from "node:util";
import {
  evaluate,
  fit,
  i32,
  inferenceModel,
  nn,
  optim,
  type Tensor,
  trainingModel,
  u8,
  writeSafetensors,
} from "tilewright";
import { firstImages, readFashionMnist } from "./fashion-mnist.js";

const { values } = parseArgs({
  options: {
    data: { type: "string" },
    half: { type: "boolean" },
    epochs: { type: "string", default: "3" },
    samples: { type: "string", default: "Infinity" },
    out: { type: "string" },
  },
});
const dtype = values.half ? "f16" : "f32";

const block = (inputs: number, outputs: number): nn.Sequential =>
  new nn.Sequential(
    new nn.Conv2d(inputs, outputs, 3, { padding: 1, bias: false }),
    new nn.BatchNorm2d(outputs),
    new nn.ReLU(),
    new nn.MaxPool2d(2),
  );

class Cnn extends nn.Module {
  features = new nn.Sequential(block(1, 16), block(16, 32));
  fc1 = new nn.Linear(32 * 7 * 7, 128);
  drop = new nn.Dropout(0.2);
  fc2 = new nn.Linear(128, 10);

  forward(image: Tensor<"u8", [number, 28, 28]>): Tensor {
    const maps = this.features.forward(image.cast(dtype).div(255).unsqueeze(1));
    return this.fc2.forward(this.drop.forward(this.fc1.forward(maps.flatten(1)).relu()));
  }
}

const whole = await readFashionMnist(values.data);
const [train, test] = [whole.train, whole.test].map((images) => firstImages(images, Number(values.samples)));
const [batch, deviceIterations, epochs] = [64, 4, Number(values.epochs)];
const updates = epochs * Math.floor(train.label.shape[0] / batch);

// A half model keeps f32 master weights in its optimiser.
const model = values.half ? new Cnn().half() : new Cnn();
const inputs = { image: u8(batch, 28, 28), label: i32(batch) };
const optimizer = optim.adam({
  lr: 2e-3,
  schedule: optim.cosineAnnealingLr({ tMax: updates }),
  ...(values.half && { lossScaling: 256, automaticLossScaling: true }),
});
const trainer = await trainingModel(
  model,
  inputs,
  ({ image, label }) => ({ loss: nn.crossEntropy(model.forward(image), label) }),
  { optimizer, deviceIterations, outputMode: "all" },
);
await fit(trainer, train, { epochs });
console.log(`${Math.round(trainer.profile().samplesPerSecond)} images/s predicted on a GC200`);
await trainer.close();

const tester = await inferenceModel(model, inputs, ({ image, label }) => ({
  accuracy: model.forward(image).argmax(1).eq(label),
}));
console.log(`test accuracy ${(await evaluate(tester, test)).accuracy.toFixed(4)} in ${dtype}`);
await tester.close();
if (values.out) await writeSafetensors(values.out, await model.stateDict());
