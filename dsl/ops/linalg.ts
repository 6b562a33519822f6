// Products. Each becomes a `dot` over its operands as they are: no weight is reshaped or broadcast.
import { range, showShape, showType } from "../../ir/base/shape.js";
import type { AxisPair, PlanOptions } from "../../ir/graph/graph.js";
import { convert, dot, stretch, withOrder, withShape } from "../primitives.js";
import { checkCount, op, refuse } from "../scope.js";
import { checkValue, describe, type Value } from "../value.js";
import { add, mul } from "./arithmetic.js";
import { axesOf, broadcastShapes, tensorOp, unify } from "./operands.js";
import { planOf } from "./placement.js";
import { sum } from "./reduce.js";
import { diagonal } from "./triangles.js";

/** A tensor with a label for each axis. Axes of one label have one size, or size 1. */
interface Labelled {
  readonly value: Value;
  readonly labels: readonly string[];
}

function without({ value, labels }: Labelled, drop: (label: string, size: number) => boolean): Labelled {
  const kept = range(labels.length).filter((axis) => !drop(labels[axis], value.shape[axis]));
  return {
    value: withShape(
      value,
      kept.map((axis) => value.shape[axis]),
    ),
    labels: kept.map((axis) => labels[axis]),
  };
}

/** Multiplies, and sums over the shared labels that are not `wanted`. */
function contract(left: Labelled, right: Labelled, wanted: readonly string[], plan?: PlanOptions): Labelled {
  const sizeIn = ({ value, labels }: Labelled, label: string): number =>
    value.shape[labels.indexOf(label)] ?? 1;
  // An axis that one side only broadcasts is a free axis of the other.
  const [a, b] = [
    [left, right],
    [right, left],
  ].map(([own, other]) => {
    const thin = without(
      own,
      (label, size) => wanted.includes(label) && size === 1 && sizeIn(other, label) !== 1,
    );
    return {
      ...thin,
      value: stretch(
        thin.value,
        thin.value.shape.map((size, i) => (size === 1 ? sizeIn(other, thin.labels[i]) : size)),
      ),
    };
  });
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => wanted.includes(label));
  const pairs = (labels: string[]): AxisPair[] =>
    labels.map((label) => [a.labels.indexOf(label), b.labels.indexOf(label)]);
  const summed = shared.filter((label) => !wanted.includes(label));
  const labels = [...batch, ...[...a.labels, ...b.labels].filter((label) => !shared.includes(label))];
  return { value: dot(a.value, b.value, pairs(batch), pairs(summed), plan), labels };
}

function arranged({ value, labels }: Labelled, order: readonly string[]): Value {
  return withOrder(
    value,
    order.map((label) => labels.indexOf(label)),
  );
}

/** Labels for axes that broadcast, which line up from the end. */
const batchLabels = (count: number): string[] => range(count, -count).map(String);

function factors(tensors: readonly Value[]): Value[] {
  const unified = unify(tensors);
  if (unified[0].dtype === "bool") throw refuse("it is not defined for bool; cast the tensors first");
  return unified;
}

export const matmul = tensorOp("matmul", (x, y: Value, options: PlanOptions = {}) => {
  const [a, b] = factors([x, y]);
  const got = `${showType(x)} and ${showType(y)}`;
  if (a.shape.length === 0 || b.shape.length === 0)
    throw refuse(`a scalar has no axis to multiply along, got ${got}; use mul`);
  const [rows, columns] = [a.shape.length > 1 ? ["m"] : [], b.shape.length > 1 ? ["n"] : []];
  const [inner, other] = [a.shape.at(-1), b.shape.at(-1 - columns.length)];
  if (inner !== other) throw refuse(`inner sizes differ: ${inner} and ${other}, in ${got}`);
  const [leftBatch, rightBatch] = [a, b].map(({ shape }) => shape.slice(0, -2));
  const order = [...batchLabels(broadcastShapes([leftBatch, rightBatch]).length), ...rows, ...columns];
  const left = { value: a, labels: [...batchLabels(leftBatch.length), ...rows, "k"] };
  const right = { value: b, labels: [...batchLabels(rightBatch.length), "k", ...columns] };
  return arranged(contract(left, right, order, planOf(options)), order);
});

/** `x` times the transpose of `weight`, which is [out, in], plus `bias`. */
export const linear = tensorOp("linear", (x, weight: Value, bias?: Value, options: PlanOptions = {}) => {
  const [a, w] = factors([x, weight]);
  if (w.shape.length !== 2) throw refuse(`the weight must be [out, in], but is ${showType(weight)}`);
  if (a.shape.at(-1) !== w.shape[1])
    throw refuse(
      `the weight ${showType(weight)} takes ${w.shape[1]} features, but the input is ${showType(x)}`,
    );
  const y = dot(a, w, [], [[a.shape.length - 1, 1]], planOf(options));
  return bias ? add(y, bias) : y;
});

/** A matmul done in `factor` slices of one axis, one after another, which needs less temporary memory. */
export const serializedMatMul = tensorOp(
  "serializedMatMul",
  (a, b: Value, axis: "m" | "k" | "n", factor: number, options: PlanOptions = {}) => {
    if (!["m", "k", "n"].includes(axis))
      throw refuse(`the axis must be "m", "k" or "n", but is ${describe(axis)}`);
    const size =
      { m: a.shape.at(-2), k: a.shape.at(-1), n: checkValue(b).shape.length > 1 ? b.shape.at(-1) : 1 }[
        axis
      ] ?? 1;
    if (size % checkCount("the factor", factor, 1))
      throw refuse(`the factor ${factor} does not divide ${axis}, which is ${size}`);
    return matmul(a, b, { ...options, serialSplit: { [axis]: factor } });
  },
);

export const outer = tensorOp("outer", (a, b: Value) => {
  if (checkValue(b).shape.length !== 1 || a.shape.length !== 1)
    throw refuse(`it takes two vectors, but got ${showType(a)} and ${showType(b)}`);
  return mul(withShape(a, [a.shape[0], 1]), b);
});

export type TensordotAxes = number | readonly [readonly number[], readonly number[]];

/** Sums over the last `axes` axes of `x` and the first of `y`, or over the two lists of axes. */
export const tensordot = tensorOp(
  "tensordot",
  (x, y: Value, axes: TensordotAxes = 2, options: PlanOptions = {}) => {
    const [a, b] = factors([x, y]);
    const lists =
      typeof axes === "number" ? [range(checkCount("the number of axes", axes), -axes), range(axes)] : axes;
    if (!Array.isArray(lists))
      throw refuse(`the axes must be a number or two lists, but are ${describe(axes)}`);
    const [left, right] = [a, b].map(({ shape }, side) => axesOf(lists[side] ?? [], shape.length));
    const sizes = [left.map((axis) => a.shape[axis]), right.map((axis) => b.shape[axis])].map(showShape);
    if (sizes[0] !== sizes[1])
      throw refuse(`the summed sizes differ: ${sizes.join(" and ")}, in ${showType(x)} and ${showType(y)}`);
    return dot(
      a,
      b,
      [],
      left.map((axis, i) => [axis, right[i]]),
      planOf(options),
    );
  },
);

const TERM = /^[a-zA-Z]*(\.\.\.)?[a-zA-Z]*$/;

function labelsOf(term: string, dots: number): string[] {
  const [head, tail] = term.split("...");
  return tail === undefined ? [...head] : [...head, ...batchLabels(dots), ...tail];
}

function parseEinsum(equation: string, tensors: readonly Value[]): { terms: Labelled[]; order: string[] } {
  const [given, output, extra] = String(equation).replaceAll(/\s/g, "").split("->");
  const texts = given.split(",");
  if (extra !== undefined || ![...texts, output ?? ""].every((text) => TERM.test(text)))
    throw refuse(`cannot read ${describe(equation)}; expected an equation such as "bij,bjk->bik"`);
  if (texts.length !== tensors.length)
    throw refuse(`"${equation}" has ${texts.length} operands, but got ${tensors.length} tensors`);
  const dots = texts.map((text, i) => Math.max(0, tensors[i].shape.length - text.replace("...", "").length));
  const terms = texts.map((text, i) => ({ value: tensors[i], labels: labelsOf(text, dots[i]) }));
  const sizes = new Map<string, number>();
  for (const [i, { value, labels }] of terms.entries()) {
    if (labels.length !== value.shape.length)
      throw refuse(`"${texts[i]}" does not match the rank of ${showType(value)}`);
    for (const [axis, label] of labels.entries()) {
      const [known, size] = [sizes.get(label) ?? 1, value.shape[axis]];
      const first = value.shape[labels.indexOf(label)];
      if (first !== size || (known !== 1 && size !== 1 && known !== size))
        throw refuse(
          `"${label.length > 1 ? "..." : label}" has sizes ${first === size ? known : first} and ${size} in "${equation}"`,
        );
      if (size !== 1) sizes.set(label, size);
    }
  }
  const letters = [...given.replaceAll(/[.,]/g, "")];
  const once = letters.filter((letter) => letters.indexOf(letter) === letters.lastIndexOf(letter)).sort();
  const order = labelsOf(output ?? `...${once.join("")}`, Math.max(...dots));
  const odd = order.find(
    (label, i) => order.indexOf(label) !== i || !terms.some(({ labels }) => labels.includes(label)),
  );
  if (odd) throw refuse(`"${odd}" in the result of "${equation}" is repeated, or is in no operand`);
  return { terms, order };
}

/** Takes the diagonals of repeated labels, and sums over those that nothing else has. */
function simplified(term: Labelled, needed: readonly string[]): Labelled {
  const { value, labels } = term;
  const repeated = labels.find((label, i) => labels.indexOf(label) !== i);
  if (repeated !== undefined) {
    const [first, last] = [labels.indexOf(repeated), labels.lastIndexOf(repeated)];
    const rest = labels.filter((_, i) => i !== first && i !== last);
    return simplified({ value: diagonal(value, 0, first, last), labels: [...rest, repeated] }, needed);
  }
  const lone = range(labels.length).filter((axis) => !needed.includes(labels[axis]));
  if (lone.length === 0) return term;
  return {
    value: convert(sum(value, lone), value.dtype),
    labels: labels.filter((label) => needed.includes(label)),
  };
}

/** Multiplies from left to right. */
export function einsum(equation: string, ...tensors: Value[]): Value {
  return op("einsum", () => {
    const { terms, order } = parseEinsum(equation, factors(tensors));
    const neededBy = (others: Labelled[]): string[] => [...order, ...others.flatMap(({ labels }) => labels)];
    const simple = terms.map((term, i) => simplified(term, neededBy(terms.toSpliced(i, 1))));
    return arranged(
      simple.reduce((left, right, i) => contract(left, right, neededBy(simple.slice(i + 1)))),
      order,
    );
  });
}
