// Moves variables to streaming memory. Each keeps its tiles and layout, but holds its value there only
// around the steps that use it: it is loaded before them and, if they change it, stored after them.

import { bytesOf } from "../../ir/base/dtype.js";
import { sum } from "../../ir/base/shape.js";
import { keysInRole } from "../../ir/graph/graph.js";
import type { OpId, RemoteBuffer, VariableId } from "../../ir/program/program.js";
import { mapChildren, mapEntries, sequencesRunBy } from "../../ir/program/walk.js";
import type { MappedGraph, MappedOp, MappedSequence } from "../mapped/graph.js";
import { touchesOfOp } from "../mapped/walk.js";
import { ACCUMULATOR } from "../partition/batching.js";

/** A smaller block takes no more room on its tile than the code that would move it. */
const LEAST_BLOCK_BYTES = 64;
/** Steps for which a variable may lie unused on the tiles. Within a layer an activation waits longer than a weight. */
const MOST_IDLE = { state: 12, activation: 36 } as const;

/** Steps of one sequence that use a variable in quick succession. */
interface Stretch {
  readonly first: number;
  last: number;
  readonly op: OpId;
  readonly loads: boolean;
  stores: boolean;
}

interface Use {
  readonly op: OpId;
  readonly needsValue: boolean;
  readonly writes: boolean;
}

function addUse(uses: Map<VariableId, Use>, id: VariableId, later: Use): void {
  const earlier = uses.get(id) ?? later;
  uses.set(id, { ...earlier, writes: earlier.writes || later.writes });
}

class Streaming {
  /** For each variable that moves, how long it may lie idle. */
  readonly moved = new Map<VariableId, number>();
  readonly buffers: RemoteBuffer[];
  private readonly bufferOf = new Map<VariableId, number>();
  private readonly births = new Map<VariableId, MappedOp>();
  private readonly lengths = new Map<MappedSequence, number>();
  private readonly uses = new Map<MappedSequence, Map<VariableId, Use>>();

  constructor(private readonly program: MappedGraph) {
    const { variables, graph, options, groups } = program;
    this.buffers = [...program.remoteBuffers];
    const optimizerKeys = keysInRole(graph.states, "optimizer");
    const waits = this.longestWaits();
    for (const [id, { name, role, dtype, parts, blockSize, partOf, group }] of variables.entries()) {
      const rowSize = parts * blockSize;
      if (partOf || !this.births.has(id) || blockSize * bytesOf(dtype) < LEAST_BLOCK_BYTES) continue;
      const isPersistent = role !== "temporary" || name.startsWith(ACCUMULATOR);
      const kind = !isPersistent ? "activations" : optimizerKeys.has(name) ? "optimizerState" : "weights";
      if (!options.offChip[kind] || (!isPersistent && waits[id] <= MOST_IDLE.activation)) continue;
      this.moved.set(id, isPersistent ? MOST_IDLE.state : MOST_IDLE.activation);
      this.bufferOf.set(id, this.buffers.push({ name, ipu: groups[group].ipu, dtype, rowSize, rows: 1 }) - 1);
    }
  }

  /**
   * A variable that may lie idle for all `length` steps of the loop or call around them is moved outside it. A `phase` loads what it needs before its first step, so that its
   * IPU can do that while another is still busy with the phase before.
   */
  rewrite(steps: MappedSequence, length = Infinity, phase = false): MappedOp[] {
    const stretches = new Map<VariableId, (Stretch & { clock: number })[]>();
    let clock = 0;
    for (const [at, step] of steps.entries()) {
      for (const [id, { op, needsValue, writes }] of this.usesIn(step)) {
        const idle = this.moved.get(id) as number;
        if (length <= idle) continue;
        const list = stretches.get(id) ?? [];
        stretches.set(id, list);
        // A long loop or call moves the variable itself, so no stretch may run across it.
        const open = list.at(-1);
        if (this.lengthOf(step) > idle) {
          if (open) open.clock = Number.NaN;
        } else if (open && clock - open.clock <= (phase ? Infinity : idle))
          Object.assign(open, { last: at, clock, stores: open.stores || writes });
        else
          list.push({
            first: phase && !open && needsValue ? 0 : at,
            last: at,
            clock,
            op,
            loads: needsValue,
            stores: writes,
          });
      }
      clock += this.lengthOf(step);
    }
    const [before, after] = [0, 1].map(() => steps.map((): MappedOp[] => []));
    for (const [variable, list] of stretches)
      for (const { first, last, op, loads, stores } of list) {
        const { group } = this.program.variables[variable];
        const copy = {
          kind: "remote",
          op,
          group,
          epoch: -1,
          buffer: this.bufferOf.get(variable) as number,
          variable,
        } as const;
        if (loads) before[first].push({ ...copy, direction: "load" });
        if (stores) after[last].push({ ...copy, direction: "store" });
      }
    return steps.flatMap((step, at) => [
      ...before[at],
      mapChildren(step, (body) => this.rewrite(body, this.lengthOf(step))),
      ...after[at],
    ]);
  }

  /** Steps as written, with those inside. */
  lengthOf(step: MappedOp): number {
    let length = 1;
    for (const sequence of sequencesRunBy(step, this.program)) {
      if (!this.lengths.has(sequence))
        this.lengths.set(sequence, sum(sequence.map((child) => this.lengthOf(child))));
      length += this.lengths.get(sequence) as number;
    }
    return length;
  }

  private usesIn(step: MappedOp): ReadonlyMap<VariableId, Use> {
    const uses = new Map<VariableId, Use>();
    if ("op" in step)
      for (const [id, kind] of touchesOfOp(step, this.program))
        if (this.moved.has(id))
          uses.set(id, {
            op: step.op,
            needsValue: kind !== "overwrite" && this.births.get(id) !== step,
            writes: kind !== "read",
          });
    const isOptional = step.kind === "if" || step.kind === "while";
    // A transfer before a shared function is for the layer that calls it.
    const rows = step.kind === "call" ? step.chargedTo : undefined;
    for (const sequence of sequencesRunBy(step, this.program))
      for (const [id, use] of this.usesOver(sequence))
        addUse(uses, id, { ...use, op: rows?.[use.op] ?? use.op, needsValue: use.needsValue || isOptional });
    return uses;
  }

  /** A pipeline calls each function many times, so this is worked out once. */
  private usesOver(sequence: MappedSequence): ReadonlyMap<VariableId, Use> {
    let uses = this.uses.get(sequence);
    if (uses) return uses;
    uses = new Map();
    for (const step of sequence) for (const [id, use] of this.usesIn(step)) addUse(uses, id, use);
    this.uses.set(sequence, uses);
    return uses;
  }

  /** For each variable, the most steps between one use of its value and the next. */
  private longestWaits(): number[] {
    const { program } = this;
    const waits = program.variables.map(() => 0);
    const lastUse: number[] = [];
    const seen = new Set<MappedSequence>();
    let clock = 0;
    const visit = (step: MappedOp): void => {
      clock++;
      for (const [id, kind] of touchesOfOp(step, program)) {
        if (lastUse[id] === undefined) this.births.set(id, step);
        else if (kind !== "overwrite") waits[id] = Math.max(waits[id], clock - lastUse[id]);
        lastUse[id] = clock;
      }
      for (const sequence of sequencesRunBy(step, program)) {
        // Only activations move by their waits, and a second call shows no births.
        if (seen.has(sequence) && !program.options.offChip.activations) continue;
        seen.add(sequence);
        sequence.forEach(visit);
      }
    };
    Object.values(program.entries).flat().forEach(visit);
    return waits;
  }
}

export function streamed(program: MappedGraph): MappedGraph {
  const { offChip, execution } = program.options;
  if (!Object.values(offChip).some(Boolean)) return program;
  const streaming = new Streaming(program);

  const entry = (steps: MappedSequence): MappedOp[] => streaming.rewrite(steps);
  return {
    ...program,
    variables: program.variables.map((variable, id) =>
      streaming.moved.has(id) ? { ...variable, role: "temporary" } : variable,
    ),
    remoteBuffers: streaming.buffers,
    functions: program.functions.map((steps, callee) =>
      streaming.rewrite(steps, streaming.lengthOf({ kind: "call", callee }), execution === "phased"),
    ),
    entries: mapEntries(program.entries, entry),
  };
}
