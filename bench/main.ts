// Prints the table of docs/speed.md. Usage: npm run bench [-- ROW... MODEL.onnx...]
// Each row has a process to itself, so that no row inherits another's threads, heap or compiled code.
import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism, cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { THREADS } from "./contenders.js";
import { ONNXRUNTIME, type Result, ROWS, rowOfFile } from "./rows.js";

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

async function printTable(rows: readonly string[]): Promise<void> {
  console.log(
    `${cpus()[0]?.model}, ${availableParallelism()} cores, Node ${process.versions.node}; ${THREADS} threads each\n`,
  );
  printRow("Work", "tilewright", "Against", "Its time", "Ratio", "Notes");
  printRow("---", "--:", "---", "--:", "--:", "---");
  const ratios: number[] = [];
  for (const row of rows) {
    const result = await measure(row);
    if (!result) {
      printRow(row, "failed", "", "", "", "");
      process.exitCode = 1;
      continue;
    }
    const { work, ms, against, note } = result;
    const comparison = against
      ? [against.name, showMs(against.ms), `${(ms / against.ms).toFixed(2)}×`]
      : ["", "", ""];
    printRow(work, showMs(ms), ...comparison, note);
    if (against?.name === ONNXRUNTIME) ratios.push(ms / against.ms);
  }
  const mean = ratios.reduce((a, b) => a * b, 1) ** (1 / ratios.length);
  if (ratios.length > 1)
    printRow(`Geometric mean of ${ratios.length} rows`, "", ONNXRUNTIME, "", `${mean.toFixed(2)}×`, "");
}

const asked = process.argv.slice(2);
const unknown = asked.find((row) => !Object.hasOwn(ROWS, row) && !row.endsWith(".onnx"));
if (unknown) {
  console.error(`unknown row "${unknown}"; give an .onnx file or any of: ${Object.keys(ROWS).join(" ")}`);
  process.exitCode = 2;
} else if (process.send) {
  // The peers' threads would keep the process alive.
  process.send(await (ROWS[asked[0]]?.() ?? rowOfFile(asked[0])), () => process.exit());
} else await printTable(asked.length ? asked : Object.keys(ROWS));
