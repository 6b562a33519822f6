// Prints the table of docs/speed.md. Usage: npm run bench [-- GROUP... ROW... MODEL.onnx...]
// Each row has a process to itself, so that no row inherits another's threads, heap or compiled code.
import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism, cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { THREADS } from "./contenders.js";
import { GROUPS, rowOfFile } from "./rows.js";
import type { Result, Row } from "./timing.js";

const ROWS: Readonly<Record<string, Row>> = Object.assign({}, ...Object.values(GROUPS));
/** The groups whose ratios have a mean. */
const AVERAGED = ["process", "warm"];

const showMs = (ms: number): string => `${ms < 100 ? ms.toPrecision(3) : Math.round(ms)} ms`;
const printRow = (...cells: string[]): void => console.log(`| ${cells.join(" | ")} |`);

async function measure(row: string): Promise<Result | undefined> {
  const child = fork(fileURLToPath(import.meta.url), [row]);
  let result: Result | undefined;
  child.on("message", (message: Result) => {
    result = message;
  });
  await once(child, "close");
  return result;
}

/** Gives the row's ratio. */
async function printResult(row: string): Promise<number> {
  const result = await measure(row);
  if (!result) {
    printRow(row, "failed", "", "", "", "");
    process.exitCode = 1;
    return Number.NaN;
  }
  const { work, ms, against, note } = result;
  const ratio = ms / (against?.ms ?? Number.NaN);
  const comparison = against ? [against.name, showMs(against.ms), `${ratio.toFixed(2)}×`] : ["", "", ""];
  printRow(work, showMs(ms), ...comparison, note);
  return ratio;
}

async function printTable(names: readonly string[]): Promise<void> {
  console.log(
    `${cpus()[0]?.model}, ${availableParallelism()} cores, Node ${process.versions.node}; ${THREADS} threads each\n`,
  );
  printRow("Work", "tilewright", "Against", "Its time", "Ratio", "Notes");
  printRow("---", "--:", "---", "--:", "--:", "---");
  for (const name of names) {
    const rows = Object.hasOwn(GROUPS, name) ? Object.keys(GROUPS[name]) : [name];
    let product = 1;
    for (const row of rows) product *= await printResult(row);
    if (AVERAGED.includes(name))
      printRow(
        `Geometric mean of \`${name}\``,
        "",
        "",
        "",
        `${(product ** (1 / rows.length)).toFixed(2)}×`,
        "",
      );
  }
}

const asked = process.argv.slice(2);
const known = [...Object.keys(GROUPS), ...Object.keys(ROWS)];
const unknown = asked.find((name) => !known.includes(name) && !name.endsWith(".onnx"));
if (unknown) {
  console.error(`unknown row "${unknown}"; give an .onnx file or any of: ${known.join(" ")}`);
  process.exitCode = 2;
} else if (process.send) {
  // The peers' threads would keep the process alive.
  process.send(await (ROWS[asked[0]]?.() ?? rowOfFile(asked[0])), () => process.exit());
} else await printTable(asked.length ? asked : Object.keys(GROUPS).filter((name) => name !== "download"));
