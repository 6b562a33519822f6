// A loop over the rows of tensors that also stacks what each trip gives, as JAX's `lax.scan` is.
import { showType, type TensorType } from "../../ir/base/shape.js";
import { closeBody, outerValues, settle, traceBody } from "../body.js";
import { control, SAME_CARRY } from "../control.js";
import { add } from "../ops/arithmetic.js";
import { emit, filled, gatherRows, scatterRows, zerosFor } from "../primitives.js";
import { checkCount, checkOptionNames, refuse } from "../scope.js";
import { leavesOf, matching, rebuild, type Tree } from "../tree.js";
import { currentFrame, describe, type Value } from "../value.js";

export interface ScanOptions {
  /** The number of trips. It is needed only when there is nothing to scan over. */
  readonly length?: number;
  /** Goes from the last row to the first. Each output still lies in the row of its input. */
  readonly reverse?: boolean;
}

const INDEX: TensorType = { dtype: "i32", shape: [] };

/** `scan` over flat lists. `step` gives the next carried values and this trip's outputs. */
export function scanRows(
  length: number,
  initial: readonly Value[],
  inputs: readonly Value[],
  step: (carried: Value[], rows: Value[]) => readonly [readonly Value[], readonly Value[]],
  reverse = false,
): [carried: Value[], stacked: Value[]] {
  let stacks: Value[] = [];
  const traced = traceBody([INDEX, ...initial], ([index, ...carried]) => {
    const [next, outputs] = step(
      carried,
      inputs.map((x) => gatherRows(x, index)),
    );
    stacks = outputs.map(({ dtype, shape }) => currentFrame().param({ dtype, shape: [length, ...shape] }));
    return [
      add(index, reverse ? -1 : 1),
      ...next,
      ...stacks.map((stack, i) => scatterRows("set", stack, index, outputs[i])),
    ];
  });
  const open = { ...traced, params: [...traced.params, ...stacks] };
  const { assigned, captured } = outerValues(open);
  const start = [filled([], reverse ? length - 1 : 0, "i32"), ...initial, ...stacks.map(zerosFor)];
  const loop = { kind: "loop", body: closeBody(open), trips: length } as const;
  const [, ...results] = settle(emit(loop, [...start, ...assigned, ...captured]), assigned);
  return [results.slice(0, initial.length), results.slice(initial.length)];
}

function lengthOf(inputs: readonly Value[], given: number | undefined): number {
  const scalar = inputs.find(({ shape }) => shape.length === 0);
  if (scalar) throw refuse(`it scans along axis 0, but got the scalar ${showType(scalar)}`);
  const length = given === undefined ? inputs[0]?.shape[0] : checkCount("the length", given);
  if (length === undefined) throw refuse("there is nothing to scan over; pass tensors, or the option length");
  const odd = inputs.find(({ shape }) => shape[0] !== length);
  if (odd) throw refuse(`every tensor must have ${length} rows, but got ${showType(odd)}`);
  return length;
}

export function scan(
  fn: (carried: Tree, row: Tree | undefined) => unknown,
  initial: Tree,
  inputs?: Tree | null,
  options: ScanOptions = {},
): [Tree, Tree | undefined] {
  return control("scan", [fn], (user) => {
    checkOptionNames(options, ["length", "reverse"]);
    const model = inputs ?? undefined;
    const rows = leavesOf(model);
    let output: Tree | undefined;
    const step = (carried: Value[], row: Value[]): [Value[], Value[]] => {
      const pair = user(() => fn(rebuild(initial, carried), rebuild(model, row)));
      if (!Array.isArray(pair) || pair.length !== 2)
        throw refuse(
          `the function must return [carried, output], but returned ${Array.isArray(pair) ? `a list of ${pair.length}` : describe(pair)}`,
        );
      output = pair[1] ?? undefined;
      return [matching(pair[0], initial, SAME_CARRY), leavesOf(output)];
    };
    const [last, stacked] = scanRows(
      lengthOf(rows, options.length),
      leavesOf(initial),
      rows,
      step,
      options.reverse,
    );
    return [rebuild(initial, last), rebuild(output, stacked)];
  });
}
