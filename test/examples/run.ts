import { execFile } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { type Installed, ROOT } from "../support/package.js";

/** Runs an example against a build of the package, as `npm run example` does, and gives what it printed. */
export function runExample(
  { cli }: Installed,
  name: string,
  ...args: string[]
): Promise<{ stdout: string; stderr: string }> {
  const register = pathToFileURL(join(cli, "../register.js")).href;
  return promisify(execFile)(process.execPath, ["--import", register, `examples/${name}.ts`, ...args], {
    cwd: ROOT,
  });
}

/** The numbers that the first group of `pattern` finds, over all its matches. */
export function numbersIn(text: string, pattern: RegExp): number[] {
  return [...text.matchAll(pattern)].flatMap(([, found]) => found.split(" ").map(Number));
}
