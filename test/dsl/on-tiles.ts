import { compile, type Engine, type Program } from "tilewright";
import { type Case, combine } from "./cases.js";

/** Compiles the cases as one graph, and compares what an engine gives with PyTorch. */
export async function checkOnTiles(
  cases: readonly Case[],
  tiles: number,
  open: (program: Program) => Promise<Engine>,
): Promise<void> {
  const { graph, inputs, check } = combine(cases);
  const engine = await open(await compile(graph, { tiles }));
  check(await engine.run(inputs).finally(() => engine.close()));
}
