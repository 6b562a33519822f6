// The forms that the compiler picks for speed alone give the simulator's numbers as codelets too.
import { expect, test } from "vitest";
import { array, compile, constant, f16, f32, grad, nn, trace } from "../../index.js";
import { product, range } from "../../ir/base/shape.js";
import { allSteps } from "../../ir/program/walk.js";
import { tiledOf } from "../../runtime/program.js";
import { inSimulator } from "../compiler/passes/support.js";
import { describeStandIn, onStandIn } from "../support/stand-in.js";

const TYPES = {
  halves: f16(24, 40),
  floats: f32(24, 40),
  tall: f16(16, 512),
  wide: f16(512, 16),
  images: f16(2, 16, 12, 12),
  taps: f16(16, 1, 3, 3),
  rows: f16(96, 16),
  bias: f16(16),
};

const spread = (x) => x.mapTo("linear");

const graph = trace(TYPES, ({ halves, floats, tall, wide, images, taps, rows, bias }) => ({
  halfSquares: spread(spread(halves).transpose(0, 1)),
  floatSquares: floats
    .mapTo({ tiles: [1] })
    .transpose(0, 1)
    .mapTo({ tiles: [1] }),
  partialsInHalves: tall.matmul(wide, { split: { k: 4 } }),
  depthwise: images.conv2d(taps, { groups: 16, padding: 1 }),
  byColumns: rows.mapTo({ tiles: [0] }).add(bias),
  grains: wide.matmul(tall).sum(1),
  pooled: grad(new nn.MaxPool2d(3, { stride: 2, padding: 1 }).forward(images).sum(), [images])[0],
  known: floats.flatten().indexSelect(
    0,
    constant(
      array(
        range(400).map((i) => (i % 3) * 300 + (i >> 2)),
        [400],
        "i32",
      ),
    ),
  ),
}));

/** Small whole numbers, whose sums are exact in any order. */
const inputs = Object.fromEntries(
  Object.entries(TYPES).map(([name, { shape, dtype }]) => [
    name,
    array(
      range(product(shape)).map((i) => (((i * i) % 11) % 3) - 1),
      shape,
      dtype,
    ),
  ]),
);

async function numbersOn(opening) {
  const engine = await opening;
  try {
    const outputs = Object.entries(await engine.run(inputs));
    return outputs.map(([name, values]) => [name, Array.from(values.toFloat32(), (value) => value + 0)]);
  } finally {
    await engine.close();
  }
}

describeStandIn("transposes, interchanged loops, sums in f16 and known lookups", () => {
  test.each(["ipu", "ipu-model"])("on %s", async (device) => {
    const program = await compile(graph, { tiles: 4, partials: "f16" });
    const types = allSteps(tiledOf(program)).flatMap((step) => step.vertices?.map(({ type }) => type) ?? []);
    const transposed = types.filter(({ name }) => name === "transpose").map(({ edges }) => edges[0].dtype);
    expect(new Set(transposed)).toEqual(new Set(["f16", "f32"]));
    expect(types.some(({ byColumns }) => byColumns)).toBe(true);
    expect(await numbersOn(onStandIn(program, { device }))).toEqual(await numbersOn(inSimulator(program)));
  });
});
