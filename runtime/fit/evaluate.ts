// Passes over all of a data set that do not train: evaluation and prediction.

import type { HostArray } from "../../ir/base/array.js";
import { badInput } from "../../ir/base/errors.js";
import { mapRecord } from "../../ir/base/records.js";
import { showType } from "../../ir/base/shape.js";
import type { Signature } from "../../ir/graph/graph.js";
import { everyBatch } from "../data/loader.js";
import { concatRows, rowCount, sliceRows } from "../data/rows.js";
import type { DataSource } from "../data/sources.js";
import type { Arrays, Engine } from "../engine.js";
import { microBatchesPerRun } from "../inputs.js";
import { checkOptions } from "../options.js";
import { tiledOf } from "../program.js";
import type { Results } from "../types.js";
import { checkEngine, Feed, outputModes } from "./feed.js";
import { Meter, type Metrics, meanOf, PASS_FIELDS, type PassOptions } from "./meter.js";

function feedFor(name: string, engine: Engine, data: DataSource, options: PassOptions): Feed {
  checkOptions(options, PASS_FIELDS);
  checkEngine(engine);
  const { graph, options: compiled } = tiledOf(engine.program);
  if (graph.training) throw badInput(`${name}: this engine would train on the data; use inferenceModel`);
  const partial = [...outputModes(engine)].find(([, mode]) => mode !== "all");
  if (microBatchesPerRun(compiled) > 1 && (partial || compiled.inputGroups.size > 1))
    throw badInput(
      `${name} needs each sample's outputs once: leave "outputMode" as "all", and "inputGroups" unset`,
    );
  return new Feed(engine, data, options, false);
}

/** Runs every sample. `use` gets each run's outputs and its real units, and gives their means. */
async function pass(
  name: string,
  engine: Engine,
  feed: Feed,
  options: PassOptions,
  use: (outputs: Arrays, units: Arrays) => Promise<[string, number][]>,
): Promise<Metrics> {
  const { loader } = feed;
  const steps = engine.program.options.deviceIterations;
  const meter = new Meter(name, options);
  const any = await meter.over(async () => {
    for await (const batch of everyBatch(loader)) {
      const units = feed.unitsOf(batch);
      const outputs = await engine.run(feed.inputsOf(units), { signal: options.signal });
      meter.add(steps, loader.length && loader.length * steps, await use(outputs, units), rowCount(units));
    }
  });
  if (!any) throw badInput(`${name}: the data has no samples`);
  return meter.metrics;
}

/** Whether an output has a row for each unit, or the same number of rows for each. */
function isPerUnit(engine: Engine, { unitsPerRun }: Feed, name: string): boolean {
  const { graph, options } = tiledOf(engine.program);
  const rows = graph.outputs[name].shape[0] ?? Number.NaN;
  return rows % (unitsPerRun / microBatchesPerRun(options)) === 0;
}

function realRows(output: HostArray, real: number, { unitsPerRun }: Feed): HostArray {
  return sliceRows({ output }, 0, (output.shape[0] / unitsPerRun) * real).output;
}

/** Checks its arguments now, and gives a function that evaluates the data each time that it is called. */
export function evaluation(
  label: string,
  engine: Engine,
  data: DataSource,
  options: PassOptions,
): () => Promise<Metrics> {
  const feed = feedFor(label, engine, data, options);
  const size = feed.unitsPerRun;
  const meansOf = async (outputs: Arrays, units: Arrays): Promise<[string, number][]> => {
    const real = rowCount(units);
    // A mean over a micro batch includes the padding, so its share is measured in a run of padding alone, and subtracted.
    let ofPadding: Arrays | undefined;
    const means: [string, number][] = [];
    for (const [name, output] of Object.entries(outputs)) {
      if (real === size) means.push([name, meanOf(output)]);
      else if (isPerUnit(engine, feed, name)) means.push([name, meanOf(realRows(output, real, feed))]);
      else {
        ofPadding ??= await engine.run(feed.inputsOf(sliceRows(units, real - 1)), { signal: options.signal });
        means.push([name, (meanOf(output) * size - meanOf(ofPadding[name]) * (size - real)) / real]);
      }
    }
    return means;
  };
  return () => pass(label, engine, feed, options, meansOf);
}

/**
 * The mean of every output over all samples. An output is either a row for each sample or, as a
 * loss is, a mean over its micro batch.
 */
export async function evaluate<
  Input extends string,
  Output extends string,
  Types extends Signature = Signature,
>(
  model: Engine<Input, Output, Types>,
  data: DataSource,
  options: PassOptions = {},
): Promise<Metrics<Output>> {
  return evaluation("evaluate", model as Engine, data, options)() as Promise<Metrics<Output>>;
}

/** Every sample's outputs, in the data's order. */
export async function predict<
  Input extends string,
  Output extends string,
  Types extends Signature = Signature,
>(
  model: Engine<Input, Output, Types>,
  data: DataSource,
  options: PassOptions = {},
): Promise<Results<Engine<Input, Output, Types>, Output, Types, number>> {
  const engine = model as Engine;
  const feed = feedFor("predict", engine, data, options);
  const { graph } = tiledOf(engine.program);
  const pooled = Object.keys(graph.outputs).find((name) => !isPerUnit(engine, feed, name));
  if (pooled !== undefined) {
    throw badInput(
      `predict: output "${pooled}" is ${showType(graph.outputs[pooled])}, but needs a row for each sample; for its mean, use evaluate`,
    );
  }
  const parts: Arrays[] = [];
  await pass("predict", engine, feed, options, async (outputs, units) => {
    parts.push(mapRecord(outputs, (output) => realRows(output, rowCount(units), feed)));
    return [];
  });
  const whole = (name: string): HostArray => concatRows(parts.map((part) => ({ output: part[name] }))).output;
  return mapRecord(parts[0], (_, name) => whole(name)) as never;
}
