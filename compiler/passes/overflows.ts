import { type Body, WRAPPED } from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import { Writer } from "./writer.js";

export function assertNoOverflows(body: Body): Body {
  return rewriteBody(body, (node, [x, fits], into) => {
    if (node.op.kind !== "mark" || node.op.mark !== "fits") return undefined;
    const w = new Writer(into, node);
    const holds = w.reduceAll("and", fits);
    w.add(
      { kind: "host", fn: { name: "assert", assertion: `${node.origin.op} ${WRAPPED}` }, results: [] },
      holds,
    );
    return [x];
  });
}
