// Rewrites a body so that each of some chains of its nodes is a loop over slices.

import type { DType } from "../../ir/base/dtype.js";
import { type Combiner, identityOf } from "../../ir/base/scalar-ops.js";
import type { Shape, TensorType } from "../../ir/base/shape.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { consumersOf, producersOf, valuesWhere } from "../../ir/graph/dataflow.js";
import type { Body, Node, ValueId } from "../../ir/graph/graph.js";
import { prune } from "../../ir/graph/rewrite.js";
import { type SliceAxes, sliceAxesOf } from "./slice-axes.js";
import { Writer } from "./writer.js";

export interface SlicedChain {
  /** In the body's order. */
  readonly members: ReadonlyMap<Node, SliceAxes>;
  /** Nodes among those that need the chain's results, and so move after it. */
  readonly deferred: ReadonlySet<Node>;
  readonly trips: number;
}

/** Values of which a loop makes its own slices: indices, broadcasts, and views of them. */
export function generatedValues(body: Body): Set<ValueId> {
  return valuesWhere(body, ({ op, inputs }, has) => {
    const isView = (op.kind === "reshape" || op.kind === "transpose") && has(inputs[0]);
    return isView || op.kind === "iota" || op.kind === "broadcast";
  });
}

/** Sums over slices are kept in 32 bits. */
function carriedType({ dtype, shape }: TensorType, fn: Combiner): TensorType {
  return { dtype: dtype === "f16" && fn === "add" ? ("f32" as DType) : dtype, shape };
}

class LoopWriter {
  private readonly inside = new BodyBuilder();
  private readonly operands: { id: ValueId; axis?: number }[] = [];
  /** By a value and the axis that it is sliced along. */
  private readonly values = new Map<string, ValueId>();

  constructor(
    private readonly body: Body,
    private readonly chain: SlicedChain,
    private readonly outside: BodyBuilder,
    private readonly renamed: ValueId[],
    private readonly producers: readonly Node[],
    private readonly generated: ReadonlySet<ValueId>,
  ) {}

  /** `isUsed` says whether anything outside the chain reads a value. */
  write(isUsed: (id: ValueId) => boolean): void {
    const { body, inside, outside, chain } = this;
    const members = [...chain.members];
    const totals = members.flatMap(([node, { output: fn }]) => {
      if (typeof fn === "number") return [];
      const type = carriedType(body.types[node.outputs[0]], fn);
      this.operands.push({ id: new Writer(outside, node).full(type, identityOf(fn, type.dtype)) });
      return [{ node, fn, type, id: inside.param(type) }];
    });
    const joined: { old: ValueId; id: ValueId; axis: number }[] = [];
    for (const [node, way] of members) {
      const outputs = this.copy(node, way);
      const total = totals.find((each) => each.node === node);
      const writer = new Writer(inside, unlabelled(node));
      if (total) total.id = writer.map(total.fn, total.id, writer.cast(outputs[0], total.type.dtype));
      for (const [i, old] of node.outputs.entries()) {
        if (typeof way.output !== "number") continue;
        this.values.set(`${old} ${way.output}`, outputs[i]);
        if (isUsed(old)) joined.push({ old, id: outputs[i], axis: way.output });
      }
    }
    const { origin, hints } = unlabelled(members[members.length - 1][0]);
    const results = outside.add(
      {
        kind: "loop",
        body: prune(inside.finish([...totals, ...joined].map(({ id }) => id))),
        trips: chain.trips,
        slices: {
          operandAxes: this.operands.map(({ axis }) => axis),
          resultAxes: joined.map(({ axis }) => axis),
        },
      },
      this.operands.map(({ id }) => id),
      { ...origin, op: "slices" },
      { ipu: hints.ipu },
    );
    for (const [i, { node }] of totals.entries())
      this.renamed[node.outputs[0]] = new Writer(outside, unlabelled(node)).cast(
        results[i],
        body.types[node.outputs[0]].dtype,
      );
    for (const [i, { old }] of joined.entries()) this.renamed[old] = results[totals.length + i];
  }

  private sliceShape(id: ValueId, axis: number | Combiner | undefined): Shape {
    const { shape } = this.body.types[id];
    return typeof axis === "number" ? shape.with(axis, shape[axis] / this.chain.trips) : shape;
  }

  /** The node, for one slice. */
  private copy(
    node: Node,
    way: Pick<SliceAxes, "inputs"> & { output?: SliceAxes["output"] },
  ): readonly ValueId[] {
    const op =
      "shape" in node.op ? { ...node.op, shape: this.sliceShape(node.outputs[0], way.output) } : node.op;
    return this.inside.copy(
      { ...node, op },
      this.body,
      node.inputs.map((id, i) => this.valueOf(id, way.inputs[i])),
    );
  }

  private valueOf(id: ValueId, axis: number | undefined): ValueId {
    const key = `${id} ${axis}`;
    if (!this.values.has(key))
      this.values.set(key, this.generate(id, axis) ?? this.param(this.renamed[id], axis));
    return this.values.get(key) as ValueId;
  }

  private param(id: ValueId, axis: number | undefined): ValueId {
    const { dtype, shape } = this.outside.types[id];
    this.operands.push({ id, axis });
    return this.inside.param({
      dtype,
      shape: axis === undefined ? shape : shape.with(axis, shape[axis] / this.chain.trips),
    });
  }

  private generate(id: ValueId, axis: number | undefined): ValueId | undefined {
    const node = this.producers[id];
    if (!this.generated.has(id)) return undefined;
    const { op } = node;
    if (op.kind === "iota" && op.axis === axis) {
      // Each slice counts from where the last one ended.
      const counting = new Writer(this.outside, node).add({
        ...op,
        shape: op.shape.map((size, each) => (each === axis ? size : 1)),
      });
      return new Writer(this.inside, node).add(
        { kind: "broadcast", shape: this.sliceShape(id, axis) },
        this.param(counting, axis),
      );
    }
    if (axis === undefined || op.kind === "iota") return this.copy(node, { inputs: [], output: axis })[0];
    const way = sliceAxesOf(node, this.body).find(({ output }) => output === axis);
    const along = way?.inputs[0];
    const divides =
      along === undefined || this.body.types[node.inputs[0]].shape[along] % this.chain.trips === 0;
    return way && divides ? this.copy(node, way)[0] : undefined;
  }
}

/** A product's row is for the product alone. */
function unlabelled(node: Node): Node {
  return { ...node, origin: { ...node.origin, label: undefined } };
}

/** The chains do not overlap. `changed` has the nodes whose own bodies have been rewritten. */
export function withLoops(
  body: Body,
  chains: readonly SlicedChain[],
  changed: ReadonlyMap<Node, Node>,
): Body {
  const into = new BodyBuilder();
  const [producers, users] = [producersOf(body), consumersOf(body)];
  const renamed: ValueId[] = [];
  for (const id of body.params) renamed[id] = into.param(body.types[id]);
  const copy = (node: Node): void => into.copyRenaming(changed.get(node) ?? node, body, renamed);
  const generated = generatedValues(body);
  // What a loop makes cannot be made again by a later one, since its operands stay inside.
  for (const { members } of chains) for (const { outputs } of members.keys()) generated.delete(outputs[0]);
  const moved = new Set(chains.flatMap(({ members, deferred }) => [...members.keys(), ...deferred]));
  const ends = new Map(chains.map((chain) => [[...chain.members.keys()].at(-1), chain]));
  for (const node of body.nodes) {
    const chain = ends.get(node);
    if (!moved.has(node)) copy(node);
    if (!chain) continue;
    new LoopWriter(body, chain, into, renamed, producers, generated).write(
      (id) => body.results.includes(id) || users[id].some((user) => !chain.members.has(user)),
    );
    for (const later of body.nodes.filter((each) => chain.deferred.has(each))) copy(later);
  }
  return prune(into.finish(body.results.map((id) => renamed[id])));
}
