// Weights as small integers with a scale for each group of them: weight = (code - zero) × scale.
// Their expansion is elementwise work, which the tiles do on each block of a product as it is needed.
// The pass for `weightStorage` and the ONNX importer both build it from here.
import { array } from "../base/array.js";
import type { DType } from "../base/dtype.js";
import type { ScalarOp } from "../base/scalar-ops.js";
import type { Shape, TensorType } from "../base/shape.js";
import type { AddNode } from "./add-node.js";

/** `V` is however the caller refers to values. */
export interface Quantised<V> {
  readonly bits: 4 | 8;
  /** Integers [...lead, groups, codes in a group]. With 4 bits, u8 with half as many, as `packNibbles` makes them. */
  readonly codes: V;
  /** Floats [...lead, groups]. An axis of size 1 is broadcast. */
  readonly scales: V;
  /** The code that means zero: one number, or a tensor shaped like the scales. */
  readonly zero: V | number;
}

/** 4-bit codes are unsigned. A signed one is stored with this added. */
export const NIBBLE_ZERO = 8;

/**
 * Packs codes from 0 to 15, in groups of an even `size`. The low halves of a group's bytes hold its first
 * half, and the high halves its second, so that unpacking reads consecutive bytes with one shift.
 */
export function packNibbles(codes: ArrayLike<number>, size: number): Uint8Array {
  const packed = new Uint8Array(codes.length / 2);
  const half = size / 2;
  for (let start = 0, next = 0; start < codes.length; start += size)
    for (let i = start; i < start + half; i++) packed[next++] = codes[i] | (codes[i + half] << 4);
  return packed;
}

/** The weights as floats [...lead, groups × codes in a group]. */
export function expand<V>(
  add: AddNode<V>,
  typeOf: (value: V) => TensorType,
  weights: Quantised<V>,
  dtype: DType,
): V {
  const { bits, codes, scales, zero } = weights;
  const stored = typeOf(codes).shape;
  const shape = bits === 4 ? stored.toSpliced(-1, 0, 2) : stored;
  const map = (fn: ScalarOp, ...operands: V[]): V => add({ kind: "map", fn }, operands);
  const cast = (x: V, to: DType): V =>
    typeOf(x).dtype === to ? x : add({ kind: "map", fn: "cast", to }, [x]);
  const stretch = (x: V, from: Shape): V =>
    add({ kind: "broadcast", shape }, [add({ kind: "reshape", shape: from }, [x])]);
  const perGroup = (x: V): V =>
    stretch(
      x,
      shape.map((_, axis) => typeOf(x).shape[axis] ?? 1),
    );
  const number = (value: number, dtype: DType): V =>
    perGroup(add({ kind: "constant", value: array([value], [], dtype) }, []));

  let steps = codes;
  if (bits === 4) {
    const shift = map("mul", add({ kind: "iota", shape, axis: shape.length - 2 }, []), number(4, "i32"));
    steps = map(
      "and",
      map("shr", cast(stretch(codes, stored.toSpliced(-1, 0, 1)), "i32"), shift),
      number(15, "i32"),
    );
  }
  steps = cast(steps, "f32");
  if (zero !== 0)
    steps = map(
      "sub",
      steps,
      typeof zero === "number" ? number(zero, "f32") : cast(perGroup(zero as V), "f32"),
    );
  const values = cast(map("mul", steps, cast(perGroup(scales), "f32")), dtype);
  const [groups, bytes] = stored.slice(-2);
  return add({ kind: "reshape", shape: [...stored.slice(0, -2), (groups * bytes * 8) / bits] }, [values]);
}

/** Rows of a table's axis 0, still quantised. `gather` looks them up in one of its tensors. */
export function rowsOf<V>(table: Quantised<V>, gather: (tensor: V) => V): Quantised<V> {
  const { bits, codes, scales, zero } = table;
  return {
    bits,
    codes: gather(codes),
    scales: gather(scales),
    zero: typeof zero === "number" ? zero : gather(zero),
  };
}
