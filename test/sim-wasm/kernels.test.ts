// Generated kernels against the interpreter of the loop IR, and the matmul kernel against its formula.
import { existsSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { array } from "../../ir/base/array.js";
import { bytesOf, DTYPES } from "../../ir/base/dtype.js";
import { floatToHalf, halfToFloat } from "../../ir/base/half.js";
import { accepts, SCALAR_OPS } from "../../ir/base/scalar-ops.js";
import { range } from "../../ir/base/shape.js";
import { gatherVertex, scatterVertex } from "../../ir/vertex/kinds/lookup.js";
import { matmulVertex } from "../../ir/vertex/kinds/matmul.js";
import { nestVertex } from "../../ir/vertex/kinds/nest.js";
import { scanVertex } from "../../ir/vertex/kinds/scan.js";
import { sortVertex } from "../../ir/vertex/kinds/sort.js";
import { fusingRuntime } from "../../sim-wasm/runtime.js";
import { expectClose } from "../support/close.js";
import { fromHost, stored, toHost } from "../support/reference/values.js";
import { runVertex } from "../support/reference/vertex.js";
import { Draft, flat, ONE_THREAD, programOfVertex, runAlike } from "./support.js";
import {
  blank,
  block,
  host,
  mapOf,
  numbers,
  operationOf,
  random,
  randomReduction,
  ULPS,
} from "./vertices.js";

async function check({ type, operands, fields }, tolerance = 0) {
  const arrays = operands.map((operand) => operand.array);
  const outputs = await runAlike(...programOfVertex(type, fields, arrays), ONE_THREAD);
  const edges = arrays.map((each) => fromHost(each).values);
  runVertex(type, fields, edges);
  for (const [edge, actual] of Object.entries(outputs)) {
    const wanted = toHost({ dtype: actual.dtype, shape: actual.shape, values: edges[edge] });
    expectClose(actual, wanted, tolerance, `${type.name} of ${arrays.map(({ dtype }) => dtype)}`);
  }
}

describe("scalar operations", () => {
  test.each(Object.keys(SCALAR_OPS).filter((fn) => !fn.endsWith("cast")))("%s", async (fn) => {
    for (const dtype of DTYPES.filter((each) => accepts(fn, each))) {
      await check(operationOf(fn, dtype), SCALAR_OPS[fn].domain === "float" ? ULPS[dtype] : 0);
    }
  });

  test.each(["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos"])(
    "%s is accurate everywhere",
    async (fn) => {
      const values = range(20_000).map((i) => (random.next() * 2 - 1) * [1e-3, 1, 5, 87][i % 4]);
      await check(mapOf(fn, ["f32"], "f32", values), ULPS.f32);
    },
  );

  test("casts", async () => {
    for (const from of DTYPES) {
      for (const to of DTYPES.filter((each) => each !== from)) {
        await check(mapOf("cast", [from], to));
        const whole = [from, to].every((dtype) => dtype !== "bool");
        if (whole && bytesOf(from) === bytesOf(to))
          await check(mapOf("bitcast", [from], to, [0, 1, 2, 3, 100]));
      }
    }
  });

  test("every f16 widens, and every boundary between two rounds to even", async () => {
    const halves = range(0x7c00).map(halfToFloat);
    await check(mapOf("cast", ["f16"], "f32", [...halves, ...halves.map((x) => -x)]));
    const ties = halves.slice(1).map((x, i) => (x + halves[i]) / 2);
    const values = [...ties, ...ties.map((x) => -x * (1 + 2 ** -22)), ...ties.map((x) => x * (1 - 2 ** -22))];
    await check(mapOf("cast", ["f32"], "f16", values));

    // The host's own conversion, in streams, keeps an infinity as the greatest f16.
    const given = array([...values, Infinity, -Infinity, Number.NaN], [values.length + 3]);
    const draft = new Draft();
    const half = draft.variable(given.data.length, [0], { dtype: "f16" });
    const steps = [draft.input(half, given), draft.output(half, "back")];
    for (const port of draft.ports) port.type.dtype = "f32";
    const { back } = await runAlike(draft.program(steps), draft.inputs, ONE_THREAD);
    expectClose(
      back,
      given.data.map((x) => halfToFloat(floatToHalf(x))),
      0,
    );
  });
});

test("reductions over any strides and sizes", async () => {
  for (let trial = 0; trial < 120; trial++) {
    await check(randomReduction());
  }
});

test("vertices with a pair of results each, which share vectors", async () => {
  const tiles = range(7);
  for (let trial = 0; trial < 24; trial++) {
    const { type, operands, fields } = randomReduction([{ count: 2, reduced: false }]);
    const blocks = tiles.map(() =>
      operands.map(({ array: { dtype, data } }) => host(dtype, numbers(data.length, 2))),
    );
    const joined = (edge, all) => all.flatMap((edges) => [...edges[edge]]);
    const given = blocks.map((edges) => edges.map((each) => fromHost(each).values));
    const arrays = type.edges.map(({ dtype }, edge) => host(dtype, joined(edge, given)));
    const outputs = await runAlike(...programOfVertex(type, fields, arrays, tiles), ONE_THREAD);
    for (const edges of given) runVertex(type, fields, edges);
    for (const [edge, actual] of Object.entries(outputs))
      expectClose(
        actual,
        toHost({ dtype: actual.dtype, shape: actual.shape, values: joined(edge, given) }),
        0,
      );
  }
});

test.each([1, 4, 22])("gather, scatter and scan with %i columns", async (columns) => {
  const sizes = {
    batch: 2,
    rows: 5,
    lookups: 9,
    columns,
    firstRow: 3,
    tableRows: 12,
    validBatch: 2,
    validLookups: 9,
  };
  const indices = block(
    "i32",
    range(18).map(() => random.below(12)),
  );
  const [table, updates] = [10, 18].map((rows) => block("f32", numbers(rows * columns)));
  await check(gatherVertex(sizes, table, indices, blank("f32", 18 * columns)));
  for (const fn of ["add", "set", "max"])
    await check(scatterVertex(sizes, fn, table, indices, updates, blank("f32", 10 * columns)));
  await check(
    scanVertex(
      [2, 9, columns],
      "add",
      updates,
      block("f32", numbers(2 * columns)),
      blank("f32", 18 * columns),
    ),
  );
});

test("sort", async () => {
  const input = [block("i32", numbers(48, 20)), block("i32", range(48))];
  await check(sortVertex(3, 16, input, [blank("i32", 48), blank("i32", 48)]));
});

const HAS_FMA = existsSync("/proc/cpuinfo") && /\bfma\b/.test(readFileSync("/proc/cpuinfo", "utf8"));

test.runIf(HAS_FMA)("a processor's fused multiply-add is found", async () => {
  vi.stubEnv("TILEWRIGHT_FMA", undefined);
  onTestFinished(() => vi.unstubAllEnvs());
  expect(await fusingRuntime()).toBeDefined();
});

test.each(["0", "1"])(
  "the matmul kernel gives the bits of its formula with TILEWRIGHT_FMA=%s",
  async (setting) => {
    vi.stubEnv("TILEWRIGHT_FMA", setting);
    onTestFinished(() => vi.unstubAllEnvs());
    const fused = setting === "1" && (await fusingRuntime());
    const rounded = fused ? (product) => product : Math.fround;
    for (let trial = 0; trial < 40; trial++) {
      const [input, partials] = random.pick([
        ["f32", "f32"],
        ["f16", "f32"],
        ["f16", "f16"],
      ]);
      const [inGrain, outGrain] = [input === "f16" ? 16 : 8, input === partials ? 16 : 8];
      const [batch, rows, outGroups] = [
        1 + random.below(2),
        random.pick([1, 2, 3, 4, 5, 7, 12, 49, 131]),
        1 + random.below(3),
      ];
      const inOffsets = range(random.pick([1, 2, 5, 40])).map(() => random.below(9) * inGrain);
      const inBatchStride = (rows + 8) * inGrain;
      const noise = (size) =>
        host(
          input,
          range(size).map(() => random.next() * 2 - 1),
        );
      const arrays = [
        noise(batch * inBatchStride),
        noise(batch * inOffsets.length * outGroups * outGrain * inGrain),
      ];
      const [x, w] = arrays.map((each) => each.toFloat32());
      const wanted = range(batch * outGroups * rows * outGrain).map((at) => {
        const [p, m] = [at % outGrain, Math.floor(at / outGrain) % rows];
        const [ng, q] = [
          Math.floor(at / outGrain / rows) % outGroups,
          Math.floor(at / outGrain / rows / outGroups),
        ];
        return inOffsets.reduce((total, offset, kg) => {
          const panel = (((q * inOffsets.length + kg) * outGroups + ng) * outGrain + p) * inGrain;
          const row = q * inBatchStride + offset + m * inGrain;
          const group = range(inGrain).reduce(
            (sum, g) => Math.fround(sum + rounded(x[row + g] * w[panel + g])),
            0,
          );
          return stored(partials, total + group);
        }, 0);
      });
      const { type } = matmulVertex({
        input,
        partials,
        batch,
        rows,
        inOffsets,
        inBatchStride,
        inGrain,
        outGroups,
        outGrain,
      });
      const outputs = await runAlike(
        ...programOfVertex(type, [], [...arrays, flat(partials, wanted)]),
        ONE_THREAD,
      );
      expect(outputs[2].data.length).toBe(wanted.length);
      expectClose(outputs[2], wanted, 0, type.key);
    }
  },
);

test.each(["f32", "f16"])(
  "a matmul of %s whose rows are picked here and there gives those rows",
  async (dtype) => {
    const [rows, inGrain, outGrain] = [23, dtype === "f16" ? 16 : 8, 16];
    const sizes = {
      input: dtype,
      partials: dtype,
      batch: 1,
      rows,
      inBatchStride: 0,
      inGrain,
      outGroups: 2,
      outGrain,
    };
    const { type } = matmulVertex({ ...sizes, inOffsets: [0, inGrain, 2 * inGrain] });
    const draft = new Draft();
    const tiles = range(4);
    const [x, w, out] = [(rows + 2) * inGrain, 6 * outGrain * inGrain, 2 * rows * outGrain].map((size) =>
      draft.variable(size, tiles, { dtype, interleaved: true }),
    );
    const picked = draft.variable(24, tiles, { dtype });
    const picks = tiles.map((toPart) => ({
      toPart,
      fromPart: random.below(4),
      fromOffset: 2 * random.below(160),
      run: 8,
      loops: [{ count: 3, from: 2 * random.below(100), to: 8 }],
    }));
    const noise = (id) =>
      host(
        dtype,
        range(4 * draft.variables[id].blockSize).map(() => random.next() - 0.5),
      );
    const run = [
      draft.input(x, noise(x)),
      draft.input(w, noise(w)),
      draft.vertices(type, [x, w, out]),
      draft.exchange(out, picked, picks),
      draft.output(picked, "picked"),
    ];
    // Checked mode computes every row.
    const outputs = await runAlike(draft.program(run), draft.inputs, ONE_THREAD);
    expect(outputs.picked.data).not.toContain(0);
  },
);

test.each([
  ["f32", "f32", 4],
  ["f16", "f32", 23],
  ["f16", "f16", 6],
])(
  "a matmul of %s into %s of which only the first column is read gives that column",
  async (input, partials, rows) => {
    const [inGrain, outGrain, batch] = [input === "f16" ? 16 : 8, input === partials ? 16 : 8, 2];
    const inBatchStride = (rows + 2) * inGrain;
    const sizes = { input, partials, batch, rows, inBatchStride, inGrain, outGroups: 1, outGrain };
    const { type } = matmulVertex({ ...sizes, inOffsets: [0, 2 * inGrain, inGrain] });
    const draft = new Draft();
    const tiles = range(3);
    const [x, w] = [batch * inBatchStride, batch * 3 * outGrain * inGrain].map((size) =>
      draft.variable(size, tiles, { dtype: input }),
    );
    const [out, column] = [outGrain, 1].map((width) =>
      draft.variable(batch * rows * width, tiles, { dtype: partials, interleaved: true }),
    );
    const noise = (id) =>
      host(
        input,
        range(3 * draft.variables[id].blockSize).map(
          () => (random.next() - 0.5) * random.pick([1, 1, 1e-5, 100]),
        ),
      );
    const matrix = noise(x);
    // An f16 infinity, on one tile.
    if (input === "f16") matrix.data[5] = 0x7c00;
    const edge = (variable) => ({ variable, dtype: partials, blocks: Int32Array.from(tiles) });
    const source = { offset: 0, strides: [outGrain], block: edge(out) };
    const picks = tiles.map((part) => ({
      toPart: part,
      fromPart: 2 - part,
      run: 1,
      loops: [{ count: batch * rows, from: outGrain, to: 1 }],
    }));
    const copy = nestVertex({
      loops: [{ count: batch * rows, reduced: false }],
      sources: new Map([[0, source]]),
      outputs: [{ term: { kind: "leaf", dtype: partials, leaf: 0 }, block: edge(column) }],
    });
    const readers = [draft.vertices(copy.type, [out, column], copy.fields)];
    if (partials === "f32") readers.push(draft.exchange(out, column, picks));
    const start = [draft.input(x, matrix), draft.input(w, noise(w)), draft.vertices(type, [x, w, out])];
    const end = draft.output(column, "column");
    for (const reader of readers) {
      // Checked mode computes every column, with the other kernel.
      const outputs = await runAlike(draft.program([...start, reader, end]), draft.inputs, ONE_THREAD);
      expect(outputs.column.toFloat32().filter((value) => !Number.isFinite(value))).toHaveLength(
        Number(input === "f16"),
      );
    }
  },
);
