// What the selection stands for, and how a change to one part of it affects the others.
import type { ProfileData } from "../html.js";
import { type Context, type Model, type Named, type Selection, totalKey } from "./context.js";

/** Selects a total, or its op if it has only one. */
export function selectionOf({ totalIndex }: Model, total: Named): Selection {
  return total.ops.length > 1
    ? { total: totalIndex.get(totalKey(total)), op: undefined }
    : { total: undefined, op: total.ops[0] };
}

/** It is the selected total, or has the selected op. */
export function isSelected(context: Context, row: Named): boolean {
  const { total, op } = context.selection;
  if (op !== undefined) return row.ops.includes(op);
  return total !== undefined && selectionOf(context, row).total === total;
}

export function stepsOf({ steps }: ProfileData, ops: readonly number[]): number[] {
  const wanted = new Set(ops);
  return [...steps.keys()].filter((step) => wanted.has(steps[step].op));
}

/** The ops that the selection stands for, or none if it is the whole program. */
export function selectedOps({ totals, selection: { total, op } }: Context): readonly number[] | undefined {
  return op !== undefined ? [op] : total === undefined ? undefined : totals[total].ops;
}

export function selectedSteps(context: Context): number[] | undefined {
  const [{ step }, ops] = [context.selection, selectedOps(context)];
  return step !== undefined ? [step] : ops && stepsOf(context.data, ops);
}

export function variablesOf({ steps }: ProfileData, ids: readonly number[]): number[] {
  return [...new Set(ids.flatMap((step) => [...steps[step].reads, ...steps[step].writes]))];
}

/** The selection after a change. */
export function selectionAfter(
  { data, totals, users }: Model,
  before: Selection,
  change: Selection,
): Selection {
  let { total, op, step, tile, variable } = { ...before, ...change };
  const opsOf = (): readonly number[] | undefined => (op === undefined ? totals[total ?? -1]?.ops : [op]);
  const usesVariable = (): boolean | undefined =>
    opsOf()?.some((each) => users[variable ?? -1]?.includes(each));
  if (change.step !== undefined) op = data.steps[change.step].op;
  else if (change.variable !== undefined && !("op" in change) && !usesVariable())
    op = data.variables[change.variable].op ?? users[change.variable][0];
  if (step !== undefined && data.steps[step].op !== op) step = undefined;
  if (total !== undefined && op !== undefined && !totals[total].ops.includes(op)) total = undefined;
  if (("op" in change || "step" in change) && !("variable" in change) && usesVariable() === false)
    variable = undefined;
  return { total, op, step, tile, variable };
}
