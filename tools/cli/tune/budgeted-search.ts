// Runs the search of `tune` on a pool of threads, for a time or a number of trials, and shows its progress.
import { showBytes, showCount } from "../../../ir/base/table.js";
import type { Graph } from "../../../ir/graph/graph.js";
import { type CompileOptions, resolveOptions } from "../../../ir/program/options.js";
import { showGrowth } from "../../profiler/diff.js";
import { type Point, tune } from "../../profiler/tune/search.js";
import { onProgress } from "../terminal.js";
import { Pool } from "./pool.js";

export interface Budget {
  readonly threads: number;
  /** In seconds. `trials` takes its place. */
  readonly time: number;
  readonly trials?: number;
}

export interface Result {
  readonly start: Point;
  readonly best: Point;
  readonly trials: number;
  readonly seconds: number;
}

/** Ctrl-C ends it early, with the best so far. */
export async function search(
  graph: Graph,
  options: CompileOptions,
  budget: Budget,
  interrupt?: AbortSignal,
): Promise<Result> {
  const { threads, time, trials: mostTrials } = budget;
  const began = performance.now();
  const elapsed = (): number => (performance.now() - began) / 1000;
  const stop = new AbortController();
  interrupt?.addEventListener("abort", () => stop.abort());
  const deadline = mostTrials ? undefined : setTimeout(() => stop.abort(), time * 1000);
  let [started, trials, phase] = [0, 0, "compiling"];
  const ticker = setInterval(
    () =>
      onProgress({
        phase,
        done: mostTrials ? trials : Math.min(time, Math.floor(elapsed())),
        total: mostTrials ?? time,
      }),
    100,
  );
  const pool = new Pool();
  try {
    const start = { options, outcome: await pool.evaluate(graph, options, interrupt) };
    // The first compile is also the slowest, since nothing is warm.
    let trialSeconds = elapsed() / 2;
    const { tiles, ioTiles } = resolveOptions(graph, options);
    const onBest = ({ outcome }: Point): void => {
      const growth = showGrowth({ before: start.outcome.cycles.total, after: outcome.cycles.total });
      phase = outcome.fits
        ? `tuning: ${showCount(outcome.cycles.total)} cycles ${growth}`
        : `tuning: needs ${showBytes(outcome.maxTileBytes)}`;
    };
    onBest(start);
    const best = await tune({
      start,
      tiles: tiles - ioTiles,
      lanes: threads,
      signal: stop.signal,
      onBest,
      trialsLeft: () => (mostTrials ? mostTrials - started : (threads * (time - elapsed())) / trialSeconds),
      evaluate: async (changed) => {
        const from = elapsed();
        started++;
        const outcome = await pool.evaluate(graph, changed, stop.signal);
        trialSeconds += (elapsed() - from - trialSeconds) / Math.min(4, ++trials);
        return outcome;
      },
    });
    return { start, best, trials, seconds: elapsed() };
  } finally {
    clearTimeout(deadline);
    clearInterval(ticker);
    await pool.close();
  }
}
