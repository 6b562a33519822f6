// What a gradient rule is given, and the record of a forward pass that it reads from.
import type { Node, OpKind, OpOf, ValueId } from "../../ir/graph/graph.js";
import { currentScope, inScope } from "../scope.js";
import type { Frame, Value } from "../value.js";
import type { Totals } from "./totals.js";

/** A forward pass under differentiation. Its nodes with bodies may be given more results. */
export interface Tape {
  readonly frame: Frame;
  /** A forward value, for the backward pass. It is kept only if an op then uses it. */
  read(id: ValueId): Value;
}

/** One forward node, on the way back. */
export interface Step<K extends OpKind = OpKind> {
  readonly node: Node<OpOf<K>>;
  readonly op: OpOf<K>;
  readonly inputs: readonly Value[];
  /** The first result, and its gradient. */
  readonly y: Value;
  readonly g: Value;
  /** The gradient of each result; undefined where it is zero. */
  readonly gradients: readonly (Value | undefined)[];
  /** Adds to the gradient of an operand. `term` is traced only if that gradient is needed. */
  give(operand: number, term: () => Value | undefined): void;
  readonly pass: Pass;
}

/** The backward pass over one body. */
export interface Pass {
  readonly tape: Tape;
  /** As they were before this pass changed any. */
  readonly nodes: readonly Node[];
  /** The values that need a gradient. */
  readonly varying: ReadonlySet<ValueId>;
  readonly totals: Totals;
  /** Undefined for a value whose own gradient was asked for, so that no rule skips over it. */
  producerOf(id: ValueId): Node | undefined;
}

export type Rule<K extends OpKind> = (step: Step<K>) => void;

/** Runs `fn` with the origin and the place of a forward node. */
export function inBackwardOf<T>({ origin, hints }: Pick<Node, "origin" | "hints">, fn: () => T): T {
  const { recompute: _, sideBySide: __, split: ___, serialSplit: ____, ...kept } = hints;
  return inScope({ ...currentScope(), origin: { ...origin, pass: "backward" }, hints: kept }, fn);
}
