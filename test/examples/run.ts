import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Runs an example as a user would, and gives what it printed. */
export function runExample(name: string, ...args: string[]): Promise<{ stdout: string; stderr: string }> {
  return promisify(execFile)(process.execPath, ["--import", "tsx", `examples/${name}.ts`, ...args], {
    cwd: ROOT,
  });
}

/** The numbers that the first group of `pattern` finds, over all its matches. */
export function numbersIn(text: string, pattern: RegExp): number[] {
  return [...text.matchAll(pattern)].flatMap(([, found]) => found.split(" ").map(Number));
}
