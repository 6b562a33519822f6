import { join } from "node:path";
import type { Command } from "commander";
import { safeFileNames } from "../../../formats/file-names.js";
import { writeFileAtomically, writeFilesAtomically } from "../../../formats/files.js";
import { encodeNpy } from "../../../formats/npy.js";
import { showType } from "../../../ir/base/shape.js";
import { showTable } from "../../../ir/base/table.js";
import type { Arrays } from "../../../runtime/engine.js";
import { type EntryOptions, inputsForEntry } from "../../../runtime/entry-points.js";
import { checkInputs } from "../../../runtime/inputs.js";
import { tiledOf } from "../../../runtime/program.js";
import { addEngineFlags, type EngineFlags, withEngine } from "../engine.js";
import { type ModelFlags, modelCommand, wholeNumber } from "../flags.js";
import { requireFit } from "../misfit.js";
import { loadModel } from "../model.js";
import { printReport } from "../report.js";
import { onProgress, printResult } from "../terminal.js";

interface RunFlags extends ModelFlags, EngineFlags, EntryOptions {
  readonly out?: string;
  readonly repeat: number;
  readonly saveWeights?: string;
  readonly trace?: string;
}

const VALUES_SHOWN = 6;

function firstValues(array: Arrays[string]): string {
  const { dtype, data } = array;
  const values = [...(dtype === "f16" ? array.toFloat32() : data).subarray(0, VALUES_SHOWN)];
  const shown = values.map((value) => (Number.isInteger(value) ? value : Number(value.toPrecision(6))));
  return [...shown, ...(data.length > VALUES_SHOWN ? ["…"] : [])].join(", ");
}

/** Writes the outputs if there is a folder for them, and says what became of each. */
async function writeOutputs(outputs: Arrays, folder: string | undefined): Promise<string> {
  const stems = safeFileNames(Object.keys(outputs));
  const named = Object.entries(outputs).map(([name, array], i) => ({
    name,
    array,
    path: folder && join(folder, `${stems[i]}.npy`),
  }));
  await writeFilesAtomically(
    named.flatMap(({ array, path }) => (path ? [[path, encodeNpy(array)] as const] : [])),
  );
  return showTable(
    "lll",
    named.map(({ name, array, path }) => [name, showType(array), path || firstValues(array)]),
  );
}

async function run(model: string, flags: RunFlags): Promise<void> {
  const { program, inputs } = await loadModel(model, flags, "whole");
  await requireFit(program, flags);
  // Now, because opening a device may take a whole build.
  const { graph } = tiledOf(program);
  const entry = flags.entry ?? graph.entryPoints?.[0];
  checkInputs(
    tiledOf(program),
    entry === undefined ? inputs : inputsForEntry(graph, program.inputs, entry, inputs),
  );
  await withEngine(program, flags, async (engine, task) => {
    const { repeat } = flags;
    let outputs: Arrays = {};
    for (let done = 0; done < repeat; done++) {
      onProgress({ phase: "run", done, total: repeat });
      outputs = await engine.run(inputs, { signal: task.signal, entry });
    }
    const listing = await writeOutputs(outputs, flags.out);
    if (flags.saveWeights) await engine.saveCheckpoint(flags.saveWeights);
    if (!flags.json) printResult(`${listing}\n`);
    const profile = engine.profile();
    if (flags.trace) await writeFileAtomically(flags.trace, profile.toTrace());
    printReport(profile, flags);
  });
}

export function runCommand(): Command {
  const about = {
    name: "run",
    description: "run a model on its inputs",
    example: "model.onnx --input x=x.npy --out results",
  };
  return addEngineFlags(modelCommand(about, run))
    .option("-o, --out <dir>", "write each output to DIR/<name>.npy; otherwise its first values are printed")
    .option("--entry <name>", "the entry point to run, of a program that has several; the first unless told")
    .option("--repeat <n>", "run this many times, timing each", wholeNumber(1), 1)
    .option("--save-weights <file>", "afterwards, write the weights and optimiser state as a checkpoint")
    .option("--trace <file.json>", "write the timeline and the host's phases for Perfetto");
}
