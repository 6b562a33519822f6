import type { Command } from "commander";
import { profile } from "../../../runtime/report.js";
import { saveProgram } from "../../../runtime/stored/twx.js";
import { type ModelFlags, modelCommand } from "../flags.js";
import { requireFit } from "../misfit.js";
import { loadModel } from "../model.js";
import { printReport } from "../report.js";
import { interruptible, printMessage } from "../terminal.js";

export function compileCommand(): Command {
  const about = {
    name: "compile",
    description: "save the compiled program with its weights",
    example: "model.ts --dim batch=8 -o model.twx",
  };
  return modelCommand(about, async (model, flags: ModelFlags & { out: string }) => {
    const { program } = await loadModel(model, flags, "whole");
    await requireFit(program, flags);
    await interruptible(() => saveProgram(program, flags.out));
    printReport(profile(program), flags);
    printMessage(`wrote ${flags.out}`);
  }).requiredOption("-o, --out <file.twx>", "the file to write");
}
