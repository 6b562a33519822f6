// What the commands that run a program share: the flags of its engine, and opening and closing that.
import { type Command, Option } from "commander";
import type { TaskOptions } from "../../ir/base/progress.js";
import type { Engine } from "../../runtime/engine.js";
import { DEVICES, type EngineOptions } from "../../runtime/options.js";
import type { Program } from "../../runtime/program.js";
import { simulate } from "../../runtime/simulate.js";
import { wholeNumber } from "./flags.js";
import { interruptible } from "./terminal.js";

export type EngineFlags = Pick<EngineOptions, "device" | "threads" | "checked">;

export function addEngineFlags(command: Command): Command {
  return command
    .option("--threads <n>", "threads of the simulator; one for each core unless told", wholeNumber(1))
    .option("--checked", "check every memory access; slower, with the same results")
    .addOption(new Option("--device <name>", "where to run; sim unless told").choices(DEVICES));
}

/** Opens an engine for `use`, and closes it afterwards, even on Ctrl-C. */
export function withEngine<T>(
  program: Program,
  { device, threads, checked }: EngineFlags,
  use: (engine: Engine, task: TaskOptions) => Promise<T>,
): Promise<T> {
  return interruptible(async (task) => {
    const engine = await simulate(program, { device, threads, checked, ...task });
    try {
      return await use(engine, task);
    } finally {
      await engine.close();
    }
  });
}
