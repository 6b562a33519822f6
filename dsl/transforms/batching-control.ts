// The batching rules of the primitives with bodies.
//
// Where the examples disagree about a branch or a loop's end, all of them run it, and `select` keeps
// what each should have. An example that should not run takes the operands of one that should. So a body
// never sees values that its condition rules out: no NaN reaches a gradient, and inner loops end.

import type { TensorType } from "../../ir/base/shape.js";
import { type Body, bodiesOf, isOp, type Op, type OpOf } from "../../ir/graph/graph.js";
import { customTerms } from "../autodiff/calls.js";
import { type Backward, type CustomRule, customRuleOf, withCustomRule } from "../autodiff/custom.js";
import { closeBody, closedBody, emitAgain, settle, traceBody } from "../body.js";
import { cond, tripLimits } from "../control.js";
import { detach, logicalNot, where } from "../ops/arithmetic.js";
import { any, argmax, sum } from "../ops/reduce.js";
import { emit, gatherRows, withTrailingAxes, zerosFor } from "../primitives.js";
import { currentFrame, inFrame, type Value } from "../value.js";
import {
  type Batch,
  type Batched,
  type BatchingRule,
  batched,
  exampleType,
  perExample,
  shared,
} from "./batched.js";
import { traceFunction } from "./function.js";
import { scanRows } from "./scan.js";

const FLAG: TensorType = { dtype: "bool", shape: [] };

const valuesOf = (list: readonly Batched[]): Value[] => list.map(({ value }) => value);
const flagsOf = (list: readonly Batched[]): boolean[] => list.map((x) => x.batched);
const flagged = (values: readonly Value[], flags: readonly boolean[]): Batched[] =>
  values.map((value, i) => ({ value, batched: flags[i] }));

interface BatchedBody {
  /** Which results differ between the examples. */
  readonly flags: readonly boolean[];
  /** The body, in which these results, a superset of `flags`, are batched. */
  close(wanted: readonly boolean[]): Body;
}

function traceBatched(body: Body, args: readonly Batched[], { run, size }: Batch): BatchedBody {
  let results: Batched[] = [];
  const open = traceBody(valuesOf(args), (params) => {
    results = run(body, flagged(params, flagsOf(args)));
    return [];
  });
  return {
    flags: flagsOf(results),
    close: (wanted) =>
      inFrame(open.frame, () =>
        closeBody({ ...open, results: results.map((y, i) => (wanted[i] ? perExample(y, size) : y.value)) }),
      ),
  };
}

/** Runs an op for each example in turn, in a loop. */
export function oneByOne(op: Op, inputs: readonly Batched[], { size }: Batch): Value[] {
  const mapped = valuesOf(inputs.filter((x) => x.batched));
  const [, rows] = scanRows(size, [], mapped, (_, own) => [
    [],
    emitAgain(
      op,
      inputs.map((x) => (x.batched ? (own.shift() as Value) : x.value)),
    ),
  ]);
  return rows;
}

/** A product of each example's operands is summed by contracting their axis, so it is never held for each. */
function sumOverExamples(rows: Value): Value {
  const frame = currentFrame();
  const node = frame.builder.producer(frame.idOf(rows));
  if (!isOp(node, "dot") || node.op.batch.length === 0) return sum(rows, 0);
  const [examples, ...batch] = node.op.batch;
  const operands = node.inputs.map((id) => frame.valueAt(id));
  return emit({ kind: "dot", batch, contract: [examples, ...node.op.contract] }, operands)[0];
}

/** The custom gradient for all examples at once. That of a shared input is the sum of theirs. */
function batchedBackward(rule: CustomRule, inputs: readonly boolean[], batch: Batch): Backward {
  return (g, y, own) => {
    const args = flagged([g, y, ...own], [true, true, ...inputs]);
    let terms: readonly (Value | undefined)[] = [];
    const { body, assigned, captured } = traceFunction(args.map(exampleType), ([gradient, result, ...xs]) => {
      terms = customTerms(rule, gradient, result, xs);
      return terms.filter((term) => term !== undefined);
    });
    const results = batch.run(body, [...args, ...[...assigned, ...captured].map(shared)]);
    settle(valuesOf(results), assigned);
    return terms.map((term, i) => {
      if (!term) return undefined;
      const rows = perExample(results.shift() as Batched, batch.size);
      return inputs[i] ? rows : sumOverExamples(rows);
    });
  };
}

export const batchCall: BatchingRule<OpOf<"call">> = (op, inputs, batch) => {
  const traced = traceBatched(op.body, inputs, batch);
  const rule = customRuleOf(op.body);
  // Each example has a gradient of its own, even for a result that does not depend on it.
  const flags = rule ? traced.flags.with(0, true) : traced.flags;
  const body = traced.close(flags);
  if (rule) withCustomRule(body, { ...rule, backward: batchedBackward(rule, flagsOf(inputs), batch) });
  return flagged(emit({ kind: "call", body }, valuesOf(inputs)), flags);
};

/** Whether repeating an example would show. An assert is no such op: it holds for a repeat as for the original. */
function reachesHost(op: Op): boolean {
  if (op.kind === "host") return op.fn.assertion === undefined;
  return bodiesOf(op).some(({ nodes }) => nodes.some((node) => reachesHost(node.op)));
}

/** For each example, its row of `ifTrue` or of `ifFalse`. */
function selectRows(flags: Value, ifTrue: Value, ifFalse: Value): Value {
  return where(withTrailingAxes(flags, ifTrue.shape.length), ifTrue, ifFalse);
}

/** Runs a body for the `active` examples, of which there must be one. The others repeat the first of those. */
function runActive(body: Body, args: readonly Batched[], active: Value, { run, size }: Batch): Value[] {
  const first = argmax(active, 0);
  const operands = args.map((x) =>
    x.batched ? batched(selectRows(active, x.value, gatherRows(detach(x.value), first))) : x,
  );
  return run(body, operands).map((y) => perExample(y, size));
}

export const batchCond: BatchingRule<OpOf<"cond">> = (op, inputs, batch) => {
  const [flag, ...args] = inputs;
  if (!flag.batched) {
    const [yes, no] = [op.ifTrue, op.ifFalse].map((body) => traceBatched(body, args, batch));
    const flags = yes.flags.map((each, i) => each || no.flags[i]);
    return flagged(
      emit({ kind: "cond", ifTrue: yes.close(flags), ifFalse: no.close(flags) }, valuesOf(inputs)),
      flags,
    );
  }
  if (reachesHost(op)) return oneByOne(op, inputs, batch);
  const branch = (body: Body, active: Value): Value[] =>
    cond(
      any(active),
      () => runActive(body, args, active, batch),
      () => body.results.map((id) => perExample(shared(zerosFor(body.types[id])), batch.size)),
    );
  const [yes, no] = [branch(op.ifTrue, flag.value), branch(op.ifFalse, logicalNot(flag.value))];
  return yes.map((y, i) => selectRows(flag.value, y, no[i]));
};

export const batchLoop: BatchingRule<OpOf<"loop">> = (op, inputs, batch) => {
  const count = op.body.results.length;
  const widened = (flags: readonly boolean[]): Batched[] =>
    inputs.map((x, i) => (flags[i] ? batched(perExample(x, batch.size)) : x));
  const emitLoop = (body: Body, operands: readonly Value[]): Value[] => {
    const limit = tripLimits.get(op.body);
    if (limit !== undefined) tripLimits.set(body, limit);
    return emit({ ...op, body }, operands);
  };
  // A carried value is batched from the start if any trip makes it so.
  let flags = flagsOf(inputs).slice(0, count);
  while (op.trips !== undefined || !flags[0]) {
    const args = widened(flags);
    const traced = traceBatched(op.body, args, batch);
    const grown = flags.map((each, i) => each || traced.flags[i]);
    if (grown.every((each, i) => each === flags[i]))
      return flagged(emitLoop(traced.close(flags), valuesOf(args)), flags);
    flags = grown;
  }
  if (reachesHost(op)) return oneByOne(op, inputs, batch);
  // Each example has its own flag, and the loop runs while any is true.
  const args = widened(flags.map(() => true));
  const body = closedBody([FLAG, ...valuesOf(args)], ([, ...params]) => {
    const [active] = params;
    const results = runActive(op.body, flagged(params, flagsOf(args)), active, batch);
    const kept = results.map((y, i) => selectRows(active, y, params[i]));
    return [any(kept[0]), ...kept];
  });
  return emitLoop(body, [any(args[0].value), ...valuesOf(args)]).slice(1);
};
