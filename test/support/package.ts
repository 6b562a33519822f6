// Builds the package into a folder of its own, so that tests use it as a user does and leave dist/ alone.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Node's arguments to check a user's files, as strictly as a user might. */
export const TSC = [
  join(ROOT, "node_modules/typescript/bin/tsc"),
  "--noEmit",
  "--strict",
  "--module",
  "nodenext",
];

export interface Result {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Installed {
  /** A user's project, whose name has a space in it, with tilewright in its node_modules. */
  readonly folder: string;
  readonly cli: string;
  /** Runs Node in that folder. */
  node(...args: string[]): Promise<Result>;
  tilewright(...args: string[]): Promise<Result>;
  remove(): void;
}

export function runIn(cwd: string, program: string, args: readonly string[]): Promise<Result> {
  return promisify(execFile)(program, args, { cwd, maxBuffer: 2 ** 28 }).then(
    ({ stdout, stderr }) => ({ status: 0, stdout, stderr }),
    ({ code, signal, stdout, stderr }) => ({ status: code ?? signal, stdout, stderr }),
  );
}

export async function install({ types = false } = {}): Promise<Installed> {
  const folder = mkdtempSync(join(tmpdir(), "my project "));
  const home = join(folder, "node_modules/tilewright");
  mkdirSync(home, { recursive: true });
  cpSync(join(ROOT, "package.json"), join(home, "package.json"));
  symlinkSync(join(ROOT, "node_modules"), join(home, "node_modules"), "junction");
  const build = ["--import", "tsx", "scripts/build.ts", home, ...(types ? [] : ["--no-types"])];
  const built = await runIn(ROOT, process.execPath, build);
  if (built.status) throw new Error(`the build failed:\n${built.stderr}`);
  const cli = join(home, "dist/cli.js");
  const node = (...args: string[]): Promise<Result> => runIn(folder, process.execPath, args);
  return {
    folder,
    cli,
    node,
    tilewright: (...args) => node(cli, ...args),
    remove: () => rmSync(folder, { recursive: true }),
  };
}
