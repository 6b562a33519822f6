// The tiles are real: their memory is their own, it is finite, and only exchanges cross between them.

import { expect, test } from "vitest";
import { compileGraph } from "../../compiler/compile.js";
import { estimate as estimateTiled } from "../../compiler/cost/estimate.js";
import { looseLimits, searchLimits } from "../../compiler/fit/limits.js";
import { jobFor } from "../../compiler/job.js";
import {
  array,
  compile,
  constant,
  estimate,
  f32,
  named,
  nn,
  optim,
  simulate,
  trace,
  trainingGraph,
} from "../../index.js";
import { range, sum } from "../../ir/base/shape.js";
import { targetNamed } from "../../ir/program/target.js";
import { verify } from "../../ir/program/verify.js";
import { allSteps } from "../../ir/program/walk.js";
import { seededRandom } from "../support/random-graph.js";
import { inlineAndShared, runProgram } from "./support.js";

const random = seededRandom(1);
const noise = (...shape) =>
  array(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, () => random() - 0.5),
    shape,
  );
const onDevice = ({ cycles }) => cycles.total - cycles.hostIo;
const matmul = (m, k, n, options) =>
  trace({ a: f32(m, k), b: f32(k, n) }, ({ a, b }) => ({ c: named("product", () => a.matmul(b, options)) }));

async function refusal(graph, options) {
  const error = await simulate(await compile(graph, options)).catch((thrown) => thrown);
  expect(error.code).toBe("out-of-memory");
  return error;
}

test("without one of its exchanges, checked mode names the tile and the op", async () => {
  const program = await compileGraph(matmul(64, 64, 64, { split: { m: 2, k: 2, n: 2 } }), {});
  const inputs = { a: noise(64, 64), b: noise(64, 64) };
  await runProgram(program, inputs, { checked: true });
  const { run } = program.entries;
  const exchanges = run.filter((step) => step.kind === "exchange");
  expect(exchanges.length).toBeGreaterThan(1);
  for (const exchange of exchanges) {
    const broken = {
      ...program,
      entries: { ...program.entries, run: run.filter((step) => step !== exchange) },
    };
    const error = await runProgram(broken, inputs, { checked: true }).catch((thrown) => thrown);
    expect(error.code).toBe("fault");
    expect(error.message).toMatch(/tile \d+/);
    expect(error.message).toContain("product");
  }
});

test("a 2048³ matmul uses over 1,000 tiles, and does not beat the chip's peak", async () => {
  const report = estimate(await compile(matmul(2048, 2048, 2048)));
  expect(report.tilesUsed).toBeGreaterThan(1000);
  expect(report.memory.fits).toBe(true);
  expect(onDevice(report)).toBeGreaterThan(2048 ** 3 / 1472 / 16);
});

test("one row takes fewer cycles than many, at lower utilisation, and the ops add up", async () => {
  const [one, many] = await Promise.all(
    [1, 256].map(async (rows) => estimate(await compile(matmul(rows, 768, 256)))),
  );
  const productOf = ({ ops }) => ops.find(({ macs }) => macs > 0);
  expect(onDevice(one)).toBeLessThan(onDevice(many));
  expect(productOf(one).shareOfPeak).toBeLessThan(productOf(many).shareOfPeak);
  for (const { cycles, ops } of [one, many]) {
    expect(cycles.compute + cycles.exchange + cycles.sync + cycles.hostIo).toBe(cycles.total);
    expect(ops.reduce((total, op) => total + op.cycles, 0)).toBe(cycles.total);
  }
});

test("a tensor too large for its tile is refused, with the tile, the bytes and the line", async () => {
  const graph = trace({ x: f32(400, 1000) }, ({ x }) => ({ y: x.mapTo({ tiles: [5] }).relu() }));
  const { message } = await refusal(graph);
  expect(message).toMatch(/tile 5 of IPU 0 needs [\d,]+ bytes and has 638,976 bytes/);
  expect(message).toMatch(/1,600,000 bytes .*tiles\.test\.ts:\d+/);
});

test("each remedy fits when it is applied", async () => {
  const model = (batch) => trace({ x: f32(batch, 1024) }, ({ x }) => ({ y: x.tanh() }));
  const { report } = await refusal(model(400), { tiles: 4 });
  expect(report.remedies).toEqual(
    [
      expect.stringContaining("all 1472 tiles"),
      expect.stringContaining("--half"),
      expect.stringContaining("a batch of 200"),
      expect.stringContaining("--ipus"),
    ].slice(0, report.remedies.length),
  );
  expect(report.remedies.length).toBeGreaterThanOrEqual(3);
  for (const [batch, options] of [
    [400, {}],
    [400, { tiles: 4, half: true }],
    [200, { tiles: 4 }],
  ])
    expect(estimate(await compile(model(batch), options)).memory.fits).toBe(true);
});

test("a product that needs too much room is planned again in slices", async () => {
  const report = estimate(await compile(matmul(512, 512, 512), { tiles: 8, availableMemoryProportion: 1 }));
  const lean = estimate(await compile(matmul(512, 512, 512), { tiles: 8, availableMemoryProportion: 0.1 }));
  expect(lean.ops.find(({ macs }) => macs).plan).toMatch(/slices/);
  expect(lean.memory.maxTileBytes).toBeLessThan(report.memory.maxTileBytes);
  expect(onDevice(lean)).toBeGreaterThan(onDevice(report));
  expect(report.memory.fits && lean.memory.fits).toBe(true);
});

test("500 unrolled steps, each with a constant of its own, fit", async () => {
  const graph = trace({ x: f32(1472, 250, 2) }, ({ x }) => ({
    y: range(500).reduce((total) => total.add(constant(noise(250, 2))), x),
  }));
  expect(estimate(await compile(graph)).memory.fits).toBe(true);
});

test("a model of 64 GB is estimated without making its weights", async () => {
  const model = new nn.Sequential(...range(4).map(() => new nn.Linear(65536, 65536)));
  const report = estimate(
    await compile(
      trace({ x: f32(1, 65536) }, ({ x }) => ({ y: model.forward(x) })),
      { target: "c600" },
    ),
  );
  expect(report.memory.fits).toBe(false);
  expect(report.memory.totalBytes).toBeGreaterThan(4 * 4 * 65536 ** 2);
  expect(process.memoryUsage().arrayBuffers).toBeLessThan(2 ** 31);
});

test("repeated layers can share their exchange code, and give the same bits", async () => {
  const layer = () =>
    new nn.TransformerEncoderLayer(32, 2, { dimFeedforward: 64, batchFirst: true, dropout: 0 });
  const model = new nn.Sequential(...range(4).map(layer));
  const graph = trainingGraph(
    model,
    { x: f32(2, 24, 32) },
    ({ x }) => ({ loss: model.forward(x).mul(x).mean() }),
    { optimizer: optim.adam({ lr: 1e-2 }) },
  );
  const [plain, shared] = await inlineAndShared(graph, { tiles: 64, deviceIterations: 2 });
  verify(shared);
  const [before, after] = [plain, shared].map((program) => estimateTiled(program));
  expect(after.memory.fullestTile.bytes.exchangeCode).toBeLessThan(
    0.85 * before.memory.fullestTile.bytes.exchangeCode,
  );
  // Each layer is still charged for its own exchanges. Inline, a few also carry a later op's tiny one.
  const nameOf = (op) => plain.ops[op].name;
  const carriers = allSteps(plain)
    .filter(({ op, transfers }) => transfers?.some(({ to }) => nameOf(plain.variables[to].op) !== nameOf(op)))
    .map(({ op }) => nameOf(op));
  const compared = before.ops.filter(({ name }) => !carriers.includes(name));
  expect(compared.length).toBeGreaterThan(20);
  const cyclesOf = ({ ops }, at) =>
    sum(ops.filter(({ name }) => name.startsWith(`${at}.`)).map(({ cycles }) => cycles));
  for (const at of range(4)) expect(cyclesOf(after, at)).toBeGreaterThanOrEqual(cyclesOf(before, at));
  for (const { name, kind, cycles } of compared)
    expect(after.ops.find((op) => op.name === name && op.kind === kind).cycles).toBeGreaterThanOrEqual(
      cycles,
    );
  const inputs = { x: noise(4, 24, 32) };
  const expected = await runProgram(plain, inputs, {}, 2);
  for (const checked of [true, false])
    expect(await runProgram(shared, inputs, { checked }, 2)).toEqual(expected);
});

test("the search over limits goes on after giving up spare memory has changed nothing", async () => {
  const [options, target] = [
    jobFor(
      trace({ x: f32(1) }, ({ x }) => ({ y: x })),
      {},
    ).options,
    targetNamed("gc200"),
  ];
  const first = { ...looseLimits(options, true), spare: { bytes: 1e5, bytesPerMac: 1, bytesPerOperand: 1 } };
  const attempt = async ({ tight }) => ({
    needs: [{ bytes: tight ? 6e5 : 7e5, overheadBytes: 0, codeBytes: 0, peaks: [] }],
    evenBytes: [1e5],
    hopeless: false,
  });
  const found = await searchLimits(first, target, attempt, async () => undefined);
  expect(found.needs[0].bytes).toBe(6e5);
});
