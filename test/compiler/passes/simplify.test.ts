import { expect, test } from "vitest";
import { array, f32, trace } from "../../../index.js";
import { numbers, run } from "./support.js";

test("pads of one tensor stay apart when JSON would write their values alike", async () => {
  const values = [-Infinity, Infinity, Number.NaN, 0, -0];
  const graph = trace({ x: f32(1) }, ({ x }) =>
    Object.fromEntries(values.map((value, i) => [`y${i}`, x.pad([1, 0], { value })])),
  );
  const outputs = await run(graph, { x: array([7], [1]) });
  expect(values.map((_, i) => numbers(outputs[`y${i}`]))).toEqual(values.map((value) => [value, 7]));
});
