// A matmul or convolution as the planner sees it: a grid of axes, each in one of four roles.
import type { FloatType } from "../../ir/base/dtype.js";
import { ceilDiv, product, type Shape } from "../../ir/base/shape.js";
import type { Split } from "../../ir/graph/graph.js";

/** Both operands have the batch and k axes. Only the left has the m axes, and only the right the n axes. */
export type Role = keyof Split;
export const ROLES: readonly Role[] = ["batch", "m", "k", "n"];

/** The roles of the left operand, the right operand and the result, in the order of their axes. */
export const TENSORS: readonly (readonly Role[])[] = [
  ["batch", "m", "k"],
  ["batch", "k", "n"],
  ["batch", "m", "n"],
];
export type TensorIndex = 0 | 1 | 2;

/** A convolution's kernel along one m axis. */
export interface Taps {
  readonly size: number;
  readonly stride: number;
  readonly dilation: number;
}

export interface Axis {
  readonly size: number;
  readonly taps?: Taps;
}

/** The axes of one role, outermost first. Where the role needs a grain, it goes on axis `grained`. */
export interface Axes {
  readonly axes: readonly Axis[];
  readonly grained: number;
}

export interface OperandFacts {
  /** It is not on the tiles yet, so a plan that needs it only once can keep it where it is used. */
  readonly unplaced: boolean;
  /** The most that any one tile has to send. */
  readonly blockBytes: number;
  /** Part of it is padding that has to be filled in. */
  readonly holes: boolean;
  /** Its innermost axis is not k's, so it passes through a copy in which it is transposed. */
  readonly turned?: boolean;
}

export interface Problem {
  readonly roles: Readonly<Record<Role, Axes>>;
  readonly input: FloatType;
  readonly partials: FloatType;
  readonly operands: readonly [left: OperandFacts, right: OperandFacts];
  readonly tiles: number;
  /** Bytes of temporaries on each tile. */
  readonly budget: number;
  /** The same for a slice of it, beside which the results of the other slices wait. */
  readonly sliceBudget?: number;
  /** What a byte of code on a tile is worth, in cycles. Absent while memory is plentiful. */
  readonly cyclesPerCodeByte?: number;
  /** What follows will read the result with n innermost, so a plan that swaps the operands leaves it to be transposed. */
  readonly wantsColumns?: boolean;
  /** It may not be cut into slices, whatever its temporaries take. */
  readonly indivisible?: boolean;
  readonly split?: Split;
  /** The split was asked of another product, as a gradient's was of its forward product. The nearest that this one can have will do. */
  readonly inherited?: boolean;
  /** By tensor: the extents of the blocks that trained weights lie in, or that their gradient is bound for. */
  readonly blocks?: readonly (Shape | undefined)[];
  /** The operand that is a weight under training, and has no place yet. */
  readonly trained?: 0 | 1;
}

export function sizeOf({ roles }: Pick<Problem, "roles">, ...which: Role[]): number {
  return product(which.flatMap((role) => roles[role].axes.map(({ size }) => size)));
}

/** Where a block of a strided input is split by phase, how many phases it holds, and how long each is. */
export function windowRoom({ taps }: Axis, extent: number): { phases: number; width: number; reach: number } {
  if (!taps) return { phases: 1, width: extent, reach: extent };
  const span = (taps.size - 1) * taps.dilation + 1;
  const reach = (extent - 1) * taps.stride + span;
  return { phases: Math.min(taps.stride, span), width: ceilDiv(reach, taps.stride), reach };
}

/** The rows that the matrix unit streams for a block: from its first position to its last, borders included. */
export function streamedRows(axes: readonly Axis[], extents: Shape): number {
  let rows = 1;
  let pitch = 1;
  for (let i = axes.length - 1; i >= 0; i--) {
    rows += (extents[i] - 1) * pitch;
    pitch *= windowRoom(axes[i], extents[i]).width;
  }
  return rows;
}
