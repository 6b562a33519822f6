// Products that take the planner's rarer forms, over whole numbers, so that results can be compared exactly.
import { array, constant, grad, trace } from "../../index.js";
import { product, range } from "../../ir/base/shape.js";

export const counting = (...shape) =>
  array(
    range(product(shape)).map((i) => ((i * 5) % 7) - 3),
    shape,
  );

/** Under `LITTLE_ROOM`, a matmul and a convolution that take passes over k. */
export function longProducts(dtype) {
  const few = (...shape) =>
    array(
      range(product(shape)).map((i) => (i % 11 ? 0 : (i % 3) - 1)),
      shape,
      dtype,
    );
  const inputs = { a: few(40, 1111), b: few(1111, 48), x: few(1, 330, 6, 6), w: few(32, 330, 3, 3) };
  const graph = trace(inputs, ({ a, b, x, w }) => ({
    c: a.mapTo("linear").matmul(b.mapTo("linear")),
    y: x.mapTo("linear").conv2d(w.mapTo("linear"), { padding: 1 }),
  }));
  return { graph, inputs };
}

export const LITTLE_ROOM = { tiles: 4, availableMemoryProportion: 0.05 };

/** An f16 convolution of so few channels that a row of its taps is folded into them. */
export function thinConvolution(channels, kernel, options) {
  const groups = options.groups ?? 1;
  const inputs = { x: counting(2, groups * channels, 15, 17), w: counting(6, channels, ...kernel) };
  const graph = trace(inputs, ({ x, w }) => ({ y: x.cast("f16").conv2d(w.cast("f16"), options) }));
  return { graph, inputs };
}

/** A padded convolution by fixed weights, of an input that is on the tiles already. With `gradients`, those of both too. */
export function paddedConvolution(shape, kernel, options, gradients = false) {
  const inputs = { x: counting(...shape) };
  const graph = trace(inputs, ({ x }) => {
    const [placed, w] = [x.mapTo("linear"), constant(counting(16, shape[1], ...kernel))];
    const y = placed.conv2d(w, options).add(constant(counting(16, 1, 1)));
    if (!gradients) return { y };
    const [dx, dw] = grad(y.mul(constant(counting(...y.shape))).sum(), [placed, w]);
    return { y, dx, dw };
  });
  return { graph, inputs };
}
