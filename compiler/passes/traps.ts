// The `floatingPointTraps` option, as ordinary nodes, so that every backend runs the same checks.
//
// Each result of an op gets a level: 0 if all is finite, 1 with an overflow, 2 with a NaN. The op is at
// fault when that is above the level of its operands, so a mask or a NaN that only passes through is
// not. `addTraps` leaves each verdict in an output node; once the loops of a run are in place,
// `joinTraps` turns those into one output that holds the first verdict in time.

import { HALF_MAX, isFloat } from "../../ir/base/dtype.js";
import { isComparison } from "../../ir/base/scalar-ops.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import { consumersOf, producersOf } from "../../ir/graph/dataflow.js";
import { type Body, isOp, type Node, type OpKind, type Origin, type ValueId } from "../../ir/graph/graph.js";
import { locationOf, userOpKey } from "../../ir/graph/names.js";
import { isView, mapBodies, prune } from "../../ir/graph/rewrite.js";
import type { Schedule } from "../../ir/program/program.js";
import { fuse, type Unit } from "./fuse.js";
import { oncePerBody } from "./once-per-body.js";
import { Threading } from "./threading.js";
import { Writer } from "./writer.js";

export const TRAPS_OUTPUT = "$traps";
export const NO_TRAP = 2 ** 24;
const [FINITE, OVERFLOW, NAN] = [0, 1, 2];
const ARITHMETIC: readonly OpKind[] = [
  "map",
  "reduce",
  "scan",
  "dot",
  "conv",
  "scatter",
  "vertex",
  "collective",
  "accumulate",
];
const PASS = { backward: "the gradient of ", recompute: "", update: "" } as const;

/** The end of a message, such as " (in fc1 at model.ts:14)". */
export function locationSuffix(origin: Origin): string {
  const place = locationOf(origin);
  return place && ` (${place})`;
}

function describe(origin: Origin, what: string): string {
  return `floating-point trap: ${origin.pass ? PASS[origin.pass] : ""}${origin.op} ${what}${locationSuffix(origin)}`;
}

/** For each node, the run of nodes that make up its op as the user wrote it. */
function opsIn({ nodes }: Body): Map<Node, Node[]> {
  const ops = new Map<Node, Node[]>();
  let [current, last]: [Node[], string] = [[], ""];
  for (const node of nodes) {
    const key = userOpKey(node.origin);
    // Sources and views take the origin of whichever op needed them first.
    const computes = ARITHMETIC.includes(node.op.kind);
    if (computes && key !== last) [current, last] = [[], key];
    if (computes || isView(node.op)) current.push(node);
    ops.set(node, computes || isView(node.op) ? current : []);
  }
  return ops;
}

class Checks {
  private readonly into = new BodyBuilder();
  private readonly renamed: ValueId[] = [];
  private readonly producers: (Node | undefined)[];
  private readonly consumers: Node[][];
  private readonly levels = new Map<string, ValueId>();
  private readonly ops: ReadonlyMap<Node, readonly Node[]>;

  constructor(
    private readonly body: Body,
    private readonly messages: string[],
  ) {
    this.ops = opsIn(body);
    this.producers = producersOf(body);
    this.consumers = consumersOf(body);
  }

  run(inner: (body: Body) => Body): Body {
    const { body, into, renamed } = this;
    // A check in the middle of a fused unit would split it.
    const ends = new Map(fuse(body).units.map((unit) => [unit.nodes.at(-1), unit]));
    for (const id of body.params) renamed[id] = into.param(body.types[id]);
    for (const node of body.nodes) {
      into.copyRenaming({ ...node, op: mapBodies(node.op, inner) }, body, renamed);
      const unit = ends.get(node);
      for (const member of unit?.nodes ?? [])
        for (const id of member.outputs)
          if (this.isChecked(id, member, unit as Unit)) this.check(id, member, unit as Unit);
    }
    return into.finish(body.results.map((id) => renamed[id]));
  }

  /** Inside an op, a branch that `select` drops may be anything. */
  private isChecked(id: ValueId, node: Node, unit: Unit): boolean {
    const { dtype, shape } = this.body.types[id];
    if (!isFloat(dtype) || shape.includes(0) || !ARITHMETIC.includes(node.op.kind)) return false;
    const narrows = dtype === "f16" && unit.outputs.includes(id);
    return node.op.kind !== "map" || narrows || this.leaves(id, this.ops.get(node));
  }

  private leaves(id: ValueId, op: readonly Node[] | undefined): boolean {
    return (
      this.body.results.includes(id) ||
      this.consumers[id].some((user) =>
        isView(user.op) ? this.leaves(user.outputs[0], op) : this.ops.get(user) !== op,
      )
    );
  }

  private rootsOf(id: ValueId): ValueId[] {
    const node = this.producers[id];
    const padded = isOp(node, "pad") && !(Math.abs(node.op.value) < HALF_MAX);
    return node && isView(node.op) && !padded ? node.inputs.flatMap((each) => this.rootsOf(each)) : [id];
  }

  /** The floats from outside `nodes` that `id` is made of. What is only compared does not count. */
  private operandsOf(id: ValueId, nodes: readonly Node[]): ValueId[] {
    const seen = new Set([id]);
    const operands: ValueId[] = [];
    for (const each of seen) {
      const node = this.producers[each];
      if (!node || !ARITHMETIC.includes(node.op.kind) || !nodes.includes(node)) operands.push(each);
      else if (!(node.op.kind === "map" && isComparison(node.op.fn)))
        for (const root of node.inputs.flatMap((input) => this.rootsOf(input))) seen.add(root);
    }
    return operands.filter(
      (each) => isFloat(this.body.types[each].dtype) && !this.body.types[each].shape.includes(0),
    );
  }

  private check(id: ValueId, node: Node, unit: Unit): void {
    const w = new Writer(this.into, node);
    const { dtype } = this.body.types[id];
    const own = this.operandsOf(id, this.ops.get(node) as Node[]).filter((each) => !this.isNanLiteral(each));
    // A mask that is added in f32 saturates only when its unit stores the sum.
    const masks =
      dtype === "f16"
        ? this.operandsOf(id, unit.nodes).filter(
            (each) => !node.inputs.includes(each) || node.inputs.length > 1,
          )
        : [];
    const level = this.level(id, w);
    const excuse = [
      ...own.map((each) => this.level(each, w)),
      ...masks.map((each) => w.map("min", this.level(each, w, true), { number: OVERFLOW })),
    ].reduce((a, b) => w.map("max", a, b), w.full(this.into.types[level], FINITE));
    const overflowed =
      dtype === "f16"
        ? `overflowed f16, whose greatest value is ${HALF_MAX}`
        : "overflowed or divided by zero";
    const first =
      this.messages.push(describe(node.origin, overflowed), describe(node.origin, "made a NaN")) - 2;
    const message = w.map("add", level, { number: first - OVERFLOW });
    const verdict = w.select(w.map("lt", excuse, level), message, w.full(this.into.types[level], NO_TRAP));
    w.add({ kind: "output", name: TRAPS_OUTPUT, mode: "all" }, verdict);
  }

  /** An op that picks a NaN, as a loss does for a label out of range, has made one. */
  private isNanLiteral(id: ValueId): boolean {
    const node = this.producers[id];
    return isOp(node, "constant") && node.op.value.data.length === 1 && Number.isNaN(node.op.value.item());
  }

  /** An i32 scalar. With `asMask`, an f32 that f16 would saturate downwards counts as an overflow. */
  private level(id: ValueId, w: Writer, asMask = false): ValueId {
    const type = this.body.types[id];
    const masks = asMask && type.dtype === "f32";
    const key = `${id} ${masks}`;
    const known = this.levels.get(key);
    if (known !== undefined) return known;
    const x = this.renamed[id];
    const size = w.add({ kind: "map", fn: masks ? "neg" : "abs" }, x);
    const limit = w.full(type, type.dtype === "f16" || masks ? HALF_MAX : Infinity);
    const pick = (condition: ValueId, level: number, otherwise: ValueId): ValueId =>
      w.select(condition, w.full({ ...type, dtype: "u8" }, level), otherwise);
    const each = pick(
      w.map("ne", x, x),
      NAN,
      pick(w.map("le", limit, size), OVERFLOW, w.full({ ...type, dtype: "u8" }, FINITE)),
    );
    const level = w.cast(w.reduceAll("max", each), "i32");
    this.levels.set(key, level);
    return level;
  }
}

/** Appends to `messages` one for each way in which each op can fail. */
export function addTraps(main: Body, messages: string[]): Body {
  return oncePerBody(main, (body, inner) => new Checks(body, messages).run(inner));
}

export function joinTraps(run: Body): Body {
  const into = new BodyBuilder();
  const writer = new Writer(into, { origin: { op: "traps", path: "", source: "" }, hints: {} });
  const first = { value: writer.full({ dtype: "i32", shape: [] }, NO_TRAP) };
  new Threading(() => ({ op }) => {
    if (op.kind !== "output" || op.name !== TRAPS_OUTPUT) return undefined;
    return ([verdict], w, thread) => {
      const sound = w.map("eq", thread.value, { number: NO_TRAP });
      thread.value = w.select(sound, verdict, thread.value);
      return [];
    };
  }).copy(run, into, [], first);
  writer.add({ kind: "output", name: TRAPS_OUTPUT, mode: "final" }, first.value);
  return prune(into.finish());
}

/** Declares the output of `joinTraps`, so that whatever runs the program reads it. */
export function withTraps(schedule: Schedule, messages: readonly string[]): Schedule {
  if (messages.length === 0) return schedule;
  const outputs = {
    ...schedule.outputs,
    [TRAPS_OUTPUT]: { dtype: "i32", shape: [schedule.replicas] },
  } as const;
  return { ...schedule, outputs, traps: { output: TRAPS_OUTPUT, messages } };
}
