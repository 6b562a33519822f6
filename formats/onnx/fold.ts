// Finds the contents of a traced value while importing, by evaluating the primitives that lead to it.
// Ops are thus written once: shape arithmetic is traced like any other, evaluated if some op asks for
// its result, and then dropped as dead code.

import { currentFrame, type Frame, type Value } from "../../dsl/value.js";
import type { HostArray } from "../../ir/base/array.js";
import { product, type TensorType } from "../../ir/base/shape.js";
import { evaluate } from "../../ir/graph/evaluate.js";
import { type Body, isOp, type Node, type OpKind, type ValueId } from "../../ir/graph/graph.js";
import { LIMITS } from "./limits.js";

/** Contents, with the names of the inputs that they came from, or else the reason that there are none. */
export type Folded =
  | { readonly array: HostArray; readonly inputs: readonly string[] }
  | { readonly array?: undefined; readonly reason: string; readonly missingInput?: string };

type Place = readonly [Frame, ValueId];

const ON_DEVICE: readonly OpKind[] = ["dot", "conv", "windows", "sort", "loop", "cond"];

function evaluateNode(
  { op, outputs }: Node,
  body: Pick<Body, "types">,
  args: HostArray[],
): HostArray | undefined {
  if (op.kind === "mark") return args[0];
  if (op.kind !== "call") return evaluate(op, args, body.types[outputs[0]]);
  // An op with a gradient of its own, such as Relu, is traced as a call.
  const values = new Map(op.body.params.map((id, i) => [id, args[i]]));
  for (const node of op.body.nodes) {
    const value = evaluateNode(
      node,
      op.body,
      node.inputs.map((id) => values.get(id) as HostArray),
    );
    if (!value) return undefined;
    values.set(node.outputs[0], value);
  }
  return outputs.length === 1 ? values.get(op.body.results[0]) : undefined;
}

export class ConstantFolder {
  private readonly done = new WeakMap<Frame, Folded[]>();
  private budget = LIMITS.foldedInAll;

  constructor(
    private readonly mostElements: number,
    /** What an input or state node holds. */
    private readonly source: (node: Node, type: TensorType) => Folded,
    /** What to take a mask for when it is unknown and is cast to numbers. */
    private readonly assume?: (mask: Value) => Folded,
  ) {}

  fold(value: Value): Folded {
    const frame = currentFrame();
    const goal: Place = [frame, frame.idOf(value)];
    // A chain of ops can be longer than the call stack is deep.
    const pending = [goal];
    for (let place = pending.at(-1); place; place = pending.at(-1)) {
      const step = this.resultAt(place) ?? this.advance(place);
      if (Array.isArray(step)) pending.push(step as Place);
      else {
        this.resultsIn(place[0])[place[1]] = step as Folded;
        pending.pop();
      }
    }
    return this.resultAt(goal) as Folded;
  }

  private resultsIn(frame: Frame): Folded[] {
    if (!this.done.has(frame)) this.done.set(frame, []);
    return this.done.get(frame) as Folded[];
  }

  private resultAt([frame, id]: Place): Folded | undefined {
    return this.resultsIn(frame)[id];
  }

  /** The result, or the value to find first. */
  private advance([frame, id]: Place): Folded | Place {
    const node = frame.builder.producer(id);
    if (!node) {
      const outer = [...frame.captured].find(([, param]) => param === id)?.[0];
      if (!outer || !frame.parent) return { reason: "changes from one trip of a loop to the next" };
      const place: Place = [frame.parent, frame.parent.idOf(outer)];
      return this.resultAt(place) ?? place;
    }
    if (node.op.kind === "constant") return { array: node.op.value, inputs: [] };
    const onDevice = { reason: `is computed on the device by ${node.origin.op} "${node.origin.path}"` };
    if (ON_DEVICE.includes(node.op.kind)) return onDevice;
    const count = product(frame.builder.types[id].shape);
    if (count > Math.min(this.mostElements, this.budget))
      return { reason: "takes more elements to work out than the limit for shape arithmetic" };
    if (node.op.kind === "input" || node.op.kind === "state")
      return this.source(node, frame.builder.types[id]);
    const args: HostArray[] = [];
    const inputs = new Set<string>();
    // The test that a mark may have is no part of its value.
    for (const operand of node.op.kind === "mark" ? node.inputs.slice(0, 1) : node.inputs) {
      let folded = this.resultAt([frame, operand]);
      const countsMask =
        isOp(node, "map") && node.op.fn === "cast" && frame.builder.types[operand].dtype === "bool";
      if (folded && !folded.array && countsMask && this.assume) folded = this.assume(frame.valueAt(operand));
      if (!folded?.array) return folded ?? [frame, operand];
      args.push(folded.array);
      for (const name of folded.inputs) inputs.add(name);
    }
    this.budget -= args.reduce((total, { data }) => total + data.length, count);
    const array = evaluateNode(node, frame.builder, args);
    return array ? { array, inputs: [...inputs] } : onDevice;
  }
}
