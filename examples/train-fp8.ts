// Quantisation-aware training on Fashion-MNIST: every matmul sees 8-bit floats. Weights and activations
// have 4 exponent bits and 3 mantissa bits; gradients, which need more range, have 5 and 2.
// Usage: npm run example -- examples/train-fp8.ts [--data DIR] [--epochs N] [--samples N]
import { parseArgs } from "node:util";
import {
  addons,
  evaluate,
  fit,
  i32,
  inferenceModel,
  nn,
  optim,
  type Tensor,
  trainingModel,
  u8,
} from "tilewright";
import { firstImages, readFashionMnist } from "./fashion-mnist.js";

const { values } = parseArgs({
  options: {
    data: { type: "string" },
    epochs: { type: "string", default: "3" },
    samples: { type: "string", default: "Infinity" },
  },
});

const E4M3 = { exponentBits: 4, mantissaBits: 3, rounding: "nearest" } as const;
const E5M2 = { exponentBits: 5, mantissaBits: 2, rounding: "stochastic" } as const;

/** The optimiser updates f32 weights, and the gradient passes straight through their rounding. */
function fp8(layer: nn.Linear, x: Tensor): Tensor {
  const product = addons.quantiseFpxSte(x, E4M3).matmul(addons.quantiseFpxSte(layer.weight, E4M3).T);
  return addons.quantiseFpxGrad(product, E5M2).add(layer.bias ?? 0);
}

class Mlp extends nn.Module {
  fc1 = new nn.Linear(784, 128);
  fc2 = new nn.Linear(128, 10);

  forward(image: Tensor<"u8", [number, 28, 28]>): Tensor {
    return fp8(this.fc2, fp8(this.fc1, image.cast("f32").div(255).flatten(1)).relu());
  }
}

const whole = await readFashionMnist(values.data);
const [train, test] = [whole.train, whole.test].map((images) => firstImages(images, Number(values.samples)));
const model = new Mlp();
const inputs = { image: u8(64, 28, 28), label: i32(64) };
const trainer = await trainingModel(
  model,
  inputs,
  ({ image, label }) => ({ loss: nn.crossEntropy(model.forward(image), label) }),
  // The scale lifts small gradients into the range of the format.
  { optimizer: optim.adam({ lr: 2e-3, lossScaling: 1024 }), deviceIterations: 4, outputMode: "all" },
);
await fit(trainer, train, { epochs: Number(values.epochs) });
await trainer.close();

const tester = await inferenceModel(model, inputs, ({ image, label }) => ({
  accuracy: model.forward(image).argmax(1).eq(label),
}));
console.log(`test accuracy ${(await evaluate(tester, test)).accuracy.toFixed(4)} with 8-bit floats`);
await tester.close();
