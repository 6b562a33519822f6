// One replica's walk through the plan, and the copies that leave an IPU's memory.
import { TilewrightError } from "../ir/base/errors.js";
import { range } from "../ir/base/shape.js";
import type { Port, PortId, Program, Step, VariableId } from "../ir/program/program.js";
import { ipuCount } from "../ir/program/walk.js";
import { faultOf, nameOfOp } from "./faults.js";
import type { Store } from "./plan/jobs.js";
import type { HostStep, Plan, Segment } from "./plan/plan.js";
import { isTimeSliceOver, type ThreadPool, Trap } from "./threads/pool.js";

export type Meeting = Extract<HostStep, { kind: "callback" | "link" }>;
export type Branch = Extract<Step, { kind: "while" | "if" }>;

/** What one execution of an entry point gives a replica. */
export interface Host {
  /** Whether the port's array must first be fetched. */
  lacks(port: PortId): boolean;
  /** The bytes of the port's next slice; nothing if this replica does not send. */
  nextSlice(port: PortId, replica: number): Uint8Array | undefined;
  /** Notes how a replica decided at a `while` or an `if`. */
  decide(step: Branch, replica: number, taken: boolean): void;
}

export type Loaded = Pick<Plan, "homes" | "sites"> & {
  readonly program: Program;
  readonly pool: ThreadPool;
  readonly memories: readonly Uint8Array[];
};

/** Some blocks of a variable, in one replica. */
interface Image {
  readonly machine: number;
  readonly memory: Uint8Array;
  readonly store: Store;
  readonly addresses: Uint32Array;
}

/** Blocks that lie side by side on both sides go in one piece. */
function copyBlocks(
  source: Uint8Array,
  from: Uint32Array,
  target: Uint8Array,
  to: Uint32Array,
  store: Store,
): void {
  const { pitch, blockBytes } = store;
  for (let first = 0, end = 1; first < from.length; first = end++) {
    while (from[end] - from[end - 1] === pitch && to[end] - to[end - 1] === pitch) end++;
    target.set(source.subarray(from[first], from[end - 1] + blockBytes), to[first]);
  }
}

/** A new array gets its pages at the first write, which takes longer than copying into them. */
function touchPages(array: Uint8Array): void {
  for (let at = 0; at < array.length; at += 4096) array[at] = 0;
}

export class Replica {
  /** The rows of each remote buffer that have been stored. */
  private readonly remote: Map<number, Uint8Array>[];
  private readonly firstMachine: number;

  constructor(
    private readonly loaded: Loaded,
    readonly index: number,
  ) {
    this.remote = loaded.program.remoteBuffers.map(() => new Map());
    this.firstMachine = index * ipuCount(loaded.program);
  }

  /**
   * Yields a step at which it waits for the host or for other replicas, the ports whose arrays it needs next,
   * or nothing when its time slice is over.
   */
  *walk(steps: readonly HostStep[], host: Host): Generator<Meeting | PortId[] | undefined> {
    for (const each of steps) {
      switch (each.kind) {
        case "segment":
          yield* this.segment(each, host);
          break;
        case "repeat":
          for (let trip = 0; trip < each.count; trip++) yield* this.walk(each.body, host);
          break;
        case "while":
          while (this.test(each, host)) yield* this.walk(each.body, host);
          break;
        case "if":
          yield* this.walk(this.test(each, host) ? each.ifTrue : each.ifFalse, host);
          break;
        case "remote":
          this.copyRemote(each);
          break;
        case "link":
          if (each.step.senderOf) yield each;
          else this.receive(each, this);
          break;
        case "callback":
          yield each;
      }
    }
    if (isTimeSliceOver()) yield;
  }

  /** Takes blocks `first` up to `end`, by default all. */
  receive(
    { step, site }: Extract<HostStep, { kind: "link" }>,
    sender: Replica,
    first = 0,
    end?: number,
  ): void {
    const [from, to] = [sender.image(step.from, "blocks"), this.image(step.to, "blocks")].map((image) => ({
      ...image,
      addresses: image.addresses.subarray(first, end),
    }));
    sender.require(from, site);
    copyBlocks(from.memory, from.addresses, to.memory, to.addresses, to.store);
    this.mark(to);
  }

  private *segment({ ipu, batches }: Segment, host: Host): Generator<PortId[] | undefined> {
    const { pool, memories, program } = this.loaded;
    const machine = this.firstMachine + ipu;
    const memory = memories[machine];
    const directionOf = (port: PortId): Port["direction"] => program.ports[port].direction;
    for (const batch of batches) {
      const { slices } = batch;
      if (slices.some(({ port }) => host.lacks(port))) yield slices.map(({ port }) => port);
      const arrays = slices.map(({ port, start, end, address, partial }) => {
        const array = host.nextSlice(port, this.index)?.subarray(start, end);
        if (array && (partial || directionOf(port) === "in")) memory.set(array, address);
        return array;
      });
      const meanwhile = (): void => {
        for (const [i, array] of arrays.entries())
          if (array && directionOf(slices[i].port) === "out") touchPages(array);
      };
      try {
        yield* pool.run(machine, batch, meanwhile);
      } catch (error) {
        throw this.explained(error, machine);
      }
      slices.forEach(({ port, start, end, address }, i) => {
        if (directionOf(port) === "out") arrays[i]?.set(memory.subarray(address, address + end - start));
      });
    }
  }

  private test({ step, site }: Extract<HostStep, { kind: "while" | "if" }>, host: Host): boolean {
    const flag = this.image(step.flag, "blocks");
    this.require(flag, site, 1);
    const taken = flag.memory[flag.addresses[0]] !== 0;
    host.decide(step, this.index, taken);
    return taken;
  }

  private copyRemote({ step, site }: Extract<HostStep, { kind: "remote" }>): void {
    const { program } = this.loaded;
    let row = 0;
    if (step.row !== undefined) {
      const { addresses, ...rest } = this.image(step.row, "blocks");
      this.require({ ...rest, addresses: addresses.subarray(0, 1) }, site, 4);
      row = new DataView(rest.memory.buffer).getInt32(addresses[0], true);
    }
    const { name, rows } = program.remoteBuffers[step.buffer];
    if (row < 0 || row >= rows) {
      const problem = `row ${row} is outside the ${rows} rows of the remote buffer "${name}"`;
      throw new TilewrightError("fault", `in ${nameOfOp(program, step.op)}: ${problem}`);
    }
    const image = this.image(step.variable, "parts");
    const { memory, addresses, store } = image;
    const places = addresses.map((_, part) => part * store.pitch);
    const bytes = this.remote[step.buffer].get(row) ?? new Uint8Array(addresses.length * store.pitch);
    if (step.direction === "load") {
      copyBlocks(bytes, places, memory, addresses, store);
      this.mark(image);
    } else {
      this.require(image, site);
      copyBlocks(memory, addresses, bytes, places, store);
      this.remote[step.buffer].set(row, bytes);
    }
  }

  /** Checked mode keeps every block and fast mode every part, so each may have to give the other. */
  private image(id: VariableId, of: "blocks" | "parts"): Image {
    const { program, homes, memories } = this.loaded;
    const { group, partOf, parts } = program.variables[id];
    const store = homes.stores[id] as Store;
    const machine = this.firstMachine + program.groups[group].ipu;
    let { addresses } = store;
    if (partOf && of === "blocks" && !store.tag)
      addresses = Uint32Array.from(partOf, (part) => store.addresses[part]);
    if (partOf && of === "parts" && store.tag)
      addresses = Uint32Array.from(range(parts), (part) => store.addresses[partOf.indexOf(part)]);
    return { machine, memory: memories[machine], store, addresses };
  }

  private require({ machine, store, addresses }: Image, site: number, bytes = store.blockBytes): void {
    if (!store.tag) return;
    const { pool } = this.loaded;
    try {
      pool.guarded(machine, () => {
        for (const address of addresses)
          pool.machines[machine].runtime.requireWritten(site, address, bytes, store.tag);
      });
    } catch (error) {
      throw this.explained(error, machine);
    }
  }

  private mark({ machine, store, addresses }: Image): void {
    const { runtime } = this.loaded.pool.machines[machine];
    if (store.tag) for (const address of addresses) runtime.markWritten(address, store.blockBytes, store.tag);
  }

  private explained(error: unknown, machine: number): unknown {
    if (!(error instanceof Trap)) return error;
    const { program, sites } = this.loaded;
    const ipu = ipuCount(program) > 1 ? ` of IPU ${machine - this.firstMachine}` : "";
    return faultOf(
      error.words,
      program,
      sites,
      ipu + (program.replicas > 1 ? ` of replica ${this.index}` : ""),
    );
  }
}
