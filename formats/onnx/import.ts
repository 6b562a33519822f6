// From an ONNX file to a graph.

import { checkOptionNames, op } from "../../dsl/scope.js";
import type { InputTypes } from "../../dsl/trace.js";
import type { HostArray } from "../../ir/base/array.js";
import { badInput, TilewrightError } from "../../ir/base/errors.js";
import type { Graph } from "../../ir/graph/graph.js";
import { retracers } from "../../ir/graph/retrace.js";
import type { Path } from "../files.js";
import { feedbackPairs, withFeedback } from "./feedback.js";
import { openOnnx } from "./file.js";
import { bindInputs, declaredInputs } from "./inputs.js";
import { checkSize } from "./limits.js";

export interface OnnxOptions {
  /** Values for the model's symbolic sizes. */
  readonly dims?: Readonly<Record<string, number>>;
  /** Arrays by input name. They bind sizes, and an input that decides a shape is frozen to its sample. */
  readonly sample?: Readonly<Record<string, HostArray>>;
  /** The values to give in place of the model's outputs. They may be inner ones; what they do not need is dropped. */
  readonly outputs?: readonly string[];
  /** For each of these outputs, the input that takes its value in the next run. The pair is state on the tiles. */
  readonly feedback?: Readonly<Record<string, string>>;
}

function byName<T>(option: string, given: Readonly<Record<string, T>> = {}): Map<string, T> {
  if (typeof given === "object" && given !== null && Symbol.iterator in given === false)
    return new Map(Object.entries(given));
  throw badInput(`importOnnx: ${option} must be a plain object, with an entry for each name`);
}

/** Reads an ONNX model as a graph of static shapes. Weights are read only when an engine or an export needs them. */
export async function importOnnx(
  model: Path | Uint8Array | ArrayBuffer,
  options: OnnxOptions = {},
): Promise<Graph> {
  op("importOnnx", () => checkOptionNames(options, ["dims", "sample", "outputs", "feedback"]));
  const [dims, sample] = [byName("dims", options.dims), byName("sample", options.sample)];
  const [{ outputs }, feedback] = [options, byName("feedback", options.feedback)];
  if (
    outputs !== undefined &&
    !(Array.isArray(outputs) && outputs.length && outputs.every((name) => typeof name === "string"))
  )
    throw badInput("importOnnx: outputs must be a list of one or more names");
  const file = await openOnnx(
    model,
    outputs && ((graph) => [...outputs, ...feedbackPairs(feedback, graph).map(([output]) => output)]),
  );
  try {
    const { types, samples, admits } = bindInputs(file.graph, dims, sample, file.used);
    for (const [name, type] of types) checkSize(`input "${name}"`, type);
    const [pairs, traceFor] = [feedbackPairs(feedback, file.graph), await file.tracer()];
    const trace = (inputs: InputTypes, known: typeof samples): Graph => {
      const graph = traceFor(inputs, known);
      retracers.set(graph.body, (others) => {
        if (!admits(others)) throw badInput(`${file.name} does not take inputs of other sizes`);
        return trace(others, new Map());
      });
      return graph;
    };
    const graph = trace(Object.fromEntries(types), samples);
    return pairs.length > 0 ? withFeedback(graph, pairs, samples) : graph;
  } catch (error) {
    if (error instanceof TilewrightError) file.checkSupported();
    throw error;
  }
}

/** The value that each symbolic size of a model has in a graph that was imported from it. */
export async function symbolicSizesOf(model: Path, { inputs }: Graph): Promise<Record<string, number>> {
  const declared = declaredInputs((await openOnnx(model)).graph, () => false).filter(
    ({ name }) => name in inputs,
  );
  return Object.fromEntries(
    declared.flatMap(({ name, sizes = [] }) =>
      sizes.flatMap((size, axis) => (typeof size === "string" ? [[size, inputs[name].shape[axis]]] : [])),
    ),
  );
}
