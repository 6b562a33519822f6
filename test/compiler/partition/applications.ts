// Small copies of the training configurations that Graphcore publishes. In f32, each has one tile of an IPU, and is
// so large that the compiler must share its layers' code to fit it, and slice its chains if it is a transformer. In
// f16 that would take twice the size, and the reference interpreter minutes, so smaller ones get the same by limits.
import { array, i32, nn, optim, stage, trainingGraph } from "tilewright";
import { compileGraph, emitProgram, map, partition } from "../../../compiler/compile.js";
import { looseLimits } from "../../../compiler/fit/limits.js";
import { shareCode } from "../../../compiler/fit/outline.js";
import { jobFor } from "../../../compiler/job.js";
import { product, range } from "../../../ir/base/shape.js";
import { sliceRows } from "../../../runtime/data/rows.js";
import { randomFrom } from "../../sim-wasm/support.js";
import { Reference } from "../../support/reference.js";
import { squeezed } from "../support.js";

const [WIDTH, VOCABULARY] = [16, 1100];
const SIZES = { f32: { side: 20, tokens: 64, depth: 7 }, f16: { side: 16, tokens: 8, depth: 2 } };
const REPLICAS = 2;
/** A large eps keeps Adam from blowing rounding up where a gradient is next to nothing. */
const ADAPTIVE = { lr: 0.01, eps: 1e-3, masterWeights: false };

function resnet(dtype) {
  const unit = (inputs, outputs, size, stride = 1) => [
    new nn.Conv2d(inputs, outputs, size, { stride, padding: (size - 1) / 2, bias: false }),
    new nn.BatchNorm2d(outputs),
  ];
  const stem = new nn.Sequential(
    ...unit(3, 16, 7, 2),
    new nn.ReLU(),
    new nn.MaxPool2d(3, { stride: 2, padding: 1 }),
  );
  const blocks = range(3).map(
    () =>
      new nn.Sequential(...unit(16, 8, 1), new nn.ReLU(), ...unit(8, 8, 3), new nn.ReLU(), ...unit(8, 16, 1)),
  );
  const head = new nn.Linear(16, 10);
  return {
    model: new nn.Sequential(stem, ...blocks, head),
    inputs: { x: { dtype, shape: [4, 3, SIZES[dtype].side, SIZES[dtype].side] }, label: i32(4) },
    classes: 10,
    loss({ x, label }) {
      const y = blocks.reduce((h, block) => block.forward(h).add(h).relu().checkpoint(), stem.forward(x));
      return nn.crossEntropy(head.forward(y.mean([2, 3])), label);
    },
    optimizer: optim.sgd({ lr: 0.05, momentum: 0.9, masterWeights: false, accumType: dtype }),
    options: { gradientAccumulation: 2, recompute: true },
  };
}

/** The embedding and its tied head are on IPU 0, and the layers on IPU 1. */
function languageModel(isCausal, dtype, optimizer, options) {
  const { tokens, depth } = SIZES[dtype];
  const settings = {
    dimFeedforward: 4 * WIDTH,
    activation: "gelu",
    batchFirst: true,
    normFirst: isCausal,
    // The chip's own random bits, which f16 runs use, would give other masks than the reference's.
    dropout: dtype === "f32" ? 0.1 : 0,
  };
  const [words, norm] = [new nn.Embedding(VOCABULARY, WIDTH), new nn.LayerNorm(WIDTH)];
  const layers = range(depth).map(() => new nn.TransformerEncoderLayer(WIDTH, 2, settings));
  return {
    model: new nn.Sequential(words, norm, ...layers),
    inputs: { token: i32(1, tokens), label: i32(tokens) },
    classes: VOCABULARY,
    loss({ token, label }) {
      const embedded = stage(0, () => words.forward(token));
      const hidden = stage(1, () =>
        layers.reduce((x, layer) => layer.forward(x, { isCausal }).checkpoint(), embedded),
      );
      const head = () => nn.crossEntropy(norm.forward(hidden).squeeze(0).linear(words.weight), label);
      return stage(2, head, { ipu: 0 });
    },
    optimizer,
    options: {
      ipus: 2,
      execution: "pipelined",
      gradientAccumulation: 5,
      offChip: { optimizerState: true },
      ...options,
    },
  };
}

export const SMALL_COPIES = {
  "ResNet with recomputation and replicas": resnet,
  "BERT with LAMB": (dtype) => languageModel(false, dtype, optim.lamb({ ...ADAPTIVE, accumType: dtype }), {}),
  "GPT-2 with AdamW and sharded state": (dtype) =>
    languageModel(true, dtype, optim.adamw({ ...ADAPTIVE, accumType: dtype }), {
      shardOptimizerState: true,
    }),
};

const IN_HALF = { partials: "f16", halfMath: "f16", stochasticRounding: true, randomBits: "chip" };
const STEPS = 2;

async function slicedAndShared(graph, options) {
  const job = jobFor(graph, options);
  const partitioned = await partition(job);
  const inline = await map(partitioned, squeezed(0.3)(looseLimits(job.options, false), partitioned));
  const mapped = shareCode(inline.mapped, new Array(job.options.ipus).fill(Infinity), job.memo);
  return emitProgram(job, { ...inline, mapped });
}

/** The program of two steps, its inputs, and the parameters before them and after the reference has taken them. */
export async function smallCopy(build, dtype) {
  const { model, inputs, classes, loss, optimizer, options } = build(dtype);
  const graph = trainingGraph(
    dtype === "f16" ? model.half() : model,
    inputs,
    (batch) => ({ loss: loss(batch) }),
    {
      optimizer,
    },
  );
  const all = { replicationFactor: REPLICAS, deviceIterations: STEPS, ...options };
  const program = await (dtype === "f32"
    ? compileGraph(graph, { ...all, tiles: 1 })
    : slicedAndShared(graph, { ...all, ...IN_HALF, tiles: 2 }));

  const random = randomFrom(3);
  const perStep = options.gradientAccumulation * REPLICAS;
  const data = Object.fromEntries(
    Object.entries(inputs).map(([name, type]) => {
      const shape = type.shape.with(0, STEPS * perStep * type.shape[0]);
      const draw = () => (type.dtype === "i32" ? random.below(classes) : 2 * random.next() - 1);
      return [name, array(range(product(shape)).map(draw), shape, type.dtype)];
    }),
  );
  const batch = (i) =>
    Object.fromEntries(
      Object.entries(inputs).map(([name, { shape }]) => [
        name,
        sliceRows({ all: data[name] }, i * shape[0], (i + 1) * shape[0]).all,
      ]),
    );
  const reference = await Reference.open(graph, { replicas: REPLICAS });
  const keys = graph.states.flatMap(({ key, role }) => (role === "parameter" ? key : []));
  const weights = () => Object.fromEntries(keys.map((key) => [key, reference.state(key)]));
  const before = weights();
  for (const step of range(STEPS))
    await reference.step(
      range(options.gradientAccumulation).map((i) =>
        range(REPLICAS, step * perStep + i * REPLICAS).map(batch),
      ),
    );
  return { program, data, before, after: weights() };
}
