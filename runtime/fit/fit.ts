// Training over a data set, epoch by epoch.

import { aFunction, aWholeNumber, type Fields, pick, satisfying } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import type { Signature } from "../../ir/graph/graph.js";
import { DataLoader, type LoaderPosition } from "../data/loader.js";
import { rowCount } from "../data/rows.js";
import type { DataSource } from "../data/sources.js";
import type { Arrays, Engine } from "../engine.js";
import { validatorFor } from "../models.js";
import { checkOptions, type Given } from "../options.js";
import { checkTrains, tiledOf } from "../program.js";
import { BEST_EPOCH_FIELDS, BestEpoch, type BestEpochOptions } from "./best-epoch.js";
import { evaluation } from "./evaluate.js";
import { checkEngine, Feed, outputModes } from "./feed.js";
import { Meter, type Metrics, meanOf, PASS_FIELDS, type PassOptions } from "./meter.js";

/** With validation data, each of its means is there too, as "val_loss" and so on. */
export type EpochMetrics<Output extends string = string> = Metrics<Output> & Metrics<`val_${string}`>;

export interface FitOptions<Output extends string = string> extends PassOptions, Given<BestEpochOptions> {
  /** Passes over the data, from where the loader stands. 1 by default. */
  readonly epochs?: number;
  /** Makes an epoch this many updates instead of one pass. The data goes on where it stopped, and repeats. */
  readonly stepsPerEpoch?: number;
  /** Evaluated after each epoch. */
  readonly validationData?: DataSource;
  /** The engine that evaluates it. Unless told, the trainer's own function is compiled in eval mode. */
  readonly validator?: Engine;
  /** Awaited after each epoch, which counts from 1. */
  readonly onEpoch?: (metrics: EpochMetrics<Output>, epoch: number) => unknown;
}

const FIT_FIELDS: Fields<FitOptions> = {
  ...PASS_FIELDS,
  ...BEST_EPOCH_FIELDS,
  epochs: aWholeNumber(0),
  stepsPerEpoch: aWholeNumber(1),
  // A loader checks the data.
  validationData: () => {},
  validator: satisfying("an engine from inferenceModel", (value) => typeof Object(value).run === "function"),
  onEpoch: aFunction,
};

/** Where `fit` left each engine, so that a second call repeats neither the order of the data nor the epochs' numbers. */
const PROGRESS = new WeakMap<Engine, { readonly position: LoaderPosition; readonly epochs: number }>();

/** The inputs of each whole run, to the end of the loader's pass or, if `endless`, pass after pass. */
async function* runsOf(feed: Feed, endless: boolean): AsyncGenerator<Arrays> {
  do {
    let isEmpty = feed.loader.position.batch === 0;
    for await (const batch of feed.loader) {
      const units = feed.unitsOf(batch);
      if (rowCount(units) < feed.unitsPerRun) continue;
      isEmpty = false;
      yield feed.inputsOf(units);
    }
    if (isEmpty)
      throw badInput(
        `fit: the data has fewer ${feed.unitName} than the ${feed.unitsPerRun} that one run takes; lower "deviceIterations" or the batch size`,
      );
  } while (endless);
}

/** Trains on up to `count` runs, and gives the means of their outputs, or nothing if there were none. */
async function trainOn(
  engine: Engine,
  runs: AsyncIterator<Arrays>,
  count: number,
  expected: () => number | undefined,
  meter: Meter,
): Promise<Metrics | undefined> {
  const { deviceIterations, gradientAccumulation } = engine.program.options;
  const modes = outputModes(engine);
  const terms = (name: string): number =>
    modes.get(name) === "sum" ? deviceIterations * gradientAccumulation : 1;
  const trained = await meter.over(async () => {
    for (let run = 0; run < count; run++) {
      const next = await runs.next();
      if (next.done) return;
      const outputs = Object.entries(await engine.run(next.value));
      const means = outputs.map(([name, array]): [string, number] => [name, meanOf(array) / terms(name)]);
      const total = expected();
      meter.add(deviceIterations, total && total * deviceIterations, means);
    }
  });
  return trained ? meter.metrics : undefined;
}

/** Trains one epoch at a time, and gives the number and the metrics of each. */
async function* epochsOf(engine: Engine, feed: Feed, options: FitOptions): AsyncGenerator<[number, Metrics]> {
  const { loader } = feed;
  const { epochs = 1, stepsPerEpoch } = options;
  if (stepsPerEpoch === undefined) {
    const last = loader.position.epoch + epochs;
    while (loader.position.epoch < last) {
      const { epoch, batch: skipped } = loader.position;
      const known = loader.length;
      // Files have no length until they are read.
      const expected = (): number | undefined => {
        const length = known ?? loader.length;
        return length && length - skipped;
      };
      const runs = runsOf(feed, false);
      const meter = new Meter(`Epoch ${epoch + 1}/${last}`, options);
      const metrics = await trainOn(engine, runs, Infinity, expected, meter).finally(() =>
        runs.return(undefined),
      );
      if (metrics) yield [epoch + 1, metrics];
    }
    return;
  }
  const count = stepsPerEpoch / engine.program.options.deviceIterations;
  const done = PROGRESS.get(engine)?.epochs ?? 0;
  const runs = runsOf(feed, true);
  try {
    for (let epoch = done + 1; epoch <= done + epochs; epoch++) {
      const meter = new Meter(`Epoch ${epoch}/${done + epochs}`, options);
      yield [epoch, (await trainOn(engine, runs, count, () => count, meter)) as Metrics];
    }
  } finally {
    await runs.return(undefined);
  }
}

function checkFit(engine: Engine, options: FitOptions): void {
  checkOptions(options, FIT_FIELDS);
  checkEngine(engine);
  checkTrains("fit", tiledOf(engine.program));
  const { stepsPerEpoch = 0, validator, validationData } = options;
  const { deviceIterations } = engine.program.options;
  if (stepsPerEpoch % deviceIterations !== 0)
    throw badInput(
      `fit: "stepsPerEpoch" is ${stepsPerEpoch}, but must be a multiple of the ${deviceIterations} steps of a run, "deviceIterations"`,
    );
  if (validator && validationData === undefined) throw badInput('fit: "validator" needs "validationData"');
}

/**
 * Trains, and gives each epoch's mean of every output. Data that is not a DataLoader is shuffled.
 * A last short batch is left out, and a signal stops it between runs, so no update is half made.
 */
export async function fit<Input extends string, Output extends string, Types extends Signature = Signature>(
  trainer: Engine<Input, Output, Types>,
  data: DataSource,
  options: FitOptions<NoInfer<Output>> = {},
): Promise<EpochMetrics<Output>[]> {
  const engine = trainer as Engine;
  checkFit(engine, options as FitOptions);
  const { validationData } = options;
  const feed = new Feed(engine, data, options, true);
  const loader = data instanceof DataLoader ? data : undefined;
  const left = PROGRESS.get(engine)?.position;
  // Whole passes begin with a whole pass, even if an earlier call counted steps.
  if (!loader && left)
    feed.loader.position = options.stepsPerEpoch || !left.batch ? left : { epoch: left.epoch + 1, batch: 0 };
  const validator =
    validationData === undefined ? undefined : (options.validator ?? (await validatorFor(engine, options)));
  try {
    const validate =
      validator &&
      evaluation("validation", validator, validationData as DataSource, {
        ...pick(options, PASS_FIELDS),
        sharedInputs: feed.shared,
      });
    const namesOf = (each: Engine | undefined): string[] => Object.keys(each?.program.outputs ?? {});
    const names = [...namesOf(engine), ...namesOf(validator).map((name) => `val_${name}`)];
    const best = new BestEpoch(engine, names, options as BestEpochOptions, { loader });
    const history: EpochMetrics<Output>[] = [];
    for await (const [epoch, trained] of epochsOf(engine, feed, options as FitOptions)) {
      PROGRESS.set(engine, { position: feed.loader.position, epochs: epoch });
      const validated = Object.entries((await validate?.()) ?? {}).map(([name, mean]) => [
        `val_${name}`,
        mean,
      ]);
      const metrics = { ...trained, ...Object.fromEntries(validated) };
      history.push(metrics);
      const stops = await best.note(metrics);
      await options.onEpoch?.(metrics, epoch);
      if (stops) break;
    }
    await best.restore();
    return history;
  } finally {
    if (validator !== options.validator) await validator?.close();
  }
}
