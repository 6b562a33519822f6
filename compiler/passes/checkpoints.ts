// Where to cut a forward pass for recomputation. At the peak, memory holds what crosses each cut,
// and all that one segment saves for the backward pass.
import { IntervalSums } from "../../ir/base/interval-sums.js";

/** A value made by step `from` and last read, in the forward pass, by step `to`. */
export interface Span {
  readonly from: number;
  readonly to: number;
  readonly bytes: number;
  /** The backward pass reads it. */
  readonly saved: boolean;
}

/** The ratio between the sizes of segment that are tried. */
const LADDER = 1.15;

/** The cuts that keep least, with no segment saving more than `most`. Cut c lies before step c. */
function cheapest(
  crossing: Float64Array,
  saved: Float64Array,
  most: number,
): [bytes: number, cuts: number[]] {
  const steps = saved.length - 1;
  const kept = new Float64Array(steps + 1);
  const previous = new Int32Array(steps + 1);
  // The candidates for the cut before, in order of place and of cost.
  const window = [0];
  let head = 0;
  for (let cut = 1; cut <= steps; cut++) {
    while (head < window.length - 1 && saved[cut] - saved[window[head]] > most) head++;
    previous[cut] = window[head];
    kept[cut] = kept[window[head]] + crossing[cut];
    while (window.length > head && kept[window[window.length - 1]] > kept[cut]) window.pop();
    window.push(cut);
  }
  const cuts: number[] = [];
  let largest = 0;
  for (let cut = steps; cut > 0; cut = previous[cut]) {
    largest = Math.max(largest, saved[cut] - saved[previous[cut]]);
    if (cut < steps) cuts.unshift(cut);
  }
  return [kept[steps] + largest, cuts];
}

/** The last step of each segment but the last. It is empty when no cut saves memory. */
export function bestCuts(steps: number, spans: readonly Span[]): number[] {
  const [live, savedSoFar] = [new IntervalSums(steps + 1), new IntervalSums(steps + 1)];
  for (const { from, to, bytes, saved } of spans) {
    live.add(from + 1, to, bytes);
    if (saved) savedSoFar.add(from + 1, steps, bytes);
  }
  const [crossing, saved] = [live.totals(), savedSoFar.totals()];
  const whole = saved[steps];
  let best: [number, number[]] = [whole, []];
  for (let most = whole / LADDER; most > whole / steps; most /= LADDER) {
    const found = cheapest(crossing, saved, most);
    if (found[0] < best[0]) best = found;
  }
  return best[1].map((cut) => cut - 1);
}
