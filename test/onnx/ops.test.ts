import { describe, expect, test } from "vitest";
import { importOnnx } from "../../src/index.js";
import { expectClose } from "../support/close.js";
import { interpret } from "../support/reference.js";
import { CASES } from "./support.js";

describe("gives ONNX Runtime's results", () => {
  test.each([...CASES])("%s", async (name, { model, inputs, outputs }) => {
    const results = await interpret(await importOnnx(model), inputs);
    // ONNX Runtime works out positions in f32, which shows along thousands of elements.
    const tolerance = name === "resize a long axis" ? 1e-3 : 2e-5;
    for (const [key, expected] of Object.entries(outputs))
      expectClose(results[key], expected, tolerance, key);
  });
});

async function kindsIn(name) {
  return (await importOnnx(CASES.get(name).model)).body.nodes.map(({ op }) => op.kind);
}

test("loops and branches of static shape stay on the device", async () => {
  for (const name of [
    "a loop that ends on data",
    "a counted loop with rows",
    "a scan backwards along axis 1",
  ])
    expect(await kindsIn(name)).toContain("loop");
  expect(await kindsIn("branches on data")).toContain("cond");
  expect(await kindsIn("branches on a shape")).not.toContain("cond");
});

test("known positions need no gather", async () => {
  for (const name of ["pads", "slices", "resize nearest", "resize linear", "regions at half_pixel"])
    expect(await kindsIn(name)).not.toContain("gather");
});
