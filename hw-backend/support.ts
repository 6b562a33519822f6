// What the simulator runs, but Poplar does not or may not.
import { unsupported } from "../ir/base/errors.js";
import { ipusOfOneRank } from "../ir/program/options.js";
import type { Program } from "../ir/program/program.js";
import { allSteps } from "../ir/program/walk.js";

export function checkExportable({ target, graph, outputs }: Program): void {
  if (target.generation === "mk1") {
    throw unsupported(
      `the Poplar backend needs a Mk2 IPU, but the target is "${target.name}"; compile for "gc200", "bow" or "c600"`,
    );
  }
  const names = [
    ...Object.keys(graph.inputs),
    ...Object.keys(outputs),
    ...graph.states.map(({ key }) => key),
  ];
  if (names.includes("__metadata__"))
    throw unsupported(
      'the Poplar backend keeps arrays as safetensors, which reserves the name "__metadata__"; choose another',
    );
}

/** Graphcore's Communication Library guide, "Terminology and concepts". */
const MOST_IPUS_IN_A_REPLICA = 16;

/** What the simulator runs, but Graphcore's guides say that the SDK does not. */
export function hardwareWarnings(program: Program): string[] {
  const { replicas, options } = program;
  const ipus = ipusOfOneRank(options);
  const warnings: string[] = [];
  if (!Number.isInteger(Math.log2(replicas)))
    warnings.push(
      `no device can run this export: it has ${replicas} replicas, and devices have a power of two of IPUs; make "replicationFactor" and "tensorParallel" powers of two`,
    );
  if (replicas > 1 && ipus > MOST_IPUS_IN_A_REPLICA)
    warnings.push(
      `Poplar may refuse this export: each replica has ${ipus} IPUs, and Graphcore documents replicas of at most ${MOST_IPUS_IN_A_REPLICA}; lower "ipus"`,
    );
  const vertices = allSteps(program).flatMap((step) => (step.kind === "compute" ? step.vertices : []));
  if (vertices.some(({ type }) => type.form === "loops" && type.generator?.draws))
    warnings.push(
      'on an IPU this export draws other random numbers than the simulator, so `make check` will find a difference; check it with "randomBits": "portable" first',
    );
  return warnings;
}
