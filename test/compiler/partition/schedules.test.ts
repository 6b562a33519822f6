// What each way of running several IPUs costs, as the estimate reads it off the schedule.
import { compile, estimate, f32, nn, optim, stage, trace, trainingGraph } from "tilewright";
import { describe, expect, test } from "vitest";
import { range, sum } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { stepsOf } from "./support.js";

const [WIDTH, BATCH, TILES] = [128, 64, 4];

/** Equal stages, but that the first has no gradient to pass on. */
class Stack extends nn.Module {
  stages;
  constructor(count, depth = 4) {
    super();
    this.stages = range(count).map(
      () => new nn.Sequential(...range(depth).flatMap(() => [new nn.Linear(WIDTH, WIDTH), new nn.ReLU()])),
    );
  }
  forward(x) {
    return this.stages.reduce((y, layers, i) => stage(i, () => layers.forward(y)), x);
  }
}

const INPUTS = { x: f32(BATCH, WIDTH) };
const inference = (model) => trace(INPUTS, ({ x }) => ({ y: model.forward(x) }));
const training = (model, optimizer = optim.sgd({ lr: 0.1 })) =>
  trainingGraph(model, INPUTS, ({ x }) => ({ loss: model.forward(x).square().mean() }), { optimizer });
const report = async (graph, options) => estimate(await compile(graph, { tiles: TILES, ...options }));

describe("a pipeline of equal stages", () => {
  const pipelined = { ipus: 4, execution: "pipelined" } as const;

  test.each([4, 16, 1000])("is busy for D / (D + S − 1) of %i iterations", async (deviceIterations) => {
    // On one tile the work outweighs the transfers to the host, which only the outer stages have.
    const options = { ...pipelined, deviceIterations, tiles: 1 };
    const { utilisation } = await report(inference(new Stack(4)), options);
    expect(Math.abs(utilisation - deviceIterations / (deviceIterations + 3))).toBeLessThan(0.04);
  });

  test.each([7, 32])("is busy for G / (G + S − 1) of %i micro batches", async (gradientAccumulation) => {
    const { utilisation } = await report(training(new Stack(4)), {
      ...pipelined,
      gradientAccumulation,
      recompute: false,
    });
    expect(Math.abs(utilisation - gradientAccumulation / (gradientAccumulation + 3))).toBeLessThan(0.04);
  });

  test("is faster than sharded stages, which work in turn", async () => {
    for (const [graph, count] of [
      [training(new Stack(4)), { gradientAccumulation: 16 }],
      [inference(new Stack(4)), { deviceIterations: 16 }],
    ]) {
      const [sharded, piped] = [
        await report(graph, { ipus: 4, ...count }),
        await report(graph, { ...pipelined, ...count }),
      ];
      expect(sharded.utilisation).toBeLessThan(0.3);
      expect(piped.samplesPerSecond).toBeGreaterThan(2 * sharded.samplesPerSecond);
    }
  });

  test("stashes less with recomputation, and less in later stages", async () => {
    const stashed = async (recompute) => {
      const program = await compile(training(new Stack(4)), {
        tiles: TILES,
        ...pipelined,
        gradientAccumulation: 7,
        recompute,
      });
      const stashes = tiledOf(program).variables.filter(
        ({ name, dtype }) => name.startsWith("stash") && dtype === "f32",
      );
      return range(4).map(
        (ipu) =>
          sum(stashes.map(({ group, parts, blockSize }) => (group === ipu ? parts * blockSize : 0))) /
          (BATCH * WIDTH),
      );
    };
    const [kept, recomputed] = [await stashed(false), await stashed(true)];
    // Only its input, for as many ticks as a micro batch takes to come back.
    expect(recomputed).toEqual([6, 5, 3, 0]);
    for (const ipu of range(3)) expect(kept[ipu]).toBeGreaterThan(2 * recomputed[ipu]);
  });
});

test("a stash holds a value once, however it is viewed, and spread over the tiles", async () => {
  const [first, second] = [new nn.Linear(WIDTH, WIDTH), new nn.Linear(WIDTH, WIDTH)];
  const graph = trainingGraph(new nn.Sequential(first, second), INPUTS, ({ x }) => {
    const hidden = stage(0, () => {
      const crowded = x.mapTo({ tiles: [0] }).sin();
      return first.forward(crowded).add(first.forward(crowded.reshape([2, BATCH / 2, WIDTH])).flatten(0, 1));
    });
    return { loss: stage(1, () => second.forward(hidden).sum()) };
  });
  const options = {
    tiles: TILES,
    ipus: 2,
    execution: "pipelined",
    gradientAccumulation: 4,
    recompute: false,
  };
  const stashes = tiledOf(await compile(graph, options)).variables.filter(
    ({ name, dtype }) => name.startsWith("stash") && dtype === "f32",
  );
  expect(stashes.map(({ blockSize }) => blockSize)).toEqual([(2 * BATCH * WIDTH) / TILES]);
});

test("with one IPU, stages change nothing", async () => {
  const model = new Stack(3, 1);
  const plain = trace(INPUTS, ({ x }) => ({ y: model.stages.reduce((y, layers) => layers.forward(y), x) }));
  expect((await report(inference(model), { execution: "pipelined" })).cycles).toEqual(
    (await report(plain, {})).cycles,
  );
});

test("IO tiles hide the transfers of a model that waits for the host", async () => {
  const graph = trace({ x: f32(256, 256), w: f32(256, 256) }, ({ x, w }) => ({ y: x.matmul(w) }));
  const options = { tiles: 96, deviceIterations: 20 };
  const [plain, overlapped] = [
    await report(graph, options),
    await report(graph, { ...options, ioTiles: 32 }),
  ];
  expect(plain.cycles.hostIo).toBeGreaterThan(plain.cycles.total / 2);
  expect(overlapped.cycles.total).toBeLessThan(
    plain.cycles.hostIo + (plain.cycles.total - plain.cycles.hostIo) / 2,
  );
});

test("IO tiles hide a pipeline's transfers, of all its inputs and outputs or of chosen ones", async () => {
  const graph = inference(new Stack(2, 2));
  const options = { ipus: 2, execution: "pipelined", deviceIterations: 100 };
  const waits = async (more) => (await report(graph, { ...options, ...more })).cycles;
  const io = { tiles: TILES + 2, ioTiles: 2 };
  const [plain, some, all] = [await waits({}), await waits({ ...io, overlap: ["x"] }), await waits(io)];
  expect(plain.hostIo).toBeGreaterThan(plain.total / 10);
  expect(some.hostIo).toBeGreaterThan(plain.hostIo / 4);
  expect(all.hostIo).toBeLessThan(plain.hostIo / 20);
  expect(all.total).toBeLessThan(plain.total - plain.hostIo / 2);
});

test("replicas of a machine share its connection to the host", async () => {
  const graph = trace({ x: f32(512, 512) }, ({ x }) => ({ y: x.relu() }));
  const hostIo = async (target) =>
    estimate(await compile(graph, { target, replicationFactor: 4 })).cycles.hostIo;
  expect((await hostIo("ipu-m2000")) / (await hostIo("gc200"))).toBeGreaterThan(3);
});

describe("streaming memory", () => {
  test.each(["weights", "optimizerState", "activations"])(
    "takes %s off the tiles, at a cost in cycles",
    async (kind) => {
      const graph = kind === "weights" ? inference(new Stack(4)) : training(new Stack(4), optim.adam());
      const [on, off] = [
        await report(graph, { tiles: 24 }),
        await report(graph, { tiles: 24, offChip: { [kind]: true } }),
      ];
      const bytes = 16 * (kind === "activations" ? BATCH : WIDTH) * WIDTH * 4;
      expect(off.ipus[0].streamingBytes).toBeGreaterThan(bytes / 2);
      expect(on.memory.totalBytes - off.memory.totalBytes).toBeGreaterThan(bytes / 2);
      expect(off.streamingCycles).toBeGreaterThan(0);
    },
  );

  test("parallel phases load one IPU while the other works", async () => {
    const graph = inference(new Stack(6));
    const [serial, parallel] = [
      await report(graph, { execution: "phased" }),
      await report(graph, { execution: "phased", ipus: 2 }),
    ];
    expect(parallel.streamingCycles).toBeLessThan(serial.streamingCycles / 2);
    expect(parallel.cycles.total).toBeLessThan(serial.cycles.total);
  });
});

test("a weight that two stages share crosses once in a step, and so does its gradient", async () => {
  class Tied extends nn.Module {
    layer = new nn.Linear(WIDTH, WIDTH, { bias: false });
  }
  const model = new Tied();
  const fn = ({ x }) => ({
    loss: range(2)
      .reduce((y, i) => stage(i, () => model.layer.forward(y)), x)
      .sum(),
  });
  const program = await compile(trainingGraph(model, { x: f32(4, WIDTH) }, fn), {
    tiles: TILES,
    ipus: 2,
    execution: "pipelined",
    gradientAccumulation: 50,
  });
  const moved = sum(
    estimate(program).ops.map(({ kind, bytesMoved }) => (kind === "transfer" ? bytesMoved : 0)),
  );
  expect(stepsOf(program, "link")).toHaveLength(4);
  expect(moved).toBeLessThan(2 * 4 * (2 * WIDTH * WIDTH + 2 * 50 * 4 * WIDTH));
});

describe("refusals", () => {
  const graph = inference(new Stack(3, 1));
  test.each([
    [{ target: "pod16", ipus: 4, replicationFactor: 8 }, /32 IPUs, but target pod16 has at most 16.*pod64/],
    [{ target: "c600", offChip: { weights: true } }, /needs streaming memory, which target c600 lacks/],
    [{ target: "gc2", execution: "phased" }, /phased execution needs streaming memory/],
    [{ ipus: 2 }, /stage 2 is on IPU 2, but option "ipus" is 2/],
    [{ ipus: 4, ioTiles: 2, overlap: ["z"] }, /"overlap": the model has no input or output "z"/],
    [{ ipus: 4, overlap: ["x"] }, /"overlap" needs tiles to move "x"; set "ioTiles"/],
    [{ ipus: 4, overlap: "x" }, /"overlap" must be "all", or a list of names/],
  ])("%o", (options, message) =>
    expect(compile(graph, { tiles: TILES, ...options })).rejects.toThrow(message),
  );

  test("stages that go back and forth", async () => {
    const weaving = trace({ x: f32(4) }, ({ x }) => ({
      y: [0, 1, 0, 1].reduce((y, i) => stage(i, () => y.exp()), x),
    }));
    await expect(compile(weaving, { ipus: 2, execution: "pipelined", deviceIterations: 8 })).rejects.toThrow(
      /exp at .* is in stage 1/,
    );
  });

  test("more than streaming memory holds", async () => {
    class Huge extends nn.Module {
      tables = range(2).map(() => nn.parameter(f32(2 ** 16, 2 ** 17), 0));
    }
    const { tables } = new Huge();
    const huge = trace({ x: f32(2 ** 17) }, ({ x }) => ({
      y: tables[0].mul(x).sum(1).add(tables[1].mul(x).sum(1)),
    }));
    await expect(compile(huge, { offChip: { weights: true } })).rejects.toThrow(
      /bytes of streaming memory, but has 64,000,000,000/,
    );
  });
});
