import { compile, f32, i32, inferenceGraph, named, nn, optim, stage, trace, trainingGraph } from "tilewright";
import { allocate } from "../../../compiler/schedule/allocate.js";
import { range } from "../../../ir/base/shape.js";
import { compilePhasesOf, tiledOf, wrapProgram } from "../../../runtime/program.js";
import { inlineAndShared } from "../../compiler/support.js";

export const HOSTILE = "</script><img src=x onerror=alert(1)>";

/** Two layers. With `tiles`, the activations between them lie on those alone. */
export function feedForward({ tiles = undefined, rows = 64, width = 512, name = "hidden" } = {}) {
  const [up, down] = [new nn.Linear(128, width), new nn.Linear(width, 128)];
  return trace({ x: f32(rows, 128) }, ({ x }) => {
    const hidden = named("up", () => up.forward(x).relu());
    const placed = tiles ? named(name, () => hidden.mapTo({ tiles })) : hidden;
    return { y: named("down", () => down.forward(placed)) };
  });
}

export function twoStages() {
  return trace({ x: f32(32, 64), w: f32(64, 64) }, ({ x, w }) => {
    const first = stage(0, () => x.matmul(w).relu());
    return { y: stage(1, () => first.matmul(first.transpose(0, 1))) };
  });
}

class Block extends nn.Module {
  up = new nn.Linear(32, 64);
  down = new nn.Linear(64, 32);
  forward(x) {
    return x.add(this.down.forward(this.up.forward(x).tanh()));
  }
}

/** Like layers and a head, as a transformer has, in `stages` equal stages. */
export class Stack extends nn.Module {
  blocks = range(4).map(() => new Block());
  head = new nn.Linear(32, 10);
  constructor(private stages = 1) {
    super();
  }
  forward(input) {
    const at = (i, fn) => (this.stages > 1 ? stage(Math.floor((i * this.stages) / 4), fn) : fn());
    const x = this.blocks.reduce((value, block, i) => at(i, () => block.forward(value)), input);
    return at(3, () => this.head.forward(x));
  }
}

/** Multiply-adds of a forward pass of 8 rows: in the blocks and in the head. */
const STACK_MACS = 4 * 2 * 8 * 32 * 64 + 8 * 32 * 10;
/** Two gradients for each product, except that the input needs none. */
const TRAINING_MACS = 3 * STACK_MACS - 8 * 32 * 64;
const FEED_FORWARD_MACS = 2 * 64 * 128 * 512;

export function stack(model = new Stack()) {
  return inferenceGraph(model, { x: f32(8, 32) }, ({ x }) => ({ y: model.forward(x) }));
}

function training(model) {
  const loss = ({ x, label }) => ({ loss: nn.crossEntropy(model.forward(x), label) });
  return trainingGraph(model, { x: f32(8, 32), label: i32(8) }, loss, { optimizer: optim.adam({ lr: 0.1 }) });
}

function convolutions() {
  const inputs = { x: f32(1, 16, 19, 19), a: f32(16, 16, 3, 3), b: f32(16, 1, 3, 3), c: f32(16, 16, 3, 3) };
  return trace(inputs, ({ x, a, b, c }) => {
    const depthwise = x.conv2d(a, { padding: 1 }).conv2d(b, { groups: 16, padding: 1 });
    return { y: new nn.MaxPool2d(3, { stride: 2 }).forward(depthwise.conv2d(c, { stride: 2 })) };
  });
}

function rescheduled(program, change) {
  const schedule = change(tiledOf(program));
  return wrapProgram({ ...schedule, allocation: allocate(schedule), remedies: [] }, compilePhasesOf(program));
}

async function sharedExchanges() {
  // Weights that are inputs have to be multicast in every run, which is code worth sharing.
  const weights = Object.fromEntries(range(4).map((i) => [`w${i}`, f32(256, 256)]));
  const graph = trace({ x: f32(96, 256), ...weights }, ({ x, ...ws }) => ({
    y: Object.values(ws).reduce((h, w) => h.linear(w).relu(), x),
  }));
  const [, shared] = await inlineAndShared(graph, { tiles: 128 });
  return rescheduled(await compile(graph, { tiles: 128 }), () => shared);
}

/** Two ops that call one function, which holds a loop and another call. It is only estimated. */
async function sharedLoop() {
  const graph = trace({ x: f32(64) }, ({ x }) => ({
    y: named("a", () => x.exp()),
    z: named("b", () => x.sin()),
  }));
  const program = await compile(graph, { tiles: 4 });
  const tiled = tiledOf(program);
  const first = tiled.entries.run.find(({ kind }) => kind === "compute");
  const callee = tiled.functions.length;
  const functions = [
    ...tiled.functions,
    [first],
    [{ kind: "repeat", count: 5, body: [{ kind: "call", callee }] }],
  ];
  const run = tiled.entries.run.flatMap((step) =>
    step.kind === "compute"
      ? [
          { kind: "call", callee: callee + 1, chargedTo: { [first.op]: step.op } },
          ...(step === first ? [] : [step]),
        ]
      : [step],
  );
  return rescheduled(program, () => ({ ...tiled, functions, entries: { ...tiled.entries, run } }));
}

/** Each with the multiply-adds of one replica's run, worked out from the model's sizes. */
export const PROGRAMS = {
  "repeated layers": [() => compile(stack(), { tiles: 16 }), STACK_MACS],
  "training in loops": [
    () => compile(training(new Stack()), { tiles: 8, deviceIterations: 100, gradientAccumulation: 3 }),
    300 * TRAINING_MACS,
  ],
  "two IPUs": [() => compile(stack(new Stack(2)), { tiles: 16, ipus: 2 }), STACK_MACS],
  "a replicated pipeline": [
    () =>
      compile(training(new Stack(2)), {
        tiles: 8,
        ipus: 2,
        execution: "pipelined",
        gradientAccumulation: 8,
        recompute: false,
        replicationFactor: 2,
        shardOptimizerState: true,
      }),
    8 * TRAINING_MACS,
  ],
  "tensor parallelism": [
    () => compile(feedForward(), { tiles: 16, tensorParallel: 2 }),
    FEED_FORWARD_MACS / 2,
  ],
  "IO tiles": [
    () => compile(feedForward(), { tiles: 48, ioTiles: 4, deviceIterations: 10 }),
    10 * FEED_FORWARD_MACS,
  ],
  slices: [
    () =>
      compile(feedForward(), {
        tiles: 16,
        deviceIterations: 3,
        ops: { up: { serialSplit: { n: 8 } }, down: { serialSplit: { k: 5 } } },
      }),
    3 * FEED_FORWARD_MACS,
  ],
  convolutions: [() => compile(convolutions(), { tiles: 24 }), 9 * 16 * (19 * 19 * (16 + 1) + 9 * 9 * 16)],
  "shared exchanges": [sharedExchanges, 4 * 96 * 256 * 256],
  "a shared loop": [sharedLoop, 0],
  "a misfit": [() => compile(feedForward({ tiles: [3], rows: 512 }), { tiles: 16 }), 8 * FEED_FORWARD_MACS],
};
