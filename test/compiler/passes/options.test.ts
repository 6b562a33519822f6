import { describe, expect, it } from "vitest";
import * as F from "../../../dsl/functional/index.js";
import {
  array,
  bool,
  estimate,
  f16,
  f32,
  forLoop,
  grad,
  hostCall,
  i32,
  nn,
  optim,
  trace,
  trainingGraph,
  where,
} from "../../../index.js";
import {
  COUNT,
  chain,
  expectFirstOpNamed,
  fault,
  rounding,
  stochastic,
  traps,
  ULP,
  vector,
} from "./cases.js";
import { compiled, inSimulator, mean, numbers, run, wave } from "./support.js";

describe("floating-point traps", () => {
  it("name the first op to overflow or make a NaN", () => expectFirstOpNamed(inSimulator));

  it("go by time, across device iterations and the trips of a loop", async () => {
    await expect(
      run(chain(), { x: vector([1, 0, 1, -1]) }, { ...traps, deviceIterations: 2 }),
    ).rejects.toMatchObject(fault(/div/));
    const graph = trace({ x: f32(1) }, ({ x }) => ({
      y: forLoop(3, [x], ([h]) => [h.sub(h).add(h).exp()])[0],
    }));
    await expect(run(graph, { x: vector([5]) }, traps)).rejects.toMatchObject(fault(/exp overflowed/));
  });

  it("catch f16's silent saturation", async () => {
    for (const [type, options] of [
      [f16, traps],
      [f32, { ...traps, half: true }],
    ]) {
      const graph = trace({ x: type(2, 2) }, ({ x }) => ({ y: x.matmul(x).mul(1e-3) }));
      const x = (value) => ({ x: array([value, 0, 0, 1], [2, 2], type().dtype) });
      await expect(run(graph, x(300), options)).rejects.toMatchObject(fault(/matmul overflowed f16/));
      expect(numbers((await run(graph, x(250), options)).y)[0]).toBeCloseTo(62.5, 1);
    }
  });

  it("watch the backward pass and the update", async () => {
    const graph = trace({ x: f32(1) }, ({ x }) => ({ dx: grad(x.sqrt().sum(), [x])[0] }));
    await expect(run(graph, { x: vector([0]) }, traps)).rejects.toMatchObject(fault(/the gradient of sqrt/));
    const model = new nn.Linear(2, 2);
    const step = trainingGraph(model, { x: f32(1, 2) }, ({ x }) => ({ loss: model.forward(x).sum() }), {
      optimizer: optim.sgd({ lr: 1e30 }),
    });
    const options = { ...traps, gradientAccumulation: 2 };
    await expect(run(step, { x: wave([2, 2], 1e20) }, options)).rejects.toMatchObject(
      fault(/sgd overflowed/),
    );
  });

  it.each([false, true])(
    "let masks, guarded branches and given NaNs pass, and change no value (half: %s)",
    async (half) => {
      const graph = trace(
        { q: f32(4, 4), mask: f32(4), keep: bool(4), holes: f32(2) },
        ({ q, mask, keep, holes }) => ({
          added: q.mul(-30).add(mask).softmax(-1),
          filled: where(keep, q, -Infinity).logSoftmax(-1).exp(),
          least: q.mul(-30).add(keep.cast("f32").sub(1).mul(1e9)).softmax(-1),
          layer: F.scaledDotProductAttention(q, q, q, { attnMask: keep, isCausal: true }),
          smooth: q.mul(200).softplus(),
          normal: F.layerNorm(q.mul(1000), 4),
          mended: holes.add(1).nanToNum(),
        }),
      );
      const inputs = {
        q: wave([4, 4]),
        mask: vector([0, -Infinity, 0, 0]),
        keep: vector([1, 1, 0, 1], "bool"),
        holes: vector([1, Number.NaN]),
      };
      expect(await run(graph, inputs, { ...traps, half })).toEqual(await run(graph, inputs, { half }));
    },
  );
});

describe("stochastic rounding", () => {
  it("picks a neighbour without bias, afresh in each trip of a loop", async () => {
    const { cast, sum, looped } = await run(...rounding(), stochastic);
    const row = (i) => numbers(cast).slice(i * COUNT, (i + 1) * COUNT);
    const cases = [
      [row(0), 1, 1 + ULP, 0.3],
      [row(1), -2, -2 - 2 * ULP, 0.9],
      [row(2), 0, 2 ** -24, 0.25],
      [numbers(sum), 1, 1 + ULP, 0.25],
    ];
    for (const [values, inner, outer, share] of cases) {
      expect(new Set(values)).toEqual(new Set([inner, outer]));
      // Four standard errors.
      expect(Math.abs((mean(values) - inner) / (outer - inner) - share)).toBeLessThan(
        4 * Math.sqrt((share * (1 - share)) / COUNT),
      );
    }
    expect(new Set(row(3))).toEqual(new Set([2047]));
    const steps = numbers(looped).map((total) => (total - 1) / ULP);
    expect(mean(steps)).toBeCloseTo(5, 0.6);
    expect(mean(steps.map((count) => (count - 5) ** 2))).toBeCloseTo((40 * 7) / 64, 0);
  });

  it("costs cycles, follows the seed and the run, and ignores the mapping", async () => {
    const [graph, inputs] = rounding();
    const cycles = async (options) => estimate(await compiled(graph, options)).cycles.compute;
    expect(await cycles(stochastic)).toBeGreaterThan(2 * (await cycles({})));
    const first = await run(graph, inputs, stochastic);
    expect(await run(graph, inputs, { ...stochastic, tiles: 7 })).toEqual(first);
    expect(await run(graph, inputs, { ...stochastic, seed: 1 })).not.toEqual(first);
    expect(await run(graph, inputs, stochastic, { runs: 2 })).not.toEqual(first);
  });

  it("lets f16 weights take steps too small for them, and leaves masters alone", async () => {
    const moved = async (masterWeights, options) => {
      const model = new nn.Linear(512, 1, { bias: false }).half();
      await model.loadStateDict({ weight: array(Array(512).fill(1), [1, 512], "f16") });
      const optimizer = optim.sgd({ lr: ULP / 16, masterWeights });
      const graph = trainingGraph(model, { x: f16(1, 512) }, ({ x }) => ({ loss: model.forward(x).sum() }), {
        optimizer,
      });
      await run(
        graph,
        { x: array(Array(32 * 512).fill(-1), [32, 512], "f16") },
        { ...options, deviceIterations: 32 },
      );
      return numbers((await model.stateDict()).weight).map((w) => (w - 1) / ULP);
    };
    expect(new Set(await moved(false, {}))).toEqual(new Set([0]));
    expect(mean(await moved(false, stochastic))).toBeCloseTo(2, 0.3);
    expect(new Set(await moved(true, stochastic))).toEqual(new Set([2]));
  });

  it("lets f16 accumulators take terms too small for them", async () => {
    const gained = async (options) => {
      const model = new nn.Linear(512, 1, { bias: false }).half();
      await model.loadStateDict({ weight: array(Array(512).fill(0), [1, 512], "f16") });
      const optimizer = optim.sgd({ lr: 1, masterWeights: false, accumType: "f16" });
      const graph = trainingGraph(model, { x: f16(1, 512) }, ({ x }) => ({ loss: model.forward(x).sum() }), {
        optimizer,
      });
      // The mean's first term is 1, and each of the other 31 is a quarter of its last place.
      const x = [...Array(512).fill(-32), ...Array(31 * 512).fill(-8 * ULP)];
      await run(graph, { x: array(x, [32, 512], "f16") }, { ...options, gradientAccumulation: 32 });
      return mean(numbers((await model.stateDict()).weight).map((w) => (w - 1) / ULP));
    };
    expect(await gained({})).toBe(0);
    // Five standard deviations.
    for (const randomBits of ["portable", "chip"])
      expect(Math.abs((await gained({ ...stochastic, randomBits })) - 31 / 4), randomBits).toBeLessThan(0.55);
  });
});

describe("synthetic data", () => {
  it("is standard normal, fresh for each micro batch, and never leaves the device", async () => {
    const seen = [];
    const graph = trace({ x: f32(COUNT), label: i32(64) }, ({ x, label }) => {
      hostCall("look", [x, label], [], (args) => {
        seen.push(args.map(numbers));
        return [];
      });
      return { y: x.add(1) };
    });
    await run(graph, {}, { syntheticData: true, deviceIterations: 2 });
    const [[x, label], [next]] = seen;
    expect(Math.abs(mean(x))).toBeLessThan(0.07);
    expect(mean(x.map((value) => value ** 2))).toBeCloseTo(1, 0.7);
    expect(new Set(label)).toEqual(new Set([0, 1]));
    expect(next).not.toEqual(x);
  });

  it("still computes the outputs", async () => {
    const graph = trace({ x: f32(64, 64) }, ({ x }) => ({ y: x.matmul(x) }));
    const { cycles, ops } = estimate(await compiled(graph, { syntheticData: true, half: true }));
    expect(cycles.hostIo).toBe(0);
    expect(ops.find(({ kind }) => kind === "matmul")).toBeDefined();
  });
});
