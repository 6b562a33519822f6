// Makes a computed infinity saturate when it is stored as f16, as any other result past ±65504 does.
//
// Elementwise work is computed in f32, where `log(0)` and `exp(100)` are infinite, and the chip turns an
// f32 infinity into NaN when it narrows one. So wherever interval analysis cannot rule that out, the
// value is limited first, on the side that needs it:
//
//   y = f16(log(x))   becomes   t = log(x); y = f16(select(t <= -65504, -65504, t))
//
// `min` and `max` would be cheaper, but they drop a NaN.

import { HALF_MAX } from "../../ir/base/dtype.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { assignedKeys } from "../../ir/graph/dataflow.js";
import { type Body, bodiesOf, isOp, type Node, type State, type ValueId } from "../../ir/graph/graph.js";
import { interpret, mapBodies, ownOperands } from "../../ir/graph/rewrite.js";
import { fuse } from "./fuse.js";
import { isFiniteRange, type Range, Ranges, UNBOUNDED, WITHIN_HALF } from "./ranges.js";
import { Writer } from "./writer.js";

/** `x` with ±65504 in the place of whatever is `threshold` or more in size, on each side where `range` is infinite. */
export function limited(w: Writer, x: ValueId, threshold: number, range: Range = UNBOUNDED): ValueId {
  const number = (value: number): ValueId => w.full(w.into.types[x], value);

  const capped =
    range.high === Infinity ? w.select(w.map("le", number(threshold), x), number(HALF_MAX), x) : x;
  return range.low === -Infinity
    ? w.select(w.map("le", capped, number(-threshold)), number(-HALF_MAX), capped)
    : capped;
}

/** The results of maps that only other maps of the same fused unit read. A cast always rounds. */
function unroundedIn(body: Body): Set<ValueId> {
  const found = new Set<ValueId>();
  for (const { nodes, outputs } of fuse(body).units) {
    const stored = [...outputs, ...nodes.flatMap((node) => (isOp(node, "reduce") ? node.inputs : []))];
    for (const {
      op,
      outputs: [id],
    } of nodes)
      if (op.kind === "map" && op.fn !== "cast" && !stored.includes(id)) found.add(id);
  }
  return found;
}

/** A `cast` that the user wrote is the chip's own. An optimiser's update is finite unless a gradient is not. */
function saturates({ op, origin }: Node): boolean {
  const isUsersCast = origin.op === "cast" && origin.pass !== "backward";
  return op.kind === "map" && op.fn !== "bitcast" && !isUsersCast && origin.pass !== "update";
}

function holdsHalves(body: Body): boolean {
  return (
    body.types.some(({ dtype }) => dtype === "f16") ||
    body.nodes.some(({ op }) => bodiesOf(op).some(holdsHalves))
  );
}

class Saturation {
  /** By body, and then by which of its parameters are finite. */
  private readonly done = new Map<Body, Map<string, Body>>();

  constructor(private readonly finiteStates: ReadonlySet<string>) {}

  of(body: Body, finiteParams: readonly boolean[]): Body {
    const known = this.done.get(body) ?? new Map<string, Body>();
    const key = finiteParams.join();
    const result = known.get(key) ?? (holdsHalves(body) ? this.rewrite(body, finiteParams) : body);
    this.done.set(body, known.set(key, result));
    return result;
  }

  private rewrite(body: Body, finiteParams: readonly boolean[]): Body {
    const unrounded = unroundedIn(body);
    const ranges = new Ranges(body, {
      params: finiteParams.map((finite) => (finite ? WITHIN_HALF : UNBOUNDED)),
      finiteStates: this.finiteStates,
      unrounded: (id) => unrounded.has(id),
    });
    const into = new BodyBuilder();
    const results = interpret(body, into.paramsLike(body), (node, inputs) => {
      const [result] = node.outputs;
      const carried = node.op.kind === "loop" ? node.outputs.length : 0;
      const finiteOperands = (): boolean[] =>
        node.inputs
          .slice(ownOperands(node.op))
          .map((id, i) => (i < carried ? body.types[id].dtype !== "f32" : isFiniteRange(ranges.of(id))));
      const op = mapBodies(node.op, (inner) => this.of(inner, finiteOperands()));
      const copy = (operands: readonly ValueId[]): readonly ValueId[] =>
        into.copy({ ...node, op }, body, operands);
      const limit = (x: ValueId): ValueId =>
        limited(new Writer(into, node), x, HALF_MAX, ranges.beforeRounding(result));
      const narrows = saturates(node) && body.types[result].dtype === "f16" && !unrounded.has(result);
      const isCast = op.kind === "map" && op.fn === "cast";
      return !narrows ? copy(inputs) : isCast ? copy(inputs.map(limit)) : copy(inputs).map(limit);
    });
    return into.finish(results);
  }
}

/** Weights are taken to be finite: `half` limits the frozen ones at load. A buffer that runs write may hold anything. */
export function finiteStatesOf(main: Body, states: readonly State[]): Set<string> {
  const assigned = assignedKeys(main);
  const finite = states.filter(({ key, role }) => role !== "buffer" || !assigned.has(key));
  return new Set(finite.map(({ key }) => key));
}

export function saturate(main: Body, states: readonly State[]): Body {
  return new Saturation(finiteStatesOf(main, states)).of(main, []);
}
