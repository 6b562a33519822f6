import type { HostArray } from "../base/array.js";
import type { TensorType } from "../base/shape.js";
import type { Body, Hints, Node, Op, Origin, ValueId } from "./graph.js";
import { inferTypes, type SourceKind } from "./infer.js";

/** Appends nodes to a body, inferring and checking their types. Tracing and passes both use it. */
export class BodyBuilder {
  readonly types: TensorType[] = [];
  readonly params: ValueId[] = [];
  readonly nodes: Node[] = [];
  private readonly producers: (Node | undefined)[] = [];

  param(type: TensorType): ValueId {
    const id = this.types.push(type) - 1;
    this.params.push(id);
    return id;
  }

  /** Adds a parameter for each of another body's. */
  paramsLike(body: Body): ValueId[] {
    return body.params.map((id) => this.param(body.types[id]));
  }

  add(
    op: Exclude<Op, { kind: SourceKind }>,
    inputs: readonly ValueId[],
    origin: Origin,
    hints: Hints = {},
  ): readonly ValueId[] {
    const types = inferTypes(
      op,
      inputs.map((id) => this.types[id]),
    );
    return this.append(op, inputs, types, origin, hints);
  }

  source(
    op: Extract<Op, { kind: SourceKind }>,
    type: TensorType,
    origin: Origin,
    hints: Hints = {},
  ): ValueId {
    return this.append(op, [], [type], origin, hints)[0];
  }

  /** Adds a node of another body again, over new operands. */
  copy(node: Node, from: Body, inputs: readonly ValueId[]): readonly ValueId[] {
    const { op, origin, hints } = node;
    if (op.kind === "input" || op.kind === "state")
      return [this.source(op, from.types[node.outputs[0]], origin, hints)];
    return this.add(op, inputs, origin, hints);
  }

  /** The same, where `renamed` gives the new value for each old one. It gains the node's results. */
  copyRenaming(node: Node, from: Body, renamed: ValueId[]): void {
    const inputs = node.inputs.map((id) => renamed[id]);
    for (const [i, id] of this.copy(node, from, inputs).entries()) renamed[node.outputs[i]] = id;
  }

  /** The node that defines a value, or undefined for a parameter. */
  producer(id: ValueId): Node | undefined {
    return this.producers[id];
  }

  /** The constant that a value comes from, through any number of one-operand ops that `passes` accepts. */
  constantBehind(id: ValueId, passes: (op: Op) => boolean): HostArray | undefined {
    const node = this.producers[id];
    if (node?.op.kind === "constant") return node.op.value;
    return node && passes(node.op) ? this.constantBehind(node.inputs[0], passes) : undefined;
  }

  /** The number that every element of a value is, if it is a constant of one element, reshaped or broadcast. */
  numberBehind(id: ValueId): number | undefined {
    const value = this.constantBehind(id, ({ kind }) => kind === "broadcast" || kind === "reshape");
    return value?.data.length === 1 ? value.item() : undefined;
  }

  finish(results: readonly ValueId[] = []): Body {
    return { types: this.types, params: this.params, nodes: this.nodes, results };
  }

  private append(
    op: Op,
    inputs: readonly ValueId[],
    types: TensorType[],
    origin: Origin,
    hints: Hints,
  ): readonly ValueId[] {
    const outputs = types.map(({ dtype, shape }) => this.types.push({ dtype, shape }) - 1);
    const node = { op, inputs, outputs, origin, hints };
    this.nodes.push(node);
    for (const id of outputs) this.producers[id] = node;
    return outputs;
  }
}
