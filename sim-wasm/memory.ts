// Wasm memories, and what to tell a user who cannot have one.
import { TilewrightError, unsupported } from "../ir/base/errors.js";
import { ceilDiv } from "../ir/base/shape.js";
import type { IpuPlan } from "./plan/plan.js";
import type { IpuMemory } from "./threads/machine.js";

/** For an error that may come from Wasm's failing to reserve or to commit memory. */
export function memoryAdvice(cause: unknown): string {
  return /memory/i.test(String((cause as Error)?.message))
    ? ". Each Wasm memory reserves 10 GB of address space: under `ulimit -v`, raise that limit, or set " +
        "NODE_OPTIONS=--disable-wasm-trap-handler (Node 20.15 or later)"
    : "";
}

export function sharedMemory(pages: number): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  } catch (cause) {
    throw new TilewrightError(
      "device",
      `this host has no memory for another simulated IPU; close other engines, or use fewer replicas${memoryAdvice(cause)}`,
      { cause },
    );
  }
}

const PAGE_BYTES = 65_536;
const MOST_PAGES = 65_536;
/** The system gives a page memory only when it is first touched. */
export function memoryFor({ records, recordsStart, bounds }: IpuPlan): IpuMemory {
  const pages = ceilDiv(recordsStart + records.byteLength + 1, PAGE_BYTES);
  if (pages > MOST_PAGES) {
    const size = ((pages * PAGE_BYTES) / 2 ** 30).toFixed(1);
    throw unsupported(
      `simulating one IPU of this program takes ${size} GiB, but Wasm has 4; use fewer threads or more IPUs`,
    );
  }
  const memory = sharedMemory(pages);
  new Int32Array(memory.buffer, recordsStart, records.length).set(records);
  return { memory, recordsStart, bounds };
}
