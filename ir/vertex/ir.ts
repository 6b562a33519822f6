// The loop IR in which vertex bodies are written. It is plain data: the simulator emits it as Wasm,
// the export as a C++ codelet, and the estimate reads its cycles and code size off it.
import type { DType, FloatType } from "../base/dtype.js";
import type { Combiner, ScalarOp } from "../base/scalar-ops.js";

/** The types that a body computes in. */
export type ScalarType = "f32" | "i32" | "u32" | "bool";

export function computeType(dtype: DType): ScalarType {
  if (dtype === "f16") return "f32";
  return dtype === "i8" || dtype === "u8" ? "i32" : dtype;
}

/** What only the chip's f16 arithmetic and its generator have. */
type ChipOp =
  /** The f32 that storing to f16 and loading again would give. */
  | "roundHalf"
  /** Of an f16, and rounded to one. Where f32 would overflow, they saturate. */
  | "halfExp"
  | "halfTanh"
  | "halfSigmoid"
  /** random(seed, position): the generator's next u32. The operands tell the simulator which that is. */
  | "random"
  /** chance(random(…), n) is true with probability n / 2^16. */
  | "chance"
  /** roundRandom(x, random(…)) is `roundHalf`, done stochastically. */
  | "roundRandom";

export type VertexOp = ScalarOp | ChipOp;

export type Expr = { readonly type: ScalarType } & (
  | { readonly kind: "const"; readonly value: number }
  /** A field of the vertex, by its position in `fields`. */
  | { readonly kind: "field"; readonly field: number }
  /** A loop counter (i32) or a local. Ids are unique within a vertex. */
  | { readonly kind: "local"; readonly id: number }
  /**
   * An element of an edge, widened to its compute type. `index` is i32. With `lane`, it is the sum of the start of an
   * aligned vector and that number, and the vertex also loads the vector's other lanes.
   */
  | { readonly kind: "load"; readonly edge: number; readonly index: Expr; readonly lane?: number }
  | { readonly kind: "op"; readonly op: VertexOp; readonly args: readonly Expr[] }
);

/** Counts local `id` from 0 up to `count`, which is evaluated once and may be 0 or less. */
export interface Loop {
  readonly id: number;
  readonly count: Expr;
}

export type Statement =
  /** Declares a local for the rest of its block. */
  | { readonly kind: "let"; readonly id: number; readonly value: Expr }
  | { readonly kind: "assign"; readonly id: number; readonly value: Expr }
  /**
   * Narrows to the edge's type. An f32 subnormal becomes zero of the same sign. f16 rounds to
   * nearest even, saturates at ±65504, and takes an infinity to NaN. 8-bit integers wrap.
   * `exact` says that the value only moves: it came from the same type, and none of that applies.
   */
  | {
      readonly kind: "store";
      readonly edge: number;
      readonly index: Expr;
      readonly value: Expr;
      readonly exact: boolean;
    }
  /** Runs in order. */
  | { readonly kind: "for"; readonly loop: Loop; readonly body: readonly Statement[] }
  /**
   * Folds `value` into the local `into` over a nest of loops, outermost first. `body` holds only
   * `let`s for `value`. An emitter may regroup the terms, so it may put its lanes along the last loop.
   */
  | {
      readonly kind: "reduce";
      readonly loops: readonly Loop[];
      readonly combiner: Combiner;
      readonly into: number;
      readonly body: readonly Statement[];
      readonly value: Expr;
    }
  | {
      readonly kind: "if";
      readonly condition: Expr;
      readonly body: readonly Statement[];
      readonly otherwise: readonly Statement[];
    }
  /** Checked mode stops with `message` when the condition is false. Everything else skips it. */
  | { readonly kind: "expect"; readonly condition: Expr; readonly message: string };

/** An operand of a vertex: one whole block of a variable. An "out" edge is wholly written. */
export interface Edge {
  readonly name: string;
  readonly dtype: DType;
  readonly access: "in" | "out" | "inout";
}

export interface Field {
  readonly name: string;
  readonly type: "i32" | "f32";
}

export interface LoopVertex {
  readonly form: "loops";
  /** For people. Not unique, and for a custom vertex it is the user's own text. */
  readonly name: string;
  /** Equal for two vertex types exactly when they are the same code. */
  readonly key: string;
  readonly edges: readonly Edge[];
  /** Sizes and strides are fields, so one kernel serves every shape. */
  readonly fields: readonly Field[];
  /**
   * The nest of independent iterations around `body`, outermost first; at least one loop. Counts
   * depend only on fields. Emitters put workers and lanes along it.
   */
  readonly parallel: readonly Loop[];
  /**
   * Workers share out the flattened nest in multiples of this many iterations. The author sees to
   * it that two such shares never write within one 32-bit word.
   */
  readonly grain: number;
  readonly body: readonly Statement[];
  /**
   * The chip's workers take each vector of columns down all their rows, which suits short rows. It changes no value.
   * The rows are no more than the repeat instruction can count.
   */
  readonly byColumns?: boolean;
  /**
   * For a vertex that uses the worker's generator. The first `setup` statements of `body` are `let`s that are the
   * same in every iteration, and the last of them is the seed. Each iteration then takes `draws` random words.
   */
  readonly generator?: { readonly setup: number; readonly draws: number; readonly rounds: boolean };
  /** A user wrote the body, so even fast mode keeps it inside its operands. It is part of the key. */
  readonly custom?: boolean;
  /** A user's figure, in place of the one read off the body. */
  readonly cycles?: number;
  /** A user's C++ for the hardware: the statements of `compute(workerId)`. `body` is its model. */
  readonly cpp?: string;
}

/**
 * The matrix unit's vertex. Its edges are `in`, `weights` and `out`, and it has no fields.
 *
 *   out[q][ng][m][p] = Σ over kg, g of in[q·inBatchStride + inOffsets[kg] + m·G + g] · weights[q][kg][ng][p][g]
 *
 * G is `inGrain` and p runs to `outGrain`. Each K group is summed in f32 and added to the running
 * total, which is stored as `partials` every time. A convolution's taps are further K groups.
 */
export interface MatmulVertex {
  readonly form: "matmul";
  readonly name: string;
  readonly key: string;
  readonly edges: readonly Edge[];
  readonly input: FloatType;
  readonly partials: FloatType;
  readonly batch: number;
  readonly rows: number;
  /** Where each K group starts, in elements: a multiple of `inGrain`. */
  readonly inOffsets: readonly number[];
  readonly inBatchStride: number;
  /** 8 for f32, 16 for f16. */
  readonly inGrain: number;
  readonly outGroups: number;
  /** 8 or 16: a whole number of the matrix unit's panels. */
  readonly outGrain: number;
}

export type VertexType = LoopVertex | MatmulVertex;
