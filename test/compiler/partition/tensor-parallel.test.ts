import {
  array,
  compile,
  estimate,
  f16,
  f32,
  grad,
  hostCall,
  i32,
  nn,
  optim,
  replicaIndex,
  trace,
  trainingGraph,
} from "tilewright";
import { describe, expect, test } from "vitest";
import { product, sum } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { expectAllClose, runAndClose } from "../../hw-backend/support.js";
import { checked, fast, stepsOf } from "./support.js";
import { decoderProgram, decoderTrajectory, INFERENCE, inferred, noise } from "./tensor-parallel.js";

/** The elements of state that one IPU loads. */
const stateOf = (program) =>
  sum(
    tiledOf(program).ports.flatMap(({ role, direction, type }) =>
      role === "state" && direction === "in" ? product(type.shape) : [],
    ),
  );

describe("tensorParallel", () => {
  test.each(Object.keys(INFERENCE))("4 IPUs give one IPU's outputs for %s", async (name) => {
    const one = await inferred(name, {}, fast);
    const four = await inferred(name, { tensorParallel: 4 }, checked);
    expectAllClose(four.outputs, one.outputs, 1e-5);
    expect(stateOf(four.program) / stateOf(one.program)).toBeLessThan(0.3);
  });

  test("a decoder follows one IPU's trajectory, dropout included", async () => {
    expectAllClose(
      await decoderTrajectory({ tensorParallel: 2 }, fast),
      await decoderTrajectory({}, fast),
      1e-4,
    );
  });

  test("a transformer layer has two all-reduces, and no other collective", async () => {
    const layer = new nn.TransformerEncoderLayer(32, 4, { dimFeedforward: 64, batchFirst: true });
    layer.eval();
    const graph = trace({ x: f32(1, 6, 32) }, ({ x }) => ({ y: layer.forward(x) }));
    const program = await compile(graph, { tiles: 4, tensorParallel: 2 });
    const { ops } = tiledOf(program);
    expect(stepsOf(program, "link").map(({ op }) => ops[op].kind)).toEqual(["allReduce", "allReduce"]);
  });

  test.each([{ half: true }, { half: true, halfMath: "f16", stochasticRounding: true, randomBits: "chip" }])(
    "the gradients of projections that share an input are summed before one all-reduce, under %j",
    async (options) => {
      const [gate, up, down] = [new nn.Linear(8, 32), new nn.Linear(8, 32), new nn.Linear(32, 8)];
      const graph = trace({ x: f32(4, 8) }, ({ x }) => ({
        y: grad(
          down
            .forward(gate.forward(x).mul(up.forward(x)))
            .square()
            .sum(),
          [x],
        )[0],
      }));
      const [one, two] = await Promise.all(
        [1, 2].map((tensorParallel) => compile(graph, { ...options, tiles: 2, tensorParallel })),
      );
      expect(estimate(two).ops.filter(({ kind }) => kind === "allReduce")).toHaveLength(2);
      const inputs = { x: noise(4, 8) };
      expectAllClose(await runAndClose(fast(two), inputs), await runAndClose(fast(one), inputs), 2e-3);
    },
  );

  test("gradients that are summed in f16 under stochastic rounding stay cut", async () => {
    const model = new nn.Sequential(new nn.Linear(8, 32), new nn.Linear(32, 8)).half();
    const graph = trainingGraph(model, { x: f16(4, 8) }, ({ x }) => ({ loss: model.forward(x).sum() }), {
      optimizer: optim.sgd({ lr: 0.1, masterWeights: false, accumType: "f16" }),
    });
    const options = { stochasticRounding: true, randomBits: "chip", gradientAccumulation: 2 } as const;
    const { ops } = estimate(await compile(graph, { ...options, tiles: 2, tensorParallel: 2 }));
    expect(ops.map(({ kind }) => kind)).not.toContain("allGather");
  });

  test("a tied table is cut by rows in a grain that suits a head in slices, and is never gathered", async () => {
    const table = new nn.Embedding(160, 4);
    const graph = trace({ ids: i32(7) }, ({ ids }) => {
      const x = table.forward(ids);
      return {
        first: x.linear(table.weight.narrow(0, 0, 96)),
        rest: x.linear(table.weight.narrow(0, 96, 64)),
      };
    });
    const ids = array([0, 15, 16, 31, 32, 100, 159], [7], "i32");
    const [one, two] = await Promise.all(
      [1, 2].map((tensorParallel) => compile(graph, { tiles: 2, tensorParallel })),
    );
    expectAllClose(await runAndClose(fast(two), { ids }), await runAndClose(fast(one), { ids }), 1e-6);
    expect(tiledOf(two).ports.find(({ role }) => role === "state")).toMatchObject({
      stripes: 5,
      type: { shape: [80, 4] },
    });
  });

  test("the user's replicas keep their inputs, indices, collectives and host calls", async () => {
    const linear = new nn.Linear(4, 8);
    const calls = [];
    const double = ([{ data }], replica) => {
      calls.push(replica);
      return [
        array(
          data.map((value) => 2 * value),
          [1, 8],
        ),
      ];
    };
    const graph = trace({ x: f32(1, 4) }, ({ x }) => {
      const [y] = hostCall("double", [linear.forward(x)], [f32(1, 8)], double);
      return { y, total: y.allReduce(2), index: replicaIndex() };
    });
    const run = async (tensorParallel) => {
      const program = await compile(graph, { tiles: 2, replicationFactor: 2, tensorParallel });
      const { seconds, samplesPerSecond } = estimate(program);
      expect(seconds * samplesPerSecond).toBeCloseTo(2);
      return runAndClose(checked(program), { x: noise(2, 4) });
    };
    expectAllClose(await run(2), await run(1), 1e-6);
    expect(calls).toEqual([0, 1, 0, 1]);
  });

  test.each([
    [{ tensorParallel: 2, ipus: 3 }, /"ipus" is 3, but must be a multiple of "tensorParallel"/],
    [{ tensorParallel: 8, target: "bow-2000" }, /is 8 IPUs, but target bow-2000 has at most 4/],
  ])("refuses %o", (options, message) => expect(decoderProgram(options)).rejects.toThrow(message));
});
