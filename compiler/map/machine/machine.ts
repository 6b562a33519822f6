// Maps what the compiler adds to a graph to run it in parts: transfers, registers and queues.

import { bytesOf } from "../../../ir/base/dtype.js";
import type { TensorType } from "../../../ir/base/shape.js";
import type { OpOf } from "../../../ir/graph/graph.js";
import type { VariableId } from "../../../ir/program/program.js";
import { type Layout, stacked } from "../../layout/layout.js";
import { cornerOf, reshapeView, sourceExtents, type View, viewOf } from "../../layout/view.js";
import type { Site } from "../../mapped/builder.js";
import { firstOfEachSlot, slotsOf } from "../../partition/slots.js";
import { transfer } from "../links.js";
import type { Mapper } from "../mapper.js";
import { placeMutable } from "../mutable.js";
import { copyIntoView, openPort, stream } from "../ports.js";
import { addRelayout, copyTo, type Held, holdWhole } from "../relayout.js";
import { spreadLayout } from "../spread.js";
import { type Placed, placedValue, type RecipeOf, type Value, wholeVariable } from "../value.js";
import { Collectives } from "./collectives.js";
import { Cursor, rowPitchOf } from "./cursor.js";

/** A ring buffer of `depth` values: a stack on the tiles, or rows of streaming memory. */
class Queue {
  private readonly head: Cursor;
  private readonly tail: Cursor;
  private readonly room: { readonly stack: VariableId } | { readonly buffer: number };
  /** The variables that clearing it sets to zero. */
  readonly cleared: VariableId[];

  constructor(
    private readonly mapper: Mapper,
    name: string,
    private readonly like: VariableId,
    private readonly layout: Layout,
    depth: number,
  ) {
    const { dtype, parts, blockSize, group } = mapper.variables[like];
    [this.head, this.tail] = [new Cursor(mapper, like, depth), new Cursor(mapper, like, depth)];
    this.cleared = [this.head.variable, this.tail.variable];
    if (mapper.options.offChip.activations) {
      const buffer = { name, ipu: mapper.groups[group].ipu, dtype, rowSize: parts * blockSize, rows: depth };
      this.room = { buffer: mapper.remoteBuffers.push(buffer) - 1 };
      return;
    }
    const stack = mapper.twin(like, dtype, depth * rowPitchOf(mapper, like));
    mapper.amend(stack, { name });
    this.room = { stack };
    this.cleared.push(stack);
  }

  push(variable: VariableId): void {
    this.copy("store", this.tail, variable);
  }

  pop(): Value {
    const variable = this.mapper.twin(this.like);
    this.copy("load", this.head, variable);
    return placedValue(wholeVariable(this.mapper, variable, this.layout));
  }

  private copy(direction: "load" | "store", cursor: Cursor, variable: VariableId): void {
    const { mapper, room } = this;
    if ("buffer" in room)
      mapper.append({ kind: "remote", direction, buffer: room.buffer, variable, row: cursor.variable });
    else if (direction === "load") cursor.take(room.stack, variable);
    else cursor.put(room.stack, variable);
    cursor.advance();
  }
}

/** A stash is spread out first if that saves this much on a tile, and a quarter of what it takes. */
const LEAST_SAVED_BYTES = 2048;

function evenLayout(mapper: Mapper, view: View): Layout {
  return spreadLayout(mapper, view, { order: view.order, near: sourceExtents(view) });
}

/** A queue multiplies whatever padding or crowding its values have. */
function holdForQueue(mapper: Mapper, value: Value, depth: number): Held {
  const held = holdWhole(mapper, value);
  const taken = depth * held.layout.blockSize * bytesOf(value.dtype);
  if (mapper.options.offChip.activations || taken < LEAST_SAVED_BYTES) return held;
  const { view } = wholeVariable(mapper, held.variable, held.layout);
  const layout = evenLayout(mapper, view);
  const saved = taken - depth * layout.blockSize * bytesOf(value.dtype);
  return saved < Math.max(LEAST_SAVED_BYTES, taken / 4)
    ? held
    : { variable: copyTo(mapper, view, layout), layout };
}

export class Machine {
  readonly collectives: Collectives;
  private readonly queues = new Map<string, Queue>();
  /** Where each register or queue is cleared. That comes before its first use, which gives it a layout. */
  private readonly clearings = new Map<string, Site>();

  constructor(private readonly mapper: Mapper) {
    this.collectives = new Collectives(mapper);
  }

  /** A state that the host never sees. */
  placeRegister(key: string, type: TensorType, hint?: Layout): Placed {
    return placeMutable(this.mapper, type, hint, key, (variable) => this.clear(key, [variable]));
  }

  /** A shard that is no slice of the host's array. Each replica takes the whole from the host, and gives it back. */
  placeGatheredShard({ state, groups }: RecipeOf<"gatheredShard">, type: TensorType, hint?: Layout): Placed {
    const { mapper } = this;
    const { size } = groups;
    const channel = {
      name: state.key,
      role: "state",
      type: state.type,
      transfers: 1,
      ...slotsOf(mapper.options.replicationFactor),
    } as const;
    return placeMutable(mapper, type, hint, state.key, (variable, layout) => {
      const stack = mapper.twin(variable, type.dtype, size * layout.blockSize);
      const padded = reshapeView(
        viewOf(stack, type.dtype, stacked(layout, size)),
        type.shape.with(0, size * type.shape[0]),
      );
      const copy = copyIntoView(cornerOf(padded as View, state.type.shape));
      const slotOf = firstOfEachSlot(channel.slotOf);
      // The fences keep one whole state on the tiles at a time.
      mapper.fence();
      mapper.at({ sequence: mapper.entries.load }, () => {
        stream(mapper, openPort(mapper, channel, "in", copy, stack));
        mapper.copyBlocks(this.collectives.run("ownRow", groups, stack), variable);
      });
      mapper.at({ sequence: mapper.entries.read }, () =>
        stream(
          mapper,
          openPort(
            mapper,
            { ...channel, slotOf },
            "out",
            copy,
            this.collectives.run("allGather", groups, variable),
          ),
        ),
      );
      mapper.fence();
    });
  }

  map(op: OpOf<"machine">, args: readonly Value[], types: readonly TensorType[]): Value[] {
    const { mapper } = this;
    switch (op.action) {
      case "transfer":
        return [transfer(mapper, args[0])];
      case "spread": {
        const { view } = mapper.place(args[0]);
        return [placedValue(addRelayout(mapper, view, evenLayout(mapper, view)), { pinned: true })];
      }
      case "ownRow":
        return this.collectives.map("ownRow", op.groups, args, types);
      case "total":
        throw new Error("batching should have replaced every total");
      case "clear":
        this.clearings.set(op.key, mapper.site);
        return [];
      case "push": {
        const { variable, layout } = holdForQueue(mapper, args[0], op.depth);
        const queue = new Queue(mapper, op.key, variable, layout, op.depth);
        this.queues.set(op.key, queue);
        this.clear(op.key, queue.cleared);
        queue.push(variable);
        return [];
      }
      case "pop":
        return [(this.queues.get(op.key) as Queue).pop()];
    }
  }

  /** The loop or call in which the first use stands has not been appended yet, so these ops land before it. */
  private clear(key: string, variables: readonly VariableId[]): void {
    const site = this.clearings.get(key);
    if (site) for (const variable of variables) this.mapper.at(site, () => this.mapper.fill(variable, 0));
  }
}
