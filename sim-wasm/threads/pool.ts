// The threads of one device. The caller's own thread is the first of them: it works in short time slices,
// and lets the event loop turn in between, so timers, signals and a page stay alive.
import { wrap } from "comlink";
import { TilewrightError } from "../../ir/base/errors.js";
import { throwIfCancelled } from "../../ir/base/progress.js";
import type { Batch } from "../plan/segments.js";
import { MAY_SLEEP, startThread, type Thread, turnEventLoop } from "../platform.js";
import type { HELPER } from "./helper.js";
import type { Machine, Setup } from "./machine.js";
import { MOST_TASKS, TaskQueue } from "./task-queue.js";

const TIME_SLICE_MS = 8;

/** Shared by all devices, since a loop of short runs must let the event loop turn too. */
let timeSliceEnd = 0;

export function isTimeSliceOver(): boolean {
  return performance.now() > timeSliceEnd;
}

/** A fault that the runtime noted, as assembly/layout.ts lists its words. */
export class Trap extends Error {
  constructor(readonly words: Int32Array) {
    super("the simulator's runtime trapped");
  }
}

/** Workers. They hold no reference to their pool, so a device that is dropped unclosed can be collected. */
export class Workers {
  death: TilewrightError | undefined;
  private readonly threads: Thread[] = [];
  private readonly died: Promise<void>;
  private queue: SharedArrayBuffer | undefined;

  constructor() {
    let announce = (): void => {};
    this.died = new Promise((resolve) => {
      announce = resolve;
    });
    this.onDeath = (cause) => {
      const why = cause instanceof Error ? cause.message : String(cause);
      this.death ??= new TilewrightError(
        "device",
        `a thread of the simulator died (${why}); run again, or with fewer threads`,
        { cause },
      );
      announce();
    };
  }

  /** Starts as many as are lacking. */
  start(count: number): void {
    while (this.threads.length < count) this.threads.push(startThread(this.onDeath));
  }

  async open(setup: Setup): Promise<void> {
    this.queue = setup.queue;
    const ready = this.threads.map(async (thread, i) => {
      const helper = wrap<typeof HELPER>(thread.endpoint);
      await helper.open(setup, i + 1);
      helper.serve().catch(this.onDeath);
      thread.detach();
    });
    await Promise.race([Promise.all(ready).catch(this.onDeath), this.died]);
    if (this.death) throw this.death;
  }

  async stop(): Promise<void> {
    if (this.queue) TaskQueue.close(this.queue);
    await Promise.all(this.threads.map((thread) => thread.stop()));
  }

  private readonly onDeath: (cause: unknown) => void;
}

export class ThreadPool {
  private readonly queue: TaskQueue;

  constructor(
    private readonly setup: Setup,
    readonly machines: readonly Machine[],
    private readonly workers: Workers,
  ) {
    this.queue = new TaskQueue(setup.queue, setup.threads, 0, machines);
  }

  /** Each `yield` asks the caller to await `pause`. If workers take part, this thread first does `meanwhile`. */
  *run(machine: number, { first, end, threads }: Batch, meanwhile: () => void): Generator<undefined> {
    if (threads < 2) {
      for (let task = first; task < end; task++) {
        this.guarded(machine, () => this.machines[machine].run(task));
        if (isTimeSliceOver()) yield;
      }
      return;
    }
    const { queue } = this;
    for (let start = first; start < end; start += MOST_TASKS) {
      queue.post(machine, start, Math.min(MOST_TASKS, end - start), threads);
      if (start === first) meanwhile();
      while (queue.work()) if (isTimeSliceOver()) yield;
      for (const restAt = performance.now() + this.setup.spinMs; !queue.finished; ) {
        if (isTimeSliceOver()) yield;
        else if (MAY_SLEEP && performance.now() > restAt) queue.rest(TIME_SLICE_MS);
      }
      const { fault } = queue;
      if (fault) throw new Trap(fault);
    }
  }

  /** For calls into the runtime on this thread. */
  guarded(machine: number, work: () => void): void {
    try {
      work();
    } catch (error) {
      throw error instanceof WebAssembly.RuntimeError
        ? new Trap(this.machines[machine].fault.slice())
        : error;
    }
  }

  async pause(signal: AbortSignal | undefined): Promise<void> {
    await turnEventLoop();
    timeSliceEnd = performance.now() + TIME_SLICE_MS;
    this.check(signal);
  }

  check(signal: AbortSignal | undefined): void {
    throwIfCancelled(signal);
    if (this.workers.death) throw this.workers.death;
  }
}
