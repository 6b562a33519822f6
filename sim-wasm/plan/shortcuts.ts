// Work that fast mode need not do on every run, or at all.

import { picked } from "../../ir/base/columns.js";
import { type Access, type Job, Store } from "./jobs.js";
import { matmulJobs } from "./matmul.js";
import { LEAST_RESULTS, oneColumnJob, oneRowJob } from "./matvec.js";

/** The positions of the jobs that touch each store, and of those that write it. */
function usesOf(jobs: readonly Job[]): Map<Store, { touches: number[]; writes: number[] }> {
  const uses = new Map<Store, { touches: number[]; writes: number[] }>();
  jobs.forEach(({ accesses }, at) => {
    for (const { store, writes } of accesses) {
      const use = uses.get(store) ?? { touches: [], writes: [] };
      uses.set(store, use);
      use.touches.push(at);
      if (writes) use.writes.push(at);
    }
  });
  return uses;
}

/**
 * Gives each matmul its jobs. They leave out the results that nothing picks up: a convolution's border columns,
 * or all columns but the first where one operand is a vector.
 */
export function withMatmulsLowered(given: readonly Job[]): Job[] {
  const uses = usesOf(given);
  const jobs = given.map((job) => [job]);
  for (const [at, { matmul }] of given.entries()) {
    if (!matmul) continue;
    const { type, operands } = matmul;
    const { store, blocks } = operands[2];
    const others = (uses.get(store)?.touches ?? []).filter((other) => other !== at);
    const isPrivate = store.kind === "local";
    const reads = others.flatMap((other) => (given[other].reads?.from === store ? given[other].reads : []));
    const byBoxes = isPrivate && reads.length === others.length;
    const step = type.outGrain;
    const isColumn = (): boolean =>
      isPrivate &&
      type.outGroups === 1 &&
      type.rows >= LEAST_RESULTS &&
      others.every((other) => given[other].readsEvery?.(step, store));
    if (type.rows === 1) jobs[at] = [oneRowJob(type, operands)];
    else if (!isColumn())
      jobs[at] = matmulJobs(type, operands, byBoxes ? reads.map(({ boxes }) => boxes) : undefined);
    else if (!byBoxes) jobs[at] = [oneColumnJob(type, operands, step)];
    else {
      const column = new Store(store.blocks, Math.ceil(store.blockBytes / step), "local");
      jobs[at] = [oneColumnJob(type, operands.with(2, { store: column, blocks }), 1)];
      for (const [i, other] of others.entries()) jobs[other] = [reads[i].thinned(column, step)];
    }
  }
  return jobs.flat();
}

function atSource(access: Access): Access {
  const { alias } = access.store;
  return alias ? { ...access, store: alias.of, blocks: picked(alias.blocks, access.blocks) } : access;
}

const NONE = new Int32Array(0);

/** Reads a pure copy at its source, where that does not change for as long as the copy is needed. */
export function withoutPureCopies(jobs: readonly Job[]): Job[] {
  const uses = usesOf(jobs);
  return jobs.flatMap((job, at): Job[] => {
    const kept = [{ ...job, accesses: job.accesses.map(atSource) }];
    const use = job.copies && uses.get(job.copies.to);
    if (!job.copies || !use) return kept;
    const { to, alias } = job.copies;
    const outer = alias.of.alias;
    const source = outer?.of ?? alias.of;
    const last = use.touches[use.touches.length - 1];
    const changes = uses.get(source)?.writes.some((write) => write > at && write <= last);
    if (to.kind !== "local" || use.writes.length > 1 || use.touches[0] !== at || changes) return kept;
    to.alias = outer
      ? {
          of: source,
          blocks: picked(outer.blocks, alias.blocks),
          offsets: alias.offsets.map((offset, block) => offset + outer.offsets[alias.blocks[block]]),
        }
      : alias;
    // The host must still fill a slice.
    const accesses = [{ store: source, writes: false, blocks: NONE }];
    return job.staging ? [{ ...job, units: 0, accesses }] : [];
  });
}

export interface Hoisted {
  /** Jobs whose results are the same on every run until the next load. */
  readonly once: Job[];
  readonly rest: Job[];
  /** The results that `rest` reads. */
  readonly kept: Store[];
}

/** Takes out the jobs that depend only on `fixed` stores, such as those that bring weights to a matmul. */
export function hoist(jobs: readonly Job[], fixed: ReadonlySet<Store>): Hoisted {
  const uses = usesOf(jobs);
  const steady = jobs.map((job) => !job.staging && !job.mayFault);
  // A store qualifies when all its writers do, and nothing that stays reads it before they are done.
  const isSteady = (store: Store): boolean => {
    const { touches, writes } = uses.get(store) ?? { touches: [], writes: [] };
    const lastWrite = writes[writes.length - 1];
    return (
      fixed.has(store) || (store.kind === "local" && touches.every((at) => steady[at] || at > lastWrite))
    );
  };
  for (let changed = true; changed; ) {
    changed = false;
    jobs.forEach(({ accesses }, at) => {
      if (!steady[at] || accesses.every(({ store }) => isSteady(store))) return;
      steady[at] = false;
      changed = true;
    });
  }
  const kept = [...uses]
    .filter(([, { touches, writes }]) => steady[writes[0]] && touches.some((at) => !steady[at]))
    .map(([store]) => store);
  return { once: jobs.filter((_, at) => steady[at]), rest: jobs.filter((_, at) => !steady[at]), kept };
}
