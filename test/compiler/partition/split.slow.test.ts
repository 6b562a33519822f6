// An automatic split against those that a user could write.
import { array, compile, i32, nn, stage, trace } from "tilewright";
import { expect, test } from "vitest";
import { compileGraph } from "../../../compiler/compile.js";
import { estimate } from "../../../compiler/cost/estimate.js";
import { Memo } from "../../../compiler/mapped/memo.js";
import { range } from "../../../ir/base/shape.js";
import { runAndClose } from "../../hw-backend/support.js";
import { expectClose } from "../../support/close.js";
import { Tied } from "../plan/models.js";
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
  const memo = new Memo();
  const planned = async (counts?) => {
    const { memory, ipus } = estimate(await compileGraph(new Model().graph(counts), options, { memo }));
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

test("a head that is tied to the embedding goes back to its IPU, where two tables would not fit", async () => {
  const graph = new Tied().graph();
  const tokens = array([3, 2047, 0, 3], [4], "i32");
  const run = async (options) => (await runAndClose(checked(await compile(graph, options)), { tokens })).y;
  expectClose(await run({ tiles: 3, ipus: 2 }), await run({ tiles: 8 }), 1e-4);
});
