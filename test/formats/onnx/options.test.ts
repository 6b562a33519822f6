// The options that change what is imported, and the names that parameters get.
import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseFormula } from "../../../formats/onnx/sizes.js";
import { array, compile, estimate, importOnnx, nn, simulate } from "../../../index.js";
import { assignState } from "../../../runtime/state.js";
import { expectClose } from "../../support/close.js";
import { expectRefusal, scratch } from "../support.js";
import { external, floats, graph, input, model, node } from "./support.js";

const path = scratch();
const open = async (imported) => simulate(await compile(imported, { tiles: 2 }), { threads: 1 });

test("outputs cut a graph, with the ops, inputs and sizes that they do not need", async () => {
  const nodes = [
    node("Neg", ["x"], ["inner"], {}, { name: "first" }),
    node("Unique", ["inner", "other"], ["y"]),
  ];
  const bytes = model(graph([input("x", [2]), input("other", ["n"])], nodes));
  await expectRefusal(importOnnx(bytes), /op Unique/, "unsupported");
  const cut = await importOnnx(bytes, { outputs: ["inner"] });
  expect([cut.inputs, cut.outputs].map(Object.keys)).toEqual([["x"], ["inner"]]);
  expect((await importOnnx(bytes, { outputs: ["inner"], dims: { n: 3 } })).inputs).toEqual(cut.inputs);
  await expectRefusal(importOnnx(bytes, { outputs: ["iner"] }), /did you mean "inner"/);
  await expectRefusal(importOnnx(bytes, { outputs: ["first"] }), /a node, whose result is "inner"/);
});

test("a size is worked out from its terms, unless it is given", async () => {
  const bytes = model(graph([input("x", ["past", "past + new", "batch-size"])], [node("Neg", ["x"], ["y"])]));
  const shape = async (dims) =>
    (await importOnnx(bytes, { dims: { "batch-size": 1, ...dims } })).inputs.x.shape;
  expect(await shape({ past: 3, new: 2 })).toEqual([3, 5, 1]);
  expect(await shape({ past: 3, "past + new": 9 })).toEqual([3, 9, 1]);
  await expectRefusal(importOnnx(bytes), /--dim past=SIZE --dim new=SIZE --dim batch-size=SIZE/);
  const value = (text) => parseFormula(text)?.evaluate(() => 7);
  expect(["2*a - 1 - b", "((a - 1)//4) + 1", "floor(a/2)", "a", "a b", "a +", "(a"].map(value)).toEqual([
    6,
    2,
    3,
    undefined,
    undefined,
    undefined,
    undefined,
  ]);
});

test("feedback keeps an output on the tiles as an input, without its oldest entries", async () => {
  const nodes = [
    node("Concat", ["past.0", "x"], ["present.0"], { axis: 0 }),
    node("Neg", ["present.0"], ["y"]),
  ];
  const bytes = model(graph([input("x", [1]), input("past.0", [2])], nodes, [], ["y", "present.0"]));
  const imported = await importOnnx(bytes, {
    feedback: { "present.*": "past.*" },
    sample: { "past.0": array([8, 9], [2]) },
  });
  expect([imported.inputs, imported.outputs].map(Object.keys)).toEqual([["x"], ["y"]]);
  const engine = await open(imported);
  expectClose((await engine.run({ x: array([1], [1]) })).y, [-8, -9, -1]);
  expectClose((await engine.run({ x: array([2], [1]) })).y, [-9, -1, -2]);
  await engine.close();
  await expectRefusal(importOnnx(bytes, { feedback: { "present.*": "pest.*" } }), /no input "pest.0"/);
});

test("an estimate needs no external data, and a run says that it is missing", async () => {
  const weights = external("w", [2, 2], { location: "gone.data" });
  writeFileSync(
    path("a.onnx"),
    model(graph([input("x", [1, 2])], [node("MatMul", ["x", "w"], ["y"])], [weights])),
  );
  const engine = await open(await importOnnx(path("a.onnx")));
  expect(estimate(engine.program).ops.some(({ macs }) => macs === 4)).toBe(true);
  await expectRefusal(engine.run({ x: array([1, 1], [1, 2]) }), /gone.data.*no such file/);
  await engine.close();
});

test("a folded weight gets PyTorch's key and shape, and its name in the file is still accepted", async () => {
  const value = ": __main__.Model/blocks.0: torch.nn.modules.linear.Linear/linear: aten.linear.default";
  const product = node(
    "MatMul",
    ["x", "val_25"],
    ["y"],
    {},
    { metadataProps: [{ key: "namespace", value }] },
  );
  const imported = await importOnnx(
    model(graph([input("x", [1, 2])], [product], [floats("val_25", [2, 2], [1, 2, 3, 4])])),
  );
  const [module, engine] = [nn.fromGraph(imported), await open(imported)];
  const firstRow = async () => (await engine.run({ x: array([1, 0], [1, 2]) })).y;
  expect(await module.stateDict()).toEqual({ "blocks.0.weight": array([1, 3, 2, 4], [2, 2]) });
  expectClose(await firstRow(), [1, 2]);
  await module.loadStateDict({ val_25: array([5, 6, 7, 8], [2, 2]) });
  expectClose(await firstRow(), [5, 6]);
  assignState({ graph: imported }, { val_25: array([9, 10, 0, 0], [2, 2]) }, "old", () => true);
  expectClose(await firstRow(), [9, 10]);
  await engine.close();
});
