import { describe, expect, test } from "vitest";
import { estimate } from "../../../compiler/cost/estimate.js";
import { trafficOf } from "../../../compiler/cost/exchange-cost.js";
import { timeline } from "../../../compiler/cost/timeline.js";
import { range, sum } from "../../../ir/base/shape.js";
import { repeat, Sketch } from "./sketch.js";

const chips = (count) => range(count).map((ipu) => ({ ipu, role: "compute", firstTile: 0, tileCount: 4 }));

describe("exchange", () => {
  const multicast = (target, receivers) => {
    const s = new Sketch(target);
    const to = s.variable(1000, receivers, { partOf: new Int32Array(receivers.length) });
    return estimate(s.program([s.exchange(s.variable(1000), to, [{ run: 1000 }])])).cycles.total;
  };

  test("takes a cycle a word, however many tiles listen", () => {
    expect(multicast("gc200", [9])).toBe(237 + 1000);
    expect(multicast("gc200", [3, 4, 9, 700])).toBe(237 + 1000);
  });

  test("is twice as fast to pairs of neighbours, on Mk2 only", () => {
    expect(multicast("gc200", [2, 3, 8, 9])).toBe(237 + 500);
    expect(multicast("gc200", [2, 3, 8])).toBe(237 + 1000);
    expect(multicast("gc2", [2, 3, 8, 9])).toBe(264 + 1000);
  });

  test("needs code for each contiguous run, on each side", () => {
    const s = new Sketch();
    const rows = { run: 2, loops: [{ count: 10, from: 8, to: 2 }] };
    const step = s.exchange(s.variable(80, [0]), s.variable(20, [5]), [rows]);
    const { codeBytes } = trafficOf(step.transfers, s.program([step]));
    expect([codeBytes[0], codeBytes[5]]).toEqual([10 * 4, 8]);
  });
});

describe("control flow", () => {
  const FLAG_TEST = 238;
  const s = new Sketch();
  const [x, flag] = [s.variable(2), s.variable(4, [0], { dtype: "bool" })];
  const work = (cycles) => s.compute(x, [], { cycles });
  const loop = s.while(flag, [work(1000), s.if(flag, [work(30)], [work(500)])]);
  const program = s.program([repeat(3, [loop])]);

  test("without counts, is one trip and the slower branch", () => {
    expect(estimate(program).cycles.total).toBe(3 * (1500 + 3 * FLAG_TEST));
  });

  test("follows a run's counts", () => {
    const report = estimate(program, [
      { tests: 1000, taken: 301 },
      { tests: 1003, taken: 1000 },
    ]);
    expect(report.cycles.compute).toBe(1000 * 1000 + 301 * 30 + 699 * 500);
    expect(report.cycles.total).toBe(report.cycles.compute + 2003 * FLAG_TEST);
    expect(sum(report.ops.map((op) => op.cycles))).toBe(report.cycles.total);
  });

  test("a loop that never ran costs only its tests", () => {
    const counts = [
      { tests: 0, taken: 0 },
      { tests: 3, taken: 0 },
    ];
    expect(estimate(program, counts).cycles.total).toBe(3 * FLAG_TEST);
  });

  test("a billion trips are summed in closed form", () => {
    const long = s.program([repeat(1e6, [repeat(1000, [s.call([work(7)])]), repeat(0, [work(9)])])]);
    expect(estimate(long).cycles.total).toBe(7e9);
    expect(timeline(long).at(-1).end).toBe(7e9);
  });

  test("an empty program has a report of plain numbers", () => {
    const report = estimate(new Sketch().program([]));
    expect(JSON.parse(JSON.stringify(report))).toEqual(report);
    expect(report.cycles.total).toBe(0);
  });
});

describe("several clocks", () => {
  function pipeline(stageCycles) {
    const s = new Sketch("gc200", chips(stageCycles.length));
    const values = stageCycles.map((_, group) => s.variable(2, [0], { group }));
    const computes = values.map((value, i) => s.compute(value, [], { cycles: stageCycles[i] }));
    const links = values.slice(1).map((value, i) => s.link(values[i], value));
    // In slot t, stage i works on micro batch t - i.
    const slot = (first, last) => [
      ...computes.slice(first, last + 1),
      ...links.slice(first, last + 1).reverse(),
    ];
    const ramp = range(stageCycles.length - 1);
    const steps = (batches, loop) => [
      ...ramp.flatMap((t) => slot(0, t)),
      ...loop(batches - ramp.length, slot(0, ramp.length)),
      ...ramp.flatMap((t) => slot(t + 1, ramp.length)),
    ];
    return {
      rolled: (batches) => estimate(s.program(steps(batches, (count, body) => [repeat(count, body)]))),
      unrolled: (batches) =>
        estimate(s.program(steps(batches, (count, body) => range(count).flatMap(() => body)))),
    };
  }

  test("equal stages are busy for G of G + S - 1 slots", () => {
    const report = pipeline([1e6, 1e6, 1e6, 1e6]).rolled(12);
    expect(report.utilisation).toBeCloseTo(12 / 15, 2);
    expect(report.linkCycles).toBeGreaterThan(0);
    expect(report.ipus.map((ipu) => ipu.cycles.compute)).toEqual([12e6, 12e6, 12e6, 12e6]);
  });

  test.each([[[5000, 9000, 2000, 7000]], [[100, 100, 100, 90_000]], [[9000, 100, 9001]]])(
    "the closed form equals playing every trip of %j",
    (stages) => expect(pipeline(stages).rolled(300).cycles).toEqual(pipeline(stages).unrolled(300).cycles),
  );

  test("IO tiles hide a transfer behind compute", () => {
    const total = (ioGroup) => {
      const s = new Sketch("gc200", [...chips(1), { ipu: 0, role: "io", firstTile: 4, tileCount: 4 }]);
      const [buffer, x] = [s.variable(2, [4 * ioGroup], { group: ioGroup }), s.variable(2)];
      const body = [
        s.stream(buffer, "in", 100),
        s.exchange(buffer, x, [{ run: 2 }]),
        s.compute(x, [], { cycles: 12_000 }),
      ];
      return estimate(s.program([repeat(100, body)])).cycles.total;
    };
    expect(total(1) / total(0)).toBeCloseTo(0.51, 1);
  });

  test("the four chips of a machine share the host's bandwidth", () => {
    const seconds = (target) => {
      const s = Object.assign(new Sketch(target), { replicas: 16 });
      return estimate(s.program([s.stream(s.variable(31_250, range(1000)), "in")])).seconds;
    };
    // 125 MB at the measured 3.3 GB/s.
    expect(seconds("gc200")).toBeCloseTo(0.125 / 3.3, 4);
    expect(seconds("pod16")).toBeCloseTo(0.5 / 3.3, 4);
  });
});
