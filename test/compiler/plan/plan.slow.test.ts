// A plan against compiling every choice that a user could try.
import { plan } from "tilewright";
import { expect, test } from "vitest";
import { compileGraph } from "../../../compiler/compile.js";
import { estimate } from "../../../compiler/cost/estimate.js";
import { Memo } from "../../../compiler/mapped/memo.js";
import { Tied, tower } from "./models.js";

test("training that overflows an IPU: nothing on a grid of choices is 3% faster", async () => {
  const graph = tower(4, 256, true)({ dims: { batch: 16 } });
  const machine = { target: "ipu-m2000", tiles: 6 } as const;
  const { best } = await plan(graph, { ...machine, gradientAccumulation: 32 });
  const memo = new Memo();
  const speeds = [];
  for (const [ipus, tensorParallel] of [
    [1, 1],
    [2, 1],
    [2, 2],
    [4, 1],
    [4, 4],
  ])
    for (const more of [{}, { offChip: { optimizerState: true } }]) {
      const replicationFactor = 4 / ipus;
      const options = {
        ...machine,
        ...more,
        ipus,
        tensorParallel,
        replicationFactor,
        gradientAccumulation: 32 / replicationFactor,
        execution: "pipelined",
        recompute: false,
      } as const;
      const { memory, samplesPerSecond } = estimate(await compileGraph(graph, options, { memo }));
      speeds.push(memory.fits ? samplesPerSecond : 0);
    }
  expect(speeds[0]).toBe(0);
  expect(best.samplesPerSecond).toBeGreaterThan(0.97 * Math.max(...speeds));
});

test("a tied head goes back to the IPU of its embedding", async () => {
  const { best } = await plan(new Tied().graph(), {
    target: "ipu-m2000",
    trials: 1,
    tiles: 3,
    maxIpus: 2,
    tensorParallel: 1,
    offChip: {},
  });
  expect(best.options.stages).toMatchObject({ words: 0, "layers.20": 1, norm: { stage: 2, ipu: 0 } });
});
