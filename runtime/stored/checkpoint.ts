// A checkpoint is a safetensors file of all of a graph's state, under the graph's own keys, so any
// tool that reads weights reads one. Its metadata holds the version and the loader's position.

import { openFile, type Path, pathText } from "../../formats/files.js";
import { parseSafetensors, writeSafetensors } from "../../formats/safetensors.js";
import { badFile } from "../../formats/source.js";
import { resolveAliases } from "../../ir/graph/aliases.js";
import type { Program } from "../../ir/program/program.js";
import { checkPosition, type LoaderPosition } from "../data/loader.js";
import { assignState, readStates } from "../state.js";
import { withMomentsMigrated } from "./old-moments.js";

const VERSION_KEY = "tilewright.checkpoint";
const LOADER_KEY = "tilewright.loader";
const VERSION = 1;

export async function writeCheckpoint(
  path: Path,
  program: Program,
  position?: LoaderPosition,
): Promise<void> {
  const arrays = await readStates(program);
  const metadata = {
    [VERSION_KEY]: String(VERSION),
    ...(position && { [LOADER_KEY]: JSON.stringify(position) }),
  };
  await writeSafetensors(path, Object.fromEntries(arrays), { metadata });
}

function positionIn(text: string | undefined, name: string): LoaderPosition {
  if (text === undefined)
    throw badFile({ name }, "holds no loader position, since it was saved without `loader`");
  try {
    return checkPosition(JSON.parse(text));
  } catch {
    throw badFile({ name }, "is damaged: its loader position cannot be read");
  }
}

/** A model in eval mode takes only its weights and buffers from a training checkpoint. */
export async function readCheckpoint(
  path: Path,
  program: Program,
  loader?: { position: LoaderPosition },
): Promise<void> {
  const name = pathText(path);
  const { arrays: stored, metadata } = await parseSafetensors(await openFile(path));
  const version = metadata[VERSION_KEY];
  if (version === undefined)
    throw badFile(
      { name },
      "holds only weights; load it with model.loadStateDict(await readSafetensors(path))",
    );
  if (!(Number(version) <= VERSION)) {
    throw badFile(
      { name },
      `is a checkpoint of version ${version}, but this tilewright reads up to version ${VERSION}; upgrade tilewright`,
    );
  }
  const { training, states } = program.graph;
  const arrays = withMomentsMigrated(resolveAliases(stored, states), states);
  const keys = new Set(states.map(({ key }) => key));
  const foreign = training ? Object.keys(arrays).find((key) => !keys.has(key)) : undefined;
  if (foreign !== undefined)
    throw badFile(
      { name },
      `has "${foreign}", which this trainer has not, so it is for another model or optimiser`,
    );
  const position = loader && positionIn(metadata[LOADER_KEY], name);
  assignState(program, arrays, name, ({ role }) => training || role === "parameter");
  if (loader && position) loader.position = position;
}
