// Keeps only the part of a graph that some of its values need.

import { badInput } from "../../ir/base/errors.js";
import { showValue, suggest } from "../../ir/base/messages.js";
import type { GraphProto, NodeProto } from "./proto.js";

/** With the names that its subgraphs take from around them. */
function namesUsedBy({ input, attribute }: NodeProto): string[] {
  const inner = attribute.flatMap(({ g }) =>
    g ? [...g.node.flatMap(namesUsedBy), ...g.output.map(({ name = "" }) => name)] : [],
  );
  return [...input, ...inner].filter(Boolean);
}

/** The graph with `outputs` as its outputs. It still declares every input; `used` has the names that are needed. */
export function cutGraph(
  graph: GraphProto,
  outputs: readonly string[],
): { graph: GraphProto; used: ReadonlySet<string> } {
  const declared = [...graph.output, ...graph.input, ...graph.initializer].map(({ name = "" }) => name);
  const known = new Set([...declared, ...graph.node.flatMap(({ output }) => output)].filter(Boolean));
  for (const name of outputs.filter((each) => !known.has(each))) {
    const result = graph.node.find((node) => node.name === name)?.output[0];
    const hint = result ? `that is a node, whose result is "${result}"` : suggest(name, [...known]);
    throw badInput(`the model has no value ${showValue(name)} to make an output of; ${hint}`);
  }
  const used = new Set(outputs);
  const nodes: NodeProto[] = [];
  for (const node of graph.node.toReversed()) {
    if (!node.output.some((name) => used.has(name))) continue;
    nodes.push(node);
    for (const name of namesUsedBy(node)) used.add(name);
  }
  const initializer = graph.initializer.filter(({ name = "" }) => used.has(name));
  return {
    graph: {
      ...graph,
      node: nodes.reverse(),
      initializer,
      output: [...new Set(outputs)].map((name) => ({ name })),
    },
    used,
  };
}
