// How the axes of a nest's space index an operand.
import type { Shape } from "../../ir/base/shape.js";

/** The index along an axis of an operand is the sum, over its uses, of `step` times the index along the space's `axis`. */
export interface Use {
  readonly axis: number;
  readonly step: number;
}

/** How many indices of an operand's axis the block of a space reaches. */
export function reachOf(uses: readonly Use[], extents: Shape): number {
  let reach = 1;
  for (let i = 0; i < uses.length; i++) reach += (extents[uses[i].axis] - 1) * uses[i].step;
  return reach;
}

/** Each index is read by one index of the space, or the axis is not read along. */
export function isPlain(uses: readonly Use[]): boolean {
  return uses.length === 0 || (uses.length === 1 && uses[0].step === 1);
}
