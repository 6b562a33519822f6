import { basename } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { writeFileAtomically } from "../../../formats/files.js";
import { TilewrightError } from "../../../ir/base/errors.js";
import { showBytes, showCount, showSeconds, showTable } from "../../../ir/base/table.js";
import {
  type Change,
  type Diff,
  diffOf,
  growthOf,
  showDelta,
  showGrowth,
  showPlans,
} from "../../profiler/diff.js";
import { showRepeats } from "../../profiler/totals.js";
import { wholeNumber } from "../flags.js";
import { keepSafe } from "../paths.js";
import { readReport } from "../report-file.js";
import { printJson, printMessage, printResult } from "../terminal.js";

interface DiffFlags {
  readonly out?: string;
  readonly failAbove?: number;
  readonly hostIo?: boolean;
  readonly measured: boolean;
  readonly top: number;
  readonly json?: boolean;
}

function percentage(text: string): number {
  if (/^(\d+\.?\d*|\.\d+)%$|^0$/.test(text)) return Number.parseFloat(text);
  throw new InvalidArgumentError("It must be a percentage with its sign, as in 5% or 0.5%.");
}

function cells(change: Change, show: (amount: number) => string = showCount): string[] {
  return [show(change.before), show(change.after), showDelta(change, show), showGrowth(change)];
}

function showDiff(diff: Diff, top: number): string {
  const { parts, fits } = diff;
  const totals = showTable("lrrrr", [
    ["", "before", "after", "change", ""],
    ["cycles", ...cells(diff.cycles)],
    ["device time", ...cells(diff.seconds, showSeconds)],
    ["compute", ...cells(parts.compute)],
    ["exchange", ...cells(parts.exchange)],
    ["sync", ...cells(parts.sync)],
    [diff.countsHostIo ? "host" : "host (left out)", ...cells(parts.hostIo)],
    ["fullest tile", ...cells(diff.maxTileBytes, showBytes)],
    ["fits", ...[fits.before, fits.after].map((each) => (each ? "yes" : "no")), "", ""],
  ]);
  const options = diff.options.map(({ name, before, after }) => [`option ${name}`, `${before} → ${after}`]);
  const changed = diff.repeats.filter(({ status }) => status !== "same");
  const rows = changed
    .slice(0, top)
    .map((op) => [...cells(op), showRepeats(op), op.kind, op.name, showPlans(op)]);
  const rest = changed.length > top ? `\nand ${changed.length - top} more; --top N or --json shows them` : "";
  return [
    `comparing ${diff.basis}`,
    totals,
    showTable("ll", options),
    changed.length
      ? showTable("rrrrrlll", [["before", "after", "change", "", "", "kind", "name", "plan"], ...rows]) + rest
      : "no op changed",
  ]
    .filter(Boolean)
    .join("\n\n");
}

function guard({ cycles, fits }: Diff, percent: number): void {
  if (fits.before && !fits.after)
    throw new TilewrightError("fault", "the program fitted before, and no longer does");
  if (growthOf(cycles) > percent / 100)
    throw new TilewrightError(
      "fault",
      `cycles grew from ${showCount(cycles.before)} to ${showCount(cycles.after)} (${showGrowth(cycles)}), more than the ${percent}% that --fail-above allows`,
    );
}

async function run(before: string, after: string, flags: DiffFlags): Promise<void> {
  keepSafe([before, after], [flags.out]);
  const diff = diffOf(await readReport(before), await readReport(after), flags);
  if (flags.out) {
    const { pageOf } = await import("../../profiler/html.js");
    const names =
      basename(before) === basename(after) ? [before, after] : [basename(before), basename(after)];
    await writeFileAtomically(flags.out, await pageOf({ kind: "diff", title: names.join(" → "), ...diff }));
  }
  if (flags.json) printJson(diff);
  else printResult(showDiff(diff, flags.top));
  if (flags.out) printMessage(`wrote ${flags.out}`);
  if (flags.failAbove !== undefined) guard(diff, flags.failAbove);
}

export function diffCommand(): Command {
  return new Command("diff")
    .description("compare two reports, op by op")
    .argument("<before.json>", "what --json printed: of estimate, of run, or of an exported program")
    .argument("<after.json>", "another")
    .option("-o, --out <file.html>", "write the comparison as a page too")
    .option(
      "--fail-above <percent>",
      "exit with 6 if the cycles grew by more, or it no longer fits",
      percentage,
    )
    .option("--host-io", "count transfers to and from the host")
    .option("--no-measured", "compare the estimates, even of reports that have measured cycles")
    .option("--top <n>", "how many of the changed ops to list", wholeNumber(0), 20)
    .option("--json", "print the comparison as JSON")
    .addHelpText("after", "\nExample:\n  tilewright diff main.json branch.json --fail-above 5%")
    .action(run);
}
