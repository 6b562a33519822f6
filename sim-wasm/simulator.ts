// The simulator as a device: one shared Wasm memory for each IPU of each replica, and threads that work on them.

import { invariant, TilewrightError } from "../ir/base/errors.js";
import { pacer, type TaskOptions } from "../ir/base/progress.js";
import { range } from "../ir/base/shape.js";
import type { Device, Execution, Supply } from "../ir/program/device.js";
import type { EntryPoint, PortId, Program, Sequence } from "../ir/program/program.js";
import { checkStep } from "../ir/program/verify-steps.js";
import { allSteps, stepsRunBy } from "../ir/program/walk.js";
import { HostSide } from "./execution.js";
import { compileKernel } from "./kernels/compile.js";
import { memoryFor } from "./memory.js";
import { type Needs, type Plan, planOf } from "./plan/plan.js";
import { cores, requireSharedMemory } from "./platform.js";
import { type Loaded, Replica } from "./replica.js";
import { loadRuntime } from "./runtime.js";
import { slicesInterleaved } from "./stripes.js";
import { openMachines, type Setup } from "./threads/machine.js";
import { ThreadPool, Workers } from "./threads/pool.js";
import { TaskQueue } from "./threads/task-queue.js";

export interface SimulatorOptions {
  /** The caller's thread counts as one. By default, one for each core. */
  readonly threads?: number;
  readonly checked?: boolean;
  /** Work estimated at fewer nanoseconds stays on one thread. Tests lower it, so that small programs use them all. */
  readonly leastSharedNs?: number;
}

/** Longer than the host's turn between two short runs, and short enough to cost an idle process nothing. */
const SPIN_MS = 0.2;

/** Stops the workers of a device that was dropped without being closed. */
const UNCLOSED = new FinalizationRegistry<Workers>((workers) => void workers.stop());

function inwardPorts(sequence: Sequence, program: Program): PortId[] {
  return stepsRunBy(sequence, program).flatMap((step) =>
    step.kind === "stream" && program.ports[step.port].direction === "in" ? [step.port] : [],
  );
}

class Simulator implements Device {
  private open: { readonly loaded: Loaded; readonly replicas: readonly Replica[] } | undefined;
  private readonly needs = new Map<EntryPoint, readonly PortId[]>();
  private readonly branches: number;
  private prepared = false;

  constructor(
    loaded: Loaded,
    private readonly plan: Pick<Plan, "entries" | "prepare">,
    private readonly workers: Workers,
  ) {
    const { program } = loaded;
    this.open = { loaded, replicas: range(program.replicas).map((index) => new Replica(loaded, index)) };
    this.branches = allSteps(program).reduce(
      (count, step) => ("id" in step ? Math.max(count, step.id + 1) : count),
      0,
    );
    UNCLOSED.register(this, workers, this);
  }

  async execute(entry: EntryPoint, supply: Supply, signal?: AbortSignal): Promise<Execution> {
    invariant(this.open, "the simulator is closed");
    const { loaded, replicas } = this.open;
    const { program, pool } = loaded;
    const host = new HostSide(loaded, supply, this.branches, signal);
    // A model's weights are fetched a batch at a time, so that they need not all be in memory twice.
    if (entry !== "load") await host.fetch(this.inwardPorts(entry, program));
    try {
      pool.check(signal);
      if (entry === "run" && !this.prepared) await host.run(this.plan.prepare, replicas);
      this.prepared = entry === "run" || (this.prepared && entry !== "load");
      await host.run(this.plan.entries[entry], replicas);
    } catch (error) {
      // Tasks may still be under way, and nothing in memory can be trusted.
      await this.close();
      throw error;
    }
    // Several ports may each give a piece of one array.
    const striped = program.ports.filter(({ direction, stripes }) => direction === "out" && stripes);
    for (const [name, port] of new Map(striped.map((each) => [each.name, each]))) {
      const array = entry === "read" && host.arrays.get(name);
      if (array) host.arrays.set(name, slicesInterleaved(array, port));
    }
    return { arrays: host.arrays, branches: host.branches };
  }

  private inwardPorts(entry: EntryPoint, program: Program): readonly PortId[] {
    const ports = this.needs.get(entry) ?? [...new Set(inwardPorts(program.entries[entry], program))];
    this.needs.set(entry, ports);
    return ports;
  }

  async close(): Promise<void> {
    this.open = undefined;
    UNCLOSED.unregister(this);
    await this.workers.stop();
  }
}

/** Checked mode: the rules that hold whatever the data, such as one writer for each element of an exchange. */
function checkRules(program: Program): void {
  try {
    for (const step of new Set(allSteps(program))) checkStep(step, program);
  } catch (cause) {
    throw new TilewrightError("fault", (cause as Error).message, { cause });
  }
}

export async function openSimulator(
  program: Program,
  options: SimulatorOptions = {},
  task: TaskOptions = {},
): Promise<Device> {
  requireSharedMemory();
  const { checked = false, leastSharedNs = 30_000 } = options;
  const pace = pacer(task);
  if (checked) checkRules(program);
  const sharing = { threads: options.threads ?? cores(), leastNs: leastSharedNs };
  const workers = new Workers();
  try {
    // Kernels are assembled and compiled, and workers start, on other threads while this one plans.
    const building: Promise<WebAssembly.Module>[] = [];
    const needs: Needs = {
      threads: (count) => workers.start(count - 1),
      async kernels(kernels) {
        for (const kernel of kernels) {
          await pace({ phase: "build kernels", done: building.length, total: kernels.length });
          const module = compileKernel(kernel, checked);
          // Its failure is met below, unless a cancel comes first.
          module.catch(() => {});
          building.push(module);
        }
      },
    };
    const plan = await planOf(
      program,
      checked,
      sharing,
      (done, total) => pace({ phase: "schedule", done, total }),
      needs,
    );
    const { threads } = plan;
    const kernels = await Promise.all(building);
    const runtime = await loadRuntime();
    const { entries, prepare, homes, sites } = plan;
    const setup: Setup = {
      runtime,
      kernels,
      ipus: range(program.replicas).flatMap(() => plan.ipus.map(memoryFor)),
      tiles: homes.tiles,
      threads,
      // A thread that spins without a core of its own takes one from a thread that has work.
      spinMs: threads > cores() ? 0 : SPIN_MS,
      queue: new SharedArrayBuffer(TaskQueue.bytesFor(threads)),
    };
    const [machines] = await Promise.all([openMachines(setup, 0), workers.open(setup)]);
    const memories = setup.ipus.map(({ memory }) => new Uint8Array(memory.buffer));
    const pool = new ThreadPool(setup, machines, workers);
    return new Simulator({ program, homes, sites, pool, memories }, { entries, prepare }, workers);
  } catch (error) {
    await workers.stop();
    throw error;
  }
}
