// Follows one metric over the epochs: to stop when it no longer improves, and to keep the best weights.

import type { HostArray } from "../../ir/base/array.js";
import {
  aBoolean,
  aNumber,
  anObject,
  aString,
  aWholeNumber,
  type Fields,
  oneOf,
  satisfying,
} from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { suggest } from "../../ir/base/messages.js";
import { cellsOf, inTurn } from "../../ir/graph/turns.js";
import type { CheckpointOptions, Engine } from "../engine.js";
import { tiledOf } from "../program.js";
import { currentState } from "../state.js";
import type { Metrics } from "./meter.js";

export interface EarlyStoppingOptions {
  /** Stops after this many epochs in a row that do not improve on the best. */
  readonly patience: number;
  /** An improvement by no more than this does not count. 0 unless told. */
  readonly minDelta?: number;
}

export interface BestEpochOptions {
  /** The metric that decides which epoch is best: "val_loss" with validation data, and otherwise "loss". */
  readonly monitor?: string;
  /** Whether less or more is better. It must be given unless the metric's name ends in "loss". */
  readonly mode?: "min" | "max";
  /** The value that an epoch must improve on, such as the best of an earlier call. */
  readonly baseline?: number;
  readonly earlyStopping?: EarlyStoppingOptions;
  /** A checkpoint is saved here after each epoch that is the best so far. */
  readonly saveBest?: string | URL;
  /** Ends with the weights and buffers of the best epoch. */
  readonly restoreBestWeights?: boolean;
}

export const BEST_EPOCH_FIELDS: Fields<BestEpochOptions> = {
  monitor: aString("the name of a metric"),
  mode: oneOf(["min", "max"]),
  baseline: satisfying("a number", (value) => typeof value === "number" && !Number.isNaN(value)),
  earlyStopping: anObject({ patience: aWholeNumber(0), minDelta: aNumber(0, Number.MAX_VALUE) }, [
    "patience",
  ]),
  saveBest: satisfying(
    "a path",
    (value) => value instanceof URL || (typeof value === "string" && value !== ""),
  ),
  restoreBestWeights: aBoolean,
};

export class BestEpoch {
  private readonly monitor: string;
  /** 1 or -1. Values are multiplied by it, so that less is always better. */
  private readonly sign: number;
  private best: number;
  /** The last value that improved by more than `minDelta`, and the epochs since. */
  private mark: number;
  private waited = 0;
  private weights: ReadonlyMap<string, HostArray> | undefined;

  /** `names` are the metrics that each epoch will have. */
  constructor(
    private readonly engine: Engine,
    names: readonly string[],
    private readonly options: BestEpochOptions,
    private readonly checkpoint: CheckpointOptions,
  ) {
    const { monitor = names.includes("val_loss") ? "val_loss" : "loss", mode, baseline } = options;
    const isUsed =
      options.monitor !== undefined ||
      options.earlyStopping ||
      options.saveBest ||
      options.restoreBestWeights;
    if (isUsed && !names.includes(monitor)) {
      const hint =
        monitor.startsWith("val_") && !names.includes("val_loss") ? 'give "validationData", or ' : "";
      throw badInput(`fit: there is no metric "${monitor}" to monitor; ${hint}${suggest(monitor, names)}`);
    }
    if (!mode && !/loss$/i.test(monitor))
      throw badInput(
        `fit: to monitor "${monitor}", say whether less or more is better, with mode: "min" or "max"`,
      );
    this.monitor = monitor;
    this.sign = mode === "max" ? -1 : 1;
    this.best = baseline === undefined ? Infinity : this.sign * baseline;
    this.mark = this.best;
  }

  /** Takes note of an epoch, and says whether to stop. NaN is never an improvement. */
  async note(metrics: Metrics): Promise<boolean> {
    const { earlyStopping, saveBest, restoreBestWeights } = this.options;
    const value = this.sign * metrics[this.monitor];
    if (value < this.best) {
      this.best = value;
      if (saveBest) await this.engine.saveCheckpoint(saveBest, this.checkpoint);
      if (restoreBestWeights) this.weights = await currentState(tiledOf(this.engine.program));
    }
    if (!earlyStopping) return false;
    if (value < this.mark - (earlyStopping.minDelta ?? 0)) {
      this.mark = value;
      this.waited = 0;
      return false;
    }
    return ++this.waited >= earlyStopping.patience;
  }

  async restore(): Promise<void> {
    const { weights } = this;
    if (!weights) return;
    const states = tiledOf(this.engine.program).graph.states.filter(
      ({ role }) => role === "parameter" || role === "buffer",
    );
    await inTurn(cellsOf(states), async () => {
      for (const { key, cell } of states) cell.set(weights.get(key) as HostArray);
    });
  }
}
