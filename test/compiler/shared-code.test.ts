import { expect, test } from "vitest";
import { decide } from "../../compiler/compile.js";
import { estimate } from "../../compiler/cost/estimate.js";
import { shareCode } from "../../compiler/fit/outline.js";
import { streamed } from "../../compiler/fit/streaming.js";
import { jobFor } from "../../compiler/job.js";
import { verify } from "../../ir/program/verify.js";
import { allSteps } from "../../ir/program/walk.js";
import { REPEATED } from "./shared-cases.js";
import { inlineAndShared, runProgram } from "./support.js";

test.each(Object.keys(REPEATED))("sharing the code of repeated layers changes no bit: %s", async (name) => {
  const { graph, inputs, options } = REPEATED[name]();
  const [inline, shared] = await inlineAndShared(graph, options);
  verify(shared);
  expect(shared.functions.length).toBeGreaterThan(inline.functions.length);
  const expected = await runProgram(inline, inputs, { checked: false }, 3);
  for (const checked of [true, false])
    expect(await runProgram(shared, inputs, { checked }, 3)).toEqual(expected);
});

test("every op is charged its own work when functions call functions", async () => {
  const { graph, options } = REPEATED["recomputed blocks"]();
  const [inline, shared] = await inlineAndShared(graph, options);
  expect(shared.functions.flat().some(({ kind }) => kind === "call")).toBe(true);
  const products = (program) => estimate(program).ops.filter(({ macs }) => macs);
  const cycles = new Map(products(shared).map(({ name, cycles }) => [name, cycles]));
  for (const { name, cycles: own } of products(inline))
    expect(cycles.get(name), name).toBeGreaterThanOrEqual(0.9 * own);
});

test("a transfer inside a shared function has a row in every layer that calls it", async () => {
  const { graph, options } = REPEATED["recomputed blocks"]();
  const job = jobFor(graph, options);
  const { mapped } = await decide(job, async () => undefined);
  const offChip = { ...job.options.offChip, activations: true };
  const shared = streamed({
    ...shareCode(mapped, [Infinity], job.memo),
    options: { ...job.options, offChip },
  });
  const transfers = allSteps(shared).flatMap((call) =>
    call.kind === "call" && call.chargedTo
      ? shared.functions[call.callee].flatMap((step) =>
          step.kind === "remote" ? step.op in call.chargedTo : [],
        )
      : [],
  );
  expect(new Set(transfers)).toEqual(new Set([true]));
});
