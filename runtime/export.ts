import { assertFits } from "../compiler/cost/misfit.js";
import type { Recording } from "../hw-backend/project.js";
import { array, type HostArray } from "../ir/base/array.js";
import { aBoolean, arraysByInput, type Fields, pick } from "../ir/base/checks.js";
import { isFloat } from "../ir/base/dtype.js";
import { TilewrightError } from "../ir/base/errors.js";
import type { TaskOptions } from "../ir/base/progress.js";
import { TASK_FIELDS } from "../ir/base/progress.js";
import { product, type TensorType } from "../ir/base/shape.js";
import { StateCell } from "../ir/graph/state.js";
import type { Program as TiledProgram } from "../ir/program/program.js";
import type { Arrays } from "./engine.js";
import { inputsForEntry, portsOf } from "./entry-points.js";
import { checkInputs } from "./inputs.js";
import { checkOptions } from "./options.js";
import { type Program, tiledOf, wrapProgram } from "./program.js";
import { simulate } from "./simulate.js";
import { currentState } from "./state.js";

export interface ExportOptions<Input extends string = string> {
  /** Whether to simulate the program and keep its outputs, for `make check`. True by default. */
  readonly record?: boolean;
  /** The inputs to record with. Those left out are made up: floats in [0, 1), and 0 or 1 otherwise. */
  readonly sample?: Readonly<Partial<Arrays<Input>>>;
}

const EXPORT_FIELDS: Fields<ExportOptions> = {
  record: aBoolean,
  sample: arraysByInput,
};

/** Values that suit most inputs: positive for a logarithm, and in range for an index or a mask. */
function madeUp({ dtype, shape }: TensorType, offset: number): HostArray {
  const values = new Float32Array(product(shape));
  // Multiples of the golden ratio fill the interval evenly and never repeat.
  for (let i = 0; i < values.length; i++) values[i] = ((i + offset) * 0.618033988749895) % 1;
  return array(isFloat(dtype) ? values : values.map(Math.round), shape, dtype);
}

/** Simulates a copy of the program, so that the user's weights stay as they are. */
async function record(
  tiled: TiledProgram,
  state: ReadonlyMap<string, HostArray>,
  options: ExportOptions & TaskOptions,
): Promise<Recording> {
  const states = tiled.graph.states.map((each) => ({
    ...each,
    cell: new StateCell((context) => state.get(each.key) ?? each.cell.read(context)),
  }));
  const program = wrapProgram({ ...tiled, graph: { ...tiled.graph, states } });
  const invented = Object.entries(program.inputs).map(([name, type], i) => [
    name,
    madeUp(type, 1 + i * 1001),
  ]);
  const inputs: Arrays = { ...Object.fromEntries(invented), ...tiled.graph.frozenInputs, ...options.sample };
  const engine = await simulate(program, pick(options, TASK_FIELDS));
  try {
    const runs = [];
    const { graph } = tiled;
    const everyEntry = graph.entryPoints?.map((entry) =>
      inputsForEntry(graph, program.inputs, entry, portsOf(entry, inputs)),
    ) ?? [inputs];
    // Each entry point takes only its own inputs, so a misspelt name would pass unseen.
    if (graph.entryPoints) checkInputs(tiled, { ...everyEntry[0], ...options.sample });
    // The second run of a training step shows whether the first one's update was right.
    for (const given of graph.training ? [...everyEntry, ...everyEntry] : everyEntry)
      runs.push({ inputs: given, outputs: await engine.run(given, { signal: options.signal }) });
    if (!graph.training) return { runs };
    const trained = await currentState(tiledOf(program));
    const parameters = states.filter(({ key, role }) => role === "parameter" && trained.has(key));
    return {
      runs,
      weights: Object.fromEntries(parameters.map(({ key }) => [key, trained.get(key) as HostArray])),
    };
  } catch (error) {
    if (error instanceof TilewrightError && ["fault", "bad-input"].includes(error.code)) {
      error.message +=
        "\nThis was in the run that records outputs for `make check`. Give it other inputs with `sample` (--input), " +
        "or skip it with `record: false` (--no-record).";
    }
    throw error;
  } finally {
    await engine.close();
  }
}

/** Writes a Poplar project for the program, with its current weights. */
export async function exportPoplar<Input extends string>(
  program: Program<Input>,
  folder: string,
  options: ExportOptions<NoInfer<Input>> & TaskOptions = {},
): Promise<void> {
  checkOptions(options, EXPORT_FIELDS, TASK_FIELDS);
  const tiled = tiledOf(program);
  const { checkExportable, writePoplarProject } = await import("../hw-backend/project.js");
  checkExportable(tiled);
  assertFits(tiled);
  const state = await currentState(tiled);
  const recorded = options.record === false ? undefined : await record(tiled, state, options);
  await writePoplarProject(
    tiled,
    folder,
    { inputs: program.inputs, state, recorded },
    pick(options, TASK_FIELDS),
  );
}
