// Where and how ops run. None of this changes a value, rounding aside.
import { showShape, showType } from "../../ir/base/shape.js";
import type { Mapping, PlanOptions, Split } from "../../ir/graph/graph.js";
import { emit1 } from "../primitives.js";
import { checkCount, checkFunction, checkOptionNames, currentScope, op, refuse, scoped } from "../scope.js";
import { currentFrame, describe, perTrace } from "../value.js";
import { tensorOp } from "./operands.js";

export const PLAN_OPTIONS = ["split", "serialSplit", "partials", "availableMemoryProportion"] as const;

function checkSplit(name: string, split: Split): void {
  checkOptionNames(split, ["batch", "m", "k", "n"]);
  for (const [axis, parts] of Object.entries(split))
    if (parts !== undefined) checkCount(`${name}.${axis}`, parts, 1);
}

/** Picks the plan out of an op's options. */
export function planOf(options: PlanOptions, others: readonly string[] = []): PlanOptions {
  checkOptionNames(options, [...others, ...PLAN_OPTIONS]);
  const { split, serialSplit, partials, availableMemoryProportion: share } = options;
  if (split !== undefined) checkSplit("split", split);
  if (serialSplit !== undefined) checkSplit("serialSplit", serialSplit);
  if (partials !== undefined && partials !== "f32" && partials !== "f16")
    throw refuse(`partials must be "f32" or "f16", but is ${describe(partials)}`);
  if (share !== undefined && !(typeof share === "number" && share >= 0 && share <= 1))
    throw refuse(`availableMemoryProportion must be from 0 to 1, but is ${describe(share)}`);
  return Object.fromEntries(
    PLAN_OPTIONS.filter((key) => options[key] !== undefined).map((key) => [key, options[key]]),
  );
}

export const mapTo = tensorOp("mapTo", (x, mapping: Mapping) => {
  if (mapping !== "linear") {
    if (typeof mapping === "string")
      throw refuse(`a mapping is "linear" or { parts, tiles }, but got ${describe(mapping)}`);
    checkOptionNames(mapping, ["parts", "tiles"]);
    const { parts, tiles } = mapping;
    if (parts !== undefined && !(Array.isArray(parts) && parts.length === x.shape.length))
      throw refuse(
        `parts needs a count for each axis of ${showType(x)}, but is ${Array.isArray(parts) ? showShape(parts) : describe(parts)}`,
      );
    if (tiles !== undefined && !(Array.isArray(tiles) && tiles.length > 0))
      throw refuse("tiles must list at least one tile");
    for (const count of parts ?? []) checkCount("each of the parts", count, 1);
    for (const tile of tiles ?? []) checkCount("each of the tiles", tile);
  }
  return emit1({ kind: "mapTo", mapping }, [x]);
});

/** The backward pass computes the ops inside `fn` again, instead of keeping their results. */
export function recompute<T>(fn: () => T): T {
  const frame = op("recompute", () => {
    checkFunction(fn);
    return currentFrame();
  });
  return scoped({ hints: { recompute: ++frame.recomputations } }, fn);
}

/** Kept for the backward pass when the ops around it are recomputed. */
export const checkpoint = tensorOp("checkpoint", (x) => emit1({ kind: "mark", mark: "checkpoint" }, [x]));

/** An identity that is never optimised away, nor fused across. */
export const nop = tensorOp("nop", (x) => emit1({ kind: "mark", mark: "barrier" }, [x]));

const groups = perTrace(() => ({ count: 0 }));

/** The matmuls and convolutions inside `fn`, which must be independent, run at once on separate tiles. */
export function sideBySide<T>(fn: () => T): T {
  const group = op("sideBySide", () => {
    checkFunction(fn);
    if (currentScope().hints.sideBySide !== undefined)
      throw refuse("it cannot be nested; put all the products in one");
    return groups().count++;
  });
  return scoped({ hints: { sideBySide: group } }, fn);
}
