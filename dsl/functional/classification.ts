// Losses over classes. A label picks its class by comparison, which fuses with the softmax and needs no gather.
import { isFloat } from "../../ir/base/dtype.js";
import { sameShape, showShape, showType } from "../../ir/base/shape.js";
import { customGradient } from "../autodiff/custom.js";
import { anInteger, aProbability } from "../nn/options.js";
import {
  add,
  detach,
  div,
  eq,
  exp,
  ge,
  log,
  logicalAnd,
  lt,
  max,
  maximum,
  mul,
  ne,
  neg,
  squeeze,
  sub,
  sum,
  unsqueeze,
  where,
} from "../ops/index.js";
import { tensorOp } from "../ops/operands.js";
import { bounded, convert, iota } from "../primitives.js";
import { refuse } from "../scope.js";
import { checkValue, type Value } from "../value.js";
import {
  along,
  aReduction,
  aTensor,
  checkFloat,
  checkShapeOf,
  given,
  integers,
  type LossOptions,
  type Reduction,
  reduced,
  wide,
} from "./shared.js";

export interface NllOptions<R extends Reduction = Reduction> extends LossOptions<R> {
  /** One for each class. */
  readonly weight?: Value;
  /** Samples with this label, -100 unless told, do not count. */
  readonly ignoreIndex?: number;
}

export interface CrossEntropyOptions<R extends Reduction = Reduction> extends NllOptions<R> {
  readonly labelSmoothing?: number;
}

const NLL_OPTIONS = { weight: aTensor, ignoreIndex: anInteger, reduction: aReduction };

function classAxis(x: Value): number {
  if (checkFloat(x).shape.length === 0)
    throw refuse("the input must be [batch, classes, ...], but is a scalar");
  return Math.min(1, x.shape.length - 1);
}

/** Floats are compared as vectors, and hold every whole number up to this. */
const MOST_CLASSES_AS_FLOATS = 2 ** 24;

/** The log-probabilities of f32 scores, or of some picked from them. The class axis is kept. */
type Normaliser = (scores: Value) => Value;

/** The softmax's. It keeps two numbers for each sample, so neither pass stores anything as large as the logits. */
function softmaxOver(logits: Value, scores: Value, axis: number): Normaliser {
  if (logits.shape.includes(0)) return (each) => each;
  const top = wide(max(detach(logits), axis, true));
  const logTotal = customGradient(
    [scores, top],
    (x, m) => log(sum(exp(sub(x, m)), axis, true)),
    (g, z, [x, m]) => [mul(exp(sub(sub(x, m), z)), g), undefined],
  );
  return (each) => sub(sub(each, top), logTotal);
}

function likelihoodLoss(
  scores: Value,
  target: Value,
  options: CrossEntropyOptions,
  normalise: Normaliser = (logProbs) => logProbs,
): Value {
  const { weight, ignoreIndex = -100, labelSmoothing = 0, reduction = "mean" } = options;
  const axis = classAxis(scores);
  const classes = scores.shape[axis];
  const spread = (vector: Value): Value => along(vector, axis, scores.shape.length);
  const weights = weight && spread(wide(checkShapeOf(weight, [classes], "the weight")));
  const costs = weights ? mul(normalise(scores), neg(weights)) : neg(normalise(scores));
  const smoothed = (own: Value): Value =>
    labelSmoothing ? add(mul(own, 1 - labelSmoothing), mul(sum(costs, axis), labelSmoothing / classes)) : own;
  if (isFloat(target.dtype)) return reduced(smoothed(sum(mul(costs, wide(target)), axis)), reduction);

  const labels = bounded(integers(target, scores.shape.toSpliced(axis, 1), "the labels"), {
    count: classes,
    ignored: ignoreIndex,
  });
  const numbered = (x: Value): Value => convert(x, classes <= MOST_CLASSES_AS_FLOATS ? "f32" : "i32");
  const isLabel = eq(unsqueeze(numbered(labels), axis), spread(numbered(iota([classes], 0))));
  const picked = (x: Value): Value => sum(where(isLabel, x, 0), axis);
  const logProb = squeeze(normalise(unsqueeze(picked(scores), axis)), axis);
  const cost = neg(weights ? mul(logProb, picked(weights)) : logProb);
  const counts = ne(labels, ignoreIndex);
  // The host cannot check labels that the device computes, and a wrong one must not pass for a perfect answer.
  const checked = where(logicalAnd(ge(labels, 0), lt(labels, classes)), smoothed(cost), Number.NaN);
  const losses = where(counts, checked, 0);
  if (reduction !== "mean") return reduced(losses, reduction);
  const total = sum(where(counts, weights ? picked(weights) : 1, 0));
  // With every label ignored, the loss is NaN and its gradient zero, as in PyTorch.
  const divisor = weights ? where(eq(total, 0), 1, total) : maximum(total, 1);
  return where(eq(total, 0), Number.NaN, div(sum(losses), divisor));
}

/** Log-probabilities [batch, classes, ...] and labels [batch, ...]. */
export const nllLoss = tensorOp("nllLoss", (logProbs, target: Value, options: NllOptions = {}) => {
  const labels = integers(target, logProbs.shape.toSpliced(classAxis(logProbs), 1), "the labels");
  return convert(likelihoodLoss(wide(logProbs), labels, given(options, NLL_OPTIONS)), logProbs.dtype);
});

/** Logits [batch, classes, ...], and integer labels [batch, ...] or probabilities shaped as the logits. */
export const crossEntropy = tensorOp(
  "crossEntropy",
  (logits, target: Value, options: CrossEntropyOptions = {}) => {
    const axis = classAxis(logits);
    if (isFloat(checkValue(target).dtype) && !sameShape(target.shape, logits.shape))
      throw refuse(
        `the target must be integer labels ${showShape(logits.shape.toSpliced(axis, 1))} or probabilities ` +
          `${showShape(logits.shape)}, but is ${showType(target)}`,
      );
    const checked = given(options, { ...NLL_OPTIONS, labelSmoothing: aProbability });
    const scores = wide(logits);
    return convert(likelihoodLoss(scores, target, checked, softmaxOver(logits, scores, axis)), logits.dtype);
  },
);
