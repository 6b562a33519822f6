// Differentiating inside a body. The backward body reads forward values as it needs them; afterwards
// the forward node is replaced by one that also returns those values, its residuals.

import type { TensorType } from "../../ir/base/shape.js";
import { producersOf } from "../../ir/graph/dataflow.js";
import type { Body, Node, OpKind, ValueId } from "../../ir/graph/graph.js";
import { emitAgain } from "../body.js";
import { currentScope, inScope } from "../scope.js";
import { currentFrame, Frame, inFrame, Value } from "../value.js";
import { inBackwardOf, type Tape } from "./rule.js";

/** A value of the current frame that is made only when an op uses it. */
export class Lazy extends Value {
  readonly #owner = currentFrame();
  readonly #make: () => Value;

  constructor(type: TensorType, make: () => Value) {
    super(type);
    this.#make = make;
  }

  enter(frame: Frame): ValueId {
    return frame === this.#owner ? inFrame(frame, () => frame.idOf(this.#make())) : frame.capture(this);
  }
}

/** Ops that the backward body repeats rather than saves: they are free, and their results no smaller than their operands. */
const REBUILT: readonly OpKind[] = [
  "constant",
  "iota",
  "reshape",
  "transpose",
  "broadcast",
  "reverse",
  "pad",
  "windows",
];

export interface Reading {
  /** What stands for a parameter or a result outside the body, if anything does. */
  outside(id: ValueId): Value | undefined;
  /** Whether more nodes than the cheap ones are computed again. */
  rebuilds?(node: Node): boolean;
  /** What stands for the residual of this number. */
  fetch(residual: number, type: TensorType): Value;
}

/** An open copy of a forward body, read from the current frame. */
export class InnerTape implements Tape {
  readonly frame = new Frame();
  readonly residuals: ValueId[] = [];
  private readonly producers: readonly (Node | undefined)[];
  private readonly values = new Map<ValueId, Value>();
  private readonly owner = currentFrame();

  constructor(
    body: Body,
    private readonly reading: Reading,
  ) {
    const { types, nodes } = this.frame.builder;
    for (const type of body.types) types.push(type);
    for (const node of body.nodes) nodes.push(node);
    this.producers = producersOf(body);
  }

  read(id: ValueId): Value {
    const value =
      this.values.get(id) ??
      inFrame(this.owner, () => new Lazy(this.frame.builder.types[id], () => this.make(id)));
    this.values.set(id, value);
    return value;
  }

  private make(id: ValueId): Value {
    const outside = this.reading.outside(id);
    if (outside) return outside;
    const node = this.producers[id];
    if (node && (REBUILT.includes(node.op.kind) || this.reading.rebuilds?.(node))) {
      const again = (): Value[] =>
        emitAgain(
          node.op,
          node.inputs.map((input) => this.read(input)),
        );
      return inBackwardOf(node, again)[node.outputs.indexOf(id)];
    }
    return this.reading.fetch(this.residuals.push(id) - 1, this.frame.builder.types[id]);
  }

  /** The body as it now is, with these parameters and results. */
  close(params: readonly ValueId[], results: readonly ValueId[]): Body {
    return { ...this.frame.builder.finish(results), params };
  }
}

/** Traces more of the forward pass in `frame`, as part of `node`. */
export function inForwardOf<T>(frame: Frame, { origin, hints }: Node, fn: () => T): T {
  return inScope({ ...currentScope(), origin, hints }, () => inFrame(frame, fn));
}

/**
 * Replaces a node of the tape by those that `build` adds. The last of them gives the old node's
 * results and then more, which are returned.
 */
export function extend(tape: Tape, node: Node, build: (operands: Value[]) => void): Value[] {
  const { nodes } = tape.frame.builder;
  const count = nodes.length;
  inForwardOf(tape.frame, node, () => build(node.inputs.map((id) => tape.frame.valueAt(id))));
  const added = nodes.splice(count);
  const last = added[added.length - 1];
  const extra = last.outputs.slice(node.outputs.length);
  nodes.splice(nodes.indexOf(node), 1, ...added.with(-1, { ...last, outputs: [...node.outputs, ...extra] }));
  return extra.map((id) => tape.read(id));
}
