import { availableParallelism } from "node:os";
import { type Command, InvalidArgumentError, Option } from "commander";
import { badInput, TilewrightError } from "../../../ir/base/errors.js";
import { showBytes, showCount, showTable } from "../../../ir/base/table.js";
import { writeOptions } from "../../../runtime/options-file.js";
import { showGrowth } from "../../profiler/diff.js";
import type { Point } from "../../profiler/tune/search.js";
import { modelCommand, storedDims, wholeNumber } from "../flags.js";
import { loadUncompiled } from "../model.js";
import { interruptible, printJson, printMessage, printResult } from "../terminal.js";
import { type Budget, type Result, search } from "../tune/budgeted-search.js";
import { collectAxis, runSweep, type SweepFlags } from "../tune/sweep.js";

interface TuneFlags extends Omit<SweepFlags, "sweep">, Partial<Pick<SweepFlags, "sweep">>, Budget {}

const LONGEST_SECONDS = 2e6;

function duration(text: string): number {
  const [, amount, unit] = /^(\d*\.?\d+)([smh]?)$/.exec(text) ?? [];
  const seconds = Number(amount) * (unit === "h" ? 3600 : unit === "m" ? 60 : 1);
  if (seconds > 0 && seconds <= LONGEST_SECONDS) return seconds;
  throw new InvalidArgumentError("It must be a time, as in 30, 90s or 5m.");
}

function figuresOf({ outcome: { cycles, seconds, fits, maxTileBytes } }: Point): object {
  return { cycles, seconds, memory: { fits, maxTileBytes } };
}

function showResult({ start, best, trials, seconds }: Result): string {
  const [before, after] = [start.outcome, best.outcome];
  const row = (label: string, of: (outcome: Point["outcome"]) => number, show = showCount): string[] => [
    label,
    show(of(before)),
    show(of(after)),
    showGrowth({ before: of(before), after: of(after) }),
  ];
  const table = showTable("lrrr", [
    ["", "before", "after", ""],
    row("cycles", ({ cycles }) => cycles.total),
    row("without the host", ({ cycles }) => cycles.total - cycles.hostIo),
    row("fullest tile", ({ maxTileBytes }) => maxTileBytes, showBytes),
    ["fits", ...[before, after].map(({ fits }) => (fits ? "yes" : "no")), ""],
  ]);
  const found =
    best === start
      ? "nothing better found"
      : `options for ${Object.keys(best.options.ops ?? {}).length} of ${before.sites.length} ops`;
  return `${table}\n\n${showCount(trials)} trials in ${seconds.toFixed(1)} s: ${found}`;
}

async function run(model: string, flags: TuneFlags): Promise<void> {
  const { sweep, out } = flags;
  if (flags.dump) throw badInput("tune compiles many times, so it has no dump; give --dump to estimate");
  if (sweep) return runSweep(model, { ...flags, sweep });
  if (!out) throw badInput("tune needs a file for its result: add -o options.json");
  const { graph, options } = await loadUncompiled(model, flags);
  await interruptible(async ({ signal }) => {
    const result = await search(graph, options, flags, signal);
    const { start, best, trials, seconds } = result;
    if (flags.json)
      printJson({
        version: 1,
        before: figuresOf(start),
        after: figuresOf(best),
        trials,
        seconds,
        options: best.options,
      });
    else printResult(showResult(result));
    if (!best.outcome.fits)
      throw new TilewrightError(
        "out-of-memory",
        "no options that were tried make it fit; tilewright profile shows what fills the tiles",
      );
    await writeOptions(out, { options: best.options, dims: await storedDims(model, flags) });
    printMessage(`wrote ${out}; give it to --options`);
  });
}

export function tuneCommand(): Command {
  const about = {
    name: "tune",
    description: "search for better mappings, or sweep sizes and options",
    example:
      "resnet50.onnx --half -o tuned.json\n  tilewright tune model.ts --sweep batch=1..64 --sweep target=gc200,bow -o sweep.html",
  };
  return modelCommand(about, run)
    .option("-o, --out <file>", "the options file to write; for a sweep, a page")
    .addOption(
      new Option("--time <seconds>", "how long to search").argParser(duration).default(30).conflicts("sweep"),
    )
    .addOption(
      new Option("--trials <n>", "search for this many compiles instead; with --threads 1 the result repeats")
        .argParser(wholeNumber(1))
        .conflicts(["time", "sweep"]),
    )
    .addOption(
      new Option("--threads <n>", "compiles at a time")
        .argParser(wholeNumber(1))
        .default(availableParallelism(), "one for each core"),
    )
    .option(
      "--sweep <name=values>",
      "estimate at each value of a size or a compile option, without tuning (repeatable)",
      collectAxis,
    );
}
