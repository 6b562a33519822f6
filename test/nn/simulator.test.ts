import { compile, simulate } from "tilewright";
import { test } from "vitest";
import { batchesOf, CASES, combine } from "./cases.js";

test.each(batchesOf(CASES, 10))("PyTorch's values and gradients on 7 tiles: %s", async (_, cases) => {
  const { graph, inputs, check } = await combine(cases);
  const engine = await simulate(await compile(graph, { tiles: 7 }), { threads: 1 });
  check(await engine.run(inputs).finally(() => engine.close()));
});
