// Loads and stores of a vertex's operands: one element, a contiguous run of lanes, or one place per lane.
import { bytesOf, type DType } from "../../ir/base/dtype.js";
import { range } from "../../ir/base/shape.js";
import { computeType, type Edge } from "../../ir/vertex/ir.js";
import { i32, type Ref } from "./code.js";
import { flush, narrow, widen } from "./half.js";
import type { Simd } from "./simd.js";
import { isUniform, laneOf, product, scalar, sum, type Value, VECTOR_LANES, vectorOf } from "./values.js";

const SCALAR_LOADS: Readonly<Record<DType, string>> = {
  f32: "v128.load32_splat",
  f16: "i32.load16_u",
  i32: "i32.load",
  u32: "i32.load",
  i8: "i32.load8_s",
  u8: "i32.load8_u",
  bool: "i32.load8_u",
};

function isContiguous(index: Value): boolean {
  return "terms" in index && index.stride?.literal === 1;
}

export interface Checking {
  /** The edge's position. */
  readonly edge: number;
  /** Reads below this index are known to be good. */
  readonly readable: Ref;
  /** Whether each store needs a check. */
  readonly writes: boolean;
}

export class EdgeAccess {
  /** The lanes of each vector that are in use. The others are neither loaded nor stored. */
  lanes = range(VECTOR_LANES);
  private readonly bytes: number;

  /** `bases` has the address of one vertex's block. With several, each vertex has the next two lanes. */
  constructor(
    private readonly s: Simd,
    private readonly edge: Edge,
    private readonly bases: readonly Ref[],
    private readonly checking: Checking | undefined,
  ) {
    this.bytes = bytesOf(edge.dtype);
  }

  load(index: Value, count: number): Value {
    const { s } = this;
    const { dtype } = this.edge;
    const type = computeType(dtype);
    const uniform = this.isOneElement(index);
    this.check(index, count);
    let vectors: Ref[];
    if (uniform) {
      const element = this.read(SCALAR_LOADS[dtype], this.address(index));
      if (type !== "f32")
        return scalar(type, dtype === "bool" ? s.code.op("i32.ne", element, i32(0)) : element);
      vectors = [dtype === "f16" ? s.i("splat", element) : element];
    } else vectors = Array.from({ length: count }, (_, n) => this.loadBits(index, n));
    if (dtype === "f16")
      return { type, uniform, vectors: vectors.map((half) => widen(s, half)), halves: vectors };
    if (dtype === "bool") vectors = vectors.map((bits) => s.i("gt_s", bits, 0));
    if (dtype === "i8") vectors = vectors.map((bits) => s.shift("shr_s", s.shift("shl", bits, 24), 24));
    return { type, uniform, vectors };
  }

  /** `iteration` is the first lane's place in the flattened parallel nest. */
  store(index: Value, value: Value, exact: boolean, count: number, iteration: Ref): void {
    const { s, bytes } = this;
    const { code } = s;
    this.check(index, count, iteration);
    if (this.isOneElement(index)) {
      if (value.type === "f32") {
        code.do(`v128.store${bytes * 8}_lane 0`, this.address(index), this.bitsOf(value, exact, 0));
      } else code.do(bytes === 1 ? "i32.store8" : "i32.store", this.address(index), laneOf(code, value));
      return;
    }
    for (let n = 0; n < count; n++) {
      const bits = this.bitsOf(value, exact, n);
      const places = this.lanes.map((lane) => (lane * 4) / bytes);
      const offset = `offset=${n * VECTOR_LANES * bytes}`;
      if (this.isInPairs && isContiguous(index) && bytes === 4) {
        for (const half of range(this.lanes.length / 2))
          code.do(`v128.store64_lane ${half}`, this.address(index, n * VECTOR_LANES + 2 * half), bits);
      } else if (this.isInPairs || !isContiguous(index)) {
        places.forEach((place, lane) => {
          code.do(`v128.store${bytes * 8}_lane ${place}`, this.address(index, n * VECTOR_LANES + lane), bits);
        });
      } else if (bytes === 4) code.do(`v128.store ${offset}`, this.address(index), bits);
      else {
        const packed = bytes === 2 ? code.op("i16x8.narrow_i32x4_u", bits, bits) : s.shuffle(1, places, bits);
        code.do(`v128.store${bytes * 32}_lane ${offset} 0`, this.address(index), packed);
      }
    }
  }

  /** What the nth four lanes store, each in the low bits of 32. */
  private bitsOf(value: Value, exact: boolean, n: number): Ref {
    const { s } = this;
    const vector = vectorOf(s, value, n);
    switch (this.edge.dtype) {
      case "f32":
        return exact ? vector : flush(s, vector);
      case "f16":
        if (exact && "vectors" in value && value.halves) return value.halves[value.uniform ? 0 : n];
        return narrow(s, vector, exact);
      case "bool":
        return s.i("neg", vector);
      default:
        return vector;
    }
  }

  /** The nth four elements, each in the low bits of 32. */
  private loadBits(index: Value, n: number): Ref {
    const { s, bytes } = this;
    if (this.isInPairs && bytes === 4 && (isContiguous(index) || isUniform(index))) {
      const instruction = isUniform(index) ? "v128.load32_splat" : "v128.load64_splat";
      const [low, high] = range(this.lanes.length / 2).map((half) =>
        this.read(instruction, this.address(index, n * VECTOR_LANES + 2 * half)),
      );
      return high ? s.shuffle(8, [0, 3], low, high) : low;
    }
    if (this.isInPairs || !isContiguous(index)) {
      return this.lanes.reduce((vector, lane) => {
        const address = this.address(index, n * VECTOR_LANES + lane);
        return this.read(`v128.load${bytes * 8}_lane ${(lane * 4) / bytes}`, address, vector);
      }, s.code.ints(0));
    }
    const instruction = bytes === 4 ? "load" : bytes === 2 ? "load16x4_u" : "load32_zero";
    const bits = this.read(`v128.${instruction} offset=${n * VECTOR_LANES * bytes}`, this.address(index));
    return bytes > 1 ? bits : s.i("extend_low_i16x8_u", s.code.op("i16x8.extend_low_i8x16_u", bits));
  }

  private read(instruction: string, ...args: Ref[]): Ref {
    const movable = this.edge.access === "in" && !this.checking;
    return movable ? this.s.code.load(instruction, ...args) : this.s.code.now(instruction, ...args);
  }

  private get isInPairs(): boolean {
    return this.lanes.length < VECTOR_LANES || this.bases.length > 1;
  }

  private isOneElement(index: Value): boolean {
    return isUniform(index) && this.bases.length === 1;
  }

  private address(index: Value, ofAll = 0): Ref {
    const [base, lane] = this.bases.length > 1 ? [this.bases[ofAll >> 1], ofAll & 1] : [this.bases[0], ofAll];
    const { code } = this.s;
    const inBytes = (elements: Ref): Ref => product(code, elements, i32(this.bytes));
    if ("vectors" in index) return code.op("i32.add", base, inBytes(laneOf(code, index, lane)));
    const first = sum(code, [base, ...index.terms.map(inBytes)]);
    return laneOf(code, { type: "i32", terms: [first], stride: index.stride && inBytes(index.stride) }, lane);
  }

  /** Checks a read or, given its iteration, a write. */
  private check(index: Value, count: number, iteration?: Ref): void {
    if (!this.checking || (iteration && !this.checking.writes)) return;
    const { code } = this.s;
    const { edge, readable } = this.checking;
    const lanes = isUniform(index) ? 1 : count * VECTOR_LANES;
    const run = isContiguous(index) ? lanes : 1;
    // The first index from which a run would leave the readable elements.
    const limit = code.op(
      "select",
      code.op("i32.sub", readable, i32(run - 1)),
      i32(0),
      code.op("i32.ge_u", readable, i32(run)),
    );
    for (let lane = 0; lane < lanes; lane += run) {
      const first = laneOf(code, index, lane);
      const args = [i32(edge), first, i32(run)];
      if (iteration) code.do("call checkWrite", ...args, code.op("i32.add", iteration, i32(lane)));
      else code.if(code.op("i32.ge_u", first, limit), () => code.do("call checkRead", ...args));
    }
  }
}
