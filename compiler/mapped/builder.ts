// Collects the variables and ops of a mapped graph. It chooses nothing.

import type { DType } from "../../ir/base/dtype.js";
import { product } from "../../ir/base/shape.js";
import type {
  EntryPoint,
  GroupId,
  OpId,
  RemoteBuffer,
  TileGroup,
  VariableId,
} from "../../ir/program/program.js";
import type { Access, Block, BoundVertex } from "../../ir/vertex/kinds/bound.js";
import type { Nest, Term } from "../../ir/vertex/kinds/nest.js";
import { geometryOf, type Layout, layoutOn, partsOf } from "../layout/layout.js";
import { rowMajor } from "../layout/order.js";
import type { MappedAction, MappedOp, MappedPort, MappedVariable } from "./graph.js";
import { Journal } from "./journal.js";
import { column, copyNest, nestKernel, vertexKernel } from "./kernels.js";
import type { Memo } from "./memo.js";
import { OpTable } from "./op-table.js";

/** The insertion point: where new ops go, what they are charged to, and which tiles they may use. */
export interface Site {
  readonly sequence: MappedOp[];
  readonly op: OpId;
  readonly group: GroupId;
  readonly firstTile: number;
  readonly tileCount: number;
}

type WithoutSite<A> = A extends MappedAction
  ? Omit<A, "op" | "group" | "epoch"> & Partial<Pick<A, "op" | "group">>
  : never;

export class MappedBuilder {
  readonly journal = new Journal();
  readonly opTable = new OpTable(this.journal);
  readonly variables: MappedVariable[] = [];
  readonly ports: MappedPort[] = [];
  readonly remoteBuffers: RemoteBuffer[] = [];
  readonly functions: MappedOp[][] = [];
  readonly entries: Record<EntryPoint, MappedOp[]> = { load: [], configure: [], run: [], read: [] };
  site: Site;
  /** The number of `while` and `if` ops so far. */
  branches = 0;
  /** What new ops are marked with. */
  current = { epoch: 0, sideBySide: false };

  constructor(
    readonly groups: readonly TileGroup[],
    readonly memo: Memo,
  ) {
    this.site = { sequence: this.entries.run, op: 0, ...this.wholeGroup(0) };
  }

  wholeGroup(group: GroupId): Omit<Site, "sequence" | "op"> {
    const { firstTile, tileCount } = this.groups[group];
    return { group, firstTile, tileCount };
  }

  /** Whether a variable lies on the tile group that ops now go to. */
  isHere(variable: VariableId | undefined): boolean {
    return variable !== undefined && this.variables[variable].group === this.site.group;
  }

  at<T>(change: Partial<Site>, build: () => T): T {
    const before = this.site;
    this.site = { ...before, ...change };
    try {
      return build();
    } finally {
      this.site = before;
    }
  }

  column(count: number, first = 0, start = 0, period = count): Int32Array {
    return column(this.memo, count, first, start, period);
  }

  variable(dtype: DType, layout: Layout, details: Partial<MappedVariable> = {}): VariableId {
    const { shape, extents, partStrides, halos, order, blockSize, tiles, partOf } = layout;
    const { op, group } = this.site;
    return this.journal.push(this.variables, {
      op,
      dtype,
      group,
      role: "temporary",
      blockSize,
      tiles,
      parts: partOf ? product(partsOf(layout)) : tiles.length,
      ...(partOf && { partOf }),
      interleaved: false,
      cut: { shape, extents, partStrides, ...(halos && { halos }) },
      order,
      ...details,
      name: details.name ?? this.opTable.list[op].name,
    });
  }

  /** A new variable at this site with a block wherever another has one, and no copies. */
  twin(
    of: VariableId,
    dtype: DType = this.variables[of].dtype,
    blockSize = this.variables[of].blockSize,
  ): VariableId {
    const { name, role, tiles, cut, order } = this.variables[of];
    const { op, group } = this.site;
    const twin = { name, op, dtype, group, role, blockSize, tiles, parts: tiles.length, cut, order };
    return this.journal.push(this.variables, { ...twin, interleaved: false });
  }

  amend(variable: VariableId, details: Partial<MappedVariable>): void {
    this.journal.set(this.variables, variable, { ...this.variables[variable], ...details });
  }

  /** Each block of a variable in turn. */
  blocks(variable: VariableId): Block {
    const { dtype, tiles } = this.variables[variable];
    return { variable, dtype, blocks: this.column(tiles.length) };
  }

  /** The layout of one element on each tile of the site's group, as a loop's counter has. */
  onePerTile(): Layout {
    const { firstTile, tileCount } = this.groups[this.site.group];
    return layoutOn(geometryOf([tileCount], [1], rowMajor(1)), [1], this.column(tileCount, firstTile));
  }

  /** The blocks on `tiles` of a variable in that layout. */
  blocksOn(variable: VariableId, tiles: Int32Array): Block {
    const { dtype, tiles: own } = this.variables[variable];
    return { variable, dtype, blocks: tiles.map((tile) => tile - own[0]) };
  }

  append(action: WithoutSite<MappedAction>): void {
    const { sequence, op, group } = this.site;
    this.journal.push(sequence, { op, group, ...this.current, ...action } as MappedAction);
  }

  appendControl(control: Exclude<MappedOp, MappedAction>): void {
    this.journal.push(this.site.sequence, control);
  }

  /** Keeps later ops out of the steps of earlier ones. Until the next fence, `sideBySide` lets different ops of the graph share steps. */
  fence(sideBySide = false): void {
    this.journal.set(this as MappedBuilder, "current", { epoch: this.current.epoch + 1, sideBySide });
  }

  compute(tiles: Int32Array, vertex: BoundVertex): void {
    this.append({ kind: "compute", ...vertexKernel(this.memo, tiles, vertex) });
  }

  computeNest<Leaf>(tiles: Int32Array, nest: Nest<Leaf>): void {
    this.append({ kind: "compute", ...nestKernel(this.memo, tiles, nest) });
  }

  fill(variable: VariableId, value: number): void {
    const { dtype, blockSize, tiles } = this.variables[variable];
    const term: Term<never> = { kind: "literal", dtype, value };
    this.computeNest(tiles, {
      loops: [{ count: blockSize, reduced: false }],
      sources: new Map(),
      outputs: [{ term, block: this.blocks(variable) }],
    });
  }

  /** On each tile, in the order of loops of `sizes`. */
  copyStrided(from: Access, to: VariableId, sizes: readonly number[]): void {
    this.computeNest(this.variables[to].tiles, copyNest(from, this.blocks(to), sizes));
  }

  /** Block for block, between variables on the same tiles. Gives `to`. */
  copyBlocks(from: VariableId, to: VariableId): VariableId {
    this.copyStrided({ ...this.blocks(from), offset: 0, strides: [1] }, to, [this.variables[to].blockSize]);
    return to;
  }
}
