// Automatic splitting.
import { array, compile, estimate, f32, forLoop, i32, nn, stage, trace } from "tilewright";
import { expect, test } from "vitest";
import { range } from "../../src/base/shape.js";
import { compileGraph } from "../../src/compiler/compile.js";
import { estimate as estimateTiled } from "../../src/estimate/estimate.js";
import { runAndClose } from "../export/support.js";
import { expectClose } from "../support/close.js";
import { checked } from "./support.js";

const BLOCKS = 12;
const [WIDTH, HIDDEN, TILES] = [768, 3072, 256];

/** On 256 tiles, the embedding takes 56% of an IPU and a block 12%. */
class Model extends nn.Module {
  embedding = new nn.Embedding(30_000, WIDTH);
  blocks = range(BLOCKS).map(
    () => new nn.Sequential(new nn.Linear(WIDTH, HIDDEN), new nn.ReLU(), new nn.Linear(HIDDEN, WIDTH)),
  );

  /** `counts` are the blocks in each stage. */
  graph(counts?) {
    const stages = counts?.flatMap((count, index) => range(count).map(() => index));
    const at = (index, fn) => (stages ? stage(index, fn) : fn());
    return trace({ tokens: i32(128) }, ({ tokens }) => ({
      y: this.blocks.reduce(
        (x, block, i) => at(stages?.[i], () => x.add(block.forward(x))),
        at(0, () => this.embedding.forward(tokens)),
      ),
    }));
  }
}

test("an embedding and 12 equal blocks: it fits, and no split that fits has a faster slowest stage", async () => {
  const options = { tiles: TILES, ipus: 4, execution: "pipelined", deviceIterations: 4 } as const;
  const searches = new Map();
  const planned = async (counts?) => {
    const { memory, ipus } = estimateTiled(
      await compileGraph(new Model().graph(counts), options, {}, { searches, remedies: false }),
    );
    return { fits: memory.fits, slowest: Math.max(...ipus.map(({ cycles }) => cycles.total)) };
  };
  expect((await planned([3, 3, 3, 3])).fits).toBe(false);
  const automatic = await planned();
  expect(automatic.fits).toBe(true);
  // With under 3 blocks in the first stage, another has 4 or more: these are the best that can be done.
  for (const counts of [
    [2, 4, 3, 3],
    [2, 3, 4, 3],
    [2, 3, 3, 4],
  ]) {
    const { fits, slowest } = await planned(counts);
    expect(fits).toBe(true);
    expect(automatic.slowest).toBeLessThanOrEqual(slowest);
  }
});

test("a model that is too large for one IPU is offered the number that it fits on", async () => {
  const layers = new nn.Sequential(...range(6).map(() => new nn.Linear(512, 512)));
  const graph = trace({ x: f32(4, 512) }, ({ x }) => ({ y: layers.forward(x) }));
  expect(estimate(await compile(graph, { tiles: 4 })).remedies.join()).toContain("--ipus 4");
  expect(estimate(await compile(graph, { tiles: 4, ipus: 4 })).memory.fits).toBe(true);
});

test("a loop's body may span IPUs, by its stages or by a split", async () => {
  const layers = range(4).map(() => new nn.Linear(384, 384));
  const x = array(range(768).map(Math.sin), [2, 384]);
  const looping = (place) =>
    trace({ x: f32(2, 384) }, ({ x }) => ({
      y: forLoop(3, x, (h) =>
        layers.reduce((y, layer, i) => place(i >> 1, () => layer.forward(y).tanh()), h),
      ),
    }));
  const run = async (graph, options) => (await runAndClose(checked(await compile(graph, options)), { x })).y;
  const unplaced = looping((_, fn) => fn());
  const expected = await run(unplaced, { tiles: 16 });
  // Three tiles hold three of the layers at most.
  for (const graph of [looping(stage), unplaced])
    expectClose(await run(graph, { tiles: 3, ipus: 2 }), expected, 1e-5);
});
