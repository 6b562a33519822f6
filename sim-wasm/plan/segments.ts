// Turns a segment, a straight run of jobs on one IPU, into records.

import { groupBy } from "../../ir/base/columns.js";
import { FirstFit } from "../../ir/program/packing.js";
import { FREE_SCRATCH } from "../assembly/layout.js";
import type { Staging, Store } from "./jobs.js";
import type { Phase } from "./phases.js";
import { Records } from "./records.js";

/** Tasks `first` up to `end` of an IPU, and the slices that the host moves around them. */
export interface Batch {
  readonly first: number;
  readonly end: number;
  /** How many threads they are worth. */
  readonly threads: number;
  readonly slices: readonly (Omit<Staging, "store"> & { readonly address: number })[];
}

/** The longest task that short steps are joined into. */
const SERIAL_NS = 500_000;

/** The first and last phase that touch each store that needs a place. */
function livesOf(phases: readonly Phase[]): Map<Store, { start: number; end: number }> {
  const lives = new Map<Store, { start: number; end: number }>();
  phases.forEach(({ jobs }, at) => {
    for (const { store } of jobs.flatMap((job) => job.accesses))
      if (store.kind !== "lasting") lives.set(store, { start: lives.get(store)?.start ?? at, end: at });
  });
  return lives;
}

/** Stacks each block in the scratch area of its task. */
function inScratch(pitch: number, tasks: Int32Array, tops: Uint32Array): Uint32Array {
  const addresses = new Uint32Array(tasks.length).fill(FREE_SCRATCH);
  for (let block = 0; block < tasks.length; block++) {
    const task = tasks[block];
    if (task < 0) continue;
    addresses[block] = pitch % 32 ? tops[task] : (tops[task] + 31) & ~31;
    tops[task] = addresses[block] + pitch;
  }
  return addresses;
}

/** All the tasks of one IPU. */
export class TaskTable {
  readonly records = new Records();
  /** The records of task i lie between bytes `bounds[i]` and `bounds[i + 1]`. */
  readonly bounds = [0];
  /** The end of the arena, which every segment uses afresh for its own stores. */
  arenaEnd: number;

  constructor(private readonly arenaStart: number) {
    this.arenaEnd = arenaStart;
  }

  add(phases: readonly Phase[]): Batch[] {
    this.place(phases);
    const batches: Batch[] = [];
    /** What the last batch costs, if it is one task with no slices. */
    let serialNs = Infinity;
    for (const phase of phases) {
      const batch = this.write(phase);
      // Going into Wasm and back takes as long as a short step, so short steps on one thread become one task.
      if (batch.threads > 1 || batch.slices.length || phase.cost > SERIAL_NS || !phase.tasks) {
        batches.push(batch);
        serialNs = Infinity;
        continue;
      }
      const joins = serialNs + phase.cost <= SERIAL_NS;
      const { first } = joins ? (batches.pop() as Batch) : batch;
      this.bounds.splice(first + 1, Infinity, this.records.bytes);
      batches.push({ ...batch, first, end: first + 1 });
      serialNs = phase.cost + (joins ? serialNs : 0);
    }
    return batches;
  }

  /** A store that lives within one phase goes to the scratch area of whichever thread runs each task. */
  private place(phases: readonly Phase[]): void {
    const arena = new FirstFit(phases.length);
    const tops = phases.map(({ tasks }) => new Uint32Array(tasks).fill(FREE_SCRATCH));
    for (const [store, life] of [...livesOf(phases)].sort(([a], [b]) => b.bytes - a.bytes)) {
      const tasks = life.start === life.end && phases[life.start].blockTasks.get(store);
      if (tasks) store.addresses = inScratch(store.pitch, tasks, tops[life.start]);
      else {
        const start = this.arenaStart + arena.place([life], store.bytes);
        store.placeAt(start);
        this.arenaEnd = Math.max(this.arenaEnd, start + store.bytes);
      }
    }
  }

  private write({ jobs, tasks, threads, taskOf }: Phase): Batch {
    const first = this.bounds.length - 1;
    const groups = taskOf.map((keys) => groupBy(keys, tasks));
    for (let task = 0; task < tasks; task++) {
      for (let job = 0; job < jobs.length; job++) {
        const { order, starts } = groups[job];
        if (starts[task] < starts[task + 1])
          jobs[job].write(this.records, order.subarray(starts[task], starts[task + 1]));
      }
      this.bounds.push(this.records.bytes);
    }
    const slices = jobs.flatMap(({ staging }) => {
      if (!staging) return [];
      const { store, ...slice } = staging;
      return [{ ...slice, address: store.addresses[0] }];
    });
    return { first, end: first + tasks, threads, slices };
  }
}
