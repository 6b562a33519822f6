import { describe, expect, test } from "vitest";
import { compileGraph } from "../../compiler/compile.js";
import { blockBytes } from "../../compiler/cost/resident.js";
import {
  array,
  compile,
  estimate,
  f16,
  f32,
  grad,
  i32,
  nn,
  optim,
  trace,
  trainingGraph,
} from "../../index.js";
import { range } from "../../ir/base/shape.js";
import { allSteps } from "../../ir/program/walk.js";
import { randomGraph } from "../support/random-graph.js";
import { counting, LITTLE_ROOM, longProducts, thinConvolution } from "./product-cases.js";
import { expectLikeReference, SLICED } from "./sliced-cases.js";
import { checkProgram, compileUnder, runProgram, squeezed } from "./support.js";

const loopsOverSlices = (program) =>
  allSteps(program).filter(({ vertices }) => vertices?.some(({ type }) => /^(take|put)_row$/.test(type.name)))
    .length > 0;
describe("a chain that would overflow runs as a loop over slices", () => {
  test.each(Object.keys(SLICED))("%s", async (name) => {
    const example = SLICED[name]();
    const [whole, sliced] = [
      await compileGraph(example.graph, { tiles: 4 }),
      await compileUnder(example.graph, { tiles: 4 }, squeezed(0.5)),
    ];
    expect([loopsOverSlices(whole), loopsOverSlices(sliced)]).toEqual([false, true]);
    const temporaries = (program) =>
      Math.max(...program.variables.filter(({ role }) => role === "temporary").map(blockBytes));
    expect(temporaries(sliced)).toBeLessThan(temporaries(whole));
    await expectLikeReference(sliced, example);
  });
});

test("random graphs equal the reference in slices", async () => {
  let ran = 0;
  for (const seed of range(24, 300)) {
    const example = randomGraph(seed);
    const program = await compileUnder(example.graph, { tiles: 5 }, squeezed(0.3));
    if (loopsOverSlices(program) && (await checkProgram(program, example))) ran++;
  }
  expect(ran).toBeGreaterThanOrEqual(6);
});

test.each(["batch", "m", "k", "n"])(
  "a product's slices of %s can be a loop, with a shorter one after it",
  async (role) => {
    const serialSplit = { [role]: 4 };
    const inputs = {
      a: counting(7, 22, 50),
      b: counting(7, 50, 33),
      x: counting(1, 28, 15, 9),
      w: counting(49, 4, 3, 3),
    };
    const graph = trace(inputs, ({ a, b, x, w }) => ({
      c: a.matmul(b, { serialSplit }),
      y: x.conv2d(w, { groups: 7, stride: 2, padding: 1, serialSplit }),
    }));
    const program = await compileUnder(graph, { tiles: 6 }, (limits) => ({
      ...limits,
      tight: true,
      trials: false,
    }));
    expect(loopsOverSlices(program)).toBe(true);
    expect(await checkProgram(program, { graph, inputs })).toBe(true);
  },
);

test.each([
  ["f32", "f32"],
  ["f16", "f32"],
  ["f16", "f16"],
])(
  "a long product of %s takes passes over k, and each tile adds up its own %s partials",
  async (dtype, partials) => {
    const { graph, inputs } = longProducts(dtype);
    const program = await compileGraph(graph, { ...LITTLE_ROOM, partials });
    const vertices = allSteps(program).flatMap((step) => step.vertices ?? []);
    const inPlace = vertices.filter(({ type }) => type.edges.some(({ access }) => access === "inout"));
    expect(inPlace.length).toBeGreaterThanOrEqual(2);
    expect(await checkProgram(program, { graph, inputs })).toBe(true);
  },
);

test.each([
  [3, [7, 7], { stride: 2, padding: 3 }],
  [3, [5, 5], { padding: 2, dilation: 2 }],
  [4, [3, 6], { stride: [2, 1], groups: 2 }],
  [2, [3, 10], { padding: [1, 0] }],
])("a row of taps becomes channels: %i channels, kernel %j", async (channels, kernel, options) => {
  const { graph, inputs } = thinConvolution(channels, kernel, options);
  inputs.x.data[40] = Number.NaN;
  const program = await compileGraph(graph, { tiles: 6 });
  const { type } = allSteps(program)
    .flatMap((step) => step.vertices ?? [])
    .find((vertices) => vertices.type.form === "matmul");
  expect(type.inOffsets.length % kernel[0]).toBe(0);
  expect(await checkProgram(program, { graph, inputs })).toBe(true);
});

test("lookups and the patches of a convolution are sliced when they lack the room", async () => {
  const at = array(
    range(12_000).map((i) => (i * 37) % 101),
    [12_000],
    "i32",
  );
  const inputs = { table: counting(101, 4), at, x: counting(4, 3, 20, 20), w: counting(8, 3, 5, 5) };
  const graph = trace(inputs, ({ table, at, x, w }) => {
    const [rows, y] = [table.indexSelect(0, at), x.conv2d(w)];
    return { rows, sums: table.indexAdd(0, at, rows), y, dw: grad(y.sum(), [w])[0] };
  });
  const program = await compileUnder(graph, { tiles: 2 }, (limits) => ({
    ...limits,
    variableBytes: [0],
    tight: true,
    trials: false,
  }));
  const vertices = allSteps(program).flatMap((step) => step.vertices ?? []);
  for (const name of ["gather", "scatter_add"]) {
    const { type, fields } = vertices.find(({ type }) => type.name === name);
    expect(fields[type.fields.findIndex((field) => field.name === "lookups")]).toBeLessThan(2000);
  }
  expect(program.ops.filter(({ plan }) => plan.includes("slices of"))).toHaveLength(2);
  expect(await checkProgram(program, { graph, inputs })).toBe(true);
});

test.each([
  [
    "causal attention over 8,192 tokens",
    { q: f32(1, 4, 8192, 64) },
    ({ q }) => nn.scaledDotProductAttention(q, q, q, { isCausal: true }),
  ],
  [
    "logits with their argmax",
    { x: f16(2048, 2048), w: f16(32_000, 2048) },
    ({ x, w }) => x.linear(w).argmax(-1),
  ],
  ["a gather of 1.5 million", { x: f32(1_500_000), at: i32(1_500_000) }, ({ x, at }) => x.indexSelect(0, at)],
])("%s fits one IPU", async (_, inputs, fn) => {
  const graph = trace(inputs, (values) => ({ y: fn(values) }));
  expect(estimate(await compile(graph, { remedies: false })).memory.fits).toBe(true);
});

test("a network trains alike with many of its chains in slices", async () => {
  const block = (inputs, outputs) => [
    new nn.Conv2d(inputs, outputs, 3, { padding: 1 }),
    new nn.BatchNorm2d(outputs),
    new nn.MaxPool2d(2),
  ];
  const model = new nn.Sequential(...block(1, 4), ...block(4, 8));
  const inputs = { x: array(range(512).map(Math.sin), [8, 1, 8, 8]) };
  const graph = trainingGraph(model, inputs, ({ x }) => ({ loss: model.forward(x).square().mean() }), {
    optimizer: optim.sgd({ lr: 0.1 }),
  });
  const lastLoss = async (program) => (await runProgram(program, inputs, {}, 3))[2].loss.data[0];
  const sliced = await compileUnder(graph, { tiles: 4 }, squeezed(0.3));
  expect(loopsOverSlices(sliced)).toBe(true);
  expect(await lastLoss(sliced)).toBeCloseTo(await lastLoss(await compileGraph(graph, { tiles: 4 })), 4);
});
