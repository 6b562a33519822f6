// Warns of state that a model's methods use but that its fields do not show, such as a layer in a
// #private field or a closure. No optimiser or state dictionary would ever see it.

import { warn } from "../../ir/base/errors.js";
import { listSome } from "../../ir/base/messages.js";
import { usageOf, type Variable } from "../variable.js";
import { distinctVariables } from "./members.js";
import type { Module } from "./module.js";
import { reachedThrough } from "./naming.js";

const reported = new WeakSet<Variable>();

/** At the end of a trace. Another model that the traced function calls by itself, such as a teacher, is no concern. */
export function warnOfHiddenState(model: Module): void {
  const own = new Set(distinctVariables(model).map(([, variable]) => variable));
  const names: string[] = [];
  for (const { variable, name } of reachedThrough(model)) {
    const usage = usageOf(variable);
    const changes = variable.trainable || (variable.role === "buffer" && usage?.isAssigned);
    if (!usage || !changes || own.has(variable) || reported.has(variable)) continue;
    reported.add(variable);
    names.push(usage.source ? `${name} (at ${usage.source})` : name);
  }
  if (names.length === 0) return;
  warn(
    `the model uses state that none of its public fields holds, so it is neither trained nor in stateDict(): ${listSome(names)}. ` +
      "Keep it in a public field, or in an array, plain object or Map there. If it is another model's, freeze it with requiresGrad(false)",
  );
}
