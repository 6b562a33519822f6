// The compiler as its users and its authors see it from outside: dumps, prices, repeats, verdicts and aborts.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { decide, emitProgram } from "../../compiler/compile.js";
import { estimate as estimateTiled } from "../../compiler/cost/estimate.js";
import { runCycles } from "../../compiler/cost/mapped-cost.js";
import { jobFor } from "../../compiler/job.js";
import {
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
  u8,
} from "../../index.js";
import { range } from "../../ir/base/shape.js";

const folder = mkdtempSync(join(tmpdir(), "tilewright-"));
afterAll(() => rmSync(folder, { recursive: true }));

function encoder(layers: number) {
  const layer = () => new nn.TransformerEncoderLayer(64, 2, { dimFeedforward: 128, batchFirst: true });
  const model = new nn.Sequential(...range(layers).map(layer));
  return inferenceGraph(model, { x: f32(2, 24, 64) }, ({ x }) => ({ y: model.forward(x) }));
}

/** The model that docs/architecture.md follows. */
const small = () => trace({ x: f32(64, 256), w: f32(256, 32) }, ({ x, w }) => ({ y: x.matmul(w).relu() }));

test("a dump has a file for each pass, in order and with its time, and replaces only an earlier dump", async () => {
  const dump = join(folder, "dump");
  await compile(small(), { tiles: 4, half: true, dump });
  writeFileSync(join(dump, "00-notes.txt"), "mine");
  await compile(small(), { tiles: 4, dump });
  const [own, ...files] = readdirSync(dump).sort();
  expect(own).toBe("00-notes.txt");
  expect(files.map((name) => Number.parseInt(name, 10))).toEqual(range(files.length, 1));
  const passes = files.map(
    (name) => /^# pass: (.+), \d+\.\d ms\n./.exec(readFileSync(join(dump, name), "utf8"))[1],
  );
  const expected = [
    "simplify",
    "partition",
    "slice",
    "fuse",
    "find repeats",
    "map",
    "emit",
    "schedule",
    "allocate",
  ];
  expect(passes.filter((name) => [...expected, "half"].includes(name))).toEqual(expected);
});

test("the dumps in docs/architecture.md are the real ones", async () => {
  const dump = join(folder, "manual");
  await compile(small(), { tiles: 4, dump });
  const plain = (text) => text.replace(/ ?\S+\.ts:\d+/g, "").split("\n");
  const page = readFileSync(new URL("../../docs/architecture.md", import.meta.url), "utf8");
  const shown = [...page.matchAll(/```text\n# pass: (.+)\n([^`]+)```/g)];
  expect(shown.length).toBeGreaterThanOrEqual(5);
  for (const [, name, text] of shown) {
    const file = readdirSync(dump).find((each) => each.slice(3) === `${name.replaceAll(" ", "-")}.txt`);
    expect(plain(readFileSync(join(dump, file), "utf8"))).toEqual(expect.arrayContaining(plain(text)));
  }
});

test("a mapped graph's cycles and bytes are within 5% of its program's", async () => {
  const job = jobFor(encoder(2), { tiles: 32 });
  const decided = await decide(job, async () => undefined);
  const { cycles, memory } = estimateTiled(await emitProgram(job, decided));
  expect(runCycles(decided.mapped).byGroup[0] / cycles.total).toBeCloseTo(1, 1);
  expect(decided.needs[0].bytes / (memory.maxTileBytes - memory.fullestTile.bytes.gaps)).toBeCloseTo(1, 1);
});

test("more equal layers need no more trials", async () => {
  const decisionsFor = async (layers) =>
    (await decide(jobFor(encoder(layers), { tiles: 32 }), async () => undefined)).mapped.decisions;
  const [few, many] = [await decisionsFor(3), await decisionsFor(9)];
  expect(few.length).toBeGreaterThan(0);
  expect(many).toHaveLength(few.length);
  expect(Math.max(...many.map(({ instances }) => instances))).toBeGreaterThanOrEqual(8);
});

test("remedies: false gives the same program, and says that none were looked for", async () => {
  const graph = trace({ x: f32(400, 1024) }, ({ x }) => ({ y: x.tanh() }));
  const [searched, quick] = [
    await compile(graph, { tiles: 4 }),
    await compile(graph, { tiles: 4, remedies: false }),
  ];
  expect(estimate(searched).remedies).not.toEqual([]);
  expect(estimate(quick)).toEqual({ ...estimate(searched), remedies: [] });
  await expect(simulate(quick)).rejects.toThrow("remedies were not searched for");
});

test("when the cache misses, verbose says what differed", async () => {
  const written = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const said = async (rows, options, fn = (x) => x.exp()) => {
    written.mockClear();
    await compile(
      trace({ x: f32(rows, 8) }, ({ x }) => ({ y: fn(x) })),
      { tiles: 2, cacheDir: join(folder, "cache"), verbose: true, ...options },
    );
    return written.mock.calls.join("");
  };
  expect(await said(4, {})).toMatch(/^cache miss: .* holds no program yet/);
  expect(await said(4, {})).toBe("");
  expect(await said(4, {}, (x) => x.sin())).toContain("the graph's ops");
  expect(await said(4, { half: true })).toContain("the option half is true, and was false");
  expect(await said(6, {})).toContain("the input x is f32[6, 8], and was f32[4, 8]");
});

test("a gradient takes the plan nearest to its forward product's split", async () => {
  const graph = trace({ a: f32(8, 16), b: f32(16, 8) }, ({ a, b }) => ({
    da: grad(
      a
        .matmul(b, { split: { m: 2, k: 2 }, serialSplit: { k: 1 } })
        .square()
        .sum(),
      [a],
    )[0],
  }));
  const [forward, backward] = estimate(await compile(graph, { tiles: 32 })).ops.filter(({ macs }) => macs);
  expect(forward.plan).toContain("split m 2 × k 2");
  // It is asked for m 2 × n 2, but whichever of the two is loaded as panels is too short to cut.
  expect(backward.plan).toMatch(/split [mn] 2 over 2 tiles/);
});

test("a long run of ops that wait for a consumer's layout does not overflow the stack", async () => {
  const graph = trace({ x: f32(4, 4) }, ({ x }) => ({ y: range(1500).reduce((h) => h.add(1).t(), x) }));
  expect(estimate(await compile(graph, { tiles: 1 })).memory.fits).toBe(true);
});

test("scheduling does not make large temporaries live for longer than they were mapped", async () => {
  const graph = trace({ x: f16(1, 32, 37, 37), w: f16(64, 32, 3, 3) }, ({ x, w }) => ({
    dw: grad(x.conv2d(w).square().sum(), [w])[0],
  }));
  const job = jobFor(graph, { target: "gc2", tiles: 20 });
  const decided = await decide(job, async () => undefined);
  const { memory } = estimateTiled(await emitProgram(job, decided));
  expect(memory.maxTileBytes - memory.fullestTile.bytes.gaps).toBeLessThan(1.1 * decided.needs[0].bytes);
});

test("no trial gathers a stored table on a few tiles", async () => {
  const table = nn.buffer(u8(32_000, 2048));
  const graph = trace({ at: i32(1) }, ({ at }) => ({ y: table.indexSelect(0, at).cast("f16").mul(2) }));
  const { memory } = estimate(await compile(graph));
  expect(memory.fullestTile.bytes.state).toBeLessThan((1.5 * 32_000 * 2048) / 1472);
});
