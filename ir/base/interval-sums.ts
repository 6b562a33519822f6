/** Sums amounts that each cover an interval of positions, such as the bytes that are live at each step. */
export class IntervalSums {
  /** A difference array, so that adding an interval takes constant time. */
  private readonly changes: Float64Array;

  constructor(positions: number) {
    this.changes = new Float64Array(positions + 1);
  }

  /** Both ends are included. */
  add(first: number, last: number, amount: number): void {
    this.changes[first] += amount;
    this.changes[last + 1] -= amount;
  }

  /** For each position, the sum of the amounts that cover it. */
  totals(): Float64Array {
    const totals = this.changes.slice(0, -1);
    for (let at = 1; at < totals.length; at++) totals[at] += totals[at - 1];
    return totals;
  }
}
