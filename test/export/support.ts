import { openPoplar } from "../../src/hw-backend/device.js";
import type { Program } from "../../src/program/program.js";
import { inStandIn, type StandInOptions } from "../support/stand-in.js";

/** Runs a program that was written by hand, and gives its outputs. */
export async function runDraft(program: Program, inputs, options: StandInOptions = {}) {
  const { device = "ipu", flags } = options;
  const opened = await inStandIn(options, () => openPoplar(program, { device, flags }));
  try {
    return Object.fromEntries((await opened.execute("run", (port) => inputs[port.name])).arrays);
  } finally {
    await opened.close();
  }
}
