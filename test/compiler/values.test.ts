// Values that whole numbers in random graphs cannot show.
import { expect, test } from "vitest";
import {
  array,
  compile,
  estimate,
  f16,
  f32,
  grad,
  i32,
  inferenceGraph,
  nn,
  simulate,
  trace,
} from "../../index.js";
import { range } from "../../ir/base/shape.js";
import { expectClose } from "../support/close.js";
import { randomGraph, seededRandom } from "../support/random-graph.js";
import { interpret } from "../support/reference.js";
import { checkGraph } from "./support.js";

async function run(graph, inputs, options) {
  const engine = await simulate(await compile(graph, options), { checked: true });
  try {
    return await engine.run(inputs);
  } finally {
    await engine.close();
  }
}

test("erf is within 4e-7 of the reference, never past 1, and keeps NaN", async () => {
  const x = array([Number.NaN, Infinity, -1e30, ...range(4000).map((i) => (i - 2000) / 400)], [4003]);
  const graph = trace({ x }, ({ x }) => ({ y: x.erf() }));
  const [[nan, ...values], [, ...wanted]] = [
    (await run(graph, { x }, { tiles: 4 })).y.data,
    (await interpret(graph, { x })).y.data,
  ];
  expect(nan).toBeNaN();
  expect(Math.max(...values.map((value, i) => Math.abs(value - wanted[i])))).toBeLessThan(4e-7);
  expect(Math.max(...values.map(Math.abs))).toBe(1);
});

test.each([f32, f16])("moving data keeps infinities, NaN and -0 (%#)", async (type) => {
  const odd = [Infinity, -Infinity, Number.NaN, -0, 1];
  const x = array(
    range(35 * 21).map((i) => odd[i % 5]),
    [35, 21],
    type().dtype,
  );
  const at = array([34, 0, 17], [3], "i32");
  const graph = trace({ x, at: i32(3) }, ({ x, at }) => ({
    moved: x
      .mapTo({ parts: [5, 3] })
      .transpose()
      .mapTo({ parts: [2, 7] }),
    sorted: x.sort().values,
    rows: x.mapTo({ parts: [7, 1] }).indexSelect(0, at),
  }));
  const [actual, expected] = [await run(graph, { x, at }), await interpret(graph, { x, at })];
  for (const name of ["moved", "sorted", "rows"])
    expect(actual[name].toFloat32()).toEqual(expected[name].toFloat32());
});

test("a NaN in one row of a product stays out of the others, padding or not", async () => {
  const a = array(
    range(5 * 13).map((i) => (i === 13 ? Number.NaN : 1)),
    [5, 13],
  );
  const b = array(
    range(13 * 7).map(() => 1),
    [13, 7],
  );
  const { c } = await run(
    trace({ a, b }, ({ a, b }) => ({ c: a.abs().matmul(b.abs(), { split: { k: 2 } }) })),
    { a, b },
  );
  expect([...c.data]).toEqual(range(35).map((i) => (Math.floor(i / 7) === 1 ? Number.NaN : 13)));
});

test("a batch norm's scale is folded into the weights, and follows them when they change", async () => {
  const random = seededRandom(3);
  const noise = (shape, low) =>
    array(
      range(shape.reduce((a, b) => a * b, 1)).map(() => low + random()),
      shape,
    );
  const model = new nn.Sequential(new nn.Conv2d(8, 16, 3, { bias: false }), new nn.BatchNorm2d(16));
  const graph = inferenceGraph(model, { x: f32(1, 8, 6, 6) }, ({ x }) => ({ y: model.forward(x) }));
  const program = await compile(graph, { tiles: 8 });
  expect(estimate(program).memory.fits).toBe(true);
  const engine = await simulate(program);
  const x = noise([1, 8, 6, 6], -0.5);
  for (const _ of range(2)) {
    const weights = Object.entries(await model.stateDict()).map(([key, old]) => [
      key,
      old.dtype === "f32" ? noise(old.shape, 0.5) : old,
    ]);
    await model.loadStateDict(Object.fromEntries(weights));
    expectClose((await engine.run({ x })).y, (await interpret(graph, { x })).y);
  }
  await engine.close();
});

test.each([
  ["two long rows of prime length", [2 * 20_011], (x) => x.neg().reshape([2, -1]).sum(0)],
  [
    "two such rows within rows that do not split evenly",
    [6 * 10_007],
    (x) => x.neg().reshape([2, 3, -1]).sum(1),
  ],
  [
    "the gradient of a long strided slice",
    [3, 5001],
    (x) => grad(x.slice(1, 1, 5001, 3).square().sum(), [x])[0],
  ],
  ["a long sort", [9001], (x) => x.sort().indices],
])("%s is right, and spread over the tiles", async (_, shape, fn) => {
  const x = array(
    range(shape.reduce((a, b) => a * b)).map((i) => (i * 37) % 101),
    shape,
  );
  const graph = trace({ x }, ({ x }) => ({ y: fn(x) }));
  expect(estimate(await compile(graph, { tiles: 256 })).memory.maxTileBytes).toBeLessThan(32_000);
  expect((await run(graph, { x }, { tiles: 256 })).y.data).toEqual((await interpret(graph, { x })).y.data);
});

test.each([
  [[13, 2], 1, 3],
  [[4, 5], 1, 7],
  [[3, 7], 5, 3],
])(
  "one window of %j, of %i in steps of %i, leaves the rest unread when its axis is dropped",
  async (shape, size, step) => {
    const inputs = { x: array(range(shape[0] * shape[1]), shape) };
    const graph = trace(inputs, ({ x }) => {
      const window = x.add(1).unfold(1, size, step);
      return {
        flat: window.reshape([shape[0], size]).mul(2),
        wide: window.expand([shape[0], 4, size]).mul(3),
      };
    });
    expect(await checkGraph({ graph, inputs }, { tiles: 5 })).toBe(true);
  },
);

test.each([5071, 5143])(
  "a reduction whose workers share its terms comes to an end: seed %i",
  async (seed) => {
    expect(await checkGraph(randomGraph(seed, { steps: 12 }), { tiles: 64 })).toBe(true);
  },
);
