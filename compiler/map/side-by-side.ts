// Shares the tiles out among products that are to run at once.

import { badInput } from "../../ir/base/errors.js";
import { grouped } from "../../ir/base/grouped.js";
import { sum } from "../../ir/base/shape.js";
import type { Body, Node } from "../../ir/graph/graph.js";
import { isProduct, macsOf } from "../../ir/graph/products.js";

export interface TileShare {
  readonly first: number;
  readonly count: number;
  /** No later product runs beside this one. */
  readonly last: boolean;
}

/** Each gets pairs of tiles in proportion to its work. */
export function sideBySideTiles(body: Body, tileCount: number): Map<Node, TileShare> {
  const marked = body.nodes.filter(
    (node) => node.hints.sideBySide !== undefined && isProduct(node) && !node.origin.pass,
  );
  const sets = grouped(marked, ({ hints }) => hints.sideBySide);
  const shares = new Map<Node, TileShare>();
  for (const nodes of sets.values()) {
    requireIndependent(body, nodes);
    // With too few tiles to go round, they take turns.
    if (nodes.length > tileCount) continue;
    const unit = tileCount >= 2 * nodes.length ? 2 : 1;
    const spare = Math.floor(tileCount / unit) - nodes.length;
    const work = nodes.map((node) => macsOf(node, body) + 1);
    let first = 0;
    for (const [i, node] of nodes.entries()) {
      const count = unit * (1 + Math.floor((spare * work[i]) / sum(work)));
      shares.set(node, { first, count, last: i === nodes.length - 1 });
      first += count;
    }
  }
  return shares;
}

function requireIndependent(body: Body, products: readonly Node[]): void {
  const sources = new Map<number, Node>();
  for (const node of body.nodes) {
    const earlier = node.inputs.map((id) => sources.get(id)).find(Boolean);
    if (earlier && products.includes(node))
      throw badInput(
        `sideBySide: ${node.origin.label} needs the result of ${earlier.origin.label}, so they cannot run at once. Move one of them out`,
      );
    const source = products.includes(node) ? node : earlier;
    if (source) for (const id of node.outputs) sources.set(id, source);
  }
}
