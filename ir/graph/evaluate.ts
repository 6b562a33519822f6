// Computes cheap primitives on the host, for constant folding. It is meant for small tensors such as
// shapes, masks and index tables; products, sorts and control flow are left to the device.
import { HostArray, zerosOf } from "../base/array.js";
import { type DType, isFloat, RANGE } from "../base/dtype.js";
import { floatToHalf } from "../base/half.js";
import { identityOf, type ScalarOp } from "../base/scalar-ops.js";
import { product, range, type Shape, stridesOf, type TensorType } from "../base/shape.js";
import type { Op, OpKind, OpOf } from "./graph.js";

type Scalar = (a: number, b: number, c: number) => number;

const ON_FLOATS: Partial<Record<ScalarOp, Scalar>> = {
  neg: (a) => -a,
  abs: Math.abs,
  sqrt: Math.sqrt,
  rsqrt: (a) => 1 / Math.sqrt(a),
  exp: Math.exp,
  log: Math.log,
  sin: Math.sin,
  cos: Math.cos,
  floor: Math.floor,
  ceil: Math.ceil,
  trunc: Math.trunc,
  round: (a) => (Math.abs(a % 1) === 0.5 ? Math.round(a / 2) * 2 : Math.round(a)),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  pow: (a, b) => (Math.abs(a) === 1 && (a === 1 || Math.abs(b) === Infinity) ? 1 : a ** b),
  min: (a, b) => (b < a || Number.isNaN(a) ? b : a),
  max: (a, b) => (b > a || Number.isNaN(a) ? b : a),
  eq: (a, b) => +(a === b),
  ne: (a, b) => +(a !== b),
  lt: (a, b) => +(a < b),
  le: (a, b) => +(a <= b),
  select: (a, b, c) => (a ? b : c),
};

// A store to an integer array truncates, wraps, and takes what division by zero gives to 0.
const ON_INTEGERS: typeof ON_FLOATS = {
  ...ON_FLOATS,
  mul: Math.imul,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

function scalarOf(fn: ScalarOp, from: DType, to: DType = from): Scalar | undefined {
  if (fn === "not") return from === "bool" ? (a) => 1 - a : (a) => ~a;
  if (fn !== "cast") return (isFloat(from) ? ON_FLOATS : ON_INTEGERS)[fn];
  if (to === "bool") return (a) => +(a !== 0);
  if (isFloat(to) || !isFloat(from)) return (a) => a;
  const [least, greatest] = RANGE[to === "u32" ? to : "i32"];
  return (a) => Math.min(Math.max(a, least), greatest);
}

/** Calls `visit` with Σ index[axis] · strides[axis] + start for each index of `shape`, in row-major order. */
function walk(
  shape: Shape,
  strides: readonly number[],
  start: number,
  visit: (count: number, offset: number) => void,
): void {
  const index = shape.map(() => 0);
  for (let count = 0, offset = start, total = product(shape); count < total; count++) {
    visit(count, offset);
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

/** f16 is widened to f32 around a rule. A rule that returns false leaves the op to the device. */
type Rule<K extends OpKind> = (op: OpOf<K>, args: readonly HostArray[], out: HostArray) => unknown;

function read(out: HostArray, x: HostArray, strides: readonly number[], start = 0): void {
  walk(out.shape, strides, start, (to, from) => {
    out.data[to] = x.data[from];
  });
}

function write(out: HostArray, x: HostArray, strides: readonly number[], start: number): void {
  walk(x.shape, strides, start, (from, to) => {
    out.data[to] = x.data[from];
  });
}

/** Axis i of the result is axis `order[i]` of `x`. Every bit is kept. */
export function transposed(x: HostArray, order: readonly number[]): HostArray {
  const out = zerosOf({ dtype: x.dtype, shape: order.map((axis) => x.shape[axis]) });
  transposeInto(out, x, order);
  return out;
}

function transposeInto(out: HostArray, x: HostArray, order: readonly number[]): void {
  const strides = stridesOf(x.shape);
  read(
    out,
    x,
    order.map((axis) => strides[axis]),
  );
}

const offsetOf = (index: readonly number[], strides: readonly number[]): number =>
  index.reduce((total, i, axis) => total + i * strides[axis], 0);

/** Pairs each looked-up element with its place in the table. Indices out of range are skipped. */
function lookUp(
  batchRank: number,
  [table, indices]: readonly HostArray[],
  visit: (element: number, place: number) => void,
): void {
  const rows = table.shape[batchRank];
  const width = product(table.shape.slice(batchRank + 1));
  const perBatch = product(indices.shape.slice(batchRank));
  for (const [i, row] of indices.data.entries()) {
    if (row < 0 || row >= rows) continue;
    for (let c = 0; c < width; c++) visit(i * width + c, (Math.floor(i / perBatch) * rows + row) * width + c);
  }
}

const RULES: { [K in OpKind]?: Rule<K> } = {
  iota: ({ shape, axis }, _, out) =>
    walk(
      shape,
      range(shape.length).map((each) => +(each === axis)),
      0,
      (to, index) => {
        out.data[to] = index;
      },
    ),
  map({ fn, to }, args, out) {
    const scalar = scalarOf(fn, args[args.length - 1].dtype, to);
    const [a, b = a, c = a] = args.map(({ data }) => data);
    if (scalar) for (let i = 0; i < a.length; i++) out.data[i] = scalar(a[i], b[i], c[i]);
    return scalar !== undefined;
  },
  reduce({ fn, axes }, [x], out) {
    const combine = scalarOf(fn, x.dtype) as Scalar;
    const kept = stridesOf(x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size)));
    out.data.fill(identityOf(fn, x.dtype));
    walk(
      x.shape,
      kept.map((stride, axis) => (axes.includes(axis) ? 0 : stride)),
      0,
      (from, to) => {
        out.data[to] = combine(out.data[to], x.data[from], 0);
      },
    );
  },
  scan({ fn, axis }, [x], { data }) {
    const combine = scalarOf(fn, x.dtype) as Scalar;
    const stride = stridesOf(x.shape)[axis];
    for (const [i, value] of x.data.entries()) {
      data[i] = Math.floor(i / stride) % x.shape[axis] ? combine(data[i - stride], value, 0) : value;
    }
  },
  gather: ({ batchRank }, args, out) =>
    lookUp(batchRank, args, (element, place) => {
      out.data[element] = args[0].data[place];
    }),
  scatter({ batchRank, fn }, args, { data, dtype }) {
    const combine: Scalar = fn === "set" ? (_, update) => update : (scalarOf(fn, dtype) as Scalar);
    data.set(args[0].data);
    lookUp(batchRank, args, (element, place) => {
      data[place] = combine(data[place], args[2].data[element], 0);
    });
  },
  reshape: (_, [x], out) => out.data.set(x.data),
  transpose: ({ order }, [x], out) => transposeInto(out, x, order),
  slice({ start, step }, [x], out) {
    const strides = stridesOf(x.shape);
    read(
      out,
      x,
      strides.map((stride, axis) => stride * step[axis]),
      offsetOf(start, strides),
    );
  },
  broadcast: (_, [x], out) =>
    read(
      out,
      x,
      stridesOf(x.shape).map((stride, axis) => (x.shape[axis] === 1 ? 0 : stride)),
    ),
  reverse({ axes }, [x], out) {
    const strides = stridesOf(x.shape);
    const corner = x.shape.map((size, axis) => (axes.includes(axis) ? size - 1 : 0));
    read(
      out,
      x,
      strides.map((stride, axis) => (axes.includes(axis) ? -stride : stride)),
      offsetOf(corner, strides),
    );
  },
  concat({ axis }, args, out) {
    const strides = stridesOf(out.shape);
    let position = 0;
    for (const x of args) {
      write(out, x, strides, position * strides[axis]);
      position += x.shape[axis];
    }
  },
  pad({ before, between, value }, [x], out) {
    const strides = stridesOf(out.shape);
    out.data.fill(value);
    write(
      out,
      x,
      strides.map((stride, axis) => stride * (between[axis] + 1)),
      offsetOf(before, strides),
    );
  },
};

/** The result, of `type`, of an op with one result. Undefined if the host does not compute that op. */
export function evaluate(op: Op, args: readonly HostArray[], type: TensorType): HostArray | undefined {
  if (op.kind === "constant") return op.value;
  const rule = RULES[op.kind] as Rule<OpKind> | undefined;
  if (!rule) return undefined;
  const half = type.dtype === "f16";
  const out = zerosOf(half ? { dtype: "f32", shape: type.shape } : type);
  const widened = args.map((x) => (x.dtype === "f16" ? new HostArray("f32", x.shape, x.toFloat32()) : x));
  if (rule(op, widened, out) === false) return undefined;
  return half ? new HostArray("f16", type.shape, Uint16Array.from(out.data, floatToHalf)) : out;
}
