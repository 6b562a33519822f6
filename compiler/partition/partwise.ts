// Runs the optimiser's update on parts of tensors: a replica's shard, or pieces that take turns on the tiles.
// From the nodes that start it, the update stays in parts for as long as it is elementwise. Whole operands are cut
// on the way in, a sum over a whole tensor is totalled from its parts', and anything else joins them first.
import { product, range, type Shape, type TensorType } from "../../ir/base/shape.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { type Body, isOp, type Node, type OpOf, type ValueId } from "../../ir/graph/graph.js";
import { prune } from "../../ir/graph/rewrite.js";
import { Writer } from "../passes/writer.js";
import type { Roles } from "./roles.js";

/** How tensors are divided. Those of one shape are divided alike. */
export interface Division {
  shapesOf(whole: Shape): readonly Shape[];
  /** The op that reads a part of a state. Its key is also the one to assign. */
  stateOf(key: string, whole: Shape, part: number): OpOf<"state">;
  cut(writer: Writer, whole: ValueId, part: number): ValueId;
  join(writer: Writer, parts: readonly ValueId[], whole: Shape): ValueId;
  /** The sum of all, from a scalar for each part. */
  total(writer: Writer, sums: readonly ValueId[]): ValueId;
  /** A part of the result of a collective that starts the division, from its whole operand. */
  reduce?(writer: Writer, op: OpOf<"collective">, whole: ValueId): ValueId;
}

/** `starts`, and the maps that follow from them. */
export function followingElementwise(body: Body, roles: Roles, starts: (node: Node) => boolean): Set<Node> {
  const found = new Set<Node>();
  for (const node of body.nodes)
    if (starts(node) || (isOp(node, "map") && roles.operandsOf(node).some((operand) => found.has(operand))))
      found.add(node);
  return found;
}

class Partwise {
  private readonly into = new BodyBuilder();
  private readonly wholes: ValueId[] = [];
  private readonly parts: ValueId[][];
  /** Nodes wait until a result is needed whole, and are then written part by part, so one part is done with before the next. */
  private waiting: Node[] = [];

  constructor(
    private readonly body: Body,
    private readonly roles: Roles,
    private readonly divided: ReadonlySet<Node>,
    private readonly keys: ReadonlySet<string>,
    private readonly division: Division,
  ) {
    this.parts = body.types.map(() => []);
  }

  run(): Body {
    const { body, into, divided } = this;
    for (const node of body.nodes) {
      const { op, inputs, outputs } = node;
      if (divided.has(node) || (op.kind === "assign" && this.keys.has(op.key))) {
        if (op.kind !== "state") this.waiting.push(node);
        continue;
      }
      const readsParts = this.roles.operandsOf(node).some((operand) => divided.has(operand));
      if (readsParts) this.catchUp();
      const writer = new Writer(into, node);
      if (readsParts && op.kind === "reduce" && op.fn === "add" && !body.types[outputs[0]].shape.length) {
        const sums = this.allParts(inputs[0], node).map((part) => writer.add(op, part));
        this.wholes[outputs[0]] = this.division.total(writer, sums);
        continue;
      }
      const results = into.copy(
        node,
        body,
        inputs.map((id) => this.whole(id, writer, node)),
      );
      for (const [i, id] of outputs.entries()) this.wholes[id] = results[i];
    }
    this.catchUp();
    return prune(into.finish());
  }

  private shapesOf(id: ValueId): readonly Shape[] {
    return this.division.shapesOf(this.body.types[id].shape);
  }

  private catchUp(): void {
    for (let part = 0; this.waiting.length; part++) {
      for (const node of this.waiting) {
        const { op, inputs, outputs } = node;
        if (op.kind !== "assign") this.part(outputs[0], part, node);
        else {
          const { key } = this.division.stateOf(op.key, this.body.types[inputs[0]].shape, part);
          new Writer(this.into, node).add({ ...op, key }, this.part(inputs[0], part, node));
        }
      }
      this.waiting = this.waiting.filter(({ inputs }) => this.shapesOf(inputs[0]).length > part + 1);
    }
  }

  private allParts(id: ValueId, user: Node): ValueId[] {
    return range(this.shapesOf(id).length).map((part) => this.part(id, part, user));
  }

  private part(id: ValueId, part: number, user: Node): ValueId {
    this.parts[id][part] ??= this.newPart(id, part, user);
    return this.parts[id][part];
  }

  private newPart(id: ValueId, part: number, user: Node): ValueId {
    const { body, into, roles, division } = this;
    const node = roles.producers[id];
    const { op, inputs, origin, hints } = node;
    const type: TensorType = { ...body.types[id], shape: this.shapesOf(id)[part] };
    const writer = new Writer(into, node);
    const isDivided = this.divided.has(node);
    if (isDivided && op.kind === "state")
      return into.source(division.stateOf(op.key, body.types[id].shape, part), type, origin, hints);
    if (isDivided && op.kind === "collective" && division.reduce)
      return division.reduce(writer, op, this.whole(inputs[0], writer, node));
    if (op.kind === "broadcast" && product(body.types[inputs[0]].shape) === 1) {
      const single = writer.add({ kind: "reshape", shape: type.shape.map(() => 1) }, this.wholes[inputs[0]]);
      return writer.add({ kind: "broadcast", shape: type.shape }, single);
    }
    // Elementwise work is cut at its operands, so that no whole result is made for it.
    if (op.kind === "map" && (isDivided || roles.free.has(node) || roles.late.has(node)))
      return writer.add(op, ...inputs.map((each) => this.part(each, part, user)));
    return division.cut(new Writer(into, { origin: user.origin, hints }), this.wholes[id], part);
  }

  private whole(id: ValueId, writer: Writer, user: Node): ValueId {
    this.wholes[id] ??= this.division.join(writer, this.allParts(id, user), this.body.types[id].shape);
    return this.wholes[id];
  }
}

/** The results of the `divided` nodes, and the states of `keys`, then exist only in parts, unless they are joined. */
export function partwise(
  body: Body,
  roles: Roles,
  divided: ReadonlySet<Node>,
  keys: ReadonlySet<string>,
  division: Division,
): Body {
  return new Partwise(body, roles, divided, keys, division).run();
}
