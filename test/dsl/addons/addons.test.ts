import { describe, expect, it } from "vitest";
import { MATRIX_NORMS } from "../../../dsl/addons/norms.js";
import { addons, array, compile, estimate, f16, f32, trace } from "../../../index.js";
import { range } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { compiled, numbers, run, wave } from "../../compiler/passes/support.js";
import { randomFrom } from "../../sim-wasm/support.js";
import { expectClose } from "../../support/close.js";
import { addonTests, pulled, staircase, torch } from "./addon-cases.js";

describe("addons", () => addonTests({}));

describe("block-sparse matrices", () => {
  const matrix = array(torch.matrix, [16, 24]);

  it.each([1, 2, Infinity, "fro"])("keep the blocks of largest norm %s, as PyTorch measures it", (ord) => {
    const norms = torch.norms[ord];
    const all = addons.magnitudePrune(matrix, 4, 1, ord).values.data;
    expectClose(
      range(24).map((i) => MATRIX_NORMS.get(ord)(Float64Array.from(all.subarray(16 * i, 16 * i + 16)), 4)),
      norms,
    );
    const kept = range(24)
      .sort((a, b) => norms[b] - norms[a])
      .slice(0, 7);
    const pruned = torch.matrix.map((value, i) =>
      kept.includes(Math.floor(i / 96) * 6 + Math.floor((i % 24) / 4)) ? value : 0,
    );
    const sparse = addons.magnitudePrune(matrix, 4, 0.3, ord);
    expectClose(addons.blockCooToDense(sparse), array(pruned, [16, 24]), 0);
    expectClose(
      addons.blockCooToDense(addons.blockCooTranspose(sparse)),
      array(
        range(384).map((i) => pruned[(i % 16) * 24 + (i >> 4)]),
        [24, 16],
      ),
      0,
    );
  });

  it("may have no blocks", async () => {
    const graph = trace({ x: f32(24, 2) }, ({ x }) => ({
      y: addons.blockCooSpmm(addons.magnitudePrune(matrix, 4, 0), x, "sparse_dense"),
    }));
    expect(numbers((await run(graph, { x: wave([24, 2]) })).y)).toEqual(Array(32).fill(0));
  });
});

describe("on a whole GC200", () => {
  const whole = { tiles: 1472 };

  it("distanceMatrix of two [4096, 512] fits, forward and backward", async () => {
    const graph = trace({ a: f32(4096, 512), b: f32(4096, 512), g: f32(4096, 4096) }, ({ a, b, g }) => {
      const d = addons.distanceMatrix(a, b, 1);
      const [da, db] = pulled(d, g, [a, b]);
      return { d, da, db };
    });
    expect(estimate(await compile(graph)).memory.fits).toBe(true);
  });

  it.each([f32, f16])(
    "a matrix of density 1/16 stores only its blocks, and is three times as fast as dense (%#)",
    async (type) => {
      const [random, places] = [randomFrom(1), new Set()];
      while (places.size < 4096) places.add(Math.floor(random.next() * 65536));
      const indices = array(
        [...[...places].map((at) => at >> 8), ...[...places].map((at) => at & 255)],
        [2, 4096],
        "i32",
      );
      const matrix = { indices, values: wave([4096, 16, 16]), shape: [256, 256, 16, 16] };
      const sparse = await compiled(
        trace({ x: type(4096, 512) }, ({ x }) => ({ y: addons.blockCooSpmm(matrix, x, "sparse_dense") })),
        whole,
      );
      const dense = await compile(
        trace({ w: type(4096, 4096), x: type(4096, 512) }, ({ w, x }) => ({ y: w.matmul(x) })),
      );
      const [fast, slow] = [sparse, dense]
        .map((program) => estimate(program))
        .map(({ cycles }) => cycles.total - cycles.hostIo);
      expect(3 * fast).toBeLessThan(slow);
      const constants = tiledOf(sparse).variables.filter(
        ({ role, name }) => role === "constant" && name !== "padding",
      );
      const stored = constants.reduce((total, { blockSize, tiles }) => total + blockSize * tiles.length, 0);
      expect(stored).toBeGreaterThanOrEqual(4096 * 256);
      expect(stored).toBeLessThan(1.1 * 4096 * 256);
    },
  );
});

describe("mistakes", () => {
  const sparse = staircase(2);
  const format = { exponentBits: 4, mantissaBits: 3 };
  it.each([
    [/p must be 1 or 2, but is 3/, (x) => addons.distanceMatrix(x, x, 3)],
    [
      /expected \[M, K\] and \[N, K\], but got f32\[3, 4\] and f32\[4, 3\]/,
      (x) => addons.distanceMatrix(x, x.T, 1),
    ],
    [/must have one shape/, (x) => addons.autogradProxy(x, x.T)],
    [
      /rounding must be "nearest" or "stochastic"/,
      (x) => addons.quantiseFpx(x, { ...format, rounding: "up" }),
    ],
    [
      /f16 holds at most 5 exponent bits/,
      (x) => addons.quantiseFpx(x.cast("f16"), { ...format, exponentBits: 6 }),
    ],
    [/unknown option "bwd"/, (x) => addons.quantiseFpxSte(x, { ...format, bwd: true })],
    [/2 replicas must divide axis 0/, (x) => addons.allToAllSingleCrossReplica(x, 2)],
    [
      /numChunks must divide the inner size 4/,
      (x) => addons.rowcolrowShardedMatmul(x, x.T, 2, { numChunks: 3 }),
    ],
    [/the mode must be/, (x) => addons.blockCooSpmm(sparse, x, "dense_dense")],
    [/inner sizes differ: \[14, 12\] and \[3, 4\]/, (x) => addons.blockCooSpmm(sparse, x, "sparse_dense")],
    [
      /blocks must be square/,
      (x) => addons.blockCooSpmm({ ...sparse, shape: [7, 6, 2, 1] }, x, "sparse_dense"),
    ],
    [/outside the \[7, 2\] blocks/, () => addons.blockCooToDense({ ...sparse, shape: [7, 2, 2, 2] })],
    [/multiples of 2/, () => addons.magnitudePrune(wave([3, 4]), 2, 0.5)],
  ])("%s", (message, mistake) =>
    expect(() => trace({ x: f32(3, 4) }, ({ x }) => ({ y: mistake(x) }))).toThrow(message),
  );
});
