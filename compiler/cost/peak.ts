/** The first position with the most bytes. */
export function firstPeak(bytes: Float64Array): number {
  return bytes.indexOf(bytes.reduce((a, b) => Math.max(a, b), 0));
}

/**
 * Where to say that live bytes peak: the first step of a run that has the most. Only if no such step has as
 * many is it a position outside the run. `order` is that of `numberedSteps`.
 */
export function fullestPosition(bytes: Float64Array, order: Int32Array): number {
  const peak = firstPeak(bytes);
  const inRun = order.findIndex((step, at) => step >= 0 && bytes[at] === bytes[peak]);
  return inRun >= 0 ? inRun : peak;
}
