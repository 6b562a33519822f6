// Chooses among the candidates that an op's rule offers. A candidate that is fastest by itself may leave
// its result in a layout that costs the next ops more than it saved. So each is tried together with the
// chain of ops that follows it, priced by the cost module, and taken back. The cheapest is then mapped for good.
//
// Answers are kept by the structure of the op and its chain, so a repeated region is searched once.
import { TilewrightError } from "../../ir/base/errors.js";
import type { OpId } from "../../ir/program/program.js";
import type { Decision } from "../mapped/graph.js";
import type { Memo } from "../mapped/memo.js";
import type { Chain } from "../passes/chains.js";
import { Choices, type Demands, type Question } from "./choices.js";
import type { Mapper } from "./mapper.js";

export interface TrialPrice {
  /** Cycles, with the charges for code and bytes. */
  readonly price: number;
  /** The part of that which another choice for the chain's first op could save at best. */
  readonly avoidable: number;
}

export interface SearchedOp {
  readonly op: OpId;
  readonly chain: Chain;
  readonly demands: Demands;
  /** Maps the op under `mapper.choices`. */
  map(): void;
  /** Maps the op and then its chain, and prices what that added. */
  mapWithChain(): TrialPrice;
}

/** A candidate is not tried unless it could save this share of its chain's price. */
const LEAST_GAIN = 0.03;
/** Ops that run more seldom than this, as an update does after many micro batches, have too few cycles to be worth a trial. */
const MOST_TRIED_RARITY = 8;
/** Trials for one op, besides that of its first candidates. */
const MOST_TRIALS = 3;

export class Search {
  readonly decisions: Decision[] = [];

  constructor(
    private readonly mapper: Mapper,
    private readonly answers: Memo,
  ) {}

  map(searched: SearchedOp): void {
    const { mapper } = this;
    if (!mapper.limits.trials || mapper.rarity > MOST_TRIED_RARITY) {
      this.under(new Choices(searched.demands), searched.map);
      return;
    }
    // Only ops with one plan can share code, so when memory is short the first chain answers for all.
    const { tight, cyclesPerCodeByte } = mapper.limits;
    const situation = [tight ? searched.chain.structure : searched.chain.key, cyclesPerCodeByte];
    const answers = this.answers.get("answers", situation, () => new Map<number, number>());
    const choices = new Choices(searched.demands, answers);
    mapper.journal.attempt(
      () => this.under(choices, searched.map),
      () => !choices.open.length,
    );
    if (!choices.open.length) return;
    this.answer(searched, answers);
    this.under(new Choices(searched.demands, answers), searched.map);
  }

  /** Coordinate descent: one question at a time, with the others as they stand. */
  private answer(searched: SearchedOp, answers: Map<number, number>): void {
    let best = this.trial(searched, answers);
    let trialsLeft = MOST_TRIALS;
    for (
      let question = best.open[0];
      question;
      question = best.open.find(({ key }) => !answers.has(key)) as Question
    ) {
      const { key, candidates } = question;
      const trials = [{ label: candidates[0].label, cycles: candidates[0].cycles, price: best.price }];
      const allowance = candidates[0].cycles + best.avoidable - LEAST_GAIN * best.price;
      let chosen = 0;
      for (const [index, { label, cycles }] of candidates.entries()) {
        if (index === 0 || cycles > allowance || trialsLeft-- <= 0) continue;
        const tried = this.trial(searched, answers.set(key, index));
        trials.push({ label, cycles, price: tried.price });
        if (tried.price < best.price) [best, chosen] = [tried, index];
      }
      answers.set(key, chosen);
      if (trials.length > 1)
        this.decisions.push({ op: searched.op, instances: searched.chain.instances, trials });
    }
  }

  private trial(
    searched: SearchedOp,
    answers: ReadonlyMap<number, number>,
  ): TrialPrice & { open: Question[] } {
    const choices = new Choices(searched.demands, answers);
    try {
      const price = this.mapper.journal.attempt(() => this.under(choices, searched.mapWithChain));
      return { ...price, open: choices.open };
    } catch (error) {
      // A request that a later op cannot meet is reported when that op is mapped for good.
      if (!(error instanceof TilewrightError)) throw error;
      return { price: Infinity, avoidable: Infinity, open: choices.open };
    }
  }

  private under<T>(choices: Choices, work: () => T): T {
    const { mapper } = this;
    mapper.choices = choices;
    try {
      return work();
    } finally {
      mapper.choices = new Choices();
    }
  }
}
