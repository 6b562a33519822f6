import { describe, expect, test } from "vitest";
import { compileGraph } from "../../compiler/compile.js";
import {
  array,
  compile,
  estimate,
  f16,
  f32,
  nn,
  optim,
  simulate,
  trace,
  trainingGraph,
} from "../../index.js";
import { range } from "../../ir/base/shape.js";
import { expectClose } from "../support/close.js";
import { Reference } from "../support/reference.js";

const onDevice = ({ cycles }) => cycles.total - cycles.hostIo;

async function reportOf(build, split, options) {
  return estimate(await compile(build(split), options));
}

const matmul = (type, m, k, n) => (split) =>
  trace({ a: type(m, k), b: type(k, n) }, ({ a, b }) => ({ c: a.matmul(b, { split }) }));

const conv = (type, shape, outputs, size) => (split) =>
  trace({ x: type(...shape), w: type(outputs, shape[1], size, size) }, ({ x, w }) => ({
    y: x.conv2d(w, { padding: size >> 1, split }),
  }));

function splitsOver(tiles) {
  const counts = (most) => range(Math.floor(most), 1);
  return counts(tiles).flatMap((m) =>
    counts(tiles / m).flatMap((k) => counts(tiles / m / k).map((n) => ({ m, k, n }))),
  );
}

describe("the planner's choice is within 5% of the best forced split", () => {
  test.each([
    ["f32 64 × 64 × 64", matmul(f32, 64, 64, 64), { tiles: 16 }],
    ["f32 100 × 37 × 50", matmul(f32, 100, 37, 50), { tiles: 12 }],
    ["f32 8 × 512 × 32", matmul(f32, 8, 512, 32), { tiles: 16 }],
    ["f32 1 × 256 × 96", matmul(f32, 1, 256, 96), { tiles: 8 }],
    ["f32 256 × 16 × 256", matmul(f32, 256, 16, 256), { tiles: 7 }],
    ["f16 96 × 256 × 48", matmul(f16, 96, 256, 48), { tiles: 16 }],
    ["f16 partials 32 × 320 × 128", matmul(f16, 32, 320, 128), { tiles: 12, partials: "f16" }],
    ["f32 convolution", conv(f32, [1, 32, 12, 12], 32, 3), { tiles: 12 }],
    ["f16 convolution", conv(f16, [2, 64, 7, 7], 48, 3), { tiles: 16 }],
  ])("%s", async (_, build, options) => {
    const forced = [];
    for (const split of splitsOver(options.tiles)) {
      const report = await reportOf(build, split, options).catch((error) => {
        expect(error.message).toMatch(/is impossible/);
      });
      if (!report) continue;
      forced.push(onDevice(report));
      for (const op of report.ops) expect(op.shareOfPeak).toBeLessThan(1);
    }
    expect(forced.length).toBeGreaterThan(5);
    expect(onDevice(await reportOf(build, undefined, options)) / Math.min(...forced)).toBeLessThanOrEqual(
      1.05,
    );
  });
});

test("the three products of a trained layer leave its weights where they are", async () => {
  const layer = new nn.Linear(256, 256, { bias: false });
  const before = new nn.Linear(16, 256, { bias: false });
  const model = new nn.Sequential(before, layer);
  const x = array(
    range(8 * 16).map((i) => (i % 3) - 1),
    [8, 16],
  );
  const weights = (rows, columns) =>
    array(
      range(rows * columns).map((i) => ((i * 7) % 5) - 2),
      [rows, columns],
    );
  await model.loadStateDict({ "0.weight": weights(256, 16), "1.weight": weights(256, 256) });
  const graph = trainingGraph(model, { x }, ({ x }) => ({ loss: model.forward(x).square().mean() }), {
    optimizer: optim.sgd({ lr: 1e-4 }),
  });
  const { entries, variables } = await compileGraph(graph, { tiles: 16 });
  const exchanged = entries.run.flatMap(({ transfers = [] }) => transfers.map(({ from }) => variables[from]));
  expect(exchanged.length).toBeGreaterThan(2);
  expect(
    exchanged
      .filter(({ cut }) => cut.shape.filter((size) => size === 256).length === 2)
      .map(({ name }) => name),
  ).toEqual([]);
  const [engine, reference] = [
    await simulate(await compile(graph, { tiles: 16 }), { checked: true }),
    await Reference.open(graph),
  ];
  for (const _ of range(3)) expectClose((await engine.run({ x })).loss, (await reference.run({ x })).loss);
  await engine.close();
});
