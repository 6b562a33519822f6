// The graph's part in `halfMath: "f16"`. It changes no value, but prepares each fused unit for
// ir/vertex/half-math.ts, which sees one vertex at a time. The body must not be simplified afterwards.
//
// A value stays f16 until the unit that reads it, where fusion would widen it in the unit that makes it:
//
//   e = f32(f16(exp(x))); e / sum(e)   becomes   h = f16(exp(x)); f32(h) / sum(f32(h))
//
// And operands are annotated with what is known of their size. A vertex reads a product's f16 result as its f32
// sums, and could not tell them, or a trained bias, from a mask that holds an infinity.

import { BodyBuilder } from "../../ir/graph/builder.js";
import { producersOf } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type State, type ValueId } from "../../ir/graph/graph.js";
import { isProduct } from "../../ir/graph/products.js";
import { interpret, isView, mapBodies, prune } from "../../ir/graph/rewrite.js";
import { STANDS_FOR_HALF } from "../../ir/vertex/half-math.js";
import { fuse, type Unit } from "./fuse.js";
import { oncePerBody } from "./once-per-body.js";
import { Ranges } from "./ranges.js";
import { finiteStatesOf } from "./saturate.js";
import { Writer } from "./writer.js";

const isCast = (node: Node | undefined): boolean => isOp(node, "map") && node.op.fn === "cast";

class Preparation {
  private readonly into = new BodyBuilder();
  private readonly renamed: ValueId[] = [];
  private readonly units = new Map<ValueId, Unit>();
  private readonly producers: readonly (Node | undefined)[];
  /** For f32 values that were only widened: the new f16 value. */
  private readonly halves = new Map<ValueId, ValueId>();
  /** What each unit reads in the place of its operands. */
  private readonly operands = new Map<Unit, Map<ValueId, ValueId>>();

  constructor(
    private readonly body: Body,
    private readonly ranges: Ranges,
  ) {
    this.producers = producersOf(body);
    for (const unit of fuse(body).units)
      for (const node of unit.nodes) for (const id of node.outputs) this.units.set(id, unit);
  }

  run(inner: (body: Body) => Body): Body {
    const { body, into, renamed, halves } = this;
    const copy = (node: Node): readonly ValueId[] => {
      const { op, inputs, outputs } = node;
      const isFused = op.kind === "map" || op.kind === "reduce";
      const operands = inputs.map((id) => (isFused ? this.operand(id, node) : renamed[id]));
      const results = into.copy({ ...node, op: mapBodies(op, inner) }, body, operands);

      const viewed =
        isView(op) && inputs.length === 1 && op.kind !== "pad" ? halves.get(inputs[0]) : undefined;
      if (viewed !== undefined) halves.set(outputs[0], into.copy(node, body, [viewed])[0]);
      else if (this.widensOwnResult(node)) halves.set(outputs[0], renamed[inputs[0]]);
      return results;
    };
    return prune(into.finish(interpret(body, into.paramsLike(body), copy, renamed)));
  }

  /** Only what has been rounded: f16 arithmetic inside a unit has not. */
  private widensOwnResult(node: Node): boolean {
    const { types } = this.body;
    const [[x], [y]] = [node.inputs, node.outputs];
    if (!isCast(node) || types[x].dtype !== "f16" || types[y].dtype !== "f32") return false;
    if (isOp(this.producers[this.viewed(x)], "reduce")) return true;
    return isCast(this.producers[x]) && this.units.get(x) === this.units.get(y);
  }

  private operand(id: ValueId, user: Node): ValueId {
    const unit = this.units.get(user.outputs[0]) as Unit;
    if (this.units.get(id) === unit) return this.renamed[id];
    const known = this.operands.get(unit) ?? new Map<ValueId, ValueId>();
    if (!known.has(id)) known.set(id, this.entering(id, unit, new Writer(this.into, user)));
    this.operands.set(unit, known);
    return known.get(id) as ValueId;
  }

  private entering(id: ValueId, unit: Unit, w: Writer): ValueId {
    const { types } = this.body;
    const { dtype, shape } = types[id];
    const half = this.halves.get(id);
    // A view ends a unit, even one that changes nothing.
    if (half !== undefined) return w.cast(w.reshape(half, shape), "f32");
    const { low, high } = this.ranges.of(id);
    const bound = Math.ceil(Math.max(-low, high, 1));
    const label = dtype === "f16" ? STANDS_FOR_HALF : dtype === "f32" && bound < 2 ** 32 ? bound : undefined;
    const givesHalves =
      isOp(unit.nodes.at(-1), "map") && unit.outputs.some((output) => types[output].dtype === "f16");
    if (label === undefined || !givesHalves || !this.isComputedOrTrained(id)) return this.renamed[id];
    return w.add({ kind: "map", fn: "annotate" }, w.full({ dtype: "u32", shape }, label), this.renamed[id]);
  }

  /** The value that `id` is a view of, or else itself. */
  private viewed(id: ValueId): ValueId {
    const producer = this.producers[id];
    return producer && isView(producer.op) && producer.inputs.length === 1
      ? this.viewed(producer.inputs[0])
      : id;
  }

  /** Of f16 values, only a product's can reach a vertex as f32. A constant must stay one. */
  private isComputedOrTrained(id: ValueId): boolean {
    const producer = this.producers[this.viewed(id)];
    if (this.body.types[id].dtype === "f16") return producer !== undefined && isProduct(producer);
    return !isOp(producer, "constant");
  }
}

export function prepareHalfMath(main: Body, states: readonly State[]): Body {
  const finiteStates = finiteStatesOf(main, states);
  return oncePerBody(main, (body, inner) =>
    new Preparation(body, new Ranges(body, { finiteStates })).run(inner),
  );
}
