// Lets repeated regions share their code and vertex state, which is what fills a tile first in a deep
// model. A region becomes a function over variables of its own. Each instance copies its weights and other
// operands in, calls it, and copies its results out; the copies stay on their tiles wherever the layouts
// agree. That costs cycles, so only as many regions are shared as it takes, the cheapest first.
import { range } from "../../ir/base/shape.js";
import type { OpId, VariableId } from "../../ir/program/program.js";
import { allSteps, mapChildren } from "../../ir/program/walk.js";
import { blockCopyPrice } from "../cost/mapped-cost.js";
import { blockBytes } from "../cost/resident.js";
import { blockForBlock } from "../layout/boxes.js";
import type { MappedAction, MappedGraph, MappedOp, MappedSequence, MappedVariable } from "../mapped/graph.js";
import { column, copyNest, nestKernel } from "../mapped/kernels.js";
import { hashOf, type Memo } from "../mapped/memo.js";
import { mapSequences, renameVariables } from "../mapped/walk.js";
import { coalesceCopies } from "./coalesce.js";
import { needsCopies, type Region, repeatedRegions, type Slot } from "./regions.js";

/** A region's saving is that of a tile which takes part in all its ops. The fullest tile may save less. */
const SAFETY = 1.5;
/** How deep calls nest. */
const MOST_LEVELS = 3;
/** A copy that takes this share of a tile is worth the bytes of another call. */
const LARGE_COPY_SHARE = 1 / 256;

function rowsIn(sequence: MappedSequence): OpId[] {
  return allSteps<MappedOp>({ entries: { sequence }, functions: [] }).flatMap((op) =>
    "op" in op ? op.op : [],
  );
}

class Outliner {
  private readonly variables: MappedVariable[];
  private readonly functions: MappedSequence[];
  private readonly replaced = new Map<MappedOp, MappedOp[]>();
  private readonly copies = new Set<MappedOp>();

  constructor(
    private readonly graph: MappedGraph,
    private readonly memo: Memo,
  ) {
    this.variables = [...graph.variables];
    this.functions = [];
  }

  outline({ instances, slots }: Region): void {
    const [model] = instances;
    const own = slots.map((slot) => {
      const [id] = slot.variables;
      return needsCopies(slot) ? this.variables.push({ ...this.variables[id], role: "temporary" }) - 1 : id;
    });
    const renamed = new Map(slots.map(({ variables }, i) => [variables[0], own[i]]));
    const copied = [...slots.entries()].filter(([, slot]) => needsCopies(slot));
    const cuts = this.cutsOf(model, slots.filter(needsCopies));
    for (const op of instances.flat()) this.replaced.set(op, []);
    for (const [i, start] of cuts.slice(0, -1).entries()) {
      const end = cuts[i + 1];
      const callee = this.graph.functions.length + this.functions.length;
      const body = model.slice(start, end);
      this.functions.push(body.map((op) => renameVariables(op, (id) => renamed.get(id) as VariableId)));
      const modelRows = rowsIn(body);
      const isInside = (at: number): boolean => start <= at && at < end;
      for (const [instance, ops] of instances.entries()) {
        const [before, after]: MappedOp[][] = [[], []];
        for (const [index, { variables, escapes, needsValue, written, first, last }] of copied) {
          if (!escapes[instance]) continue;
          const id = variables[instance];
          if (needsValue && isInside(first)) before.push(this.copy(id, own[index], rowsIn([ops[first]])[0]));
          if (written && isInside(last)) after.push(this.copy(own[index], id, rowsIn([ops[last]])[0]));
        }
        const rows = rowsIn(ops.slice(start, end));
        const chargedTo = Object.fromEntries(rows.map((row, at) => [modelRows[at], row]));
        this.replaced.set(ops[start], [...before, { kind: "call", callee, chargedTo }, ...after]);
      }
    }
  }

  /** Where a region is cut into functions, its ends included, so that a large copy lives only around the ops that need it. */
  private cutsOf(model: MappedSequence, copied: readonly Slot[]): number[] {
    const epochs = model.map((op) => ("epoch" in op ? op.epoch : Number.NaN));
    // Ops of one epoch share steps, which a cut would prevent.
    const places = range(model.length + 1).filter(
      (at) => at % model.length === 0 || epochs[at] !== epochs[at - 1],
    );
    const least = LARGE_COPY_SHARE * this.graph.target.tileBytes;
    const cuts = copied
      .filter(({ variables: [id] }) => blockBytes(this.variables[id]) >= least)
      .flatMap(({ needsValue, written, first, last }) => [
        needsValue ? (places.findLast((at) => at <= first) as number) : 0,
        written ? (places.find((at) => at > last) as number) : 0,
      ]);
    return [...new Set([0, ...cuts, model.length])].sort((a, b) => a - b);
  }

  finish(): MappedGraph {
    const spliced = (sequence: MappedSequence): MappedOp[] =>
      sequence.flatMap((op) => this.replaced.get(op) ?? mapChildren(op, spliced));
    const graph = mapSequences(this.graph, spliced);
    return coalesceCopies(
      { ...graph, variables: this.variables, functions: [...graph.functions, ...this.functions] },
      this.copies,
    );
  }

  private copy(from: VariableId, to: VariableId, op: OpId): MappedOp {
    const { memo, variables } = this;
    const { dtype, tiles, blockSize, group } = variables[to];
    // The small ones all go in one exchange.
    const site = { op, group, epoch: -1, sideBySide: true };
    let copy: MappedAction;
    if (
      blockCopyPrice(variables[to], this.graph.target).byVertex &&
      hashOf(variables[from].tiles) === hashOf(tiles)
    ) {
      const block = { dtype, blocks: column(memo, tiles.length) };
      const nest = copyNest(
        { ...block, variable: from, offset: 0, strides: [1] },
        { ...block, variable: to },
        [blockSize],
      );
      copy = { ...site, sideBySide: false, kind: "compute", ...nestKernel(memo, tiles, nest) };
    } else {
      const plan = memo.get("block for block", [tiles.length, blockSize], () =>
        blockForBlock(tiles.length, blockSize),
      );
      copy = { ...site, kind: "relayout", to, copies: [{ from, plan }] };
    }
    this.copies.add(copy);
    return copy;
  }
}

/** `wanted` is, for each IPU, the bytes of a tile that should be saved. */
export function shareCode(graph: MappedGraph, wanted: readonly number[], memo: Memo): MappedGraph {
  const left = wanted.map((bytes) => SAFETY * bytes);
  const cheapestFirst = (a: Region, b: Region): number =>
    a.addedCycles / a.savedBytes - b.addedCycles / b.savedBytes;
  let shared = graph;
  // Functions have parts in common too, as a layer's has with that of its recomputation.
  for (let level = 0; level < MOST_LEVELS && left.some((bytes) => bytes > 0); level++) {
    const outliner = new Outliner(shared, memo);
    let count = 0;
    for (const region of repeatedRegions(shared).sort(cheapestFirst)) {
      const { ipu } = graph.groups[region.group];
      if (left[ipu] <= 0) continue;
      left[ipu] -= region.savedBytes;
      outliner.outline(region);
      count++;
    }
    if (!count) break;
    shared = outliner.finish();
  }
  return shared;
}
