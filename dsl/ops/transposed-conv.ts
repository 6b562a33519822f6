// The transpose of the `conv` primitive, as another `conv`.
//
// Putting stride - 1 zeros between the elements would leave the tiles multiplying mostly zeros. So
// output q · stride + r, for each phase r, is computed as a channel of its own from the taps r,
// r + stride, ..., and the phases are then interleaved.

import { ceilDiv, product, range, type Shape } from "../../ir/base/shape.js";
import type { PlanOptions, Window } from "../../ir/graph/graph.js";
import { emit1, padBox, padEnds, reverse, sliceBox, withOrder, withShape } from "../primitives.js";
import type { Value } from "../value.js";

/** No padding on the batch, group and channel axes of the `conv` primitive. */
export const NO_LEAD = [0, 0, 0];

/**
 * Applies the transpose of a convolution by `w` to `y`. The full result loses `before` and `after`
 * elements of each spatial axis; a negative count adds zeros. Of the rest, every `steps`-th is computed.
 */
export function transposedConv(
  y: Value,
  w: Value,
  { strides, dilation }: Window,
  before: Shape,
  after: Shape,
  plan?: PlanOptions,
  steps: Shape = strides.map(() => 1),
): Value {
  const axes = strides.map((stride, i) => {
    const [positions, kernel] = [y.shape[3 + i], w.shape[3 + i]];
    // Dilation and steps mix the phases up, so such an axis takes the zeros.
    const period = dilation[i] === 1 && steps[i] === 1 ? stride : 1;
    const taps = ceilDiv(kernel, period);
    const phases = Math.min(kernel, period);
    const spread = (positions - 1) * (stride / period) + 1;
    const end = (positions - 1) * stride + (kernel - 1) * dilation[i] + 1 - after[i];
    const first = Math.floor(before[i] / period);
    return {
      period,
      taps,
      phases,
      extraTaps: taps * phases - kernel,
      between: stride / period - 1,
      front: (taps - 1) * dilation[i] - first,
      back: ceilDiv(end, period) - spread,
      start: before[i] - first * period,
      length: ceilDiv(end - before[i], steps[i]),
    };
  });
  const each = (name: keyof (typeof axes)[0]): number[] => axes.map((axis) => axis[name]);
  const pairs = (a: Shape, b: Shape): number[] => a.flatMap((n, i) => [n, b[i]]);
  const rank = axes.length;
  const [groups, summed, channels] = w.shape;
  const phases = each("phases");

  // [groups, summed, channels, ...(taps, phases)] becomes [groups, phases × channels, summed, ...taps].
  const whole = padEnds(w, [...NO_LEAD, ...each("extraTaps")]);
  const cut = withShape(whole, [groups, summed, channels, ...pairs(each("taps"), phases)]);
  const tapAxes = range(rank).map((i) => 3 + 2 * i);
  const turned = withOrder(cut, [0, ...tapAxes.map((axis) => axis + 1), 2, 1, ...tapAxes]);
  const kernel = withShape(turned, [groups, product(phases) * channels, summed, ...each("taps")]);

  const input = padBox(y, [...NO_LEAD, ...each("front")], [...NO_LEAD, ...each("back")], 0, [
    ...NO_LEAD,
    ...each("between"),
  ]);
  const result = emit1(
    { kind: "conv", strides: steps, dilation },
    [input, reverse(kernel, range(rank, 3))],
    plan,
  );

  const lead = [y.shape[0], groups, channels];
  const space = result.shape.slice(3);
  const apart = withShape(result, [y.shape[0], groups, ...phases, channels, ...space]);
  const woven = withOrder(apart, [0, 1, 2 + rank, ...pairs(range(rank, 3 + rank), range(rank, 2))]);
  // A kernel shorter than the stride leaves phases that are all zeros.
  const gaps = axes.flatMap((axis) => [0, axis.period - axis.phases]);
  const full = padEnds(woven, [...NO_LEAD, ...gaps]);
  const merged = withShape(full, [...lead, ...space.map((count, i) => count * axes[i].period)]);
  return sliceBox(merged, [...NO_LEAD, ...each("start")], [...lead, ...each("length")]);
}
