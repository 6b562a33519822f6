// How threads share out a batch of tasks, through a few words of shared memory.
//
// Thread 0 posts a batch and works on it like the others. Each thread has a range of the tasks, the
// same from run to run so that data stays in its cache, and then takes from the far end of the others'.
// The batch is over when its tasks are: nobody waits for a thread that is asleep or has no core.
import { FAULT_WORDS } from "../assembly/layout.js";
import type { Machine } from "./machine.js";

/** Words in a cache line. What different threads write is kept this far apart. */
const LINE = 16;

/** Goes up when there is something new to see. */
const POSTS = 0;
const CLOSED = 1;
const MACHINE = 2;
const FIRST_TASK = 3;
const SLEEPERS = LINE;
const UNFINISHED = 2 * LINE;
const FAILED = 2 * LINE + 1;
const LEADER_SLEEPS = 2 * LINE + 2;
/** A line for each thread: its range, as next | end << 16; one more than its least failed task; the fault. */
const THREADS = 3 * LINE;

export const MOST_TASKS = 0x7fff;

export class TaskQueue {
  private readonly words: Int32Array;

  constructor(
    buffer: SharedArrayBuffer,
    private readonly threads: number,
    private readonly thread: number,
    private readonly machines: readonly Machine[],
  ) {
    this.words = new Int32Array(buffer);
  }

  static bytesFor(threads: number): number {
    return (THREADS + threads * LINE) * 4;
  }

  /** It wakes only as many threads as the batch is `worth`. */
  post(machine: number, first: number, count: number, worth: number): void {
    const { words, threads } = this;
    words[MACHINE] = machine;
    words[FIRST_TASK] = first;
    Atomics.store(words, UNFINISHED, count);
    for (let thread = 0; thread < threads; thread++) {
      const range =
        Math.ceil((count * thread) / threads) | (Math.ceil((count * (thread + 1)) / threads) << 16);
      Atomics.store(words, THREADS + thread * LINE, range);
    }
    Atomics.add(words, POSTS, 1);
    if (Atomics.load(words, SLEEPERS)) Atomics.notify(words, POSTS, worth - 1);
  }

  /** Runs one task, unless all have been taken. */
  work(): boolean {
    const { words } = this;
    const claimed = this.claim();
    if (claimed < 0) return false;
    // The batch cannot end while this task is unfinished, so these words are still its own.
    const [machine, task] = [this.machines[words[MACHINE]], words[FIRST_TASK] + claimed];
    try {
      machine.run(task);
    } catch (error) {
      if (!(error instanceof WebAssembly.RuntimeError)) throw error;
      const at = THREADS + this.thread * LINE + 1;
      if (!words[at] || task < words[at]) words.set([task + 1, ...machine.fault], at);
      Atomics.store(words, FAILED, 1);
    }
    if (Atomics.sub(words, UNFINISHED, 1) === 1 && Atomics.load(words, LEADER_SLEEPS))
      Atomics.notify(words, UNFINISHED);
    return true;
  }

  get finished(): boolean {
    return Atomics.load(this.words, UNFINISHED) === 0;
  }

  /** Sleeps until the batch is finished, or for at most `ms`. */
  rest(ms: number): void {
    const { words } = this;
    Atomics.store(words, LEADER_SLEEPS, 1);
    const unfinished = Atomics.load(words, UNFINISHED);
    if (unfinished) Atomics.wait(words, UNFINISHED, unfinished, ms);
    Atomics.store(words, LEADER_SLEEPS, 0);
  }

  /** The fault of the earliest task that had one, which does not depend on how the threads raced. */
  get fault(): Int32Array | undefined {
    const { words } = this;
    if (!words[FAILED]) return undefined;
    const lines = Array.from({ length: this.threads }, (_, thread) => THREADS + thread * LINE + 1);
    const [earliest] = lines.filter((at) => words[at]).sort((a, b) => words[a] - words[b]);
    return words.slice(earliest + 1, earliest + 1 + FAULT_WORDS);
  }

  /** A worker's life. */
  serve(spinMs: number): void {
    const { words } = this;
    for (;;) {
      const posts = Atomics.load(words, POSTS);
      while (!Atomics.load(words, CLOSED) && this.work());
      if (Atomics.load(words, CLOSED)) return;
      const until = performance.now() + spinMs;
      while (Atomics.load(words, POSTS) === posts && performance.now() < until);
      if (Atomics.load(words, POSTS) !== posts) continue;
      Atomics.add(words, SLEEPERS, 1);
      Atomics.wait(words, POSTS, posts);
      Atomics.sub(words, SLEEPERS, 1);
    }
  }

  static close(buffer: SharedArrayBuffer): void {
    const words = new Int32Array(buffer);
    Atomics.store(words, CLOSED, 1);
    Atomics.add(words, POSTS, 1);
    Atomics.notify(words, POSTS);
  }

  private claim(): number {
    const { words, threads } = this;
    for (let i = 0; i < threads; ) {
      const at = THREADS + ((this.thread + i) % threads) * LINE;
      const range = Atomics.load(words, at);
      const [next, end] = [range & 0xffff, range >> 16];
      if (next >= end) i++;
      else if (Atomics.compareExchange(words, at, range, i ? range - 0x10000 : range + 1) === range)
        return i ? end - 1 : next;
    }
    return -1;
  }
}
