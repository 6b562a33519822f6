import { bytesOf, type DType } from "./dtype.js";

export type Shape = readonly number[];

export interface TensorType<D extends DType = DType, S extends Shape = Shape> {
  readonly dtype: D;
  readonly shape: S;
}

// The compiler calls these millions of times, mostly before V8 has optimised anything, so they are plain loops.

export function product(values: readonly number[]): number {
  let result = 1;
  for (let i = 0; i < values.length; i++) result *= values[i];
  return result;
}

export function sum(values: readonly number[]): number {
  let result = 0;
  for (let i = 0; i < values.length; i++) result += values[i];
  return result;
}

export function range(count: number, start = 0): number[] {
  const numbers: number[] = [];
  for (let i = 0; i + 1 <= count; i++) numbers.push(start + i);
  return numbers;
}

export function ceilDiv(a: number, b: number): number {
  return Math.ceil(a / b);
}

export function roundUp(a: number, multiple: number): number {
  return ceilDiv(a, multiple) * multiple;
}

/** The least power of two that is at least `value`. */
export function powerOfTwoFrom(value: number): number {
  return 2 ** Math.ceil(Math.log2(value));
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((size, i) => size === b[i]);
}

export function sameType(a: TensorType, b: TensorType): boolean {
  return a.dtype === b.dtype && sameShape(a.shape, b.shape);
}

/** Row-major strides, in elements. */
export function stridesOf(shape: Shape): number[] {
  return shape.map((_, axis) => product(shape.slice(axis + 1)));
}

export function sizeBytes(type: TensorType): number {
  return product(type.shape) * bytesOf(type.dtype);
}

export function showShape(shape: Shape): string {
  return `[${shape.join(", ")}]`;
}

export function showType(type: TensorType): string {
  return `${type.dtype}${showShape(type.shape)}`;
}

export function inverse(permutation: readonly number[]): number[] {
  return permutation.map((_, axis) => permutation.indexOf(axis));
}

export function divisors(size: number): number[] {
  const low = range(Math.floor(Math.sqrt(size)), 1).filter((d) => size % d === 0);
  return [...low, ...low.map((d) => size / d)];
}

/** The shape of `count` micro batches that follow one another along axis 0. Several scalars make a vector. */
export function batchedShape(shape: Shape, count: number): Shape {
  return count === 1 ? shape : [count * (shape[0] ?? 1), ...shape.slice(1)];
}

export function sameTypes(a: readonly TensorType[], b: readonly TensorType[]): boolean {
  return a.length === b.length && a.every((type, i) => sameType(type, b[i]));
}

/** The type alone, without the data or whatever else the object has. */
export function plainType({ dtype, shape }: TensorType): TensorType {
  return { dtype, shape };
}
