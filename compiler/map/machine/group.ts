// The groups of replicas that a collective runs in, as one member sees them.
import { array } from "../../../ir/base/array.js";
import { range } from "../../../ir/base/shape.js";
import type { ReplicaGroups } from "../../../ir/graph/graph.js";
import type { VariableId } from "../../../ir/program/program.js";
import type { Block } from "../../../ir/vertex/kinds/bound.js";
import { takeRowVertex } from "../../../ir/vertex/kinds/rows.js";
import { sendersOf } from "../../cost/collective-cost.js";
import type { Mapper } from "../mapper.js";
import { constant, ownSlots } from "../ports.js";

/** A way to run the collectives on whole variables. A stack's blocks hold a row for each member. */
export interface Algorithm {
  /** The sum of every member's stack. */
  allReduce(stack: VariableId): VariableId;
  /** The sum of every member's row r comes to rest on member r. */
  reduceScatter(stack: VariableId): VariableId;
  /** Each member's row, in a stack. */
  allGather(row: VariableId): VariableId;
}

export class Group {
  readonly size: number;
  private ranks: VariableId | undefined;

  constructor(
    readonly mapper: Mapper,
    private readonly groups: ReplicaGroups,
  ) {
    this.size = groups.size;
  }

  /** The replica's rank, on the tile of each block of a variable. */
  rankBeside(variable: VariableId): Block {
    const { mapper } = this;

    this.ranks ??= this.loadRanks();
    return mapper.blocksOn(this.ranks, mapper.variables[variable].tiles);
  }

  /** Sends a variable, and gives what the member of rank `senderOf(rank)` sent. The last `opposed` blocks go the other way. */
  pass(sent: VariableId, senderOf: (rank: number) => number, opposed = 0): VariableId {
    const { mapper } = this;
    const { op, group } = mapper.site;
    const received = mapper.twin(sent);
    const senders = sendersOf(mapper.options.replicationFactor, this.groups, senderOf);
    mapper.append({
      kind: "link",
      op,
      group,
      from: sent,
      to: received,
      senderOf: senders,
      ...(opposed && { opposed }),
    });
    return received;
  }

  /** A new variable on the same tiles, with blocks `factor` times as long. */
  resized(like: VariableId, factor: number): VariableId {
    const { dtype, blockSize } = this.mapper.variables[like];
    return this.mapper.twin(like, dtype, Math.round(blockSize * factor));
  }

  /** The member's own row. Nothing is sent. */
  ownRow(stack: VariableId): VariableId {
    const { mapper } = this;
    const row = this.resized(stack, 1 / this.size);
    const { tiles, blockSize: length } = mapper.variables[row];
    const rows = { stack: mapper.blocks(stack), cursor: this.rankBeside(stack), length, pitch: length };
    mapper.compute(tiles, takeRowVertex(rows, mapper.blocks(row)));
    return row;
  }

  private loadRanks(): VariableId {
    const { mapper, groups } = this;
    const replicas = range(mapper.options.replicationFactor);
    const { tileCount } = mapper.groups[mapper.site.group];
    const shape = [tileCount];
    const ranks = replicas.flatMap((replica) =>
      new Array<number>(tileCount).fill(Math.floor(replica / groups.stride) % groups.size),
    );

    const value = constant(
      mapper,
      array(ranks, [replicas.length, tileCount], "i32"),
      { dtype: "i32", shape },
      ownSlots(mapper),
    );
    return mapper.place(value, mapper.onePerTile()).view.pieces[0].variable;
  }
}
