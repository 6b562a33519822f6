// Finds the IPUs that a program takes and hardly uses.
import { listSome } from "../../ir/base/messages.js";
import type { Report } from "./report.js";

/** An IPU is almost empty under this share of its memory and, in a pipeline, of the busiest IPU's work. */
const ALMOST_EMPTY = 0.1;

export function describeEmptyIpus({ ipus, options }: Pick<Report, "ipus" | "options">): string | undefined {
  const work = ipus.map(({ cycles, linkCycles }) => cycles.total - linkCycles);
  // Stages that take turns add only memory. So do a pipeline's, unless they take work off the others.
  const empty = ipus.filter(
    ({ memory, ipu }) =>
      memory.totalBytes < ALMOST_EMPTY * options.tiles * memory.tileCapacityBytes &&
      (options.execution === "sharded" || work[ipu] < ALMOST_EMPTY * Math.max(...work)),
  );
  if (ipus.length < 2 || !empty.length) return undefined;
  const { tensorParallel } = options;
  const count = empty.length * tensorParallel;
  const which = `${tensorParallel > 1 ? "stage" : "IPU"} ${listSome(empty.map(({ ipu }) => String(ipu)))}`;
  return `${count} of the ${options.ipus} IPUs ${count > 1 ? "are" : "is"} almost empty (${which})`;
}
