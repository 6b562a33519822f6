// The files of a Poplar project that do not depend on weights: the fixed ones, and the program.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Program } from "../ir/program/program.js";
import type { HostSide } from "./host-arrays.js";
import { lower } from "./table.js";

/** By path inside the project. */
export type Files = Map<string, string | Uint8Array[]>;

/** The loader, the codelets' headers, the Makefile and the README. */
export async function fixedFiles(): Promise<Map<string, string>> {
  const root = fileURLToPath(new URL("./poplar-project/", import.meta.url));
  const loader = (await readdir(join(root, "loader"))).sort().map((name) => `loader/${name}`);
  const headers = (await readdir(root)).filter((name) => name.startsWith("codelet-")).sort();
  const paths = ["Makefile", "README.md", "report.sh", ...headers, ...loader];
  return new Map(
    await Promise.all(paths.map(async (path) => [path, await readFile(join(root, path), "utf8")] as const)),
  );
}

export async function programFiles(
  program: Program,
  host: HostSide,
  options: { readonly prints: boolean },
): Promise<Files> {
  const fixed = await fixedFiles();
  const architecture = program.target.name === "c600" ? "ipu21" : "ipu2";
  const { table, codelets } = lower(program, host, { ...options, architecture });
  const makefile = (fixed.get("Makefile") ?? "")
    .replace(/^ARCH = .*/m, `ARCH = ${architecture}`)
    .replace(/^REPLICAS = .*/m, `REPLICAS = ${program.replicas}`);
  return new Map<string, string | Uint8Array[]>([
    // First, because it marks the folder as an export even if writing stops halfway.
    ["program.bin", table],
    ...fixed,
    ["Makefile", makefile],
    ["codelets.cpp", codelets],
  ]);
}
