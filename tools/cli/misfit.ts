// What a command prints when its program does not fit.
import { explainMisfit, explainRemedies } from "../../compiler/cost/misfit.js";
import { addRemedies } from "../../runtime/compile.js";
import { compilePhasesOf, type Program, tiledOf, wrapProgram } from "../../runtime/program.js";
import { estimate, profile } from "../../runtime/report.js";
import type { ModelFlags } from "./flags.js";
import { printReport } from "./report.js";
import { Misfit, onProgress, printMessage } from "./terminal.js";

/** The search takes a while, so it comes after all that can be said without it. */
export async function withRemedies(program: Program, flags: ModelFlags): Promise<Program> {
  if (flags.remedies === false) return program;
  return wrapProgram(await addRemedies(tiledOf(program), { onProgress }), compilePhasesOf(program));
}

/** Says at once that a program does not fit, and why. The error that ends the command then has the remedies. */
export function printMisfit(program: Program): void {
  printMessage(`error: ${explainMisfit(tiledOf(program), estimate(program))}`);
}

export function remediesError(program: Program): Misfit {
  return new Misfit(explainRemedies(tiledOf(program)).replace(/^/gm, "  "));
}

/** A program that does not fit still gets its report. As JSON that lists the remedies, and so has to wait for them. */
export async function requireFit(program: Program, flags: ModelFlags): Promise<void> {
  if (tiledOf(program).allocation.fits) return;
  if (!flags.json) printReport(profile(program), flags);
  printMisfit(program);
  const searched = await withRemedies(program, flags);
  if (flags.json) printReport(profile(searched), flags);
  throw remediesError(searched);
}
