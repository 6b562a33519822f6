// The value of an expression in every lane of the loop being written, and the moves between the
// kinds of register that can hold it.

import { HALF_MAX } from "../../base/dtype.js";
import { roundToHalf } from "../../base/half.js";
import { range } from "../../base/shape.js";
import type { ScalarType } from "../ir.js";
import { type Builder, literal } from "./builder.js";
import type { Operand, RegisterType } from "./ir.js";

export const REGISTER_OF: Readonly<Record<ScalarType, RegisterType>> = {
  f32: "float",
  i32: "int",
  u32: "unsigned",
  bool: "bool",
};

/** It has `wide`, or `half` and is exact, or both. */
export interface Value {
  readonly type: ScalarType;
  /** The same in every lane, and so one scalar. */
  readonly uniform: boolean;
  /** Scalars, or `float2`s. For bools those are masks. */
  readonly wide?: readonly Operand[];
  /** The value rounded to f16, where that comes without a conversion: scalars, or one `half4`, which may be a mask. */
  readonly half?: readonly Operand[];
  /** Rounding changes nothing, so f16 arithmetic can take `half` for the value. */
  readonly exact?: boolean;
}

export function constantValue(type: ScalarType, given: number): Value {
  if (type !== "f32") return { type, uniform: true, wide: [literal(REGISTER_OF[type], given)] };
  const value = Math.fround(given);
  const wide = [literal("float", value)];
  if (Math.abs(value) > HALF_MAX) return { type, uniform: true, wide };
  const rounded = roundToHalf(value);
  return { type, uniform: true, wide, half: [literal("half", rounded)], exact: Object.is(rounded, value) };
}

export function literalOf({ wide }: Value): number | undefined {
  return wide?.[0].kind === "literal" ? wide[0].value : undefined;
}

/** Gives values in the registers that an instruction takes, in a loop of `count` lanes. */
export class Lanes {
  constructor(
    readonly b: Builder,
    readonly count: number,
  ) {}

  /** One register for each lane, or just one if the value is uniform. */
  scalars(value: Value): readonly Operand[] {
    const { b } = this;
    const { wide, half = [] } = value;
    if (wide && wide[0].type !== "float2") return wide;
    if (!wide && half[0].type === "half") return half.map((each) => b.emit("half.widen", "float", each));
    return this.pairs(value).flatMap((pair) =>
      [0, 1].map((lane) =>
        value.type === "bool"
          ? b.emit("float2.isSet", "bool", pair, literal("int", lane))
          : b.emit("float2.lane", "float", pair, literal("int", lane)),
      ),
    );
  }

  /** `float2`s, or masks of them. */
  pairs(value: Value): readonly Operand[] {
    const { b } = this;
    const isMask = value.type === "bool";
    if (value.wide?.[0].type === "float2") return value.wide;
    if (!value.uniform && (!value.wide || (isMask && value.half)) && this.count === 4) {
      const quad = this.quad(value);
      const halves = isMask ? b.emit("half4.bitAnd", "half4", quad, literal("half4", 1)) : quad;
      const pairs = [b.emit("half4.widenLow", "float2", halves), b.emit("half4.widenHigh", "float2", halves)];
      return isMask ? pairs.map((pair) => b.emit("float2.ne", "float2", pair, literal("float2", 0))) : pairs;
    }
    const scalars = this.scalars(value);
    return range(this.count / 2).map((i) => {
      const pair = [scalars[2 * i] ?? scalars[0], scalars[2 * i + 1] ?? scalars[0]];
      if (isMask) return b.emit("float2.mask", "float2", ...pair);
      return value.uniform
        ? b.emit("float2.splat", "float2", pair[0])
        : b.emit("float2.pack", "float2", ...pair);
    });
  }

  /** Four lanes rounded to f16, or a mask of them. */
  quad(value: Value): Operand {
    const { b } = this;
    const { half, uniform } = value;
    if (half?.[0].type === "half4") return half[0];
    if (value.type === "bool") {
      if (uniform) return b.emit("half4.mask", "half4", ...this.scalars(value));
      const ones = this.pairs(value).map((mask) =>
        b.emit("float2.bitAnd", "float2", mask, literal("float2", 1)),
      );
      return b.emit("half4.ne", "half4", b.emit("half4.narrow", "half4", ...ones), literal("half4", 0));
    }
    if (uniform) return b.emit("half4.splat", "half4", ...this.halves(value));
    if (half) return b.emit("half4.pack", "half4", ...half);
    return b.emit("half4.narrow", "half4", ...this.pairs(value));
  }

  /** As `scalars`, rounded to f16. */
  halves(value: Value): readonly Operand[] {
    const { b } = this;
    const { half } = value;
    if (half?.[0].type === "half") return half;
    if (half) return range(4).map((lane) => b.emit("half4.lane", "half", half[0], literal("int", lane)));
    return this.scalars(value).map((each) => b.emit("float.narrow", "half", each));
  }

  /** Calls `make` with the operands of each lane: once, if every list has one register. */
  zip(lists: readonly (readonly Operand[])[], make: (...args: Operand[]) => Operand): Operand[] {
    const length = Math.max(...lists.map((list) => list.length));
    return range(length).map((i) => make(...lists.map((list) => list[i] ?? list[0])));
  }
}
