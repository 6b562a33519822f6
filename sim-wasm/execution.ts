// One execution of an entry point: the host's arrays, and the replicas' meetings.
import { bytesIn, HostArray, zerosOf } from "../ir/base/array.js";
import { invariant, TilewrightError } from "../ir/base/errors.js";
import { product, sizeBytes } from "../ir/base/shape.js";
import type { Execution, Supply } from "../ir/program/device.js";
import { callHost } from "../ir/program/host-call.js";
import type { PortId } from "../ir/program/program.js";
import { crossesReplicas } from "../ir/program/walk.js";
import { nameOfOp } from "./faults.js";
import type { HostStep } from "./plan/plan.js";
import type { Branch, Host, Loaded, Meeting, Replica } from "./replica.js";
import { slicesApart } from "./stripes.js";

type Callback = Extract<Meeting, { kind: "callback" }>;

/** The decisions at one `while` or `if`, in order, and how many of them each replica has made. */
interface Agreement {
  readonly needed: boolean;
  readonly decisions: boolean[];
  readonly tests: number[];
}

export class HostSide implements Host, Execution {
  readonly arrays = new Map<string, HostArray>();
  readonly branches: { tests: number; taken: number }[];
  /** The arrays of the inward ports that were last fetched. */
  private readonly given = new Map<PortId, HostArray>();
  /** By port and replica: how often it has been used, and a callback's array. */
  private readonly uses = new Map<number, number>();
  private readonly passed = new Map<number, HostArray>();
  private readonly agreements: Agreement[] = [];

  constructor(
    private readonly loaded: Loaded,
    private readonly supply: Supply,
    branches: number,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.branches = Array.from({ length: branches }, () => ({ tests: 0, taken: 0 }));
  }

  /** Gets the arrays of these ports, and lets go of all others. Those of callbacks come by another way. */
  async fetch(ports: readonly PortId[]): Promise<void> {
    for (const id of this.given.keys()) if (!ports.includes(id)) this.given.delete(id);
    for (const id of ports.filter((each) => this.lacks(each))) {
      const port = this.loaded.program.ports[id];
      this.given.set(id, port.value ?? slicesApart(await this.supply(port), port));
    }
  }

  lacks(id: PortId): boolean {
    const { direction, role } = this.loaded.program.ports[id];
    return direction === "in" && role !== "callback" && !this.given.has(id);
  }

  decide(step: Branch, replica: number, taken: boolean): void {
    const { program } = this.loaded;
    if (replica === 0) {
      this.branches[step.id].tests++;
      if (taken) this.branches[step.id].taken++;
    }
    if (program.replicas === 1) return;
    this.agreements[step.id] ??= {
      needed: crossesReplicas(step, program),
      decisions: [],
      tests: new Array(program.replicas).fill(0),
    };
    const { needed, decisions, tests } = this.agreements[step.id];
    if (!needed) return;
    const test = tests[replica]++;
    decisions[test] ??= taken;
    if (decisions[test] !== taken)
      throw new TilewrightError(
        "fault",
        `in ${nameOfOp(program, step.op)}: replica ${replica} goes another way than the others; around a collective, ` +
          "all replicas must take the same branches and trips, so compute the condition from an allReduce over them all",
      );
  }

  nextSlice(id: PortId, replica: number): Uint8Array | undefined {
    const { name, role, direction, type, transfers, slots, slotOf } = this.loaded.program.ports[id];
    const key = this.keyOf(id, replica);
    if (role === "callback") {
      if (direction === "out") this.passed.set(key, zerosOf(type));
      return bytesIn((this.passed.get(key) as HostArray).data);
    }
    if (direction === "out" && !this.arrays.has(name))
      this.arrays.set(name, zerosOf({ dtype: type.dtype, shape: [transfers * slots * product(type.shape)] }));
    if (slotOf[replica] < 0) return undefined;
    // In a loop whose trips depend on data, a port goes round its array again.
    const use = this.uses.get(key) ?? 0;
    this.uses.set(key, (use + 1) % transfers);
    const whole = (direction === "out" ? this.arrays.get(name) : this.given.get(id)) as HostArray;
    const array = bytesIn(whole.data);
    const size = sizeBytes(type);
    invariant(array.length === transfers * slots * size, `the array for "${name}" does not fit its port`);
    const start = (use * slots + slotOf[replica]) * size;
    return array.subarray(start, start + size);
  }

  /** Each replica in turn goes as far as it can alone. */
  async run(steps: readonly HostStep[], replicas: readonly Replica[]): Promise<void> {
    const walks = replicas.map((replica) => replica.walk(steps, this));
    const waiting: (Meeting | undefined)[] = [];
    for (let free = replicas; free.length; free = await this.meet(waiting, replicas)) {
      for (const { index } of free) {
        let next = walks[index].next();
        for (; !next.done && (!next.value || Array.isArray(next.value)); next = walks[index].next())
          await (next.value ? this.fetch(next.value) : this.loaded.pool.pause(this.signal));
        waiting[index] = next.value as Meeting | undefined;
      }
    }
  }

  /** Does what the replicas wait for, and returns those that can go on. */
  private async meet(
    waiting: readonly (Meeting | undefined)[],
    replicas: readonly Replica[],
  ): Promise<Replica[]> {
    const calling = replicas.filter(({ index }) => waiting[index]?.kind === "callback");
    for (const { index } of calling) await this.call(waiting[index] as Callback, index);
    if (calling.length) return calling;
    const [meeting] = waiting;
    invariant(
      waiting.every((each) => each?.step === meeting?.step),
      "replicas wait at different links",
    );
    if (meeting?.kind !== "link") return [];
    const { senderOf = [], opposed = 0, to } = meeting.step;
    const forwards = this.loaded.program.variables[to].tiles.length - opposed;
    for (const [index, sender] of senderOf.entries()) {
      replicas[index].receive(meeting, replicas[sender], 0, forwards);
      if (opposed) replicas[sender].receive(meeting, replicas[index], forwards);
    }
    return [...replicas];
  }

  private async call({ step }: Callback, replica: number): Promise<void> {
    const args = step.args.map(({ port }) => this.passed.get(this.keyOf(port, replica)) as HostArray);
    const types = step.results.map(({ port }) => this.loaded.program.ports[port].type);
    const { replicas, options } = this.loaded.program;
    const results = await callHost(step.fn, args, types, {
      replica: Math.floor(replica / options.tensorParallel),
      replicas: replicas / options.tensorParallel,
      signal: this.signal,
    });
    // Copies, as the function may use its arrays again for the next replica.
    for (const [i, { dtype, shape, data }] of results.entries())
      this.passed.set(this.keyOf(step.results[i].port, replica), new HostArray(dtype, shape, data.slice()));
  }

  private keyOf(port: PortId, replica: number): number {
    return port * this.loaded.program.replicas + replica;
  }
}
