// Models with repeated layers, for the simulator and for the stand-in.
import { array, inferenceGraph, nn, optim, stage, trainingGraph } from "../../index.js";
import { product, range } from "../../ir/base/shape.js";

const wave = (...shape) =>
  array(
    range(product(shape)).map((i) => Math.sin(i)),
    shape,
  );

function residual() {
  const blocks = range(5).map(
    () => new nn.Sequential(new nn.Conv2d(8, 8, 3, { padding: 1 }), new nn.GroupNorm(2, 8)),
  );
  const model = new nn.Sequential(...blocks);
  const inputs = { x: wave(2, 8, 10, 10) };
  const graph = inferenceGraph(model, inputs, ({ x }) => ({
    y: blocks.reduce((h, block) => block.forward(h).add(h).relu(), x),
  }));
  return { graph, inputs, options: { tiles: 16 } };
}

function training(options, batches) {
  const layers = range(8).map(
    () => new nn.Sequential(new nn.Linear(32, 32), new nn.LayerNorm(32), new nn.GELU()),
  );
  const loss = ({ x }) => {
    const y = layers.reduce((h, layer, i) => stage(i >> 2, () => layer.forward(h)), x);
    return { loss: stage(1, () => y.square().mean()) };
  };
  const graph = trainingGraph(new nn.Sequential(...layers), { x: wave(16, 32) }, loss, {
    optimizer: optim.adam({ lr: 0.01 }),
  });
  return { graph, inputs: { x: wave(16 * batches, 32) }, options: { tiles: 8, ...options } };
}

/** A block's forward pass and its recomputation have parts in common, so functions call functions. */
function recomputed() {
  const block = () =>
    new nn.Sequential(new nn.Conv2d(8, 8, 3, { padding: 1 }), new nn.BatchNorm2d(8), new nn.Conv2d(8, 8, 1));
  const blocks = range(4).map(block);
  const inputs = { x: wave(2, 8, 6, 6) };
  const loss = ({ x }) => {
    const y = blocks.reduce((h, each) => each.forward(h).add(h).relu().checkpoint(), x);
    return { loss: y.square().mean() };
  };
  const graph = trainingGraph(new nn.Sequential(...blocks), inputs, loss, {
    optimizer: optim.sgd({ lr: 0.1 }),
  });
  return { graph, inputs, options: { tiles: 16, recompute: true } };
}

export const REPEATED = {
  "recomputed blocks": recomputed,
  "residual convolutions": residual,
  "pipelined training": () => training({ ipus: 2, execution: "pipelined", gradientAccumulation: 4 }, 4),
  "training from streaming memory": () => training({ offChip: { optimizerState: true, weights: true } }, 1),
};
