// Pools of random sizes, strides and dilations, against a loop over every tap of every window.
import { expect, test } from "vitest";
import { avgPool, maxPool, poolCounts } from "../../../dsl/functional/pool.js";
import { array, f32, grad, trace } from "../../../index.js";
import { range } from "../../../ir/base/shape.js";
import { expectClose } from "../../support/close.js";
import { seededRandom } from "../../support/random-graph.js";
import { interpret } from "../../support/reference.js";

test.each(range(24))("the gradients of max and average pooling, seed %i", async (seed) => {
  const random = seededRandom(seed);
  const upTo = (most) => 1 + Math.floor(random() * most);
  const pair = (most) => [upTo(most), upTo(most)];
  const [size, strides, dilation] = [pair(5), pair(3), pair(2)];
  const before = size.map((taps) => upTo((taps >> 1) + 1) - 1);
  const pooling = { size, strides, dilation, before, after: before };
  const [height, width] = size.map((taps, i) => (taps - 1) * dilation[i] + upTo(seed % 3 ? 8 : 2));
  const [rows, columns] = poolCounts([height, width], pooling);
  // Few values, so that there are ties.
  const x = range(height * width).map(() => upTo(3));
  const dy = range(rows * columns).map(() => upTo(9));

  const [ofMax, ofSum] = [x.map(() => 0), x.map(() => 0)];
  for (const [at, g] of dy.entries()) {
    const along = (i, position, length) =>
      range(size[i])
        .map((tap) => position * strides[i] + tap * dilation[i] - before[i])
        .filter((index) => index >= 0 && index < length);
    const window = along(0, Math.floor(at / columns), height).flatMap((row) =>
      along(1, at % columns, width).map((column) => row * width + column),
    );
    for (const index of window) ofSum[index] += g;
    if (window.length) ofMax[window.reduce((best, index) => (x[index] > x[best] ? index : best))] += g;
  }

  const graph = trace({ x: f32(1, height, width), dy: f32(1, rows, columns) }, ({ x, dy }) => ({
    ofMax: grad(maxPool(x, pooling).values.mul(dy).sum(), [x])[0],
    ofSum: grad(avgPool(x, pooling, { divisorOverride: 1 }).mul(dy).sum(), [x])[0],
  }));
  const found = await interpret(graph, {
    x: array(x, [1, height, width]),
    dy: array(dy, [1, rows, columns]),
  });
  expect([...found.ofMax.data]).toEqual(ofMax);
  expectClose(found.ofSum, array(ofSum, [1, height, width]), 1e-6);
});
