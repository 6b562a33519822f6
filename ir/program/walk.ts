// Ways to go over a program's steps.

import type {
  Action,
  Boxes,
  BoxShape,
  ControlOver,
  EntryPoint,
  Schedule,
  Sequence,
  Step,
  VariableId,
} from "./program.js";

/** A step of a program, or an op of the compiler's mapped graph. They have the same control flow. */
export interface AnyStep {
  readonly kind: string;
}

/** Entry points, and the functions that they call. */
export interface StepTree<S> {
  readonly entries: Readonly<Record<string, readonly S[]>>;
  readonly functions: readonly (readonly S[])[];
}

export function asControl<S extends AnyStep>(step: S): ControlOver<S> | undefined {
  const { kind } = step;
  const isControl = kind === "repeat" || kind === "while" || kind === "if" || kind === "call";
  return isControl ? (step as AnyStep as ControlOver<S>) : undefined;
}

/** The sequences directly inside a step. A call's function is not inside it. */
export function childrenOf<S extends AnyStep>(step: S): (readonly S[])[] {
  const control = asControl(step);
  if (!control || control.kind === "call") return [];
  return control.kind === "if" ? [control.ifTrue, control.ifFalse] : [control.body];
}

/** The sequences that a step runs: those inside it, or its function. */
export function sequencesRunBy<S extends AnyStep>(
  step: S,
  { functions }: Pick<StepTree<S>, "functions">,
): (readonly S[])[] {
  const control = asControl(step);
  return control?.kind === "call" ? [functions[control.callee]] : childrenOf(step);
}

/** The same step with other sequences inside it. */
export function mapChildren<S extends AnyStep>(step: S, change: (inner: readonly S[]) => readonly S[]): S {
  if (!asControl(step) || step.kind === "call") return step;
  const [first, second] = childrenOf(step).map((inner) => change(inner));
  return second ? { ...step, ifTrue: first, ifFalse: second } : { ...step, body: first };
}

/** The sequence of each entry point, changed in the order in which they first run. */
export function mapEntries<A, B>(
  { load, configure, run, read }: Readonly<Record<EntryPoint, A>>,
  change: (sequence: A) => B,
): Record<EntryPoint, B> {
  return { load: change(load), configure: change(configure), run: change(run), read: change(read) };
}

export type StreamStep = Extract<Step, { kind: "stream" }>;

export function isAction(step: Step): step is Action {
  return "group" in step;
}

/** Every step as written, once each: a function's steps come once however often it is called. */
export function allSteps<S extends AnyStep>(program: StepTree<S>): S[] {
  const steps: S[] = [];
  const visit = (sequence: readonly S[]): void => {
    for (const step of sequence) {
      steps.push(step);
      childrenOf(step).forEach(visit);
    }
  };
  [...Object.values(program.entries), ...program.functions].forEach(visit);
  return steps;
}

/** Whether a step copies between replicas, or holds one that does. All replicas must then reach it together. */
export function crossesReplicas(step: Step, program: Pick<Schedule, "functions">): boolean {
  if (step.kind === "link") return step.senderOf !== undefined;
  return sequencesRunBy(step, program)
    .flat()
    .some((each) => crossesReplicas(each, program));
}

export interface Accesses {
  readonly reads: VariableId[];
  readonly writes: VariableId[];
}

/** The variables that a step itself touches, leaving out the steps inside it. An "inout" edge is in both lists. */
export function accessesOf(step: Step, program: Pick<Schedule, "ports">): Accesses {
  switch (step.kind) {
    case "compute": {
      const except = (access: string): VariableId[] =>
        step.vertices.flatMap(({ type, operands }) =>
          operands.filter((_, edge) => type.edges[edge].access !== access).map((operand) => operand.variable),
        );
      return { reads: except("out"), writes: except("in") };
    }
    case "exchange":
      return { reads: step.transfers.map(({ from }) => from), writes: step.transfers.map(({ to }) => to) };
    case "stream":
      return program.ports[step.port].direction === "in"
        ? { reads: [], writes: [step.variable] }
        : { reads: [step.variable], writes: [] };
    case "callback":
      return {
        reads: step.args.map(({ variable }) => variable),
        writes: step.results.map(({ variable }) => variable),
      };
    case "link":
      return { reads: [step.from], writes: [step.to] };
    case "remote": {
      const row = step.row === undefined ? [] : [step.row];
      return step.direction === "load"
        ? { reads: row, writes: [step.variable] }
        : { reads: [step.variable, ...row], writes: [] };
    }
    case "while":
    case "if":
      return { reads: [step.flag], writes: [] };
    case "repeat":
    case "call":
      return { reads: [], writes: [] };
  }
}

/** What a step touches, with the steps inside it and the functions that it calls. */
export function deepAccessesOf<S extends AnyStep>(
  step: S,
  program: Pick<StepTree<S>, "functions">,
  ownAccesses: (step: S) => Accesses,
): Accesses {
  if (!asControl(step)) return ownAccesses(step);
  const [reads, writes, seen] = [new Set<VariableId>(), new Set<VariableId>(), new Set<readonly S[]>()];
  const visit = (each: S): void => {
    const own = ownAccesses(each);
    for (const id of own.reads) reads.add(id);
    for (const id of own.writes) writes.add(id);
    for (const sequence of sequencesRunBy(each, program)) {
      if (seen.has(sequence)) continue;
      seen.add(sequence);
      sequence.forEach(visit);
    }
  };
  visit(step);
  return { reads: [...reads], writes: [...writes] };
}

export function deepAccesses(step: Step, program: Pick<Schedule, "ports" | "functions">): Accesses {
  return deepAccessesOf(step, program, (each) => accessesOf(each, program));
}

/** The elements between which a box lies on one side, counted from its offset. `high` is just past the last. */
export function reachOfBox({ loops, run }: BoxShape, side: "from" | "to"): { low: number; high: number } {
  return {
    low: loops.reduce((low, loop) => low + Math.min(0, (loop.count - 1) * loop[side]), 0),
    high: loops.reduce((high, loop) => high + Math.max(0, (loop.count - 1) * loop[side]), run),
  };
}

export function elementsIn(shape: BoxShape): number {
  return shape.loops.reduce((count, loop) => count * loop.count, shape.run);
}

/** Tile numbers on every IPU lie below this. */
export function tileLimit(program: Pick<Schedule, "groups">): number {
  return Math.max(0, ...program.groups.map(({ firstTile, tileCount }) => firstTile + tileCount));
}

/** IPUs in one replica. */
export function ipuCount(program: Pick<Schedule, "groups">): number {
  return 1 + Math.max(0, ...program.groups.map(({ ipu }) => ipu));
}

const elementCounts = new WeakMap<Boxes, number>();

/** The elements that boxes copy, a multicast counting once. */
export function elementsCopied(boxes: Boxes): number {
  let elements = elementCounts.get(boxes);
  if (elements === undefined) {
    const sizes = boxes.shapes.map(elementsIn);
    const { shape } = boxes;
    elements = 0;
    for (let box = 0; box < shape.length; box++) elements += sizes[shape[box]];
    elementCounts.set(boxes, elements);
  }
  return elements;
}

/** Every step that a sequence may run, in order, those of its functions included. */
export function stepsRunBy(sequence: Sequence, program: Pick<Schedule, "functions">): Step[] {
  return sequence.flatMap((step) => [
    step,
    ...sequencesRunBy(step, program).flatMap((inner) => stepsRunBy(inner, program)),
  ]);
}
