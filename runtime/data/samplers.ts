// Samplers: which samples an epoch has, and in what order.
import { firstIndexWhere } from "../../ir/base/binary-search.js";
import { aBoolean, anObject, aSeed, aWholeNumber, type Fields } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import { uniformDraws } from "./order.js";

/** A list, or a function that gives an epoch's. For a checkpoint to resume, it must depend on the epoch alone. */
export type Sampler<T = number> = Iterable<T> | ((epoch: number) => Iterable<T>);

export function drawFrom<T>(sampler: Sampler<T>, epoch: number): T[] {
  const items = typeof sampler === "function" ? sampler(epoch) : sampler;
  if (Symbol.iterator in Object(items)) return [...items];
  throw badInput(`a sampler must give a list, but gave ${showValue(items)}`);
}

export function checkSampled(indices: Iterable<number>, length: number): number[] {
  const list = drawFrom(indices, 0);
  const odd = list.findIndex((index) => !Number.isInteger(index) || index < 0 || index >= length);
  if (odd < 0) return list;
  throw badInput(`the sampler gave ${showValue(list[odd])}, but the data has samples 0 to ${length - 1}`);
}

export interface WeightedSamplerOptions {
  /** Samples in an epoch: as many as there are weights unless told. */
  readonly numSamples?: number;
  /** True unless told. */
  readonly replacement?: boolean;
  readonly seed?: number;
}

const WEIGHTED_FIELDS: Fields<WeightedSamplerOptions> = {
  numSamples: aWholeNumber(1),
  replacement: aBoolean,
  seed: aSeed,
};

/** Draws each sample in proportion to its weight, like PyTorch's `WeightedRandomSampler`. */
export function weightedSampler(
  weights: Iterable<number>,
  options: WeightedSamplerOptions = {},
): (epoch: number) => number[] {
  anObject(WEIGHTED_FIELDS)(options, "");
  const list = Array.from(weights ?? []);
  const possible = list.filter((weight) => weight > 0).length;
  if (!possible || !list.every((weight) => Number.isFinite(weight) && weight >= 0))
    throw badInput(
      "weightedSampler: the weights must be a list of finite numbers, none negative and not all 0",
    );
  const { numSamples = list.length, replacement = true, seed = 0 } = options;
  if (!replacement && numSamples > possible)
    throw badInput(
      `weightedSampler: without replacement, "numSamples" can be at most the ${possible} weights above 0, but is ${numSamples}`,
    );
  let total = 0;
  const totals = list.map((weight) => {
    total += weight;
    return total;
  });
  return (epoch) => {
    const draw = uniformDraws(seed, epoch);
    const sampleAt = (point: number): number => firstIndexWhere(totals.length - 1, (i) => totals[i] > point);
    if (replacement) return Array.from({ length: numSamples }, (_, i) => sampleAt(draw(i) * total));
    // Efraimidis and Spirakis: the earliest of exponential waits, each at the rate of its weight.
    const waits = list.map((weight, i) => (weight > 0 ? -Math.log1p(-draw(i)) / weight : Number.MAX_VALUE));
    return [...list.keys()].sort((a, b) => waits[a] - waits[b]).slice(0, numSamples);
  };
}
