// Writes a program as a Poplar project that builds and runs without Node.

import { estimate } from "../compiler/cost/estimate.js";
import { pathText } from "../formats/files.js";
import { encodeSafetensors } from "../formats/safetensors.js";
import type { HostArray } from "../ir/base/array.js";
import { warn } from "../ir/base/errors.js";
import { pacer, type TaskOptions } from "../ir/base/progress.js";
import { showType, type TensorType } from "../ir/base/shape.js";
import type { Program } from "../ir/program/program.js";
import { checkFolder, replaceFiles, WEIGHTS } from "./export-folder.js";
import { type HostSide, hostSideOf } from "./host-arrays.js";
import { programFiles } from "./project-files.js";
import { checkExportable, hardwareWarnings } from "./support.js";

export { checkExportable };

type Arrays = Readonly<Record<string, HostArray>>;

/** What the simulator did, for `make check`. */
export interface Recording {
  /** One after another, from the exported state. */
  readonly runs: readonly { readonly inputs: Arrays; readonly outputs: Arrays }[];
  /** For a training program, its parameters after those runs. */
  readonly weights?: Arrays;
}

export interface ProjectContents {
  /** The types that one run takes. */
  readonly inputs: Readonly<Record<string, TensorType>>;
  /** Every state of the graph, as its cell holds it. */
  readonly state: ReadonlyMap<string, HostArray>;
  readonly recorded?: Recording;
}

function describe({ arrays, callbacks }: HostSide): string {
  // In a code block, with quotes, a name can be nothing but text.
  const lines = [
    ...arrays
      .filter(({ role }) => role === "input" || role === "output")
      .map(({ role, name, fileName, ...type }) =>
        [role.padEnd(6), JSON.stringify(name), showType(type), ...(fileName ? [`${fileName}.npy`] : [])].join(
          "  ",
        ),
      ),
    ...callbacks.flatMap(({ fn }, i) => (fn.print ? [] : [`host function ${i}  ${JSON.stringify(fn.name)}`])),
  ];
  return lines.map((line) => `    ${line}`).join("\n");
}

export async function writePoplarProject(
  program: Program,
  path: string,
  { inputs, state, recorded }: ProjectContents,
  task: TaskOptions = {},
): Promise<void> {
  checkExportable(program);
  const folder = pathText(path);
  const pace = pacer(task);
  await pace({ phase: "export", done: 0, total: 1 });
  const host = hostSideOf(program, { inputs, state });
  const files = await programFiles(program, host, { prints: true });
  const weights = new Set(host.arrays.filter(({ role }) => role === "weight").map(({ name }) => name));
  const stateFile = (ofWeights: boolean): Uint8Array[] =>
    encodeSafetensors(Object.fromEntries([...state].filter(([key]) => weights.has(key) === ofWeights)));
  files.set(
    "README.md",
    String(files.get("README.md")).replace("@INTERFACE@", () => describe(host)),
  );
  files.set(WEIGHTS, stateFile(true));
  files.set("state.safetensors", stateFile(false));
  files.set("estimate.json", `${JSON.stringify(estimate(program), null, 2)}\n`);
  for (const [i, run] of (recorded?.runs ?? []).entries()) {
    files.set(`check/${i + 1}.inputs.safetensors`, encodeSafetensors(run.inputs));
    files.set(`check/${i + 1}.outputs.safetensors`, encodeSafetensors(run.outputs));
  }
  if (recorded?.weights) files.set("check/weights.safetensors", encodeSafetensors(recorded.weights));

  await pace({ phase: "export", done: 0, total: 1 });
  await checkFolder(folder, files);
  await replaceFiles(folder, files);
  for (const message of hardwareWarnings(program)) warn(message);
  task.onProgress?.({ phase: "export", done: 1, total: 1 });
}
