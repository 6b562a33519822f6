import type { Command } from "commander";
import { profile } from "../../../runtime/report.js";
import { type ModelFlags, modelCommand, wholeNumber } from "../flags.js";
import { requireFit } from "../misfit.js";
import { loadModel } from "../model.js";
import { printReport } from "../report.js";

export function estimateCommand(): Command {
  const about = {
    name: "estimate",
    description: "predict cycles and memory, without running",
    example: "resnet50.onnx --dim batch=4 --half --target c600",
  };
  return modelCommand(about, async (model, flags: ModelFlags & { top: number }) => {
    const { program } = await loadModel(model, flags);
    await requireFit(program, flags);
    printReport(profile(program), flags, flags.top);
  }).option("--top <n>", "how many of the costliest layers, kinds and ops to list", wholeNumber(0), 10);
}
