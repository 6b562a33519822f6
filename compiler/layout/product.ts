// A matmul or convolution as the planner sees it: a grid of axes, each in one of four roles.
import type { FloatType } from "../../ir/base/dtype.js";
import { ceilDiv, product, range, type Shape } from "../../ir/base/shape.js";
import type { Split } from "../../ir/graph/graph.js";
import { WORKERS } from "../../ir/program/target.js";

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
  /** Along an axis with taps: the input has at least this many zeros of padding at each end. */
  readonly border?: number;
}

/** The axes of one role, outermost first. Where the role needs a grain, it goes on axis `grained`. */
export interface Axes {
  readonly axes: readonly Axis[];
  readonly grained: number;
  /** Of a convolution's m axes, images first: a block may take the compact form of `streamOf`, which moves in shorter runs. */
  readonly mayBeCompact?: boolean;
}

export interface OperandFacts {
  /** It is not on the tiles yet, so a plan that needs it only once can keep it where it is used. */
  readonly unplaced: boolean;
  /** The most that any one tile has to send. */
  readonly blockBytes: number;
  /** It is fixed at load, and a tile may keep its block of it for good if that takes no more bytes than this. */
  readonly mostKeptBytes?: number;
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

/** One axis of a block of the streamed operand. A strided input is split into `phases`, each `width` long, and holds `reach` indices. */
interface WindowRoom {
  readonly phases: number;
  readonly width: number;
  readonly reach: number;
}

function spanOf({ size, dilation }: Taps): number {
  return (size - 1) * dilation + 1;
}

function windowRoom({ taps }: Axis, extent: number): WindowRoom {
  if (!taps) return { phases: 1, width: extent, reach: extent };
  const reach = (extent - 1) * taps.stride + spanOf(taps);
  return { phases: Math.min(taps.stride, spanOf(taps)), width: ceilDiv(reach, taps.stride), reach };
}

/** How a block's rows pass through the matrix unit. */
export interface Stream {
  /** Positions among the role's axes, outermost first. */
  readonly order: readonly number[];
  /** By position. */
  readonly windows: readonly WindowRoom[];
  /** From the block's first position to its last, the borders between them included. */
  readonly rows: number;
  /** The position of an axis that has a line of padding more, which must be zero. */
  readonly zeroed?: number;
}

function streamIn(order: number[], windows: WindowRoom[], extents: Shape, zeroed?: number): Stream {
  let rows = 1;
  let pitch = 1;
  for (let i = order.length - 1; i >= 0; i--) {
    rows += (extents[order[i]] - 1) * pitch;
    pitch *= windows[order[i]].width;
  }
  return { order, windows, rows, zeroed };
}

/**
 * Borders are streamed like any row, and in small images they outnumber the positions. The compact form has fewer.
 * Its images are innermost, so no top or bottom border comes between them. And where a block has whole
 * lines, the border after each line is the one before the next, so only that one is stored:
 *
 *   0 a b 0 0 c d 0   becomes   0 a b 0 c d 0
 */
export function streamOf({ axes, mayBeCompact }: Axes, extents: Shape): Stream {
  const windows = axes.map((axis, i) => windowRoom(axis, extents[i]));
  const plain = streamIn(range(axes.length), windows, extents);
  if (!mayBeCompact) return plain;
  const [above, last] = [axes.length - 2, axes.length - 1];
  const { size, taps, border = 0 } = axes[last];
  const width = windows[last].width - border;
  const shares =
    border > 0 &&
    extents[last] >= size &&
    taps?.stride === 1 &&
    axes[above].taps?.stride === 1 &&
    spanOf(taps) <= width;
  const order = [...range(last, 1), 0];
  const interleaved = streamIn(order, windows, extents);
  const overlapped = windows
    .with(last, { phases: 1, width, reach: width })
    .with(above, { ...windows[above], width: windows[above].width + 1 });
  const rounds = ({ rows }: Stream): number => ceilDiv(rows, WORKERS);
  const forms = [plain, interleaved, ...(shares ? [streamIn(order, overlapped, extents, above)] : [])];
  return forms.reduce((best, form) => (rounds(form) < rounds(best) ? form : best));
}

/** The positions of a convolution's kernel; 1 for a matmul. */
export function tapCountOf({ roles }: Pick<Problem, "roles">): number {
  return product(roles.m.axes.map((axis) => axis.taps?.size ?? 1));
}
