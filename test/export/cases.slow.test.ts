// Every op and layer, with its gradient, against PyTorch. Many share a program, since each program is a build.
import { compile } from "tilewright";
import { test } from "vitest";
import * as ops from "../dsl/cases.js";
import * as layers from "../nn/cases.js";
import { describeStandIn, onStandIn } from "../support/stand-in.js";
import { runAndClose } from "./support.js";

async function run({ graph, inputs }) {
  return runAndClose(onStandIn(await compile(graph, { tiles: 5 })), inputs);
}

describeStandIn("PyTorch's values and gradients on the stand-in", () => {
  test.each(layers.batchesOf(ops.CASES, 60))("ops: %s", async (_, cases) => {
    const combined = ops.combine(cases);
    combined.check(await run(combined));
  });

  test.each(layers.batchesOf(layers.CASES, 45))("layers: %s", async (_, cases) => {
    const combined = await layers.combine(cases);
    combined.check(await run(combined));
  });

  test.each(layers.batchesOf(layers.HALF_CASES, 45))("layers in f16: %s", async (_, cases) => {
    const combined = await layers.combine(cases);
    combined.check(await run(combined), layers.TOLERANCE.f16);
  });
});
