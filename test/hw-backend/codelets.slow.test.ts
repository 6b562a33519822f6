// Each kind of vertex as a codelet, against the simulator, on the values at the edges of each type.
import { describe, expect, test } from "vitest";
import { bytesOf, DTYPES } from "../../ir/base/dtype.js";
import { accepts, SCALAR_OPS } from "../../ir/base/scalar-ops.js";
import { range } from "../../ir/base/shape.js";
import { apply, int, VertexBuilder, withKey } from "../../ir/vertex/build.js";
import { matmulVertex } from "../../ir/vertex/kinds/matmul.js";
import { Draft, runOnce } from "../sim-wasm/support.js";
import { blank, block, mapOf, operationOf, random, randomReduction, ULPS } from "../sim-wasm/vertices.js";
import { expectClose } from "../support/close.js";
import { describeStandIn } from "../support/stand-in.js";
import { runDraft } from "./support.js";

// The chip rounds each product before it adds it, and so must the simulator to give the same bits.
process.env.TILEWRIGHT_FMA = "0";

/** Runs all the vertices in one program. */
async function compare(vertices, options, toleranceOf = (_type, _dtype) => 0) {
  const draft = new Draft();
  const tolerances = new Map();
  const run = vertices.flatMap(({ type, operands, fields }, i) => {
    const variables = operands.map(({ dtype, array }, edge) =>
      draft.variable(array.data.length, [i % 8], {
        dtype,
        interleaved: type.form === "matmul" && edge === 2,
      }),
    );
    const name = `${i}: ${type.name} of ${operands.map(({ dtype }) => dtype)}`;
    tolerances.set(name, toleranceOf(type, operands.at(-1).dtype));
    return [
      ...operands.slice(0, -1).map(({ array }, edge) => draft.input(variables[edge], array)),
      draft.vertices(type, variables, fields),
      draft.output(variables.at(-1), name),
    ];
  });
  const program = draft.program(run);
  const actual = await runDraft(program, draft.inputs, options);
  const { arrays } = await runOnce(program, draft.inputs);
  const failures = [...tolerances].flatMap(([name, tolerance]) => {
    try {
      expectClose(actual[name], arrays.get(name), tolerance, name);
      return [];
    } catch (error) {
      return error.message;
    }
  });
  if (failures.length) throw new Error(failures.join("\n"));
}

const OPERATIONS = Object.keys(SCALAR_OPS)
  .filter((fn) => !fn.endsWith("cast"))
  .flatMap((fn) => DTYPES.filter((dtype) => accepts(fn, dtype)).map((dtype) => operationOf(fn, dtype)));

const CASTS = DTYPES.flatMap((from) =>
  DTYPES.filter((to) => to !== from).flatMap((to) => [
    mapOf("cast", [from], to),
    ...(bytesOf(from) === bytesOf(to) && ![from, to].includes("bool")
      ? [mapOf("bitcast", [from], to, [0, 1, 2, 3, 100])]
      : []),
  ]),
);

/** Every binade, and the floats nearest to multiples of π / 2, among them the nearest of all. */
const ANGLES = [
  ...range(6000).map((i) => (random.next() * 4 - 2) * 2 ** ((i % 156) - 30)),
  ...range(2000).map((i) => (i * Math.PI) / 2),
  ...range(2000).map((i) => Math.round(1.01 ** i) * Math.PI),
  16367173 * 2 ** 72,
];
/** As bases and as exponents. Those near 1 take the large ones to the ends of the range. */
const POWERS = [
  ...range(40).map((i) => (1 + random.next()) * 2 ** (6 * i - 120)),
  ...range(22).flatMap((i) => [
    1 + random.next() * 2 ** -i,
    1 - random.next() * 2 ** -i,
    -(2 ** i) - 1,
    87 * 2 ** i,
  ]),
  ...range(60).map(() => random.next() * 500 - 250),
  ...range(20).map((i) => 0.7 + 0.04 * i),
];
const OUR_FUNCTIONS = [
  ...["sin", "cos"].map((fn) => mapOf(fn, ["f32"], "f32", ANGLES)),
  mapOf("pow", ["f32", "f32"], "f32", POWERS),
];

const REDUCTIONS = range(60).map(() => randomReduction());

const PRODUCTS = range(40).map(() => {
  const [input, partials] = random.pick(["f32 f32", "f16 f32", "f16 f16"]).split(" ");
  const inGrain = input === "f16" ? 16 : 8;
  const outGrain = partials === "f16" ? 16 : random.pick([8, 16]);
  const [batch, outGroups, rows] = [
    1 + random.below(2),
    1 + random.below(3),
    random.pick([1, 2, 5, 7, 12, 49]),
  ];
  const inOffsets = range(random.pick([1, 2, 5])).map(() => random.below(9) * inGrain);
  const inBatchStride = (rows + 8) * inGrain;
  const noise = (size) =>
    block(
      input,
      range(size).map(() => random.next() * 2 - 1),
    );
  return matmulVertex(
    { input, partials, batch, rows, inOffsets, inBatchStride, inGrain, outGroups, outGrain },
    noise(batch * inBatchStride),
    noise(batch * inOffsets.length * outGroups * outGrain * inGrain),
    blank(partials, batch * outGroups * rows * outGrain),
  );
});

const toRounding = ({ name }, dtype) => (SCALAR_OPS[name]?.domain === "float" ? ULPS[dtype] : 0);

/** Adds a field to each of 12 elements. The names are those of the vertex, its two edges and the field. */
function shifting(names, more = {}) {
  const b = new VertexBuilder();
  const [from, to, i] = [b.edge(names[1], "f32", "in"), b.edge(names[2], "f32", "out"), b.parallel(int(12))];
  b.store(to, i, apply("add", b.load(from, i), b.field(names[3], "f32")));
  const type = withKey({ ...b.finish(names[0], 1), ...more });
  return { type, operands: [block("f32", range(12)), blank("f32", 12)], fields: [0.5] };
}

const byHand = (index) =>
  shifting(["shift", "x", "y", "by"], {
    cpp: `for (unsigned i = workerId; i < 12; i += 6) y[i] = x[${index}] + by;`,
  });

describeStandIn("codelets", () => {
  test("a vertex's names may be any text, and it may bring its own C++", () =>
    compare(
      [
        shifting(['*/ #error "\n', "class", "a b; //", "workerId"]),
        shifting(["", "i0", "i0", "NULL"]),
        shifting(["9 lives", "张量", "", "share"]),
        shifting(["tw", "half2", "float2Of", "count"]),
        byHand("i"),
      ],
      {},
    ));

  test("sin, cos and pow are good to a few last places over the whole range", () =>
    compare(OUR_FUNCTIONS, {}, toRounding));

  test.each([
    [{}, /rule 18: .*reads outside its edges/],
    [{ sanitise: true }, /AddressSanitizer/],
  ])("a read past an edge is caught: %o", (options, message) =>
    expect(compare([byHand("i + 1")], options)).rejects.toThrow(message),
  );

  describe.each([{ device: "ipu" }, { device: "ipu-model" }, { device: "ipu", sanitise: true }])(
    "%o",
    (options) => {
      test("scalar operations and casts", () => compare([...OPERATIONS, ...CASTS], options, toRounding));
      test("reductions over any strides", () => compare(REDUCTIONS, options));
    },
  );

  test.each([
    {},
    { flags: ["--no-amp"] },
    { env: { POPLAR_STAND_IN_VERSION: "2.4.0" } },
    { device: "ipu-model", flags: ["--accurate-half"] },
    { device: "ipu-model", flags: ["--no-amp"] },
  ])("products have the simulator's bits: %o", (options) => compare(PRODUCTS, options));
});
