import type { Command } from "commander";
import { writeFileAtomically } from "../../../formats/files.js";
import type { Arrays } from "../../../runtime/engine.js";
import { checkInputs } from "../../../runtime/inputs.js";
import { type Program, tiledOf } from "../../../runtime/program.js";
import { profile } from "../../../runtime/report.js";
import { isQuickToRetry } from "../../profiler/profile.js";
import type { Profile } from "../../profiler/types.js";
import { withEngine } from "../engine.js";
import { type ModelFlags, modelCommand } from "../flags.js";
import { printMisfit, remediesError, withRemedies } from "../misfit.js";
import { loadModel } from "../model.js";
import { titleOf } from "../paths.js";
import { printFindings, printReport } from "../report.js";
import { onProgress, printMessage } from "../terminal.js";

interface ProfileFlags extends ModelFlags {
  readonly out?: string;
  readonly trace?: string;
  readonly run: boolean;
  readonly gains?: boolean;
}

/** A run adds the trip counts of loops that depend on data, and the host's phases. */
function afterRun(program: Program, inputs: Arrays): Promise<Profile> {
  checkInputs(tiledOf(program), inputs);
  return withEngine(program, {}, async (engine, task) => {
    await engine.run(inputs, { signal: task.signal });
    return engine.profile();
  });
}

async function run(model: string, flags: ProfileFlags): Promise<void> {
  const { program: compiled, inputs } = await loadModel(model, flags);
  const { fits } = tiledOf(compiled).allocation;
  if (!fits) printMisfit(compiled);
  // The page lists the remedies.
  const program = fits ? compiled : await withRemedies(compiled, flags);
  const runs = flags.run && fits && Object.keys(inputs).length > 0;
  const result = runs ? await afterRun(program, inputs) : profile(program);
  const gains = flags.gains ?? isQuickToRetry(result);
  const findings = gains ? await result.predictGains({ onProgress }) : result.findings;
  if (flags.out) await writeFileAtomically(flags.out, await result.toHtml({ title: titleOf(model), gains }));
  if (flags.trace) await writeFileAtomically(flags.trace, result.toTrace());
  printReport(flags.json ? { ...result, ...{ totals: result.totals, findings } } : result, flags);
  if (!flags.json) printFindings(findings, result);
  if (!gains && flags.gains === undefined && findings.some(({ suggestions }) => suggestions.length))
    printMessage("the program is large, so its suggestions were not tried; --gains compiles it with each");
  for (const path of [flags.out, flags.trace]) if (path) printMessage(`wrote ${path}`);
  if (!fits) throw remediesError(program);
}

export function profileCommand(): Command {
  const about = {
    name: "profile",
    description: "show where the cycles and bytes go; with --input it runs the model first",
    example: "resnet50.onnx --half -o report.html --trace trace.json",
  };
  return modelCommand(about, run)
    .option("-o, --out <file.html>", "write the report as one self-contained page")
    .option("--trace <file.json>", "write the timeline and the host's phases for Perfetto")
    .option("--no-run", "take only the sizes from --input")
    .option("--gains", "compile again with each suggested option, even if the program is large")
    .option("--no-gains", "do not predict what the suggested options gain");
}
