// Collectives on a ring: in each of n − 1 turns, every member sends a row to the next. The ring goes up the
// even ranks and down the odd, so on the ladder of links every member sends to a neighbour.

import type { VariableId } from "../../../ir/program/program.js";
import { stepRoundRingVertex } from "../../../ir/vertex/kinds/collectives.js";
import { previousInRing } from "../../cost/collective-cost.js";
import type { MappedOp } from "../../mapped/graph.js";
import { Cursor } from "./cursor.js";
import type { Algorithm, Group } from "./group.js";

export class Ring implements Algorithm {
  /** With `bothWays`, half of the blocks go round the other way, on the links' other direction. */
  constructor(
    private readonly group: Group,
    private readonly bothWays = false,
  ) {}

  allReduce(stack: VariableId): VariableId {
    return this.allGather(this.reduceScatter(stack), stack);
  }

  reduceScatter(stack: VariableId): VariableId {
    const [sum, cursor] = [this.rowOf(stack), this.cursor(stack, -1)];
    cursor.take(stack, sum);
    this.turns(sum, cursor, (received) => cursor.take(stack, sum, received));
    return sum;
  }

  /** In a new stack, or over an old one. */
  allGather(row: VariableId, stack = this.blank(row, this.group.size)): VariableId {
    const { mapper } = this.group;
    const [passing, cursor] = [mapper.copyBlocks(row, mapper.twin(row)), this.cursor(row, 0)];
    cursor.put(stack, row);
    this.turns(passing, cursor, (received) => {
      cursor.put(stack, received);
      mapper.copyBlocks(received, passing);
    });
    return stack;
  }

  /** Whole stacks go round, and each member picks its row out of every one. */
  allToAll(stack: VariableId): VariableId {
    const { mapper } = this.group;
    const [passing, row, picked] = [
      mapper.copyBlocks(stack, mapper.twin(stack)),
      this.rowOf(stack),
      this.blank(stack, 1),
    ];
    const [own, source] = [this.cursor(stack, 0), this.cursor(stack, 0)];
    const pick = (from: VariableId): void => {
      own.take(from, row);
      source.put(picked, row);
    };
    pick(stack);
    this.turns(passing, source, (received) => {
      pick(received);
      mapper.copyBlocks(received, passing);
    });
    return picked;
  }

  /** Each turn brings what started one member further back, and `cursor` follows. */
  private turns(sent: VariableId, cursor: Cursor, use: (received: VariableId) => void): void {
    const { mapper, size } = this.group;
    if (size === 1) return;
    const body: MappedOp[] = [];
    mapper.at({ sequence: body }, () => {
      const received = this.group.pass(sent, (rank) => previousInRing(rank, size), this.opposedIn(sent));
      this.move(cursor, -1);
      use(received);
    });
    mapper.appendControl({ kind: "repeat", count: size - 1, body });
  }

  private opposedIn(variable: VariableId): number {
    return this.bothWays ? Math.floor(this.group.mapper.variables[variable].tiles.length / 2) : 0;
  }

  private cursor(beside: VariableId, fromRank: -1 | 0): Cursor {
    const cursor = new Cursor(this.group.mapper, beside, this.group.size);
    this.move(cursor, fromRank, true);
    return cursor;
  }

  private move({ variable }: Cursor, step: -1 | 0, fromRank = false): void {
    const { group } = this;
    const { tiles } = group.mapper.variables[variable];
    const forwards = tiles.length - this.opposedIn(variable);
    const steps = tiles.map((_, block) => (block < forwards ? step : -step));
    const from = fromRank ? group.rankBeside(variable) : undefined;
    group.mapper.compute(tiles, stepRoundRingVertex(group.mapper.blocks(variable), steps, group.size, from));
  }

  private rowOf(stack: VariableId): VariableId {
    return this.group.resized(stack, 1 / this.group.size);
  }

  /** A variable's life starts where one step writes all of it. */
  private blank(like: VariableId, times: number): VariableId {
    const variable = this.group.resized(like, times);
    this.group.mapper.fill(variable, 0);
    return variable;
  }
}
