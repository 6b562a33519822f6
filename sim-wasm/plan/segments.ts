// Turns a segment, a straight run of jobs on one IPU, into records.

import { groupBy } from "../../ir/base/columns.js";
import { FirstFit } from "../../ir/program/packing.js";
import { FREE_SCRATCH } from "../assembly/layout.js";
import type { Job, Staging, Store } from "./jobs.js";
import { type Phase, phasesOf, type Sharing } from "./phases.js";
import { Records } from "./records.js";

/** Tasks `first` up to `end` of an IPU, and the slices that the host moves around them. */
export interface Batch {
  readonly first: number;
  readonly end: number;
  /** How many threads they are worth. */
  readonly threads: number;
  readonly slices: readonly (Omit<Staging, "store"> & { readonly address: number })[];
}

/** The first and last phase that touch each store that needs a place. */
function livesOf(phases: readonly Phase[]): Map<Store, { start: number; end: number }> {
  const lives = new Map<Store, { start: number; end: number }>();
  phases.forEach(({ jobs }, at) => {
    for (const { store } of jobs.flatMap((job) => job.accesses))
      if (store.kind !== "lasting") lives.set(store, { start: lives.get(store)?.start ?? at, end: at });
  });
  return lives;
}

/** All the tasks of one IPU. */
export class TaskTable {
  readonly records = new Records();
  /** The records of task i lie between bytes `bounds[i]` and `bounds[i + 1]`. */
  readonly bounds = [0];
  /** The end of the arena, which every segment uses afresh for its own stores. */
  arenaEnd: number;

  constructor(
    private readonly arenaStart: number,
    private readonly sharing: Sharing,
    private readonly fuse: boolean,
  ) {
    this.arenaEnd = arenaStart;
  }

  add(jobs: readonly Job[]): Batch[] {
    const phases = phasesOf(jobs, this.sharing, this.fuse);
    this.place(phases);
    return phases.map((phase) => this.write(phase));
  }

  /** A store that lives within one phase goes to the scratch area of whichever thread runs each task. */
  private place(phases: readonly Phase[]): void {
    const arena = new FirstFit(Math.max(1, phases.length));
    const tops = phases.map(({ tasks }) => new Uint32Array(tasks).fill(FREE_SCRATCH));
    for (const [store, life] of [...livesOf(phases)].sort(([a], [b]) => b.bytes - a.bytes)) {
      const tasks = life.start === life.end && phases[life.start].blockTasks.get(store);
      if (tasks) {
        const top = tops[life.start];
        store.addresses = new Uint32Array(store.blocks).map((_, block) => {
          const task = tasks[block];
          if (task < 0) return FREE_SCRATCH;
          const address = store.pitch % 32 ? top[task] : (top[task] + 31) & ~31;
          top[task] = address + store.pitch;
          return address;
        });
      } else {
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
      groups.forEach(({ order, starts }, job) => {
        if (starts[task] < starts[task + 1])
          jobs[job].write(this.records, order.subarray(starts[task], starts[task + 1]));
      });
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
