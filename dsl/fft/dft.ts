// The discrete Fourier transform along the last axis, in f32, built for the matrix unit.
//
// A short transform is a product with a constant matrix. A long one of n = n₁ · n₂ points is n₂ transforms of
// n₁ points, a twiddle, and n₁ transforms of n₂ points (Cooley and Tukey). A long prime one is a convolution
// of a length that does factor (Bluestein). All is linear, so gradients follow and keep nothing.

import { array } from "../../ir/base/array.js";
import { powerOfTwoFrom, product, type Shape } from "../../ir/base/shape.js";
import * as ops from "../ops/index.js";
import { concat, constant, dot, padAxis, sliceAxis } from "../primitives.js";
import { perTrace, type Value } from "../value.js";

/** Without `im`, it is real. */
export interface Signal {
  readonly re: Value;
  readonly im?: Value;
}

export interface Transform {
  /** The input is cut to this many points, or continued by zeros. */
  readonly points: number;
  /** Of the exponent: -1 for the forward transform. */
  readonly sign: 1 | -1;
  readonly scale: number;
  /** How many of the first results are wanted. */
  readonly keep: number;
  /** Whether only their real parts are. */
  readonly real?: boolean;
  /** Told the number of elements of each constant table before it is made. */
  readonly onTable?: (elements: number) => void;
}

/** Up to here, one product is faster than two with the exchange between them. */
const MOST_DIRECT = 128;
/** Up to here, a prime's matrix beats Bluestein's three transforms of twice the length. */
const MOST_DIRECT_PRIME = 512;

const each = ({ re, im }: Signal, change: (part: Value) => Value): Signal => ({
  re: change(re),
  im: im && change(im),
});

/** Cuts the last axis to `size`, or continues it by zeros. */
const resized = (x: Value, size: number): Value =>
  padAxis(x, x.shape.length - 1, 0, size - x.shape[x.shape.length - 1]);

function times({ re, im }: Signal, by: Required<Signal>): Signal {
  const [real, imaginary] = [ops.mul(re, by.re), ops.mul(re, by.im)];
  if (!im) return { re: real, im: imaginary };
  return { re: ops.sub(real, ops.mul(im, by.im)), im: ops.add(imaginary, ops.mul(im, by.re)) };
}

/** cos(2π · turn / period). A zero must be exact, or a large term would leak into a small sum. */
function cosine(turn: number, period: number): number {
  return Math.round(Math.cos((2 * Math.PI * (turn % period)) / period) * 2 ** 40) / 2 ** 40;
}

const sine = (turn: number, period: number): number => cosine(4 * turn + 3 * period, 4 * period);

function table(shape: Shape, { onTable }: Transform, at: (index: number) => number): Value {
  onTable?.(product(shape));
  return constant(
    array(
      new Float32Array(product(shape)).map((_, i) => at(i)),
      shape,
    ),
  );
}

/** exp(sign · 2πi · turn / period) for each element. */
function roots(
  shape: Shape,
  t: Transform,
  period: number,
  turn: (index: number) => number,
): Required<Signal> {
  return {
    re: table(shape, t, (i) => cosine(turn(i), period)),
    im: table(shape, t, (i) => t.sign * sine(turn(i), period)),
  };
}

/** Equal transforms in one trace share a matrix, and so their memory on the tiles. */
const matrices = perTrace(() => new Map<string, Value>());

function direct({ re, im }: Signal, t: Transform): Signal {
  const { points, sign, scale, keep, real } = t;
  const axis = re.shape.length - 1;
  const given = re.shape[axis];
  const [rows, columns] = [im ? 2 * given : given, real ? keep : 2 * keep];
  const entry = (i: number): number => {
    const [row, column] = [Math.floor(i / columns), i % columns];
    const turn = (row % given) * (column % keep);
    const [fromReal, toReal] = [row < given, column < keep];
    return (
      scale * (fromReal === toReal ? cosine(turn, points) : (fromReal ? sign : -sign) * sine(turn, points))
    );
  };
  const key = [points, sign, scale, keep, given, rows, columns].join();
  const matrix = matrices().get(key) ?? table([rows, columns], t, entry);
  matrices().set(key, matrix);
  const y = dot(concat(im ? [re, im] : [re], axis), matrix, [], [[axis, 0]]);
  return real ? { re: y } : { re: sliceAxis(y, axis, 0, keep), im: sliceAxis(y, axis, keep, keep) };
}

/** Input j₁ · n₂ + j₂ goes to result k₂ · n₁ + k₁. */
function cooleyTukey(x: Signal, t: Transform, n1: number): Signal {
  const n2 = t.points / n1;
  const rows = Math.ceil(x.re.shape[x.re.shape.length - 1] / n2);
  const grid = each(x, (part) => ops.transpose(ops.unflatten(resized(part, rows * n2), -1, [rows, n2])));
  const first = dft(grid, { ...t, points: n1, keep: n1, scale: 1, real: false });
  const twiddles = roots([n2, n1], t, t.points, (i) => Math.floor(i / n1) * (i % n1));
  const turned = each(times(first, twiddles), (part) => ops.transpose(part));
  const second = dft(turned, { ...t, points: n2, keep: Math.ceil(t.keep / n1) });
  return each(second, (part) => resized(ops.flatten(ops.transpose(part), -2), t.keep));
}

/** With jk = (j² + k² - (k - j)²) / 2, the transform is a convolution with a chirp, between two products with it. */
function bluestein(x: Signal, t: Transform): Signal {
  const { points, keep, onTable } = t;
  const given = x.re.shape[x.re.shape.length - 1];
  const length = powerOfTwoFrom(given + keep - 1);
  const square = (j: number): number => Number(BigInt(j) ** 2n % BigInt(2 * points));
  const chirp = (size: number): Required<Signal> => roots([size], t, 2 * points, square);
  const forward: Transform = { points: length, sign: -1, scale: 1, keep: length, onTable };
  const kernel = roots([length], t, 2 * points, (j) => 2 * points - square(j < keep ? j : length - j));
  const spectrum = times(dft(times(x, chirp(given)), forward), dft(kernel, forward) as Required<Signal>);
  const y = times(dft(spectrum, { ...forward, sign: 1, scale: t.scale / length, keep }), chirp(keep));
  return t.real ? { re: y.re } : y;
}

/** The length of the first stage, such that all stages are about equally long. 1 for a prime. */
function firstFactor(points: number): number {
  const stages = Math.ceil(Math.log2(points) / Math.log2(MOST_DIRECT));
  const distance = (factor: number): number => Math.abs(Math.log(factor) - Math.log(points) / stages);
  let best = 1;
  for (let factor = 2; factor * factor <= points; factor++)
    if (points % factor === 0 && (best === 1 || distance(factor) < distance(best))) best = factor;
  return best;
}

export function dft(signal: Signal, t: Transform): Signal {
  const x = each(signal, (part) => ops.slice(part, -1, 0, t.points));
  if (x.re.shape.includes(0)) {
    const zeros = ops.zeros(x.re.shape.with(-1, t.keep));
    return { re: zeros, im: t.real ? undefined : zeros };
  }
  if (t.points <= MOST_DIRECT) return direct(x, t);
  const factor = firstFactor(t.points);
  if (factor > 1) return cooleyTukey(x, t, factor);
  return t.points <= MOST_DIRECT_PRIME ? direct(x, t) : bluestein(x, t);
}

/** The real signal whose spectrum starts with `half`. Each term stands for its mirror image too. */
export function dftToReal(half: Signal, t: Transform): Value {
  const count = Math.min(half.re.shape[half.re.shape.length - 1], Math.floor(t.points / 2) + 1);
  const weighed = (part: Value, ownMirror: number): Value =>
    ops.mul(
      resized(part, count),
      table([count], t, (k) => (k === 0 || 2 * k === t.points ? ownMirror : 2)),
    );
  return dft({ re: weighed(half.re, 1), im: half.im && weighed(half.im, 0) }, { ...t, real: true }).re;
}
