// Gradients of `call` and `cond`: the same op again, over backward bodies.

import { sameType, showType } from "../../ir/base/shape.js";
import { type Body, isOp, type Node } from "../../ir/graph/graph.js";
import { closeBody, type OpenBody, outerValues, settle, traceBody } from "../body.js";
import { sameData } from "../finish.js";
import { emit, filled, zerosFor } from "../primitives.js";
import { refuse } from "../scope.js";
import { currentFrame, describe, inFrame, Value } from "../value.js";
import { type CustomRule, customRuleOf } from "./custom.js";
import { extend, InnerTape, inForwardOf, Lazy } from "./inner.js";
import type { Pass, Rule, Step } from "./rule.js";
import { sweep } from "./sweep.js";

/** Runs a custom rule, and checks what it gives. */
export function customTerms(
  { backward, arity }: CustomRule,
  g: Value,
  y: Value,
  inputs: readonly Value[],
): readonly (Value | undefined)[] {
  const terms = backward(g, y, inputs.slice(0, arity));
  if (!Array.isArray(terms) || terms.length !== arity)
    throw refuse(
      `the backward function must return a list of ${arity}, a gradient for each input, but returned ${Array.isArray(terms) ? `a list of ${terms.length}` : describe(terms)}`,
    );
  for (const [i, term] of terms.entries()) {
    if (term !== undefined && !(term instanceof Value && sameType(term, inputs[i])))
      throw refuse(`the gradient of input ${i} must be ${showType(inputs[i])}, but is ${describe(term)}`);
  }
  return terms;
}

function applyCustom(rule: CustomRule, { inputs, y, g, give }: Step<"call">): void {
  for (const [i, term] of customTerms(rule, g, y, inputs).entries()) give(i, () => term);
}

interface Branch {
  readonly body: Body;
  readonly tape: InnerTape;
  readonly backward: OpenBody;
  /** Which of the backward body's results are not zero. */
  readonly reached: readonly boolean[];
  /** The residuals, once the forward node gives them. */
  kept: readonly Value[];
}

/** Traces the backward pass of a body that runs at most once. `wanted` are positions among its parameters. */
function differentiate(body: Body, step: Omit<Step, "op">, wanted: readonly number[]): Branch {
  const args = step.inputs.slice(step.inputs.length - body.params.length);
  const around = currentFrame();
  let tape!: InnerTape;
  let reached: boolean[] = [];
  const backward = traceBody([], () => {
    tape = new InnerTape(body, {
      outside(id) {
        const result = body.results.indexOf(id);
        return (
          args[body.params.indexOf(id)] ??
          (result < 0 ? undefined : step.pass.tape.read(step.node.outputs[result]))
        );
      },
      fetch: (i, type) => inFrame(around, () => new Lazy(type, () => branch.kept[i])),
    });
    const seeds = body.results.map((id, i) => [id, distinct(step.gradients[i])] as const);
    const terms = sweep(
      tape,
      seeds,
      wanted.map((i) => body.params[i]),
    );
    reached = terms.map(Boolean);
    return terms.map((term, i) => term ?? zerosFor(args[wanted[i]]));
  });
  const branch: Branch = { body, tape, backward, reached, kept: [] };
  return branch;

  // A parameter of its own, even where two results have one gradient, so that equal calls stay equal.
  function distinct(gradient: Value | undefined): Value | undefined {
    return gradient && inFrame(around, () => new Lazy(gradient, () => gradient));
  }
}

/** Calls of equal bodies find the same gradients, so that they go on sharing their code. */
const twins = new WeakMap<Pass, Map<Node, Node[]>>();

function twinsOf(node: Node, pass: Pass): readonly Node[] {
  if (!twins.has(pass)) {
    const families: Node[][] = [];
    for (const each of pass.nodes) {
      if (!isOp(each, "call") || customRuleOf(each.op.body)) continue;
      const family = families.find(([first]) => sameData(first.op, each.op));
      if (family) family.push(each);
      else families.push([each]);
    }
    twins.set(pass, new Map(families.flatMap((family) => family.map((each) => [each, family]))));
  }
  return twins.get(pass)?.get(node) ?? [node];
}

export const callRule: Rule<"call"> = (step) => {
  const { node, op, pass } = step;
  const custom = customRuleOf(op.body);
  if (custom) return applyCustom(custom, step);
  const family = twinsOf(node, pass);
  const wanted = [...node.inputs.keys()].filter((i) =>
    family.some(({ inputs }) => pass.varying.has(inputs[i])),
  );
  const branch = differentiate(op.body, step, wanted);
  const { tape, backward } = branch;
  const forward = tape.close(op.body.params, [...op.body.results, ...tape.residuals]);
  branch.kept = extend(pass.tape, node, (operands) => emit({ kind: "call", body: forward }, operands));
  const { assigned, captured } = outerValues(backward);
  const terms = settle(
    emit({ kind: "call", body: closeBody(backward) }, [...assigned, ...captured]),
    assigned,
  );
  for (const [i, term] of terms.entries()) if (branch.reached[i]) step.give(wanted[i], () => term);
};

export const condRule: Rule<"cond"> = (step) => {
  const { node, op, pass } = step;
  const wanted = [...op.ifTrue.params.keys()].filter((i) => pass.varying.has(node.inputs[i + 1]));
  const [yes, no] = [op.ifTrue, op.ifFalse].map((body) => differentiate(body, step, wanted));
  // Each branch returns its own residuals, and zeros for the other's.
  const [ifTrue, ifFalse] = [yes, no].map(({ body, tape }) => {
    const residuals = [yes.tape, no.tape].flatMap((owner) =>
      owner.residuals.map((id) => {
        const { shape, dtype } = owner.frame.builder.types[id];
        return owner === tape
          ? id
          : inForwardOf(tape.frame, node, () => tape.frame.idOf(filled(shape, 0, dtype)));
      }),
    );
    return tape.close(body.params, [...body.results, ...residuals]);
  });
  const kept = extend(pass.tape, node, (operands) => emit({ kind: "cond", ifTrue, ifFalse }, operands));
  yes.kept = kept;
  no.kept = kept.slice(yes.tape.residuals.length);
  const outer = outerValues(yes.backward, no.backward);
  const results = emit(
    { kind: "cond", ifTrue: closeBody(yes.backward, outer), ifFalse: closeBody(no.backward, outer) },
    [step.inputs[0], ...outer.assigned, ...outer.captured],
  );
  for (const [i, term] of settle(results, outer.assigned).entries())
    if (yes.reached[i] || no.reached[i]) step.give(wanted[i] + 1, () => term);
};
