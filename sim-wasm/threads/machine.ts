// One thread's instances of the runtime and the kernels, on one IPU's memory.
import { FAULT_SCRATCH, FAULT_WORDS, FIRST_KERNEL, SCRATCH_BYTES } from "../assembly/layout.js";

/** The exports of assembly/index.ts. */
export interface Runtime extends WebAssembly.Exports {
  readonly table: WebAssembly.Table;
  setThread(thread: number): void;
  setTiles(start: number, stride: number, shadow: number): void;
  multiplyAdd(a: number, b: number, sum: number): number;
  run(start: number, end: number): void;
  requireWritten(site: number, address: number, bytes: number, tag: number): void;
  markWritten(address: number, bytes: number, tag: number): void;
}

export interface IpuMemory {
  readonly memory: WebAssembly.Memory;
  readonly recordsStart: number;
  readonly bounds: Uint32Array;
}

/** All that a thread needs. It can be sent to a worker. */
export interface Setup {
  readonly runtime: WebAssembly.Module;
  readonly kernels: readonly WebAssembly.Module[];
  /** The IPUs of replica 0, then of replica 1, and so on. */
  readonly ipus: readonly IpuMemory[];
  readonly tiles?: readonly [number, number, number];
  readonly threads: number;
  /** How long a thread with nothing to do looks for work before it sleeps. */
  readonly spinMs: number;
  readonly queue: SharedArrayBuffer;
}

const HOST = { sin: Math.sin, cos: Math.cos, rem: (a: number, b: number): number => a % b };

export class Machine {
  private constructor(
    readonly runtime: Runtime,
    private readonly ipu: IpuMemory,
    private readonly thread: number,
  ) {}

  static async open(setup: Setup, ipu: IpuMemory, thread: number): Promise<Machine> {
    const env = { memory: ipu.memory };
    const runtime = (await WebAssembly.instantiate(setup.runtime, { env })).exports as Runtime;
    runtime.setThread(thread);
    if (setup.tiles) runtime.setTiles(...setup.tiles);
    runtime.table.grow(FIRST_KERNEL + setup.kernels.length - runtime.table.length);
    const imports = { env, runtime, host: HOST };
    const kernels = await Promise.all(
      setup.kernels.map((kernel) => WebAssembly.instantiate(kernel, imports)),
    );
    for (const [i, { exports }] of kernels.entries()) runtime.table.set(FIRST_KERNEL + i, exports.kernel);
    return new Machine(runtime, ipu, thread);
  }

  /** Throws a `WebAssembly.RuntimeError` at a fault. */
  run(task: number): void {
    const { recordsStart, bounds } = this.ipu;
    this.runtime.run(recordsStart + bounds[task], recordsStart + bounds[task + 1]);
  }

  /** What the runtime noted at this thread's last fault. */
  get fault(): Int32Array {
    return new Int32Array(this.ipu.memory.buffer, this.thread * SCRATCH_BYTES + FAULT_SCRATCH, FAULT_WORDS);
  }
}

export function openMachines(setup: Setup, thread: number): Promise<Machine[]> {
  return Promise.all(setup.ipus.map((ipu) => Machine.open(setup, ipu, thread)));
}
