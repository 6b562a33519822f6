// Automatic splitting.
import { array, compile, estimate, f32, forLoop, nn, stage, trace } from "tilewright";
import { expect, test } from "vitest";
import { range } from "../../../ir/base/shape.js";
import { runAndClose } from "../../hw-backend/support.js";
import { expectClose } from "../../support/close.js";
import { checked } from "./support.js";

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
