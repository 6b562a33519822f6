import { expect, test } from "vitest";
import { joinSteps } from "../../compiler/schedule/join.js";
import { Sketch } from "./cost/sketch.js";

test.each([
  [1000, ["exchange", "compute"]],
  [20_000, ["exchange", "compute", "exchange", "compute"]],
])("two copies of %i floats are live at once only if they are small", (size, kinds) => {
  const s = new Sketch();
  const source = s.variable(size, [0], { role: "state" });
  const steps = [1, 2].flatMap((tile) => {
    const [copy, result] = [s.variable(size, [tile]), s.variable(size, [tile])];
    return [s.exchange(source, copy, [{ run: size }]), s.compute(result, [copy])];
  });
  const epochs = new Map(steps.map((step) => [step, { epoch: 0 }]));
  const { entries } = joinSteps({ ...s.program(steps), epochs });
  expect(entries.run.map(({ kind }) => kind)).toEqual(kinds);
});
