// What saves a product's cycles: borders, copies of weights, and weights that stay in place.
import { expect, test } from "vitest";
import { compileGraph } from "../../compiler/compile.js";
import { grad, nn, trace } from "../../index.js";
import { product } from "../../ir/base/shape.js";
import { allSteps } from "../../ir/program/walk.js";
import { counting, paddedConvolution } from "./product-cases.js";
import { checkProgram, compileUnder } from "./support.js";

const verticesOf = (steps) => steps.flatMap(({ vertices = [] }) => vertices);
const BOTH_MODES = [{ checked: true }, { threads: 1 }];

test("the exchange writes a convolution's border, so no step fills it", async () => {
  const example = paddedConvolution([1, 16, 12, 12], [3, 3], { padding: 1 });
  const program = await compileGraph(example.graph, { tiles: 12 });
  expect(verticesOf(program.entries.run).map(({ type }) => type.name)).not.toContain("fill");
  expect(await checkProgram(program, example, BOTH_MODES)).toBe(true);
});

test.each([
  // Lines of 4 and one zero between them, for each of 6 images: (3 × 5 + 4) × 6.
  [[6, 8, 4, 4], [3, 3], { padding: 1 }, 114],
  [[1, 8, 7, 7], [5, 5], { padding: 2 }, 6 * 9 + 7],
  [[1, 8, 7, 7], [3, 3], { padding: 2, dilation: 2 }, 6 * 9 + 7],
  // Only one of the four columns that the kernel adds is padding at both ends.
  [[1, 8, 9, 9], [3, 5], { padding: 1 }, 8 * 10 + 7],
  [[5, 8, 6, 6], [3, 3], { padding: 1, stride: 2 }, (2 * 4 + 3) * 5],
])("images of %j under %j with %j stream few borders", async (shape, kernel, options, rows) => {
  const example = paddedConvolution(shape, kernel, options);
  const program = await compileGraph(example.graph, { tiles: 1 });
  expect(verticesOf(allSteps(program)).find(({ type }) => type.form === "matmul").type.rows).toBe(rows);
  expect(await checkProgram(program, example, BOTH_MODES)).toBe(true);
});

test("the gradients of a convolution over small images equal the reference", async () => {
  const example = paddedConvolution([4, 16, 4, 4], [3, 3], { padding: 1 }, true);
  expect(await checkProgram(await compileGraph(example.graph, { tiles: 9 }), example)).toBe(true);
});

test("tiles keep their copies of fixed weights, unless little memory is available", async () => {
  const inputs = { x: counting(2, 16, 16, 16) };
  const model = new nn.Sequential(
    ...[16, 32].map((outputs) => new nn.Conv2d(16, outputs, 3, { padding: 1, bias: false })),
  );
  await model.loadStateDict({ "0.weight": counting(16, 16, 3, 3), "1.weight": counting(32, 16, 3, 3) });
  const example = { inputs, graph: trace(inputs, ({ x }) => ({ y: model.forward(x) })) };
  const multicastInEachRun = async (options) => {
    const program = await compileGraph(example.graph, { tiles: 16, ...options });
    expect(await checkProgram(program, example, BOTH_MODES)).toBe(true);
    const { variables, entries } = program;
    const sources = entries.run.flatMap(({ transfers = [] }) => transfers.map(({ from }) => variables[from]));
    return sources.some(({ name }) => name.endsWith(".weight"));
  };
  expect(await multicastInEachRun({})).toBe(false);
  expect(await multicastInEachRun({ availableMemoryProportion: 0.01 })).toBe(true);
});

test("the three products of a trained convolution leave its weights where they are", async () => {
  const model = new nn.Conv2d(64, 64, 3, { padding: 1, bias: false });
  await model.loadStateDict({ weight: counting(64, 64, 3, 3) });
  const inputs = { x: counting(2, 64, 2, 2), dy: counting(2, 64, 2, 2) };
  const graph = trace(inputs, ({ x, dy }) => {
    const placed = x.mapTo("linear");
    const y = model.forward(placed);
    const [dx, dw] = grad(y.mul(dy).sum(), [placed, model.weight]);
    model.weight.assign(model.weight.sub(dw));
    return { y, dx };
  });
  // With code at its cheapest, the exchange would transpose them a word at a time instead.
  const program = await compileUnder(graph, { tiles: 16 }, (limits) => limits);
  const sizes = program.entries.run.flatMap(({ transfers = [] }) =>
    transfers.map(({ to }) => product(program.variables[to].cut.shape)),
  );
  expect(sizes.length).toBeGreaterThan(2);
  expect(Math.max(...sizes)).toBeLessThan(64 * 64 * 9);
  expect(await checkProgram(program, { graph, inputs })).toBe(true);
});

test("a depthwise convolution of halves widens its input once, and equals the reference", async () => {
  const inputs = { x: counting(1, 16, 20, 20), w: counting(16, 1, 3, 3) };
  const graph = trace(inputs, ({ x, w }) => ({
    y: x.cast("f16").conv2d(w.cast("f16"), { padding: 1, groups: 16 }),
  }));
  const program = await compileGraph(graph, { tiles: 2 });
  const { type } = verticesOf(program.entries.run).find((each) => each.type.name.includes("reduce"));
  expect(type.edges.map(({ dtype }) => dtype)).toEqual(["f32", "f32", "f16"]);
  expect(await checkProgram(program, { graph, inputs }, BOTH_MODES)).toBe(true);
});
