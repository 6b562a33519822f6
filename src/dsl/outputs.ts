// The named results of the current trace.
import type { TensorType } from "../base/shape.js";
import type { OutputMode } from "../graph/graph.js";
import { emit } from "./primitives.js";
import { refuse } from "./scope.js";
import { currentFrame, perTrace, type Value } from "./value.js";

export const outputTypes = perTrace(() => new Map<string, TensorType>());

export function addOutput(name: string, value: Value, mode?: OutputMode): void {
  if (currentFrame().parent)
    throw refuse(
      `"${name}" cannot become an output inside a loop, cond or call; return it from the body first`,
    );
  if (outputTypes().has(name)) throw refuse(`there are two outputs named "${name}"; rename one`);
  emit({ kind: "output", name, ...(mode && { mode }) }, [value]);
  outputTypes().set(name, { dtype: value.dtype, shape: value.shape });
}
