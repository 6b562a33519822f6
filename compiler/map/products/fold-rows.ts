// For a convolution with too few channels to fill the matrix unit's grain, such as an image's first. The taps
// along its last axis become channels. Whole patches would do too, but take the kernel's height times the room.
import { ceilDiv, range, roundUp } from "../../../ir/base/shape.js";
import type { OpOf } from "../../../ir/graph/graph.js";
import { inferTypes } from "../../../ir/graph/infer.js";
import { panelOf } from "../../../ir/program/target.js";
import type { Use } from "../../layout/uses.js";
import { withoutBorder } from "../../layout/view.js";
import { concat } from "../concat.js";
import { indexed } from "../indexed.js";
import type { Mapper } from "../mapper.js";
import { addRelayout } from "../relayout.js";
import { cutRules, rowMultiple, spreadLayout } from "../spread.js";
import { placedValue, type Value } from "../value.js";
import { mapView, padAlong, reshape, sliceAlong, transpose } from "../views.js";

/** In patches, a narrow type's channels are padded to a vector, so that they are copied and sent in words. */
function patchChannels({ dtype, shape: [, , channels] }: Value): number {
  return channels === 1 ? 1 : roundUp(channels, rowMultiple(dtype));
}

/**
 * Both operands with those channels. The input gets them innermost, by a copy on the tiles, since an exchange
 * would send each pixel by itself. Its border stays a view, which is whole words after that.
 */
export function withPatchChannels(mapper: Mapper, x: Value, w: Value): [Value, Value] {
  const extra = patchChannels(x) - x.shape[2];
  if (!extra) return [x, w];
  const { view } = x.placed ?? mapper.place(x, spreadLayout(mapper, x));
  const { core = view, pad } = withoutBorder(view) ?? {};
  const widened = mapper.place(padAlong(mapper, placedValue({ view: core }), 2, 0, extra, 0)).view;
  const order = { axes: [1, 0, ...range(x.shape.length - 3, 3), 2] };
  const rules = cutRules(widened.shape, order, core.order);
  const pixels = placedValue(addRelayout(mapper, widened, spreadLayout(mapper, widened, { order, rules })));
  return [pad ? mapView(mapper, pixels, pad) : pixels, padAlong(mapper, w, 2, 0, extra, 0)];
}

/**
 * A row of the kernel becomes `grains` grains of `taps` taps each, which start `step` taps apart. They overlap
 * rather than run past the row, since a zero weight would not cancel a neighbour that is NaN.
 */
interface Folding {
  readonly taps: number;
  readonly grains: number;
  readonly step: number;
}

/** Undefined where whole patches are as good. f16 has no infinity, which a repeated tap would turn into NaN. */
export function foldingOf(
  { target }: Mapper,
  { strides }: OpOf<"conv">,
  x: Value,
  w: Value,
): Folding | undefined {
  const width = w.shape[w.shape.length - 1];
  const taps = panelOf(target, "f16", "f32").k / patchChannels(x);
  const grains = ceilDiv(width, taps);
  const step = (width - taps) / (grains - 1);
  const overlaps = w.shape.slice(3, -1).some((size, axis) => size > strides[axis]);
  const isWhole = grains > 1 && Number.isInteger(taps) && Number.isInteger(step);
  return x.dtype === "f16" && overlaps && isWhole ? { taps, grains, step } : undefined;
}

/** The same convolution, with a kernel of one along its last axis. */
export function foldRows(
  mapper: Mapper,
  op: OpOf<"conv">,
  x: Value,
  w: Value,
  { taps, grains, step }: Folding,
): [OpOf<"conv">, Value, Value] {
  const last = x.shape.length - 1;
  const channels = patchChannels(x);
  const [input, weights] = withPatchChannels(mapper, x, w);
  const [stride, dilation] = [op.strides[last - 3], op.dilation[last - 3]];
  const positions = [...x.shape.slice(3, last), inferTypes(op, [x, w])[0].shape[last]];
  const places = range(positions.length, 5);
  const along = (axis: number, by = 1): Use => ({ axis, step: by });
  const uses = [
    ...[0, 1, 4, ...places.slice(0, -1)].map((axis) => [along(axis)]),
    [along(places[places.length - 1], stride), along(2, step * dilation), along(3, dilation)],
  ];
  const shape = [...x.shape.slice(0, 2), grains, taps, channels, ...positions];
  const rows = indexed(mapper, input, shape, uses, { axes: [1, 2, 0, ...places, 3, 4] });
  mapper.place(rows);

  // A tap that the grain before has too gets no weight.
  const own = range(grains).map((grain) => {
    const repeated = grain ? taps - step : 0;
    const rest = sliceAlong(mapper, weights, last, grain * step + repeated, taps - repeated);
    return padAlong(mapper, rest, last, repeated, 0, 0);
  });
  const kernel = transpose(mapper, concat(mapper, own, last), [0, 1, last, 2, ...range(last - 3, 3)]);
  const depth = grains * taps * channels;
  return [
    { ...op, strides: op.strides.with(-1, 1), dilation: op.dilation.with(-1, 1) },
    reshape(mapper, rows, [...x.shape.slice(0, 2), depth, ...positions]),
    reshape(mapper, kernel, [...w.shape.slice(0, 2), depth, ...w.shape.slice(3, last), 1]),
  ];
}
