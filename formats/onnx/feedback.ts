// Binds outputs to inputs, so that what one run gives the next takes, without leaving the tiles.
import { zeroState } from "../../dsl/language/decoder.js";
import { narrow } from "../../dsl/ops/index.js";
import { convert } from "../../dsl/primitives.js";
import { named } from "../../dsl/scope.js";
import { applyGraph, traceGraph } from "../../dsl/trace.js";
import type { Value } from "../../dsl/value.js";
import { Variable } from "../../dsl/variable.js";
import type { HostArray } from "../../ir/base/array.js";
import { isFloat } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue, suggest } from "../../ir/base/messages.js";
import { showType } from "../../ir/base/shape.js";
import type { Graph } from "../../ir/graph/graph.js";
import type { GraphProto } from "./proto.js";

type Pair = readonly [output: string, input: string];

/** A * in an output's name matches any text, which takes the place of the * in the input's. */
export function feedbackPairs(patterns: ReadonlyMap<string, string>, graph: GraphProto): Pair[] {
  const [outputs, inputs] = [graph.output, graph.input].map((list) => list.map(({ name = "" }) => name));
  const pairs = new Map<string, string>();
  for (const [pattern, target] of patterns) {
    const [start, end] = pattern.split("*");
    const matches = outputs.filter((name) =>
      end === undefined ? name === start : name.startsWith(start) && name.slice(start.length).endsWith(end),
    );
    if (matches.length === 0)
      throw badInput(`feedback: the model has no output ${showValue(pattern)}; ${suggest(pattern, outputs)}`);
    for (const output of matches) {
      const input = String(target).replace("*", () =>
        output.slice(start.length, output.length - (end?.length ?? 0)),
      );
      if (!inputs.includes(input))
        throw badInput(
          `feedback: the model has no input ${showValue(input)} for "${output}"; ${suggest(input, inputs)}`,
        );
      if ([...pairs.values()].includes(input))
        throw badInput(`feedback: two outputs are bound to input "${input}"`);
      pairs.set(output, input);
    }
  }
  return [...pairs];
}

/** Sets an input's state to an output. One that has grown along one axis, as a cache does, loses its oldest entries. */
export function feedBack(state: Variable, name: string, output: Value): void {
  const grown = output.shape.flatMap((size, axis) => (size === state.shape[axis] ? [] : [axis]));
  const [axis] = grown;
  const alike =
    output.shape.length === state.shape.length &&
    (output.dtype === state.dtype || [output, state].every(({ dtype }) => isFloat(dtype)));
  if (!alike || grown.length > 1 || output.shape[axis] < state.shape[axis])
    throw badInput(
      `feedback: output "${name}" is ${showType(output)}, but input "${state.key}" is ${showType(state)}; it may only be longer, along one axis`,
    );
  named(name, () => {
    const newest = grown.length
      ? narrow(output, axis, output.shape[axis] - state.shape[axis], state.shape[axis])
      : output;
    state.assign(convert(newest, state.dtype));
  });
}

/** The graph with a buffer in place of each pair. A buffer starts as its input's sample, or else as zeros. */
export function withFeedback(
  graph: Graph,
  pairs: readonly Pair[],
  samples: ReadonlyMap<string, () => HostArray>,
): Graph {
  const needed = pairs.filter(([, input]) => Object.hasOwn(graph.inputs, input));
  const states = new Map(needed.map(([, input]) => [input, zeroState(input, graph.inputs[input])]));
  for (const [input, { cell }] of states) {
    if (graph.frozenInputs?.[input])
      throw badInput(`feedback: input "${input}" decides a shape, so it cannot change between runs`);
    const sample = samples.get(input);
    if (sample) cell.set(sample());
  }
  const others = Object.entries(graph.inputs).filter(([name]) => !states.has(name));
  const step = (inputs: Record<string, Value>): Record<string, Value> => {
    const outputs = applyGraph(
      graph,
      { ...inputs, ...Object.fromEntries(states) },
      (state) => new Variable(state),
    );
    for (const [output, input] of needed) feedBack(states.get(input) as Variable, output, outputs[output]);
    return Object.fromEntries(
      Object.entries(outputs).filter(([name]) => !pairs.some(([output]) => output === name)),
    );
  };
  return traceGraph(Object.fromEntries(others), step, { frozenInputs: graph.frozenInputs });
}
