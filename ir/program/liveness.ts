// When each variable holds a value. Like Poplar, it knows only whole variables: a life starts where
// one step overwrites every element, or where the program declares the contents dead (WriteUndef).

import { addToGroup } from "../base/grouped.js";
import type { Schedule, Step, Variable, VariableId } from "./program.js";
import {
  type Accesses,
  type AnyStep,
  accessesOf,
  asControl,
  elementsCopied,
  type StepTree,
  sequencesRunBy,
} from "./walk.js";

/** Positions in `Liveness.steps`, both included. */
export interface Interval {
  readonly start: number;
  readonly end: number;
}

export interface Liveness<S = Step> {
  /**
   * The entry points one after another, with calls written out and each loop's body once. A control
   * step comes before the steps inside it.
   */
  readonly steps: readonly S[];
  /** For each variable, ascending and apart. Empty for a temporary that nothing touches. */
  readonly intervals: readonly (readonly Interval[])[];
  /** For each variable: it is state, a constant, or a temporary that outlives an entry point. */
  readonly alwaysLive: readonly boolean[];
  /** The temporaries whose contents are dead just before a step, whenever it runs. It may be a control step. */
  readonly births: ReadonlyMap<S, readonly VariableId[]>;
}

/** One written-out sequence. */
interface Scope {
  /** The position of the control step around it; -1 for an entry point. */
  readonly owner: number;
  readonly parent: Scope | undefined;
  readonly loops: boolean;
  /** It might not run. */
  readonly optional: boolean;
  end: number;
}

/** What a step does to a variable. An update leaves some of the old value, or reads it. */
export type Touches = Map<VariableId, "read" | "update" | "overwrite">;

interface Touch {
  readonly at: number;
  readonly scope: Scope;
  readonly kind: "read" | "update" | "overwrite";
}

/** `written` says how many elements of a variable's parts the step writes. No element has two writers, so counting is enough. */
export function touchesFrom(
  { reads, writes }: Accesses,
  written: (id: VariableId) => number,
  variables: readonly Variable[],
): Touches {
  const touches: Touches = new Map();
  for (const id of writes)
    touches.set(id, written(id) >= variables[id].parts * variables[id].blockSize ? "overwrite" : "update");
  for (const id of reads) touches.set(id, writes.includes(id) ? "update" : "read");
  return touches;
}

export function touchesOf(step: Step, program: Schedule): Touches {
  const written = new Map<VariableId, number>();
  const add = (id: VariableId, elements: number): void =>
    void written.set(id, (written.get(id) ?? 0) + elements);
  if (step.kind === "compute") {
    for (const { type, operands } of step.vertices) {
      operands.forEach(({ variable, blocks }, edge) => {
        const { blockSize, parts, tiles } = program.variables[variable];
        if (type.edges[edge].access === "out")
          add(variable, (blocks.length * blockSize * parts) / tiles.length);
      });
    }
  } else if (step.kind === "exchange")
    for (const { to, boxes } of step.transfers) add(to, elementsCopied(boxes));
  return touchesFrom(accessesOf(step, program), (id) => written.get(id) ?? Infinity, program.variables);
}

type Analysed<S> = StepTree<S> & Pick<Schedule, "variables">;

/** A step as written, which runs at each of `positions`. */
interface Written {
  readonly positions: number[];
  /** Its touches, as the lists that they go to. */
  readonly lists: { readonly [K in Touch["kind"]]: Touch[][] };
}

function addTouch(lists: readonly Touch[][], at: number, scope: Scope, kind: Touch["kind"]): void {
  if (!lists.length) return;
  const touch = { at, scope, kind };
  for (const list of lists) list.push(touch);
}

class Listing<S extends AnyStep> {
  readonly steps: S[] = [];
  readonly scopes: Scope[] = [];
  readonly touches: Touch[][];
  private readonly written = new Map<S, Written>();

  constructor(
    private readonly program: Analysed<S>,
    private readonly touchesOf: (step: S) => Touches,
  ) {
    this.touches = program.variables.map(() => []);
    for (const entry of Object.values(program.entries))
      this.list(entry, { owner: -1, parent: undefined, loops: false, optional: true, end: 0 });
  }

  positionsOf(step: S): readonly number[] {
    return this.asWritten(step).positions;
  }

  private asWritten(step: S): Written {
    let written = this.written.get(step);
    if (written) return written;
    written = { positions: [], lists: { read: [], update: [], overwrite: [] } };
    // Only temporaries have lives.
    for (const [id, kind] of this.touchesOf(step))
      if (this.program.variables[id].role === "temporary") written.lists[kind].push(this.touches[id]);
    this.written.set(step, written);
    return written;
  }

  private list(sequence: readonly S[], scope: Scope): void {
    for (const step of sequence) {
      const at = this.steps.push(step) - 1;
      this.scopes.push(scope);
      const { positions, lists } = this.asWritten(step);
      positions.push(at);
      addTouch(lists.read, at, scope, "read");
      addTouch(lists.update, at, scope, "update");
      addTouch(lists.overwrite, at, scope, "overwrite");
      const control = asControl(step);
      if (!control) continue;
      const loops = control.kind === "repeat" || control.kind === "while";
      const optional = control.kind === "repeat" ? control.count === 0 : control.kind !== "call";
      for (const body of sequencesRunBy(step, this.program)) {
        const inner: Scope = { owner: at, parent: scope, loops, optional, end: 0 };
        this.list(body, inner);
        if (control.kind === "while")
          this.touches[control.flag].push({ at: inner.end, scope: inner, kind: "read" });
      }
    }
    scope.end = this.steps.length - 1;
  }

  /** The innermost step around the first write such that every touch follows a run of it, in the same sequence. */
  birthOf(touches: readonly Touch[]): S | undefined {
    if (touches[0].kind === "read") return undefined;
    for (let at = touches[0].at; at >= 0; at = this.scopes[at].owner) {
      const starts = this.positionsOf(this.steps[at]);
      let i = 0;
      const covered = touches.every((touch) => {
        while (starts[i + 1] <= touch.at) i++;
        return starts[i] <= touch.at && touch.at <= this.scopes[starts[i]].end;
      });
      if (covered) return this.steps[at];
    }
    return undefined;
  }
}

/** Undefined when a value comes from before the entry point. */
function intervalsOf(touches: readonly Touch[]): Interval[] | undefined {
  const intervals: Interval[] = [];
  /** Overwrites, with the last position that cannot be reached without passing them. */
  const sources: Interval[] = [];
  for (const { at, scope, kind } of touches) {
    let start = at;
    let end = at;
    if (kind === "overwrite") {
      let certain = scope;
      while (!certain.optional && certain.parent) certain = certain.parent;
      sources.push({ start: at, end: certain.end });
    } else {
      while (sources.length && sources[sources.length - 1].end < at) sources.pop();
      if (!sources.length) return undefined;
      start = sources[sources.length - 1].start;
      // A value from before a loop is needed on every trip.
      for (let around = scope; around.parent && around.owner >= start; around = around.parent)
        if (around.loops) end = around.end;
    }
    for (let last = intervals.at(-1); last && last.end >= start; last = intervals.at(-1)) {
      start = Math.min(start, last.start);
      end = Math.max(end, last.end);
      intervals.pop();
    }
    intervals.push({ start, end });
  }
  return intervals;
}

export function analyseLiveness<S extends AnyStep>(
  program: Analysed<S>,
  touchesOf: (step: S) => Touches,
): Liveness<S> {
  const listing = new Listing(program, touchesOf);
  const births = new Map<S, VariableId[]>();
  const lives = program.variables.map(({ role }, id) => {
    const touches = listing.touches[id];
    if (role !== "temporary") return undefined;
    const birth = touches.length ? listing.birthOf(touches) : undefined;
    if (!birth) return intervalsOf(touches);
    // The temporaries of a function that is called from several others would otherwise all be born at one call.
    const overwritten = asControl(birth) && intervalsOf(touches);
    if (overwritten) return overwritten;
    addToGroup(births, birth, id);
    if (touches[0].kind === "overwrite" && !asControl(birth)) return intervalsOf(touches);
    const undefining = listing
      .positionsOf(birth)
      .map((at): Touch => ({ at, scope: listing.scopes[at], kind: "overwrite" }));
    return intervalsOf([...undefining, ...touches].sort((a, b) => a.at - b.at));
  });
  const always = [{ start: 0, end: Math.max(0, listing.steps.length - 1) }];
  return {
    steps: listing.steps,
    intervals: lives.map((life) => life ?? always),
    alwaysLive: lives.map((life) => !life),
    births,
  };
}

/** Remembers an analysis of a schedule, which then also serves the program made from it. */
export function oncePerSchedule<T>(analysis: (program: Schedule) => T): (program: Schedule) => T {
  const results = new WeakMap<Schedule["entries"], { inputs: unknown[]; result: T }>();
  return (program) => {
    const inputs = [program.functions, program.variables, program.target];
    const known = results.get(program.entries);
    if (known?.inputs.every((input, i) => input === inputs[i])) return known.result;
    const result = analysis(program);
    results.set(program.entries, { inputs, result });
    return result;
  };
}

export const liveness = oncePerSchedule((program) =>
  analyseLiveness<Step>(program, (step) => touchesOf(step, program)),
);
