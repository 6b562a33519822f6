// Turns the graph of one micro batch into the body of a whole run:
//
//   repeat deviceIterations { repeat gradientAccumulation { micro batch }; update }
//
// From here on inputs, outputs, states and assignments may stand inside loops.
import { array } from "../../base/array.js";
import type { DType } from "../../base/dtype.js";
import type { ScalarOp } from "../../base/scalar-ops.js";
import type { TensorType } from "../../base/shape.js";
import { BodyBuilder } from "../../graph/builder.js";
import {
  type Body,
  type Graph,
  type Hints,
  isOp,
  type Node,
  type OpOf,
  type Origin,
  type OutputMode,
  type ValueId,
} from "../../graph/graph.js";
import { neededBy, prune } from "../../graph/rewrite.js";
import type { ResolvedOptions } from "../../program/options.js";

/** How many micro batches of one replica a run returns. */
export function transfersOf(
  mode: OutputMode,
  { deviceIterations, gradientAccumulation }: ResolvedOptions,
): number {
  if (mode === "final" || mode === "sum") return 1;
  return (deviceIterations / (mode === "all" ? 1 : mode.every)) * gradientAccumulation;
}

/** The outputs of a whole run: micro batches follow one another along axis 0. */
export function runOutputs({ body, outputs }: Graph, options: ResolvedOptions): Record<string, TensorType> {
  const modes = new Map(
    body.nodes.flatMap(({ op }) => (op.kind === "output" ? [[op.name, op.mode] as const] : [])),
  );
  return Object.fromEntries(
    Object.entries(outputs).map(([name, { dtype, shape }]) => {
      const count = transfersOf(modes.get(name) ?? options.outputMode, options) * options.replicationFactor;
      return [name, { dtype, shape: count === 1 ? shape : [count * (shape[0] ?? 1), ...shape.slice(1)] }];
    }),
  );
}

/** Adds arithmetic to a body on behalf of one node. */
export class Writer {
  constructor(
    readonly into: BodyBuilder,
    private readonly node: { readonly origin: Origin; readonly hints: Hints },
  ) {}

  add(op: Parameters<BodyBuilder["add"]>[0], ...inputs: ValueId[]): ValueId {
    return this.into.add(op, inputs, this.node.origin, this.node.hints)[0];
  }

  full({ dtype, shape }: TensorType, value: number): ValueId {
    return this.add(
      { kind: "broadcast", shape },
      this.add({
        kind: "constant",
        value: array(
          [value],
          shape.map(() => 1),
          dtype,
        ),
      }),
    );
  }

  map(fn: ScalarOp, x: ValueId, y: ValueId | { readonly number: number }): ValueId {
    return this.add(
      { kind: "map", fn },
      x,
      typeof y === "number" ? y : this.full(this.into.types[x], y.number),
    );
  }

  cast(x: ValueId, to: DType): ValueId {
    return this.into.types[x].dtype === to ? x : this.add({ kind: "map", fn: "cast", to }, x);
  }
}

const RUN = { origin: { op: "run", path: "", source: "" }, hints: {} };

/** What the loops carry, by what it is for. */
type Carried = Map<unknown, ValueId>;

function repeat(
  into: BodyBuilder,
  trips: number,
  initial: Carried,
  build: (inside: BodyBuilder, carried: Carried) => void,
): Carried {
  const carried = new Map(initial);
  if (trips === 1) {
    build(into, carried);
    return carried;
  }
  const inside = new BodyBuilder();
  for (const [key, id] of initial) carried.set(key, inside.param(into.types[id]));
  build(inside, carried);
  const keys = [...initial.keys()];
  const body = prune(inside.finish(keys.map((key) => carried.get(key) as ValueId)));
  const results = into.add({ kind: "loop", body, trips }, [...initial.values()], RUN.origin);
  return new Map(keys.map((key, i) => [key, results[i]]));
}

class Batching {
  private readonly outputs: Node<OpOf<"output">>[];
  private readonly accumulators: Node<OpOf<"accumulate">>[];
  /** The nodes that run for each micro batch, and those that run once after the last of a step. */
  private readonly micro: Node[];
  private readonly update: Node[];
  /** Values of the last micro batch that the update needs. */
  private readonly handed: ValueId[];

  constructor(
    private readonly body: Body,
    private readonly options: ResolvedOptions,
  ) {
    const { nodes } = body;
    this.outputs = nodes.filter((node) => isOp(node, "output"));
    this.accumulators = nodes.filter((node) => isOp(node, "accumulate"));
    const changing = new Set(
      nodes.flatMap(({ op }) => (op.kind === "assign" && op.every === "microBatch" ? [op.key] : [])),
    );
    const late = new Set<ValueId>();
    const varying = new Set<ValueId>();
    const isLate = ({ op, inputs }: Node): boolean =>
      op.kind === "accumulate" ||
      (op.kind === "assign" && op.every === "step") ||
      inputs.some((id) => late.has(id));
    for (const node of nodes) {
      const { op, inputs, outputs } = node;
      const varies =
        op.kind === "input" ||
        op.kind === "host" ||
        (op.kind === "state" && changing.has(op.key)) ||
        inputs.some((id) => varying.has(id));
      for (const id of outputs) (isLate(node) ? late : varies ? varying : undefined)?.add(id);
    }
    const once = options.gradientAccumulation === 1;
    this.micro = once ? [...nodes] : nodes.filter((node) => !isLate(node) || isOp(node, "accumulate"));
    const steady = nodes.filter((node) => !node.outputs.some((id) => varying.has(id)));
    const cutOff = steady.map((node) =>
      isOp(node, "accumulate") ? Object.assign(Object.create(node) as Node, { inputs: [] }) : node,
    );
    this.update = once ? [] : neededBy({ ...body, nodes: cutOff }, isLate);
    this.handed = [...new Set(this.update.flatMap(({ inputs }) => inputs))].filter((id) => varying.has(id));
  }

  run(): Body {
    const into = new BodyBuilder();
    const { deviceIterations, gradientAccumulation } = this.options;
    const kept =
      deviceIterations * gradientAccumulation === 1
        ? []
        : this.outputs.filter((node) => ["final", "sum"].includes(this.modeOf(node) as string));
    const initial: Carried = new Map(
      kept.map((node) => [node, new Writer(into, node).full(this.body.types[node.inputs[0]], 0)]),
    );
    const counts = this.outputs.some((node) => typeof this.modeOf(node) === "object");
    if (counts) initial.set(RUN, new Writer(into, RUN).full({ dtype: "i32", shape: [] }, 0));
    const final = repeat(into, deviceIterations, initial, (inside, carried) => {
      if (counts)
        carried.set(RUN, new Writer(inside, RUN).map("add", carried.get(RUN) as ValueId, { number: 1 }));
      this.step(inside, carried);
    });
    for (const node of kept) into.copy(node, this.body, [final.get(node) as ValueId]);
    return prune(into.finish());
  }

  private modeOf({ op }: Node<OpOf<"output">>): OutputMode {
    return op.mode ?? this.options.outputMode;
  }

  private step(into: BodyBuilder, carried: Carried): void {
    const { types } = this.body;
    const { gradientAccumulation } = this.options;
    const initial = new Map(carried);
    if (gradientAccumulation > 1)
      for (const node of this.accumulators)
        initial.set(node.outputs, new Writer(into, node).full(types[node.outputs[0]], 0));
    for (const id of this.handed) initial.set(id, new Writer(into, RUN).full(types[id], 0));
    const final = repeat(into, gradientAccumulation, initial, (inside, state) =>
      this.microBatch(inside, state),
    );
    for (const key of carried.keys()) carried.set(key, final.get(key) as ValueId);
    const renamed: ValueId[] = [];
    for (const id of this.handed) renamed[id] = final.get(id) as ValueId;
    this.copy(into, this.update, renamed, (node) =>
      isOp(node, "accumulate") ? [this.total(into, node, final.get(node.outputs) as ValueId)] : undefined,
    );
  }

  private microBatch(into: BodyBuilder, carried: Carried): void {
    const renamed: ValueId[] = [];
    this.copy(into, this.micro, renamed, (node, [x]) => {
      if (isOp(node, "output")) return this.output(into, node, x, carried);
      if (!isOp(node, "accumulate")) return undefined;
      const writer = new Writer(into, node);
      const share = this.dividesFirst(node) ? writer.map("mul", x, { number: 1 / this.termsOf(node) }) : x;
      const term = writer.cast(share, node.op.dtype);
      const sum = carried.get(node.outputs);
      if (sum === undefined) return [this.total(into, node, term)];
      carried.set(node.outputs, writer.map("add", sum, term));
      return [];
    });
    for (const id of this.handed) carried.set(id, renamed[id]);
  }

  private output(
    into: BodyBuilder,
    node: Node<OpOf<"output">>,
    x: ValueId,
    carried: Carried,
  ): ValueId[] | undefined {
    const mode = this.modeOf(node);
    const writer = new Writer(into, node);
    const before = carried.get(node);
    if (before !== undefined)
      carried.set(
        node,
        mode === "sum" ? writer.map(into.types[x].dtype === "bool" ? "or" : "add", before, x) : x,
      );
    else if (typeof mode === "object" && mode.every > 1) {
      const due = writer.map("eq", writer.map("rem", carried.get(RUN) as ValueId, { number: mode.every }), {
        number: 0,
      });
      const [ifTrue, ifFalse] = [new BodyBuilder(), new BodyBuilder()];
      ifTrue.copy(node, this.body, [ifTrue.param(into.types[x])]);
      ifFalse.param(into.types[x]);
      writer.add({ kind: "cond", ifTrue: ifTrue.finish(), ifFalse: ifFalse.finish() }, due, x);
    } else return undefined;
    return [];
  }

  private termsOf({ op }: Node<OpOf<"accumulate">>): number {
    return this.options.gradientAccumulation * (op.groups?.size ?? this.options.replicationFactor);
  }

  /** A sum in f16 could overflow where its mean would not. */
  private dividesFirst(node: Node<OpOf<"accumulate">>): boolean {
    return node.op.reduction === "mean" && node.op.dtype === "f16" && this.termsOf(node) > 1;
  }

  private total(into: BodyBuilder, node: Node<OpOf<"accumulate">>, own: ValueId): ValueId {
    const writer = new Writer(into, node);
    const groups = node.op.groups ?? { size: this.options.replicationFactor, stride: 1 };
    const sum = groups.size > 1 ? writer.add({ kind: "collective", fn: "allReduce", groups }, own) : own;
    const divides = node.op.reduction === "mean" && this.termsOf(node) > 1 && !this.dividesFirst(node);
    return divides ? writer.map("mul", sum, { number: 1 / this.termsOf(node) }) : sum;
  }

  private copy(
    into: BodyBuilder,
    nodes: readonly Node[],
    renamed: ValueId[],
    special: (node: Node, inputs: ValueId[]) => readonly ValueId[] | undefined,
  ): void {
    for (const node of nodes) {
      const inputs = node.inputs.map((id) => renamed[id]);
      const outputs = special(node, inputs) ?? into.copy(node, this.body, inputs);
      for (const [i, id] of node.outputs.entries()) renamed[id] = outputs[i];
    }
  }
}

export function batched(body: Body, options: ResolvedOptions): Body {
  return new Batching(body, options).run();
}
