// What every rule works with: the graph under construction, the limits, and the choices in force.
import type { Graph } from "../../ir/graph/graph.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import type { TileGroup, VariableId } from "../../ir/program/program.js";
import { type Target, targetNamed } from "../../ir/program/target.js";
import type { Block } from "../../ir/vertex/kinds/bound.js";
import { isCodeCostly } from "../cost/exchange-cost.js";
import type { Layout } from "../layout/layout.js";
import { MappedBuilder } from "../mapped/builder.js";
import type { MappedOp } from "../mapped/graph.js";
import type { Limits } from "../mapped/limits.js";
import type { Memo } from "../mapped/memo.js";
import { Choices } from "./choices.js";
import type { Placed, Value } from "./value.js";

/** About the share of the tiles that cuts in powers of two leave idle. */
const SPARE_SHARE = 1 / 8;

export interface MappingTask {
  readonly graph: Graph;
  readonly options: ResolvedOptions;
  readonly groups: readonly TileGroup[];
  readonly limits: Limits;
  /** It outlives one mapping, so that mapping again under other limits or options repeats no search. */
  readonly memo: Memo;
  /** What the search has settled. It outlives one mapping too, but only within a compile, so that no result depends on an earlier one. */
  readonly answers: Memo;
}

export class Mapper extends MappedBuilder {
  readonly graph: Graph;
  readonly options: ResolvedOptions;
  readonly target: Target;
  readonly limits: Limits;
  choices = new Choices();
  /** The bytes of a tile that the current op may use for its temporaries. */
  freeBytes = Infinity;
  /** How many times the busiest code runs for one run of the current op. Code that seldom runs should be small rather than fast. */
  rarity = 1;
  /** Variables that are written once, at load, and that any op may then read. By what they hold. */
  readonly madeAtLoad = new Map<string, VariableId>();
  /** The copies on every tile of a number that many ops read: by the sequence that made them, and then by group. */
  readonly scalarCopies = new Map<Value, Map<MappedOp[], Block[]>>();
  /** For each group, the tile at which the next small variable starts. */
  private readonly nextTiles: number[];
  private readonly firstTiles = new Map<string, number>();

  constructor(
    { graph, options, groups, limits, memo }: MappingTask,
    private readonly followRecipe: (value: Value, hint?: Layout) => Placed,
  ) {
    super(groups, memo);
    this.graph = graph;
    this.options = options;
    this.target = targetNamed(options.target);
    this.limits = limits;
    this.nextTiles = groups.map(() => 0);
  }

  /** Gives a value its place, unless it has one. The hint has no copies and no halos, and may not be met. */
  place(value: Value, hint?: Layout): Placed {
    if (value.placed) return value.placed;
    const placed = this.at(value.site ?? {}, () => this.followRecipe(value, hint));
    this.journal.set(value, "placed", placed);
    return placed;
  }

  markShared(value: Value): void {
    if (!value.shared) this.journal.set(value, "shared", true);
  }

  /**
   * Tiles for `count` blocks. What is persistent or small takes its turn round the chip, to even out
   * memory. Large temporaries start together, so that equal cuts of them meet without an exchange.
   */
  tiles(count: number, persistent = false): Int32Array {
    const { group, firstTile, tileCount } = this.site;
    if (count >= tileCount || (!persistent && count > tileCount / 2))
      return this.column(count, firstTile, 0, tileCount);
    const takeTurn = (): number => {
      const start = this.nextTiles[group];
      // An even start keeps neighbours in the pairs that can share a stream.
      this.journal.set(this.nextTiles, group, start + count + (count % 2));
      return start;
    };
    // Large ops seldom reach the last tiles. Where code is costly, small ones go there and leave the others free of theirs.
    if (!persistent && isCodeCostly(this.limits)) {
      const pairsSpare = Math.max(1, Math.floor((SPARE_SHARE * tileCount - count) / 2));
      return this.column(
        count,
        firstTile,
        tileCount - count - (count % 2) - 2 * (count % pairsSpare),
        tileCount,
      );
    }
    // Temporaries of one size always get the same turn, so that repeated layers are alike.
    const start = persistent
      ? takeTurn()
      : this.journal.ensure(this.firstTiles, `${group} ${count}`, takeTurn);
    return this.column(count, firstTile, start % tileCount, tileCount);
  }
}
