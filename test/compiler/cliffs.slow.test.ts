// Large single ops, and a sweep over sizes that looks for the thresholds at which a plan turns poor.
import { describe, expect, test } from "vitest";
import { cat, f16, f32, grad, i32, nn } from "../../index.js";
import { range } from "../../ir/base/shape.js";
import { seededRandom } from "../support/random-graph.js";
import { costOf, stencilByIndices } from "./cliffs.js";

test("the gradient of unfolding 160,000 samples takes at most 60 MB", async () => {
  const { report } = await costOf(
    { x: f32(1, 160_000) },
    ({ x }) => grad(x.unfold(1, 400, 160).square().sum(), [x])[0],
  );
  expect(report.memory.totalBytes).toBeLessThan(60e6);
});

test.each([
  [
    "resampling 480,000 samples to 1,323,000",
    { x: f32(1, 1, 480_000) },
    ({ x }) => nn.interpolate(x, { size: [1_323_000], mode: "linear" }),
  ],
  [
    "summing 1,166,243 rows into 169,343 segments",
    { x: f16(1_166_243, 16), ids: i32(1_166_243) },
    ({ x, ids }) => x.segmentSum(ids, 169_343),
  ],
])("%s fits one IPU", async (_, inputs, fn) => {
  expect((await costOf(inputs, fn)).report.memory.fits).toBe(true);
});

test("a 5-point matrix by constant indices takes at most 3 times the same stencil as slices", async () => {
  const rows = 65_536;
  const bySlices = await costOf({ x: f32(rows), a: f32(5, rows) }, ({ x, a }) =>
    [0, 255, 256, 257, 512]
      .map((start, i) => x.pad([256, 256]).narrow(0, start, rows).mul(a.select(0, i)))
      .reduce((total, term) => total.add(term)),
  );
  expect((await costOf(...stencilByIndices(256))).cycles).toBeLessThan(3 * bySlices.cycles);
});

const spread = (x) => x.mapTo("linear");

/** The greatest of each size, and the program for some sizes in one float type. */
const PRIMITIVES = {
  map: [[3000, 3000], (type, [a, b]) => [{ x: type(a, b), y: type(b) }, ({ x, y }) => x.add(y).tanh()]],
  "reduce of rows": [[3000, 3000], (type, [a, b]) => [{ x: type(a, b) }, ({ x }) => spread(x).sum(1)]],
  "reduce of columns": [[3000, 3000], (type, [a, b]) => [{ x: type(a, b) }, ({ x }) => spread(x).amax(0)]],
  scan: [[300, 20_000], (type, [a, b]) => [{ x: type(a, b) }, ({ x }) => x.cumsum(1)]],
  sort: [[60, 3000], (type, [a, b]) => [{ x: type(a, b) }, ({ x }) => x.sort().values]],
  topk: [[30, 30_000, 60], (type, [a, b, k]) => [{ x: type(a, b + k) }, ({ x }) => x.topk(k).values]],
  dot: [
    [1500, 1500, 1500],
    (type, [m, k, n]) => [{ a: type(m, k), b: type(k, n) }, ({ a, b }) => a.matmul(b)],
  ],
  conv: [
    [8, 100, 100, 60],
    (type, [batch, from, to, side]) => [
      { x: type(batch, from, side, side), w: type(to, from, 3, 3) },
      ({ x, w }) => x.conv2d(w, { padding: 1 }),
    ],
  ],
  "depthwise conv": [
    [8, 200, 60],
    (type, [batch, channels, side]) => [
      { x: type(batch, channels, side, side), w: type(channels, 1, 3, 3) },
      ({ x, w }) => x.conv2d(w, { padding: 1, groups: channels }),
    ],
  ],
  "windows and their gradient": [
    [8, 200, 60],
    (type, [batch, channels, side]) => [
      { x: type(batch, channels, side, side) },
      ({ x }) => grad(new nn.MaxPool2d(3, { stride: 2, padding: 1 }).forward(x).square().sum(), [x])[0],
    ],
  ],
  gather: [
    [50_000, 300, 20_000],
    (type, [rows, width, count]) => [
      { x: type(rows, width), at: i32(count) },
      ({ x, at }) => x.indexSelect(0, at),
    ],
  ],
  scatter: [
    [50_000, 300, 20_000],
    (type, [rows, width, count]) => [
      { x: type(rows, width), at: i32(count), updates: type(count, width) },
      ({ x, at, updates }) => x.indexAdd(0, at, updates),
    ],
  ],
  transpose: [
    [2000, 2000],
    (type, [a, b]) => [{ x: type(a, b) }, ({ x }) => spread(spread(x).transpose(0, 1))],
  ],
  reshape: [[2000, 2000], (type, [a, b]) => [{ x: type(a, b) }, ({ x }) => spread(x).reshape([b, a]).exp()]],
  "slice, pad, reverse and concat": [
    [2000, 2000],
    (type, [a, b]) => [
      { x: type(a, b + 2) },
      ({ x }) => cat([spread(x).narrow(1, 1, b).pad([2, 0]), spread(x).flip(0)], 0).exp(),
    ],
  ],
};

const ROUNDS = 4 * Number(process.env.TILEWRIGHT_TEST_ROUNDS ?? 1);

describe.each(Object.entries(PRIMITIVES))("%s", (name, [greatest, build]) => {
  test.each(range(ROUNDS))(
    "a tenth more moves neither cycles nor bytes by 2 times, seed %i",
    async (seed) => {
      const random = seededRandom(100 * seed + name.length);
      // Even in the logarithm, so that small sizes are tried as often as large ones.
      const sizes = greatest.map((most) => Math.ceil(most ** (0.25 + 0.75 * random())));
      const axis = Math.floor(random() * sizes.length);
      const grown = sizes.with(axis, Math.ceil(1.1 * sizes[axis]));
      const type = seed % 2 ? f16 : f32;
      const [before, after] = [await costOf(...build(type, sizes)), await costOf(...build(type, grown))];
      for (const measure of ["cycles", "bytes"]) {
        const ratio = Math.max(before[measure], after[measure]) / Math.min(before[measure], after[measure]);
        expect(ratio, `${measure} from ${sizes} to ${grown}`).toBeLessThan(2);
      }
    },
  );
});
