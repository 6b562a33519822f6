import { aFunction, type Fields, satisfying } from "./checks.js";
import { TilewrightError } from "./errors.js";

export interface Progress {
  readonly phase: string;
  readonly done: number;
  readonly total: number;
}

/** What every long call takes. */
export interface TaskOptions {
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: Progress) => void;
}

export function throwIfCancelled(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new TilewrightError("cancelled", "cancelled", { cause: signal.reason });
}

const YIELD_EVERY_MS = 50;

/**
 * Returns a function for long synchronous work to await now and then. It reports progress and
 * lets the event loop turn, without which neither Ctrl-C nor an abort signal could arrive.
 */
export function pacer(task: TaskOptions): (progress: Progress) => Promise<void> {
  let lastYield = performance.now();
  let lastPhase = "";
  return async (progress) => {
    const due = performance.now() - lastYield > YIELD_EVERY_MS;
    if (due || progress.phase !== lastPhase) task.onProgress?.(progress);
    lastPhase = progress.phase;
    if (due) {
      await new Promise((resolve) => setTimeout(resolve));
      lastYield = performance.now();
    }
    throwIfCancelled(task.signal);
  };
}

/** Waits for a promise that never rejects, or until the signal aborts. */
export function untilDoneOrAborted(
  promise: Promise<unknown>,
  signal: AbortSignal | undefined,
): Promise<void> {
  return new Promise<void>((resolve) => {
    const end = (): void => {
      signal?.removeEventListener("abort", end);
      resolve();
    };
    if (signal?.aborted) end();
    else signal?.addEventListener("abort", end);
    promise.then(end);
  });
}

export const TASK_FIELDS: Fields<TaskOptions> = {
  signal: satisfying("an AbortSignal", (value) => value instanceof AbortSignal),
  onProgress: aFunction,
};
