// What the paths on a command line stand for.

import { realpathSync } from "node:fs";
import { basename, dirname, extname, resolve } from "node:path";
import { badInput } from "../../ir/base/errors.js";

function realPathOf(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return resolve(path);
  }
}

/** Refuses to write over a file that is read: a slip of the shell's completion must not cost a user's model. */
export function keepSafe(read: readonly string[], written: readonly (string | undefined)[]): void {
  const lost = read.find((path) => written.some((out) => out && realPathOf(out) === realPathOf(path)));
  if (lost) throw badInput(`${lost} is given both to read and to write; choose another name for the output`);
}

export function isCompiled(path: string): boolean {
  return extname(path).toLowerCase() === ".twx";
}

/** Names that many models have, and those of the folders that exporters put them in. */
const GENERIC_NAME = /^((model|index|main)([_.-].*)?|onnx)$/i;

/** The file's name, after as many of its folders as it takes to say which model it is. */
export function titleOf(model: string): string {
  const path = resolve(model);
  const [name, folder] = [basename(path), dirname(path)];
  return GENERIC_NAME.test(name) && basename(folder) ? `${titleOf(folder)}/${name}` : name;
}
