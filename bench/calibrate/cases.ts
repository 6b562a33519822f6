// Everything that calibration compiles, as one list.
import { type CompileOptions, compile, estimate, type Graph } from "tilewright";
import { APPLICATIONS } from "./applications.js";
import { MODELS } from "./models.js";
import { type Figure, publishedFigures } from "./published.js";
import { ourCycles } from "./workloads.js";

export interface Measurement {
  /** Without host transfers. */
  readonly cycles: number;
  readonly fits: boolean;
  readonly maxTileBytes?: number;
}

export interface Case {
  readonly id: string;
  readonly kind: Figure["kind"] | "application" | "model";
  /** The published cycles, if there are any. */
  readonly theirs?: number;
  readonly figure?: Figure;
  measure(): Promise<Measurement | undefined>;
}

export type Result = Case & Measurement;

/** For one micro batch. */
async function measure(graph: Graph, options: CompileOptions): Promise<Measurement> {
  const { cycles, memory } = estimate(await compile(graph, { ...options, remedies: false }));
  return {
    cycles: Math.round((cycles.total - cycles.hostIo) / (options.gradientAccumulation ?? 1)),
    fits: memory.fits,
    maxTileBytes: memory.maxTileBytes,
  };
}

/** The slowest come first, so that the processes finish together. */
export const CASES: readonly Case[] = [
  ...APPLICATIONS.map(
    ({ id, cycles, build }): Case => ({
      id,
      kind: "application",
      theirs: cycles,
      measure() {
        const { graph, options } = build();
        return measure(graph, options);
      },
    }),
  ),
  ...Object.entries(MODELS).map(
    ([id, build]): Case => ({ id, kind: "model", measure: () => measure(...build()) }),
  ),
  ...publishedFigures()
    .reverse()
    .map(
      (figure): Case => ({
        id: figure.id,
        kind: figure.kind,
        theirs: figure.cycles,
        figure,
        measure: () => ourCycles(figure),
      }),
    ),
];
