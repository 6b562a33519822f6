// Turns each `assert` into a trap: a verdict that stays on the device until the run ends, so that no
// run waits for the host. `joinTraps` then keeps the first that failed.
import type { Body } from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import { locationSuffix, NO_TRAP, TRAPS_OUTPUT } from "./traps.js";
import { Writer } from "./writer.js";

/** Appends the asserts' messages to `messages`. */
export function assertsAsTraps(body: Body, messages: string[]): Body {
  const before = messages.length;
  const rewritten = rewriteBody(body, (node, [condition], into) => {
    if (node.op.kind !== "host" || node.op.fn.assertion === undefined) return undefined;
    const message =
      messages.push(`assertion failed: ${node.op.fn.assertion}${locationSuffix(node.origin)}`) - 1;
    const w = new Writer(into, node);
    const holds = w.reduceAll("and", condition);
    const [passed, failed] = [NO_TRAP, message].map((number) => w.full({ dtype: "i32", shape: [] }, number));
    w.add({ kind: "output", name: TRAPS_OUTPUT, mode: "all" }, w.select(holds, passed, failed));
    return [];
  });
  return messages.length > before ? rewritten : body;
}
