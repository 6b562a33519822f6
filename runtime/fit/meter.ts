// Running means over a pass, and its progress.

import type { HostArray } from "../../ir/base/array.js";
import { aBoolean, arraysByInput, type Fields } from "../../ir/base/checks.js";
import { TASK_FIELDS, type TaskOptions, throwIfCancelled } from "../../ir/base/progress.js";
import type { Arrays } from "../engine.js";
import { ProgressBar } from "../progress-bar.js";

/** The mean of each output. */
export type Metrics<Name extends string = string> = Record<Name, number>;

export interface PassOptions extends TaskOptions {
  /** Whether to show progress on standard error. True unless `onProgress` is given. */
  readonly verbose?: boolean;
  /** The arrays of the engine's `sharedInputs`, which every run is given. */
  readonly sharedInputs?: Readonly<Arrays>;
}

export const PASS_FIELDS: Fields<PassOptions> = {
  ...TASK_FIELDS,
  verbose: aBoolean,
  sharedInputs: arraysByInput,
};

export function meanOf(array: HostArray): number {
  return array.toFloat32().reduce((a, b) => a + b, 0) / array.data.length;
}

/** Running means, and the bar that shows them. */
export class Meter {
  private readonly sums = new Map<string, number>();
  private readonly bar: ProgressBar | undefined;
  private weight = 0;
  private done = 0;

  constructor(
    private readonly label: string,
    private readonly options: PassOptions,
  ) {
    if (options.verbose ?? !options.onProgress) this.bar = new ProgressBar();
  }

  get metrics(): Metrics {
    return Object.fromEntries([...this.sums].map(([name, sum]) => [name, sum / this.weight]));
  }

  /** Counts `steps` more of `total`, with the means of `weight` samples. */
  add(steps: number, total: number | undefined, means: Iterable<[string, number]> = [], weight = 1): void {
    for (const [name, mean] of means) this.sums.set(name, (this.sums.get(name) ?? 0) + mean * weight);
    this.weight += weight;
    this.done += steps;
    this.options.onProgress?.({ phase: this.label, done: this.done, total: total ?? 0 });
    this.bar?.update(this.label, this.done, total, this.note(this.bar));
    throwIfCancelled(this.options.signal);
  }

  /** Runs a pass, and says whether it had any data. */
  async over(pass: () => Promise<void>): Promise<boolean> {
    try {
      throwIfCancelled(this.options.signal);
      await pass();
    } finally {
      this.bar?.clear();
    }
    if (this.done) this.bar?.finish(this.label, this.done, this.note(this.bar));
    return this.done > 0;
  }

  private note(bar: ProgressBar): string {
    const metrics = Object.entries(this.metrics).map(([name, mean]) => `${name} ${mean.toPrecision(4)}`);
    return [...metrics, `${((bar.seconds * 1000) / this.done).toFixed(1)} ms/step`].join("  ");
  }
}
