import type { CompileContext } from "../compiler/job.js";
import { Memo } from "../compiler/mapped/memo.js";
import { withWeightStorage } from "../compiler/passes/weight-storage.js";
import type { Noting } from "../dsl/types/sizes.js";
import { pick } from "../ir/base/checks.js";
import { badInput } from "../ir/base/errors.js";
import { showValue } from "../ir/base/messages.js";
import { inPhases } from "../ir/base/phases.js";
import { TASK_FIELDS, type TaskOptions, throwIfCancelled } from "../ir/base/progress.js";
import type { Graph, Signature } from "../ir/graph/graph.js";
import { isGraph } from "../ir/graph/graph.js";
import { type CompileOptions, withRandomState } from "../ir/program/options.js";
import type { Program as TiledProgram } from "../ir/program/program.js";
import {
  CACHE_FIELDS,
  type CacheOptions,
  COMPILE_FIELDS,
  checkCombination,
  checkOptions,
  type Given,
} from "./options.js";
import { type Program, wrapProgram } from "./program.js";
import { withOwnRandomState } from "./random-state.js";
import type { Run } from "./types.js";

/** Tiles a graph across the IPU. A program that does not fit is still returned, so that it can be estimated. */
export function compile<
  Input extends string,
  Output extends string,
  Types extends Signature = Signature,
  const P = unknown,
  K = unknown,
>(
  graph: Graph<Input, Output, Types>,
  options?: Noting<P, Given<CompileOptions> & CacheOptions & TaskOptions, K>,
): Promise<Program<Input, Output, Run<Types, P, K>>>;
export async function compile(
  graph: Graph,
  options: Given<CompileOptions> & CacheOptions & TaskOptions = {},
): Promise<Program> {
  if (!isGraph(graph))
    throw badInput(`compile: expected a graph from trace() or importOnnx(), but got ${showValue(graph)}`);
  checkOptions(options, COMPILE_FIELDS, CACHE_FIELDS, TASK_FIELDS);
  // A copy, so that the program does not change when the caller's object does.
  const wanted: CompileOptions = JSON.parse(JSON.stringify(pick(options as CompileOptions, COMPILE_FIELDS)));
  checkCombination(graph, wanted);
  throwIfCancelled(options.signal);

  const own = withOwnRandomState(withRandomState(withWeightStorage(graph, wanted), wanted));
  const { dump, verbose } = options;
  const cacheDir = options.cacheDir ?? globalThis.process?.env.TILEWRIGHT_CACHE_DIR;
  const [tiled, phases] = await inPhases("compile", options, async (task) => {
    const memo = new Memo();
    const build = async (): Promise<TiledProgram> =>
      (await import("../compiler/compile.js")).compileGraph(own, wanted, {
        ...task,
        memo,
        dump: dump ? await (await import("./dump.js")).dumpInto(dump) : undefined,
      });
    // A cached program has been through no passes.
    const program = await (cacheDir && !dump
      ? (await import("./stored/cache.js")).cached(cacheDir, own, wanted, build, verbose)
      : build());
    return options.remedies === false ? program : addRemedies(program, { ...task, memo });
  });
  return wrapProgram(tiled, phases);
}

/** If the program does not fit, searches for the changes under which it would. */
export async function addRemedies(program: TiledProgram, context: CompileContext): Promise<TiledProgram> {
  if (program.allocation.fits) return program;
  const { findRemedies } = await import("../compiler/remedies.js");
  return { ...program, remedies: await findRemedies(program, context), searchedForRemedies: true };
}
