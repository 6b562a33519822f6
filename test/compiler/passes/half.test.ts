import { describe, expect, it } from "vitest";
import * as F from "../../../dsl/functional/index.js";
import {
  arange,
  array,
  bool,
  call,
  cond,
  constant,
  f16,
  f32,
  forLoop,
  grad,
  i32,
  inferenceGraph,
  nn,
  optim,
  rand,
  recompute,
  trace,
  trainingGraph,
  zeros,
} from "../../../index.js";
import { tiledOf } from "../../../runtime/program.js";
import { expectClose } from "../../support/close.js";
import { randomGraph } from "../../support/random-graph.js";
import { attention, expectNearF32 } from "./cases.js";
import { compiled, numbers, run, wave } from "./support.js";

const half = { half: true };

function productTypes(program) {
  return [...new Set(tiledOf(program).ops.flatMap(({ product }) => product?.input ?? []))];
}

function restingTypes(program) {
  return [
    ...new Set(
      tiledOf(program)
        .variables.filter(({ role, name }) => role !== "temporary" && name !== "padding")
        .map(({ dtype }) => dtype),
    ),
  ];
}

const cnn = () =>
  new nn.Sequential(
    new nn.Conv2d(3, 8, 3, { bias: false }),
    new nn.BatchNorm2d(8),
    new nn.ReLU(),
    new nn.Flatten(),
    new nn.Linear(128, 5),
  );

describe("half", () => {
  it("multiplies in f16, and rests frozen weights in f16 alone, folded in f32 first", async () => {
    const model = cnn();
    const state = await model.stateDict();
    // In f16 the first variance would round to zero and the second overflow.
    const variance = array([2e-8, 1e6, 1, 1, 1, 1, 1, 1], [8]);
    await model.loadStateDict({
      ...state,
      "1.running_var": variance,
      "1.weight": array([3e-3, 1e3, 1, 1, 1, 1, 1, 1], [8]),
    });
    const graph = inferenceGraph(model, { x: f32(2, 3, 6, 6) }, ({ x }) => ({ y: model.forward(x) }));
    const program = await compiled(graph, half);
    expect([productTypes(program), restingTypes(program)]).toEqual([["f16"], ["f16"]]);
    await expectNearF32(graph, { x: wave([2, 3, 6, 6]) }, 2e-3);
  });

  it("keeps squares, sums and epsilons in f32", async () => {
    const graph = trace({ x: f32(2, 512), tiny: f32(2, 8) }, ({ x, tiny }) => {
      const byHand = (v) => {
        const centred = v.sub(v.mean(-1, true));
        return centred.div(centred.pow(2).mean(-1, true).add(1e-12).sqrt());
      };
      return {
        byHand: byHand(x),
        flat: byHand(tiny.mul(0)),
        layer: F.layerNorm(x, 512),
        total: x.abs().sum(),
      };
    });
    await expectNearF32(graph, { x: wave([2, 512], 3000), tiny: wave([2, 8]) }, 2e-3);
  });

  it("keeps masks finite, and their sums", () => expectNearF32(...attention(), 3e-3));

  it("saturates a computed infinity, and keeps a NaN", async () => {
    const ops = ({ x }) => ({
      ...{ log: x.log(), exp: x.exp(), inverse: x.reciprocal(), root: x.rsqrt(), cosh: x.cosh() },
      ...{ power: x.pow(30), product: x.add(9).expand([50, 3]).prod(0), infinite: x.log().isinf() },
    });
    for (const [type, options] of [
      [f32(3), half],
      [f16(3), {}],
    ]) {
      const graph = trace({ x: type }, (inputs) =>
        Object.fromEntries(
          Object.entries(ops(inputs)).map(([name, y]) => [
            name,
            y.dtype === "bool" ? y : y.add(inputs.x.mul(0)),
          ]),
        ),
      );
      const got = await run(graph, { x: array([0, 128, Number.NaN], [3], type.dtype) }, options);
      const saturated = {
        log: [0, -65504],
        exp: [1, 65504],
        inverse: [0, 65504],
        root: [0, 65504],
        cosh: [1, 65504],
        power: [1, 65504],
        product: [0, 65504],
      };
      for (const [name, [at, value]] of Object.entries(saturated))
        expect([numbers(got[name])[at], numbers(got[name])[2]], name).toEqual([value, Number.NaN]);
      expect(numbers(got.infinite)).toEqual([1, 0, 0]);
    }
  });

  it("rounds both sides of a comparison alike, but no small number to zero", async () => {
    const graph = trace({ x: f32(3), s: f32() }, ({ x, s }) => ({
      equal: x.eq(0.1),
      atLeast: x.ge(s),
      tiny: x.abs().lt(1e-12),
    }));
    await expectNearF32(graph, { x: array([0.1, 0, 0.2], [3]), s: array([0.1], []) }, 0);
  });

  it.each([
    ["half", f32(4, 8), half],
    ["half and stochastic rounding", f32(4, 8), { ...half, stochasticRounding: true }],
    ["f16", f16(4, 8), {}],
  ])("finds a recomputed maximum again, in %s", async (_, type, options) => {
    const graph = trace({ x: type }, ({ x }) => ({
      dx: grad(
        recompute(() => x.mul(0.3).max(1))
          .exp()
          .log()
          .sum(),
        [x],
      )[0],
    }));
    const { dx } = await run(graph, { x: wave([4, 8], 1, type.dtype) }, options);
    expectClose(numbers(dx).filter(Boolean), [0.3, 0.3, 0.3, 0.3], 2e-3);
  });

  it("keeps indices, positions and random numbers exact", async () => {
    const graph = trace({ at: f32(3), x: f32(2, 2) }, ({ at, x }) => ({
      index: at.mul(3).floor().reshape([3, 1]).cast("i32"),
      rotated: arange(5001, 5003)
        .cast("f32")
        .reshape([2, 1])
        .matmul(constant(array([1, 0.3], [1, 2])))
        .sin()
        .mul(x),
      random: rand([64])
        .mul(2 ** 24)
        .cast("i32"),
    }));
    await expectNearF32(graph, { at: array([2049, 70001, 4097.5], [3]), x: wave([2, 2]) }, 1e-3);
  });

  it("goes through loops, branches and calls", async () => {
    const layer = new nn.Linear(8, 8);
    const graph = inferenceGraph(layer, { x: f32(2, 8), flag: bool() }, ({ x, flag }) => {
      const [h, count] = forLoop(3, [zeros([2, 8]), zeros([])], ([state, n]) => [
        layer.forward(state.add(x)).tanh(),
        n.add(2049),
      ]);
      const twice = (v) => call((a) => layer.forward(a).relu(), v);
      return {
        count: count.cast("i32"),
        y: cond(
          flag,
          () => twice(twice(h)),
          () => zeros([2, 8]),
        ),
      };
    });
    expect(productTypes(await compiled(graph, half))).toEqual(["f16"]);
    await expectNearF32(graph, { x: wave([2, 8]), flag: array([1], [], "bool") }, 2e-3);
  });

  it("sums outputs over a run in f32", async () => {
    const graph = trace({ x: f32(1) }, ({ x }) => ({ y: x.add(1) }));
    const { y } = await run(
      graph,
      { x: array([40000, 40000, 0], [3]) },
      { ...half, deviceIterations: 3, outputMode: "sum" },
    );
    expect(y.item()).toBe(80001);
  });

  it("trains f32 masters, which take steps too small for f16", async () => {
    const train = async (options) => {
      const model = cnn();
      const before = numbers((await model.stateDict())["4.weight"]);
      const optimizer = optim.sgd({ lr: 1e-5, momentum: 0.9, lossScaling: 64 });
      const loss = ({ x, label }) => ({ loss: nn.crossEntropy(model.forward(x), label) });
      const graph = trainingGraph(model, { x: f32(2, 3, 6, 6), label: i32(2) }, loss, { optimizer });
      const all = { ...options, gradientAccumulation: 2 };
      expect(productTypes(await compiled(graph, all))).toEqual([options.half ? "f16" : "f32"]);
      await run(graph, { x: wave([4, 3, 6, 6]), label: array([0, 1, 2, 3], [4], "i32") }, all, { runs: 3 });
      return numbers((await model.stateDict())["4.weight"]).map((w, i) => (w - before[i]) * 1e5);
    };
    const steps = await train({});
    expect(Math.max(...steps)).toBeGreaterThan(1);
    expectClose(await train(half), steps, 1e-2);
  });

  it("compiles random graphs to sound programs", async () => {
    for (let seed = 0; seed < 25; seed++) await compiled(randomGraph(seed, { steps: 12 }).graph, half);
  });
});
