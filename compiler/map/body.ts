// Maps a fused graph: each unit in turn by its rule, with the search choosing among the rule's candidates.
import { bytesOf } from "../../ir/base/dtype.js";
import type { Progress } from "../../ir/base/progress.js";
import { sum } from "../../ir/base/shape.js";
import { type Body, isOp, type Node, type ValueId } from "../../ir/graph/graph.js";
import { isProduct, macsOf } from "../../ir/graph/products.js";
import type { OpId } from "../../ir/program/program.js";
import { sequencePrice } from "../cost/mapped-cost.js";
import type { Site } from "../mapped/builder.js";
import type { MappedGraph, MappedOp } from "../mapped/graph.js";
import { LEAST_TEMPORARY_SHARE } from "../mapped/limits.js";
import type { AnalysedBody, AnalysedGraph } from "../passes/analyse.js";
import type { Chain } from "../passes/chains.js";
import { costliestOrigin } from "../passes/costliest.js";
import { Choices } from "./choices.js";
import { Control, type MapBody } from "./control.js";
import { finish } from "./finish.js";
import { Machine } from "./machine/machine.js";
import { Mapper, type MappingTask } from "./mapper.js";
import { commit, mutable } from "./mutable.js";
import { applyRule, followRecipe, type Services } from "./rules.js";
import { Search, type TrialPrice } from "./search.js";
import { sideBySideTiles, type TileShare } from "./side-by-side.js";
import { States } from "./states.js";
import type { Value } from "./value.js";

/** A byte of a result on a tile, which later ops may have to keep, is priced as this share of a byte of code. */
const RESULT_BYTE_SHARE = 0.1;

/** Blocks are padded, and seldom use every tile, so the fullest has about this much more than an even share. */
const UNEVEN_BLOCKS = 1.15;

/** Of the room beyond `sure` of a tile, an op takes only this share when memory is short. */
const MARGIN = { sure: 0.22, taken: 0.15 } as const;

/** The room beside an op is only forecast, and a large op's cycles hardly depend on it. A margin saves mapping the graph again. */
function withMargin(freeBytes: number, tileBytes: number): number {
  const sure = MARGIN.sure * tileBytes;
  return Math.min(freeBytes, sure + MARGIN.taken * (freeBytes - sure));
}

/** Ops of one structure get one budget, and so one plan, whose code they can share. */
function fullestOfEachStructure({ units, chains, bytesAcross }: AnalysedBody): Float64Array {
  const keyOf = (at: number): string => `${chains[at]?.structure ?? at} ${units[at].nodes[0].hints.ipu}`;
  const most = new Map<string, number>();
  for (const [at, bytes] of bytesAcross.entries())
    most.set(keyOf(at), Math.max(bytes, most.get(keyOf(at)) ?? 0));
  return bytesAcross.map((_, at) => most.get(keyOf(at)) as number);
}

/** One body while it is being mapped. */
interface Scope extends AnalysedBody {
  readonly site: Site;
  /** The bytes that the bodies around it keep on each tile meanwhile. */
  readonly outerBytes: number;
  /** The update of a step runs once for all its micro batches. */
  readonly rarity: number;
  readonly values: Value[];
  readonly rows: OpId[];
  readonly shares: ReadonlyMap<Node, TileShare>;
  /** The row of the unit before, whose steps a unit of the same row may share. */
  lastRow?: OpId;
  /** A product that runs beside others has been mapped, and the last of them has not. */
  sideBySide: boolean;
}

class GraphMapping {
  private readonly mapper: Mapper;
  private readonly services: Services;
  private readonly search: Search;
  private readonly total: number;
  private readonly structures = new Map<string, number>();
  private done = 0;
  private liveBytes = 0;

  constructor(
    private readonly graph: AnalysedGraph,
    task: MappingTask,
    private readonly pace: (progress: Progress) => Promise<void>,
  ) {
    const mapper = new Mapper(task, (value, hint) => followRecipe(this.services, value, hint));
    const nodes = [...graph.bodies.keys()].flatMap((body) => body.nodes);
    for (const { origin } of graph.products) mapper.opTable.reserve(origin);
    const control = new Control(mapper, (...args) => this.mapBody(...args));
    this.services = {
      mapper,
      states: new States(mapper, nodes, graph.assigned),
      control,
      machine: new Machine(mapper),
    };
    this.mapper = mapper;
    this.search = new Search(mapper, task.answers);
    this.total = nodes.length;
  }

  async run(): Promise<MappedGraph> {
    await this.mapBody(this.graph.main, [], this.mapper.entries.run, []);
    return finish(this.mapper, this.search.decisions, this.structures);
  }

  private async mapBody(...[body, args, sequence, buffers, collect]: Parameters<MapBody>): Promise<void> {
    const { mapper } = this;
    const [outer, outerBytes, firstOwn] = [mapper.site, this.liveBytes, mapper.variables.length];
    const scope = this.open(body, args, sequence);
    const assignments: [Value, Value][] = [];
    for (const [at, { nodes }] of scope.units.entries()) {
      const node = nodes[nodes.length - 1];
      scope.rows[at] ??= mapper.opTable.of(costliestOrigin(nodes));
      const chain = scope.shares.size ? undefined : scope.chains[at];
      if (chain) this.mapSearched(scope, at, chain);
      else await this.mapUnit(scope, at);
      if (isOp(node, "assign")) {
        const value = scope.values[node.inputs[0]];
        assignments.push([this.services.states.get(node.op.key, value), value]);
      }
      this.done += nodes.length;
      await this.pace({
        phase: "mapping to tiles",
        done: Math.min(this.done, this.total),
        total: this.total,
      });
    }
    mapper.site = { ...scope.site, op: body === this.graph.main ? (scope.lastRow ?? outer.op) : outer.op };
    mapper.rarity = scope.rarity;
    mapper.fence();
    const results = body.results.map((id) => scope.values[id]);
    for (const [i, result] of results.slice(buffers.length).entries()) collect?.(result, i);
    commit(
      mapper,
      [...assignments, ...buffers.map((buffer, i): [Value, Value] => [buffer, results[i]])],
      firstOwn,
    );
    [mapper.site, this.liveBytes] = [outer, outerBytes];
  }

  private open(body: Body, args: readonly Value[], sequence: MappedOp[]): Scope {
    const { site } = this.mapper;
    const analysed = this.graph.bodies.get(body) as AnalysedBody;
    const scope: Scope = {
      ...analysed,
      bytesAcross: this.mapper.limits.tight ? fullestOfEachStructure(analysed) : analysed.bytesAcross,
      site: { ...site, sequence },
      outerBytes: this.liveBytes,
      rarity: body.nodes.some(({ op }) => op.kind === "assign" && op.every === "step")
        ? this.mapper.options.gradientAccumulation
        : 1,
      values: [],
      rows: [],
      shares: sideBySideTiles(body, site.tileCount),
      sideBySide: false,
    };
    for (const [i, id] of body.params.entries()) this.bind(scope, id, args[i]);
    return scope;
  }

  private bind(scope: Scope, id: ValueId, value: Value): void {
    this.mapper.journal.set(scope.values, id, value);
    if (scope.uses[id] > 1) this.mapper.markShared(value);
  }

  /** Moves the mapper to a unit's IPU, tiles and row. */
  private enter(scope: Scope, at: number, node: Node): void {
    const { mapper } = this;
    const { journal } = mapper;
    const { ipu } = node.hints;
    mapper.rarity = scope.rarity;
    // A trial may reach a unit before its turn. It needs no row of its own yet, and only one that differs from its neighbours'.
    const op = scope.rows[at] ?? at % mapper.opTable.list.length;
    const site = { ...scope.site, op, ...(ipu !== undefined && mapper.wholeGroup(ipu)) };
    const share = scope.shares.get(node);
    mapper.site = share ? { ...site, firstTile: site.firstTile + share.first, tileCount: share.count } : site;
    if (!scope.sideBySide && (share || op !== scope.lastRow)) mapper.fence(share !== undefined);
    if (share) scope.sideBySide = !share.last;
    journal.set(scope, "lastRow", share ? undefined : op);
    const { tileCount } = mapper.groups[site.group];
    this.liveBytes = scope.outerBytes + (UNEVEN_BLOCKS * scope.bytesAcross[at]) / tileCount;
    const { variableBytes, temporaryBytes, tight } = mapper.limits;
    const free =
      variableBytes[site.group] - this.liveBytes - this.graph.persistentBytes[site.group] / tileCount;
    const own = temporaryBytes[site.group].get(scope.chains[at]?.structure as number);
    mapper.freeBytes = Math.max(
      LEAST_TEMPORARY_SHARE * mapper.target.tileBytes,
      Math.min(tight ? withMargin(free, mapper.target.tileBytes) : free, own ?? Infinity),
    );
  }

  private mapUnit(scope: Scope, at: number): Promise<void> | undefined {
    const { mapper } = this;
    const { body, values } = scope;
    const unit = scope.units[at];
    const node = unit.nodes[unit.nodes.length - 1];
    this.enter(scope, at, node);
    const args = node.inputs.map((id) => values[id]);
    const types = node.outputs.map((id) => body.types[id]);
    const bindAll = (results: readonly Value[]): undefined => {
      if (isProduct(node)) mapper.opTable.setUsefulMacs(mapper.site.op, macsOf(node, body));
      for (const [i, id] of unit.outputs.entries()) {
        const result = results[i];
        this.bind(scope, id, result);
        if (result.forms.epilogue && !result.loadTime && (scope.shares.has(node) || !scope.joinsNext.has(id)))
          mapper.place(result);
      }
    };
    const results = applyRule({ node, op: node.op, args, types, unit, body, values, ...this.services });
    return Array.isArray(results) ? bindAll(results) : results.then(bindAll);
  }

  private mapSearched(scope: Scope, at: number, chain: Chain): void {
    const { updateTarget } = chain;
    const node = scope.units[at].nodes.at(-1) as Node;
    this.enter(scope, at, node);
    if (node.op.kind !== "map" && node.op.kind !== "reduce")
      this.structures.set(this.mapper.opTable.list[scope.rows[at]].name, chain.structure);
    this.search.map({
      op: scope.rows[at],
      chain,
      demands: { weights: updateTarget && this.services.states.layoutOf(updateTarget) },
      map: () => this.mapUnit(scope, at),
      mapWithChain: () => this.mapWithChain(scope, at, chain),
    });
  }

  private mapWithChain(scope: Scope, at: number, { units, standIns, ends }: Chain): TrialPrice {
    const { mapper } = this;
    const { sequence } = scope.site;
    const [start, firstOwn] = [sequence.length, mapper.variables.length];
    this.mapUnit(scope, at);
    const own = sequence.length;
    mapper.choices = new Choices();
    for (const id of standIns)
      this.bind(scope, id, { ...mutable(mapper, scope.body.types[id]), pinned: false });
    for (const later of units) this.mapUnit(scope, later);
    for (const id of ends) if (scope.values[id].forms.epilogue) mapper.place(scope.values[id]);

    const touched = [at, ...units].flatMap((each) => scope.units[each].outputs).concat(scope.inputs[at]);
    const kept = touched.flatMap((id) => scope.values[id].placed?.view.pieces[0]?.variable ?? []);
    const variables = [...new Set(kept)].filter((id) => id >= firstOwn).map((id) => mapper.variables[id]);
    const bytes = sum(variables.map(({ blockSize, dtype }) => blockSize * bytesOf(dtype)));
    const [first, rest] = [sequence.slice(start, own), sequence.slice(own)].map((ops) =>
      sequencePrice(ops, mapper),
    );
    const { cyclesPerCodeByte } = mapper.limits;
    const charges = (first.codeBytes + rest.codeBytes + bytes * RESULT_BYTE_SHARE) * cyclesPerCodeByte;
    const price = first.cycles + rest.cycles + charges;
    return { price, avoidable: price - first.matrixCycles - rest.matrixCycles };
  }
}

export function mapGraph(
  graph: AnalysedGraph,
  task: MappingTask,
  pace: (progress: Progress) => Promise<void>,
): Promise<MappedGraph> {
  return new GraphMapping(graph, task, pace).run();
}
