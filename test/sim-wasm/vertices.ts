// Vertices whose operands carry their own contents, for any backend to run.
import { isFloat, RANGE } from "../../ir/base/dtype.js";
import { isComparison, SCALAR_OPS } from "../../ir/base/scalar-ops.js";
import { range } from "../../ir/base/shape.js";
import { nestVertex } from "../../ir/vertex/kinds/nest.js";
import { roundTo, toHost } from "../support/reference/values.js";
import { randomFrom } from "./support.js";

export const random = randomFrom(1);
export const host = (dtype, values) =>
  toHost({
    dtype,
    shape: [values.length],
    values: Float64Array.from(values, (x) =>
      Math.abs(x) === Infinity && isFloat(dtype) ? x : roundTo(dtype, x),
    ),
  });
/** An operand that carries its own contents. */
export const block = (dtype, values) => ({ dtype, array: host(dtype, values) });
export const blank = (dtype, size) => block(dtype, new Array(size).fill(0));
export const numbers = (size, scale = 4) =>
  range(size).map(() => Math.round((random.next() * 2 - 1) * scale * 8) / 8);

export const ULPS = { f32: { relative: 6e-7, absolute: 2e-38 }, f16: { relative: 1e-3, absolute: 6e-8 } };

function samples(dtype) {
  if (dtype === "bool") return [0, 1, 1];
  if (!isFloat(dtype)) return [0, 1, 2, 7, 31, 33, 100, -1, -7, ...RANGE[dtype]];
  const sizes = [0, 1e-7, 0.003, 0.5, 0.9, 1, 1.5, 2, 2.5, 3, 7.3, 30, 80, 100, 6e4, 3e9, Infinity];
  return [Number.NaN, ...sizes, ...sizes.map((size) => -size)];
}

/** `fn` of every pair of samples. */
export function mapOf(fn, dtypes, to, values = samples(dtypes.at(-1))) {
  const size = dtypes.length === 1 ? values.length : values.length ** 2;
  const columns = [
    (i) => values[i % values.length],
    (i) => values[Math.floor(i / values.length)],
    (i) => i % 2,
  ];
  const sources = new Map(
    dtypes.map((dtype, i) => [
      i,
      { offset: 0, strides: [1], block: block(dtype, range(size).map(columns[dtypes.length - 1 - i])) },
    ]),
  );
  const term = {
    kind: "map",
    fn,
    dtype: to,
    args: dtypes.map((dtype, leaf) => ({ kind: "leaf", dtype, leaf })),
  };
  return nestVertex({
    loops: [{ count: size, reduced: false }],
    sources,
    outputs: [{ term, block: blank(to, size) }],
  });
}

export function operationOf(fn, dtype) {
  const dtypes = fn === "select" ? ["bool", dtype, dtype] : new Array(SCALAR_OPS[fn].arity).fill(dtype);
  return mapOf(fn, dtypes, isComparison(fn) ? "bool" : dtype);
}

/** `inner` is one more loop, inside the others. */
export function randomReduction(inner = []) {
  const dtype = random.pick(["f32", "f32", "f16", "i32", "u8"]);
  const loops = range(1 + random.below(3))
    .map(() => ({
      count: random.pick([1, 2, 3, 4, 7, 16, 21]),
      reduced: random.next() < 0.4,
    }))
    .concat(inner);
  const source = () => {
    const strides = loops.map(() => random.pick([0, 1, 1, 5, 21]));
    const offset = random.pick([0, 3]);
    const size = loops.reduce((end, { count }, i) => end + (count - 1) * strides[i], offset + 1);
    return { offset, strides, block: block(dtype, numbers(size, 2)) };
  };
  const args = [0, 1].map((leaf) => ({ kind: "leaf", dtype, leaf }));
  const term = {
    kind: "reduce",
    fn: random.pick(["add", "max", "min"]),
    dtype,
    args: [{ kind: "map", fn: "mul", dtype, args }],
  };
  const size = loops.reduce((total, { count, reduced }) => total * (reduced ? 1 : count), 1);
  const sources = new Map([0, 1].map((leaf) => [leaf, source()]));
  return nestVertex({ loops, sources, outputs: [{ term, block: blank(dtype, size) }] });
}
