// The `half` option: stores activations and frozen weights in f16, and multiplies in f16.
//
// Elementwise nodes and sums stay f32, with a cast wherever a value enters or leaves a fused unit.
// Those casts are the unit's loads and stores, so they cost nothing, and no constant or epsilon is
// ever rounded:
//
//   y = relu(conv(x, w) * a + b)   becomes   y = f16(relu(f32(conv(x16, w16)) * f32(a16) + f32(b16)))
//
// Each unit has casts of its own, so the body must be simplified before this pass and not after it.

import { convertArray } from "../../ir/base/array.js";
import type { DType } from "../../ir/base/dtype.js";
import { clampToHalf } from "../../ir/base/half.js";
import { isComparison } from "../../ir/base/scalar-ops.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { assignedKeys, consumersOf, producersOf } from "../../ir/graph/dataflow.js";
import { type Body, bodiesOf, type Node, type OutputMode, type ValueId } from "../../ir/graph/graph.js";
import { isView, mapBodies, ownOperands, prune } from "../../ir/graph/rewrite.js";
import { holdsHalf, roundedAlike } from "./comparisons.js";
import { fuse, type Unit, unitsByNode } from "./fuse.js";
import { HUGE, Kind, type Plan, planPrecision } from "./precision.js";
import { limited } from "./saturate.js";
import { Writer } from "./writer.js";

/** The forms of an f32 value. A "finite" one is f32 with ±65504 in the place of what stands for infinity. */
const FORMS = ["wide", "finite", "narrow"] as const;
type Form = (typeof FORMS)[number];

interface Context {
  readonly outputMode: OutputMode;
  /** Inputs and states that some node needs in f32, so that the host cannot narrow them. */
  readonly wideSources: ReadonlySet<string>;
  readonly done: Map<Plan, Map<string, Converted>>;
}

/** Bodies that take the same parameters: each is one form of one of the old parameters. */
interface Converted {
  readonly bodies: readonly Body[];
  readonly params: readonly (readonly [index: number, form: Form])[];
}

function sourceName({ op }: Node): string | undefined {
  return op.kind === "input" ? `input ${op.name}` : op.kind === "state" ? `state ${op.key}` : undefined;
}

class Narrowing {
  readonly into = new BodyBuilder();
  private readonly forms: Partial<Record<Form, ValueId>>[];
  private readonly producers: (Node | undefined)[];
  private readonly consumers: Node[][];
  private readonly units: ReadonlyMap<Node, Unit>;
  private readonly loads = new Map<Unit, Map<ValueId, ValueId>>();

  constructor(
    private readonly body: Body,
    private readonly plan: Plan,
    private readonly context: Context,
  ) {
    this.forms = body.types.map(() => ({}));
    this.producers = producersOf(body);
    this.consumers = consumersOf(body);
    this.units = unitsByNode(fuse(body));
  }

  /** `results` gives the form of each result, and `user` is the node that runs the body. */
  run(params: Converted["params"], results: readonly Form[], user?: Node): Body {
    const { body, into } = this;
    for (const [index, form] of params) {
      const id = body.params[index];
      this.forms[id][form] = into.param({ ...body.types[id], dtype: this.dtypeOf(id, form) });
    }
    for (const node of body.nodes) this.convert(node);
    return prune(into.finish(body.results.map((id, i) => this.get(id, results[i], user as Node))));
  }

  private isNarrow(id: ValueId): boolean {
    return this.body.types[id].dtype === "f32" && this.plan.values[id].kind === Kind.narrow;
  }

  private storedForm(id: ValueId): Form {
    return this.isNarrow(id) ? "narrow" : "wide";
  }

  private dtypeOf(id: ValueId, form: Form): DType {
    const { dtype } = this.body.types[id];
    return dtype === "f32" && form === "narrow" ? "f16" : dtype;
  }

  private get(id: ValueId, wanted: Form, user: Node): ValueId {
    const same =
      this.body.types[id].dtype !== "f32" || (wanted === "finite" && !this.plan.values[id].unbounded);
    const form = same ? "wide" : wanted;
    const producer = this.producers[id];
    const forms = this.forms[id];
    if (form !== "wide") {
      forms[form] ??= this.derive(id, form, producer ?? user);
      return forms[form];
    }
    const unit = this.units.get(user);
    const stored = forms.narrow !== undefined && (forms.wide === undefined || this.isRounded(id));
    if (!stored || (producer && this.units.get(producer) === unit)) return forms.wide as ValueId;
    const loads = (unit && this.loads.get(unit)) ?? new Map<ValueId, ValueId>();
    if (unit) this.loads.set(unit, loads);
    const loaded = loads.get(id) ?? new Writer(this.into, user).cast(forms.narrow as ValueId, "f32");
    loads.set(id, loaded);
    return loaded;
  }

  /** Whether other units read an activation from f16. Squares that are only summed might overflow it. */
  private isRounded(id: ValueId): boolean {
    const users = this.consumers[id];
    const onlySummed = users.length > 0 && users.every(({ op }) => op.kind === "reduce" && op.fn === "add");
    return this.isNarrow(id) && !onlySummed && !users.some(({ op }) => op.kind === "assign");
  }

  /** Converts as early as it can: before a broadcast multiplies the work, or on the host. */
  private derive(id: ValueId, form: "finite" | "narrow", node: Node): ValueId {
    const { op, origin, hints } = node;
    const own = node === this.producers[id];
    if (own && isView(op)) return this.copy(node, form)[0];
    const byHost = own && form === "narrow" && !this.context.wideSources.has(sourceName(node) ?? "");
    if (byHost && (op.kind === "input" || op.kind === "state"))
      return this.into.source(op, { ...this.body.types[id], dtype: "f16" }, origin, hints);
    if (own && form === "narrow" && op.kind === "constant" && this.plan.values[id].kind === Kind.constant)
      return new Writer(this.into, node).add({ kind: "constant", value: convertArray(op.value, "f16") });
    const w = new Writer(this.into, node);
    if (form === "narrow") return w.cast(this.get(id, "finite", node), "f16");
    return limited(w, this.get(id, "wide", node), HUGE);
  }

  /** The node again, over one form of all its operands. */
  private copy(node: Node, form: Form): readonly ValueId[] {
    const { op } = node;
    const limits =
      op.kind === "pad" && (form === "narrow" || (form === "finite" && Math.abs(op.value) >= HUGE));
    return this.into.copy(
      limits ? { ...node, op: { ...op, value: clampToHalf(op.value) } } : node,
      this.body,
      node.inputs.map((id) => this.get(id, form, node)),
    );
  }

  private convert(node: Node): void {
    const results = this.resultsOf(node);
    for (const [i, id] of node.outputs.entries()) {
      const narrow = this.into.types[results[i]].dtype !== this.body.types[id].dtype;
      this.forms[id][narrow ? "narrow" : "wide"] = results[i];
      if (!narrow && this.isRounded(id) && this.units.get(node)?.outputs.includes(id))
        this.get(id, "narrow", node);
    }
  }

  private resultsOf(node: Node): readonly ValueId[] {
    const { op, inputs, outputs } = node;
    if (bodiesOf(op).length) return this.control(node);
    switch (op.kind) {
      case "input":
        return this.isNarrow(outputs[0])
          ? [this.derive(outputs[0], "narrow", node)]
          : this.copy(node, "wide");
      case "output":
        return this.copy(
          node,
          (op.mode ?? this.context.outputMode) === "sum" ? "wide" : this.storedForm(inputs[0]),
        );
      case "map":
        if (!inputs.some((id) => this.isNarrow(id))) return this.copy(node, "wide");
        return this.into.copy(
          node,
          this.body,
          isComparison(op.fn) ? this.compared(node) : this.besideActivation(node),
        );
      case "dot":
      case "conv":
        return this.copy(node, this.plan.narrowed.has(node) ? "narrow" : "wide");
      case "gather":
        // Of a trained table, only the rows that are looked up are cast.
        return this.copy(
          node,
          this.plan.values[inputs[0]].kind === Kind.trained ? "wide" : this.storedForm(outputs[0]),
        );
      default:
        return this.copy(node, outputs.length ? this.storedForm(outputs[0]) : "wide");
    }
  }

  /** The operands of a map that has an activation among them. */
  private besideActivation(node: Node): ValueId[] {
    return node.inputs.map((id) =>
      this.plan.values[id].kind === Kind.weight
        ? new Writer(this.into, node).cast(this.get(id, "narrow", node), "f32")
        : this.get(id, "finite", node),
    );
  }

  /** Where the other side has ±65504 for infinity, so must an activation that is not stored yet. */
  private compared(node: Node): ValueId[] {
    const w = new Writer(this.into, node);
    const withInfinity = node.inputs.some((id) => this.plan.values[id].unbounded);
    const operands = this.besideActivation(node).map((x, i) =>
      withInfinity && this.isNarrow(node.inputs[i]) && !holdsHalf(this.into, x) ? limited(w, x, HUGE) : x,
    );
    return roundedAlike(w, operands);
  }

  private control(node: Node): readonly ValueId[] {
    const { op, inputs, origin, hints } = node;
    const plans = this.plan.inner.get(node) as readonly Plan[];
    const known = this.context.done.get(plans[0]) ?? new Map<string, Converted>();
    const results = node.outputs.map((id, i) =>
      op.kind === "loop" &&
      plans[0].values[op.body.params[i]].kind === Kind.narrow &&
      this.body.types[id].dtype === "f32"
        ? "narrow"
        : this.storedForm(id),
    );
    const key = op.kind === "call" ? results.join() : undefined;
    const converted = (key !== undefined && known.get(key)) || this.bodies(node, plans, results);
    if (key !== undefined) this.context.done.set(plans[0], known.set(key, converted));
    const own = ownOperands(op);
    const operands = [
      ...inputs.slice(0, own).map((id) => this.get(id, "wide", node)),
      ...converted.params.map(([index, form]) => this.get(inputs[own + index], form, node)),
    ];
    const queue = [...converted.bodies];
    return this.into.copy(
      { ...node, op: mapBodies(op, () => queue.shift() as Body), origin, hints },
      this.body,
      operands,
    );
  }

  /** A body is offered every form of its operands, and keeps those that it uses. */
  private bodies(node: Node, plans: readonly Plan[], results: readonly Form[]): Converted {
    const old = bodiesOf(node.op);
    const carried = node.op.kind === "loop" ? results.length : 0;
    const offered = old[0].params.flatMap((id, index) => {
      const fixed =
        old[0].types[id].dtype !== "f32" ? "wide" : plans[0].values[id].kind === Kind.narrow && "narrow";
      const forms = index < carried ? [results[index]] : fixed ? ([fixed] as const) : FORMS;
      return forms.map((form: Form) => [index, form] as const);
    });
    const bodies = old.map((body, i) =>
      new Narrowing(body, plans[i], this.context).run(offered, results, node),
    );
    const used = bodies.map(
      (body) => new Set([...body.results, ...body.nodes.flatMap(({ inputs }) => inputs)]),
    );
    const kept = offered.map(
      (_, at) => at < carried || bodies.some(({ params }, i) => used[i].has(params[at])),
    );
    return {
      bodies: bodies.map((body) => ({ ...body, params: body.params.filter((_, at) => kept[at]) })),
      params: offered.filter((_, at) => kept[at]),
    };
  }
}

export function half(body: Body, outputMode: OutputMode): Body {
  const plan = planPrecision(body);
  const attempt = (wideSources: ReadonlySet<string>): Body =>
    new Narrowing(body, plan, { outputMode, wideSources, done: new Map() }).run([], []);
  const wideSources = new Set([...assignedKeys(body)].map((key) => `state ${key}`));
  const first = attempt(wideSources);
  // A source arrives once. If it was wanted in both types, it arrives in f32 and the tiles cast it.
  const seen = new Set<string>();
  const twice = first.nodes
    .flatMap((node) => sourceName(node) ?? [])
    .filter((name) => seen.size === seen.add(name).size);
  return twice.length ? attempt(new Set([...wideSources, ...twice])) : first;
}
