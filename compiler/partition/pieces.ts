// Updates a large weight piece by piece when its optimiser state is off the chip. Each piece of that state is
// a variable of its own, so the tiles hold one piece of each moment at a time.
import { ceilDiv, product, range, roundUp, type Shape } from "../../ir/base/shape.js";
import { type Body, type Graph, isOp, type Node, type StatePart } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { type Division, followingElementwise, partwise } from "./partwise.js";
import { Roles } from "./roles.js";
import { hasOwnPort } from "./slots.js";

/** Of a piece, on each tile: 16 KiB of an f32 moment. Every piece has code of its own, so smaller ones would save little. */
const PIECE_ELEMENTS = 4096;
/** Pieces end on a multiple of this where they can, so that they split no grain of the weight. */
const GRAIN = 16;

/** Along the first axis that is long enough, or else the longest. */
function piecesOf(whole: Shape, tiles: number): { axis: number; start: number[]; shape: Shape }[] {
  const wanted = ceilDiv(product(whole), PIECE_ELEMENTS * tiles);
  const axis = whole.findIndex((size) => size >= Math.min(wanted, Math.max(...whole)));
  const even = ceilDiv(whole[axis], wanted);
  const length = even > 4 * GRAIN ? roundUp(even, GRAIN) : even;
  return range(ceilDiv(whole[axis], length)).map((i) => ({
    axis,
    start: whole.map((_, other) => (other === axis ? i * length : 0)),
    shape: whole.with(axis, Math.min(length, whole[axis] - i * length)),
  }));
}

/** `parts` says, by key, what each state is so far: whole, or a shard. */
function inTurn(parts: ReadonlyMap<string, StatePart>, tiles: number): Division {
  return {
    shapesOf: (whole) => piecesOf(whole, tiles).map(({ shape }) => shape),
    stateOf: (key, whole, piece) => ({
      kind: "state",
      key: `${key} (%piece ${piece})`,
      part: { ...(parts.get(key) as StatePart), start: piecesOf(whole, tiles)[piece].start },
    }),
    cut(writer, whole, piece) {
      const { start, shape } = piecesOf(writer.into.types[whole].shape, tiles)[piece];
      const own = writer.slice(whole, start, shape);
      // Left where it lies, the piece of a weight or a gradient would have the update run on a few of the tiles.
      const { op } = writer.into.producer(whole) as Node;
      const isStored = ["state", "accumulate", "collective", "machine"].includes(op.kind);
      return isStored ? writer.add({ kind: "machine", action: "spread" }, own) : own;
    },
    join: (writer, pieces, whole) =>
      writer.add({ kind: "concat", axis: piecesOf(whole, tiles)[0].axis }, ...pieces),
    total: (writer, sums) => sums.reduce((a, b) => writer.map("add", a, b)),
  };
}

export function updatedInPieces(body: Body, graph: Graph, options: ResolvedOptions): Body {
  const roles = new Roles(body);
  const tiles = options.tiles - options.ioTiles;
  const declared = new Map(graph.states.map((state) => [state.key, state]));
  const parts = new Map<string, StatePart>();
  for (const { op, outputs } of body.nodes) {
    const state = op.kind === "state" && declared.get(op.key);
    if (op.kind !== "state" || !state || state.role !== "optimizer" || !roles.assignments.has(op.key))
      continue;
    const part = op.part ?? { of: op.key };
    const isLarge = product(body.types[outputs[0]].shape) > PIECE_ELEMENTS * tiles;
    if (isLarge && hasOwnPort(state, part, options)) parts.set(op.key, part);
  }
  if (parts.size === 0) return body;
  const divided = followingElementwise(body, roles, (node) => isOp(node, "state") && parts.has(node.op.key));
  return partwise(body, roles, divided, new Set(parts.keys()), inTurn(parts, tiles));
}
