import { assertFits } from "../compiler/cost/misfit.js";
import { aWholeNumber, pick } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import { inPhases } from "../ir/base/phases.js";
import type { TaskOptions } from "../ir/base/progress.js";
import { TASK_FIELDS } from "../ir/base/progress.js";
import { powerOfTwoFrom } from "../ir/base/shape.js";
import type { Signature } from "../ir/graph/graph.js";
import type { Device } from "../ir/program/device.js";
import type { Program as TiledProgram } from "../ir/program/program.js";
import { DeviceEngine, type Engine } from "./engine.js";
import { checkOptions, ENGINE_FIELDS, type EngineOptions, type Given, MOST_IPUS } from "./options.js";
import { compilePhasesOf, type Program, tiledOf, wrapProgram } from "./program.js";
import { withOwnRandomState } from "./random-state.js";
import { type OpenDevice, Session } from "./session.js";

// Each backend is loaded when it is first used: an estimate needs neither.
async function openDevice(program: TiledProgram, options: EngineOptions, task: TaskOptions): Promise<Device> {
  const { device = "sim", threads, checked, ipuId, waitForIpu } = options;
  if (ipuId !== undefined && device !== "ipu")
    throw badInput(`option "ipuId" chooses an IPU, but "device" is "${device}"; set it to "ipu"`);
  if (device === "sim") {
    const { openSimulator } = await import("../sim-wasm/simulator.js");
    return openSimulator(program, { threads, checked }, task);
  }
  if (checked) throw badInput(`option "checked" is a mode of the simulator, but "device" is "${device}"`);
  const { openPoplar } = await import("../hw-backend/device.js");
  return openPoplar(program, { device, ipuId, waitForIpu: waitForIpu && device === "ipu" }, task);
}

/**
 * Whether this host has the Poplar SDK and a device of so many IPUs, free or not. The first call with an SDK builds
 * the runner, which is then cached.
 */
export async function ipuHardwareIsAvailable(ipus = 1): Promise<boolean> {
  aWholeNumber(1, MOST_IPUS)(ipus, "ipus");
  if (!globalThis.process?.versions?.node) return false;
  const { hasDevice } = await import("../hw-backend/device.js");
  // Devices come in powers of two.
  return hasDevice(powerOfTwoFrom(ipus));
}

/** Puts a program on the simulator or, with `device`, on an IPU. */
export async function simulate<
  Input extends string,
  Output extends string,
  Types extends Signature = Signature,
>(
  program: Program<Input, Output, Types>,
  options: Given<EngineOptions> & TaskOptions = {},
): Promise<Engine<Input, Output, Types>> {
  checkOptions(options, ENGINE_FIELDS, TASK_FIELDS);
  const engineOptions = pick(options as EngineOptions, ENGINE_FIELDS);
  const open = (task: TaskOptions): Promise<Device> => openDevice(tiledOf(program), engineOptions, task);
  return openEngine(program, open, options) as Promise<Engine<Input, Output, Types>>;
}

export async function openEngine<Input extends string, Output extends string>(
  program: Program<Input, Output>,
  open: OpenDevice,
  options: Pick<EngineOptions, "checked"> & TaskOptions = {},
): Promise<Engine<Input, Output>> {
  const tiled = tiledOf(program);
  assertFits(tiled);
  // Training goes on where the last engine left off, with its random stream as with its weights.
  const graph = tiled.graph.training ? tiled.graph : withOwnRandomState(tiled.graph);
  const own =
    graph === tiled.graph
      ? program
      : wrapProgram<Input, Output>({ ...tiled, graph }, compilePhasesOf(program));
  const session = new Session(tiledOf(own), open, options.checked ?? false);
  const [, phases] = await inPhases("open the device", options, (task) => session.open(task));
  return new DeviceEngine(own, session, phases);
}
