// A checkpoint is a safetensors file of all of a graph's state, under the graph's own keys, so any
// tool that reads weights reads one. Its metadata holds the version and the loader's position.

import { storedType } from "../../dsl/variable.js";
import { openFile, type Path, pathText } from "../../formats/files.js";
import { parseSafetensors, writeSafetensors } from "../../formats/safetensors.js";
import { badFile } from "../../formats/source.js";
import { convertArray, type HostArray } from "../../ir/base/array.js";
import { isFloat } from "../../ir/base/dtype.js";
import { badInput, warn } from "../../ir/base/errors.js";
import { listSome, suggest } from "../../ir/base/messages.js";
import { sameType, showType } from "../../ir/base/shape.js";
import { resolveAliases } from "../../ir/graph/aliases.js";
import type { State } from "../../ir/graph/graph.js";
import { randomState } from "../../ir/graph/random.js";
import type { Program } from "../../ir/program/program.js";
import { checkPosition, type LoaderPosition } from "../data/loader.js";
import { readStates } from "../session.js";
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

/** Sets each state that `arrays` has a value for. Nothing changes unless all of them fit. */
export function assignState(
  program: Pick<Program, "graph">,
  offered: Readonly<Record<string, HostArray>>,
  file: string,
  isRequired: (state: State) => boolean,
): void {
  const { states } = program.graph;
  const arrays = withMomentsMigrated(resolveAliases(offered, states), states);
  const missing = states.filter((state) => isRequired(state) && !Object.hasOwn(arrays, state.key));
  if (missing.length) {
    const more = missing.length > 1 ? ` and ${missing.length - 1} more of the model's arrays` : "";
    const unused = Object.keys(arrays).filter((key) => !states.some((state) => state.key === key));
    const hint = unused.length ? `; of its unused keys, ${suggest(missing[0].key, unused)}` : "";
    throw badInput(
      `${file} lacks "${missing[0].key}"${more}, so it is for another model or optimiser${hint}`,
    );
  }
  const values = states
    .filter(({ key }) => Object.hasOwn(arrays, key))
    .map((state) => {
      const wanted = storedType(state.type, state.groups);
      const given = arrays[state.key];
      const value = isFloat(given.dtype) && isFloat(wanted.dtype) ? convertArray(given, wanted.dtype) : given;
      if (!sameType(value, wanted))
        throw badInput(
          `"${state.key}" is ${showType(given)} in ${file}, but the model's is ${showType(wanted)}`,
        );
      return { state, value };
    });
  for (const { state, value } of values) state.cell.set(value);
  warnOfUnmatched(states, arrays, file);
}

/** State that only training has, which a model in eval mode has no use for. */
const OF_TRAINING = /^optimizer\.|num_batches_tracked$/;
const STATISTIC = /running_(mean|var)$/;

function warnOfUnmatched(
  states: readonly State[],
  arrays: Readonly<Record<string, HostArray>>,
  file: string,
): void {
  const keys = new Set([randomState().key, ...states.map(({ key }) => key)]);
  const trains = states.some(({ role }) => role === "optimizer");
  const ignored = Object.keys(arrays).filter((key) => !keys.has(key) && (trains || !OF_TRAINING.test(key)));
  if (ignored.length)
    warn(
      `${file} has arrays that the model lacks, which are ignored: ${listSome(ignored)}. ` +
        "The model may tie them to others, have folded them away when it was exported, or be another model",
    );
  const kept = [...keys].filter((key) => STATISTIC.test(key) && !Object.hasOwn(arrays, key));
  if (kept.length) warn(`${file} lacks ${listSome(kept)}, so the model keeps its own statistics`);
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
