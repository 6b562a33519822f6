// Single ops that a poor plan makes many times slower than they need be. Each is held to a figure.
import { expect, test } from "vitest";
import { arange, array, constant, estimate, f16, f32, grad, i32, named, nn, trace } from "../../index.js";
import { product, range } from "../../ir/base/shape.js";
import { tiledOf } from "../../runtime/program.js";
import { seededRandom } from "../support/random-graph.js";
import { costOf, fivePoints } from "./cliffs.js";
import { checkGraph } from "./support.js";

const counting = (type) =>
  array(
    range(product(type.shape)).map((i) => (i * 7) % 101),
    type.shape,
    type.dtype,
  );

async function expectReference(type, fn, options) {
  const graph = trace({ x: type }, ({ x }) => ({ y: fn(x) }));
  expect(await checkGraph({ graph, inputs: { x: counting(type) } }, options)).toBe(true);
}

test.each([
  [
    [74, 8],
    [74, 9],
  ],
  [
    [305, 111],
    [336, 111],
  ],
])("a reshape on the way to an output moves nothing, whether of f16 %j or %j", async (...shapes) => {
  for (const [a, b] of shapes) {
    const plain = await costOf({ x: f16(a, b) }, ({ x }) => x.mapTo("linear").exp());
    const reshaped = await costOf({ x: f16(a, b) }, ({ x }) => x.mapTo("linear").reshape([b, a]).exp());
    expect(reshaped.cycles).toBe(plain.cycles);
  }
});

test("the greatest sine of 128 numbers takes at most 6,000 cycles", async () => {
  expect((await costOf({ x: f32(128) }, ({ x }) => x.sin().max())).cycles).toBeLessThan(6000);
});

test("summing 10,832 rows into 2,708 segments takes at most 50,000 cycles", async () => {
  const { cycles } = await costOf({ x: f16(10_832, 64), ids: i32(10_832) }, ({ x, ids }) =>
    x.segmentSum(ids, 2708),
  );
  expect(cycles).toBeLessThan(50_000);
});

test("BERT's table of words takes at most 48 KB of a tile", async () => {
  const words = new nn.Embedding(30_522, 768).half();
  const { program } = await costOf({ at: i32(2048) }, ({ at }) => words.forward(at));
  const [table] = tiledOf(program).variables.filter(({ role }) => role === "state");
  expect(2 * table.blockSize).toBeLessThan(48_000);
  expect(new Set(table.tiles).size).toBe(table.tiles.length);
});

test("a sum along the inner axis is charged for every vector of its terms", async () => {
  const { cycles } = await costOf({ x: f32(24_000) }, ({ x }) => x.sum(), { tiles: 1 });
  // A tile adds one pair of floats in a cycle.
  expect(cycles).toBeGreaterThan(12_000);
  expect(cycles).toBeLessThan(14_000);
});

test.each([
  ["for the position", (at) => nn.rotaryTables(at, 64)],
  [
    "for every position",
    (at) => {
      const { cos, sin } = nn.rotaryTables(arange(64), 64);
      return { cos: cos.indexSelect(0, at), sin: sin.indexSelect(0, at) };
    },
  ],
])("rotary tables that each layer makes %s are made once", async (_, tablesAt) => {
  const cyclesOf = async (layers) => {
    const layer = (x, at) =>
      nn.rotaryEmbedding(
        x,
        named("tables", () => tablesAt(at)),
      );
    const { report } = await costOf(
      { x: f32(1, 8, 64), at: i32(1) },
      ({ x, at }) => range(layers).reduce((y) => layer(y, at), x),
      { tiles: 64 },
    );
    return report.ops.reduce((total, op) => total + (op.layer === "tables" ? op.cycles : 0), 0);
  };
  const once = await cyclesOf(1);
  expect(once).toBeGreaterThan(0);
  // 2% of a token of a model with a billion parameters is over 10,000 cycles.
  expect(await cyclesOf(4)).toBeLessThan(Math.min(1.2 * once, 3000));
});

test("constant indices pick what any indices would", async () => {
  const random = seededRandom(1);
  const scattered = (count, size) =>
    constant(
      array(
        range(count).map(() => Math.floor(random() * size)),
        [count],
        "i32",
      ),
    );
  await expectReference(f32(144), (x) => x.indexSelect(0, fivePoints(12)), { tiles: 7 });
  await expectReference(f16(121), (x) => x.indexSelect(0, fivePoints(11)), { tiles: 7 });
  await expectReference(f16(40, 6), (x) => x.indexSelect(0, scattered(90, 40)), { tiles: 7 });
});

test.each([f16, f32])("a transpose by squares moves every element", async (type) => {
  await expectReference(type(3, 24, 40), (x) => x.mapTo("linear").transpose(1, 2).mapTo("linear"), {
    tiles: 3,
  });
});

test("max pooling's gradient holds a few copies of its input, and none for each tap", async () => {
  const pool = new nn.MaxPool2d(3, { stride: 2, padding: 1 });
  const x = f16(2, 32, 112, 112);
  const { cycles, bytes } = await costOf(
    { x, dy: f16(2, 32, 56, 56) },
    ({ x, dy }) => grad(pool.forward(x).mul(dy).sum(), [x])[0],
    { tiles: 64 },
  );
  const elements = product(x.shape) / 64;
  expect(bytes).toBeLessThan(5 * 2 * elements);
  expect(cycles).toBeLessThan(16 * elements);
});

test("the host sends none of a convolution's padding", async () => {
  const x = f32(1, 8, 32, 32);
  const { program } = await costOf({ x, w: f32(8, 8, 5, 5) }, ({ x, w }) => x.conv2d(w, { padding: 2 }), {
    tiles: 16,
  });
  const { parts, blockSize } = tiledOf(program).variables.find(({ name }) => name === "x");
  expect(parts * blockSize).toBe(product(x.shape));
});

test("rows of odd length in f16 reach the matrix unit without being widened", async () => {
  const cyclesFor = async (k) =>
    (await costOf({ a: f16(90, k), b: f16(k, 37) }, ({ a, b }) => a.matmul(b), { tiles: 64 })).cycles;
  expect(await cyclesFor(7)).toBeLessThan(1.2 * (await cyclesFor(8)));
});

test("the weight gradient of a patch embedding needs no more than its patches", async () => {
  const gradient = ({ x, w }) => grad(x.conv2d(w, { stride: 16 }).square().sum(), [w])[0];
  const { program } = await costOf({ x: f16(8, 3, 224, 224), w: f16(768, 3, 16, 16) }, gradient);
  expect(estimate(program).memory.maxTileBytes).toBeLessThan(200_000);
  const types = { x: f32(2, 3, 12, 12), w: f32(8, 3, 4, 4) };
  const inputs = { x: counting(types.x), w: counting(types.w) };
  const graph = trace(types, ({ x, w }) => ({
    y: grad(x.conv2d(w, { stride: 4 }).mul(arange(3).cast("f32")).sum(), [w])[0],
  }));
  expect(await checkGraph({ graph, inputs }, { tiles: 8 })).toBe(true);
});
