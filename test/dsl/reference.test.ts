import { expect, test } from "vitest";
import { interpret } from "../support/reference.js";
import { CASES, combine } from "./cases.js";
import { OPS } from "./ops.js";

test("every case has a fixture", () => {
  expect(CASES.map(({ name }) => name).sort()).toEqual(Object.keys(OPS).sort());
});

test.each(CASES)("$name matches PyTorch", async (each) => {
  const { graph, inputs, check } = combine([each]);
  check(await interpret(graph, inputs));
});
