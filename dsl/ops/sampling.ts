// Random choices: draws from given weights, and permutations.

import { isFloat } from "../../ir/base/dtype.js";
import { powerOfTwoFrom, showType } from "../../ir/base/shape.js";
import { convert, filled, gatherRows, scan, sliceAxis } from "../primitives.js";
import { checkCount, checkOptionNames, op, refuse } from "../scope.js";
import { describe, type Value } from "../value.js";
import { add, detach, div, gt, le, maximum, minimum, mul, neg, sub, where } from "./arithmetic.js";
import { log1p } from "./functions.js";
import { tensorOp } from "./operands.js";
import { rand, randint } from "./random.js";
import { argmax } from "./reduce.js";
import { argsort, topk } from "./sort.js";

export interface MultinomialOptions {
  /** Whether a class may be drawn again. False by default. */
  readonly replacement?: boolean;
}

/** Half the spacing of `rand`. It keeps a waiting time above zero. */
const HALF_STEP = 2 ** -25;

/** Each class waits an exponential time at the rate of its weight, and the first to arrive are drawn. */
function withoutReplacement(weights: Value, count: number): Value {
  const wait = sub(HALF_STEP, log1p(neg(rand(weights.shape))));
  const speed = where(gt(weights, 0), div(weights, wait), -1);
  return count === 1 ? argmax(speed, -1, true) : topk(speed, count).indices;
}

/** A binary search for uniform numbers among the running totals of the weights. */
function withReplacement(weights: Value, count: number): Value {
  const axis = weights.shape.length - 1;
  const classes = weights.shape[axis];
  const shape = weights.shape.with(axis, count);
  // However a parallel sum rounds, the totals must not fall, nor rise at a class of no weight.
  const totals = scan("max", where(gt(weights, 0), scan("add", weights, axis), 0), axis);
  const targets = mul(rand(shape), sliceAxis(totals, axis, classes - 1, 1));
  let passed = filled(shape, 0, "i32");
  for (let step = powerOfTwoFrom(classes) / 2; step >= 1; step /= 2) {
    const next = minimum(add(passed, step), classes - 1);
    passed = where(le(gatherRows(totals, sub(next, 1), axis), targets), next, passed);
  }
  return passed;
}

/** Draws `count` classes, as i32, for each row of weights along the last axis. They need not add up to 1. */
export const multinomial = tensorOp("multinomial", (x, count: number, options: MultinomialOptions = {}) => {
  checkOptionNames(options, ["replacement"]);
  const { replacement = false } = options;
  if (typeof replacement !== "boolean")
    throw refuse(`replacement must be true or false, but is ${describe(replacement)}`);
  const classes = x.shape.at(-1);
  if (!isFloat(x.dtype) || !classes)
    throw refuse(`the weights must be floats with the classes on the last axis, but are ${showType(x)}`);
  if (checkCount("the number of samples", count, 1) > classes && !replacement)
    throw refuse(`cannot draw ${count} of ${classes} classes; draw fewer, or pass { replacement: true }`);
  const weights = maximum(convert(detach(x), "f32"), 0);
  return replacement && count > 1 ? withReplacement(weights, count) : withoutReplacement(weights, count);
});

/** 0 to `count` - 1 in a random order, as i32. */
export function randperm(count: number): Value {
  return op("randperm", () => argsort(randint([checkCount("the count", count)], -(2 ** 31), 2 ** 31 - 1)));
}
