// Compares two reports, op by op.

import type { Cycles, OpReport } from "../../compiler/cost/report.js";
import { isRecord } from "../../ir/base/checks.js";
import { grouped } from "../../ir/base/grouped.js";
import { sum } from "../../ir/base/shape.js";
import { showCount } from "../../ir/base/table.js";
import { allLayers, type LayeredOp, layersOf } from "./layers.js";
import { opKey } from "./queries.js";

/** What every version of the report has. */
export interface Comparable {
  readonly target: string;
  readonly options: object;
  readonly cycles: Cycles;
  readonly seconds: number;
  readonly measuredCycles?: number;
  readonly memory: { readonly fits: boolean; readonly maxTileBytes: number; readonly totalBytes: number };
  readonly ops: readonly (Pick<OpReport, "name" | "kind" | "source" | "plan" | "cycles"> &
    Partial<OpReport>)[];
}

export interface Change<T = number> {
  readonly before: T;
  readonly after: T;
}

/** An op that only one report has takes 0 cycles in the other. */
export interface OpChange extends Change {
  readonly name: string;
  readonly kind: string;
  readonly source: string;
  readonly status: "added" | "removed" | "changed" | "same";
  readonly plan: Change<string>;
}

export interface TotalChange extends OpChange {
  readonly count: number;
}

export interface Diff {
  readonly version: 1;
  /** What `cycles` counts, in words. */
  readonly basis: string;
  /** Whether `cycles`, `seconds` and the ops count `parts.hostIo`. */
  readonly countsHostIo: boolean;
  readonly cycles: Change;
  /** These are always the estimate's. */
  readonly parts: Readonly<Record<Exclude<keyof Cycles, "total">, Change>>;
  readonly seconds: Change;
  readonly maxTileBytes: Change;
  readonly totalBytes: Change;
  readonly fits: Change<boolean>;
  /** The options that differ, as JSON. */
  readonly options: readonly ({ readonly name: string } & Change<string>)[];
  /** The largest change first. */
  readonly ops: readonly OpChange[];
  /** The same, with each op's repeats added up, and by kind. */
  readonly repeats: readonly TotalChange[];
  readonly kinds: readonly TotalChange[];
}

export interface DiffOptions {
  readonly hostIo?: boolean;
  /** False to compare the estimates of reports that have measured cycles. */
  readonly measured?: boolean;
}

/** `after` over `before`, less one. */
export function growthOf({ before, after }: Change): number {
  return before === after ? 0 : (after - before) / before;
}

export function showDelta({ before, after }: Change, show: (amount: number) => string = showCount): string {
  return before === after ? "0" : `${after > before ? "+" : "−"}${show(Math.abs(after - before))}`;
}

export function showGrowth(change: Change): string {
  if (!change.before && change.after) return "new";
  return change.before === change.after
    ? ""
    : showDelta(change, (amount) => `${((100 * amount) / change.before).toFixed(1)}%`);
}

export function showPlans({ status, plan }: OpChange): string {
  if (status === "added" || status === "removed") return status;
  return plan.before === plan.after ? "" : `${plan.before} → ${plan.after}`;
}

/** The order of keys means nothing, and tools such as jq change it. */
function canonical(value: unknown): string {
  return JSON.stringify(value, (_, each) =>
    isRecord(each) ? Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)) : each,
  );
}

function optionChanges(a: Comparable, b: Comparable): Diff["options"] {
  const [before, after] = [a, b].map(
    ({ options, target }) => new Map(Object.entries({ ...options, target })),
  );
  const shown = (name: string, value: unknown): string =>
    name === "ops" && isRecord(value)
      ? `${Object.keys(value).length} set`
      : (JSON.stringify(value) ?? "unset");
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => canonical(before.get(name)) !== canonical(after.get(name)))
    .map((name) => ({ name, before: shown(name, before.get(name)), after: shown(name, after.get(name)) }));
}

function opChanges(a: Comparable, b: Comparable, hostIo: boolean): OpChange[] {
  const [olds, news] = [a, b].map(({ ops }) => new Map(ops.map((op) => [opKey(op), op])));
  const changes = [...new Map([...olds, ...news])].map(([key, { name, kind, source }]): OpChange => {
    const pair = [olds.get(key), news.get(key)];
    const [before, after] = pair.map((op) =>
      op ? op.cycles - (hostIo ? 0 : (op.breakdown?.hostIo ?? 0)) : 0,
    );
    const plan = { before: pair[0]?.plan ?? "", after: pair[1]?.plan ?? "" };
    const same = before === after && plan.before === plan.after;
    const status = !pair[0] ? "added" : !pair[1] ? "removed" : same ? "same" : "changed";
    return { name, kind, source, status, before, after, plan };
  });
  return changes;
}

function largestFirst<T extends Change>(changes: readonly T[]): T[] {
  return changes.toSorted((x, y) => Math.abs(y.after - y.before) - Math.abs(x.after - x.before));
}

function totalChange(name: string, members: readonly OpChange[]): TotalChange {
  const common = <T>(of: (op: OpChange) => T, otherwise: T): T =>
    members.every((op) => of(op) === of(members[0])) ? of(members[0]) : otherwise;
  return {
    name,
    kind: members[0].kind,
    count: members.length,
    source: common(({ source }) => source, ""),
    status: common(({ status }) => status, "changed"),
    before: sum(members.map(({ before }) => before)),
    after: sum(members.map(({ after }) => after)),
    plan: {
      before: common(({ plan }) => plan.before, "various"),
      after: common(({ plan }) => plan.after, "various"),
    },
  };
}

/** A report of the first release names no layers. */
function repeatChanges(a: Comparable, b: Comparable, changes: readonly OpChange[]): TotalChange[] {
  const rows = new Map([...a.ops, ...b.ops].map((op) => [opKey(op), op]));
  const ops = changes.map(
    (op): LayeredOp => ({ layer: "", pass: "forward", macs: 0, ...op, ...rows.get(opKey(op)), cycles: 1 }),
  );
  return allLayers(layersOf(ops))
    .flatMap(({ own }) => own)
    .map(({ name, ops: ids }) =>
      totalChange(
        name,
        ids.map((id) => changes[id]),
      ),
    );
}

export function diffOf(a: Comparable, b: Comparable, options: DiffOptions = {}): Diff {
  const measured = [a, b].map((report) => (options.measured === false ? undefined : report.measuredCycles));
  const anyMeasured = measured.some((cycles) => cycles !== undefined);
  // Hardware counts a whole run, so what is compared with it must have its host transfers too.
  const hostIo = anyMeasured || Boolean(options.hostIo);
  const change = <T>(of: (report: Comparable, side: number) => T): Change<T> => ({
    before: of(a, 0),
    after: of(b, 1),
  });
  const ops = opChanges(a, b, hostIo);
  const origins = new Set(measured.map((cycles) => (cycles === undefined ? "estimated" : "measured")));
  const total = change(({ cycles }, side) => measured[side] ?? cycles.total - (hostIo ? 0 : cycles.hostIo));
  return {
    version: 1,
    basis: `${[...origins].join(" against ")} cycles, ${hostIo ? "with" : "without"} host transfers`,
    countsHostIo: hostIo,
    cycles: total,
    parts: {
      compute: change(({ cycles }) => cycles.compute),
      exchange: change(({ cycles }) => cycles.exchange),
      sync: change(({ cycles }) => cycles.sync),
      hostIo: change(({ cycles }) => cycles.hostIo),
    },
    seconds: change(
      ({ seconds, cycles }, side) => (seconds * (side ? total.after : total.before)) / (cycles.total || 1),
    ),
    maxTileBytes: change(({ memory }) => memory.maxTileBytes),
    totalBytes: change(({ memory }) => memory.totalBytes),
    fits: change(({ memory }) => memory.fits),
    options: optionChanges(a, b),
    ops: largestFirst(ops),
    repeats: largestFirst(repeatChanges(a, b, ops)),
    kinds: largestFirst(
      [...grouped(ops, ({ kind }) => kind)].map(([kind, members]) => totalChange(kind, members)),
    ),
  };
}
