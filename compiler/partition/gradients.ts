// Spells out how a step's gradients are summed: over micro batches where they are made, and then over replicas.
//
// A weight that is used more than once has a gradient of several terms. Each is added to the accumulator of its own
// IPU in its own stage, so none waits in a stash or crosses a link for every micro batch:
//
//   accumulate(scatter(dw, rows, g))    becomes    accumulate(dw) + accumulate(scatter(0, rows, g))

import { isFloat } from "../../ir/base/dtype.js";
import type { Shape } from "../../ir/base/shape.js";
import type { BodyBuilder } from "../../ir/graph/builder.js";
import {
  type Body,
  type Graph,
  isOp,
  keysInRole,
  type Node,
  type OpOf,
  type ValueId,
} from "../../ir/graph/graph.js";
import { rewriteBody } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { Writer } from "../passes/writer.js";
import { Roles } from "./roles.js";

/** A whole tensor, or the updates that a scatter adds to a table of zeros. */
interface Term {
  readonly id: ValueId;
  readonly rows?: { readonly op: OpOf<"scatter">; readonly indices: ValueId };
  /** Where it is made. */
  readonly hints: Node["hints"];
}

/**
 * Terms may differ from their sum in dtype. `mayOpen` says whether a scatter's table, or its updates, may be summed
 * without the scatter itself.
 */
function termsOf(into: BodyBuilder, id: ValueId, mayOpen: (scatter: ValueId) => boolean): Term[] {
  const { op, inputs, hints } = into.producer(id) as Node;
  const whole = [{ id, hints }];
  if (op.kind === "scatter" && op.fn === "add" && mayOpen(id)) {
    const [table, indices, updates] = inputs;
    const own = { id: updates, rows: { op, indices }, hints };
    return into.numberBehind(table) === 0 ? [own] : [...termsOf(into, table, mayOpen), own];
  }
  if (op.kind !== "map" || !["add", "cast", "annotate"].includes(op.fn)) return whole;
  if (op.fn === "cast" && !isFloat(into.types[inputs[0]].dtype)) return whole;
  const terms = (op.fn === "annotate" ? inputs.slice(1) : inputs).flatMap((x) => termsOf(into, x, mayOpen));
  return terms.some((term) => term.rows || term.hints.stage !== hints.stage) ? terms : whole;
}

/** For each value that leads elementwise to a parameter's new value, the key of that parameter. */
function parametersFedBy({ nodes }: Body, { states }: Graph): (string | undefined)[] {
  const parameters = keysInRole(states, "parameter");
  const keys: (string | undefined)[] = [];
  for (const { op, inputs, outputs } of nodes.toReversed())
    if (op.kind === "assign" && parameters.has(op.key)) keys[inputs[0]] = op.key;
    else if (op.kind === "map") for (const id of inputs) keys[id] ??= keys[outputs[0]];
  return keys;
}

function accumulated(
  into: BodyBuilder,
  node: Node<OpOf<"accumulate">>,
  { shape, key }: { shape: Shape; key?: string },
  terms: readonly Term[],
  roundingKey: readonly ValueId[],
  { gradientAccumulation, replicationFactor }: ResolvedOptions,
): ValueId {
  const { reduction, dtype, groups = { size: replicationFactor, stride: 1 } } = node.op;
  const count = reduction === "mean" ? gradientAccumulation * groups.size : 1;
  const divided = (writer: Writer, x: ValueId): ValueId =>
    count > 1 ? writer.map("mul", x, { number: 1 / count }) : x;
  // A sum in f16 could overflow where its mean would not.
  const dividesFirst = dtype === "f16";
  const byIpu = new Map<number | undefined, { writer: Writer; sums: ValueId[] }>();
  // An accumulator that is scattered into lies like its table, whose layout was chosen for lookups.
  const scattered = terms.find(({ rows }) => rows);
  const table = { like: scattered && key, ipu: scattered?.hints.ipu ?? node.hints.ipu };
  for (const { id, rows, hints } of terms) {
    const { stage = node.hints.stage, ipu = node.hints.ipu } = hints;
    const writer = new Writer(into, { ...node, hints: ipu === undefined ? node.hints : { stage, ipu } });
    // The barrier keeps a product's last sum from taking the accumulator to where the product lies.
    const x =
      !rows && ipu === table.ipu && table.like ? writer.add({ kind: "mark", mark: "barrier" }, id) : id;
    const scaled = writer.cast(dividesFirst ? divided(writer, x) : x, dtype);
    const term = rows ? writer.add(rows.op, writer.full({ dtype, shape }, 0), rows.indices, scaled) : scaled;
    const sum = writer.add({ kind: "accumulate", reduction: "sum", dtype }, term, ...roundingKey);
    if (!byIpu.get(ipu)?.sums.push(sum)) byIpu.set(ipu, { writer, sums: [sum] });
  }
  const writer = new Writer(into, node);
  const own = [...byIpu]
    .flatMap(([ipu, { writer: there, sums }]) =>
      gradientAccumulation > 1
        ? there.add(
            { kind: "machine", action: "total", like: ipu === table.ipu ? table.like : undefined },
            ...sums,
          )
        : sums,
    )
    .reduce((a, b) => writer.map("add", a, b));
  const total = groups.size > 1 ? writer.add({ kind: "collective", fn: "allReduce", groups }, own) : own;
  return dividesFirst ? total : divided(writer, total);
}

/** Afterwards an `accumulate` only sums over the micro batches of its own replica. */
export function reduceGradients(body: Body, graph: Graph, options: ResolvedOptions): Body {
  const keys = parametersFedBy(body, graph);
  const { consumers } = new Roles(body);
  // Opening a scatter pays where there is an accumulator to scatter into, and nothing else needs the result.
  const openable = new Set<ValueId>();
  return rewriteBody(body, (node, inputs, into, from) => {
    if (isOp(node, "accumulate")) {
      const terms = termsOf(into, inputs[0], (id) => openable.has(id));
      const weight = { shape: into.types[inputs[0]].shape, key: keys[node.outputs[0]] };
      return [accumulated(into, node, weight, terms, inputs.slice(1), options)];
    }
    const outputs = into.copy(node, from, inputs);
    if (from === body && options.gradientAccumulation > 1 && consumers[node.outputs[0]]?.length === 1)
      openable.add(outputs[0]);
    return outputs;
  });
}

/** Whether a node is the scatter of a term, which can add straight into its accumulator. */
export function scattersIntoZeros(into: BodyBuilder, node: Node | undefined): node is Node<OpOf<"scatter">> {
  return isOp(node, "scatter") && node.op.fn === "add" && into.numberBehind(node.inputs[0]) === 0;
}
