// Carries one scalar from node to node in the order that they run, through loops, branches and calls.

import type { TensorType } from "../../ir/base/shape.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { type Body, bodiesOf, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { RandomBits, randomState } from "../../ir/graph/random.js";
import { interpret, mapBodies, prune } from "../../ir/graph/rewrite.js";
import { Writer } from "./writer.js";

/** The scalar's latest value. */
export interface Thread {
  value: ValueId;
}

export type Replacement = (inputs: readonly ValueId[], w: Writer, thread: Thread) => readonly ValueId[];

/** For a body, what to put in the place of each of its nodes that uses the scalar. */
export type Replacer = (body: Body) => (node: Node) => Replacement | undefined;

export class Threading {
  private readonly done = new Map<Body, Body>();
  private readonly using = new Map<Body, boolean>();

  constructor(private readonly replacer: Replacer) {}

  uses(body: Body): boolean {
    const replacement = this.using.has(body) ? undefined : this.replacer(body);
    const uses =
      this.using.get(body) ??
      body.nodes.some((node) => replacement?.(node) || bodiesOf(node.op).some((inner) => this.uses(inner)));
    this.using.set(body, uses);
    return uses;
  }

  /** Copies a body's nodes, and gives its results. */
  copy(body: Body, into: BodyBuilder, args: readonly ValueId[], thread: Thread): ValueId[] {
    const replacement = this.replacer(body);
    return interpret(body, args, (node, inputs) =>
      bodiesOf(node.op).some((inner) => this.uses(inner))
        ? this.control(node, inputs, into, thread)
        : (replacement(node)?.(inputs, new Writer(into, node), thread) ?? into.copy(node, body, inputs)),
    );
  }

  private control(node: Node, inputs: readonly ValueId[], into: BodyBuilder, thread: Thread): ValueId[] {
    // A loop's carried values come before its other operands.
    const after = node.op.kind === "loop" ? inputs.length - node.outputs.length : 0;
    const op = mapBodies(node.op, (body) => this.body(body, into.types[thread.value], after));
    const operands = inputs.toSpliced(inputs.length - after, 0, thread.value);
    const outputs = into.copy({ ...node, op }, into.finish(), operands);
    thread.value = outputs[outputs.length - 1];
    return outputs.slice(0, -1);
  }

  private body(body: Body, type: TensorType, after: number): Body {
    const known = this.done.get(body);
    if (known) return known;
    const into = new BodyBuilder();
    const at = body.params.length - after;
    const params = body.params
      .map((id) => body.types[id])
      .toSpliced(at, 0, type)
      .map((each) => into.param(each));
    const thread = { value: params[at] };
    const results = this.copy(body, into, params.toSpliced(at, 1), thread);
    const result = prune(into.finish([...results, thread.value]));
    this.done.set(body, result);
    return result;
  }
}

/** Makes f32 values in [0, 1), fresh at each call, from a thread of keys. */
export function uniform(w: Writer, thread: Thread, shape: TensorType["shape"]): ValueId {
  const random = new RandomBits<ValueId>(w.addNode);
  thread.value = random.derive(thread.value, 1);
  return random.uniform(thread.value, shape);
}

/** Threads a random key, which is unrelated to the model's own and to that of any other `stream`. */
export function withRandomKeys(main: Body, stream: number, replacer: Replacer): Body {
  if (!new Threading(replacer).uses(main)) return main;
  const { key, type } = randomState();
  const into = new BodyBuilder();
  const origin = { op: "random", path: "", source: "" };
  const random = new RandomBits<ValueId>((op, inputs) => into.add(op, inputs, origin)[0]);
  const state = into.source({ kind: "state", key }, type, origin);
  const isState = (node: Node): boolean => isOp(node, "state") && node.op.key === key;
  new Threading((body) => {
    const replacement = replacer(body);
    return (node) => (isState(node) ? () => [state] : replacement(node));
  }).copy(main, into, [], { value: random.derive(random.baseKey(state), -1 - stream) });
  if (!main.nodes.some(isState))
    into.add({ kind: "assign", key, every: "microBatch" }, [random.advance(state)], origin);
  return prune(into.finish());
}
