// The triangles and diagonals of matrices.

import { range, showType } from "../../ir/base/shape.js";
import { filled, iota, sliceAxis, withOrder } from "../primitives.js";
import { refuse } from "../scope.js";
import type { Value } from "../value.js";
import { ge, le, sub, where } from "./arithmetic.js";
import { axesOf, checkInteger, tensorOp } from "./operands.js";
import { flatten } from "./views.js";

function triangle(name: string, keeps: typeof le): (x: Value, diagonal?: number) => Value {
  return tensorOp(name, (x, diagonal: number = 0) => {
    if (x.shape.length < 2) throw refuse(`it needs a matrix, but got ${showType(x)}`);
    const plane = x.shape.slice(-2);
    return where(
      keeps(sub(iota(plane, 1), iota(plane, 0)), checkInteger("the diagonal", diagonal)),
      x,
      false,
    );
  });
}

export const tril = triangle("tril", le);
export const triu = triangle("triu", ge);

/** The diagonal of two axes becomes the last axis. */
export const diagonal = tensorOp(
  "diagonal",
  (x, offset: number = 0, first: number = 0, second: number = 1) => {
    const pair = axesOf([first, second], x.shape.length);
    const lead = range(x.shape.length).filter((axis) => !pair.includes(axis));
    const [rows, columns] = pair.map((axis) => x.shape[axis]);
    const count = Math.min(
      rows + Math.min(0, checkInteger("the offset", offset)),
      columns - Math.max(0, offset),
    );
    if (count <= 0) return filled([...lead.map((axis) => x.shape[axis]), 0], 0, x.dtype);
    const flat = flatten(withOrder(x, [...lead, ...pair]), -2);
    return sliceAxis(flat, lead.length, offset < 0 ? -offset * columns : offset, count, columns + 1);
  },
);
