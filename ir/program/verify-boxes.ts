// The verifier's checks on strided boxes.
import { invariant } from "../base/errors.js";
import type { Boxes, BoxShape } from "./program.js";
import { reachOfBox } from "./walk.js";

/** The parts on one side of some boxes. */
export interface Extent {
  readonly parts: number;
  readonly blockSize: number;
}

type Side = "from" | "to";

/** Every box lies inside its blocks, and moves whole, aligned units of `unit` elements. */
export function checkBoxes(boxes: Boxes, extents: Record<Side, Extent>, unit: number, where: string): void {
  const count = boxes.shape.length;
  const columns = [boxes.fromPart, boxes.fromOffset, boxes.toPart, boxes.toOffset];
  invariant(
    columns.every(({ length }) => length === count),
    `${where}: the columns of its boxes differ in length`,
  );
  invariant(
    boxes.shape.every((shape) => shape in boxes.shapes),
    `${where}: a box has no shape`,
  );
  invariant(
    boxes.toPart.every((part, box) => !box || boxes.toPart[box - 1] <= part),
    `${where}: boxes are not in order of toPart`,
  );
  for (const { loops, run } of boxes.shapes) {
    invariant(run >= 1 && loops.every((loop) => loop.count >= 1), `${where}: a box is empty`);
    const strides = loops.flatMap((loop) => (loop.count > 1 ? [loop.from, loop.to] : []));
    invariant(
      [run, ...strides].every((size) => size % unit === 0),
      `${where}: a run is not whole, aligned 32-bit words`,
    );
  }
  for (const side of ["from", "to"] as const) {
    const { parts, blockSize } = extents[side];
    const reach = boxes.shapes.map((shape) => reachOfBox(shape, side));
    const [partOf, offsetOf] = [boxes[`${side}Part`], boxes[`${side}Offset`]];
    const outside = boxes.shape.findIndex((shape, box) => {
      const [part, offset] = [partOf[box], offsetOf[box]];
      return (
        part < 0 || part >= parts || offset + reach[shape].low < 0 || offset + reach[shape].high > blockSize
      );
    });
    invariant(outside < 0, `${where}: box ${outside} reaches outside the block that it copies ${side}`);
    invariant(
      offsetOf.every((offset) => offset % unit === 0),
      `${where}: a run is not whole, aligned 32-bit words`,
    );
  }
}

/** Which elements of a variable, or of a port's slice, some boxes touch. */
export class Coverage {
  private readonly marks: Uint8Array;

  constructor(private readonly extent: Extent) {
    this.marks = new Uint8Array(extent.parts * extent.blockSize);
  }

  /** Marks the boxes' elements, and says whether any was marked before. */
  add(boxes: Boxes, side: Side): boolean {
    return this.meet(boxes, side, 1);
  }

  overlaps(boxes: Boxes, side: Side): boolean {
    return this.meet(boxes, side, 0);
  }

  isComplete(): boolean {
    return !this.marks.includes(0);
  }

  private meet(boxes: Boxes, side: Side, mark: 0 | 1): boolean {
    const { marks } = this;
    let met = 0;
    const visit = (shape: BoxShape, depth: number, start: number): void => {
      const loop = shape.loops.at(depth);
      if (loop) {
        for (let i = 0; i < loop.count; i++) visit(shape, depth + 1, start + i * loop[side]);
        return;
      }
      for (let i = start; i < start + shape.run; i++) {
        met |= marks[i];
        marks[i] |= mark;
      }
    };
    const [partOf, offsetOf] = [boxes[`${side}Part`], boxes[`${side}Offset`]];
    boxes.shape.forEach((shape, box) => {
      visit(boxes.shapes[shape], 0, partOf[box] * this.extent.blockSize + offsetOf[box]);
    });
    return met !== 0;
  }
}
