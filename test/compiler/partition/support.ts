import { array, compile, f32, i32, nn, optim, simulate, stage, trainingGraph } from "tilewright";
import { range } from "../../../ir/base/shape.js";
import { allSteps } from "../../../ir/program/walk.js";
import { tiledOf } from "../../../runtime/program.js";
import { runAndClose } from "../../hw-backend/support.js";
import { randomFrom } from "../../sim-wasm/support.js";

export const checked = (program) => simulate(program, { threads: 1, checked: true });
export const fast = (program) => simulate(program, { threads: 1 });

export function stepsOf(program, kind: string) {
  return allSteps(tiledOf(program)).filter((step) => step.kind === kind);
}

const [FEATURES, WIDTH, CLASSES] = [20, 64, 6];

/** Four layers, with a connection that skips one. `stages` gives each layer's stage, if it has one. */
export class Tower extends nn.Module {
  layers = [
    new nn.Linear(FEATURES, WIDTH),
    new nn.Linear(WIDTH, WIDTH),
    new nn.Linear(WIDTH, WIDTH),
    new nn.Linear(WIDTH, CLASSES),
  ];

  constructor(readonly stages: readonly number[] = []) {
    super();
  }

  forward(x) {
    const layer = (i, fn) =>
      i in this.stages ? stage(this.stages[i], () => fn(this.layers[i])) : fn(this.layers[i]);
    const first = layer(0, (linear) => linear.forward(x).tanh());
    const second = layer(1, (linear) => linear.forward(first).sigmoid());
    const third = layer(2, (linear) => linear.forward(second).tanh().add(first));
    return layer(3, (linear) => linear.forward(third));
  }
}

export const STEPS = 3;
export const STEP_SAMPLES = 32;

const random = randomFrom(7);
const count = STEPS * STEP_SAMPLES;
export const DATA = {
  x: array(
    range(count * FEATURES).map(() => 2 * random.next() - 1),
    [count, FEATURES],
  ),
  label: array(
    range(count).map(() => random.below(CLASSES)),
    [count],
    "i32",
  ),
};

/** The same steps of the same samples, however the options divide them. */
export async function trainingProgram({
  stages,
  optimizer = optim.adam({ lr: 0.01, eps: 1e-4 }),
  ...options
}) {
  const model = new Tower(stages);
  const batch = STEP_SAMPLES / (options.gradientAccumulation ?? 1) / (options.replicationFactor ?? 1);
  const graph = trainingGraph(
    model,
    { x: f32(batch, FEATURES), label: i32(batch) },
    ({ x, label }) => ({ loss: nn.crossEntropy(model.forward(x), label) }),
    { optimizer },
  );
  const program = await compile(graph, { tiles: 8, deviceIterations: STEPS, outputMode: "all", ...options });
  return { model, program };
}

/** The mean loss of each step, and the weights after the last. */
export async function trajectory(settings, open = checked) {
  const { model, program } = await trainingProgram(settings);
  const { loss } = await runAndClose(open(program), DATA);
  const each = loss.data.length / STEPS;
  const means = range(STEPS).map(
    (step) => loss.data.slice(step * each, (step + 1) * each).reduce((a, b) => a + b) / each,
  );
  return { ...(await model.stateDict()), loss: array(means, [STEPS]) };
}

const [TWO, FOUR] = [
  [0, 0, 1, 1],
  [0, 1, 2, 3],
];
const pipelined = { execution: "pipelined", gradientAccumulation: 8 };

/** Every way to spread training that must follow one IPU. */
export const ARRANGEMENTS = {
  "two replicas": { replicationFactor: 2 },
  "four replicas": { replicationFactor: 4, gradientAccumulation: 2 },
  "two sharded stages": { stages: TWO, ipus: 2 },
  "a pipeline of two stages": { stages: TWO, ipus: 2, ...pipelined },
  "a pipeline of four stages": { stages: FOUR, ipus: 4, ...pipelined },
  "a pipeline that stashes its activations": { stages: FOUR, ipus: 4, ...pipelined, recompute: false },
  "replicas of a pipeline": { stages: TWO, ipus: 2, replicationFactor: 2, ...pipelined },
  "serial phases": { stages: FOUR, execution: "phased" },
  "parallel phases": { stages: FOUR, ipus: 2, execution: "phased", gradientAccumulation: 2 },
  "off-chip optimiser state": { offChip: { optimizerState: true } },
  "everything off chip, in a pipeline": {
    stages: TWO,
    ipus: 2,
    ...pipelined,
    offChip: { weights: true, activations: true, optimizerState: true },
  },
  "sharded optimiser state": { replicationFactor: 4, shardOptimizerState: true },
  "an automatic split": { ipus: 2 },
  "an automatic pipeline": { ipus: 4, ...pipelined },
  "IO tiles": { ioTiles: 2, gradientAccumulation: 4 },
  "IO tiles in a pipeline": { stages: TWO, ipus: 2, ...pipelined, ioTiles: 2 },
};
