// The blocks of several variables laid end to end over the tiles, so that one transfer carries them all. They follow
// in the order of their tiles, so the many small blocks of a bias do not all meet on one tile, each with its code.
import { bytesOf } from "../../../ir/base/dtype.js";
import { ceilDiv, range, roundUp } from "../../../ir/base/shape.js";
import type { Boxes, BoxShape, VariableId } from "../../../ir/program/program.js";
import { VECTOR_BYTES } from "../../../ir/vertex/kinds/bound.js";
import { LEAST_BLOCK_BYTES } from "../../layout/cuts.js";
import { geometryOf } from "../../layout/layout.js";
import { rowMajor } from "../../layout/order.js";
import type { Mapper } from "../mapper.js";

/** Padding travels too: replicas have the same layouts, so it only ever meets padding. */
export class FusedBuffer {
  /** For each member, where each of its blocks starts in the buffer, and the length of a row in them, which is whole words. */
  private readonly members: { readonly starts: number[]; readonly length: number }[];
  private readonly total: number;
  /** The length of a row in the buffer's blocks. */
  private readonly width: number;

  /** Each block of `variables` is `rows` rows, and row j of them all makes the buffer's row j, in `shares` equal shares. */
  constructor(
    private readonly mapper: Mapper,
    private readonly variables: readonly VariableId[],
    private readonly rows: number,
    shares: number,
  ) {
    this.members = variables.map((id) => ({ starts: [], length: mapper.variables[id].blockSize / rows }));
    const byTile: (readonly [member: number, block: number])[][] = [];
    for (const [member, id] of variables.entries())
      for (const [block, tile] of mapper.variables[id].tiles.entries()) {
        byTile[tile] ??= [];
        byTile[tile].push([member, block]);
      }
    this.total = 0;
    for (const [member, block] of byTile.flat()) {
      this.members[member].starts[block] = this.total;
      this.total += this.members[member].length;
    }
    const bytes = bytesOf(mapper.variables[variables[0]].dtype);
    const least = Math.min(this.total, LEAST_BLOCK_BYTES / bytes);
    const even = ceilDiv(this.total, mapper.site.tileCount);
    this.width = roundUp(Math.max(even, least), (shares * VECTOR_BYTES) / bytes);
  }

  pack(): VariableId {
    const { mapper, total, width, rows } = this;
    const blocks = ceilDiv(total, width);
    const fused = mapper.variable(mapper.variables[this.variables[0]].dtype, {
      ...geometryOf([blocks * rows * width], [rows * width], rowMajor(1)),
      partStrides: [1],
      tiles: mapper.tiles(blocks),
    });
    if (total % width) mapper.fill(fused, 0);
    for (const [i, boxes] of this.boxes(rows, "in").entries())
      mapper.append({ kind: "exchange", from: this.variables[i], to: fused, boxes });
    return fused;
  }

  /** New members from a fused buffer of this cut, which may have another number of rows. */
  unpack(fused: VariableId): VariableId[] {
    const { mapper } = this;
    const { dtype, blockSize } = mapper.variables[fused];
    const rows = blockSize / this.width;
    const results = this.variables.map((id, i) => mapper.twin(id, dtype, rows * this.members[i].length));
    for (const [i, boxes] of this.boxes(rows, "out").entries())
      mapper.append({ kind: "exchange", from: fused, to: results[i], boxes });
    return results;
  }

  private boxes(rows: number, direction: "in" | "out"): Boxes[] {
    const { width } = this;
    const ends = <T>(member: T, fused: T): [T, T] => (direction === "in" ? [member, fused] : [fused, member]);
    return this.members.map(({ starts, length }) => {
      const runs = new Map<number, number>();
      const [shape, ownPart, ownOffset, part, offset]: number[][] = [[], [], [], [], []];
      // Boxes are listed in the order of the blocks that they write.
      const blocks = range(starts.length).sort((a, b) =>
        direction === "in" ? starts[a] - starts[b] : a - b,
      );
      for (const block of blocks)
        for (let at = 0, run = 0; at < length; at += run) {
          const start = starts[block] + at;
          run = Math.min(length - at, width - (start % width));
          if (!runs.has(run)) runs.set(run, runs.size);
          shape.push(runs.get(run) as number);
          ownPart.push(block);
          ownOffset.push(at);
          part.push(Math.floor(start / width));
          offset.push(start % width);
        }
      const [from, to] = ends(length, width);
      const loops = rows > 1 ? [{ count: rows, from, to }] : [];
      const [fromPart, toPart] = ends(Int32Array.from(ownPart), Int32Array.from(part));
      const [fromOffset, toOffset] = ends(Int32Array.from(ownOffset), Int32Array.from(offset));
      const shapes = [...runs.keys()].map((run): BoxShape => ({ loops, run }));
      return { shapes, shape: Int32Array.from(shape), fromPart, fromOffset, toPart, toOffset };
    });
  }
}
