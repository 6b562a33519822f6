// Keeps a device and the host's state cells in step.
//
// State goes to the device when a cell has changed, and comes back only when someone reads a cell.
// The session keeps the last whole copy that the host saw, and goes back to it when a run fails,
// so a half-finished update is never taken for weights.

import { storedType } from "../dsl/variable.js";
import { HostArray } from "../ir/base/array.js";
import { invariant, TilewrightError } from "../ir/base/errors.js";
import type { HostPhase } from "../ir/base/phases.js";
import { type TaskOptions, throwIfCancelled } from "../ir/base/progress.js";
import type { State } from "../ir/graph/graph.js";
import type { Device, Execution, Supply } from "../ir/program/device.js";
import type { Port, Program } from "../ir/program/program.js";
import { allSteps } from "../ir/program/walk.js";
import { readStates } from "./state.js";

export type OpenDevice = (task: TaskOptions) => Promise<Device>;

export interface TimedExecution extends Execution {
  /** The loading of state, if any was stale, and then "run": data in to data out. */
  readonly phases: readonly HostPhase[];
}

function checkTraps({ traps }: Program, { arrays }: Execution): void {
  const flags = traps && arrays.get(traps.output);
  if (!flags) return;
  const first = flags.toFloat32().reduce((a, b) => Math.min(a, b), Infinity);
  if (first in traps.messages) throw new TilewrightError("fault", traps.messages[first]);
}

export class Session {
  /** The state that the device needs, and the part of it that a run changes. */
  readonly used: readonly State[];
  readonly changed: readonly State[];
  private device: Device | undefined;
  private loaded = false;
  /** The version of each cell that the device holds. */
  private readonly versions = new Map<State, number>();
  /** The host's last copy of the changed state, and how many runs the device is ahead of it. */
  private kept = new Map<string, HostArray>();
  private runsAhead = 0;
  private readonly mayStop: boolean;
  private busy: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly program: Program,
    private readonly openDevice: OpenDevice,
    readonly checked: boolean,
  ) {
    const statesOf = (direction: Port["direction"]): State[] => {
      const ports = program.ports.filter((port) => port.role === "state" && port.direction === direction);
      const keys = new Set(ports.map(({ name }) => name));
      return program.graph.states.filter(({ key }) => keys.has(key));
    };
    this.changed = statesOf("out");
    this.used = [...new Set([...statesOf("in"), ...this.changed])];
    this.mayStop =
      checked ||
      program.traps !== undefined ||
      allSteps(program).some((step) => step.kind === "callback" && step.fn.run);
  }

  async open(task: TaskOptions): Promise<Device> {
    this.device ??= await this.openDevice(task);
    return this.device;
  }

  /** Calls do not overlap, though a cell may be read at any time. */
  async run(inputs: ReadonlyMap<string, HostArray>, signal?: AbortSignal): Promise<TimedExecution> {
    const asked = performance.now();
    // Outside the lock, since a cell may have to fetch its value from this very device.
    const stale = await this.readStale();
    const done = await this.exclusively(async () => {
      if (!this.loaded && !stale?.all) return undefined;
      // If this run may be stopped, the state is copied to the host first, so that no earlier run is lost.
      if (this.mayStop || signal) await this.fetch();
      throwIfCancelled(signal);
      const execution = await this.guarded(async () => {
        const device = await this.open({ signal });
        if (stale) await this.load(device, stale, signal);
        const start = performance.now();
        const result = await device.execute(
          "run",
          (port) => port.value ?? supplied(inputs, port.name),
          signal,
        );
        checkTraps(this.program, result);
        const run = { name: "run", startMs: start, endMs: performance.now() };
        const loading = { name: "load state", startMs: asked, endMs: start };
        return { ...result, phases: stale ? [loading, run] : [run] };
      });
      this.deferChanged();
      return execution;
    });
    // Meanwhile a read failed and took the device with it.
    return done ?? this.run(inputs, signal);
  }

  /** Hands the newest state back to the cells, which outlive the device. */
  close(): Promise<void> {
    return this.exclusively(async () => {
      const owned = (): State[] => this.changed.filter((state) => this.isCurrent(state));
      if (owned().length) await this.fetch();
      for (const state of owned()) state.cell.set(supplied(this.kept, state.key));
      await this.drop();
    });
  }

  private isCurrent(state: State): boolean {
    return this.versions.get(state) === state.cell.version;
  }

  /** What the device lacks. It takes all of its state at once, or all of its settings. */
  private async readStale(): Promise<Stale | undefined> {
    const all = !this.loaded || this.used.some((state) => state.role !== "setting" && !this.isCurrent(state));
    if (!all && this.used.every((state) => this.isCurrent(state))) return undefined;
    const states = this.used.filter(({ role }) => all || role === "setting");
    const versions = new Map(states.map((state) => [state, state.cell.version]));
    const early = states.filter((state) => !state.cell.transient || this.changed.includes(state));
    return { all, versions, values: await readStates(this.program, early) };
  }

  private async load(device: Device, { all, versions, values }: Stale, signal?: AbortSignal): Promise<void> {
    const late = async (name: string): Promise<HostArray> =>
      supplied(
        await readStates(
          this.program,
          this.used.filter(({ key }) => key === name),
        ),
        name,
      );
    const supply: Supply = (port) => port.value ?? values.get(port.name) ?? late(port.name);
    if (all) {
      this.kept = new Map(this.changed.map(({ key }) => [key, supplied(values, key)]));
      this.runsAhead = 0;
      await device.execute("load", supply, signal);
      this.loaded = true;
    }
    await device.execute("configure", supply, signal);
    for (const [state, version] of versions) this.versions.set(state, version);
  }

  private deferChanged(): void {
    if (this.changed.length) this.runsAhead++;
    // A cell that was set during the run keeps its new value, which the next run loads.
    for (const state of this.changed.filter((each) => this.isCurrent(each))) {
      state.cell.defer(() =>
        this.exclusively(async () => {
          await this.fetch();
          return supplied(this.kept, state.key);
        }),
      );
      this.versions.set(state, state.cell.version);
    }
  }

  private async fetch(): Promise<void> {
    const { device } = this;
    if (!this.runsAhead || !device) return;
    const { arrays } = await this.guarded(() =>
      device.execute("read", (port) => supplied(this.kept, port.name)),
    );
    this.kept = new Map(
      this.changed.map((state) => {
        const { dtype, shape } = storedType(state.type, state.groups);
        return [state.key, new HostArray(dtype, shape, supplied(arrays, state.key).data)];
      }),
    );
    this.runsAhead = 0;
  }

  /** After a failure nothing on the device can be trusted. The next run opens another. */
  private async guarded<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      const lost = this.runsAhead;
      // The first error is the one that tells the cause.
      await this.drop().catch(() => {});
      if (lost && error instanceof Error) {
        const runs = lost === 1 ? "run" : `${lost} runs`;
        error.message += `\nThe weights went back to the host's last copy, so the ${runs} before this must be made again.`;
      }
      throw error;
    }
  }

  private async drop(): Promise<void> {
    const { device } = this;
    this.device = undefined;
    this.loaded = false;
    this.runsAhead = 0;
    this.versions.clear();
    await device?.close();
  }

  private exclusively<T>(work: () => Promise<T>): Promise<T> {
    const result = this.busy.then(work);
    this.busy = result.catch(() => {});
    return result;
  }
}

interface Stale {
  readonly all: boolean;
  readonly versions: ReadonlyMap<State, number>;
  /** Without those of transient cells, which are read as the device asks for them. */
  readonly values: ReadonlyMap<string, HostArray>;
}

function supplied(arrays: ReadonlyMap<string, HostArray>, name: string): HostArray {
  const array = arrays.get(name);
  invariant(array, `no array for "${name}"`);
  return array;
}
