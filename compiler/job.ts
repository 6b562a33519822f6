// The state that the passes of one compile share.

import { pacer, type TaskOptions } from "../ir/base/progress.js";
import type { Graph } from "../ir/graph/graph.js";
import {
  type CompileOptions,
  type ResolvedOptions,
  resolveOptions,
  withRandomState,
} from "../ir/program/options.js";
import type { Budget } from "./fit/budget.js";
import { Memo } from "./mapped/memo.js";
import { type PassDump, PassRunner } from "./pass-runner.js";
import { withWeightStorage } from "./passes/weight-storage.js";

/** One compile. */
export interface Job {
  readonly graph: Graph;
  readonly options: ResolvedOptions;
  readonly passes: PassRunner;
  readonly memo: Memo;
  /** The messages of the program's traps, which passes add to. */
  readonly traps: string[];
  /** What the search over layouts has settled. */
  readonly answers: Memo;
  /** Set while checking a remedy, for which only the verdict matters. */
  readonly budget?: Budget;
}

export interface CompileContext extends TaskOptions {
  /** A caller that tries many options keeps one between its calls. */
  readonly memo?: Memo;
  readonly budget?: Budget;
  readonly dump?: (pass: PassDump) => Promise<void>;
}

export function jobFor(
  graph: Graph,
  given: CompileOptions,
  { memo = new Memo(), dump, budget, ...task }: CompileContext = {},
): Job {
  const options = resolveOptions(graph, given);
  return {
    graph: withRandomState(withWeightStorage(graph, given), given),
    options,
    passes: new PassRunner(pacer(task), dump),
    memo,
    budget,
    traps: [],
    answers: new Memo(),
  };
}
