// Writes a vertex type together with the operands and field values of one use of it.

import type { DType } from "../../base/dtype.js";
import { bytesOf } from "../../base/dtype.js";
import { apply, constant, VertexBuilder } from "../build.js";
import type { Edge, Expr, VertexType } from "../ir.js";

/** One value for all vertices, or one for each. */
export type PerVertex = number | Int32Array;

export function mostOf(value: PerVertex): number {
  return typeof value === "number" ? value : value.reduce((a, b) => Math.max(a, b));
}

/** The block of a variable that each vertex works on. */
export interface Block {
  readonly variable: number;
  readonly dtype: DType;
  readonly blocks: Int32Array;
}

/** `offset` plus each loop's counter times its stride. */
export interface Affine {
  readonly offset: PerVertex;
  readonly strides: readonly number[];
}

export interface Access extends Block, Affine {}

export interface BoundVertex {
  readonly type: VertexType;
  readonly operands: readonly Block[];
  readonly fields: readonly (number | Int32Array | Float32Array)[];
  /** "in" edges that an "out" edge of the same shape may overwrite: each element is read before it is written. */
  readonly overwritable: readonly number[];
}

/** The widest vector on the chip. Workers share out whole ones, which also keeps them in different words. */
export const VECTOR_BYTES = 8;

/** The elements of a type in one such vector. */
export function lanesOf(dtype: DType): number {
  return VECTOR_BYTES / bytesOf(dtype);
}

export class Binder extends VertexBuilder {
  private readonly operands: Block[] = [];
  private readonly values: PerVertex[] = [];

  operand(name: string, block: Block, access: Edge["access"]): number {
    this.operands.push(block);
    return this.edge(name, block.dtype, access);
  }

  value(name: string, value: PerVertex, type: "i32" | "f32" = "i32"): Expr {
    this.values.push(value);
    return this.field(name, type);
  }

  bind(name: string, grain: number, overwritable: readonly number[] = []): BoundVertex {
    return { type: this.finish(name, grain), operands: this.operands, fields: this.values, overwritable };
  }
}

/** Brings a value computed in 32 bits back into the range of an 8-bit type. */
export function wrapTo(dtype: DType, value: Expr): Expr {
  if (dtype === "u8") return apply("and", value, constant("i32", 255));
  if (dtype !== "i8") return value;
  return apply("shr", apply("shl", value, constant("i32", 24)), constant("i32", 24));
}
