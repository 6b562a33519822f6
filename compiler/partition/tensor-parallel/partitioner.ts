// Rewrites a body into the one that each rank runs, in the manner of GSPMD (Xu et al., 2021).
//
// Shardings flow forwards from the products. Weights, and what is cheap to make in any form (views, masks,
// random bits), are deferred until a node asks for them, and the form that it asks for then flows backwards.
// The first request that reaches a state decides how that state is stored.
import type { Combiner } from "../../../ir/base/scalar-ops.js";
import { product, sum } from "../../../ir/base/shape.js";
import { BodyBuilder } from "../../../ir/graph/builder.js";
import { type Body, isOp, type Node, type OpKind, type OpOf, type ValueId } from "../../../ir/graph/graph.js";
import { isView, ownOperands, prune } from "../../../ir/graph/rewrite.js";
import { type Choice, Chooser, type Decisions, type Setting } from "./choose.js";
import { type Ranks, RankWriter } from "./rank-writer.js";
import { type Form, keyOf, type Sharding, type Strategy, shardShape } from "./sharding.js";

/** A state, or a parameter of a body. While it is open, its form is the first that is asked for. */
export interface Source {
  open: boolean;
  form?: Form;
  readonly isWeight: boolean;
}

export interface Context extends Setting, Ranks {
  readonly states: ReadonlyMap<string, Source>;
  /** Bodies that are called with operands of the same forms stay shared. */
  readonly calls: Map<Body, Map<string, Partitioned>>;
}

interface Partitioned {
  readonly body: Body;
  readonly params: readonly Source[];
  readonly results: readonly Form[];
}

/** One rank's term of a value. */
interface Term {
  readonly term: ValueId;
  readonly combine: Combiner;
  readonly node: Node;
  /** It is an f32 sum of f16 terms, and is sent as f16. */
  readonly widened?: boolean;
}

/** What has become of one value of the body. */
interface Entry {
  readonly forms: Map<string, ValueId>;
  /** Its own form, from which any other is made. */
  sharding?: Form;
  /** Each rank has a term, and the whole is not yet needed. Terms of sums are added before they are sent. */
  partial?: Term;
  deferred?: Node;
  source?: Source;
  /** It is made of sources and broadcasts, so that a shard of it costs a shard's work. */
  generated?: boolean;
}

const CHEAP: readonly OpKind[] = ["iota", "map", "mark", "reduce", "gather"];

/** The values that are made of weights, and otherwise only of what no input changes. */
function weightsIn(body: Body, params: readonly Source[], states: Context["states"]): Set<ValueId> {
  const weights = new Set(body.params.filter((_, i) => params[i].isWeight));
  const fixed = new Set(weights);
  for (const { op, inputs, outputs } of body.nodes) {
    if (op.kind === "input" || !inputs.every((id) => fixed.has(id))) continue;
    const isWeight =
      op.kind === "state" ? states.get(op.key)?.isWeight : inputs.some((id) => weights.has(id));
    for (const id of outputs) {
      fixed.add(id);
      if (isWeight) weights.add(id);
    }
  }
  return weights;
}

export class Partitioner implements Decisions {
  private readonly into = new BodyBuilder();
  private readonly entries: Entry[] = [];
  private readonly chooser: Chooser;
  private readonly weights: ReadonlySet<ValueId>;
  /** The node on whose behalf forms are changed. */
  private user: Node;

  constructor(
    private readonly body: Body,
    private readonly context: Context,
    private readonly params: readonly Source[] = [],
    owner?: Node,
  ) {
    this.chooser = new Chooser(body, context, this);
    this.weights = weightsIn(body, params, context.states);
    this.user = owner ?? body.nodes[0];
    for (const [i, id] of body.params.entries())
      this.entries[id] = { forms: new Map(), source: params[i], generated: params[i].open };
  }

  /** Result i takes the form of `results[i]`, or decides it. */
  run(results: readonly Source[] = []): Partitioned {
    const { body, into } = this;
    for (const node of body.nodes) {
      this.user = node;
      this.visit(node);
    }
    const values = body.results.map((id, i) => this.get(id, this.decide(results[i], this.shardingOf(id))));
    const params = body.params.map((id, i) => this.get(id, this.decide(this.params[i], undefined)));
    return {
      body: prune({ ...into.finish(values), params }),
      params: this.params,
      results: results.map(({ form }) => form),
    };
  }

  /** A deferred value is placed as soon as anything that it is made of turns out to be sharded. */
  shardingOf(id: ValueId, seen = new Set<ValueId>()): Form {
    const entry = this.entries[id];
    if (entry.source) return entry.source.form;
    if (entry.deferred && !seen.has(id)) {
      seen.add(id);
      if (entry.deferred.inputs.some((input) => this.shardingOf(input, seen))) this.place(entry.deferred);
    }
    return entry.sharding;
  }

  isAtHand(id: ValueId, form: Form): boolean {
    const [own, { forms }] = [this.shardingOf(id), this.entries[id]];
    return !own || keyOf(own) === keyOf(form) || forms.has(keyOf(form)) || forms.has(keyOf(undefined));
  }

  isWeight(id: ValueId): boolean {
    return this.weights.has(id);
  }

  wouldShardWeight(id: ValueId, sharding: Sharding): boolean {
    return this.weightsReached(id, sharding) > 0;
  }

  shardingOfState(key: string): Form {
    return this.context.states.get(key)?.form;
  }

  /** How many open weights a request would shard; -Infinity if one would have to stay whole for it. */
  private weightsReached(id: ValueId, sharding: Sharding): number {
    const { source, deferred } = this.entries[id];
    if (source) return Number(source.open && source.isWeight);
    if (!deferred || !this.isWeight(id)) return 0;
    const strategy = this.chooser.strategy(deferred, "output", sharding);
    if (!strategy) return -Infinity;
    return sum(
      strategy.inputs.map((form, slot) => (form ? this.weightsReached(deferred.inputs[slot], form) : 0)),
    );
  }

  private decide(source: Source, form: Form): Form {
    if (source.open) Object.assign(source, { open: false, form });
    return source.form;
  }

  private visit(node: Node): void {
    const { op, inputs, outputs } = node;
    for (const id of outputs) this.entries[id] = { forms: new Map() };
    const entry = this.entries[outputs[0]];
    if (op.kind === "state") {
      Object.assign(entry, { source: this.context.states.get(op.key), deferred: node, generated: true });
    } else if (op.kind === "assign") {
      const form = this.decide(this.context.states.get(op.key) as Source, this.shardingOf(inputs[0]));
      this.into.add(op, [this.get(inputs[0], form)], node.origin, node.hints);
    } else if (op.kind === "call" || op.kind === "loop" || op.kind === "cond") {
      this.control(node, op);
    } else if (this.staysPartial(node)) {
      const partials = inputs.map((id) => this.entries[id].partial as Term);
      const terms = partials.map(({ term }) => term);
      const widened = partials.every((each) => each.widened);
      entry.partial = { term: this.into.copy(node, this.body, terms)[0], combine: "add", node, widened };
    } else if (this.mayStayPartial(node)) {
      // The node works on the term only if that is added to others. Asked for the whole, it works on the whole.
      const { term, widened } = this.entries[inputs[inputs.length - 1]].partial as Term;
      const labels = inputs.slice(0, -1).map((id) => this.get(id, undefined));
      const [own] = this.into.copy(node, this.body, [...labels, term]);
      entry.partial = { term: own, combine: "add", node, widened: widened || !labels.length };
      entry.deferred = node;
    } else if (!this.defer(node)) {
      this.place(node);
    }
  }

  private staysPartial({ op, inputs }: Node): boolean {
    const linear =
      ["reshape", "transpose", "concat"].includes(op.kind) || (op.kind === "map" && op.fn === "add");
    return linear && inputs.every((id) => this.isOwnSum(id));
  }

  /** An annotation, or the cast by which the option `half` reads an f16 gradient. */
  private mayStayPartial({ op, inputs, origin }: Node): boolean {
    if (op.kind !== "map") return false;
    const last = inputs[inputs.length - 1];
    const widens = op.to === "f32" && this.body.types[last].dtype === "f16" && origin.pass === "backward";
    return (op.fn === "annotate" || widens) && this.isOwnSum(last);
  }

  /** Whether it is a sum over the ranks that has not been taken yet, and has one user. */
  private isOwnSum(id: ValueId): boolean {
    const isOwn = this.chooser.users[id].length === 1 && !this.body.results.includes(id);
    return isOwn && this.entries[id].partial?.combine === "add";
  }

  private defer(node: Node): boolean {
    const { op, inputs, outputs } = node;
    const sizeOf = (id: ValueId): number => product(this.body.types[id].shape);
    if (outputs.length !== 1 || sizeOf(outputs[0]) < 2 || op.kind === "mapTo") return false;
    if (inputs.some((id) => this.shardingOf(id) || this.entries[id].partial)) return false;
    const isGenerated = (id: ValueId): boolean => this.entries[id].generated || sizeOf(id) === 1;
    // A scatter into zeros is the gradient of a table, and as large as one.
    const generated =
      op.kind === "broadcast" ||
      (op.kind === "scatter" && isGenerated(inputs[0]) && !this.isWeight(inputs[0])) ||
      ((isView(op) || CHEAP.includes(op.kind)) && inputs.every(isGenerated) && !this.looksUpWeight(node));
    if (generated || isView(op)) Object.assign(this.entries[outputs[0]], { deferred: node, generated });
    return generated || isView(op);
  }

  private looksUpWeight(node: Node): boolean {
    return isOp(node, "gather") && this.isWeight(node.inputs[0]) && !this.isWeight(node.outputs[0]);
  }

  /** Runs a node in the form that suits its operands. */
  private place(node: Node): void {
    const choice: Choice = this.chooser.choose(node);
    const entries = node.outputs.map((id) => this.entries[id]);
    const isMade = entries.length > 0 && !choice.combine && entries[0].forms.has(keyOf(choice.output));
    const values = isMade ? [] : this.emit(node, choice);
    for (const [i, entry] of entries.entries()) {
      Object.assign(entry, { deferred: undefined, generated: false, sharding: choice.output });
      if (choice.combine) entry.partial = { term: values[i], combine: choice.combine, node };
      else if (!isMade) entry.forms.set(keyOf(choice.output), values[i]);
      if (!choice.gathers || !choice.output) continue;
      this.get(node.outputs[i], undefined);
      entry.sharding = undefined;
    }
  }

  private emit(node: Node, strategy: Strategy): readonly ValueId[] {
    const inputs = node.inputs.map((id, slot) => this.get(id, strategy.inputs[slot]));
    return this.writer(node).run(strategy, inputs, this.body.types);
  }

  private get(id: ValueId, form: Form): ValueId {
    const { forms } = this.entries[id];
    if (!forms.has(keyOf(form))) this.shardingOf(id);
    const value = forms.get(keyOf(form)) ?? this.make(id, form);
    forms.set(keyOf(form), value);
    return value;
  }

  private make(id: ValueId, form: Form): ValueId {
    const { source, deferred, partial, sharding } = this.entries[id];
    const own = source ? this.decide(source, form) : sharding;
    if (source && keyOf(own) === keyOf(form)) {
      const { dtype, shape } = this.body.types[id];
      const type = { dtype, shape: shardShape(shape, form, this.context.count) };
      return isOp(deferred, "state")
        ? this.writer(deferred).read(deferred.op.key, type)
        : this.into.param(type);
    }
    if (deferred && !source) {
      const whole = { inputs: deferred.inputs.map(() => undefined), output: undefined };
      const strategy = form ? this.chooser.strategy(deferred, "output", form) : whole;
      if (strategy) return this.emit(deferred, strategy)[0];
    }
    if (form) return this.writer(this.user).shard(this.get(id, undefined), form);
    if (!partial) return this.writer(this.user).gather(this.get(id, own), own as Sharding);
    const writer = this.writer(partial.node);
    return partial.widened
      ? writer.cast(writer.combine(writer.cast(partial.term, "f16"), partial.combine), "f32")
      : writer.combine(partial.term, partial.combine);
  }

  /** Parameters take the forms of their operands. Those of deferred operands are decided inside. */
  private control(node: Node, op: OpOf<"call" | "loop" | "cond">): void {
    const { context } = this;
    const flags = node.inputs.slice(0, ownOperands(op));
    const operands = node.inputs.slice(flags.length);
    const params = operands.map((id): Source => {
      const [form, { source, generated }] = [this.shardingOf(id), this.entries[id]];
      return { form, open: source?.open ?? generated ?? false, isWeight: this.isWeight(id) };
    });
    const results = node.outputs.map(
      (_, i): Source => (op.kind === "loop" ? params[i] : { open: true, isWeight: false }),
    );
    const partition = (body: Body): Partitioned => new Partitioner(body, context, params, node).run(results);
    let first: Partitioned;
    let changed: typeof op;
    if (op.kind === "cond") {
      first = partition(op.ifTrue);
      changed = { ...op, ifTrue: first.body, ifFalse: partition(op.ifFalse).body };
    } else {
      const known = context.calls.get(op.body) ?? new Map<string, Partitioned>();
      const key = JSON.stringify([op.kind, params]);
      first = known.get(key) ?? partition(op.body);
      context.calls.set(op.body, known.set(key, first));
      changed = { ...op, body: first.body };
    }
    const inputs = [
      ...flags.map((id) => this.get(id, undefined)),
      ...operands.map((id, i) => this.get(id, first.params[i].form)),
    ];
    for (const [i, value] of this.into.add(changed, inputs, node.origin, node.hints).entries()) {
      const entry = this.entries[node.outputs[i]];
      entry.sharding = first.results[i];
      entry.forms.set(keyOf(entry.sharding), value);
    }
  }

  private writer(node: Node): RankWriter {
    return new RankWriter(this.into, node, this.context);
  }
}
