// What else a pipeline has to carry: random masks, running statistics, checkpoints, and the compiler's own options.
import { array, compile, f32, i32, nn, optim, stage, trainingGraph } from "tilewright";
import { expect, test } from "vitest";
import { sum } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { expectAllClose, runAndClose } from "../../hw-backend/support.js";
import { checked, DATA, fast, trainingProgram, trajectory } from "./support.js";

class Noisy extends nn.Module {
  first = new nn.Sequential(new nn.Linear(20, 32), new nn.BatchNorm1d(32), new nn.Dropout(0.3));
  second = new nn.Sequential(new nn.Linear(32, 32), new nn.Tanh(), new nn.Dropout(0.3));
  third = new nn.Sequential(
    new nn.Linear(32, 32),
    new nn.BatchNorm1d(32),
    new nn.Dropout(0.3),
    new nn.Linear(32, 6),
  );

  async compiled(options, place = stage, between = (x) => x) {
    const fn = ({ x, label }) => {
      const first = place(0, () => this.first.forward(x));
      const second = place(1, () => this.second.forward(between(first.exp().sigmoid())));
      return {
        loss: nn.crossEntropy(
          place(2, () => this.third.forward(second)),
          label,
        ),
      };
    };
    const optimizer = optim.sgd({ lr: 0.1, momentum: 0.9, maxGradNorm: 1 });
    const graph = trainingGraph(this, { x: f32(8, 20), label: i32(8) }, fn, { optimizer });
    return compile(graph, {
      tiles: 4,
      deviceIterations: 2,
      gradientAccumulation: 6,
      outputMode: "all",
      ...options,
    });
  }
}

const pipelined = { ipus: 3, execution: "pipelined" };

test("dropout, batch norm and clipping give one IPU's results", async () => {
  const trained = async (options, place?) => {
    const model = new Noisy();
    const outputs = await runAndClose(checked(await model.compiled(options, place)), DATA);
    return { ...outputs, ...(await model.stateDict()) };
  };
  const expected = await trained({});
  expectAllClose(await trained(pipelined), expected, 1e-4);
  expectAllClose(await trained(pipelined, (_, fn) => fn()), expected, 1e-4);
  expectAllClose(await trained({ ipus: 2, execution: "phased" }), expected, 1e-4);
});

test("a checkpoint inside a stage is stashed, not recomputed", async () => {
  const stashes = async (between?) => {
    const { variables } = tiledOf(await new Noisy().compiled(pipelined, stage, between));
    return sum(
      variables.map(({ name, group, dtype }) =>
        Number(name.startsWith("stash") && group === 1 && dtype === "f32"),
      ),
    );
  };
  expect(await stashes((x) => x.checkpoint())).toBe((await stashes()) + 1);
});

test("the last stage recomputes between its checkpoints only when its activations crowd it", async () => {
  const trained = async (batch, options) => {
    const block = () =>
      new nn.Sequential(new nn.Linear(8, 256), new nn.Tanh(), new nn.Dropout(0.2), new nn.Linear(256, 8));
    const model = new nn.Sequential(new nn.Linear(8, 8), block(), block(), block(), block());
    const fn = ({ x }) => {
      const first = stage(0, () => model.at(0).forward(x));
      return stage(1, () => ({
        loss: [1, 2, 3, 4]
          .reduce((h, i) => model.at(i).forward(h).checkpoint(), first)
          .square()
          .mean(),
      }));
    };
    const graph = trainingGraph(model, { x: f32(batch, 8) }, fn, { optimizer: optim.sgd({ lr: 0.1 }) });
    const program = await compile(graph, { tiles: 2, gradientAccumulation: 3, ...options });
    const x = array(
      Array.from({ length: 3 * batch * 8 }, (_, i) => Math.sin(i)),
      [3 * batch, 8],
    );
    await runAndClose(checked(program), { x });
    const repeats = tiledOf(program).ops.some(({ name }) => /^[1-4]\..*again/.test(name));
    return { repeats, weights: await model.stateDict() };
  };
  const twoStages = { ipus: 2, execution: "pipelined" };
  expect((await trained(8, twoStages)).repeats).toBe(false);
  const [crowded, alone] = [await trained(128, twoStages), await trained(128, { tiles: 8 })];
  expect(crowded.repeats).toBe(true);
  expectAllClose(crowded.weights, alone.weights, 1e-4);
});

const spread = {
  stages: [0, 0, 1, 1],
  ipus: 2,
  execution: "pipelined",
  gradientAccumulation: 4,
  replicationFactor: 2,
};

test("half, with sharded state and loss scaling, stays near f32", async () => {
  const optimizer = optim.sgd({ lr: 0.1, momentum: 0.9, lossScaling: 64, automaticLossScaling: true });
  const half = await trajectory(
    { ...spread, optimizer, half: true, stochasticRounding: true, shardOptimizerState: true },
    fast,
  );
  expectAllClose(half, await trajectory({ optimizer }, fast), 5e-3);
});

test("a trap in a pipeline names its op", async () => {
  const { program } = await trainingProgram({ ...spread, floatingPointTraps: true });
  const engine = await fast(program);
  await engine.run(DATA);
  await expect(
    engine.run({
      ...DATA,
      x: array(
        DATA.x.data.map(() => 3e38),
        DATA.x.shape,
      ),
    }),
  ).rejects.toThrow(/floating-point trap: .*layers\.0/);
  await engine.close();
});
