// Reverse-mode differentiation of one body: visits its nodes from the last to the first, and adds the
// backward nodes to the current frame.
import { producersOf } from "../../ir/graph/dataflow.js";
import type { Node, OpKind, ValueId } from "../../ir/graph/graph.js";
import type { Value } from "../value.js";
import { callRule, condRule } from "./calls.js";
import { loopRule } from "./loops.js";
import { inBackwardOf, type Pass, type Rule, type Step, type Tape } from "./rule.js";
import { PLAIN_RULES } from "./rules.js";
import { Totals } from "./totals.js";
import { resultsThatVary, varyingIn } from "./varying.js";

/** From the gradients of some values, `seeds`, finds that of each of `wanted`. Undefined is zero. */
export function sweep(
  tape: Tape,
  seeds: readonly (readonly [ValueId, Value | undefined])[],
  wanted: readonly ValueId[],
): (Value | undefined)[] {
  // Built here because the rules for bodies call this function in turn.
  const rules: { [K in OpKind]: Rule<K> } = {
    ...PLAIN_RULES,
    call: callRule,
    cond: condRule,
    loop: loopRule,
  };
  const { types } = tape.frame.builder;
  const nodes = [...tape.frame.builder.nodes];
  const varying = varyingIn({ types, nodes }, wanted);
  const producers: (Node | undefined)[] = producersOf({ nodes });
  for (const id of wanted) producers[id] = undefined;
  const totals = new Totals();
  const pass: Pass = { tape, nodes, varying, totals, producerOf: (id) => producers[id] };
  for (const [id, gradient] of seeds) if (gradient && varying.has(id)) totals.add(id, gradient);
  for (const node of nodes.toReversed()) {
    const gradients = node.outputs.map((id) => (types[id].shape.includes(0) ? undefined : totals.get(id)));
    if (!gradients.some(Boolean) || !passesGradient(node, varying, wanted)) continue;
    const step: Step = {
      node,
      op: node.op,
      inputs: node.inputs.map((id) => tape.read(id)),
      y: tape.read(node.outputs[0]),
      g: gradients[0] as Value,
      gradients,
      pass,
      give(operand, term) {
        const id = node.inputs[operand];
        const value = varying.has(id) && !types[id].shape.includes(0) ? term() : undefined;
        if (value) totals.add(id, value);
      },
    };
    inBackwardOf(node, () => (rules[node.op.kind] as Rule<OpKind>)(step));
  }
  return wanted.map((id) => totals.get(id));
}

/** A wanted value has a gradient whatever made it, even an op that passes none on. */
function passesGradient(node: Node, varying: ReadonlySet<ValueId>, wanted: readonly ValueId[]): boolean {
  if (!node.outputs.some((id) => wanted.includes(id))) return true;
  return resultsThatVary(
    node,
    node.inputs.map((id) => varying.has(id)),
  ).includes(true);
}
