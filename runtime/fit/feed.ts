// From a data source to the inputs of an engine's runs.
import { HostArray } from "../../ir/base/array.js";
import { isRecord } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import { range } from "../../ir/base/shape.js";
import { isOp, type OutputMode } from "../../ir/graph/graph.js";
import { batchedInputs } from "../../ir/program/options.js";
import { countsMicroBatches, DataLoader } from "../data/loader.js";
import { joinPacks, type PackRows, rowCount, splitPacks, takeRows } from "../data/rows.js";
import { type DataSource, isDataset, isStream } from "../data/sources.js";
import type { Arrays, Engine } from "../engine.js";
import { microBatchesPerRun } from "../inputs.js";
import { tiledOf } from "../program.js";
import type { PassOptions } from "./meter.js";

export function checkEngine(engine: Engine): void {
  if (typeof engine?.run !== "function")
    throw badInput(
      `expected an engine from trainingModel, inferenceModel or simulate, but got ${showValue(engine)}`,
    );
}

export function outputModes(engine: Engine): Map<string, OutputMode> {
  const { graph, options } = tiledOf(engine.program);
  const outputs = graph.body.nodes.filter((node) => isOp(node, "output"));
  return new Map(outputs.map(({ op }) => [op.name, op.mode ?? options.outputMode]));
}

/**
 * A loader, with what it takes to make its batches into runs. A batch is counted in units: samples or, where the
 * model's inputs differ in length, packs.
 */
export class Feed {
  readonly loader: DataLoader;
  /** The units that a run takes. */
  readonly unitsPerRun: number;
  /** The names of the inputs that come from the loader. */
  private readonly batched: readonly string[];
  private readonly packRows: PackRows | undefined;
  /** The arrays of the inputs that are the same in every run. */
  readonly shared: Readonly<Arrays>;

  constructor(
    private readonly engine: Engine,
    data: DataSource,
    { sharedInputs }: PassOptions,
    shuffle: boolean,
  ) {
    const { graph, options } = tiledOf(engine.program);
    this.batched = Object.keys(batchedInputs(graph, options)).filter((name) => !graph.frozenInputs?.[name]);
    const rows = this.batched.map((name): [string, number] => [name, graph.inputs[name].shape[0] ?? 1]);
    const microBatches = microBatchesPerRun(options);
    this.packRows = rows.some(([, count]) => count !== rows[0][1]) ? Object.fromEntries(rows) : undefined;
    this.unitsPerRun = this.packRows ? microBatches : engine.batchSize;

    const isPlain = isRecord(data) && !isStream(data) && !isDataset(data) && !(data instanceof URL);
    const entries = isPlain ? Object.entries(data) : [];
    const isShared = ([name]: [string, unknown]): boolean => options.sharedInputs.includes(name);
    this.shared = Object.fromEntries(
      [...Object.entries(sharedInputs ?? {}), ...entries].filter(isShared),
    ) as Arrays;
    const lacking = options.sharedInputs.find((name) => !this.shared[name]);
    if (lacking !== undefined)
      throw badInput(
        `input "${lacking}" is shared by all micro batches, so give it in the option "sharedInputs"`,
      );

    if (data instanceof DataLoader) {
      this.loader = data;
      if (countsMicroBatches(data) && data.batchSize !== microBatches)
        throw badInput(
          `the loader's batchSize is ${data.batchSize}, and counts micro batches, but a run takes ${microBatches}`,
        );
      if (!countsMicroBatches(data) && !this.packRows && data.batchSize !== engine.batchSize)
        throw badInput(
          `the loader's batchSize is ${data.batchSize}, but a run takes ${engine.batchSize} samples; give it engine.batchSize`,
        );
    } else {
      const source = entries.some(isShared)
        ? (Object.fromEntries(entries.filter((each) => !isShared(each))) as Arrays)
        : data;
      this.loader = new DataLoader(source, {
        batchSize: this.unitsPerRun,
        packed: this.packRows,
        shuffle,
        seed: options.seed,
      });
    }
  }

  get unitName(): string {
    return this.packRows ? "packs" : "samples";
  }

  /** A batch with a row for each unit. A data set may hold more than the model takes, such as labels when predicting. */
  unitsOf(batch: Arrays): Arrays {
    if (this.packRows) return splitPacks(batch, this.packRows, "a batch");
    if (!this.batched.length || !this.batched.every((name) => Object.hasOwn(batch, name))) return batch;
    return Object.fromEntries(this.batched.map((name) => [name, batch[name]]));
  }

  /** The inputs of a run of these units, filled up with copies of the last. */
  inputsOf(units: Arrays): Arrays {
    const last = rowCount(units) - 1;
    const rows = range(this.unitsPerRun).map((row) => Math.min(row, last));
    const whole = last + 1 >= this.unitsPerRun ? units : takeRows(units, rows);
    const inputs = { ...(this.packRows ? joinPacks(whole) : whole) };
    // A run of one micro batch takes a scalar as it is.
    for (const name of this.batched)
      if (this.engine.program.inputs[name].shape.length === 0 && inputs[name]?.data.length === 1)
        inputs[name] = new HostArray(inputs[name].dtype, [], inputs[name].data);
    return { ...inputs, ...this.shared };
  }
}
