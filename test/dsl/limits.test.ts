import {
  call,
  evaluate,
  f32,
  fit,
  nn,
  predict,
  recompute,
  sideBySide,
  stage,
  type Tensor,
  trace,
} from "tilewright";
import { expect, test } from "vitest";

const refusal = (message: RegExp) => ({ code: "bad-input", message: expect.stringMatching(message) });
const recurse = (x: Tensor): Tensor => call(recurse, x);

function endless(x: Tensor): Tensor {
  for (let y = x; ; ) y = y.expand([1e5, 2]).unbind(0)[0];
}

test.each<[string, (x: Tensor) => Tensor, RegExp]>([
  ["rank", (x) => x.reshape([2, ...Array(32).fill(1)]), /33 axes, but the limit is 32.*limits.test.ts/],
  ["size", (x) => x.expand([1e9, 1e9, 2]), /limit is 1099511627776 elements/],
  ["nesting", recurse, /nest deeper than the limit of 64/],
  ["op count", endless, /limit of 250000 primitive ops/],
  ["a list of a billion", (x) => x.expand([1e9, 2]).split(1)[0], /split: .* limit of 250000/],
  ["a resized axis", (x) => nn.interpolate(x.reshape([1, 1, 2]), { size: [1e9] }), /limit is 4194304/],
  ["a result given to stage", (x) => stage(1, x as never), /stage: expected a function/],
  ["a result given to recompute", (x) => recompute(x as never), /recompute: expected a function/],
  ["a result given to sideBySide", (x) => sideBySide(x as never), /sideBySide: expected a function/],
])("tracing refuses %s", (_, fn, message) => {
  expect(() => trace({ x: f32(2) }, ({ x }) => ({ y: fn(x) }))).toThrow(
    expect.objectContaining(refusal(message)),
  );
});

test("PyTorch's spelling of a fan is refused, not turned into NaN weights", () => {
  expect(() => nn.init.kaimingNormal({ mode: "fan_out" as never })).toThrow(/"fanIn", "fanOut"/);
});

test.each([fit, evaluate, predict])("%o points out a missing await", async (pass) => {
  await expect(pass(Promise.resolve() as never, {})).rejects.toMatchObject(refusal(/await missing/));
});
