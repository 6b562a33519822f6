/** Thrown when a budget runs out. It ends the check of one remedy. */
export class GaveUp extends Error {}

/** How many more times a search may map a graph. It counts work and not time, so its results are the same on every host. */
export class Budget {
  /** What is spent also counts against `whole`. */
  constructor(
    private left: number,
    private readonly whole?: Budget,
  ) {}

  get isSpent(): boolean {
    return this.left <= 0;
  }

  /** A graph that is known not to fit is not worth a mapping. */
  spend(hopeless: boolean): void {
    if (this.isSpent || hopeless) throw new GaveUp();
    this.whole?.spend(hopeless);
    this.left--;
  }
}
