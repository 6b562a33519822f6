// Derives the host's private schedule from a program: its control flow, with batches of tasks as leaves.
import { bytesOf } from "../../ir/base/dtype.js";
import { sum } from "../../ir/base/shape.js";
import { liveness, touchesOf } from "../../ir/program/liveness.js";
import type {
  Action,
  EntryPoint,
  Program,
  Sequence,
  Step,
  Stream,
  Vertices,
} from "../../ir/program/program.js";
import { accessesOf, allSteps } from "../../ir/program/walk.js";
import { FIRST_KERNEL, FORGET, SCRATCH_BYTES } from "../assembly/layout.js";
import type { Kernel } from "../kernels/compile.js";
import { streamJob, transferJob } from "./copies.js";
import { compactHomes, type Homes, isWork, literalHomes, type Work } from "./homes.js";
import { withLayersInlined } from "./inline.js";
import { type Job, Store } from "./jobs.js";
import { phasesOf, type Sharing } from "./phases.js";
import { type Batch, TaskTable } from "./segments.js";
import { hoist, withMatmulsLowered, withoutPureCopies } from "./shortcuts.js";
import { type ComputeContext, checkedJob, fastJobs } from "./vertices.js";

type Of<Kind extends Step["kind"]> = Extract<Step, { kind: Kind }>;

export interface Segment {
  readonly kind: "segment";
  readonly ipu: number;
  batches: readonly Batch[];
}

export type HostStep =
  | Segment
  | { readonly kind: "repeat"; readonly count: number; readonly body: readonly HostStep[] }
  | {
      readonly kind: "while";
      readonly step: Of<"while">;
      readonly site: number;
      readonly body: readonly HostStep[];
    }
  | {
      readonly kind: "if";
      readonly step: Of<"if">;
      readonly site: number;
      readonly ifTrue: readonly HostStep[];
      readonly ifFalse: readonly HostStep[];
    }
  /** The streams of its arguments come before it, and those of its results after. */
  | { readonly kind: "callback"; readonly step: Of<"callback"> }
  | { readonly kind: "link"; readonly step: Of<"link">; readonly site: number }
  | { readonly kind: "remote"; readonly step: Of<"remote">; readonly site: number };

/** What a fault is laid at. */
export interface Site {
  readonly step: Action | Of<"while" | "if">;
  readonly vertices?: Vertices;
}

export interface IpuPlan {
  readonly records: Int32Array;
  /** Where the records go, above everything else. */
  readonly recordsStart: number;
  /** The records of task i lie between bytes `bounds[i]` and `bounds[i + 1]` of them. */
  readonly bounds: Uint32Array;
}

export interface Plan {
  readonly entries: Readonly<Record<EntryPoint, readonly HostStep[]>>;
  /** To run between a load and the next run. */
  readonly prepare: readonly HostStep[];
  readonly ipus: readonly IpuPlan[];
  readonly homes: Homes;
  readonly sites: readonly Site[];
  /** The most threads that any batch is worth. */
  readonly threads: number;
}

/** Results are kept from run to run only while an IPU's lasting memory stays below this. */
const MOST_KEPT_BYTES = 2.5 * 2 ** 30;

/** A branch may run seldom, as a language model's prefill does, so it keeps no more than this of packed weights. */
const MOST_PACKED_IN_BRANCH = 64 * 2 ** 20;

/** Whether steps run only after a load has ended, so that their work can be hoisted, and if so whether on every run. */
type Hoisting = "none" | "certain" | "in branch";

/** Checked mode: what a variable held in an earlier life must not pass for a value. */
function forgetJob(store: Store): Job {
  return {
    units: store.blocks,
    cost: 10 + store.blockBytes / 32,
    accesses: [],
    write: (records, units) =>
      records.record(FORGET, [store.blockBytes, ...Array.from(units, (i) => store.addresses[i])]),
  };
}

class Planner {
  readonly homes: Homes;
  readonly kernels: Kernel[] = [];
  /** By a vertex type's key, and then by what is known. */
  private readonly kinds = new Map<string, Map<string, number>>();
  readonly sites: Site[] = [];
  /** Segments get their batches at the end, when all lasting stores have their places. */
  readonly pending: { readonly segment: Segment; readonly jobs: readonly Job[] }[] = [];
  readonly prepare: Segment[] = [];
  private readonly functions = new Map<number, HostStep[]>();
  /** The stores that only a load changes. */
  private readonly fixed: Set<Store>;

  constructor(
    private readonly program: Program,
    private readonly checked: boolean,
    private readonly sharing: Sharing,
  ) {
    this.homes = (checked ? literalHomes : compactHomes)(program, sharing.threads * SCRATCH_BYTES);
    const later = allSteps({ ...program, entries: { ...program.entries, load: [] } });
    const changing = new Set(later.flatMap((step) => accessesOf(step, program).writes));
    const { alwaysLive } = liveness(program);
    this.fixed = new Set(
      this.homes.stores.flatMap((store, id) => (store && alwaysLive[id] && !changing.has(id) ? [store] : [])),
    );
  }

  sequence(steps: Sequence, hoisting: Hoisting): HostStep[] {
    const result: HostStep[] = [];
    let run: Work[] = [];
    const flush = (): void => {
      result.push(...this.segments(run, hoisting));
      run = [];
    };
    for (const step of steps) {
      const births = this.births(step);
      if (births.length || !isWork(step)) flush();
      result.push(...births);
      if (isWork(step)) run.push(step);
      else result.push(...this.other(step, hoisting));
    }
    flush();
    return result;
  }

  private births(step: Step): Segment[] {
    const { program } = this;
    const born = (this.checked && liveness(program).births.get(step)) || [];
    return born.map((id) =>
      this.segment(program.groups[program.variables[id].group].ipu, [
        forgetJob(this.homes.stores[id] as Store),
      ]),
    );
  }

  private other(step: Exclude<Step, Work>, hoisting: Hoisting): HostStep[] {
    const within = step.kind === "if" && hoisting !== "none" ? "in branch" : hoisting;
    const inner = (steps: Sequence): HostStep[] => this.sequence(steps, within);
    switch (step.kind) {
      case "repeat":
        return [{ ...step, body: inner(step.body) }];
      case "while":
        return [{ kind: "while", step, site: this.site({ step }), body: inner(step.body) }];
      case "if":
        return [
          {
            kind: "if",
            step,
            site: this.site({ step }),
            ifTrue: inner(step.ifTrue),
            ifFalse: inner(step.ifFalse),
          },
        ];
      case "call": {
        // "load" is planned first, so a function that it shares with "run" hoists nothing.
        const body = this.functions.get(step.callee) ?? inner(this.program.functions[step.callee]);
        this.functions.set(step.callee, body);
        return [{ kind: "repeat", count: 1, body }];
      }
      case "callback": {
        const streams = (list: readonly Stream[]): Segment[] =>
          this.segments(
            list.map((stream) => ({
              kind: "stream",
              op: step.op,
              group: this.program.variables[stream.variable].group,
              ...stream,
            })),
            "none",
          );
        return [...streams(step.args), { kind: "callback", step }, ...streams(step.results)];
      }
      case "link":
        return [{ kind: "link", step, site: this.site({ step }) }];
      case "remote":
        return [{ kind: "remote", step, site: this.site({ step }) }];
    }
  }

  private site(site: Site): number {
    return this.sites.push(site) - 1;
  }

  /** No link comes between these steps, so each IPU can do its own in one go. */
  private segments(steps: readonly Work[], hoisting: Hoisting): Segment[] {
    const ipuOf = (step: Work): number => this.program.groups[step.group].ipu;
    return [...new Set(steps.map(ipuOf))].map((ipu) => {
      const locals = new Map<number, Store>();
      const jobs = steps.filter((step) => ipuOf(step) === ipu).flatMap((step) => this.jobsOf(step, locals));
      if (this.checked) return this.segment(ipu, jobs);
      const fewer = withoutPureCopies(withMatmulsLowered(jobs));
      return this.segment(ipu, hoisting === "none" ? fewer : this.withoutSteadyJobs(ipu, fewer, hoisting));
    });
  }

  private withoutSteadyJobs(ipu: number, jobs: Job[], hoisting: Hoisting): Job[] {
    const { once, rest, kept } = hoist(jobs, this.fixed);
    const { ends } = this.homes;
    if (!once.length || kept.reduce((end, store) => end + store.bytes, ends[ipu]) > MOST_KEPT_BYTES)
      return jobs;
    if (hoisting === "in branch" && sum(once.map((job) => job.packedBytes ?? 0)) > MOST_PACKED_IN_BRANCH)
      return jobs;
    for (const store of kept) {
      store.kind = "lasting";
      store.placeAt(ends[ipu]);
      ends[ipu] += store.bytes;
    }
    this.prepare.push(this.segment(ipu, once));
    return rest;
  }

  private segment(ipu: number, jobs: readonly Job[]): Segment {
    const segment: Segment = { kind: "segment", ipu, batches: [] };
    this.pending.push({ segment, jobs });
    return segment;
  }

  private jobsOf(step: Work, locals: Map<number, Store>): Job[] {
    const { program, checked, kernels } = this;
    // A variable that is used again, as by inlined layers, gets a store for each of its values.
    if (!checked && accessesOf(step, program).writes.some((id) => locals.has(id)))
      for (const [id, touch] of touchesOf(step, program)) if (touch === "overwrite") locals.delete(id);
    const context: ComputeContext = {
      program,
      checked,
      site: checked ? this.site({ step }) : 0,
      siteOf: (vertices) => this.site({ step, vertices }),
      storeOf: (id) => {
        const { parts, blockSize, dtype } = program.variables[id];
        const store =
          this.homes.stores[id] ?? locals.get(id) ?? new Store(parts, blockSize * bytesOf(dtype), "local");
        locals.set(id, store);
        return store;
      },
      leastNs: this.sharing.leastNs,
      kindOf: (kernel) => {
        const variants = this.kinds.get(kernel.type.key) ?? new Map<string, number>();
        const known = JSON.stringify(kernel.known);
        const kind = variants.get(known) ?? FIRST_KERNEL + kernels.push(kernel) - 1;
        this.kinds.set(kernel.type.key, variants.set(known, kind));
        return kind;
      },
    };
    if (step.kind === "stream") return [streamJob(step, context)];
    if (step.kind === "exchange") return step.transfers.map((transfer) => transferJob(transfer, context));
    return step.vertices.flatMap((each) => (checked ? checkedJob(each, context) : fastJobs(each, context)));
  }
}

/** Told what a plan will need as soon as that is known, so that it can be made ready meanwhile. */
export interface Needs {
  /** In the order of their record kinds. */
  kernels(kernels: readonly Kernel[]): Promise<void>;
  /** The most that any batch is worth. */
  threads(count: number): void;
}

/** `pace` is awaited between segments. */
export async function planOf(
  program: Program,
  checked: boolean,
  sharing: Sharing,
  pace: (done: number, total: number) => Promise<void>,
  needs: Needs,
): Promise<Plan> {
  const planned = checked ? program : withLayersInlined(program);
  const planner = new Planner(planned, checked, sharing);
  const plan = (entry: EntryPoint): HostStep[] =>
    planner.sequence(planned.entries[entry], entry === "run" ? "certain" : "none");
  const entries = { load: plan("load"), configure: plan("configure"), read: plan("read"), run: plan("run") };
  const { homes, pending, prepare, sites } = planner;
  await needs.kernels(planner.kernels);
  const tables = homes.ends.map((end) => new TaskTable(end));
  let threads = 1;
  for (const [at, { segment, jobs }] of pending.entries()) {
    await pace(at, pending.length);
    const phases = phasesOf(jobs, sharing, !checked);
    threads = phases.reduce((most, phase) => Math.max(most, phase.threads), threads);
    needs.threads(threads);
    segment.batches = tables[segment.ipu].add(phases);
  }
  const ipus = tables.map(({ records, bounds, arenaEnd }) => ({
    records: records.finish(),
    recordsStart: arenaEnd,
    bounds: Uint32Array.from(bounds),
  }));
  return { entries, prepare, homes, sites, ipus, threads };
}
