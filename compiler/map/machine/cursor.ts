// The row of a stack that each tile is at.
import { perWord } from "../../../ir/base/dtype.js";
import { roundUp } from "../../../ir/base/shape.js";
import type { VariableId } from "../../../ir/program/program.js";
import { moveCursorVertex, putRowVertex, type Rows, takeRowVertex } from "../../../ir/vertex/kinds/rows.js";
import type { Mapper } from "../mapper.js";

/** Counts rows for the stacks that lie on the same tiles as `beside`. */
export class Cursor {
  readonly variable: VariableId;
  private readonly tiles: Int32Array;

  constructor(
    private readonly mapper: Mapper,
    beside: VariableId,
    private readonly count: number,
  ) {
    this.variable = mapper.twin(beside, "i32", 1);
    this.tiles = mapper.variables[beside].tiles;
  }

  /** To the next row, or from the last to the first. */
  advance(): void {
    const { mapper, count } = this;
    mapper.compute(this.tiles, moveCursorVertex(mapper.blocks(this.variable), 1 % count, count));
  }

  take(stack: VariableId, into: VariableId, addend?: VariableId): void {
    const { mapper } = this;
    const other = addend === undefined ? undefined : mapper.blocks(addend);
    mapper.compute(this.tiles, takeRowVertex(this.rows(stack, into), mapper.blocks(into), other));
  }

  put(stack: VariableId, from: VariableId): void {
    this.mapper.compute(this.tiles, putRowVertex(this.rows(stack, from), this.mapper.blocks(from)));
  }

  private rows(stack: VariableId, row: VariableId): Rows {
    const { mapper } = this;
    const length = mapper.variables[row].blockSize;
    return {
      stack: mapper.blocks(stack),
      cursor: mapper.blocks(this.variable),
      length,
      pitch: rowPitchOf(mapper, row),
    };
  }
}

/** The room that a block of `row` takes in a stack. */
export function rowPitchOf(mapper: Mapper, row: VariableId): number {
  const { blockSize, dtype } = mapper.variables[row];
  return roundUp(blockSize, perWord(dtype));
}
