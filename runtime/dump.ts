// Writes what each pass of the compiler gives into a folder: one text file for each pass, numbered in order.

import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { PassDump } from "../compiler/pass-runner.js";
import { kindOfPath, openFile, writeFileAtomically } from "../formats/files.js";
import { startsWith } from "../formats/source.js";

const HEADING = "# pass: ";

async function isDump(path: string): Promise<boolean> {
  return startsWith(await openFile(path), HEADING);
}

/** An earlier dump in the folder is removed first, so that the two do not mix. Other files stay. */
export async function dumpInto(folder: string): Promise<(pass: PassDump) => Promise<void>> {
  for (const name of (await kindOfPath(folder)) === "folder" ? await readdir(folder) : [])
    if (/^\d\d-[a-z-]+\.txt$/.test(name) && (await isDump(join(folder, name)))) await rm(join(folder, name));
  const order: string[] = [];
  return ({ name, milliseconds, text }) => {
    if (!order.includes(name)) order.push(name);
    const file = `${String(order.indexOf(name) + 1).padStart(2, "0")}-${name.replaceAll(" ", "-")}.txt`;
    return writeFileAtomically(
      join(folder, file),
      `${HEADING}${name}, ${milliseconds.toFixed(1)} ms\n${text}\n`,
    );
  };
}
