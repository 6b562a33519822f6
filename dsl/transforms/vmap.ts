// `vmap`: a function of one example becomes a function of a batch.
import { isRecord } from "../../ir/base/checks.js";
import { showType } from "../../ir/base/shape.js";
import { settle } from "../body.js";
import { control } from "../control.js";
import { axisOf } from "../ops/operands.js";
import { freshKeys, isRandomKey } from "../ops/random.js";
import { movedim } from "../ops/views.js";
import { checkFunction, checkOptionNames, op, refuse } from "../scope.js";
import { entriesOf, isTree, leavesOf, rebuild, showTree, type Tree } from "../tree.js";
import { describe, Value } from "../value.js";
import { type Batched, batched, exampleType, perExample, shared } from "./batched.js";
import { batchBody } from "./batching.js";
import { snapshot, traceFunction } from "./function.js";

/** An axis, or null for none. A list or record gives one for each entry of a list or record of tensors. */
export type MappedAxes = number | null | readonly MappedAxes[] | { readonly [name: string]: MappedAxes };

export interface VmapOptions {
  /** The axis to map over in all arguments, or a list with an entry for each. 0 by default. */
  readonly inAxes?: number | readonly MappedAxes[];
  /** Where the mapped axis lies in the results. 0 by default. */
  readonly outAxes?: MappedAxes;
  /** Whether each example draws random numbers of its own, as it does by default. */
  readonly randomness?: "different" | "same";
}

/** The axis of each leaf of `tree`. */
function axesOfLeaves(axes: MappedAxes, tree: Tree | undefined, option: string): (number | null)[] {
  if (axes === null || typeof axes === "number") return leavesOf(tree).map(() => axes);
  const entries = tree === undefined || tree instanceof Value ? undefined : entriesOf(tree);
  const fits =
    entries &&
    (Array.isArray(tree) ? Array.isArray(axes) : isRecord(axes)) &&
    entries.length === Object.keys(axes).length &&
    entries.every(([key]) => Object.hasOwn(axes, key));
  if (fits) return entries.flatMap(([key, branch]) => axesOfLeaves(Reflect.get(axes, key), branch, option));
  throw refuse(
    `${option} must be an axis or null, or have an entry for each of ${showTree(tree)}, but is ${JSON.stringify(axes)}`,
  );
}

function withAxisFirst(x: Value, axis: number | null): Batched {
  if (axis === null) return shared(snapshot(x));
  if (x.shape.length === 0)
    throw refuse(`cannot map over the scalar ${showType(x)}; to share it, give null for it in inAxes`);
  return batched(movedim(snapshot(x), axisOf(axis, x.shape.length), 0));
}

function batchSize(args: readonly Batched[]): number {
  const [size, other] = new Set(args.filter((x) => x.batched).map(({ value }) => value.shape[0]));
  if (size === undefined)
    throw refuse("no argument is mapped; pass a tensor whose entry in inAxes is not null");
  if (other === undefined) return size;
  throw refuse(
    `the mapped axes must have one size, but have ${size} and ${other}; to share an argument, give null for it in inAxes`,
  );
}

function withAxisAt(y: Batched, axis: number | null, size: number): Value {
  if (axis !== null) return movedim(perExample(y, size), 0, axis);
  if (!y.batched) return y.value;
  throw refuse(`outAxes is null for a ${showType(exampleType(y))}, but it differs between the examples`);
}

export function vmap(
  fn: (...args: never[]) => Tree,
  options: VmapOptions = {},
): (...args: unknown[]) => Tree {
  const { inAxes, outAxes, randomness } = op("vmap", () => {
    checkFunction(fn);
    checkOptionNames(options, ["inAxes", "outAxes", "randomness"]);
    const { inAxes = 0, outAxes = 0, randomness = "different" } = options;
    if (randomness !== "different" && randomness !== "same")
      throw refuse(`randomness must be "different" or "same", but is ${describe(randomness)}`);
    return { inAxes, outAxes, randomness };
  });
  return (...given) =>
    control("vmap", [], (user) => {
      // An argument that is not mapped may be anything, such as a number or a module.
      const passed = given.map((arg, i) => Array.isArray(inAxes) && inAxes[i] === null && !isTree(arg));
      const trees = given.map((arg, i) => (passed[i] ? undefined : arg)) as Tree[];
      const leaves = leavesOf(trees);
      const args = axesOfLeaves(inAxes, trees, "inAxes").map((axis, i) => withAxisFirst(leaves[i], axis));
      const size = batchSize(args);
      const { body, result, assigned, captured } = traceFunction(args.map(exampleType), (params) =>
        user(() =>
          fn(...(rebuild(trees, params).map((tree, i) => (passed[i] ? given[i] : tree)) as never[])),
        ),
      );
      const outer = [...assigned, ...captured].map((x) => {
        if (!isRandomKey(x)) return shared(snapshot(x));
        return randomness === "same" ? shared(freshKeys([])) : batched(freshKeys([size]));
      });
      const results = batchBody(body, [...args, ...outer], size);
      const written = results.splice(results.length - assigned.length);
      for (const [i, variable] of assigned.entries()) {
        if (isRandomKey(variable)) continue;
        if (written[i].batched)
          throw refuse(
            `the function sets a ${showType(variable)} variable to a value that differs between the examples, as batch norm does in training; use group norm, or eval mode`,
          );
        settle([written[i].value], [variable]);
      }
      const placed = axesOfLeaves(outAxes, result, "outAxes").map((axis, i) =>
        withAxisAt(results[i], axis, size),
      );
      return rebuild(result, placed);
    });
}
