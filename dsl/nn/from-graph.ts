import { isRecord } from "../../ir/base/checks.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import type { Graph, State } from "../../ir/graph/graph.js";
import { isGraph } from "../../ir/graph/graph.js";
import type { Tensor } from "../tensor.js";
import { applyGraph } from "../trace.js";
import { Value } from "../value.js";
import { Variable } from "../variable.js";
import { INLINE } from "./members.js";
import { Module } from "./module.js";
import { transient } from "./parameter.js";

/** A graph as a module. It shares the graph's weights, under the graph's keys. */
export class GraphModule<Input extends string = string, Output extends string = string> extends Module {
  private readonly [INLINE] = new Map<string, Variable>();
  readonly #graph: Graph<Input, Output>;

  constructor(graph: Graph<Input, Output>) {
    super();
    this.#graph = graph;
    for (const state of graph.states) {
      const variable = new Variable(state);
      if (state.role !== "parameter" && state.role !== "buffer") transient.add(variable);
      this[INLINE].set(state.key, variable);
    }
  }

  /** The inputs must have the graph's shapes. The graph keeps the mode that it was made in. */
  forward(inputs: Readonly<Record<Input, Value>>): Record<Output, Tensor> {
    if (!isRecord(inputs) || inputs instanceof Value)
      throw badInput(
        `forward: expected tensors by name, as in { ${Object.keys(this.#graph.inputs).join(", ")} }, but got ${showValue(inputs)}`,
      );
    const variableOf = ({ key, type }: State): Variable => {
      const variable = this[INLINE].get(key) as Variable;
      if (variable.dtype === type.dtype) return variable;
      throw badInput(
        `forward: the graph computes with ${key} as ${type.dtype}, but it is now ${variable.dtype}; use the option half instead of half()`,
      );
    };
    return applyGraph(this.#graph, inputs, variableOf) as Record<Output, Tensor>;
  }
}

/** Makes a trainable module of a graph, such as an imported one. */
export function fromGraph<Input extends string, Output extends string>(
  graph: Graph<Input, Output>,
): GraphModule<Input, Output> {
  if (!isGraph(graph))
    throw badInput(
      `nn.fromGraph: expected a graph, from trace() or importOnnx(), but got ${showValue(graph)}`,
    );
  if (graph.training) throw badInput("nn.fromGraph: this graph is a training step; give one of inference");
  return new GraphModule(graph);
}
