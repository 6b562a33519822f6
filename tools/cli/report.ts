// The report, for people and as JSON.

import { describeEmptyIpus } from "../../compiler/cost/empty-ipus.js";
import type { Report } from "../../compiler/cost/report.js";
import { sum } from "../../ir/base/shape.js";
import { printable, showBytes, showCount, showSeconds, showShare, showTable } from "../../ir/base/table.js";
import { commonTo, showRepeats, totalsOf } from "../profiler/totals.js";
import type { Finding, RunReport, Total } from "../profiler/types.js";
import type { ModelFlags } from "./flags.js";
import { printJson, printMessage, printResult } from "./terminal.js";

/** So few rows are their own summary. */
const FEW_OPS = 10;

function showSummary(report: RunReport): string {
  const { cycles, memory, options, wall, measuredCycles } = report;
  const share = (part: number): string => showShare(part, cycles.total);
  const ipus = report.ipus.length;
  const rows = [
    [
      "target",
      `${report.target}${ipus > 1 ? `, ${ipus} IPUs` : ""}${options.tensorParallel > 1 ? `, each op cut over ${options.tensorParallel} IPUs` : ""}${options.replicationFactor > 1 ? `, ${options.replicationFactor} replicas` : ""}`,
    ],
    [
      "cycles",
      `${showCount(cycles.total)} (compute ${share(cycles.compute)}, exchange ${share(cycles.exchange)}, sync ${share(cycles.sync)}, ${options.ioTiles ? "waiting for IO tiles" : "host"} ${share(cycles.hostIo)})`,
    ],
    ["device time", `${showSeconds(report.seconds)} a run, ${showCount(report.samplesPerSecond)} samples/s`],
    [
      "memory",
      `${showBytes(memory.maxTileBytes)} of ${showBytes(memory.tileCapacityBytes)} on the fullest tile, ${showBytes(memory.totalBytes)} in all: ${memory.fits ? "fits" : "does not fit"}`,
    ],
    ["tiles used", `${showCount(report.tilesUsed)} of ${showCount(options.tiles * ipus)}`],
  ];
  if (report.shareOfPeak)
    rows.push(["products", `${showShare(report.shareOfPeak, 1)} of the peak, over the whole run`]);
  if (ipus > 1)
    rows.push(["IPUs busy", `${showShare(report.utilisation, 1)} of the time, ${options.execution}`]);
  if (report.linkCycles || report.streamingCycles)
    rows.push([
      "off chip",
      `${showCount(report.linkCycles)} cycles on links, ${showCount(report.streamingCycles)} on streaming memory`,
    ]);
  if (measuredCycles !== undefined) rows.push(["measured", `${showCount(measuredCycles)} cycles`]);
  const times = wall.runMs.toSorted((a, b) => a - b);
  const median = times.length > 1 ? ` (median of ${times.length})` : "";
  const run = times.length ? `, run ${showSeconds(times[times.length >> 1] / 1000)}${median}` : "";
  return showTable("ll", [...rows, ["this host", `compile ${showSeconds(wall.compileMs / 1000)}${run}`]]);
}

function showIpus({ ipus }: Report): string {
  const rows = ipus.map(({ ipu, cycles, linkCycles, utilisation, memory, streamingBytes }) => [
    String(ipu),
    showCount(cycles.total),
    showCount(linkCycles),
    showShare(utilisation, 1),
    showBytes(memory.maxTileBytes),
    showBytes(streamingBytes),
  ]);
  return showTable("rrrrrr", [["IPU", "cycles", "on links", "busy", "fullest tile", "streaming"], ...rows]);
}

function showTotals(
  heading: readonly string[],
  totals: readonly Total[],
  top: number,
  cells: (total: Total) => string[],
): string {
  const all = sum(totals.map(({ cycles }) => cycles));
  const rows = totals
    .slice(0, top)
    .map((total) => [
      showCount(total.cycles),
      showShare(total.cycles, all),
      total.shareOfPeak ? showShare(total.shareOfPeak, 1) : "",
      showRepeats(total),
      ...cells(total),
    ]);
  const rest = totals.length > top ? `\nand ${totals.length - top} more; --top N shows them` : "";
  return (
    showTable(`rrrr${"l".repeat(heading.length)}`, [
      ["cycles", "share", "of peak", "", ...heading],
      ...rows,
    ]) + rest
  );
}

/** The costliest layers, kinds of op, and ops with their repeats. A table that would say no more than the last is left out. */
function showCostliest({ ops }: Report, top: number): string[] {
  const totals = totalsOf(ops);
  const summed = (heading: string, list: readonly Total[]): string[] =>
    list.length > 1 && list.length < ops.length && ops.length > FEW_OPS
      ? [showTotals([heading], list, top, ({ name }) => [name])]
      : [];
  return [
    ...summed("layer", totals.layers),
    ...summed("kind", totals.kinds),
    showTotals(["kind", "name", "source", "plan"], totals.ops, top, ({ kind, name, ops: ids }) => [
      kind,
      name,
      commonTo(ops, ids, "source"),
      commonTo(ops, ids, "plan"),
    ]),
  ];
}

/** Prints the report, with the `top` costliest rows of each table. */
export function printReport(report: RunReport, flags: ModelFlags, top = 0): void {
  if (flags.json) printJson(report);
  else {
    const tables = [
      showSummary(report),
      ...(report.ipus.length > 1 ? [showIpus(report)] : []),
      ...(top ? showCostliest(report, top) : []),
    ];
    printResult(tables.join("\n\n"));
  }
  const empty = describeEmptyIpus(report);
  if (empty) printMessage(`warning: ${empty}; tilewright plan finds the fewest that do as well`);
}

export function printFindings(findings: readonly Finding[], { ops }: Report): void {
  for (const { title, detail, advice, listed } of findings) {
    const rows = listed.map(({ cycles, kind, name, ops: ids }) => [
      showCount(cycles),
      showRepeats({ count: ids.length }),
      kind,
      name,
      ops[ids[0]].source,
    ]);
    const table = rows.length ? showTable("rrlll", rows).split("\n") : [];
    const [lead, ...options] = advice.split("\n");
    const lines = [
      title,
      detail,
      ...table.map((line) => `  ${line}`),
      lead,
      ...options.map((line) => `- ${line}`),
    ];
    printResult(`\n${lines.map(printable).join("\n  ")}`);
  }
}
