// Chooses each node's strategy, in the order of the graph.
//
// A weight is sharded at its first product, which follows a sharded activation if it can, and otherwise takes
// the weight's output features. That alternation is Megatron's (Shoeybi et al., 2019): a pair of products
// needs one all-reduce. Every other node takes the strategy that sends least.

import { range, sizeBytes, sum } from "../../../ir/base/shape.js";
import { consumersOf } from "../../../ir/graph/dataflow.js";
import { type Body, bodiesOf, isOp, type Node, type ValueId } from "../../../ir/graph/graph.js";
import { isProduct, macsOf } from "../../../ir/graph/products.js";
import { isView } from "../../../ir/graph/rewrite.js";
import type { Target } from "../../../ir/program/target.js";
import { linkCycles } from "../../cost/link-cost.js";
import { peakMacs } from "../../cost/vertex-cost.js";
import { type Form, keyOf, type Sharding, type Strategy, strategyFor } from "./sharding.js";

/** A weight may hold this many projections side by side, as an LSTM's holds four gates. */
const MOST_FUSED = 4;
/** The last resort, which suits a weight that is used in uneven slices. It is a panel of the matrix unit. */
const FINE_GRAIN = 16;
/** How many values ahead the cost of a sharding is followed. */
const LOOK_AHEAD = 200;
/** A table is sharded, at the price of a collective for each lookup, when its rows are this share of any weight's longest axis. */
const LEAST_TABLE_SHARE = 1 / 4;

export interface Setting {
  readonly count: number;
  readonly target: Target;
  readonly tiles: number;
  /** Of any of the model's weights. */
  readonly longestAxis: number;
}

/** What has been decided so far. */
export interface Decisions {
  shardingOf(id: ValueId): Form;
  /** Whether the value can be had in this form without a collective. */
  isAtHand(id: ValueId, form: Form): boolean;
  /** Whether it is made of states and constants alone. */
  isWeight(id: ValueId): boolean;
  /** Whether asking for it in this sharding would shard a weight that is still undecided. */
  wouldShardWeight(id: ValueId, sharding: Sharding): boolean;
  shardingOfState(key: string): Form;
}

export interface Choice extends Strategy {
  /** The result is cheaper gathered at once than left sharded. */
  readonly gathers?: boolean;
}

function cheapest<T>(items: readonly T[], price: (item: T) => number): T | undefined {
  const prices = items.map(price);
  return items[prices.indexOf(Math.min(...prices))];
}

export class Chooser {
  readonly users: Node[][];

  constructor(
    private readonly body: Body,
    private readonly setting: Setting,
    private readonly decided: Decisions,
  ) {
    this.users = consumersOf(body);
  }

  choose(node: Node): Choice {
    const whole: Strategy = { inputs: node.inputs.map(() => undefined), output: undefined };
    const following = node.inputs.flatMap(
      (id, slot) => this.strategy(node, slot, this.decided.shardingOf(id)) ?? [],
    );
    const forWeight = isProduct(node)
      ? this.forWeight(node, following)
      : (this.forTable(node) ?? this.forCache(node, following));
    if (forWeight) return forWeight;
    const wanted = node.outputs.length === 1 ? this.wantedByState(node.outputs[0]) : undefined;
    const candidates = [...following, ...[this.strategy(node, "output", wanted) ?? []].flat()];
    const price = (strategy: Strategy): number =>
      this.operandCycles(node, strategy) +
      (strategy.combine ? this.allReduceCycles(node.outputs[0]) : 0) +
      (wanted && strategy.output && keyOf(wanted) !== keyOf(strategy.output)
        ? this.gatherCycles(node.outputs[0])
        : 0);
    if (!isProduct(node)) return cheapest([...candidates, whole], price) ?? whole;
    return cheapest(candidates, price) ?? this.forLargeProduct(node) ?? whole;
  }

  strategy(node: Node, slot: number | "output", form: Form): Strategy | undefined {
    return form && strategyFor(node, this.body.types, this.setting.count, slot, form);
  }

  private forWeight(node: Node, following: readonly Strategy[]): Choice | undefined {
    const shardsWeight = (strategy: Strategy): boolean => this.shardsWeight(node, strategy);
    const follower = following.find(
      (strategy) => shardsWeight(strategy) && this.isWorthFollowing(node, strategy),
    );
    if (follower) return follower;
    const fresh = [1, 0].flatMap((slot) => this.strategiesOver(node, slot)).filter(shardsWeight);
    return this.withCheapestResult(node, fresh) ?? [...following.filter(shardsWeight), ...fresh].at(0);
  }

  /** By rows if they divide, and otherwise by columns, in the grain that suits a head that is tied to it. */
  private forTable(node: Node): Choice | undefined {
    const [table] = node.inputs;
    if (!isOp(node, "gather")) return undefined;
    if (this.body.types[table].shape[node.op.batchRank] < LEAST_TABLE_SHARE * this.setting.longestAxis)
      return undefined;
    const fresh = this.strategiesOver(node, 0).filter((strategy) => this.shardsWeight(node, strategy));
    const byRows = fresh.filter(({ combine }) => combine);
    const ahead = ({ inputs }: Strategy): number => this.cyclesAhead(table, inputs[0] as Sharding, node);
    const best = cheapest(byRows.length ? byRows : fresh, ahead);
    return best && { ...best, gathers: true };
  }

  /** A cache is sharded even when what is written to it is whole, so that the products that read it are. */
  private forCache(node: Node, following: readonly Strategy[]): Choice | undefined {
    if (!isOp(node, "scatter") || following.length) return undefined;
    const fresh = this.strategiesOver(node, 0).filter((strategy) => this.shardsWeight(node, strategy));
    const choice = this.withCheapestResult(node, fresh);
    return choice?.gathers ? undefined : choice;
  }

  private shardsWeight(node: Node, { inputs }: Strategy): boolean {
    return inputs.some((form, slot) => form && this.decided.wouldShardWeight(node.inputs[slot], form));
  }

  /** A product of whole activations is cut when the work that this saves outweighs the collectives. */
  private forLargeProduct(node: Node): Choice | undefined {
    const { count, target, tiles } = this.setting;
    const saved = (macsOf(node, this.body) * (1 - 1 / count)) / (peakMacs(target, "f16", "f16") * tiles);
    if (saved < this.gatherCycles(node.outputs[0])) return undefined;
    return this.withCheapestResult(node, this.strategiesOver(node, "output"));
  }

  /** Of those that leave the result sharded, the one whose sharding costs least further on. */
  private withCheapestResult(node: Node, strategies: readonly Strategy[]): Choice | undefined {
    const [result] = node.outputs;
    const ahead = ({ output }: Strategy): number => this.cyclesAhead(result, output as Sharding, node);
    const best = cheapest(
      strategies.filter(({ output }) => output),
      ahead,
    );
    return best && { ...best, gathers: ahead(best) > this.gatherCycles(result) };
  }

  /** For each axis of an operand or of the result, and each plausible grain. */
  private strategiesOver(node: Node, slot: number | "output"): Strategy[] {
    const { shape } = this.body.types[slot === "output" ? node.outputs[0] : node.inputs[slot]];
    const { count } = this.setting;
    const grains = [
      ...range(MOST_FUSED, 1).map((fused) => (size: number) => size / (fused * count)),
      () => FINE_GRAIN,
    ];
    return grains.flatMap((grainOf) =>
      shape.flatMap((size, axis) => {
        const grain = grainOf(size);
        return (Number.isInteger(grain) && this.strategy(node, slot, { axis, grain })) || [];
      }),
    );
  }

  /** Summing a wide result costs more than gathering the narrow operand, and then perhaps the result. */
  private isWorthFollowing({ inputs, outputs }: Node, { combine }: Strategy): boolean {
    const activation = inputs.find((id) => !this.decided.isWeight(id)) ?? inputs[0];
    return !combine || this.allReduceCycles(outputs[0]) <= 2 * this.gatherCycles(activation);
  }

  /** The collectives that a value would cause if it stayed sharded, up to the products that take it in. */
  private cyclesAhead(start: ValueId, sharding: Sharding, { origin }: Node): number {
    const reached = new Map([[start, sharding]]);
    let cycles = 0;
    for (const [id, form] of reached) {
      let gathered = false;
      for (const user of this.users[id]) {
        if (user.origin.pass !== origin.pass || isOp(user, "assign") || bodiesOf(user.op).length) continue;
        const strategy = this.strategy(user, user.inputs.indexOf(id), form);
        const weight = isProduct(user) ? user.inputs.findIndex((each) => this.decided.isWeight(each)) : -1;
        if (!strategy || (weight >= 0 && !(strategy.inputs[weight] && this.isWorthFollowing(user, strategy))))
          gathered = true;
        else if (strategy.output && reached.size < LOOK_AHEAD)
          for (const output of user.outputs) reached.set(output, reached.get(output) ?? strategy.output);
        // A pair of products has one all-reduce anyway, so only what a wider result adds to it counts.
        else if (strategy.combine)
          cycles += Math.max(
            0,
            this.allReduceCycles(user.outputs[0]) - (weight < 0 ? 0 : this.allReduceCycles(id)),
          );
      }
      if (gathered) cycles += this.gatherCycles(id);
    }
    return cycles;
  }

  /** The sharding in which a value would reach a sharded state by elementwise work, as a gradient does its weight. */
  private wantedByState(id: ValueId, seen = new Set<ValueId>()): Form {
    if (seen.has(id)) return undefined;
    seen.add(id);
    for (const user of this.users[id]) {
      const { op, inputs, outputs } = user;
      const passes = isView(op) || op.kind === "map" || op.kind === "accumulate" || op.kind === "mark";
      const wanted =
        op.kind === "assign"
          ? this.decided.shardingOfState(op.key)
          : passes &&
            this.strategy(user, "output", this.wantedByState(outputs[0], seen))?.inputs[inputs.indexOf(id)];
      if (wanted) return wanted;
    }
    return undefined;
  }

  private operandCycles({ inputs }: Node, strategy: Strategy): number {
    const missing = inputs.filter((id, slot) => !this.decided.isAtHand(id, strategy.inputs[slot]));
    return sum(missing.map((id) => this.gatherCycles(id)));
  }

  /** Gathering a weight would undo what sharding it saves, so any other way comes first. */
  private gatherCycles(id: ValueId): number {
    return (
      (this.decided.isWeight(id) ? 1e6 : 1) * linkCycles(this.setting.target, sizeBytes(this.body.types[id]))
    );
  }

  private allReduceCycles(id: ValueId): number {
    return linkCycles(this.setting.target, 2 * sizeBytes(this.body.types[id]));
  }
}
