// Turns the graph of one micro batch into the body of a whole run:
//
//   repeat deviceIterations { repeat gradientAccumulation { micro batch }; update }
//
// A pipeline runs the sections of several micro batches in each trip of its loop, and fills and drains
// around it. Values pass from one section to another in registers, which are states that the host never
// sees, or in queues. From here on inputs, outputs, states and assignments may stand inside loops and calls.

import { range, type TensorType } from "../../ir/base/shape.js";
import { BodyBuilder } from "../../ir/graph/builder.js";
import {
  type Body,
  isOp,
  type Node,
  type OpOf,
  type Origin,
  type OutputMode,
  type ValueId,
} from "../../ir/graph/graph.js";
import { asRecomputed, nameOf } from "../../ir/graph/names.js";
import { prune } from "../../ir/graph/rewrite.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { roundedOnChip } from "../passes/chip-random.js";
import { stochasticSum } from "../passes/stochastic.js";
import { Writer } from "../passes/writer.js";
import { scattersIntoZeros } from "./gradients.js";
import { transfersOf } from "./outputs.js";
import { isTransfer, Roles } from "./roles.js";
import { type Section, sectionsOf } from "./sections.js";

const RUN: Origin = { op: "run", path: "", source: "" };
/** How the names of the registers that sum a step's gradients begin. */
export const ACCUMULATOR = "accumulator";

function bodyOf(build: (inside: BodyBuilder) => void): Body {
  const inside = new BodyBuilder();
  build(inside);
  return prune(inside.finish());
}

function repeat(into: BodyBuilder, trips: number, build: (inside: BodyBuilder) => void): void {
  if (trips === 1) build(into);
  else if (trips > 1) into.add({ kind: "loop", body: bodyOf(build), trips }, [], RUN);
}

/** Holds a value until a later section reads it. With a depth above 1 it is a queue. */
interface Channel {
  readonly key: string;
  readonly depth: number;
}

/** A section, with the nodes that it repeats and the values that it is handed. */
interface Part {
  readonly tick: number;
  nodes: readonly Node[];
  readonly again: Set<Node>;
  readonly imports: Map<ValueId, Channel>;
  readonly exports: Map<ValueId, Channel[]>;
}

function isTotal(node: Node): node is Node<OpOf<"machine"> & { action: "total" }> {
  return isOp(node, "machine") && node.op.action === "total";
}

class Batching {
  private readonly roles: Roles;
  private readonly position: ReadonlyMap<Node, number>;
  private readonly owners = new Map<Node, Part>();
  /** Before the micro batches, a step sends weights to any other IPU that reads them. */
  private readonly opening: Part;
  private readonly micro: Part[];
  private readonly update: Part;
  /** How many micro batches the innermost loop runs. */
  private readonly trips: number;

  constructor(
    private readonly body: Body,
    private readonly training: boolean,
    private readonly options: ResolvedOptions,
  ) {
    const roles = new Roles(body);
    this.roles = roles;
    this.position = new Map(body.nodes.map((node, at) => [node, at]));
    this.trips = training ? options.gradientAccumulation : options.deviceIterations;
    const found = sectionsOf(body, roles, training, options);
    const whole = found.length === 1 && options.gradientAccumulation === 1;
    const sections = whole ? [{ tick: 0, nodes: body.nodes.filter((node) => !roles.free.has(node)) }] : found;
    const sent = body.nodes.filter((node) => !whole && roles.free.has(node) && isTransfer(node));
    this.opening = this.partOf({ tick: 0, nodes: sent });
    this.micro = sections.map((section) => this.partOf(section));
    this.update = this.partOf({
      tick: 0,
      nodes: whole ? [] : body.nodes.filter((node) => roles.late.has(node)),
    });
    for (const [i, part] of this.micro.entries()) this.complete(part, sections[i].repeats);
    for (const part of [this.opening, this.update]) this.complete(part);
  }

  run(): Body {
    return bodyOf((into) => {
      const outputs = this.body.nodes.filter((node) => isOp(node, "output"));
      for (const node of outputs)
        if (this.modeOf(node) !== "all" && this.modeOf(node) !== "final")
          this.clear(into, node, node.op.name);
      this.receiveShared(into);
      repeat(into, this.training ? this.options.deviceIterations : 1, (inside) => this.step(inside));
      for (const node of outputs.filter((each) => ["final", "sum"].includes(this.modeOf(each) as string)))
        into.copy(node, this.body, [new Writer(into, node).read(outputKey(node.op.name), this.typeIn(node))]);
    });
  }

  private partOf({ tick, nodes }: Section): Part {
    const part: Part = { tick, nodes, again: new Set(), imports: new Map(), exports: new Map() };
    for (const node of nodes) this.owners.set(node, part);
    return part;
  }

  /** Finds each operand: it is worked out again, or handed over. */
  private complete(part: Part, repeats?: Section["repeats"]): void {
    const nodes = new Set(part.nodes);
    for (const { inputs } of nodes)
      for (const id of inputs) {
        const producer = this.roles.producers[id];
        const owner = this.owners.get(producer);
        if (nodes.has(producer)) continue;
        if (owner && !repeats?.(producer)) part.imports.set(id, this.channel(id, owner, part));
        else nodes.add(producer);
        if (owner && nodes.has(producer)) part.again.add(producer);
      }
    const at = (node: Node): number => this.position.get(node) as number;
    const ordered = [...nodes].sort((a, b) => at(a) - at(b));
    // A repeat waits for its first user, so that only one stretch between checkpoints is held at a time.
    const due = new Map<Node, number>();
    const dueOf = (node: Node): number => due.get(node) ?? at(node);
    for (const node of ordered.toReversed())
      for (const operand of this.roles.operandsOf(node))
        if (part.again.has(operand)) due.set(operand, Math.min(due.get(operand) ?? Infinity, dueOf(node)));
    part.nodes = ordered.sort((a, b) => dueOf(a) - dueOf(b));
  }

  private channel(id: ValueId, from: Part, to: Part): Channel {
    const [writer, reader] = [from, to].map((part) => this.micro.indexOf(part));
    const depth = writer < 0 || reader < 0 ? 1 : to.tick - from.tick + Number(reader > writer);
    const producer = this.roles.producers[id];
    const kind = isOp(producer, "accumulate")
      ? ACCUMULATOR
      : depth > 1
        ? `stash for tick ${to.tick}`
        : "register";
    const [shared = id] = this.roles.consumers[id].find(isTotal)?.outputs ?? [];
    const key = `${kind} of ${nameOf(producer.origin)} (%${shared})`;
    const channels = from.exports.get(id) ?? [];
    if (!channels.some((other) => other.key === key)) from.exports.set(id, [...channels, { key, depth }]);
    return { key, depth };
  }

  private step(into: BodyBuilder): void {
    const { micro, trips } = this;
    for (const [id, channels] of micro.flatMap(({ exports }) => [...exports]))
      for (const { key, depth } of channels) {
        const producer = this.roles.producers[id];
        const like = this.roles.consumers[id].find(isTotal)?.op.like;
        if (depth > 1 || this.sums(producer))
          new Writer(into, producer).add({ kind: "machine", action: "clear", key, ...(like && { like }) });
      }
    const call = (inside: BodyBuilder, body: Body): void => void inside.add({ kind: "call", body }, [], RUN);
    if (this.opening.nodes.length) call(into, this.functionOf(this.opening));
    if (micro.length === 1)
      repeat(into, trips, (inside) => {
        this.emit(inside, micro[0]);
        if (trips > 1 && !this.training) this.passTurn(into, inside);
      });
    else {
      const functions = micro.map((part) => this.functionOf(part));
      const tick = (inside: BodyBuilder, now: number): void => {
        for (const [i, part] of micro.entries())
          if (part.tick <= now && now - part.tick < trips) call(inside, functions[i]);
      };
      const depth = Math.max(...micro.map((part) => part.tick));
      for (const now of range(depth)) tick(into, now);
      repeat(into, trips - depth, (inside) => tick(inside, depth));
      for (const now of range(depth, trips)) tick(into, now);
    }
    this.emit(into, this.update);
  }

  /** Sharded stages work in turn, so the last tells the first when a micro batch is over. In training, gradients do. */
  private passTurn(outside: BodyBuilder, into: BodyBuilder): void {
    const working = this.micro[0].nodes.filter(
      (node) => !this.roles.free.has(node) && node.outputs.length > 0,
    );
    const [first, last] = [working[0], working.at(-1)].map((node) => ({
      origin: { ...RUN, op: "transfer" },
      hints: { ipu: node?.hints.ipu },
    }));
    if (first.hints.ipu === last.hints.ipu) return;
    new Writer(outside, last).add({ kind: "machine", action: "clear", key: "turn (%sent)" });
    const turn = new Writer(into, last).read("turn (%sent)", { dtype: "i32", shape: [] });
    const writer = new Writer(into, first);
    writer.write("turn (%received)", writer.add({ kind: "machine", action: "transfer" }, turn));
  }

  private functionOf(part: Part): Body {
    return bodyOf((inside) => this.emit(inside, part));
  }

  /** An input that all micro batches share arrives before the first, and waits in a register. */
  private isHeld(node: Node): node is Node<OpOf<"input">> {
    return (
      isOp(node, "input") &&
      this.options.sharedInputs.includes(node.op.name) &&
      transfersOf("all", this.options) > 1 &&
      !this.body.types[node.outputs[0]].shape.includes(0)
    );
  }

  /** In a function of its own, since a write takes effect when its body ends. */
  private receiveShared(into: BodyBuilder): void {
    const held = this.body.nodes.filter((node) => this.isHeld(node));
    const body = bodyOf((inside) => {
      for (const node of held)
        new Writer(inside, node).write(inputKey(node.op.name), inside.copy(node, this.body, [])[0]);
    });
    if (held.length) into.add({ kind: "call", body }, [], RUN);
  }

  private sums(node: Node): boolean {
    return isOp(node, "accumulate") && this.options.gradientAccumulation > 1;
  }

  private emit(into: BodyBuilder, { nodes, again, imports, exports }: Part): void {
    const { body, roles } = this;
    const renamed: ValueId[] = [];
    const imported = (id: ValueId): ValueId => {
      const { key, depth } = imports.get(id) as Channel;
      const [writer, type] = [new Writer(into, roles.producers[id]), body.types[id]];
      if (type.shape.includes(0)) return writer.full(type, 0);
      return depth > 1 ? writer.add({ kind: "machine", action: "pop", key, type }) : writer.read(key, type);
    };
    const accumulators = new Map<string, { writer: Writer; sum: ValueId }>();
    const accumulate = (writer: Writer, key: string, x: ValueId, roundingKey?: ValueId): void => {
      const old = accumulators.get(key)?.sum ?? writer.read(key, into.types[x]);
      const term = into.producer(x);
      const sum = scattersIntoZeros(into, term)
        ? writer.add(term.op, old, ...term.inputs.slice(1))
        : roundingKey === undefined
          ? writer.map("add", old, x)
          : this.options.randomBits === "chip"
            ? roundedOnChip(writer, writer.map("add", old, x), roundingKey)
            : stochasticSum(writer, old, x, roundingKey, x);
      accumulators.set(key, { writer, sum });
    };
    for (const node of nodes) {
      for (const id of node.inputs) renamed[id] ??= imported(id);
      const inputs = node.inputs.map((id) => renamed[id]);
      if (isOp(node, "output")) {
        this.output(into, node, inputs[0]);
        continue;
      }
      const writer = new Writer(into, node);
      const outputs =
        isOp(node, "accumulate") || isTotal(node)
          ? inputs
          : this.isHeld(node)
            ? [writer.read(inputKey(node.op.name), body.types[node.outputs[0]])]
            : into.copy(
                again.has(node) ? { ...node, origin: asRecomputed(node.origin) } : node,
                body,
                inputs,
              );
      for (const [i, id] of node.outputs.entries()) {
        const x = outputs[i];
        renamed[id] = x;
        for (const { key, depth } of body.types[id].shape.includes(0) ? [] : (exports.get(id) ?? []))
          if (depth > 1) writer.add({ kind: "machine", action: "push", key, depth }, x);
          else if (this.sums(node)) accumulate(writer, key, x, inputs[1]);
          else writer.write(key, x);
      }
    }
    for (const [key, { writer, sum }] of accumulators) writer.write(key, sum);
  }

  private typeIn({ inputs }: Node): TensorType {
    return this.body.types[inputs[0]];
  }

  /** "all" wherever each micro batch's value is simply sent. */
  private modeOf({ op }: Node<OpOf<"output">>): OutputMode {
    const mode = op.mode ?? this.options.outputMode;
    return transfersOf(mode, this.options) === transfersOf("all", this.options) ? "all" : mode;
  }

  private clear(into: BodyBuilder, node: Node, name: string): void {
    new Writer(into, node).add({ kind: "machine", action: "clear", key: outputKey(name) });
  }

  private output(into: BodyBuilder, node: Node<OpOf<"output">>, x: ValueId): void {
    const [mode, type, key] = [this.modeOf(node), this.typeIn(node), outputKey(node.op.name)];
    const writer = new Writer(into, node);
    if (mode === "all") into.copy(node, this.body, [x]);
    else if (mode === "final") writer.write(key, x);
    else if (mode === "sum") writer.write(key, writer.map("add", writer.read(key, type), x));
    else {
      const { gradientAccumulation } = this.options;
      const done = writer.read(key, { dtype: "i32", shape: [] });
      writer.write(
        key,
        writer.map("rem", writer.map("add", done, { number: 1 }), {
          number: mode.every * gradientAccumulation,
        }),
      );
      const skips = writer.map("lt", done, { number: (mode.every - 1) * gradientAccumulation });
      const ifTrue = bodyOf((inside) => inside.param(type));
      const ifFalse = bodyOf((inside) => inside.copy(node, this.body, [inside.param(type)]));
      writer.add({ kind: "cond", ifTrue, ifFalse }, skips, x);
    }
  }
}

function inputKey(name: string): string {
  return `shared input (%${name})`;
}

function outputKey(name: string): string {
  return `output (%${name})`;
}

/** An `accumulate` in `body` sums over the micro batches of its own replica. */
export function batched(body: Body, training: boolean, options: ResolvedOptions): Body {
  return new Batching(body, training, options).run();
}
