import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { estimate } from "../../../compiler/cost/estimate.js";
import { assertFits } from "../../../compiler/cost/misfit.js";
import type { TilewrightError } from "../../../ir/base/errors.js";
import { range, sum } from "../../../ir/base/shape.js";
import { liveness } from "../../../ir/program/liveness.js";
import { verify } from "../../../ir/program/verify.js";
import { accessesOf } from "../../../ir/program/walk.js";
import { matmulVertex } from "../../../ir/vertex/kinds/matmul.js";
import { randomFrom } from "../../sim-wasm/support.js";
import { repeat, Sketch } from "./sketch.js";

const KIB = 256;
const bytesOf = (program) => estimate(program).memory.fullestTile.bytes;
const lifeOf = (program, id) => liveness(program).intervals[id].map(({ start, end }) => [start, end]);

describe("liveness", () => {
  test("a value from before a loop lasts to its end; one made inside does not", () => {
    const s = new Sketch();
    const [a, b, c] = range(3).map(() => s.variable(2));
    const program = s.program([
      s.compute(a),
      repeat(2, [s.compute(b, [a]), s.compute(c, [b]), s.compute(c)]),
    ]);
    expect(lifeOf(program, a)).toEqual([[0, 4]]);
    expect(lifeOf(program, b)).toEqual([[2, 3]]);
  });

  test("a function's temporary is dead between calls, even if it is written in pieces", () => {
    const s = new Sketch();
    const [a, local] = range(2).map(() => s.variable(4));
    const first = s.exchange(a, local, [{ run: 2 }]);
    const call = s.call([first, s.exchange(a, local, [{ run: 1, toOffset: 2 }]), s.compute(a, [local])]);
    const program = s.program([s.compute(a), call, s.compute(a), call]);
    expect(lifeOf(program, local)).toEqual([
      [2, 4],
      [7, 9],
    ]);
    expect(liveness(program).births.get(first)).toEqual([local]);
  });

  test("what passes between functions that several stages call is not live at a stage's call", () => {
    const s = new Sketch();
    const [a, passed] = range(2).map(() => s.variable(4));
    const [makes, uses] = [s.call([s.compute(passed)]), s.call([s.compute(a, [passed])])];
    const stages = range(2).map(() => s.call([s.compute(a), { ...makes }, { ...uses }]));
    expect(lifeOf(s.program(stages), passed)).toEqual([
      [3, 5],
      [9, 11],
    ]);
  });

  test("a fill lasts through a partial overwrite", () => {
    const s = new Sketch();
    const [a, padded] = range(2).map(() => s.variable(4));
    const program = s.program([
      s.compute(padded),
      s.compute(a),
      s.exchange(a, padded, [{ run: 2 }]),
      s.compute(a, [padded]),
    ]);
    expect(lifeOf(program, padded)).toEqual([[0, 3]]);
  });

  test("a value that one entry point leaves for another is always live", () => {
    const s = new Sketch();
    const [kept, scratch] = range(2).map(() => s.variable(2));
    const program = s.program([s.compute(scratch, [kept])], [s.compute(scratch), s.compute(kept, [scratch])]);
    expect(liveness(program).alwaysLive).toEqual([true, false]);
  });
});

/** A program in which every read follows writes of all that it reads. */
function randomProgram(pick) {
  const s = new Sketch("gc200", [{ ipu: 0, role: "compute", firstTile: 0, tileCount: 3 }]);
  const flag = s.variable(4, [0], { dtype: "bool", role: "state" });
  const source = s.variable(64, [0], { role: "state" });
  const fresh = () =>
    s.variable(
      2 + 2 * pick(30),
      range(1 + pick(3)).map(() => pick(3)),
      { interleaved: !pick(5) },
    );
  const write = (id, ...halves) => {
    const { parts, blockSize } = s.variables[id];
    const run = blockSize / 2;
    return s.exchange(
      source,
      id,
      range(parts).flatMap((toPart) => halves.map((half) => ({ toPart, run, toOffset: half * run }))),
    );
  };
  const define = (id) => (pick(2) ? [write(id, 0, 1)] : [write(id, 0), write(id, 1)]);
  const functions = [];
  const sequence = (outer, depth) => {
    const known = [...outer];
    return range(2 + pick(6)).flatMap(() => {
      const some = known[pick(known.length || 1)];
      const inner = () => sequence(known, depth + 1);
      const choice = some === undefined ? 0 : pick(depth < 3 ? 10 : 5);
      if (choice <= 1) return define(known[known.push(fresh()) - 1]);
      if (choice <= 3) return [s.stream(some, "out")];
      if (choice === 4) return [pick(2) ? write(some, 0, 1) : write(some, 1)];
      if (choice === 5) return [repeat(pick(3), inner())];
      if (choice === 6) return [s.while(flag, inner())];
      if (choice === 7) {
        const result = fresh();
        const step = s.if(flag, [...inner(), ...define(result)], [...define(result), ...inner()]);
        known.push(result);
        return [step];
      }
      if (choice === 8 || !functions.length) {
        const param = fresh();
        const call = s.call(sequence([param], depth + 1));
        functions.push({ param, call });
      }
      const { param, call } = functions[pick(functions.length)];
      return [...define(param), call];
    });
  };
  return s.program(sequence([], 0));
}

/** Runs the program on memories that record whose word each is. */
function countReads(program, pick) {
  const owners = new Map();
  const { births } = liveness(program);
  const word = (id, block, i) =>
    program.variables[id].tiles[block] * 1e6 + program.allocation.addresses[id][block] + 4 * i;
  const words = (id) =>
    range(program.variables[id].parts).flatMap((block) =>
      range(program.variables[id].blockSize).map((i) => word(id, block, i)),
    );
  let reads = 0;
  const run = (steps) => {
    for (const step of steps) {
      for (const id of births.get(step) ?? []) for (const at of words(id)) owners.delete(at);
      for (const id of step.kind === "stream" ? accessesOf(step, program).reads : []) {
        expect(words(id).every((at) => owners.get(at) === id)).toBe(true);
        reads++;
      }
      for (const { to, boxes } of step.transfers ?? [])
        for (const [box, { run }] of boxes.shapes.entries())
          for (const i of range(run, boxes.toOffset[box])) owners.set(word(to, boxes.toPart[box], i), to);
      if (step.kind === "call") run(program.functions[step.callee]);
      if (step.kind === "if") run(pick(2) ? step.ifTrue : step.ifFalse);
      if (step.body) for (const _ of range(step.count ?? pick(3))) run(step.body);
    }
  };
  run(program.entries.run);
  return reads;
}

describe("allocation", () => {
  test("no value is overwritten or declared dead before it is read, whichever way control goes", () => {
    let reads = 0;
    const choices = fc.noShrink(fc.noBias(fc.infiniteStream(fc.nat())));
    fc.assert(
      fc.property(choices, (stream) => {
        const pick = (count) => stream.next().value % count;
        reads += countReads(randomProgram(pick), pick);
      }),
      { seed: 1, numRuns: 300 },
    );
    expect(reads).toBeGreaterThan(1000);
  });

  test.each(range(12))("tiles that hold different blocks fit with 3% to spare, seed %i", (seed) => {
    const random = randomFrom(seed);
    const tiles = range(6);
    const values = range(60).map((start) => ({
      start,
      end: start + random.below(20),
      size: 1 + random.below(30),
      tiles: [...new Set(range(3).map(() => random.pick(tiles)))],
    }));
    const liveOn = (tile, at) =>
      values.filter((each) => each.tiles.includes(tile) && each.start <= at && at <= each.end);
    const peak = Math.max(
      ...tiles.flatMap((tile) => range(80).map((at) => sum(liveOn(tile, at).map(({ size }) => size)))),
    );
    const unit = 4 * Math.floor((0.97 * 616 * KIB) / peak / 4);
    const s = new Sketch("gc200", [{ ipu: 0, role: "compute", firstTile: 0, tileCount: tiles.length }]);
    const ids = values.map((each) => s.variable(each.size * unit, each.tiles));
    const program = s.program(
      range(80).flatMap((at) => [
        ...ids.filter((id) => values[id].start === at).map((id) => s.compute(id)),
        ...ids.filter((id) => values[id].end === at).map((id) => s.compute(id, [], { update: true })),
      ]),
    );
    expect(program.allocation.fits).toBe(true);
    verify(program);
  });

  test("a chain needs room for two values, however long it is", () => {
    const s = new Sketch();
    const chain = range(50).map(() => s.variable(200 * KIB, [0, 1]));
    const program = s.program(chain.map((id, i) => s.compute(id, chain.slice(Math.max(0, i - 1), i))));
    expect(bytesOf(program).temporaries).toBe(400 * 1024);
    expect(bytesOf(program).gaps).toBeLessThan(8);
    expect(sum(Object.values(bytesOf(program)))).toBe(estimate(program).memory.maxTileBytes);
  });

  test("a tile keeps no room for blocks on other tiles", () => {
    const s = new Sketch();
    const values = range(20).map((tile) => s.variable(500 * KIB, [tile]));
    expect(
      s.program([...values.map((id) => s.compute(id)), ...values.map((id) => s.stream(id, "out"))]).allocation
        .fits,
    ).toBe(true);
  });

  test("calls share their code and vertex state", () => {
    const s = new Sketch();
    const x = s.variable(2);
    const call = s.call([s.compute(x)]);
    const state = (steps) => bytesOf(s.program(steps)).vertexState;
    expect(state([call, call, call])).toBe(state([call]));
    expect(state([call, s.compute(x), s.compute(x)])).toBe(3 * state([call]));
  });

  test("interleaved variables must fit the interleaved region", () => {
    const program = (interleaved) => {
      const s = new Sketch();
      return s.program([s.compute(s.variable(417 * KIB, [0], { interleaved }))]);
    };
    expect(() => assertFits(program(false))).not.toThrow();
    expect(() => assertFits(program(true))).toThrow("must lie in the last 425,984 bytes");
  });

  test("code must fit below the interleaved region", () => {
    const s = new Sketch();
    const [from, to] = [s.variable(2000), s.variable(2000, [1])];
    const scattered = () => s.exchange(from, to, [{ run: 1, loops: [{ count: 1000, from: 2, to: 2 }] }]);
    expect(() => assertFits(s.program(range(60).map(scattered)))).toThrow(
      "code must lie in the first 212,992 bytes",
    );
  });

  test("the error names the tile, the step, the bytes and where they come from", () => {
    const s = new Sketch();
    s.ops.push({ name: "steps", kind: "constant", source: "model.ts:9", plan: "" });
    for (const _ of range(500)) s.variable(250, [7], { role: "constant", op: 1, name: "offset" });
    const program = {
      ...s.program([s.compute(s.variable(150 * KIB, [7], { name: "sum" }))]),
      remedies: ["--half"],
    };
    let error: TilewrightError;
    try {
      assertFits(program);
    } catch (thrown) {
      error = thrown;
    }
    expect(error.code).toBe("out-of-memory");
    expect(error.report.memory.fits).toBe(false);
    expect(error.message).toMatchInlineSnapshot(`
      "the program does not fit on gc200: tile 7 of IPU 0 needs 657,960 bytes and has 638,976 bytes
        it is fullest at step 0 (compute), in add "op" (model.ts:1)
        by category:
          500,000 bytes  constants
          153,600 bytes  temporaries
              880 bytes  code
              300 bytes  exchange code
                8 bytes  vertex state
            3,168 bytes  stacks
                4 bytes  gaps
        largest variables on that tile:
          500,000 bytes  500 constants, such as offset (model.ts:9)
          153,600 bytes  sum (model.ts:1)
        it fits with any one of these, each checked by planning again:
          --half"
    `);
  });
});

describe("the matrix unit's rows and results", () => {
  const product = (rowsKiB, resultsKiB, role = "temporary") => {
    const s = new Sketch();
    const rows = s.variable(rowsKiB * KIB, [0], { role });
    const [weights, results] = [s.variable(64), s.variable(resultsKiB * KIB, [0], { interleaved: true })];
    const sizes = { input: "f32", partials: "f32", batch: 1, rows: 1, inBatchStride: 0, inOffsets: [0] };
    const operands = [rows, weights, results].map((variable) => ({ variable, blocks: Int32Array.of(0) }));
    const { type } = matmulVertex({ ...sizes, inGrain: 8, outGroups: 1, outGrain: 8 }, ...operands);
    const vertices = [{ type, tiles: Int32Array.of(0), operands, fields: [] }];
    const { allocation } = s.program([
      s.compute(rows),
      s.compute(weights),
      { kind: "compute", op: 0, group: 0, vertices },
    ]);
    return { ...allocation, rowsEnd: allocation.addresses[rows][0] + rowsKiB * 1024 };
  };

  test("lie in different memory elements, at no cost where there is room", () => {
    const { rowsEnd, tileBytes } = product(1, 1);
    expect(rowsEnd).toBeLessThanOrEqual((624 - 32) * 1024);
    expect(tileBytes[0][0]).toBeLessThan(10 * 1024);
  });

  test.each(["temporary", "state"])("do not fit where only sharing an element would let a %s fit", (role) => {
    // 385 KiB take all 13 interleaved elements, which leaves less than 208 KiB. 384 KiB leave 32 more.
    expect([384, 385].map((resultsKiB) => product(220, resultsKiB, role).fits)).toEqual([true, false]);
  });
});
