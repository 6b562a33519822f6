// Resize, one axis at a time. Where each output reads, and with what weights, is known while importing.

import { cubic, resample, type Taps } from "../../../dsl/functional/index.js";
import { along } from "../../../dsl/functional/shared.js";
import * as ops from "../../../dsl/ops/index.js";
import { convert } from "../../../dsl/primitives.js";
import { refuse } from "../../../dsl/scope.js";
import type { Value } from "../../../dsl/value.js";
import { isFloat, RANGE } from "../../../ir/base/dtype.js";
import { range, sum } from "../../../ir/base/shape.js";
import { type OnnxNode, type Rules, withGap } from "../node.js";
import { expectLength, reserve, table, tableRange } from "./common.js";

interface Stretch {
  readonly axis: number;
  readonly from: number;
  readonly to: number;
  readonly scale: number;
  /** The part of the axis to crop, as fractions. */
  readonly region: readonly [number, number];
}

/** Rounds after each step of working out a position. */
type Round = (value: number) => number;

const asymmetric = (i: number, { scale }: Stretch, r: Round): number => r(i / r(scale));
const halfPixel = (i: number, each: Stretch, r: Round): number => r(asymmetric(i + 0.5, each, r) - 0.5);

/** Where output element i lies in the input. */
const COORDINATES = {
  half_pixel: halfPixel,
  half_pixel_symmetric(i, each, r) {
    const offset = r((each.from / 2) * r(1 - r(each.to / r(r(each.scale) * each.from))));
    return r(offset + (i + 0.5) / r(each.scale) - 0.5);
  },
  pytorch_half_pixel: (i, each, r) => (each.to > 1 ? halfPixel(i, each, r) : 0),
  align_corners: (i, { from, to }, r) => (to > 1 ? r(r(i * (from - 1)) / (to - 1)) : 0),
  asymmetric,
  tf_half_pixel_for_nn: (i, each, r) => asymmetric(i + 0.5, each, r),
  tf_crop_and_resize: (i, { from, to, region: [start, end] }, r) =>
    to > 1
      ? r(r(start * (from - 1)) + r(r(r(i * r(end - start)) * (from - 1)) / (to - 1)))
      : r((r(start + end) / 2) * (from - 1)),
} satisfies Record<string, (i: number, stretch: Stretch, round: Round) => number>;

/** A position this near to halfway is a tie, as in ONNX Runtime. */
const TIE = 1e-6;

const ROUNDINGS = {
  round_prefer_floor: (at: number) => Math.ceil(at - 0.5 - TIE),
  round_prefer_ceil: (at: number) => Math.floor(at + 0.5 + TIE),
  floor: Math.floor,
  ceil: Math.ceil,
};

const keysOf = <T extends object>(record: T) => Object.keys(record) as (keyof T & string)[];

/** Upsample, and Resize of opset 10, take only scales, and have one way to place and round. */
const isBeforeOpset11 = (node: OnnxNode): boolean => node.opset < 11 || node.proto.opType === "Upsample";

function stretchesOf(node: OnnxNode, crops: boolean): Stretch[] {
  const { shape } = node.input();
  const axes = ops.axesOf(node.ints("axes"), shape.length);
  const given = (index: number): readonly number[] | undefined =>
    node.optional(index)?.shape.includes(0) ? undefined : node.list(index);
  const sizes = given(3);
  const roi = crops ? expectLength("roi", given(1) ?? [], 2 * axes.length) : [];
  const wanted = expectLength(
    "scales or sizes",
    sizes ?? node.floats("scales") ?? given(isBeforeOpset11(node) ? 1 : 2) ?? [],
    axes.length,
  );
  const ratios = sizes ? wanted.map((size, i) => size / shape[axes[i]]) : wanted;
  const policy = node.choice("keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"]);
  const common =
    sizes && policy !== "stretch" ? (policy === "not_larger" ? Math.min : Math.max)(...ratios) : undefined;
  return axes.map((axis, i) => {
    const from = shape[axis];
    // Scales are f32, and runtimes multiply in f32: 10 times 0.7 is 7.
    const to = common
      ? Math.round(common * from)
      : sizes
        ? wanted[i]
        : Math.floor(Math.fround(from * ratios[i]));
    return { axis, from, to, scale: common ?? ratios[i], region: [roi[i] ?? 0, roi[axes.length + i] ?? 1] };
  });
}

/** From a position in the input to the elements that make up the value there. */
function samplerOf(node: OnnxNode, { from, to, scale }: Stretch): (at: number) => Taps {
  const inside = (index: number): number => Math.max(0, Math.min(from - 1, index));
  const mode = node.choice("mode", ["nearest", "linear", "cubic", "bilinear"]);
  if (mode === "nearest") {
    const round =
      ROUNDINGS[
        isBeforeOpset11(node)
          ? scale < 1
            ? "ceil"
            : "floor"
          : node.choice("nearest_mode", keysOf(ROUNDINGS))
      ];
    return (at) => [[inside(round(at)), 1]];
  }
  const width = node.flag("antialias") ? 1 / Math.min(1, scale) : 1;
  const radius = (mode === "cubic" ? 2 : 1) * width;
  reserve(Math.ceil(to * 2 * radius) * 16);
  const a = node.float("cubic_coeff_a", -0.75);
  const kernel = (distance: number): number => (mode === "cubic" ? cubic(distance, a) : 1 - distance);
  return (at) => {
    const indices = range(Math.ceil(2 * radius) + 1, Math.floor(at - radius) + 1).filter(
      (index) => Math.abs(index - at) < radius && (!node.flag("exclude_outside") || index === inside(index)),
    );
    const weights = indices.map((index) => kernel(Math.abs(index - at) / width));
    const total = sum(weights);
    return indices.map((index, i) => [inside(index), weights[i] / total]);
  };
}

function resize(node: OnnxNode): Value {
  const x = node.input();
  const placing = isBeforeOpset11(node)
    ? "asymmetric"
    : node.choice("coordinate_transformation_mode", keysOf(COORDINATES));
  const crops = placing === "tf_crop_and_resize";
  const isNearest = node.string("mode", "nearest") === "nearest";
  // Runtimes work in f32, which decides the side of an edge that a position falls on: 3 / f32(1/3) is 9, not under it.
  const precision: Round = isNearest || crops ? Math.fround : (value) => value;
  const rounds = !isFloat(x.dtype) && !isNearest;
  let y = rounds ? convert(x, "f32") : x;
  const masks: Value[] = [];
  // Shrinking first, and growing last, keeps what lies between small.
  const stretches = stretchesOf(node, crops).sort((a, b) => a.scale - b.scale);
  // ONNX Runtime and PyTorch ignore a scale that changes no size, and with antialiasing do so for each axis.
  const copies = node.flag("antialias") || stretches.every(({ from, to }) => from === to);
  for (const stretch of stretches) {
    const { axis, from, to, scale } = stretch;
    if (from === to && (from === 0 || ((scale === 1 || copies) && !crops))) continue;
    if (!(scale > 0 && from > 0)) throw refuse(`cannot resize axis ${axis} from ${from} to ${to}`);
    // PyTorch aligns the corners of the whole size, as later releases of ONNX do.
    const rounded = Math.abs(from * scale - to) > 1e-6 * to && node.around.producer !== "pytorch";
    if (placing === "align_corners" && rounded)
      throw node.unsupported(
        "align_corners with a scale that gives no whole size, on which ONNX's releases disagree; export it with sizes",
      );
    const positions = tableRange(to).map((i) => COORDINATES[placing](i, stretch, precision));
    if (!positions.every(Number.isFinite)) throw refuse("the region is not finite");
    y = resample(y, axis, positions.map(samplerOf(node, stretch)));
    if (crops)
      masks.push(
        along(
          table(
            positions.map((at) => +(at >= 0 && at <= from - 1)),
            "bool",
          ),
          axis,
          x.shape.length,
        ),
      );
  }
  for (const mask of masks) y = ops.where(mask, y, node.float("extrapolation_value", 0));
  return convert(rounds ? ops.clamp(ops.round(y), ...RANGE[x.dtype]) : y, x.dtype);
}

const rule = withGap(
  "With align_corners, scales must give whole sizes, except in models from PyTorch",
  resize,
);

export const RESIZE: Rules = { Resize: rule, Upsample: rule };
