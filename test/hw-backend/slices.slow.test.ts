// Loops over slices, shared layers and the rarer forms of products, as the export runs them.
import { expect, test } from "vitest";
import { compileGraph } from "../../compiler/compile.js";
import { openPoplar } from "../../hw-backend/device.js";
import { LITTLE_ROOM, longProducts, paddedConvolution, thinConvolution } from "../compiler/product-cases.js";
import { REPEATED } from "../compiler/shared-cases.js";
import { SLICED } from "../compiler/sliced-cases.js";
import { compileUnder, inlineAndShared, runOn, runProgram, squeezed } from "../compiler/support.js";
import { describeStandIn, inStandIn } from "../support/stand-in.js";
import { expectAllClose } from "./support.js";

async function expectLikeSimulator(program, inputs) {
  const [expected] = await runProgram(program, inputs, {});
  const [actual] = await runOn(
    await inStandIn({}, () => openPoplar(program, { device: "ipu" })),
    program,
    inputs,
  );
  expect(Object.keys(actual).sort()).toEqual(Object.keys(expected).sort());
  expectAllClose(actual, expected, 1e-4);
}

describeStandIn("the export equals the simulator", () => {
  test.each(["causal attention", "the gradients of a head"])("in slices: %s", async (name) => {
    const { graph, inputs } = SLICED[name]();
    await expectLikeSimulator(await compileUnder(graph, { tiles: 4 }, squeezed(0.5)), inputs);
  });

  test.each([
    ["in passes over k", longProducts("f32"), LITTLE_ROOM],
    ["in passes over k, with f16 partials", longProducts("f16"), { ...LITTLE_ROOM, partials: "f16" }],
    ["with folded rows", thinConvolution(3, [7, 7], { stride: 2, padding: 3 }), { tiles: 6 }],
    [
      "with shared borders and kept weights",
      paddedConvolution([6, 8, 7, 7], [3, 3], { padding: 1 }, true),
      { tiles: 6 },
    ],
  ])("for a product %s", async (_, { graph, inputs }, options) => {
    await expectLikeSimulator(await compileGraph(graph, options), inputs);
  });

  test.each(["residual convolutions", "pipelined training"])("with shared code: %s", async (name) => {
    const { graph, inputs, options } = REPEATED[name]();
    await expectLikeSimulator((await inlineAndShared(graph, options))[1], inputs);
  });
});
