// Layers that share code to save a tile's memory are written out again for the host, which has memory to spare.
// Fast mode then sees through the copies into and out of their functions, and prepares each layer's weights once.
// Other calls stay, since a pipeline makes many to one function with the same weights.
import type { Program, Sequence, Step } from "../../ir/program/program.js";
import { allSteps, mapChildren, mapEntries } from "../../ir/program/walk.js";

function callsSharedLayer(step: Step): step is Extract<Step, { kind: "call" }> {
  return step.kind === "call" && step.chargedTo !== undefined;
}

export function withLayersInlined(program: Program): Program {
  if (!allSteps(program).some(callsSharedLayer)) return program;
  const inlined = (sequence: Sequence): Sequence =>
    sequence.flatMap((step) =>
      callsSharedLayer(step) ? inlined(program.functions[step.callee]) : mapChildren(step, inlined),
    );

  return {
    ...program,
    functions: program.functions.map(inlined),
    entries: mapEntries(program.entries, inlined),
  };
}
