// What a worker offers through comlink.

import { openMachines, type Setup } from "./machine.js";
import { TaskQueue } from "./task-queue.js";

let serve: (() => void) | undefined;

export const HELPER = {
  async open(setup: Setup, thread: number): Promise<void> {
    const queue = new TaskQueue(setup.queue, setup.threads, thread, await openMachines(setup, thread));
    serve = () => queue.serve(setup.spinMs);
  },
  /** Returns only when the queue is closed. */
  serve: (): void => serve?.(),
};
