// All that the mapper needs to know of a graph: its fused units, the bytes that they keep live, and which of them repeat.
import { showBytes } from "../../ir/base/table.js";
import { type Body, bodiesOf, type Graph, type Node } from "../../ir/graph/graph.js";
import { nameOf } from "../../ir/graph/names.js";
import { isProduct } from "../../ir/graph/products.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { type Chain, chainsIn } from "./chains.js";
import { type Fusion, fuse } from "./fuse.js";
import { type Pressure, persistentBytesIn, pressureIn } from "./pressure.js";

export interface FusedBody extends Fusion, Pressure {
  readonly body: Body;
}

export interface FusedGraph<Analysis extends FusedBody = FusedBody> {
  readonly main: Body;
  /** Every body once, the main one first. */
  readonly bodies: ReadonlyMap<Body, Analysis>;
  readonly products: readonly Node[];
  /** The keys of the states that runs change. */
  readonly assigned: ReadonlySet<string>;
  /** By IPU. */
  readonly persistentBytes: readonly number[];
}

export interface AnalysedBody extends FusedBody {
  readonly chains: readonly (Chain | undefined)[];
}

export type AnalysedGraph = FusedGraph<AnalysedBody>;

function fuseBody(body: Body, assigned: ReadonlySet<string>): FusedBody {
  const fusion = fuse(body);
  return { body, ...fusion, ...pressureIn(body, fusion, assigned) };
}

export function fuseGraph(main: Body, graph: Graph, options: ResolvedOptions): FusedGraph {
  const [all, products, assigned] = [new Set<Body>(), [] as Node[], new Set<string>()];
  const visit = (body: Body): void => {
    all.add(body);
    for (const node of body.nodes) {
      if (isProduct(node)) products.push(node);
      if (node.op.kind === "assign") assigned.add(node.op.key);
      for (const inner of bodiesOf(node.op)) if (!all.has(inner)) visit(inner);
    }
  };
  visit(main);
  const bodies = new Map([...all].map((body) => [body, fuseBody(body, assigned)]));
  // Activations that wait in streaming memory put no pressure on the tiles.
  if (options.offChip.activations)
    for (const { bytesAt, bytesAcross } of bodies.values())
      for (const bytes of [bytesAt, bytesAcross]) bytes.fill(0);
  return { main, bodies, products, assigned, persistentBytes: persistentBytesIn(all, graph, options) };
}

/** For each IPU, the least that any mapping of the graph can need, over all its tiles. */
export function leastBytesOf({ main, bodies, persistentBytes }: FusedGraph): number[] {
  const peaks = persistentBytes.map(() => 0);
  const visit = (body: Body, outer: number): void => {
    const { units, bytesAt } = bodies.get(body) as FusedBody;
    for (const [at, { nodes }] of units.entries()) {
      const { op, hints } = nodes[nodes.length - 1];
      peaks[hints.ipu ?? 0] = Math.max(peaks[hints.ipu ?? 0], outer + bytesAt[at]);
      for (const inner of bodiesOf(op))
        visit(inner, hints.ipu === undefined && peaks.length > 1 ? 0 : outer + bytesAt[at]);
    }
  };
  visit(main, 0);
  return persistentBytes.map((bytes, ipu) => bytes + peaks[ipu]);
}

export function findRepeats(fused: FusedGraph): AnalysedGraph {
  const bodies = new Map(
    [...fused.bodies].map(([body, own]) => [body, { ...own, chains: chainsIn(body, own) }]),
  );
  const all = [...bodies.values()].flatMap(({ chains }) => chains.flatMap((chain) => chain ?? []));
  const counts = new Map<number, number>();
  for (const { key } of all) counts.set(key, (counts.get(key) ?? 0) + 1);
  for (const chain of all) chain.instances = counts.get(chain.key) as number;
  return { ...fused, bodies };
}

/** A line for each unit. Once repeats have been found, it also has its chain, or the unit that it repeats. */
export function printUnits({
  bodies,
  persistentBytes,
}: FusedGraph<FusedBody & Partial<AnalysedBody>>): string {
  const ids = (list: readonly number[]): string => list.map((id) => `%${id}`).join(", ");
  const firsts = new Map<number, string>();
  const sections = [...bodies.values()].flatMap(({ units, inputs, bytesAt, chains }, number) => [
    number ? `body${number}` : "main",
    ...units.map(({ nodes, outputs }, at) => {
      const name = number ? `body${number}.u${at}` : `u${at}`;
      const work = nodes.map(({ op }) => (op.kind === "map" ? op.fn : op.kind)).join(" ");
      const chain = chains?.[at];
      const original = chain && firsts.get(chain.key);
      if (chain && !original) firsts.set(chain.key, name);
      const reach =
        chain && `chain [${chain.units.map((each) => `u${each}`).join(" ")}], ${chain.instances} like it`;
      const { origin } = nodes[nodes.length - 1];
      const notes = [
        origin.label ?? nameOf(origin),
        chains ? (original ? `repeats ${original}` : reach) : `${showBytes(bytesAt[at])} live`,
      ];
      return `  u${at}: ${outputs.length ? `${ids(outputs)} = ` : ""}${work}(${ids(inputs[at])})  # ${notes.filter(Boolean).join("; ")}`;
    }),
  ]);
  return [`persistent: ${persistentBytes.map(showBytes).join(", ")}`, ...sections].join("\n");
}
