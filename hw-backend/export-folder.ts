// Puts an export's files in a folder, without harm to anything else that is there.

import { lstat, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Content, kindOfPath, openFile, writeFilesAtomically } from "../formats/files.js";
import { startsWith } from "../formats/source.js";
import { badInput } from "../ir/base/errors.js";
import type { Files } from "./project-files.js";
import { TABLE_MAGIC } from "./table-writer.js";

const TABLE = "program.bin";
export const WEIGHTS = "weights.safetensors";
/** What `make` writes. */
const BUILT = ["run", "codelets.gp", ".build-command", "report.txt"];
const RECORDING = /^(\d+\.(in|out)puts|weights)\.safetensors$/;

async function isExport(folder: string): Promise<boolean> {
  const path = join(folder, TABLE);
  return (await kindOfPath(path)) === "file" && startsWith(await openFile(path), TABLE_MAGIC);
}

/** An earlier export is replaced. Any other folder may be added to, but none of its files is overwritten. */
export async function checkFolder(folder: string, files: Files): Promise<void> {
  if ((await kindOfPath(folder)) === "file")
    throw badInput(`cannot export to ${folder}: it is a file, but a folder is needed`);
  if (await isExport(folder)) return;
  const taken: string[] = [];
  for (const path of [...files.keys(), ...BUILT])
    if (await lstat(join(folder, path)).catch(() => undefined)) taken.push(path);
  if (taken.length) {
    throw badInput(
      `cannot export to ${folder}: it is not an earlier export, and its ${taken.join(", ")} would be overwritten; choose another folder`,
    );
  }
}

/**
 * A failure leaves an earlier export as it was. Even a kill between two renames leaves no mix that would run:
 * the old weights go first and the new ones come last. The table comes first, since it marks an export.
 */
export async function replaceFiles(folder: string, files: Files): Promise<void> {
  const changed = new Map<string, Content>();
  for (const name of new Set([TABLE, ...[...files.keys()].filter((each) => each !== WEIGHTS), WEIGHTS])) {
    const content = files.get(name) as Content;
    // Leaving a source as it is spares `make` from compiling it again.
    const isSame =
      typeof content === "string" &&
      content === (await readFile(join(folder, name), "utf8").catch(() => undefined));
    if (!isSame) changed.set(name, content);
  }
  const old = (await isExport(folder)) ? await readdir(join(folder, "check")).catch(() => []) : [];
  const obsolete = [
    WEIGHTS,
    ...old.filter((name) => RECORDING.test(name)).map((name) => join("check", name)),
    // An earlier model's codelets could have the same names, and would then run in place of these.
    ...(changed.has("codelets.cpp") || changed.has("Makefile") ? ["codelets.gp"] : []),
  ];
  await writeFilesAtomically(
    [...changed].map(([name, content]) => [join(folder, name), content]),
    obsolete.map((name) => join(folder, name)),
  );
}
