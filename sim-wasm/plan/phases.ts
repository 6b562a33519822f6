// Cuts a list of jobs into phases, and each phase into tasks that any thread may run in any order.
//
// Units that touch a block which the phase writes form a cluster, and a cluster stays in one task.
// A phase grows backwards from its last job for as long as its clusters stay small. So a vertex runs
// right after the copies that feed it, partial sums are added while they are in cache, and threads
// meet only where data really does go from everywhere to everywhere.
import type { Access, Job, Store } from "./jobs.js";

/** What a cluster may write: about a core's second-level cache. */
const CLUSTER_BYTES = 1024 * 1024;
/** Small clusters are gathered into tasks that write about this much. */
const TASK_BYTES = 96 * 1024;
/** The slices that a phase of several jobs may keep in memory at once. */
const STAGED_BYTES = 32 * 1024 * 1024;
/** The longest task that is put together, so that threads finish a phase together. */
const LONGEST_TASK_NS = 60_000;

export interface Sharing {
  readonly threads: number;
  /** Work shorter than this is not worth sharing between threads. */
  readonly leastNs: number;
}

export interface Phase {
  readonly jobs: readonly Job[];
  readonly tasks: number;
  readonly cost: number;
  /** How many threads it is worth. */
  readonly threads: number;
  /** For each job, the task of each unit. */
  readonly taskOf: readonly Int32Array[];
  /** For each store that could live in the tasks' scratch areas, the task of each block or -1. */
  readonly blockTasks: ReadonlyMap<Store, Int32Array>;
}

interface Numbered {
  readonly access: Access;
  /** The number of the job's first unit. */
  readonly base: number;
}

function tasksOf(units: Int32Array, taskOf: Int32Array): Int32Array {
  const tasks = new Int32Array(units.length);
  for (let i = 0; i < units.length; i++) tasks[i] = units[i] < 0 ? -1 : taskOf[units[i]];
  return tasks;
}

/** A union-find over the units of some jobs, which are added last first. */
class Clusters {
  private readonly jobs: { readonly job: Job; readonly base: number }[] = [];
  private totalCost = 0;
  private greatestCost = 0;
  private greatestBytes = 0;
  /** The costliest single unit, which no cut could make smaller. */
  private greatestUnit = 0;
  /** What a cluster may cost, for the threads to stay balanced. */
  private mostCost = 0;
  private stagedBytes = 0;
  private count = 0;
  private parent = new Int32Array(0);
  private cost = new Float64Array(0);
  private bytes = new Float64Array(0);
  /** For each written store, a unit that touches each block, or -1. */
  private readonly owners = new Map<Store, Int32Array>();
  /** Reads of stores that nothing writes so far. */
  private readonly reads = new Map<Store, Numbered[]>();

  constructor(private readonly sharing: Sharing) {}

  /** Whether the clusters stay small. If not, they are of no more use, unless it is the first job, which is added in full. */
  add(job: Job): boolean {
    const base = this.count;
    this.jobs.push({ job, base });
    this.reserve(base + job.units);
    this.addUnits(job, base);
    this.stagedBytes += job.staging?.store.bytes ?? 0;
    const { threads, leastNs } = this.sharing;
    this.mostCost = Math.max(leastNs, this.totalCost / (threads * 6), this.greatestUnit * 1.25);
    for (const access of job.accesses) {
      const { store } = access;
      // A slice has one job that writes it, or none.
      if (store.kind === "slice") continue;
      const waiting = this.reads.get(store) ?? [];
      this.reads.set(store, waiting);
      waiting.push({ access, base });
      if (access.writes && !this.owners.has(store))
        this.owners.set(store, new Int32Array(store.blocks).fill(-1));
      const owners = this.owners.get(store);
      if (owners) for (const each of waiting.splice(0)) this.join(each, owners);
    }
    return !this.isTooLarge() && this.stagedBytes <= STAGED_BYTES;
  }

  finish(): Phase {
    const { threads, leastNs } = this.sharing;
    const taskOf = new Int32Array(this.count);
    const wanted = Math.min(LONGEST_TASK_NS, Math.max(leastNs / 4, this.totalCost / (threads * 16)));
    const tasks = this.gather(wanted, taskOf);
    const jobs = this.jobs.toReversed();
    const local = [...this.owners].filter(
      ([store]) => store.kind === "local" && this.greatestBytes <= CLUSTER_BYTES,
    );
    return {
      jobs: jobs.map(({ job }) => job),
      tasks,
      cost: this.totalCost,
      threads: Math.min(threads, tasks, Math.ceil(this.totalCost / leastNs) || 1),
      taskOf: jobs.map(({ job, base }) => taskOf.subarray(base, base + job.units)),
      blockTasks: new Map(local.map(([store, owners]) => [store, tasksOf(owners, taskOf)])),
    };
  }

  private isTooLarge(): boolean {
    return this.greatestCost > this.mostCost || this.greatestBytes > CLUSTER_BYTES;
  }

  private addUnits({ units, cost }: Job, base: number): void {
    if (typeof cost === "number") this.cost.fill(cost, base, base + units);
    else this.cost.set(cost.subarray(0, units), base);
    let total = 0;
    let greatest = this.greatestUnit;
    for (let unit = base; unit < base + units; unit++) {
      this.parent[unit] = unit;
      total += this.cost[unit];
      if (this.cost[unit] > greatest) greatest = this.cost[unit];
    }
    this.totalCost += total;
    this.greatestUnit = greatest;
  }

  /** Gathers clusters into tasks that cost about `wanted`, and counts those. */
  private gather(wanted: number, taskOf: Int32Array): number {
    let tasks = 0;
    let cost = Infinity;
    let bytes = 0;
    // A cluster's root is its lowest unit, so tasks follow the order of the last job.
    for (let unit = 0; unit < this.count; unit++) {
      if (this.parent[unit] !== unit) {
        taskOf[unit] = taskOf[this.parent[unit]];
        continue;
      }
      if (cost >= wanted || (bytes && bytes + this.bytes[unit] > TASK_BYTES)) {
        tasks++;
        cost = bytes = 0;
      }
      cost += this.cost[unit];
      bytes += this.bytes[unit];
      taskOf[unit] = tasks - 1;
    }
    return tasks;
  }

  private reserve(count: number): void {
    this.count = count;
    if (count <= this.parent.length) return;
    const { parent, cost, bytes } = this;
    this.parent = new Int32Array(count * 2);
    this.cost = new Float64Array(count * 2);
    this.bytes = new Float64Array(count * 2);
    this.parent.set(parent);
    this.cost.set(cost);
    this.bytes.set(bytes);
  }

  private find(unit: number): number {
    const { parent } = this;
    while (parent[unit] !== unit) unit = parent[unit] = parent[parent[unit]];
    return unit;
  }

  private join({ access: { store, blocks, units }, base }: Numbered, owners: Int32Array): void {
    const { parent, cost, bytes } = this;
    for (let i = 0; i < blocks.length; i++) {
      let root = this.find(base + (units ? units[i] : i));
      const owner = owners[blocks[i]];
      if (owner < 0) {
        owners[blocks[i]] = root;
        bytes[root] += store.pitch;
      } else {
        const other = this.find(owner);
        if (other === root) continue;
        const child = Math.max(root, other);
        root = Math.min(root, other);
        parent[child] = root;
        cost[root] += cost[child];
        bytes[root] += bytes[child];
      }
      if (cost[root] > this.greatestCost) this.greatestCost = cost[root];
      if (bytes[root] > this.greatestBytes) this.greatestBytes = bytes[root];
      if (this.jobs.length > 1 && this.isTooLarge()) return;
    }
  }
}

function clustersOf(jobs: readonly Job[], sharing: Sharing): Clusters {
  const clusters = new Clusters(sharing);
  for (const job of jobs.toReversed()) clusters.add(job);
  return clusters;
}

/** Without `fuse`, each job is a phase. */
export function phasesOf(jobs: readonly Job[], sharing: Sharing, fuse: boolean): Phase[] {
  const phases: Phase[] = [];
  for (let end = jobs.length; end > 0; ) {
    let start = end - 1;
    let clusters = clustersOf([jobs[start]], sharing);
    // Two ports that fill in one array must take turns.
    for (; fuse && start > 0 && !jobs[start - 1].staging?.partial; start--) {
      if (clusters.add(jobs[start - 1])) continue;
      // Starting again is cheaper than saving the clusters before every job.
      clusters = clustersOf(jobs.slice(start, end), sharing);
      break;
    }
    phases.push(clusters.finish());
    end = start;
  }
  return phases.reverse();
}
