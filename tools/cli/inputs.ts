// The arrays that `--input` names.

import { kindOfPath } from "../../formats/files.js";
import { badInput } from "../../ir/base/errors.js";
import { mapRecord } from "../../ir/base/records.js";
import type { CompileOptions } from "../../ir/program/options.js";
import { holdsSeveral, readArray, readArrays } from "../../runtime/data/array-files.js";
import { sliceRows } from "../../runtime/data/rows.js";
import type { Arrays } from "../../runtime/engine.js";
import { microBatchesPerRun } from "../../runtime/inputs.js";

export async function readInputs(specs: readonly string[]): Promise<Arrays> {
  const inputs = new Map<string, Arrays[string]>();
  for (const spec of specs) {
    const [, name, file] = /^(.+?)=(.+)$/s.exec(spec) ?? [];
    const several = holdsSeveral(spec) && (!name || (await kindOfPath(spec)) !== "missing");
    if (!several && !name)
      throw badInput(`an input is NAME=FILE.npy, or an .npz of several, but got "${spec}"`);
    for (const [each, array] of Object.entries(
      several ? await readArrays(spec) : { [name]: await readArray(file) },
    )) {
      if (inputs.has(each)) throw badInput(`input "${each}" is given twice`);
      inputs.set(each, array);
    }
  }
  return Object.fromEntries(inputs);
}

/** The files hold a whole run, but a graph's sizes are those of one micro batch. */
export function firstMicroBatch(inputs: Arrays, options: CompileOptions): Arrays {
  const count = microBatchesPerRun(options);
  return mapRecord(inputs, (array, name) =>
    array.shape[0] % count === 0 && !options.sharedInputs?.includes(name)
      ? sliceRows({ array }, 0, array.shape[0] / count).array
      : array,
  );
}
