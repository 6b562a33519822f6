// A first-in, first-out lock on each state cell; a turn is one holder's use of it. So state is read and written in
// the order of the calls, whether or not the caller awaits each.
import type { StateCell } from "./state.js";

/** The end of the last turn that was taken at each cell. These never reject. */
const LAST = new WeakMap<StateCell, Promise<void>>();

export function cellsOf(owners: readonly { readonly cell: StateCell }[]): StateCell[] {
  return owners.map(({ cell }) => cell);
}

/** Resolves when every turn taken so far at the cells has ended. */
export function turnsAt(cells: readonly StateCell[]): Promise<unknown> {
  return Promise.all(new Set(cells.map((cell) => LAST.get(cell))));
}

/** Makes later users of the cells wait for all of `pending`, and resolves when they may go on. */
export function hold(cells: readonly StateCell[], ...pending: Promise<unknown>[]): Promise<void> {
  // It resolves to nothing, or each turn would keep all those before it alive.
  const end = Promise.allSettled(pending).then(() => {});
  for (const cell of cells) LAST.set(cell, end);
  return end;
}

/** Runs `work` with exclusive use of the cells, so that it sees and leaves a consistent state. */
export function inTurn<T>(cells: readonly StateCell[], work: () => T | Promise<T>): Promise<T> {
  const result = turnsAt(cells).then(work);
  hold(cells, result);
  return result;
}
