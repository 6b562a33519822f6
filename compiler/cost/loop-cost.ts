// Counts the issues of a vertex's vector IR, for the worker that has most.
import { ceilDiv, product, roundUp, sum } from "../../ir/base/shape.js";
import { WORKERS } from "../../ir/program/target.js";
import type { Opcode, VectorUnit } from "../../ir/vertex/vector/instructions.js";
import {
  costOfSteps,
  costOfTrip,
  issuesOf,
  type Operand,
  type Step,
  stepsIn,
  type VectorCode,
} from "../../ir/vertex/vector/ir.js";

/** The instructions of `Share`, in hw-backend/poplar-project/codelet-share.hpp, which finds a worker's stretches. */
const SHARE_ISSUES = {
  /** From the worker's launch to its exit, with one loop. */
  start: 16,
  /** Each loop more: its count, and a quotient for its counter. */
  loop: 12,
  /** A second quotient, where shares begin inside rows. */
  splitRows: 10,
  /** Each stretch, and then for each loop more, to carry into its counter. */
  stretch: 10,
  carry: 4,
} as const;

const asNumber = (holds: boolean, ...args: number[]): number =>
  args.some(Number.isNaN) ? Number.NaN : +holds;

/** What trip counts are made of. */
const ARITHMETIC: Partial<Record<Opcode, (a: number, b: number, c: number) => number>> = {
  "int.add": (a, b) => a + b,
  "int.sub": (a, b) => a - b,
  "int.mul": (a, b) => a * b,
  "int.shl": (a, b) => a * 2 ** b,
  "int.shr": (a, b) => Math.floor(a / 2 ** b),
  // A bound that holds whatever the data is stands for a value that depends on it.
  "int.min": (a, b) => (Number.isNaN(a) ? b : Number.isNaN(b) ? a : Math.min(a, b)),
  "int.max": (a, b) => Math.max(a, b),
  "int.bitAnd": (a, b) => (Number.isNaN(a + b) ? Number.NaN : a & b),
  "int.bitOr": (a, b) => (Number.isNaN(a + b) ? Number.NaN : a | b),
  "int.eq": (a, b) => asNumber(a === b, a, b),
  "int.select": (condition, a, b) => (Number.isNaN(condition) ? Number.NaN : condition ? a : b),
};
for (const by of ["", "ByConstant", "ByPowerOfTwo"] as const) {
  ARITHMETIC[`int.div${by}`] = (a, b) => (b === 0 ? 0 : Math.trunc(a / b));
  ARITHMETIC[`int.rem${by}`] = (a, b) => (b === 0 ? 0 : a % b);
}

const ownIssues = new WeakMap<object, number>();

/** Blocks are immutable, and priced for many sets of fields. */
function remember(block: object, count: () => number): number {
  const issues = ownIssues.get(block) ?? count();
  ownIssues.set(block, issues);
  return issues;
}

/** Follows the code for one set of field values and one shape of stretch. A counter stands at its mean. */
class Walk {
  private readonly values = new Map<Operand, number>();

  constructor(
    private readonly unit: VectorUnit,
    private readonly fields: readonly number[],
    private readonly stretch = { counts: [] as readonly number[], rows: 1, columns: 1 },
  ) {}

  /** NaN for what depends on data. */
  evaluate(operand: Operand): number {
    switch (operand.kind) {
      case "literal":
        return operand.value;
      case "field":
        return this.fields[operand.index];
      case "bound": {
        const { counts, rows, columns } = this.stretch;
        if (typeof operand.of !== "number") return this.stretch[operand.of];
        const taken = [columns, rows][counts.length - 1 - operand.of] ?? 1;
        return (counts[operand.of] - taken) / 2;
      }
      case "instruction": {
        const combine = ARITHMETIC[operand.opcode];
        if (combine && !this.values.has(operand)) {
          const [a, b, c] = operand.args.map((arg) => this.evaluate(arg));
          this.values.set(operand, combine(a, b, c));
        }
        return this.values.get(operand) ?? Number.NaN;
      }
      default:
        return this.values.get(operand) ?? Number.NaN;
    }
  }

  pass(steps: readonly Step[]): number {
    return remember(steps, () => issuesOf(costOfSteps(steps, this.unit))) + this.inside(steps);
  }

  /** A loop whose length depends on data counts as one trip, and a branch as its slower side. */
  private inside(steps: readonly Step[]): number {
    let issues = 0;
    for (const step of steps) {
      if (step.kind === "if") issues += Math.max(this.pass(step.body), this.pass(step.otherwise));
      if (step.kind !== "loop") continue;
      const count = this.evaluate(step.trips);
      const trips = Number.isNaN(count) ? 1 : Math.max(0, count);
      for (const each of step.inductions)
        if (each.type === "int")
          this.values.set(each, this.evaluate(each.start) + (this.evaluate(each.step) * (trips - 1)) / 2);
      issues +=
        trips * (remember(step, () => issuesOf(costOfTrip(step, this.unit))) + this.inside(step.body));
    }
    return issues;
  }
}

/** The parallel loops' counts, and whether the wide form runs. */
export function parallelShapeOf(
  code: VectorCode,
  fields: readonly number[],
  unit: VectorUnit,
): { counts: number[]; lanes: number } {
  const walk = new Walk(unit, fields);
  const counts = code.counts.map((count) => walk.evaluate(count));
  return {
    counts: counts.map((count) => (Number.isNaN(count) ? 1 : Math.max(0, count))),
    lanes: walk.evaluate(code.aligned) ? code.lanes : 1,
  };
}

const countingFields = new WeakMap<VectorCode, ReadonlySet<number>>();

/** The fields that trip counts are made of. The others, such as where a block's indices start, change no count of issues. */
export function fieldsThatCount(code: VectorCode): ReadonlySet<number> {
  const known = countingFields.get(code);
  if (known) return known;
  const steps = [code.prologue, code.narrow, code.wide ?? []].flatMap(stepsIn);
  const loops = steps.flatMap((step) => (step.kind === "loop" ? [step] : []));
  const inductions = new Map<Operand, Operand[]>(
    loops.flatMap((loop) => loop.inductions.map((each) => [each, [each.start, each.step]])),
  );
  const operands = new Set([...code.counts, code.aligned, ...loops.map(({ trips }) => trips)]);
  const fields = new Set<number>();
  for (const operand of operands) {
    if (operand.kind === "field") fields.add(operand.index);
    const isArithmetic = operand.kind === "instruction" && ARITHMETIC[operand.opcode];
    for (const source of isArithmetic ? operand.args : (inductions.get(operand) ?? [])) operands.add(source);
  }
  countingFields.set(code, fields);
  return fields;
}

export function workerIssues(code: VectorCode, fields: readonly number[], unit: VectorUnit): number {
  const { counts, lanes } = parallelShapeOf(code, fields, unit);
  const outer = counts.length - 1;
  const [total, width, height] = [product(counts), counts[outer], counts[outer - 1] ?? 1];
  const byRows = outer > 0 && width <= code.shortRow && width % code.grain === 0;
  const size = roundUp(ceilDiv(total, WORKERS), byRows ? width : code.grain);
  const start =
    new Walk(unit, fields).pass(code.prologue) +
    SHARE_ISSUES.start +
    (code.generator ? issuesOf(unit.costs["random.seed"]) : 0) +
    outer * SHARE_ISSUES.loop +
    (outer && !byRows ? SHARE_ISSUES.splitRows : 0);
  if (!total) return start;

  const known = new Map<number, number>();
  const stretchIssues = (rows: number, columns: number): number => {
    const steps = (lanes > 1 && columns >= lanes && code.wide) || code.narrow;
    const key = rows * (width + 1) + columns;
    const issues = known.get(key) ?? new Walk(unit, fields, { counts, rows, columns }).pass(steps);
    known.set(key, issues);
    return SHARE_ISSUES.stretch + outer * SHARE_ISSUES.carry + issues;
  };
  const shareIssues = (worker: number): number => {
    let issues = 0;
    for (let at = worker * size, end = Math.min(at + size, total); at < end; ) {
      const most = Math.min(width - (at % width), end - at, unit.repeat.trips * lanes);
      const columns = most < lanes ? most : most - (most % lanes);
      const rowsLeft = height - (Math.floor(at / width) % height);
      const rows = columns === width ? Math.min(Math.floor((end - at) / width), rowsLeft) : 1;
      issues += stretchIssues(rows, columns);
      at += rows * columns;
    }
    return issues;
  };
  // The first share starts with a row, the second may not, and the last has the elements left over.
  return start + Math.max(...[0, 1, ceilDiv(total, size) - 1].map(shareIssues));
}

/** The instructions that the code holds, and what it shares with other vertices, as names and bytes. */
export function codeSize(
  code: VectorCode,
  unit: VectorUnit,
): { instructions: number; shared: Map<string, number> } {
  const forms = [code.prologue, code.narrow, code.wide ?? []];
  const steps = forms.flatMap(stepsIn);
  const costs = [
    ...(code.generator ? [unit.costs["random.seed"]] : []),
    ...forms.map((form) => costOfSteps(form, unit)),
    ...steps.flatMap((step) => {
      if (step.kind === "if") return [step.body, step.otherwise].map((side) => costOfSteps(side, unit));
      return step.kind === "loop" ? costOfTrip(step, unit) : [];
    }),
  ];
  const outer = code.counts.length - 1;
  const { start, loop, splitRows, stretch, carry } = SHARE_ISSUES;
  const share = start + stretch + outer * (loop + carry) + (outer ? splitRows : 0);
  const shared = steps.flatMap(
    (step) => (step.kind === "instruction" && unit.costs[step.opcode].shared) || [],
  );
  return {
    instructions: share + sum(costs.map(({ main, aux }) => main + aux)),
    shared: new Map(shared.map(({ name, bytes }) => [name, bytes])),
  };
}
