// Finds the stretches of a mapped graph that repeat: the same kernels and copies in the same order, over
// other variables. Each op is hashed to a token. From the occurrences of one token, a region grows left
// and right for as long as most of its instances agree.

import { bytesOf } from "../../ir/base/dtype.js";
import { addToGroup } from "../../ir/base/grouped.js";
import { range, sum } from "../../ir/base/shape.js";
import type { GroupId, VariableId } from "../../ir/program/program.js";
import { allSteps, childrenOf } from "../../ir/program/walk.js";
import { blockCopyPrice, sequencePrice } from "../cost/mapped-cost.js";
import type { MappedGraph, MappedOp, MappedSequence } from "../mapped/graph.js";
import { hashOfType } from "../mapped/kernels.js";
import { hashOf } from "../mapped/memo.js";
import { accessesOfOp, touchesOfOp } from "../mapped/walk.js";

/** What stands in one place of every instance of a region. */
export interface Slot {
  /** For each instance. */
  readonly variables: readonly VariableId[];
  /** The region needs the value that it had before; the region changes it. */
  readonly needsValue: boolean;
  readonly written: boolean;
  /** For each instance, whether anything else touches the variable. */
  readonly escapes: readonly boolean[];
  /** The positions, within an instance, of the first and last ops that touch it. */
  readonly first: number;
  readonly last: number;
}

export interface Region {
  readonly group: GroupId;
  readonly instances: readonly MappedSequence[];
  readonly slots: readonly Slot[];
  /** On a tile, if all instances called one function; and what copying in and out of that would add to each run of all. */
  readonly savedBytes: number;
  readonly addedCycles: number;
}

/** A region goes on growing while this share of its instances agree, and drops the others. */
const MAJORITY = 0.6;
/** A token that occurs more often than this may be a short period of a long stretch, which is better cut into longer pieces. */
const MOST_PLAIN_SEEDS = 64;
const CALL_BYTES = 8;
/** A region is not worth sharing for less, or at a higher price. */
const LEAST_SAVED_BYTES = 128;
const MOST_CYCLES_PER_BYTE = 100;

/** `length` ops from each of `starts`, which are positions in the list of all ops. */
interface Extent {
  starts: number[];
  length: number;
}

function variablesIn(op: MappedOp, graph: MappedGraph): VariableId[] {
  if (op.kind === "compute") return [...op.variables];
  const { reads, writes } = accessesOfOp(op, graph);
  return [
    ...reads,
    ...writes,
    ...childrenOf(op)
      .flat()
      .flatMap((inner) => variablesIn(inner, graph)),
  ];
}

class RegionFinder {
  /** Every sequence of a run, one after another, with a gap after each. */
  private readonly ops: (MappedOp | undefined)[] = [];
  /** NaN for what no region may hold. */
  private readonly tokens: number[] = [];
  private readonly variables: VariableId[][] = [];
  private readonly touchCounts: Int32Array;

  /** For each variable, a hash of all that a copy of it must share. */
  private readonly forms: number[];

  constructor(private readonly graph: MappedGraph) {
    this.forms = graph.variables.map(({ dtype, blockSize, parts, interleaved, tiles, partOf }) =>
      hashOf([dtype, blockSize, parts, interleaved, tiles.length, partOf]),
    );
    const list = (sequence: MappedSequence): void => {
      const tokens = sequence.map((op) => this.tokenOf(op));
      for (const [i, op] of [...sequence, undefined].entries()) {
        this.ops.push(op);
        this.tokens.push(tokens[i] ?? Number.NaN);
        this.variables.push(op && !Number.isNaN(tokens[i]) ? variablesIn(op, graph) : []);
      }
      // A loop that repeats is shared whole. In any other, the ops of its body may repeat.
      const isSingle = (token: number): boolean => Number.isNaN(token) || loops.get(token) === 1;
      for (const [i, op] of sequence.entries())
        if (childrenOf(op).length && isSingle(tokens[i])) {
          this.tokens[this.ops.lastIndexOf(op)] = Number.NaN;
          childrenOf(op).forEach(list);
        }
    };
    const loops = new Map<number, number>();
    this.touchCounts = new Int32Array(graph.variables.length);
    for (const op of allSteps<MappedOp>(graph)) {
      if (op.kind === "repeat") loops.set(this.tokenOf(op), (loops.get(this.tokenOf(op)) ?? 0) + 1);
      else
        for (const id of childrenOf(op).length ? accessesOfOp(op, graph).reads : variablesIn(op, graph))
          this.touchCounts[id]++;
    }
    [graph.entries.run, ...graph.functions].forEach(list);
  }

  /** Regions that do not overlap, those that save most first. */
  find(): Region[] {
    const seeds = new Map<number, number[]>();
    for (const [at, token] of this.tokens.entries()) if (!Number.isNaN(token)) addToGroup(seeds, token, at);
    const thinned = (starts: number[]): number[] =>
      starts.filter((_, i) => i % Math.ceil(Math.sqrt(starts.length)) === 0);
    const all = [...seeds.values()].flatMap((starts) =>
      starts.length > MOST_PLAIN_SEEDS ? [starts, thinned(starts)] : [starts],
    );
    const found: Region[] = [];
    for (let before = -1; before < found.length; ) {
      before = found.length;
      // A seed inside a region with as many instances would only grow into that region again.
      const covered = new Int32Array(this.ops.length);
      const candidates = all.flatMap((seed) => {
        const starts = seed.filter((at) => !Number.isNaN(this.tokens[at]));
        if (starts.length < 2 || starts.some((at) => covered[at] === starts.length)) return [];
        const extent = this.grow(starts);
        for (const start of extent.starts) covered.fill(starts.length, start, start + extent.length);
        const region = this.trim(extent);
        return region &&
          region.savedBytes > Math.max(LEAST_SAVED_BYTES, region.addedCycles / MOST_CYCLES_PER_BYTE)
          ? [{ extent, region }]
          : [];
      });
      for (const { extent, region } of candidates.sort((a, b) => b.region.savedBytes - a.region.savedBytes)) {
        const positions = extent.starts.flatMap((start) => range(extent.length, start));
        if (positions.some((at) => Number.isNaN(this.tokens[at]))) continue;
        for (const at of positions) this.tokens[at] = Number.NaN;
        found.push(region);
      }
    }
    return found;
  }

  /** Tiles are no part of it: an instance that lies on others is copied to the function's. */
  private tokenOf(op: MappedOp): number {
    const form = (id: VariableId): number => this.forms[id];
    if (op.kind === "compute") {
      const { type, blocks, fields } = op.kernel;
      return hashOf([op.group, hashOfType(type), blocks, fields, op.variables.map(form)]);
    }
    if (op.kind === "relayout")
      return hashOf([op.group, form(op.to), op.copies.map(({ from, plan }) => [form(from), plan])]);
    if (op.kind !== "repeat" || !op.body.length) return Number.NaN;
    const inner = op.body.map((child) => this.tokenOf(child));
    return inner.some(Number.isNaN) ? Number.NaN : hashOf([op.count, inner]);
  }

  /** What must correspond one to one between instances: variables, and the rows that ops are charged to. */
  private namesAt(at: number): number[] {
    const op = this.ops[at] as MappedOp;
    return "op" in op ? [...this.variables[at], -1 - op.op] : this.variables[at];
  }

  private grow(seeds: readonly number[]): Extent {
    let instances = seeds.map((start) => ({ start, slots: new Map<VariableId, number>() }));
    const taken = new Set<number>();
    let length = 0;
    const extend = (leftwards: boolean): boolean => {
      const classes = new Map<string, typeof instances>();
      for (const instance of instances) {
        const at = leftwards ? instance.start - 1 : instance.start + length;
        if (!(at >= 0) || Number.isNaN(this.tokens[at]) || taken.has(at)) continue;
        const ids = this.namesAt(at);
        const key = `${this.tokens[at]} ${ids.map((id) => instance.slots.get(id) ?? -1 - ids.indexOf(id))}`;
        addToGroup(classes, key, instance);
      }
      const agreeing = [...classes.values()].reduce((a, b) => (b.length > a.length ? b : a), []);
      if (agreeing.length < Math.max(2, length && MAJORITY * seeds.length)) return false;
      instances = agreeing;
      for (const instance of instances) {
        const at = leftwards ? --instance.start : instance.start + length;
        taken.add(at);
        for (const id of this.namesAt(at))
          if (!instance.slots.has(id)) instance.slots.set(id, instance.slots.size);
      }
      length++;
      return true;
    };
    while (extend(false));
    while (length && extend(true));
    return { starts: instances.map(({ start }) => start), length };
  }

  /** Shrinks the extent until all that crosses its ends can be copied. */
  private trim(extent: Extent): Region | undefined {
    while (extent.length > 0) {
      const slots = this.slotsOf(extent);
      const stuck = slots.find((slot) => needsCopies(slot) && !this.canCopy(slot));
      if (!stuck) return this.priced(extent, slots);
      if (stuck.first < extent.length - 1 - stuck.last) {
        extent.starts = extent.starts.map((start) => start + stuck.last + 1);
        extent.length -= stuck.last + 1;
      } else extent.length = stuck.first;
    }
    return undefined;
  }

  private slotsOf({ starts, length }: Extent): Slot[] {
    const { graph } = this;
    const [model] = starts;
    const found = new Map<
      VariableId,
      { variables: VariableId[]; touches: number; first: number; last: number }
    >();
    const [needed, written] = [new Map<VariableId, boolean>(), new Set<VariableId>()];
    for (const i of range(length)) {
      for (const [edge, id] of this.variables[model + i].entries()) {
        const slot = found.get(id) ?? {
          variables: starts.map((start) => this.variables[start + i][edge]),
          touches: 0,
          first: i,
          last: i,
        };
        found.set(id, { ...slot, touches: slot.touches + 1, last: i });
      }
      for (const op of allSteps<MappedOp>({
        entries: { run: [this.ops[model + i] as MappedOp] },
        functions: [],
      }))
        for (const [id, kind] of touchesOfOp(op, graph)) {
          if (!needed.has(id)) needed.set(id, kind !== "overwrite");
          if (kind !== "read") written.add(id);
        }
    }
    return [...found].map(([id, { variables, touches, first, last }]) => {
      const needsValue = needed.get(id) as boolean;
      const escapes = variables.map((own) => needsValue || this.touchCounts[own] > touches);
      return { variables, needsValue, written: written.has(id), escapes, first, last };
    });
  }

  /** Only an exchange may write a variable that has copies, and an exchange moves whole words. */
  private canCopy({ variables }: Slot): boolean {
    const all = variables.map((id) => this.graph.variables[id]);
    const [{ partOf, blockSize, dtype, tiles }] = all;
    return (
      !partOf &&
      ((blockSize * bytesOf(dtype)) % 4 === 0 || all.every((each) => hashOf(each.tiles) === hashOf(tiles)))
    );
  }

  private priced({ starts, length }: Extent, slots: readonly Slot[]): Region {
    const { graph } = this;
    const instances = starts.map((start) => this.ops.slice(start, start + length) as MappedOp[]);
    const copies = slots.filter(needsCopies).map(({ variables: [id], needsValue, written }) => {
      const { cycles, codeBytes } = blockCopyPrice(graph.variables[id], graph.target);
      const count = Number(needsValue) + Number(written);
      return { cycles: count * cycles, codeBytes: count * codeBytes };
    });
    const callBytes = CALL_BYTES + sum(copies.map(({ codeBytes }) => codeBytes));
    return {
      group: graph.variables[slots[0].variables[0]].group,
      instances,
      slots,
      savedBytes:
        (starts.length - 1) * sequencePrice(instances[0], graph).codeBytes - starts.length * callBytes,
      addedCycles: starts.length * sum(copies.map(({ cycles }) => cycles)),
    };
  }
}

/** A variable that all instances share, or that lives wholly inside each, is not copied. */
export function needsCopies({ variables, escapes }: Slot): boolean {
  return escapes.includes(true) && variables.some((id) => id !== variables[0]);
}

export function repeatedRegions(graph: MappedGraph): Region[] {
  return new RegionFinder(graph).find();
}
