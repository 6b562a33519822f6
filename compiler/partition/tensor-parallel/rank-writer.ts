// Writes the nodes that one rank of a group runs: ops on shards, and the collectives between forms.
import type { Combiner } from "../../../ir/base/scalar-ops.js";
import { range, type Shape, sameShape, type TensorType } from "../../../ir/base/shape.js";
import { BodyBuilder } from "../../../ir/graph/builder.js";
import type { Body, Node, OpOf, ReplicaGroups, ValueId } from "../../../ir/graph/graph.js";
import { Writer } from "../../passes/writer.js";
import { type Sharding, type Strategy, shardShape } from "./sharding.js";

/** Rank k of the user's replica r runs as replica `r × count + k`. */
export interface Ranks {
  readonly count: number;
  readonly replicas: number;
}

export class RankWriter extends Writer {
  constructor(
    into: BodyBuilder,
    private readonly source: Node,
    private readonly ranks: Ranks,
  ) {
    super(into, source);
  }

  /** Each rank's own shard of a whole tensor. Nothing is sent. */
  shard(whole: ValueId, { axis, grain }: Sharding): ValueId {
    const { count } = this.ranks;
    const { shape } = this.into.types[whole];
    const dealt = this.reshape(whole, shape.toSpliced(axis, 1, shape[axis] / (grain * count), count, grain));
    const order = [axis + 1, ...range(shape.length + 2).toSpliced(axis + 1, 1)];
    const stack = this.add({ kind: "transpose", order }, dealt);
    const own = this.named("shard").add({ kind: "machine", action: "ownRow", groups: this.groups }, stack);
    return this.reshape(own, shardShape(shape, { axis, grain }, count));
  }

  gather(shard: ValueId, { axis, grain }: Sharding): ValueId {
    const { count } = this.ranks;
    const { shape } = this.into.types[shard];
    const stretches = shape[axis] / grain;
    const split = stretches > 1 ? shape.toSpliced(axis, 1, stretches, grain) : shape;
    const stack = this.reshape(this.collective("allGather", shard), [count, ...split]);
    const order = range(split.length, 1).toSpliced(axis + Number(stretches > 1), 0, 0);
    return this.reshape(this.add({ kind: "transpose", order }, stack), shape.with(axis, shape[axis] * count));
  }

  /** The whole from each rank's term of it. */
  combine(term: ValueId, fn: Combiner): ValueId {
    if (fn === "add") return this.collective("allReduce", term);
    return this.add({ kind: "reduce", fn, axes: [0] }, this.collective("allGather", term));
  }

  /** The node itself, on operands that have the strategy's forms. `types` are those of its own body. */
  run(strategy: Strategy, inputs: readonly ValueId[], types: readonly TensorType[]): readonly ValueId[] {
    const { op, origin, hints } = this.source;
    const { count, replicas } = this.ranks;
    const { output } = strategy;
    const add = (changed: Parameters<BodyBuilder["add"]>[0], operands = inputs): readonly ValueId[] =>
      this.into.add(changed, operands, origin, hints);
    const ofUser = ({ size, stride }: ReplicaGroups): ReplicaGroups => ({ size, stride: stride * count });
    switch (op.kind) {
      case "input":
      case "state":
        return [this.into.source(op, types[this.source.outputs[0]], origin, hints)];
      case "reshape":
      case "broadcast":
        return add({ ...op, shape: shardShape(op.shape, output, count) });
      case "slice":
        return add({
          ...op,
          start: shardShape(op.start, output, count),
          shape: shardShape(op.shape, output, count),
        });
      case "iota": {
        const [local] = add({ ...op, shape: shardShape(op.shape, output, count) });
        return [output?.axis === op.axis ? this.wholeIndex(local, output) : local];
      }
      case "gather":
      case "scatter": {
        const [table] = strategy.inputs;
        if (table?.axis !== op.batchRank) return add(op);
        return add(
          op,
          inputs.with(1, this.localIndex(inputs[1], table, this.into.types[inputs[0]].shape[table.axis])),
        );
      }
      case "replicaIndex":
        return [this.map("div", this.add(op), { number: count })];
      case "collective":
        return add({ ...op, groups: ofUser(op.groups) });
      case "accumulate":
        return add({ ...op, groups: ofUser(op.groups ?? { size: replicas, stride: 1 }) });
      case "host":
        return this.callHost(op, inputs);
      default:
        return add(op);
    }
  }

  private get groups(): ReplicaGroups {
    return { size: this.ranks.count, stride: 1 };
  }

  /** The first rank calls the host, and shares the results. */
  private callHost(op: OpOf<"host">, args: readonly ValueId[]): ValueId[] {
    const { origin, hints } = this.source;
    const branch = (build: (writer: Writer, params: ValueId[]) => readonly ValueId[]): Body => {
      const inside = new BodyBuilder();
      const params = args.map((id) => inside.param(this.into.types[id]));
      return inside.finish(build(new Writer(inside, this.source), params));
    };
    const ifTrue = branch((writer, params) => writer.into.add(op, params, origin, hints));
    const ifFalse = branch((writer) => op.results.map((type) => writer.full(type, 0)));
    const isFirst = this.map("eq", this.rank(), { number: 0 });
    return this.into
      .add({ kind: "cond", ifTrue, ifFalse }, [isFirst, ...args], origin, hints)
      .map((result) => {
        const { shape } = this.into.types[result];
        const start = [0, ...shape.map(() => 0)];
        return this.reshape(this.slice(this.collective("allGather", result), start, [1, ...shape]), shape);
      });
  }

  private rank(): ValueId {
    return this.map("rem", this.add({ kind: "replicaIndex" }), { number: this.ranks.count });
  }

  /** The first index of the sharded axis that this rank holds, in the shape of `like`. */
  private firstIndex(like: ValueId, { grain }: Sharding): ValueId {
    const { shape } = this.into.types[like];
    const first = this.map("mul", this.rank(), { number: grain });
    return this.add(
      { kind: "broadcast", shape },
      this.reshape(
        first,
        shape.map(() => 1),
      ),
    );
  }

  /** From indices along a shard's axis to those along the whole tensor's. */
  private wholeIndex(local: ValueId, sharding: Sharding): ValueId {
    const { axis, grain } = sharding;
    const index = this.map("add", local, this.firstIndex(local, sharding));
    if (this.into.types[local].shape[axis] === grain) return index;
    const stretch = this.map("div", local, { number: grain });
    return this.map("add", index, this.map("mul", stretch, { number: grain * (this.ranks.count - 1) }));
  }

  /** The reverse, for a shard of `length`. An index that another rank holds, or none, comes out of range. */
  private localIndex(index: ValueId, sharding: Sharding, length: number): ValueId {
    const { grain } = sharding;
    const own = this.map("sub", index, this.firstIndex(index, sharding));
    if (length === grain) return own;
    const period = { number: grain * this.ranks.count };
    const within = this.map("rem", own, period);
    const local = this.map("add", this.map("mul", this.map("div", own, period), { number: grain }), within);
    const isOwn = this.map(
      "and",
      this.map("le", this.full(this.into.types[own], 0), own),
      this.map("lt", within, { number: grain }),
    );
    return this.select(isOwn, local, this.full(this.into.types[own], -1));
  }

  private collective(fn: "allReduce" | "allGather", x: ValueId): ValueId {
    return this.named(fn).add({ kind: "collective", fn, groups: this.groups }, x);
  }

  /** Gives what follows a row of its own in reports. */
  private named(op: string): Writer {
    const { label, ...origin } = this.source.origin;
    const { stage, ipu } = this.source.hints;
    const hints = stage === undefined ? {} : { stage, ipu };
    return new Writer(this.into, { origin: { ...origin, op, path: origin.path || label || "" }, hints });
  }

  override reshape(x: ValueId, shape: Shape): ValueId {
    return sameShape(this.into.types[x].shape, shape) ? x : super.reshape(x, shape);
  }
}
