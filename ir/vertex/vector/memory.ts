// Indices that are linear in the loops' counters, and the loads and stores that go through them. Each
// loop steps a pointer, so a linear index takes no arithmetic in the loop.
import { bytesOf } from "../../base/dtype.js";
import { range } from "../../base/shape.js";
import { computeType, type Edge } from "../ir.js";
import { type Builder, isLiteral, literal, type Scope, ZERO } from "./builder.js";
import type { Opcode } from "./instructions.js";
import type { Operand, RegisterType } from "./ir.js";
import type { Selector } from "./operations.js";
import { REGISTER_OF, type Value } from "./values.js";

/** A loop that is being written. Each trip takes `lanes` iterations. */
export interface OpenLoop {
  readonly body: Scope;
  readonly lanes: number;
  /** Set where its trips are written out in `body`, so that nothing steps: the iteration that this one starts at. */
  readonly unrolledAt?: number;
}

/** An i32: `rest`, plus for each loop a stride times the iterations so far. A stride comes from outside its loop. */
export interface Linear {
  readonly strides: ReadonlyMap<OpenLoop, Operand>;
  readonly rest: Operand;
}

const int = (b: Builder, name: "add" | "sub" | "mul", x: Operand, y: Operand): Operand =>
  b.emit(`int.${name}`, "int", x, y);

/** The sum, difference or product, if that is linear. */
export function combineLinear(
  b: Builder,
  op: "add" | "sub" | "mul",
  x: Linear,
  y: Linear,
): Linear | undefined {
  const rest = int(b, op, x.rest, y.rest);
  if (op !== "mul") {
    const strides = new Map(x.strides);
    for (const [loop, stride] of y.strides) strides.set(loop, int(b, op, strides.get(loop) ?? ZERO, stride));
    return { strides, rest };
  }
  const [{ strides }, factor] = y.strides.size ? [y, x] : [x, y];
  if (factor.strides.size || [...strides.keys()].some(({ body }) => body.depth <= b.depthOf(factor.rest)))
    return undefined;
  return {
    strides: new Map([...strides].map(([loop, stride]) => [loop, int(b, op, stride, factor.rest)])),
    rest,
  };
}

function summandsOf(b: Builder, index: Operand): Operand[] {
  const isSum = index.kind === "instruction" && index.opcode === "int.add" && !b.isFixed(index);
  return isSum ? index.args.flatMap((arg) => summandsOf(b, arg)) : [index];
}

/** Steps `base` through the loops. It gives that register, and what each lane must add to it. */
function stepped(b: Builder, base: Operand, { strides, rest }: Linear): [Operand, offsets: Operand[]] {
  // An address is a register plus an offset, so the taps of a window step one pointer between them.
  const parts = summandsOf(b, rest);
  const total = (terms: readonly Operand[]): Operand => terms.reduce((x, y) => int(b, "add", x, y), ZERO);
  let [register, left] = [base, total(parts.filter((part) => !b.isFixed(part)))];
  let fixed = total(parts.filter((part) => b.isFixed(part)));
  let lanes: Operand[] = [ZERO];
  for (const [loop, stride] of [...strides].sort(([x], [y]) => x.body.depth - y.body.depth)) {
    if (isLiteral(stride, 0)) continue;
    const times = (count: number): Operand => int(b, "mul", stride, literal("int", count));
    if (loop.lanes > 1) lanes = range(loop.lanes).map(times);
    if (loop.unrolledAt !== undefined) {
      fixed = int(b, "add", fixed, times(loop.unrolledAt));
      continue;
    }
    if (b.depthOf(left) < loop.body.depth) {
      register = b.emit(base.type === "pointer" ? "pointer.offset" : "int.add", base.type, register, left);
      left = ZERO;
    }
    register = b.induction(loop.body, register, times(loop.lanes));
  }
  const hasOffsets = lanes.length > 1 || !isLiteral(fixed, 0);
  if (base.type === "pointer" && hasOffsets)
    [register, left] = [b.emit("pointer.offset", "pointer", register, left), ZERO];
  return [register, lanes.map((lane) => int(b, "add", left, int(b, "add", fixed, lane)))];
}

export function valueOfLinear(b: Builder, linear: Linear): Value {
  const [register, offsets] = stepped(b, ZERO, linear);
  const wide = offsets.map((offset) => int(b, "add", register, offset));
  return { type: "i32", uniform: wide.length === 1, wide };
}

/** One load or store of the loop IR. `isWide` says that its lanes are neighbours, and aligned. */
export class Place {
  private readonly pointer: Operand;
  private readonly offsets: readonly Operand[];
  private readonly isWide: boolean;

  constructor(
    private readonly s: Selector,
    private readonly edge: Edge,
    base: Operand,
    index: Linear | Value,
    isWide: boolean,
  ) {
    [this.pointer, this.offsets] = "strides" in index ? stepped(s.b, base, index) : [base, s.scalars(index)];
    this.isWide = isWide && this.offsets.length > 1;
  }

  load(): Value {
    const { s, offsets, isWide } = this;
    const { dtype, access } = this.edge;
    const read = (opcode: Opcode, register: RegisterType, at: readonly Operand[]): Operand[] =>
      at.map((offset) =>
        s.b[access === "in" ? "emitLoad" : "emitInOrder"](opcode, register, this.pointer, offset),
      );
    const type = computeType(dtype);
    const uniform = offsets.length === 1;
    if (dtype === "f16") {
      const half = isWide
        ? read("pointer.load4", "half4", [offsets[0]])
        : read("pointer.load", "half", offsets);
      return { type, uniform, half, exact: true };
    }
    if (dtype === "bool") {
      const wide = read("pointer.load", "int", offsets).map((byte) => s.b.emit("int.ne", "bool", byte, ZERO));
      return {
        type,
        uniform,
        wide,
        half: isWide ? read("pointer.loadMask", "half4", [offsets[0]]) : undefined,
      };
    }
    if (isWide) return { type, uniform, wide: read("pointer.load2", "float2", this.pairOffsets()) };
    return { type, uniform, wide: read("pointer.load", REGISTER_OF[type], offsets) };
  }

  /** Element `lane` of the vector at each lane's own index: a row of the transpose of those vectors. */
  loadAcross(lane: number): Value {
    const { b } = this.s;
    const [opcode, type] =
      this.edge.dtype === "f16"
        ? (["pointer.load4", "half4"] as const)
        : (["pointer.load2", "float2"] as const);
    const vectors = this.offsets.map((offset) => b.emitLoad(opcode, type, this.pointer, offset));
    const row = [b.emit(`${type}.across`, type, ...vectors, literal("int", lane))];
    return type === "half4"
      ? { type: "f32", uniform: false, half: row, exact: true }
      : { type: "f32", uniform: false, wide: row };
  }

  /** `exact` is that of the loop IR's store. */
  store(value: Value, exact: boolean): void {
    const { s, offsets, isWide } = this;
    const { dtype } = this.edge;
    const write = (opcode: Opcode, at: readonly Operand[], values: readonly Operand[]): void => {
      s.zip([at, values], (offset, each) => s.b.emitInOrder(opcode, each.type, this.pointer, offset, each));
    };
    const flushed = (opcode: Opcode, values: readonly Operand[]): readonly Operand[] =>
      dtype === "f32" && !exact ? values.map((each) => s.b.emit(opcode, each.type, each)) : values;
    if (isWide && dtype === "f32")
      write("pointer.store2", this.pairOffsets(), flushed("float2.flush", s.pairs(value)));
    else if (isWide)
      write(dtype === "f16" ? "pointer.store4" : "pointer.storeMask", [offsets[0]], [s.quad(value)]);
    else if (dtype === "f16") write("pointer.storeNarrow", offsets, s.halves(value));
    else
      write(
        bytesOf(dtype) < 4 ? "pointer.storeNarrow" : "pointer.store",
        offsets,
        flushed("float.flush", s.scalars(value)),
      );
  }

  private pairOffsets(): Operand[] {
    return this.offsets.filter((_, lane) => lane % 2 === 0);
  }
}
