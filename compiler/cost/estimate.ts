// Cycles and memory of a program, from the program alone.

import { isFloat } from "../../ir/base/dtype.js";
import { addToGroup } from "../../ir/base/grouped.js";
import { product, range, sum } from "../../ir/base/shape.js";
import type { BranchCount } from "../../ir/program/device.js";
import { batchedInputs } from "../../ir/program/options.js";
import type { OpId, Program, Step } from "../../ir/program/program.js";
import { accessesOf, ipuCount, tileLimit } from "../../ir/program/walk.js";
import { stepCounts } from "./flow.js";
import { layerOf } from "./layers.js";
import { streamingBytesOf, tileMemory } from "./memory.js";
import type { Cycles, IpuReport, MemoryReport, OpReport, Report } from "./report.js";
import { stepCosts } from "./step-cost.js";
import { criticalPath, type Parts } from "./timeline.js";
import { peakMacs } from "./vertex-cost.js";

/** A step, and how often a run pays for it. */
type Counted = readonly [step: Step, count: number];

function ratio(a: number, b: number): number {
  return b ? a / b : 0;
}

function cyclesOf({ compute, exchange, link, remote, sync, hostIo }: Parts): Cycles {
  const parts = { compute, exchange: exchange + link + remote, sync, hostIo };
  return { total: sum(Object.values(parts)), ...parts };
}

function partsOf(steps: readonly Counted[], program: Program): Parts {
  const costOf = stepCosts(program);
  const parts = { compute: 0, exchange: 0, link: 0, remote: 0, sync: 0, hostIo: 0 };
  for (const [step, count] of steps) {
    const { sync, work, activity } = costOf(step);
    parts.sync += Math.round(sync * count);
    parts[activity] += Math.round(work * count);
  }
  return parts;
}

/** Multiply-adds that a step gives the matrix units, padding included. */
function issuedMacs(step: Step): number {
  if (step.kind !== "compute") return 0;
  return sum(
    step.vertices.map(({ type, tiles }) =>
      type.form === "matmul"
        ? product([
            tiles.length,
            type.batch,
            type.rows,
            type.inOffsets.length,
            type.inGrain,
            type.outGroups,
            type.outGrain,
          ])
        : 0,
    ),
  );
}

function opReport(id: OpId, steps: readonly Counted[], program: Program): OpReport {
  const { name, kind, source, plan, product: work } = program.ops[id];
  const { target } = program;
  const costOf = stepCosts(program);
  const breakdown = cyclesOf(partsOf(steps, program));
  let [macs, peak] = [0, 0];
  if (work) {
    // A serial split runs some steps several times for one product, so the rarest step counts products.
    const counts = steps.filter(([step]) => step.kind === "compute").map(([, count]) => count);
    const issued = sum(steps.map(([step, count]) => issuedMacs(step) * count));
    const products = Math.min(...counts, issued ? Math.floor(ratio(issued, work.macs) + 1e-9) : Infinity);
    macs = counts.length ? Math.round(work.macs * products) : 0;
    if (isFloat(work.input) && isFloat(work.partials))
      peak = target.tiles * peakMacs(target, work.input, work.partials);
  }
  return {
    name,
    kind,
    ...layerOf(program.ops[id], program.graph),
    source,
    plan,
    cycles: breakdown.total,
    breakdown,
    macs,
    ...(work && { sizes: work.sizes }),
    shareOfPeak: ratio(macs, peak * breakdown.total),
    bytesMoved: Math.round(sum(steps.map(([step, count]) => costOf(step).bytesMoved * count))),
  };
}

function memoryReport(program: Program, ipu: number): MemoryReport {
  const tileBytes = [...program.allocation.tileBytes[ipu]];
  const maxTileBytes = Math.max(...tileBytes);
  const tile = tileBytes.indexOf(maxTileBytes);
  return {
    fits: maxTileBytes <= program.target.tileBytes,
    maxTileBytes,
    totalBytes: sum(tileBytes),
    tileCapacityBytes: program.target.tileBytes,
    fullestTile: { ipu, tile, bytes: tileMemory(program, ipu, tile) },
  };
}

/** The tiles that hold something that a run touches. */
function tilesUsed(steps: readonly Counted[], program: Program, ipu: number): number {
  const mappings = new Set<Int32Array>();
  for (const [step] of steps) {
    const { reads, writes } = accessesOf(step, program);
    for (const { tiles, group } of [...reads, ...writes].map((id) => program.variables[id]))
      if (program.groups[group].ipu === ipu) mappings.add(tiles);
  }
  const used = new Uint8Array(tileLimit(program));
  for (const tiles of mappings) for (let block = 0; block < tiles.length; block++) used[tiles[block]] = 1;
  return sum([...used]);
}

function ipuReport(steps: readonly Counted[], program: Program, ipu: number, runCycles: number): IpuReport {
  const costOf = stepCosts(program);
  const own = program.groups.findIndex((group) => group.ipu === ipu && group.role === "compute");
  const parts = partsOf(
    steps.filter(([step]) => costOf(step).groups.includes(own)),
    program,
  );
  const cycles = cyclesOf(parts);

  return {
    ipu,
    cycles,
    linkCycles: parts.link,
    utilisation: ratio(cycles.total, runCycles),
    memory: memoryReport(program, ipu),
    streamingBytes: streamingBytesOf(program, ipu),
    tilesUsed: tilesUsed(steps, program, ipu),
  };
}

/** Unless told, axis 0 of the first input that is not shared is taken to be the batch. */
export function microBatchSize({ graph, options }: Pick<Program, "graph" | "options">): number {
  return (
    options.samplesPerBatch ||
    (Object.values(batchedInputs(graph, options)).find(({ shape }) => shape.length)?.shape[0] ?? 1)
  );
}

function samplesPerRun({ graph, options }: Program): number {
  return (
    microBatchSize({ graph, options }) *
    options.deviceIterations *
    options.gradientAccumulation *
    (options.replicationFactor / options.inputGroups.size)
  );
}

/** Without a run's `branches`, a `while` makes one trip and an `if` takes its slower side. */
export function estimate(program: Program, branches?: readonly BranchCount[]): Report {
  const steps = [...stepCounts(program, branches)];
  const byOp = new Map<OpId, Counted[]>();
  for (const counted of steps) {
    const [step] = counted;
    if ("op" in step) addToGroup(byOp, step.op, counted);
  }
  const path = criticalPath(program, branches);
  const cycles = cyclesOf(path);
  const seconds = cycles.total / program.target.clockHz;
  const ipus = range(ipuCount(program)).map((ipu) => ipuReport(steps, program, ipu, cycles.total));
  const memories = ipus.map(({ memory }) => memory);
  const ops = [...byOp].map(([id, own]) => opReport(id, own, program));
  return {
    version: 1,
    target: program.target.name,
    options: program.options,
    cycles,
    linkCycles: path.link,
    streamingCycles: path.remote,
    seconds,
    samplesPerSecond: ratio(samplesPerRun(program), seconds),
    shareOfPeak: ratio(sum(ops.map((op) => op.shareOfPeak * op.cycles)), cycles.total * ipus.length),
    utilisation: sum(ipus.map(({ utilisation }) => utilisation)) / ipus.length,
    memory: {
      ...memories.reduce((a, b) => (b.maxTileBytes > a.maxTileBytes ? b : a)),
      totalBytes: sum(memories.map(({ totalBytes }) => totalBytes)),
    },
    tilesUsed: sum(ipus.map((ipu) => ipu.tilesUsed)),
    ops,
    ipus,
    remedies: program.remedies,
  };
}
