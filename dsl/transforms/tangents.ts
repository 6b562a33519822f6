// Forward-mode differentiation of a body: each value travels with its tangent, by a rule for each primitive.
//
//   y = mul(a, b)   becomes   y = mul(a, b);  dy = add(mul(da, b), mul(db, a))

import { isFloat } from "../../ir/base/dtype.js";
import { unsupported } from "../../ir/base/errors.js";
import { neededBy } from "../../ir/graph/dataflow.js";
import type { Body, Op, OpKind, OpOf } from "../../ir/graph/graph.js";
import { customRuleOf, vertexGradients } from "../autodiff/custom.js";
import { PARTIALS } from "../autodiff/elementwise.js";
import { resultsThatVary } from "../autodiff/varying.js";
import { closeBody, closedBody, emitAgain, interpretBody, outerValues, replay, traceBody } from "../body.js";
import { tripLimits } from "../control.js";
import { map, zerosFor } from "../primitives.js";
import { currentScope } from "../scope.js";
import { currentFrame, type Value } from "../value.js";
import { sweepHere } from "./function.js";

/** A value and its tangent. Undefined is zero. */
export interface Dual {
  readonly primal: Value;
  readonly tangent?: Value;
}

/** Adds a node and the tangents of its results, of which those that `varying` marks may be other than zero. */
type TangentRule<O extends Op = Op> = (op: O, inputs: readonly Dual[], varying: readonly boolean[]) => Dual[];

const primalsOf = (list: readonly Dual[]): Value[] => list.map(({ primal }) => primal);
const flagsOf = (list: readonly Dual[]): boolean[] => list.map(({ tangent }) => tangent !== undefined);
export const tangentOf = ({ primal, tangent }: Dual): Value => tangent ?? zerosFor(primal);

/** A rule that needs only to find tangents, once the node itself is added. */
function beside<O extends Op = Op>(
  tangents: (op: O, inputs: readonly Dual[], outputs: readonly Value[]) => readonly (Value | undefined)[],
): TangentRule<O> {
  return (op, inputs) => {
    const outputs = emitAgain(op, primalsOf(inputs));
    const found = tangents(op, inputs, outputs);
    return outputs.map((primal, i) => ({ primal, tangent: found[i] }));
  };
}

function total(terms: readonly (Value | undefined)[]): Value | undefined {
  return terms.reduce((a, b) => (a && b ? map("add", a, b) : (a ?? b)), undefined);
}

/** The op itself, on the tangents. Its integer operands, such as indices, stay. */
function onTangents(op: Op, inputs: readonly Dual[]): Value[] {
  return emitAgain(
    op,
    inputs.map((x) => (isFloat(x.primal.dtype) ? tangentOf(x) : x.primal)),
  );
}

const linear = beside(onTangents);

const bilinear = beside<OpOf<"dot" | "conv">>((op, inputs) => [
  total(inputs.map(({ tangent }, i) => tangent && emitAgain(op, primalsOf(inputs).with(i, tangent))[0])),
]);

/** An elementwise Jacobian is diagonal, so the gradient's formulas serve as they are. */
const elementwise = beside<OpOf<"map">>((op, inputs, [y]) => {
  if (op.fn === "cast" || op.fn === "select") return onTangents(op, inputs);
  const [a, b] = primalsOf(inputs);
  return [total(inputs.map(({ tangent }, i) => tangent && PARTIALS[op.fn][i](tangent, y, a, b)))];
});

/**
 * The gradient rule, transposed. A gradient is linear in the cotangent, so differentiating it for the
 * cotangent gives the tangent. That serves custom gradients, and makes both modes agree at ties.
 */
const transposed = beside((op, inputs, outputs) => {
  const moving = [...inputs.keys()].filter((i) => inputs[i].tangent);
  const tangents = moving.map((i) => tangentOf(inputs[i]));
  let reached: boolean[] = [];
  const open = traceBody([...primalsOf(inputs), ...tangents, ...outputs], (params) => {
    const [xs, dxs, cotangents] = [inputs, tangents, outputs].map(({ length }) => params.splice(0, length));
    const terms = sweepHere(
      emitAgain(op, xs),
      cotangents,
      moving.map((i) => xs[i]),
    );
    const found = sweepHere(terms, dxs, cotangents);
    reached = found.map(Boolean);
    if (!reached.includes(true) && dependsOn(terms, cotangents))
      opaque(`${currentScope().origin.op}, whose custom gradient is not linear,`);
    return found.filter((tangent) => tangent !== undefined);
  });
  const { assigned, captured } = outerValues(open);
  const body = closeBody(open);
  // Effects, such as printing a gradient, are left out. What remains is forward work, with the node's origin.
  const { origin, hints } = currentScope();
  const nodes = neededBy(body, () => false, body.results.slice(0, open.results.length));
  const found = replay(
    { ...body, nodes: nodes.map((node) => ({ ...node, origin, hints })) },
    [...primalsOf(inputs), ...tangents, ...outputs.map(zerosFor), ...assigned, ...captured],
    // The first node is the op itself, which is there already.
    (node) => (node.outputs === body.nodes[0].outputs ? outputs : undefined),
  );
  return reached.map((each) => (each ? found.shift() : undefined));
});

function dependsOn(values: readonly (Value | undefined)[], sources: readonly Value[]): boolean {
  const frame = currentFrame();
  const ids = values.flatMap((x) => (x ? [frame.idOf(x)] : []));
  const used = neededBy(frame.builder.finish(), () => false, ids).flatMap(({ inputs }) => inputs);
  return sources.some((x) => used.includes(frame.idOf(x)));
}

function opaque(what: string): never {
  throw unsupported(`jvp: ${what} has no derivative; detach its operands`);
}

/** Such a node has no operands or no results, so no tangent passes it. */
const unreached = beside(() => []);

/** Each marked value, followed by its tangent. */
function interleaved(list: readonly Dual[], flags: readonly boolean[]): Value[] {
  return list.flatMap((x, i) => (flags[i] ? [x.primal, tangentOf(x)] : [x.primal]));
}

function paired(values: readonly Value[], flags: readonly boolean[]): Dual[] {
  let next = 0;
  return flags.map((flag) => ({ primal: values[next++], tangent: flag ? values[next++] : undefined }));
}

/** A body that also takes and gives the tangents of the marked parameters and results. */
function withTangents(body: Body, params: readonly boolean[], results: readonly boolean[]): Body {
  const types = body.params.flatMap((id, i) => Array(params[i] ? 2 : 1).fill(body.types[id]));
  return closedBody(types, (values) => interleaved(pushForward(body, paired(values, params)), results));
}

const call: TangentRule<OpOf<"call">> = (op, inputs, varying) => {
  if (customRuleOf(op.body)) return transposed(op, inputs, varying);
  const flags = flagsOf(inputs);
  return paired(
    emitAgain({ ...op, body: withTangents(op.body, flags, varying) }, interleaved(inputs, flags)),
    varying,
  );
};

const cond: TangentRule<OpOf<"cond">> = (op, inputs, varying) => {
  const flags = flagsOf(inputs);
  const [ifTrue, ifFalse] = [op.ifTrue, op.ifFalse].map((body) =>
    withTangents(body, flags.slice(1), varying),
  );
  return paired(emitAgain({ ...op, ifTrue, ifFalse }, interleaved(inputs, flags)), varying);
};

/** The tangents are carried too, so nothing is kept for each trip and a while loop needs no bound. */
const loop: TangentRule<OpOf<"loop">> = (op, inputs, varying) => {
  const flags = flagsOf(inputs).map((flag, i) => varying[i] ?? flag);
  const body = withTangents(op.body, flags, varying);
  const limit = tripLimits.get(op.body);
  if (limit !== undefined) tripLimits.set(body, limit);
  return paired(emitAgain({ ...op, body }, interleaved(inputs, flags)), varying);
};

const RULES: { [K in OpKind]: TangentRule<OpOf<K>> } = {
  input: unreached,
  output: unreached,
  state: unreached,
  assign: unreached,
  constant: unreached,
  iota: unreached,
  replicaIndex: unreached,
  machine: unreached,
  accumulate: linear,
  host: () => opaque("a host function"),
  vertex: (op, ...rest) =>
    vertexGradients.has(op) ? transposed(op, ...rest) : opaque(`the vertex ${op.type.name}`),
  map: elementwise,
  reduce: (op, ...rest) => (op.fn === "add" ? linear : transposed)(op, ...rest),
  scan: (op, ...rest) => (op.fn === "add" ? linear : transposed)(op, ...rest),
  scatter: (op, ...rest) => (op.fn === "add" || op.fn === "set" ? linear : transposed)(op, ...rest),
  sort: transposed,
  dot: bilinear,
  conv: bilinear,
  pad: beside((op, inputs) => onTangents({ ...op, value: 0 }, inputs)),
  gather: linear,
  windows: linear,
  reshape: linear,
  transpose: linear,
  slice: linear,
  concat: linear,
  broadcast: linear,
  reverse: linear,
  mark: linear,
  mapTo: linear,
  collective: linear,
  call,
  cond,
  loop,
};

/** Adds the nodes of `body` to the current frame, each followed by those of its tangents. */
export function pushForward(body: Body, args: readonly Dual[]): Dual[] {
  return interpretBody(body, args, (node, inputs) => {
    const flags = flagsOf(inputs);
    const varies = flags.includes(true) ? resultsThatVary(node, flags) : [];
    const varying = node.outputs.map((id, i) => varies[i] === true && isFloat(body.types[id].dtype));
    const rule = varying.includes(true) ? RULES[node.op.kind] : unreached;
    return (rule as TangentRule)(node.op, inputs, varying);
  });
}
