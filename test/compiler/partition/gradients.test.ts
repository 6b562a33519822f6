// Where and when a step's gradients are summed and used.
import { array, compile, estimate, f32, i32, nn, optim, stage, trainingGraph } from "tilewright";
import { expect, test } from "vitest";
import { range } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { expectAllClose, runAndClose } from "../../hw-backend/support.js";
import { checked } from "./support.js";

/** An embedding, a stage of its own, and a head that shares the embedding's table. */
function tied(size, lookups, headIpu, settings = {}) {
  const model = new nn.Sequential(new nn.Embedding(size, size));
  const table = model.at(0);
  const fn = ({ token, label }) => {
    const embedded = stage(0, () => table.forward(token));
    const hidden = stage(1, () => embedded.tanh());
    const head = () => ({ loss: nn.crossEntropy(hidden.linear(table.weight), label) });
    return headIpu ? stage(1, head) : stage(2, head, { ipu: 0 });
  };
  const optimizer = optim.sgd({ lr: 0.1, ...settings });
  return {
    model,
    graph: trainingGraph(model, { token: i32(lookups), label: i32(lookups) }, fn, { optimizer }),
  };
}

const pipelined = { ipus: 2, execution: "pipelined" } as const;

test("a tied table's gradient crosses a link once in a step", async () => {
  const program = await compile(tied(1024, 16, 1).graph, {
    ...pipelined,
    tiles: 128,
    gradientAccumulation: 64,
  });
  expect(estimate(program).linkCycles).toBeLessThan(1e6);
});

test.each([{}, { lossScaling: 8 }])(
  "with %o, two stages on one IPU share its accumulator",
  async (settings) => {
    const batch = { tiles: 4, gradientAccumulation: 6 };
    const tokens = (step) =>
      array(
        range(24).map((i) => (step * i * i) % 32),
        [24],
        "i32",
      );
    const trained = async (options, accumulation = 6) => {
      const { model, graph } = tied(32, 24 / accumulation, 0, settings);
      const program = await compile(graph, { ...batch, ...options, gradientAccumulation: accumulation });
      await runAndClose(checked(program), { token: tokens(3), label: tokens(5) });
      const kept = tiledOf(program).variables.filter(
        ({ name, cut }) => /^stash/.test(name) && cut.shape.join() === "32,32",
      );
      const sums = tiledOf(program).variables.filter(
        ({ name, cut }) => /^accum/.test(name) && cut.shape.length > 1,
      );
      return { weights: await model.stateDict(), kept, sums: new Set(sums.map(({ name }) => name)) };
    };
    const { weights, kept, sums } = await trained(pipelined);
    expect(kept).toEqual([]);
    expect(sums.size).toBe(1);
    expectAllClose(weights, (await trained({}, 1)).weights, 1e-5);
  },
);

test.each([1, 2])(
  "without accumulation, %i replicas hold few gradients at a time",
  async (replicationFactor) => {
    const [width, tiles] = [256, 16];
    const model = new nn.Sequential(...range(12).map(() => new nn.Linear(width, width, { bias: false })));
    const graph = trainingGraph(model, { x: f32(4, width) }, ({ x }) => ({ loss: model.forward(x).sum() }));
    const { bytes } = estimate(await compile(graph, { tiles, replicationFactor })).memory.fullestTile;
    expect(bytes.temporaries).toBeLessThan(bytes.state / 2);
  },
);
