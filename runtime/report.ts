import { estimate as estimateTiled } from "../compiler/cost/estimate.js";
import { entryBranches } from "../compiler/cost/flow.js";
import type { Report } from "../compiler/cost/report.js";
import type { BranchCount } from "../ir/program/device.js";
import { profileOf } from "../tools/profiler/profile.js";
import type { Profile } from "../tools/profiler/types.js";
import { type EntryOptions, entryIndex } from "./entry-points.js";
import { compileMsOf, compilePhasesOf, type Program, tiledOf } from "./program.js";
import { replanner } from "./replan.js";

function branchesFor(program: Program, options: EntryOptions | undefined): BranchCount[] | undefined {
  const tiled = tiledOf(program);
  return options?.entry === undefined
    ? undefined
    : entryBranches(tiled, entryIndex(tiled.graph, options.entry));
}

/** Predicts cycles and memory. It needs no data and reads no weights. */
export function estimate(program: Program, options: EntryOptions): Report;
export function estimate(program: Program): Report;
export function estimate(program: Program, options?: EntryOptions): Report {
  return estimateTiled(tiledOf(program), branchesFor(program, options));
}

/** The estimate in full: findings, steps, tiles and variables. It runs nothing, and the program need not fit. */
export function profile(program: Program, options: EntryOptions): Profile;
export function profile(program: Program): Profile;
export function profile(program: Program, options?: EntryOptions): Profile {
  const wall = { compileMs: compileMsOf(program), runMs: [] };
  return profileOf(tiledOf(program), {
    wall,
    replan: replanner(tiledOf(program)),
    branches: branchesFor(program, options),
    hostPhases: compilePhasesOf(program),
  });
}
