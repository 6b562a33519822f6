// Interval analysis: bounds on the elements of each value of a body, NaN aside.
//
// It tells which results can be infinite or too large for f16. Intervals alone would say that of every
// softmax, so it also knows that `x - max(x)` is at most 0 and reaches it:
//
//   e = exp(x - max(x))   in [0, 1], and 1 somewhere in each row
//   e / sum(e)            in [0, 1], since the sum is at least 1

import { HALF_MAX, isFloat, RANGE } from "../../ir/base/dtype.js";
import { clampToHalf } from "../../ir/base/half.js";
import type { ScalarOp } from "../../ir/base/scalar-ops.js";
import { product, sameShape } from "../../ir/base/shape.js";
import { producersOf } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type OpOf, type ValueId } from "../../ir/graph/graph.js";
import { macsOf } from "../../ir/graph/products.js";
import { isView } from "../../ir/graph/rewrite.js";

export interface Range {
  readonly low: number;
  readonly high: number;
  /** Each element is the maximum of the value `of` along `axes`. */
  readonly maximum?: { readonly of: ValueId; readonly axes: readonly number[] };
  /** Every row along these axes has an element equal to `high`. */
  readonly reachedAlong?: readonly number[];
}

const between = (low: number, high: number): Range => ({ low, high });

export const UNBOUNDED = between(-Infinity, Infinity);
export const WITHIN_HALF = between(-HALF_MAX, HALF_MAX);

export const isFiniteRange = ({ low, high }: Range): boolean => low > -Infinity && high < Infinity;

/** The least range that holds the bounds. A NaN, such as 0 times infinity, bounds nothing. */
function spanning(bounds: Iterable<number>): Range {
  let [low, high] = [Infinity, -Infinity];
  for (const bound of bounds) {
    if (bound < low) low = bound;
    if (bound > high) high = bound;
  }
  return low <= high ? between(low, high) : between(0, 0);
}

const hull = (ranges: readonly Range[]): Range => spanning(ranges.flatMap(({ low, high }) => [low, high]));
const holdsZero = ({ low, high }: Range): boolean => low <= 0 && high >= 0;
const notNegative = ({ low, high }: Range): Range => between(Math.max(0, low), Math.max(0, high));
const sizeOf = (x: Range): Range =>
  spanning([holdsZero(x) ? 0 : Math.abs(x.low), Math.abs(x.low), Math.abs(x.high)]);

type Rule = (a: Range, b: Range) => Range;

/** For a function that is monotonic in each operand, so that its extremes lie at the corners. */
const corners =
  (fn: (a: number, b: number) => number): Rule =>
  (a, b = a) =>
    spanning([a.low, a.high].flatMap((x) => [fn(x, b.low), fn(x, b.high)]));
const ofNotNegative =
  (fn: (a: number) => number): Rule =>
  (a) =>
    corners(fn)(notNegative(a), a);
const times = corners((a, b) => a * b || 0);
const unit: Rule = () => between(-1, 1);
const unknown: Rule = () => UNBOUNDED;

/** For float results. `select` is worked out with its condition, and a cast from its operand. */
const RULES: Record<Exclude<ScalarOp, "select" | "cast">, Rule> = {
  neg: corners((a) => -a),
  abs: sizeOf,
  annotate: (_, x) => x,
  sqrt: ofNotNegative(Math.sqrt),
  rsqrt: ofNotNegative((a) => 1 / Math.sqrt(a)),
  exp: corners(Math.exp),
  expm1: corners(Math.expm1),
  log: ofNotNegative(Math.log),
  log1p: corners((a) => Math.log1p(Math.max(-1, a))),
  tanh: unit,
  sigmoid: () => between(0, 1),
  erf: unit,
  sin: unit,
  cos: unit,
  floor: corners(Math.floor),
  ceil: corners(Math.ceil),
  round: (a) => between(Math.floor(a.low), Math.ceil(a.high)),
  trunc: corners(Math.trunc),
  add: corners((a, b) => a + b),
  sub: corners((a, b) => a - b),
  mul: times,
  div: (a, b) => (holdsZero(b) ? UNBOUNDED : corners((x, y) => x / y)(a, b)),
  rem: (_, b) => between(-sizeOf(b).high, sizeOf(b).high),
  min: corners(Math.min),
  max: corners(Math.max),
  pow(a, b) {
    const { high } = corners((x, y) => x ** y)(sizeOf(a), b);
    return between(a.low < 0 ? -high : 0, high);
  },
  atan2: () => between(-Math.PI, Math.PI),
  bitcast: unknown,
  not: unknown,
  and: unknown,
  or: unknown,
  xor: unknown,
  shl: unknown,
  shr: unknown,
  eq: unknown,
  ne: unknown,
  lt: unknown,
  le: unknown,
};

/** What the analysis cannot see in the body itself. */
export interface Assumptions {
  /** By default, f32 parameters are unbounded. */
  readonly params?: readonly Range[];
  /** The keys of the states that hold no infinity. */
  readonly finiteStates?: ReadonlySet<string>;
  /** Results of maps that are held in f32 registers, whatever their type. Other f16 values saturate. */
  readonly unrounded?: (id: ValueId) => boolean;
}

export class Ranges {
  private readonly computed: Range[] = [];
  private readonly producers: (Node | undefined)[];

  constructor(
    private readonly body: Body,
    private readonly assumed: Assumptions = {},
  ) {
    this.producers = producersOf(body);
    for (const [i, id] of body.params.entries()) this.computed[id] = assumed.params?.[i] ?? this.ofType(id);
    for (const node of body.nodes)
      for (const id of node.outputs) {
        const range = isFloat(body.types[id].dtype) ? this.resultOf(node, id) : this.ofType(id);
        this.computed[id] = { ...range, low: Math.fround(range.low), high: Math.fround(range.high) };
      }
  }

  /** As its node computes it, before any rounding to f16. */
  beforeRounding(id: ValueId): Range {
    return this.computed[id];
  }

  /** As its consumers see it. */
  of(id: ValueId): Range {
    const range = this.computed[id];
    if (this.body.types[id].dtype !== "f16" || this.assumed.unrounded?.(id)) return range;
    const rounded = (x: number): number => (Math.abs(x) < 2 ** -24 ? 0 : clampToHalf(x));
    return { ...range, low: rounded(range.low), high: rounded(range.high) };
  }

  private ofType(id: ValueId): Range {
    return between(...RANGE[this.body.types[id].dtype]);
  }

  private resultOf(node: Node, id: ValueId): Range {
    const { op } = node;
    const args = node.inputs.map((input) => this.of(input));
    switch (op.kind) {
      case "constant":
        return spanning(op.value.toFloat32());
      case "state":
        return this.assumed.finiteStates?.has(op.key) ? WITHIN_HALF : this.ofType(id);
      case "map":
        return this.ofMap(op, node.inputs, args);
      case "reduce":
        return this.ofReduction(op, node.inputs[0]);
      case "dot":
      case "conv":
        return times(times(args[0], args[1]), between(0, macsOf(node, this.body) / (this.count(id) || 1)));
      case "reshape":
      case "broadcast":
        return { ...hull(args), maximum: args[0].maximum };
      case "pad":
        return hull([args[0], between(op.value, op.value)]);
      case "gather":
        return hull([args[0], between(0, 0)]);
      case "mark":
        return args[0];
      default:
        return isView(op) ? hull(args) : this.ofType(id);
    }
  }

  private count(id: ValueId): number {
    return product(this.body.types[id].shape);
  }

  /** The value that `id` is an exact f32 copy of, or else itself. */
  private original(id: ValueId): ValueId {
    const node = this.producers[id];
    return isOp(node, "map") && node.op.fn === "cast" && node.op.to === "f32" ? node.inputs[0] : id;
  }

  private ofMap({ fn, to }: OpOf<"map">, inputs: readonly ValueId[], [a, b]: readonly Range[]): Range {
    if (fn === "cast") return to === "f32" ? a : { ...a, maximum: undefined };
    if (fn === "select")
      return hull([this.chosen(inputs[0], inputs[1], true), this.chosen(inputs[0], inputs[2], false)]);
    const [x, y = x] = inputs.map((id) => this.original(id));
    if (fn === "mul" && x === y) return times(sizeOf(a), sizeOf(a));
    if (fn === "sub" && b.maximum?.of === x)
      return { low: a.low - a.high || 0, high: 0, reachedAlong: b.maximum.axes };
    if (fn === "exp") return { ...RULES.exp(a, a), reachedAlong: a.reachedAlong };
    return RULES[fn](fn === "rsqrt" ? this.withEpsilon(x, a) : a, b ?? a);
  }

  /** In `rsqrt(variance + eps)`, the variance is taken not to be negative, even when it is a weight. */
  private withEpsilon(id: ValueId, range: Range): Range {
    const node = this.producers[id];
    const epsilon = isOp(node, "map") && node.op.fn === "add" ? this.of(node.inputs[1]) : undefined;
    return epsilon && epsilon.low > range.low && epsilon.high < 1 ? between(epsilon.low, range.high) : range;
  }

  /** The range of `id` where `condition` is `truth`, if that compares it with something. */
  private chosen(condition: ValueId, id: ValueId, truth: boolean): Range {
    const [node, range] = [this.producers[condition], this.of(id)];
    if (!isOp(node, "map") || (node.op.fn !== "lt" && node.op.fn !== "le")) return range;
    const [lesser, greater] = truth ? node.inputs : node.inputs.toReversed();
    if (id === lesser) return spanning([range.low, Math.min(range.high, this.of(greater).high)]);
    return id === greater ? spanning([Math.max(range.low, this.of(lesser).low), range.high]) : range;
  }

  private ofReduction({ fn, axes }: OpOf<"reduce">, x: ValueId): Range {
    const range = this.of(x);
    const terms = product(axes.map((axis) => this.body.types[x].shape[axis]));
    if (terms === 0 || fn === "mul") return UNBOUNDED;
    if (fn === "max") return { ...hull([range]), maximum: { of: this.original(x), axes } };
    if (fn !== "add") return hull([range]);
    const reached = range.low >= 0 && range.reachedAlong && sameShape(range.reachedAlong, axes);
    return between(reached ? range.high : range.low * terms, range.high * terms);
  }
}
