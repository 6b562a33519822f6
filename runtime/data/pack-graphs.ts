// Packs small graphs of many sizes into micro batches of one size, as one graph with several components.

import { array, type HostArray, zerosOf } from "../../ir/base/array.js";
import { aListOf, anObject, aString, aWholeNumber, type Fields } from "../../ir/base/checks.js";
import { isInt } from "../../ir/base/dtype.js";
import { badInput } from "../../ir/base/errors.js";
import { showValue, suggest } from "../../ir/base/messages.js";
import { mapRecord } from "../../ir/base/records.js";
import { product, range, sameShape, showType, sum } from "../../ir/base/shape.js";
import type { Arrays } from "../engine.js";
import { asRow, checkArrays, checkRows, rowCount } from "./rows.js";
import { type Dataset, isDataset, lengthOf } from "./sources.js";

export interface PackGraphsOptions {
  /** The rows of a pack. One node and one graph are kept for the padding. */
  readonly maxNodes: number;
  readonly maxEdges: number;
  readonly maxGraphs: number;
  /** The arrays that have a row for each node. */
  readonly nodeArrays: readonly string[];
  /** The arrays that have a row for each edge and hold numbers of nodes, such as its two ends. */
  readonly edgeIndices: readonly string[];
  /** Other arrays that have a row for each edge. The arrays in no list belong to the whole graph. */
  readonly edgeArrays?: readonly string[];
}

const names = aListOf(aString("a name"));
const FIELDS: Fields<PackGraphsOptions> = {
  maxNodes: aWholeNumber(2),
  maxEdges: aWholeNumber(1),
  maxGraphs: aWholeNumber(2),
  nodeArrays: names,
  edgeIndices: names,
  edgeArrays: names,
};

const ADDED = ["graphOfNode", "nodeMask", "edgeMask", "graphMask"];

/** A graph goes into the first pack with room among the last so many. More would pack little tighter. */
const OPEN_PACKS = 64;

interface Counts {
  nodes: number;
  edges: number;
}

function countsOf(graph: Arrays, what: string, options: PackGraphsOptions): Counts {
  const { nodeArrays, edgeIndices, edgeArrays = [], maxNodes, maxEdges } = options;
  const rowsOf = (list: readonly string[], kind: string): number => {
    const missing = list.find((name) => !Object.hasOwn(graph, name));
    if (missing !== undefined)
      throw badInput(`${what} has no "${missing}"; ${suggest(missing, Object.keys(graph))}`);
    return rowCount(
      checkRows(Object.fromEntries(list.map((name) => [name, graph[name]])), `the ${kind} of ${what}`),
    );
  };
  const [nodes, edges] = [rowsOf(nodeArrays, "nodes"), rowsOf([...edgeIndices, ...edgeArrays], "edges")];
  if (nodes >= maxNodes || edges > maxEdges)
    throw badInput(
      `${what} has ${nodes} nodes and ${edges} edges, but a pack has room for ${maxNodes - 1} and ${maxEdges}; raise "maxNodes" or "maxEdges"`,
    );
  for (const name of edgeIndices) {
    if (!isInt(graph[name].dtype))
      throw badInput(`"${name}" in ${what} must be integers, but is ${showType(graph[name])}`);
    const odd = graph[name].data.find((node) => node < 0 || node >= nodes);
    if (odd !== undefined)
      throw badInput(`"${name}" in ${what} names node ${odd}, but there are ${nodes} nodes`);
  }
  const clash = ADDED.find((name) => Object.hasOwn(graph, name));
  if (clash) throw badInput(`${what} has an array "${clash}", which packGraphs adds itself; rename it`);
  return { nodes, edges };
}

/** The graphs of each pack. */
function firstFit(
  counts: readonly Counts[],
  { maxNodes, maxEdges, maxGraphs }: PackGraphsOptions,
): number[][] {
  const packs: (Counts & { graphs: number[] })[] = [];
  for (const [index, { nodes, edges }] of counts.entries()) {
    const hasRoom = (pack: (typeof packs)[number]): boolean =>
      pack.nodes + nodes < maxNodes && pack.edges + edges <= maxEdges && pack.graphs.length + 1 < maxGraphs;
    const pack = packs.slice(-OPEN_PACKS).find(hasRoom);
    if (!pack) packs.push({ nodes, edges, graphs: [index] });
    else {
      pack.nodes += nodes;
      pack.edges += edges;
      pack.graphs.push(index);
    }
  }
  return packs.map(({ graphs }) => graphs);
}

/** The parts one after another, and then `padding` up to `rows` rows. */
function joined(name: string, parts: readonly HostArray[], rows: number, padding = 0): HostArray {
  const [{ dtype, shape }] = parts;
  const whole = zerosOf({ dtype, shape: [rows, ...shape.slice(1)] });
  let at = 0;
  for (const part of parts) {
    if (part.dtype !== dtype || !sameShape(part.shape.slice(1), shape.slice(1)))
      throw badInput(
        `packGraphs: "${name}" has rows of ${showType({ dtype, shape: shape.slice(1) })} in one graph, and of ` +
          `${showType({ dtype: part.dtype, shape: part.shape.slice(1) })} in another; if its length varies, list it in "nodeArrays" or "edgeArrays"`,
      );
    whole.data.set(part.data, at);
    at += product(part.shape);
  }
  whole.data.fill(padding, at);
  return whole;
}

function packOf(graphs: readonly Arrays[], counts: readonly Counts[], options: PackGraphsOptions): Arrays {
  const { maxNodes, maxEdges, maxGraphs, nodeArrays, edgeIndices, edgeArrays = [] } = options;
  const starts = [0];
  for (const { nodes } of counts) starts.push((starts.at(-1) as number) + nodes);
  const mask = (real: number, rows: number): HostArray =>
    array(new Uint8Array(rows).fill(1, 0, real), [rows], "bool");
  const given = mapRecord(graphs[0], (_, name) => {
    const parts = graphs.map((graph) => graph[name]);
    if (parts.includes(undefined as never))
      throw badInput(`packGraphs: some graphs have "${name}", and some do not`);
    if (nodeArrays.includes(name)) return joined(name, parts, maxNodes);
    if (edgeArrays.includes(name)) return joined(name, parts, maxEdges);
    if (!edgeIndices.includes(name))
      return joined(
        name,
        parts.map((part) => asRow({ part }).part),
        maxGraphs,
      );
    const shifted = parts.map(({ data, shape }, i) =>
      array(
        Int32Array.from(data, (node) => node + starts[i]),
        shape,
      ),
    );
    return joined(name, shifted, maxEdges, maxNodes - 1);
  });
  const graphOfNode = new Int32Array(maxNodes).fill(maxGraphs - 1);
  for (const i of range(graphs.length)) graphOfNode.fill(i, starts[i], starts[i + 1]);
  return {
    ...given,
    graphOfNode: array(graphOfNode, [maxNodes]),
    nodeMask: mask(starts[graphs.length], maxNodes),
    edgeMask: mask(sum(counts.map(({ edges }) => edges)), maxEdges),
    graphMask: mask(graphs.length, maxGraphs),
  };
}

/**
 * A dataset of packs, each with the graphs' own arrays and `graphOfNode`, `nodeMask`, `edgeMask` and `graphMask`.
 * Padding is zeros. It belongs to the last graph, and its edges join the last node to itself, so it never
 * reaches a real graph.
 */
export async function packGraphs(
  graphs: Dataset | readonly Readonly<Arrays>[],
  options: PackGraphsOptions,
): Promise<Dataset> {
  anObject(FIELDS, ["maxNodes", "maxEdges", "maxGraphs", "nodeArrays", "edgeIndices"])(options, "");
  if (!options.nodeArrays.length || !options.edgeIndices.length)
    throw badInput('packGraphs: "nodeArrays" and "edgeIndices" must each name at least one array');
  const source = Array.isArray(graphs)
    ? { length: graphs.length, get: (index: number) => graphs[index] }
    : graphs;
  if (!isDataset(source))
    throw badInput(`packGraphs: expected a list or a dataset of graphs, but got ${showValue(graphs)}`);
  const graphAt = async (index: number): Promise<Arrays> =>
    checkArrays(await source.get(index), `graph ${index}`);
  const counts: Counts[] = [];
  for (const index of range(lengthOf(source)))
    counts.push(countsOf(await graphAt(index), `graph ${index}`, options));
  const packs = firstFit(counts, options);
  return {
    length: packs.length,
    async get(index) {
      const members = await Promise.all(packs[index].map(graphAt));
      return packOf(
        members,
        members.map((graph, i) => countsOf(graph, `graph ${packs[index][i]}`, options)),
        options,
      );
    },
  };
}
