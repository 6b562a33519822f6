import { compile, f32, named, profile, trace } from "tilewright";
import { describe, expect, test } from "vitest";
import { layerOf } from "../../../formats/onnx/module-names.js";
import { range } from "../../../ir/base/shape.js";
import { titleOf } from "../../../tools/cli/paths.js";
import { graphOf } from "../../../tools/profiler/graph.js";
import { layersOf } from "../../../tools/profiler/layers.js";
import { totalsOf } from "../../../tools/profiler/totals.js";
import { PROGRAMS, stack } from "./support.js";

const all = { shows: () => true };

/** A report's row. */
function row(layer, { name = layer, macs = 8 } = {}) {
  const breakdown = { total: 1, compute: 1, exchange: 0, sync: 0, hostIo: 0 };
  return { name, layer, kind: "linear", pass: "forward", source: "", macs, cycles: 1, breakdown };
}

describe("layers fold", () => {
  test.each([
    ["in a list", ["h.0.fc", "h.1.fc", "head"], ["h.[0-1]", "head"]],
    [
      "inside wrappers",
      ["/bert/encoder/layer.0/fc", "/bert/encoder/layer.1/fc"],
      ["/bert/encoder/layer.[0-1]"],
    ],
    ["between activations", ["0", "2", "4", "6", "8"], ["[0,2,…,8]"]],
    ["with gaps", ["b_1", "b_4", "b_5", "b_6"], ["b_[1,4-6]"]],
    ["from three on, where the number is part of a word", ["block0", "block1", "block2"], ["block[0-2]"]],
    ["and not two such", ["linear1", "linear2"], ["linear1", "linear2"]],
  ])("%s", (_, layers, folded) => {
    expect(totalsOf(layers.map((layer) => row(layer))).layers.map(({ name }) => name)).toEqual(folded);
  });

  test("only where their products are alike", () => {
    const ops = [row("stage.0", { macs: 4 }), row("stage.1"), row("stage.2")];
    expect(totalsOf(ops).layers.map(({ name }) => name)).toEqual(["stage.[1-2]", "stage.0"]);
  });

  test("when an exporter only numbers the ops", () => {
    const ops = range(4).map((i) => row(`h.${i >> 1}`, { name: `node_linear_${i}` }));
    expect(totalsOf(ops).ops.map((total) => total.ops)).toEqual([
      [0, 2],
      [1, 3],
    ]);
    const bare = range(3).map((i) => row("", { name: `MatMul_${i}` }));
    expect(totalsOf(bare).ops).toMatchObject([{ name: "MatMul_0 etc.", count: 3 }]);
  });
});

test("an ONNX node's layer is the module that PyTorch's exporters name", () => {
  const value =
    ": ResNet/layer1: Sequential/layer1.0: BasicBlock/layer1.0.relu: ReLU/relu_1: aten.relu.default";
  expect(layerOf({ metadataProps: [{ key: "namespace", value }] }, "node_relu_1")).toBe("layer1.0.relu");
  expect(layerOf({ metadataProps: [] }, "/layer1/layer1.0/relu/Relu")).toBe("/layer1/layer1.0/relu");
  expect(layerOf({ metadataProps: [] }, "Relu_3")).toBe("");
});

test("a layer has its ops of every pass", async () => {
  const { ops, totals } = profile(await PROGRAMS["training in loops"][0]());
  const [{ name, count, ops: own }] = totals.layers.filter((layer) => layer.count > 1);
  expect([name, count]).toEqual(["blocks.[0-3]", 4]);
  expect(new Set(own.map((op) => ops[op].pass))).toEqual(new Set(["forward", "backward", "update"]));
});

describe("the graph", () => {
  const edgesOf = ({ nodes, edges }) =>
    edges.map((ends) => ends.map((end) => nodes[end]?.label ?? end).join(" → "));

  test("has the model's layers in order, and opens into one copy's dataflow", async () => {
    const found = profile(await compile(stack(), { tiles: 1 }));
    const model = graphOf(found, layersOf(found.ops), all);
    expect(edgesOf(model).slice(0, 2)).toEqual(["x → blocks.[0-3]", "blocks.[0-3] → head"]);
    const inner = edgesOf(graphOf(found, model.nodes[1].layer, all));
    expect(inner).toContain("in → .up");
    expect(inner).not.toContain(".down → .up");
  });

  test("puts a relayout between its producer and its consumer", async () => {
    const graph = trace({ x: f32(64, 64) }, ({ x }) => {
      const made = named("a", () => x.mapTo({ tiles: [0] }).exp());
      const moved = named("move", () => made.mapTo({ tiles: [1] }));
      return { y: named("b", () => moved.sin()) };
    });
    const found = profile(await compile(graph, { tiles: 4 }));
    expect(edgesOf(graphOf(found, layersOf(found.ops), all)).slice(-3)).toEqual([
      "a → move",
      "move → b",
      "b → y",
    ]);
  });

  test("draws a long list of ops in parts", () => {
    const ops = range(500).map((i) => row("", { name: `op${i}` }));
    const source = { ops, dataflow: range(499).map((from) => ({ from, to: from + 1 })) };
    const whole = graphOf(source, layersOf(ops), all);
    expect(whole.edges).toHaveLength(whole.nodes.length - 1);
    expect(
      graphOf(source, layersOf(ops), { ...all, part: 1 }).nodes.map(({ total }) => total.ops[0]),
    ).toEqual(whole.nodes[1].total.ops);
  });
});

test("a report's title says which model.onnx it is", () => {
  const paths = ["/a/resnet50.onnx", "/a/bert/model.onnx", "/a/bert/onnx/model_fp16.onnx"];
  expect(paths.map(titleOf)).toEqual(["resnet50.onnx", "bert/model.onnx", "bert/onnx/model_fp16.onnx"]);
});
