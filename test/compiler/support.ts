import { expect } from "vitest";
import { compileGraph, decide, emitProgram, map, partition } from "../../compiler/compile.js";
import { looseLimits } from "../../compiler/fit/limits.js";
import { shareCode } from "../../compiler/fit/outline.js";
import { jobFor } from "../../compiler/job.js";
import { verifyMappedGraph } from "../../compiler/mapped/verify.js";
import { fuseGraph, leastBytesOf } from "../../compiler/passes/analyse.js";
import { verify } from "../../ir/program/verify.js";
import { openSimulator } from "../../sim-wasm/simulator.js";
import { Reference } from "../support/reference.js";

/** Runs a program `runs` times from the graph's initial state, and gives each run's flat outputs. */
export async function runProgram(program, inputs, mode, runs = 1) {
  return runOn(
    await openSimulator(program, { threads: 1, checked: false, ...mode }, {}),
    program,
    inputs,
    runs,
  );
}

/** The same on a device that is open, which it closes. With `last`, what that entry point gives comes after the runs'. */
export async function runOn(device, program, inputs, runs = 1, last?) {
  const states = new Map(program.graph.states.map((state) => [state.key, state.cell]));
  const supply = ({ value, role, name }) =>
    value ?? (role === "input" ? inputs[name] : states.get(name).read({ seed: 0, key: name }));
  try {
    await device.execute("load", supply);
    await device.execute("configure", supply);
    const results = [];
    for (let run = 0; run < runs; run++)
      results.push(Object.fromEntries((await device.execute("run", supply)).arrays));
    if (last) results.push(Object.fromEntries((await device.execute(last, supply)).arrays));
    return results;
  } finally {
    await device.close();
  }
}

/** As numbers, since a sum of zeros may have either sign. */
export function expectSameNumbers(actual, expected, what) {
  const values = (array) => (array?.dtype === "f16" ? array.toFloat32() : (array?.data ?? []));
  const [got, wanted] = [values(actual), values(expected)];
  expect(got.length, what).toBe(wanted.length);
  const wrong = wanted.findIndex((value, i) => value !== got[i] && !Object.is(value, got[i]));
  if (wrong >= 0) expect(got[wrong], `${what}[${wrong}]`).toBe(wanted[wrong]);
}

/** Two runs, verified, against the reference interpreter. Every mode must give the same bits. */
export async function checkGraph(example, options, modes?) {
  return checkProgram(await compileGraph(example.graph, options), example, modes);
}

export async function checkProgram(program, { graph, inputs }, modes = [{ checked: true }]) {
  verify(program);
  if (!program.allocation.fits) return false;
  const reference = await Reference.open(graph);
  const expected = [await reference.run(inputs), await reference.run(inputs)];
  let first = null;
  for (const mode of modes) {
    const results = await runProgram(program, inputs, mode, 2);
    for (const [run, outputs] of expected.entries())
      for (const [name, value] of Object.entries(outputs))
        expectSameNumbers(results[run][name], value, `run ${run}: ${name}`);
    const bits = results.flatMap((outputs) =>
      Object.values(outputs).map(({ data }) => Buffer.from(data.buffer, data.byteOffset, data.byteLength)),
    );
    first ??= bits;
    expect(
      bits.every((each, i) => each.equals(first[i])),
      `the bits of ${JSON.stringify(mode)}`,
    ).toBe(true);
  }
  return true;
}

/** The graph's program as it is, and with every repeated region as a function. */
export async function inlineAndShared(graph, options) {
  const job = jobFor(graph, options);
  const inline = await decide(job, async () => undefined);
  const shared = shareCode(inline.mapped, new Array(job.options.ipus).fill(Infinity), job.memo);
  verifyMappedGraph(shared);
  return [await emitProgram(job, inline), await emitProgram(job, { ...inline, mapped: shared })];
}

/** The graph's program under the limits that `change` makes of the loose ones, whether or not it needs them. */
export async function compileUnder(graph, options, change) {
  const job = jobFor(graph, options, { dump: async () => {} });
  const partitioned = await partition(job);
  return emitProgram(job, await map(partitioned, change(looseLimits(job.options, true), partitioned)));
}

/** Limits that leave the graph's temporaries this share of what they would take whole. */
export function squeezed(share) {
  return (limits, { job, run }) => {
    const fused = fuseGraph(run, job.graph, job.options);
    const tensorBytes = leastBytesOf(fused).map((bytes, ipu) => {
      const persistent = fused.persistentBytes[ipu];
      return (persistent + share * (bytes - persistent)) / job.options.tiles;
    });
    return { ...limits, tensorBytes, tight: true };
  };
}
