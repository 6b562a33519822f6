import type { Command } from "commander";
import { exportPoplar } from "../../../runtime/export.js";
import { profile } from "../../../runtime/report.js";
import { type ModelFlags, modelCommand } from "../flags.js";
import { requireFit } from "../misfit.js";
import { loadModel } from "../model.js";
import { printReport } from "../report.js";
import { interruptible, printMessage } from "../terminal.js";

export function exportCommand(): Command {
  const about = {
    name: "export",
    description: "write a Poplar project for real hardware",
    example: "model.onnx --half -o project && make -C project check",
  };
  return modelCommand(about, async (model, flags: ModelFlags & { out: string; record: boolean }) => {
    const { program, inputs } = await loadModel(model, flags, "whole");
    await requireFit(program, flags);
    await interruptible((task) =>
      exportPoplar(program, flags.out, { sample: inputs, record: flags.record, ...task }),
    );
    printReport(profile(program), flags);
    printMessage(`wrote ${flags.out}; with the Poplar SDK enabled, run make in it`);
  })
    .requiredOption("-o, --out <dir>", "the folder to write")
    .option("--no-record", "do not simulate the program to record outputs for `make check`");
}
