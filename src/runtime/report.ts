import { estimate as estimateTiled } from "../estimate/estimate.js";
import type { Report } from "../estimate/report.js";
import { type Program, tiledOf } from "./program.js";

/** The estimate, with what runs have shown. */
export interface Profile extends Report {
  /** On this host. Each run's time is from data in to data out, without the loading of weights. */
  readonly wall: { readonly compileMs: number; readonly runMs: readonly number[] };
  /** Of the last run, if hardware counted them. */
  readonly measuredCycles?: number;
}

/** Predicts cycles and memory. It needs no data and reads no weights. */
export function estimate(program: Program): Report {
  return estimateTiled(tiledOf(program));
}
