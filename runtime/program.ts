// The program as users hold it. What is inside may change with any release, so none of it shows.

import { badInput } from "../ir/base/errors.js";
import { showValue } from "../ir/base/messages.js";
import type { HostPhase } from "../ir/base/phases.js";
import type { TensorType } from "../ir/base/shape.js";
import type { Tag, tag } from "../ir/base/tag.js";
import type { Signature } from "../ir/graph/graph.js";
import type { ResolvedOptions } from "../ir/program/options.js";
import type { Program as TiledProgram } from "../ir/program/program.js";
import { runInputTypes } from "./inputs.js";

/** A compiled graph, to estimate, simulate, export or save. */
export interface Program<
  Input extends string = string,
  Output extends string = string,
  Types extends Signature = Signature,
> {
  readonly [tag]?: Tag<[Types]>;
  /** What one run takes: all its micro batches, along axis 0. */
  readonly inputs: Readonly<Record<Input, TensorType>>;
  /** What one run gives. */
  readonly outputs: Readonly<Record<Output, TensorType>>;
  readonly options: ResolvedOptions;
}

const INSIDE = new WeakMap<object, { tiled: TiledProgram; phases: readonly HostPhase[] }>();

export function wrapProgram<Input extends string, Output extends string>(
  tiled: TiledProgram,
  phases: readonly HostPhase[] = [],
): Program<Input, Output> {
  const program: Program = Object.freeze({
    inputs: runInputTypes(tiled),
    outputs: Object.fromEntries(
      Object.entries(tiled.outputs).filter(([name]) => name !== tiled.traps?.output),
    ),
    options: tiled.options,
  });
  INSIDE.set(program, { tiled, phases });
  return program as Program<Input, Output>;
}

export function tiledOf(program: Program): TiledProgram {
  const tiled = INSIDE.get(program)?.tiled;
  if (tiled) return tiled;
  const given = "body" in Object(program) ? "a graph; compile it first" : showValue(program);
  throw badInput(`expected a program from compile() or loadProgram(), but got ${given}`);
}

/** How the program was compiled, or read from a file: the whole first. */
export function compilePhasesOf(program: Program): readonly HostPhase[] {
  return INSIDE.get(program)?.phases ?? [];
}

/** How long the program took to compile, or to read from a file. */
export function compileMsOf(program: Program): number {
  const [whole] = compilePhasesOf(program);
  return whole ? whole.endMs - whole.startMs : 0;
}

export function checkTrains(caller: string, { graph }: Pick<TiledProgram, "graph">): void {
  if (!graph.training) throw badInput(`${caller}: this engine does not train; use trainingModel`);
}
