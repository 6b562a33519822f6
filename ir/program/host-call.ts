// The host's side of a callback step, whichever backend reached it.

import { HostArray } from "../base/array.js";
import { isFloat } from "../base/dtype.js";
import { badInput, TilewrightError } from "../base/errors.js";
import { throwIfCancelled, untilDoneOrAborted } from "../base/progress.js";
import { product, range, sameType, showType, stridesOf, type TensorType } from "../base/shape.js";
import type { HostFunction } from "../graph/graph.js";

export interface Caller {
  readonly replica: number;
  readonly replicas: number;
  readonly signal?: AbortSignal;
}

/** On one line, as in `loss: f32[2, 2] [[1.5, 2], [3, 4]]`. */
function showPrinted(
  format: NonNullable<HostFunction["print"]>,
  array: HostArray,
  { replica, replicas }: Caller,
): string {
  const { title, threshold, edgeItems, digits } = format;
  const values = array.dtype === "f16" ? array.toFloat32() : array.data;
  const strides = stridesOf(array.shape);
  const show = (axis: number, at: number): string => {
    if (axis === strides.length) {
      if (array.dtype === "bool") return String(values[at] !== 0);
      return String(
        isFloat(array.dtype) ? Number(values[at].toPrecision(Math.min(Math.max(digits, 1), 9))) : values[at],
      );
    }
    const size = array.shape[axis];
    const items = (count: number, first = 0): string[] =>
      range(count, first).map((i) => show(axis + 1, at + i * strides[axis]));
    const cut = values.length > threshold && size > 2 * edgeItems;
    return `[${(cut ? [...items(edgeItems), "...", ...items(edgeItems, size - edgeItems)] : items(size)).join(", ")}]`;
  };
  const label = [title, replicas > 1 ? `(replica ${replica})` : ""].filter(Boolean).join(" ");
  return `${label && `${label}: `}${showType(array)} ${show(0, 0)}`;
}

/** Settles as `work` does, or as soon as the signal aborts. */
async function unlessCancelled<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  await untilDoneOrAborted(
    work.catch(() => {}),
    signal,
  );
  throwIfCancelled(signal);
  return work;
}

/** Prints to the standard error, or calls the user's function and checks that it gives `results`. */
export async function callHost(
  fn: HostFunction,
  args: HostArray[],
  results: readonly TensorType[],
  caller: Caller,
): Promise<HostArray[]> {
  if (fn.print) {
    for (const array of args) console.error("%s", showPrinted(fn.print, array, caller));
    return [];
  }
  const name = `host function "${fn.name}"`;
  const call = (async () => fn.run?.(args, caller.replica))().catch((cause) => {
    throw new TilewrightError("fault", `${name} threw: ${cause instanceof Error ? cause.message : cause}`, {
      cause,
    });
  });
  const given = (await unlessCancelled(call, caller.signal)) ?? [];
  if (!Array.isArray(given) || given.length !== results.length) {
    const got = Array.isArray(given) ? given.length : "something else";
    throw badInput(`${name} must return a list of ${results.length} arrays, but gave ${got}`);
  }
  results.forEach((type, i) => {
    const array = given[i];
    const whole = array instanceof HostArray && array.data.length === product(array.shape);
    if (whole && sameType(array, type)) return;
    const got = whole ? showType(array) : "not made by array()";
    throw badInput(`${name}: result ${i} must be ${showType(type)}, but is ${got}`);
  });
  return given;
}
