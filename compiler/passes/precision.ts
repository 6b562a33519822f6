// Decides which f32 values the `half` option stores in f16. It goes by where a value comes from:
// what an input or a product feeds is an activation, while sums, weights and whatever is made from
// integers are not, until they meet one.

import { product, range } from "../../ir/base/shape.js";
import { assignedKeys } from "../../ir/graph/dataflow.js";
import { type Body, bodiesOf, type Node, type Op, type ValueId } from "../../ir/graph/graph.js";
import { isProduct, macsOf } from "../../ir/graph/products.js";
import { ownOperands } from "../../ir/graph/rewrite.js";
import { exactIn, exactParams, outOfRangeIn } from "./keep-wide.js";

/** In order: an elementwise result is of the greatest kind among its operands. */
export const Kind = {
  /** Single numbers and short constants, which cost nothing to keep exact. */
  constant: 0,
  /** It depends only on state that no run changes. It is computed in f32, and then rests in f16. */
  weight: 1,
  /** It depends on state that runs change, and on no activation. */
  trained: 2,
  /** Statistics, index arithmetic, and whatever else f16 would spoil. */
  wide: 3,
  /** An activation. */
  narrow: 4,
} as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

export interface Precision {
  readonly kind: Kind;
  /** It may hold a mask's "minus infinity", which rounding to f16 would turn into NaN. */
  readonly unbounded: boolean;
}

/** A number this large stands for infinity. */
export const HUGE = 1e30;
/** Longer constants are not looked into, and count as weights. */
const MOST_INSPECTED = 256;

const PLAIN: Precision = { kind: Kind.constant, unbounded: false };
const WIDE: Precision = { kind: Kind.wide, unbounded: false };
const NARROW: Precision = { kind: Kind.narrow, unbounded: false };

function join(all: readonly Precision[]): Precision {
  const kind = Math.max(Kind.constant, ...all.map((each) => each.kind)) as Kind;
  return { kind, unbounded: kind !== Kind.narrow && all.some((each) => each.unbounded) };
}

/** The precision of each value of one use of a body. */
export interface Plan {
  readonly values: readonly Precision[];
  /** Products that take f16 operands. */
  readonly narrowed: ReadonlySet<Node>;
  /** For each node with bodies, their plans. Equal uses of a body share one. */
  readonly inner: ReadonlyMap<Node, readonly Plan[]>;
}

/** Whether a `dot` only multiplies matching elements and adds them up, so that no element is used twice. */
function isInnerProduct(node: Node, body: Body): boolean {
  const macs = macsOf(node, body);
  return node.op.kind === "dot" && node.inputs.every((id) => product(body.types[id].shape) === macs);
}

class Planner {
  private readonly plans = new Map<Body, Map<string, Plan>>();

  constructor(private readonly assigned: ReadonlySet<string>) {}

  plan(body: Body, params: readonly Precision[], exactResults: readonly boolean[]): Plan {
    const known = this.plans.get(body) ?? new Map<string, Plan>();
    const key = JSON.stringify([params, exactResults]);
    const plan = known.get(key) ?? this.walk(body, params, exactIn(body, exactResults));
    this.plans.set(body, known.set(key, plan));
    return plan;
  }

  private walk(body: Body, params: readonly Precision[], exact: ReadonlySet<ValueId>): Plan {
    const values: Precision[] = [];
    const outOfRange = outOfRangeIn(body);
    const narrowed = new Set<Node>();
    const inner = new Map<Node, Plan[]>();
    for (const [i, id] of body.params.entries()) values[id] = params[i];
    for (const node of body.nodes) {
      const { op, inputs, outputs } = node;
      const args = inputs.map((id) => values[id]);
      let results: Precision[];
      if (bodiesOf(op).length) {
        const wanted = outputs.map((id) => exact.has(id));
        const [plans, given] = this.control(op, args.slice(ownOperands(op)), wanted);
        inner.set(node, plans);
        results = given;
      } else {
        const result = this.resultOf(node, body, args, exact.has(outputs[0]));
        if (result.kind === Kind.narrow && isProduct(node)) narrowed.add(node);
        results = outputs.map(() => result);
      }
      for (const [i, id] of outputs.entries()) {
        const { dtype } = body.types[id];
        const keptWide = results[i].kind === Kind.narrow && (exact.has(id) || outOfRange.has(id));
        values[id] = dtype === "f16" ? NARROW : dtype !== "f32" ? PLAIN : keptWide ? WIDE : results[i];
      }
    }
    return { values, narrowed, inner };
  }

  private control(op: Op, args: readonly Precision[], wanted: readonly boolean[]): [Plan[], Precision[]] {
    const bodies = bodiesOf(op);
    const exact = op.kind === "loop" ? exactParams(op, op.body, wanted).slice(0, wanted.length) : wanted;
    const plans = bodies.map((body) => this.plan(body, args, exact));
    const results = range(wanted.length).map((i) =>
      join([
        ...plans.map((plan, branch) => plan.values[bodies[branch].results[i]]),
        ...(op.kind === "loop" ? [args[i]] : []),
      ]),
    );
    const settled =
      op.kind !== "loop" || JSON.stringify(results) === JSON.stringify(args.slice(0, results.length));
    return settled ? [plans, results] : this.control(op, [...results, ...args.slice(results.length)], wanted);
  }

  private resultOf(node: Node, body: Body, args: readonly Precision[], exact: boolean): Precision {
    const { op, inputs, outputs } = node;
    const joined = join(args);
    const size = product(body.types[outputs[0]]?.shape ?? []);
    switch (op.kind) {
      case "input":
        return body.types[outputs[0]].shape.length === 0 ? { kind: Kind.wide, unbounded: true } : NARROW;
      case "state":
        if (this.assigned.has(op.key)) return { kind: Kind.trained, unbounded: false };
        return { kind: size > 1 ? Kind.weight : Kind.constant, unbounded: true };
      case "constant":
        if (size > MOST_INSPECTED) return { kind: Kind.weight, unbounded: true };
        return { kind: Kind.constant, unbounded: op.value.data.some((x: number) => Math.abs(x) >= HUGE) };
      case "pad":
        return join([joined, { kind: Kind.constant, unbounded: Math.abs(op.value) >= HUGE }]);
      case "map":
        return inputs.some((id) => !["f32", "f16"].includes(body.types[id].dtype))
          ? join([joined, WIDE])
          : joined;
      case "reduce":
      case "scan":
        return joined.kind === Kind.narrow && (op.fn === "add" || op.fn === "mul") ? WIDE : joined;
      case "dot":
      case "conv": {
        if (joined.kind === Kind.constant) return joined;
        // An outer product is elementwise work, such as positions times frequencies.
        if (macsOf(node, body) === size) return args.some(({ kind }) => kind === Kind.wide) ? WIDE : joined;
        if (isInnerProduct(node, body)) return WIDE;
        return exact ? joined : NARROW;
      }
      case "gather":
        // Rows of a table of weights are activations.
        return args[0].kind === Kind.constant || args[0].kind === Kind.wide || exact
          ? join([joined, WIDE])
          : NARROW;
      case "scatter":
        // A table that is state, or that adds up gradients, is as good as a sum.
        return args[0].kind !== Kind.narrow && (args[0].kind >= Kind.trained || op.fn === "add")
          ? join([args[0], WIDE])
          : joined;
      case "accumulate":
      case "host":
      case "vertex":
        return WIDE;
      default:
        return joined;
    }
  }
}

export function planPrecision(main: Body): Plan {
  return new Planner(assignedKeys(main)).plan(main, [], []);
}
