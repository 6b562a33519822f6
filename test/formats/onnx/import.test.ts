import { copyFileSync, mkdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { array, f32, importOnnx, nn, optim, trainingGraph } from "../../../index.js";
import { bytesIn } from "../../../ir/base/array.js";
import { range } from "../../../ir/base/shape.js";
import { retracers } from "../../../ir/graph/retrace.js";
import { expectClose } from "../../support/close.js";
import { interpret, Reference } from "../../support/reference.js";
import { expectRefusal, fixture, scratch } from "../support.js";
import { external, floats, graph, input, integers, model, node, TYPES } from "./support.js";

const at = scratch();
function saved(name, content) {
  writeFileSync(at(name), content);
  return at(name);
}

const X = input("x", [2]);
const x = array([1, 2], [2]);
const timesWeight = (weight) => model(graph([input("x", [1])], [node("Mul", ["x", "w"], ["y"])], [weight]));

describe("sizes", () => {
  const sum = model(
    graph([input("a", ["n", 2]), input("b", ["n", undefined])], [node("Add", ["a", "b"], ["y"])]),
  );
  const rows = (n, width = 2) => array(range(n * width), [n, width]);

  test("come from dims or from a sample", async () => {
    expect((await importOnnx(sum, { dims: { n: 3, "b.1": 1 } })).inputs.b.shape).toEqual([3, 1]);
    const sampled = await importOnnx(sum, { sample: { b: rows(4) } });
    expect(sampled.inputs.a.shape).toEqual([4, 2]);
    expect(sampled.frozenInputs).toBeUndefined();
  });

  test.each([
    [{}, /sizes "n", "b.1" open.*--dim n=SIZE --dim b.1=SIZE/],
    [{ dims: { batch: 1 } }, /no size "batch".*"n", "b.1"/],
    [{ dims: { n: 1.5 } }, /whole number/],
    [{ dims: new Map() }, /plain object/],
    [{ dim: {} }, /unknown option "dim"/],
    [{ sample: { c: rows(1) } }, /no input "c".*"a", "b"/],
    [{ sample: { a: [1, 2] } }, /not a host array/],
    [{ sample: { a: rows(1, 3) } }, /must have shape \[n, 2\], but has \[1, 3\]/],
    [{ sample: { a: rows(1), b: rows(2) } }, /"n" in input "a" is 1, but input "b" has 2/],
    [{ dims: { n: 2 ** 40, "b.1": 2 } }, /limit is 2147483647 elements/],
  ])("are checked: %j", (options, message) => expectRefusal(importOnnx(sum, options), message));

  test("that are symbolic can be tried again, as the remedies for memory do", async () => {
    const retrace = retracers.get((await importOnnx(sum, { dims: { n: 4, "b.1": 2 } })).body);
    expect(retrace({ a: f32(2, 2), b: f32(2, 2) }).outputs.y.shape).toEqual([2, 2]);
    expect(() => retrace({ a: f32(2, 1), b: f32(2, 1) })).toThrow(/other sizes/);
  });

  test("only an input that decides a shape is frozen", async () => {
    const bytes = model(graph([X, input("to", [2], TYPES.i64)], [node("Reshape", ["x", "to"], ["y"])]));
    const to = array([1, -1], [2], "i32");
    const imported = await importOnnx(bytes, { sample: { x, to } });
    expect(imported.outputs.y.shape).toEqual([1, 2]);
    expect(imported.frozenInputs).toEqual({ to });
    await expectRefusal(
      importOnnx(bytes),
      /"to" decides a shape, but depends on input "to".*sample/,
      "unsupported",
    );
  });

  test("shape arithmetic leaves nothing behind, however long it is", async () => {
    const steps = range(20_000).map((i) => node("Abs", [`s${i}`], [`s${i + 1}`]));
    const nodes = [node("Shape", ["x"], ["s0"]), ...steps, node("Expand", ["x", "s20000"], ["y"])];
    const { body } = await importOnnx(model(graph([X], nodes)));
    expect(body.nodes.map(({ op }) => op.kind)).toEqual(["input", "output"]);
  });
});

describe("what is unsupported", () => {
  test("is listed at once, wherever it is", async () => {
    const inner = graph([], [node("Hidden", [], ["t"])], [], ["t"]);
    const nodes = [
      node("First", ["x"], ["a"], {}, { name: "/block/0" }),
      node("First", ["a"], ["b"]),
      node("Relu", ["b"], ["c"], {}, { domain: "com.example" }),
      node("If", ["c"], ["y"], { then_branch: inner, else_branch: inner }),
      node("Cast", ["x"], ["d"], { to: TYPES.string }),
      node("NonZero", ["x"], ["e"]),
    ];
    const all =
      /op First \(in \/block\/0 and 1 more\).*op com.example.Relu.*op Hidden.*type string.*NonZero/s;
    await expectRefusal(importOnnx(model(graph([X], nodes))), all, "unsupported");
  });

  test("comes before sizes that are missing", () =>
    expectRefusal(
      importOnnx(model(graph([input("x", ["n"])], [node("toString", ["x"], ["y"])]))),
      /op toString/,
      "unsupported",
    ));

  test.each([6, 99])("opset %i", (opset) =>
    expectRefusal(
      importOnnx(model(graph([X], [node("Relu", ["x"], ["y"])]), { opset })),
      /opset.*version_converter/,
      "unsupported",
    ),
  );

  test("an integer that needs 64 bits", () =>
    expectRefusal(importOnnx(timesWeight(integers("w", [2 ** 40]))), /holds 1099511627776/, "unsupported"));
});

describe("names", () => {
  test("reach the origins of nodes, and errors", async () => {
    const named = (size) =>
      model(
        graph(
          [input("in/put:0", [2])],
          [node("Add", ["in/put:0", "w"], ["__proto__"], {}, { name: "/fc/Add" })],
          [floats("w", [size], range(size))],
          ["__proto__"],
        ),
      );
    const imported = await importOnnx(named(2));
    expect(imported.body.nodes.find(({ op }) => op.kind === "map").origin).toEqual({
      op: "Add",
      path: "/fc/Add",
      layer: "/fc",
      source: "",
    });
    expect(Object.entries(await interpret(imported, { "in/put:0": x }))).toEqual([
      ["__proto__", array([1, 3], [2])],
    ]);
    await expectRefusal(importOnnx(named(3)), /Add: shapes \[2\] and \[3\] do not broadcast.*in \/fc\/Add/);
  });

  test("must be defined", () =>
    expectRefusal(importOnnx(model(graph([X], [node("Add", ["x", "z"], ["y"])]))), /"z" is used, but/));
});

describe("weights", () => {
  test("listed as inputs are weights, unless there is a sample", async () => {
    const bytes = model(
      graph([X, input("w", [2])], [node("Mul", ["x", "w"], ["y"])], [floats("w", [2], [3, 4])]),
    );
    const imported = await importOnnx(bytes);
    expect(Object.keys(imported.inputs)).toEqual(["x"]);
    expectClose((await interpret(imported, { x })).y, [3, 8]);
    expect(Object.keys((await importOnnx(bytes, { sample: { w: x } })).inputs)).toEqual(["x", "w"]);
  });

  test("can be trained, but statistics and constants stay", async () => {
    const stored = [
      ["w", 2],
      ["b", 0],
      ["mean", 0],
      ["var", 1],
    ].map(([name, value]) => floats(name, [1], [value]));
    const nodes = [
      node("BatchNormalization", ["x", "w", "b", "mean", "var"], ["n"]),
      node("Mul", ["n", "half"], ["y"]),
    ];
    const imported = await importOnnx(
      model(graph([input("x", [1, 1])], nodes, [...stored, floats("half", [], [0.5])])),
    );
    const roles = Object.fromEntries(imported.states.map(({ key, role }) => [key, role]));
    expect(roles).toEqual({ w: "parameter", b: "parameter", mean: "buffer", var: "buffer" });
    const module = nn.fromGraph(imported);
    const step = trainingGraph(
      module,
      imported.inputs,
      (inputs) => ({ loss: module.forward(inputs).y.sum() }),
      { optimizer: optim.sgd({ lr: 1 }) },
    );
    const reference = await Reference.open(step);
    await reference.run({ x: array([3], [1, 1]) });
    expectClose(
      ["w", "b", "var"].map((key) => reference.state(key).item()),
      [0.5, -0.5, 1],
      1e-4,
    );
  });

  test("an f16 mask stays finite, whether it is stored or cast", async () => {
    const stored = [
      { name: "m", dims: [2], dataType: TYPES.f16, rawData: bytesIn(Uint16Array.of(0, 0xfc00)) },
      floats("wide", [2], [0, -Infinity]),
    ];
    const nodes = [
      node("Cast", ["wide"], ["n"], { to: TYPES.f16 }),
      node("Sum", ["x", "m", "n"], ["s"]),
      node("Softmax", ["s"], ["y"]),
    ];
    const imported = await importOnnx(model(graph([input("x", [2], TYPES.f16)], nodes, stored)));
    expectClose((await interpret(imported, { x: array([1, 2], [2], "f16") })).y, [1, 0]);
  });
});

describe("external data", () => {
  test("is found at its offset, beside the model or below", async () => {
    mkdirSync(at("data"));
    saved("data/poids é.bin", bytesIn(Float32Array.from(range(3000))));
    const bytes = timesWeight(
      external("w", [2000], { location: "data/poids é.bin", offset: 40, length: 8000 }),
    );
    const imported = await importOnnx(saved("offset.onnx", bytes));
    expectClose((await interpret(imported, { x: array([1], [1]) })).y, range(2000, 10));
    await expectRefusal(importOnnx(bytes), /import it by its path/);
  });

  test("of gigabytes is not read until it is needed", async () => {
    truncateSync(saved("large.bin", ""), 3 * 2 ** 30);
    const before = process.memoryUsage().arrayBuffers;
    const { states } = await importOnnx(
      saved("large.onnx", timesWeight(external("w", [3 * 2 ** 28], { location: "large.bin" }))),
    );
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(2 ** 24);
    rmSync(at("large.bin"));
    await expectRefusal(states[0].cell.read({ seed: 0, key: "w" }), /large.bin: there is no such file/);
  });

  test("stays in the model's folder, and in its file", async () => {
    mkdirSync(at("inner"));
    saved("other.bin", new Uint8Array(8));
    saved("inner/own.bin", new Uint8Array(8));
    symlinkSync(at("other.bin"), at("inner/link.bin"));
    for (const [entries, message] of [
      [{ location: "../other.bin" }, /outside its folder/],
      [{ location: at("other.bin") }, /outside its folder/],
      [{ location: "link.bin" }, /outside its folder/],
      [{ location: "own.bin", offset: 4 }, /truncated/],
      [{ location: "own.bin", offset: -4 }, /valid location and offset/],
      [{ location: "own.bin", length: 4 }, /takes 8 bytes, but has 4/],
    ])
      await expectRefusal(
        importOnnx(saved("inner/model.onnx", timesWeight(external("w", [2], entries)))),
        message,
      );
  });

  test("that is a Git LFS pointer is recognised", async () => {
    saved("pointer.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n");
    for (const size of [2, 2000])
      await expectRefusal(
        importOnnx(saved("lfs.onnx", timesWeight(external("w", [size], { location: "pointer.bin" })))),
        /Git LFS pointer/,
      );
  });
});

describe("a bad file", () => {
  const good = timesWeight(floats("w", [2], [3, 4]));

  test("is recognised for what it is, and the next one imports", async () => {
    await expectRefusal(
      importOnnx(saved("a.onnx", "version https://git-lfs.github.com/spec/v1\n")),
      /Git LFS pointer.*git lfs pull/,
    );
    await expectRefusal(importOnnx(saved("b.onnx", "\n<!DOCTYPE html><html>404</html>")), /HTML page/);
    await expectRefusal(importOnnx(saved("c.onnx", "")), /is empty/);
    for (const name of ["checkpoint.pt", "legacy.pt"]) {
      copyFileSync(fixture(`formats/${name}`), at("d.onnx"));
      await expectRefusal(importOnnx(at("d.onnx")), /PyTorch checkpoint.*torch.onnx.export/);
    }
    await expectRefusal(importOnnx(7), /expected the path of a file/);
    for (let length = 1; length < good.length; length++)
      await expectRefusal(importOnnx(good.subarray(0, length)), /truncated/);
    expect((await importOnnx(new Uint8Array(good).buffer)).outputs.y.shape).toEqual([2]);
  });

  const nested = (depth) =>
    graph([], depth ? [node("If", ["x"], ["y"], { then_branch: nested(depth - 1) })] : []);
  const local = (name, body) => ({ name, domain: "f", input: ["x"], output: ["y"], node: body });
  const call = (name, from = "x", to = "y") => node(name, [from], [to], {}, { domain: "f" });
  const doubling = range(20).map((i) =>
    local(
      `f${i}`,
      i ? [call(`f${i - 1}`, "x", "t"), call(`f${i - 1}`, "t")] : [node("Identity", ["x"], ["y"])],
    ),
  );
  const single = (opType, values) =>
    model(graph([X], [node(opType, ["x", "w"], ["y"])], [integers("w", values)]));

  test.each([
    [
      "a header that lies",
      () => timesWeight(floats("w", [2 ** 29], [1])),
      /takes 2147483648 bytes, but has 4/,
    ],
    ["a negative size", () => timesWeight(floats("w", [-1], [1])), /whole numbers/],
    [
      "too many axes",
      () => single("Reshape", [2, ...range(40).fill(1)]),
      /Reshape: a tensor would have 41 axes, but the limit is 32/,
    ],
    ["too many elements", () => single("Expand", [2 ** 30, 2]), /limit is 2147483647 elements/],
    [
      "far too many elements",
      () => single("Expand", [2 ** 30, 2 ** 30, 2]),
      /Expand: .*limit is \d+ elements/,
    ],
    [
      "a huge table",
      () => model(graph([X], [node("Resize", ["x", "", "", "w"], ["y"])], [integers("w", [2 ** 30])])),
      /tables of the model's ops.*limit is/,
    ],
    ["too many nodes", () => model(graph([X], range(100_001).fill({ opType: "Relu" }))), /limit is 100000/],
    ["deep subgraphs", () => model(nested(30)), /nest deeper than the limit of 24/],
    [
      "a function that calls itself",
      () => model(graph([X], [call("f")]), { functions: [local("f", [call("f")])] }),
      /nesting.*limit is 24/,
    ],
    [
      "functions that double",
      () => model(graph([X], [call("f19")]), { functions: doubling }),
      /functions expanded.*limit is 100000/,
    ],
  ])("with %s is refused", (_, bytes, message) => expectRefusal(importOnnx(bytes()), message));
});

// ONNX Runtime's values. ONNX's Python reference differs: it puts half of the overhang before the input.
test.each([
  [{ kernel_shape: [2], strides: [3], pads: [0, 0] }, 7, [3, 18, 37]],
  [{ kernel_shape: [3], strides: [2], pads: [2, 0], count_include_pad: 1 }, 8, [2, 23 / 3, 59 / 3, 27]],
])("a dilated AveragePool overhangs only at the end: %j", async (attributes, size, wanted) => {
  const pool = node("AveragePool", ["x"], ["y"], { ...attributes, dilations: [2], ceil_mode: 1 });
  const imported = await importOnnx(model(graph([input("x", [1, 1, size])], [pool]), { opset: 22 }));
  const squares = range(size).map((i) => i * i + 1);
  const { y } = await interpret(imported, { x: array(squares, [1, 1, size]) });
  expectClose(y, array(wanted, [1, 1, wanted.length]));
});
