// Poplar as a device of the runtime: it writes a project, builds it, and talks to its runner.

import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { explained } from "../formats/files.js";
import { HostArray } from "../ir/base/array.js";
import { TilewrightError } from "../ir/base/errors.js";
import type { TaskOptions } from "../ir/base/progress.js";
import type { Device, Execution, Supply } from "../ir/program/device.js";
import { callHost } from "../ir/program/host-call.js";
import type { EntryPoint, Port, Program } from "../ir/program/program.js";
import { stepsRunBy } from "../ir/program/walk.js";
import { buildProject, buildRunner, findSdk } from "./build.js";
import { type HostSide, hostSideOf, streamsOf } from "./host-arrays.js";
import { fixedFiles, programFiles } from "./project-files.js";
import { type Arrays, type Message, Runner } from "./runner.js";
import { checkExportable } from "./support.js";

export interface PoplarOptions {
  readonly device: "ipu" | "ipu-model";
  readonly ipuId?: number;
  readonly waitForIpu?: boolean;
  /** More options for the runner, such as "--no-amp". */
  readonly flags?: readonly string[];
}

class PoplarDevice implements Device {
  /** The ports whose arrays each entry point must be given. */
  private readonly needs = new Map<EntryPoint, Port[]>();

  constructor(
    private readonly program: Program,
    private readonly host: HostSide,
    private readonly runner: Runner,
  ) {}

  async execute(entry: EntryPoint, supply: Supply, signal?: AbortSignal): Promise<Execution> {
    const given = new Map<string, HostArray>();
    for (const port of this.needsOf(entry)) {
      const { dtype, data } = await supply(port);
      given.set(port.name, new HostArray(dtype, [data.length], data));
    }
    const verb = entry === "configure" ? "load" : entry;
    const { arrays, numbers } = await this.request(verb, Object.fromEntries(given), signal);
    // Settings come last, so now the state is whole.
    if (entry === "configure") await this.request("prepare", undefined, signal);
    return { arrays: new Map(Object.entries(arrays)), measuredCycles: numbers[0] };
  }

  close(): Promise<void> {
    return this.runner.close();
  }

  private needsOf(entry: EntryPoint): Port[] {
    const role = entry === "run" ? "input" : "state";
    const { entries, ports } = this.program;
    const needed =
      this.needs.get(entry) ??
      [
        ...new Set(
          stepsRunBy(entries[entry], this.program)
            .flatMap(streamsOf)
            .map(({ port }) => ports[port]),
        ),
      ].filter((port) => port.direction === "in" && port.role === role);
    this.needs.set(entry, needed);
    return needed;
  }

  private async request(verb: string, arrays: Arrays | undefined, signal?: AbortSignal): Promise<Message> {
    this.runner.send(verb, arrays);
    for (;;) {
      const message = await this.runner.receive(signal);
      if (message.verb !== "call") return message;
      const [index, replica] = message.numbers;
      const step = this.host.callbacks[index];
      const args = step.args.map((_, i) => message.arrays[i]);
      const types = step.results.map(({ port }) => this.program.ports[port].type);
      const results = await callHost(step.fn, args, types, {
        replica,
        replicas: this.program.replicas / this.program.options.tensorParallel,
        signal,
      });
      this.runner.send("return", Object.fromEntries(results.entries()));
    }
  }
}

/** Writes files into a folder that lasts until `use` ends. */
async function withProject<T>(
  files: Iterable<[string, string | Uint8Array[]]>,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  const folder = await explained("write in", tmpdir(), () => mkdtemp(join(tmpdir(), "tilewright-")));
  try {
    for (const [name, content] of files) {
      const path = join(folder, name);
      await explained("write", path, () =>
        mkdir(dirname(path), { recursive: true }).then(() => writeFile(path, content)),
      );
    }
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Asks Poplar whether this host has a device of so many IPUs. False without the SDK. */
export async function hasDevice(ipus: number): Promise<boolean> {
  const popc = await findSdk("ipu").catch(() => undefined);
  if (!popc) return false;
  return withProject(await fixedFiles(), async (folder) => {
    const runner = await buildRunner(folder, popc);
    const { stdout } = await promisify(execFile)(runner, ["--find-device", String(ipus)]).catch(
      (error: Error) => {
        throw new TilewrightError("device", `Poplar could not list the devices: ${error.message}`);
      },
    );
    return stdout !== "";
  });
}

export async function openPoplar(
  program: Program,
  { device, ipuId, waitForIpu, flags = [] }: PoplarOptions,
  task: TaskOptions = {},
): Promise<Device> {
  checkExportable(program);
  const popc = await findSdk(device);
  const begin = (phase: string, done: number): void => task.onProgress?.({ phase, done, total: 3 });
  begin("export", 0);
  const host = hostSideOf(program);
  // A runner that is ready has read all that it needs, so the folder may go.
  return withProject(await programFiles(program, host, { prints: false }), async (folder) => {
    begin("build", 1);
    const path = await buildProject(folder, popc, task.signal);
    begin("compile with Poplar", 2);
    const runner = new Runner(path, [
      "--project",
      folder,
      ...(device === "ipu-model" ? ["--ipu-model"] : []),
      ...(ipuId === undefined ? [] : ["--ipu-id", String(ipuId)]),
      ...(waitForIpu ? ["--wait-for-ipu"] : []),
      ...flags,
    ]);
    await runner.receive(task.signal);
    return new PoplarDevice(program, host, runner);
  });
}
