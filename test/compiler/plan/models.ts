import { f32, i32, inferenceGraph, nn, optim, trainingGraph } from "tilewright";
import { range } from "../../../ir/base/shape.js";

/** A layer of 512 takes 1 MiB, and so most of two tiles. */
export function tower(layers: number, width: number, training = false) {
  const model = new nn.Sequential(
    ...range(layers).flatMap(() => [new nn.Linear(width, width), new nn.Tanh()]),
  );
  return ({ dims }) => {
    const inputs = { x: f32(dims.batch ?? 8, width) };
    return training
      ? trainingGraph(model, inputs, ({ x }) => ({ loss: model.forward(x).square().mean() }), {
          optimizer: optim.adam(),
        })
      : inferenceGraph(model, inputs, ({ x }) => ({ y: model.forward(x) }));
  };
}

/** Its table takes 1 MiB, and each of its layers 64 KiB. */
export class Tied extends nn.Module {
  words = new nn.Embedding(2048, 128);
  layers = new nn.Sequential(...range(24).map(() => new nn.Linear(128, 128)));
  norm = new nn.LayerNorm(128);

  graph() {
    return inferenceGraph(this, { tokens: i32(4) }, ({ tokens }) => ({
      y: this.norm.forward(this.layers.forward(this.words.forward(tokens))).linear(this.words.weight),
    }));
  }
}
