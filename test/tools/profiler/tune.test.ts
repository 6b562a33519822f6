import { compile, estimate, f16, f32, named, trace } from "tilewright";
import { expect, test } from "vitest";
import { compileGraph } from "../../../compiler/compile.js";
import { badInput } from "../../../ir/base/errors.js";
import { range } from "../../../ir/base/shape.js";
import { loadUncompiled } from "../../../tools/cli/model.js";
import { Pool } from "../../../tools/cli/tune/pool.js";
import { collectAxis } from "../../../tools/cli/tune/sweep.js";
import { outcomeOf } from "../../../tools/profiler/tune/outcome.js";
import { tune } from "../../../tools/profiler/tune/search.js";
import { modelFolder } from "../../language/support.js";
import { randomGraph } from "../../support/random-graph.js";
import { feedForward } from "./support.js";

async function search(evaluate, options, trials, lanes = 1) {
  const start = { options, outcome: await evaluate(options) };
  let left = trials;
  const counted = (each) => {
    left--;
    return evaluate(each);
  };
  return {
    start,
    best: await tune({ start, tiles: options.tiles, lanes, evaluate: counted, trialsLeft: () => left }),
  };
}

const compiling = (graph) => async (options) => outcomeOf(await compileGraph(graph, options));

test("undoes a poor mapping and a poor split, and changes no type", async () => {
  const graph = feedForward({ tiles: [0] });
  const options = { tiles: 64, half: true, ops: { up: { split: { m: 2, k: 1, n: 1 }, partials: "f32" } } };
  const { best } = await search(compiling(graph), options, 14, 2);
  const { cycles } = estimate(await compile(graph, best.options));
  expect(cycles).toEqual(best.outcome.cycles);
  const plain = estimate(await compile(feedForward(), { tiles: 64, half: true })).cycles;
  expect(cycles.total).toBeLessThan(1.1 * plain.total);
  expect(best.options).toMatchObject({
    half: true,
    ops: { hidden: { mapping: "linear" }, up: { partials: "f32" } },
  });
  expect(JSON.stringify(best.options)).not.toContain("f16");
});

test("makes a program fit", async () => {
  const { start, best } = await search(compiling(feedForward({ tiles: [3], rows: 512 })), { tiles: 16 }, 6);
  expect([start.outcome.fits, best.outcome.fits]).toEqual([false, true]);
});

test.each(range(4))("never makes random graph %i worse", async (seed) => {
  const { start, best } = await search(
    compiling(randomGraph(seed, { steps: 14 }).graph),
    { tiles: 16 },
    8,
    2,
  );
  expect(best.outcome.cycles.total).toBeLessThanOrEqual(start.outcome.cycles.total);
  expect(best.outcome.fits).toBe(true);
});

/** Forty products that start at k 4, with the cycles that `cost` gives each for its k. */
function landscape(cost) {
  return async ({ ops = {} }) => {
    const ks = range(40).map((i) => ops[`p${i}`]?.split?.k ?? 4);
    const sites = ks.map((k, i) => {
      const sizes = { batch: 1, m: 1, k: 1024 + i, n: 16 };
      const product = { macs: 1, input: "f16", partials: "f32", sizes, split: { batch: 1, m: 1, k, n: 1 } };
      return { key: `p${i}`, product, plan: "", cycles: cost(k, i, ks), peakBytes: 0 };
    });
    const total = sites.reduce((all, { cycles }) => all + cycles, 0);
    return { cycles: { total, hostIo: 0 }, fits: true, maxTileBytes: 1, sites };
  };
}

test("finds the best of forty products in fewer trials than there are products, past a refusal", async () => {
  const evaluate = landscape((k, i) => {
    if (i === 7 && k === 2) throw badInput("p7: the split is impossible");
    return k === (i % 2 ? 8 : 2) ? 90 : 100;
  });
  const { best } = await search(evaluate, { tiles: 4096 }, 20, 2);
  expect(best.outcome.cycles.total).toBe(40 * 90);
});

test("keeps the start when each change gains where it is, and loses more elsewhere", async () => {
  const evaluate = landscape(
    (k, i, ks) => (k === 4 ? 100 : 90) + (i === 0 ? 11 * ks.filter((each) => each !== 4).length : 0),
  );
  const { start, best } = await search(evaluate, { tiles: 4096 }, 60, 3);
  expect(best).toBe(start);
});

test('"name#1" reaches only the first product of a layer', async () => {
  const graph = trace({ x: f16(64, 64), w: f16(64, 64) }, ({ x, w }) => ({
    y: named("pair", () => x.matmul(w).matmul(w)),
  }));
  const sitesWith = async (key) =>
    (await compiling(graph)({ tiles: 32, ops: { [key]: { split: { m: 2, k: 1, n: 1 } } } })).sites;
  const onTwo = (sites) => sites.filter(({ plan }) => plan.endsWith("over 2 tiles")).map(({ key }) => key);
  expect(onTwo(await sitesWith("pair"))).toEqual(["pair#1", "pair#2"]);
  expect(onTwo(await sitesWith("pair#1"))).toEqual(["pair#1"]);
});

test("a thread gives the same outcome, and the same refusal", async () => {
  const graph = trace({ x: f32(8, 8) }, ({ x }) => ({ y: x.matmul(x.tril()) }));
  const pool = new Pool();
  try {
    expect(await pool.evaluate(graph, { tiles: 8 })).toEqual(await compiling(graph)({ tiles: 8 }));
    await expect(pool.evaluate(graph, { tiles: 9999 })).rejects.toMatchObject({ code: "bad-input" });
  } finally {
    await pool.close();
  }
});

test("a sweep's ranges double, and its values are checked", () => {
  expect(collectAxis("batch=1..12,20")[0].values).toEqual([1, 2, 4, 8, 12, 20]);
  expect(collectAxis("half=false,true")[0].values).toEqual([false, true]);
  for (const text of [
    "batch",
    "batch=0..4",
    "batch=4..2",
    "batch=1,,2",
    "batch=x",
    "target=gc300",
    "tiles=0",
  ])
    expect(() => collectAxis(text), text).toThrow();
});

test("a point of a sweep has the graph that it would have alone", async () => {
  const graphs = new Map();
  const graphAt = async (changes) => (await loadUncompiled(modelFolder("llama"), {}, changes, graphs)).graph;
  const cacheType = ({ states }) => states.find(({ role }) => role === "buffer").type.dtype;
  const first = await graphAt({ half: false });
  expect([first, await graphAt({ half: true })].map(cacheType)).toEqual(["f32", "f16"]);
  expect(await graphAt({ tiles: 8 })).toBe(first);
});
