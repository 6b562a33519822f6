// Holds the figures of a profile to each other, and to the models' own sizes.
import { compile, estimate, f16, f32, profile, trace } from "tilewright";
import { beforeAll, describe, expect, test } from "vitest";
import { liveBytes, tileMemory } from "../../../compiler/cost/memory.js";
import { assertFits } from "../../../compiler/cost/misfit.js";
import { range, sizeBytes, sum } from "../../../ir/base/shape.js";
import { tiledOf } from "../../../runtime/program.js";
import { graphOf } from "../../../tools/profiler/graph.js";
import { allLayers, layersOf } from "../../../tools/profiler/layers.js";
import { isLiveAt, stepSpread } from "../../../tools/profiler/queries.js";
import { sheetOf } from "../../../tools/profiler/sheet.js";
import { PROGRAMS } from "./support.js";

const byNumber = (a, b) => a - b;

describe.each(Object.entries(PROGRAMS))("the profile of %s", (name, [make, macs]) => {
  let [program, tiled, found] = [];
  beforeAll(async () => {
    program = await make();
    [tiled, found] = [tiledOf(program), profile(program)];
  });

  test("prints as the estimate, and its steps and timeline add up to it", () => {
    expect(JSON.parse(JSON.stringify(found))).toEqual({ ...estimate(program), wall: found.wall });
    found.ops.forEach(({ cycles }, op) => {
      const own = found.steps.filter((step) => step.op === op);
      expect(sum(own.map((step) => step.runs * (step.syncCycles + step.workCycles)))).toBe(cycles);
    });
    for (const { tileCycles, workCycles } of found.steps) expect(Math.max(...tileCycles)).toBe(workCycles);
    expect(Math.max(...found.timeline.map(({ end }) => end))).toBeCloseTo(found.cycles.total, -1);
  });

  test("has the estimate's memory on every tile, and its liveness", () => {
    found.tiles.forEach(({ memory, bytes }, ipu) => {
      for (const tile of range(bytes.length)) {
        const own = Object.fromEntries(Object.entries(memory).map(([name, tiles]) => [name, tiles[tile]]));
        expect(own).toEqual(tileMemory(tiled, ipu, tile));
      }
      for (const place of [{ ipu }, { ipu, tile: 3 }])
        expect(found.liveness(place)).toEqual(liveBytes(tiled, place));
    });
    expect(sum(found.tiles.flatMap(({ bytes }) => [...bytes]))).toBe(found.memory.totalBytes);
  });

  test("gives a trace whose slices nest, and span the run", () => {
    const slices = JSON.parse(found.toTrace()).traceEvents.filter(({ ph }) => ph === "X");
    const ends = ({ ts, dur }) => [Math.round(ts * 1e3), Math.round((ts + dur) * 1e3)];
    for (const thread of new Set(slices.map(({ tid }) => tid))) {
      const open = [];
      const own = slices.filter(({ tid }) => tid === thread).map(ends);
      for (const [start, end] of own.sort((a, b) => a[0] - b[0] || b[1] - a[1])) {
        while (open.at(-1) <= start) open.pop();
        expect(end).toBeLessThanOrEqual(open.at(-1) ?? Infinity);
        open.push(end);
      }
    }
    const device = slices.filter(({ pid }) => pid > 1).flatMap(ends);
    expect(Math.max(...device) - Math.min(...device)).toBeCloseTo(found.seconds * 1e9, -1);
    expect(slices.filter(({ pid }) => pid === 1).map(({ name }) => name)).toContain("mapping to tiles");
  });

  test("has the model's multiply-adds, and their share of the peak", () => {
    expect(sum(found.ops.map((op) => op.macs))).toBe(macs);
    // A GC200's tile does 16 multiply-adds of f32 in a cycle.
    expect(found.shareOfPeak).toBeCloseTo(macs / (16 * 1472 * found.ipus.length * found.cycles.total), 12);
  });

  test("has parts that add up to their totals", () => {
    const { ops, totals, cycles, ipus } = found;
    for (const { total, ...parts } of [cycles, ...[...ops, ...totals.layers].map((each) => each.breakdown)])
      expect(sum(Object.values(parts))).toBe(total);
    for (const list of Object.values(totals)) {
      expect(list.flatMap((total) => total.ops).sort(byNumber)).toEqual(
        [...ops.keys()].filter((op) => ops[op].cycles),
      );
      for (const figure of ["cycles", "macs", "bytesMoved"])
        expect(sum(list.map((total) => total[figure]))).toBe(sum(ops.map((op) => op[figure])));
    }
    // One IPU does all the work of the run, whether or not it has IO tiles to wait for.
    if (ipus.length === 1) expect(cycles.compute).toBe(ipus[0].cycles.compute);
    for (const ipu of ipus) expect(ipu.cycles.total).toBeLessThanOrEqual(cycles.total);
  });

  test("has graphs whose nodes share out the ops of their layer", () => {
    for (const layer of allLayers(layersOf(found.ops))) {
      const { nodes } = graphOf(found, layer, { shows: () => true });
      expect(nodes.flatMap(({ total }) => total.ops).sort(byNumber)).toEqual(
        layer.copies.flat().sort(byNumber),
      );
    }
  });

  test("gives each step a place in the liveness, and counts its idle tiles where it runs", () => {
    const { steps, order, variables, groups } = found;
    expect([...new Set(order)].filter((step) => step >= 0)).toEqual(range(steps.length));
    for (const [number, step] of steps.entries()) {
      const touched = [...step.reads, ...step.writes];
      expect(touched.filter((id) => !isLiveAt(variables[id], order.indexOf(number)))).toEqual([]);
      const { mean, count } = stepSpread(found, step);
      expect(mean * count).toBeCloseTo(sum([...step.tileCycles]));
      if (step.kind === "compute") expect(count).toBe(groups[step.groups[0]].tileCount);
    }
  });

  test("has blocks that cover their tensor, fill their sheet, and fit their bytes", () => {
    const isSound = (variable) => {
      const { shape, blockShape, starts, blockBytes, dtype } = variable;
      const reached = (axis) =>
        [...starts[axis]]
          .sort(byNumber)
          .reduce((end, start) => (start <= end ? start + blockShape[axis] : -1), 0);
      const { rows, columns, inCell } = sheetOf(variable);
      return (
        shape.every((size, axis) => reached(axis) >= size) &&
        inCell.size === rows * columns &&
        sizeBytes({ dtype, shape: blockShape }) <= blockBytes
      );
    };
    expect(found.variables.filter((variable) => !isSound(variable))).toEqual([]);
  });

  test("lists in its findings the cycles that they speak of", () => {
    const { findings, steps, ops } = found;
    const waitIn = (step) => {
      const { most, mean } = stepSpread(found, step);
      return step.kind === "compute" ? step.runs * (most - mean) : 0;
    };
    const measures = {
      "idle-tiles": (op) => sum(steps.filter((step) => step.op === op).map(waitIn)),
      "host-io": (op) => ops[op].breakdown.hostIo,
    };
    for (const { kind, listed } of findings)
      for (const row of listed)
        expect(row.cycles).toBe(Math.round(sum(row.ops.map(measures[kind] ?? ((op) => ops[op].cycles)))));
  });

  if (name.startsWith("shared")) test("calls a function", () => expect(tiled.functions).not.toEqual([]));

  if (name === "a misfit")
    test("names the same step as the error does as the fullest", () => {
      const [
        {
          step,
          ops: [op],
        },
      ] = found.findings;
      expect(() => assertFits(tiled)).toThrow(
        new RegExp(`fullest at step ${step} .*"${found.ops[op].name}"`),
      );
    });
});

test("all that a charged call runs is charged to its op", async () => {
  const { ops, steps } = profile(await PROGRAMS["a shared loop"][0]());
  const looped = steps.filter(({ runs }) => runs === 5).map(({ op }) => ops[op].name);
  expect(looped).toEqual(["a", "b"]);
});

test("a padding channel is no useful work", async () => {
  // ResNet's first convolution, on a smaller image.
  const graph = trace({ x: f16(1, 3, 32, 32), w: f16(64, 3, 7, 7) }, ({ x, w }) => ({
    y: x.conv2d(w, { stride: 2, padding: 3 }),
  }));
  const { ops } = estimate(await compile(graph, { tiles: 64 }));
  expect(ops.find(({ macs }) => macs).macs).toBe(64 * 16 * 16 * 3 * 7 * 7);
});

test("a fused row is named after its costliest op", async () => {
  const graph = trace({ x: f32(64) }, ({ x }) => ({ y: x.mul(3).cos().cast("f16") }));
  const kinds = estimate(await compile(graph, { tiles: 4 })).ops.map(({ kind }) => kind);
  expect(kinds).toContain("cos");
  expect(kinds).not.toContain("cast");
});

test("the blocks of a convolution's input overlap by their halos", async () => {
  const graph = trace({ x: f32(1, 16, 18, 18), w: f32(16, 16, 3, 3) }, ({ x, w }) => ({
    y: x.conv2d(w),
  }));
  const ops = { conv2d: { split: { m: 16, k: 1, n: 1 } } };
  const { variables } = profile(await compile(graph, { tiles: 16, ops }));
  const input = variables.findLast(({ shape }) => shape.join() === "1,1,18,18,16");
  const [rows, columns] = [2, 3].map((axis) => new Set(input.starts[axis]).size);
  expect(rows * columns).toBe(16);
  expect(input.blockShape).toEqual([1, 1, 16 / rows + 2, 16 / columns + 2, 16]);
});
