// The key of an entry in the executable cache, and how to explain that no entry has it.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { kindOfPath } from "../../formats/files.js";
import type { ResolvedOptions } from "../../ir/program/options.js";
import { readContainer } from "./container.js";
import type { Snapshot } from "./snapshot.js";

/** All that a program depends on. */
export interface Key {
  readonly compiler: string;
  readonly options: ResolvedOptions;
  /** Types, by name. */
  readonly inputs: Readonly<Record<string, string>>;
  readonly states: Readonly<Record<string, string>>;
  /** Hashes. */
  readonly ops: string;
  readonly constants: string;
}

/** In words, how the key of a stored program differs from the one that is wanted. */
function differences(stored: Key, wanted: Key): string[] {
  const changed = (kind: "options" | "inputs" | "states", noun: string): string[] => {
    const [old, now] = [stored[kind], wanted[kind]].map((fields) => new Map(Object.entries(fields)));
    const show = (value: unknown): string =>
      typeof value === "string" ? value : (JSON.stringify(value) ?? "absent");
    return [...new Set([...old.keys(), ...now.keys()])]
      .filter((name) => show(old.get(name)) !== show(now.get(name)))
      .map((name) => `${noun} ${name} is ${show(now.get(name))}, and was ${show(old.get(name))}`);
  };
  const types = [...changed("inputs", "the input"), ...changed("states", "the state")];
  return [
    ...(stored.compiler === wanted.compiler ? [] : ["it was compiled by another version of tilewright"]),
    ...changed("options", "the option"),
    ...types,
    ...(types.length || stored.ops === wanted.ops
      ? []
      : ["the graph's ops, their names or their source lines differ"]),
    ...(types.length || stored.constants === wanted.constants
      ? []
      : ["the values of the graph's constants differ"]),
  ];
}

const MOST_DIFFERENCES_SHOWN = 5;

/** Compares with the nearest program in the folder. */
export async function explainMiss(folder: string, wanted: Key): Promise<string> {
  const names = (await kindOfPath(folder)) === "folder" ? await readdir(folder) : [];
  const lists: string[][] = [];
  for (const name of names.filter((each) => each.endsWith(".twc"))) {
    const entry = await readContainer<Entry>(join(folder, name)).catch(() => undefined);
    if (entry)
      lists.push(
        entry.content.key
          ? differences(entry.content.key, wanted)
          : ["it was compiled by another version of tilewright"],
      );
  }
  const [nearest] = lists.sort((a, b) => a.length - b.length);
  if (!nearest?.length) return `${folder} holds no program yet`;
  const more = nearest.length - MOST_DIFFERENCES_SHOWN;
  return `beside the nearest program in ${folder}, ${nearest.slice(0, MOST_DIFFERENCES_SHOWN).join("; ")}${more > 0 ? `; and ${more} more` : ""}`;
}

export interface Entry extends Snapshot {
  readonly key?: Key;
}
