// Checks a body that a pass has made. A failure is a bug in that pass.
import { sameTypes } from "../base/shape.js";
import { type Body, bodiesOf } from "./graph.js";
import { inferTypes } from "./infer.js";

/** Each value is defined once, before its uses, and has the type that its op gives. */
export function verifyBody(body: Body, done = new Set<Body>()): void {
  if (done.has(body)) return;
  done.add(body);
  const defined = new Set(body.params);
  const need = (holds: boolean, fault: string): void => {
    if (!holds) throw new Error(`the graph is invalid: ${fault}`);
  };
  for (const { op, inputs, outputs } of body.nodes) {
    for (const id of inputs) need(defined.has(id), `a ${op.kind} uses %${id} before it is defined`);
    if (op.kind !== "input" && op.kind !== "state") {
      const types = inferTypes(
        op,
        inputs.map((id) => body.types[id]),
      );
      const declared = outputs.map((id) => body.types[id]);
      need(sameTypes(types, declared), `a ${op.kind} does not give the types of %${outputs.join(", %")}`);
    }
    for (const id of outputs) {
      need(!defined.has(id), `%${id} is defined twice`);
      defined.add(id);
    }
    for (const inner of bodiesOf(op)) verifyBody(inner, done);
  }
  for (const id of body.results) need(defined.has(id), `the result %${id} is not defined`);
}
