// A product is a matmul or a convolution.
import { product } from "../base/shape.js";
import type { Body, Node } from "./graph.js";

export function isProduct({ op }: Pick<Node, "op">): boolean {
  return op.kind === "dot" || op.kind === "conv";
}

/** The multiply-adds of a product. */
export function macsOf({ op, inputs, outputs }: Node, { types }: Body): number {
  const [left, right] = inputs.map((id) => types[id].shape);
  const depth = op.kind === "dot" ? op.contract.map(([axis]) => left[axis]) : right.slice(2);
  return product([...types[outputs[0]].shape, ...depth]);
}
