// Planning a machine of small IPUs.
import { compile, estimate, f32, plan, replicaIndex, trace } from "tilewright";
import { expect, test } from "vitest";
import { planMachine } from "../../../compiler/plan/plan.js";
import { tower } from "./models.js";

const MACHINE = { target: "ipu-m2000", tiles: 4, trials: 1 } as const;

async function expectConfirmed(model, { options, dims, samplesPerSecond, seconds, maxTileBytes }) {
  const report = estimate(await compile(model({ dims }), options));
  expect(report).toMatchObject({ samplesPerSecond, seconds, memory: { fits: true, maxTileBytes } });
}

test("for throughput, a small model gets a replica on each IPU, and its runners-up say why they lose", async () => {
  const model = tower(2, 64);
  const { best, others } = await plan(model, { ...MACHINE, trials: 2, seed: 5 });
  expect(best.options).toMatchObject({ ipus: 1, replicationFactor: 4, tiles: 4, seed: 5 });
  await expectConfirmed(model, best);
  await expectConfirmed(model, others[0]);
  expect(others.map(({ confirmed }) => confirmed)).toEqual([true, false, false]);
  for (const { samplesPerSecond, reason } of others) {
    expect(samplesPerSecond).toBeLessThan(best.samplesPerSecond);
    expect(reason).toMatch(/^\d+% slower: \w/);
  }
});

test("it takes the fewest IPUs that do as well, and says when those given are almost empty", async () => {
  const options = { ...MACHINE, target: "pod16", goal: "latency", tensorParallel: 1 } as const;
  // Three layers overflow an IPU of four tiles.
  const { best, notes } = await plan(tower(4, 512), options);
  expect(best.options).toMatchObject({ ipus: 2, replicationFactor: 1, stages: { 0: 0, 6: 1 } });
  expect(notes).toEqual([expect.stringContaining("2 of the 16 IPUs")]);
  const given = await plan(tower(4, 32), { ...options, ipus: 4 });
  expect(given.best.options.ipus).toBe(4);
  expect(given.notes.join()).toMatch(/4 of the 4 IPUs are almost empty.*1 in all would do as well/);
});

test("a weight update keeps its samples and its types, however they are shared out", async () => {
  const model = tower(1, 32, true);
  const { best, others } = await plan(model, {
    ...MACHINE,
    tensorParallel: 1,
    gradientAccumulation: 24,
    vary: ["batch"],
  });
  expect(best.dims.batch).toBeGreaterThan(8);
  for (const { options, dims } of [best, ...others]) {
    expect(dims.batch * options.gradientAccumulation * options.replicationFactor).toBe(8 * 24);
    expect(options).not.toHaveProperty("half");
  }
});

test("a model that asks for its replica keeps its replicas", async () => {
  const graph = trace({ x: f32(64, 64) }, ({ x }) => ({ y: x.matmul(x).add(replicaIndex().cast("f32")) }));
  expect((await plan(graph, { ...MACHINE, tensorParallel: 1 })).best.options.replicationFactor).toBe(1);
});

test("more are compiled while the best so far is much slower than its forecast", async () => {
  const graph = tower(8, 8)({ dims: {} });
  const compiled = [];
  // The first five stand for choices that fit only in many slices.
  const confirm = async (_, options) => {
    const report = estimate(await compile(graph, options));
    const share = compiled.push(options) <= 5 ? 0.001 : 1;
    return { ...report, samplesPerSecond: share * report.samplesPerSecond, seconds: report.seconds / share };
  };
  const given = { target: "pod16", tiles: 2, tensorParallel: 1, ioTiles: 0 };
  const request = {
    graphFor: async () => graph,
    confirm,
    goal: "latency",
    given,
    dims: {},
    vary: [],
    maxIpus: 16,
  };
  const { best, others } = await planMachine(request, {});
  expect(compiled).toHaveLength(6);
  expect(best.options).toEqual(compiled[5]);
  expect(others.map(({ confirmed }) => confirmed)).toEqual([true, true, true, true, true]);
});

test("it reports progress, and can be cancelled", async () => {
  const stop = new AbortController();
  const onProgress = ({ phase }) => phase.startsWith("compiling") && stop.abort();
  await expect(plan(tower(1, 8), { ...MACHINE, signal: stop.signal, onProgress })).rejects.toMatchObject({
    code: "cancelled",
  });
});

const small = tower(1, 8);

test.each([
  [small({ dims: {} }), { vary: ["batch"] }, "bad-input", "give a function"],
  [small, { vary: ["btach"] }, "bad-input", 'the same for every size "btach"'],
  [small, { vary: ["ipus"] }, "bad-input", "need not be varied"],
  [small, { ipus: 8 }, "bad-input", "8 IPUs, but the machine has 4"],
  [small, { goal: "speed" }, "bad-input", '"throughput", "latency"'],
  [() => 1, {}, "bad-input", "expected a graph"],
  [
    tower(4, 512),
    { target: "c600" },
    "out-of-memory",
    /nothing that was tried fits one IPU[\s\S]*--max-ipus/,
  ],
])("error %#", async (model, options, code, message) => {
  const error = await plan(model, { ...MACHINE, ...options }).catch((thrown) => thrown);
  expect(error.code).toBe(code);
  expect(error.message).toMatch(message);
});
