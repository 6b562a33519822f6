// Prints our cycles beside published ones, and holds docs/accuracy.md to them.
//
//   npm run calibrate                       fails if a figure got worse, or if the page is out of date
//   npm run calibrate -- --update           rewrites the page's tables, unless a figure got worse
//   npm run calibrate -- --accept-worse     rewrites them even so; give the reason in the commit
//   npm run calibrate -- 'gc200.*bert'      only prints the cases whose id or kind matches
import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { CASES, type Case, type Result } from "./cases.js";
import { markdownOf, regressions, tablesOf, withTables } from "./tables.js";

const PAGE = new URL("../../docs/accuracy.md", import.meta.url);
const MOST_PROCESSES = 4;

function printRow(label: string, ...cells: (string | number)[]): void {
  console.log(label.padEnd(56) + cells.map((cell) => String(cell).padStart(11)).join(""));
}

function printResult({ id, figure, theirs, cycles, fits }: Result): void {
  const ratio = theirs ? (cycles / theirs).toFixed(2) : "";
  printRow(id, figure?.trust ?? "", theirs ?? "", cycles, ratio, fits ? "" : "too large");
}

async function measureAll(cases: readonly Case[]): Promise<Result[]> {
  const results = new Map<Case, Result>();
  const queue = cases.values();
  const work = async (): Promise<void> => {
    const worker = fork(new URL("worker.ts", import.meta.url));
    const exit = new AbortController();
    worker.on("exit", () => exit.abort());
    for (const each of queue) {
      worker.send(CASES.indexOf(each));
      const [{ measurement }] = await once(worker, "message", { signal: exit.signal }).catch(() => {
        throw new Error(`${each.id} could not be compiled`);
      });
      if (!measurement) continue;
      const result: Result = { ...each, ...measurement };
      results.set(each, result);
      printResult(result);
    }
    worker.disconnect();
  };
  printRow("", "trust", "theirs", "ours", "ratio");
  await Promise.all(
    Array.from({ length: Math.min(availableParallelism(), MOST_PROCESSES, cases.length) }, work),
  );
  return cases.flatMap((each) => results.get(each) ?? []);
}

function fail(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { update: { type: "boolean" }, "accept-worse": { type: "boolean" } },
});
if (positionals.length) {
  const pattern = new RegExp(positionals.join("|"));
  const chosen = CASES.filter(({ id, kind }) => pattern.test(id) || pattern.test(kind));
  if (chosen.length) await measureAll(chosen);
  else fail(`no case's id or kind matches ${pattern}`);
} else {
  const tables = tablesOf(await measureAll(CASES));
  console.log(`\n${tables.map(markdownOf).join("\n")}`);
  const page = readFileSync(PAGE, "utf8");
  const [worse, current] = [regressions(page, tables), withTables(page, tables)];
  if (worse.length && !flags["accept-worse"])
    fail(`Worse than docs/accuracy.md says:\n  ${worse.join("\n  ")}`);
  else if (flags.update || flags["accept-worse"]) writeFileSync(PAGE, current);
  else if (current !== page) fail("docs/accuracy.md is out of date: run npm run calibrate -- --update");
}
