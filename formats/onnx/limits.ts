// How far a model may go. Each limit is well above what real models need.

import { badInput } from "../../ir/base/errors.js";
import { product, showType, type TensorType } from "../../ir/base/shape.js";

export const OPSETS = { oldest: 7, newest: 29 };

export const LIMITS = {
  /** Protobuf's own. Larger models keep their weights as external data. */
  fileBytes: 2 ** 31 - 1,
  /** With functions expanded and loops unrolled. A 70-billion-parameter language model has about 20,000. */
  nodes: 100_000,
  /** Of subgraphs and function calls. */
  nesting: 24,
  /** Nodes, attributes, tensors and the like. */
  messages: 2_000_000,
  /** Names and numbers in those, weights aside. */
  fields: 5_000_000,
  /** Of one tensor, so that an i32 can index it. */
  elements: 2 ** 31 - 1,
  /** Of one tensor that is worked out while importing, and of all of them. */
  folded: 2 ** 22,
  foldedInAll: 2 ** 24,
  /** The elements of the tables that ops such as Resize and DFT are given, in all. */
  tables: 2 ** 26,
  /** The tensors in a sequence, and the steps of an op that is written out step by step. */
  pieces: 4096,
};

export function checkLimit(what: string, count: number, limit: number): number {
  if (count <= limit) return count;
  throw badInput(`${what} would be ${count}, but the limit is ${limit}`);
}

export function checkSize(what: string, type: TensorType): void {
  // An empty tensor's other axes count too: an op can fill the empty one.
  if (!(product(type.shape.map((size) => size || 1)) <= LIMITS.elements))
    throw badInput(`${what} would be ${showType(type)}, but the limit is ${LIMITS.elements} elements`);
}
