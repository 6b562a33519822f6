// Builds small ONNX models, and runs them in onnxruntime-web.
import * as ort from "onnxruntime-web";
import protobuf from "protobufjs/light.js";
import { schema } from "../../../formats/onnx/proto.js";
import { array } from "../../../index.js";
import { bytesIn } from "../../../ir/base/array.js";

// What the importer has no use for, but a runtime asks for.
const full = protobuf.Root.fromJSON(schema.toJSON());
full.lookupType("Model").add(new protobuf.Field("irVersion", 1, "int64"));
full.lookupType("Graph").add(new protobuf.Field("name", 2, "string"));
full.lookupType("Attribute").add(new protobuf.Field("type", 20, "int32"));

/** The number in TensorProto.DataType, the storage, the name in onnxruntime, and the type on the device. */
const TYPES = {
  f32: [1, Float32Array, "float32", "f32"],
  u8: [2, Uint8Array, "uint8", "u8"],
  i8: [3, Int8Array, "int8", "i8"],
  i32: [6, Int32Array, "int32", "i32"],
  i64: [7, BigInt64Array, "int64", "i32"],
  bool: [9, Uint8Array, "bool", "bool"],
};

export const dataTypeOf = (type) => TYPES[type][0];

/** An operand that is fed at run time. */
export const fed = (type, shape, values) => ({ type, shape, values, isFed: true });
/** An operand that the model stores. */
export const stored = (type, values, shape = [values.length]) => ({ type, shape, values });
/** Marks an attribute as a float, or as a list of them. */
export const float = (value) => ({ float: value });

const dataOf = ({ type, values }) => TYPES[type][1].from(values, type === "i64" ? BigInt : Number);

function attributeOf([name, value]) {
  const plain = value.float ?? value;
  const kind = value.float !== undefined ? 0 : typeof [plain].flat()[0] === "string" ? 2 : 1;
  const [field, type] = Array.isArray(plain)
    ? [["floats", "ints", "strings"][kind], 6 + kind]
    : ["fis"[kind], 1 + kind];
  return { name, type, [field]: typeof plain === "boolean" ? Number(plain) : plain };
}

/** `build` calls `op(type, operands, attributes, outputCount)`, and returns the names of the model's outputs. */
export function buildModel(build, opset = 21) {
  const graph = { name: "graph", node: [], input: [], initializer: [] };
  const names = new Map();
  const nameOf = (operand) => {
    if (typeof operand !== "object") return operand ?? "";
    if (names.has(operand)) return names.get(operand);
    const [name, dataType] = [`t${names.size}`, dataTypeOf(operand.type)];
    names.set(operand, name);
    const shape = { dim: operand.shape.map((dimValue) => ({ dimValue })) };
    if (operand.isFed) graph.input.push({ name, type: { tensorType: { elemType: dataType, shape } } });
    else graph.initializer.push({ name, dataType, dims: operand.shape, rawData: bytesIn(dataOf(operand)) });
    return name;
  };
  const op = (opType, operands, attributes = {}, count = undefined) => {
    const output = Array.from({ length: count ?? 1 }, (_, i) => `${opType}_${graph.node.length}_${i}`);
    const attribute = Object.entries(attributes)
      .filter(([, value]) => value !== undefined)
      .map(attributeOf);
    graph.node.push({ opType, input: operands.map(nameOf), output, attribute });
    return count === undefined ? output[0] : output;
  };
  const output = [build(op)].flat().map((name) => ({ name }));
  const type = full.lookupType("Model");
  const model = { irVersion: 10, opsetImport: [{ domain: "", version: opset }], graph: { ...graph, output } };
  const feeds = [...names].filter(([operand]) => operand.isFed).map(([operand, name]) => [name, operand]);
  return {
    bytes: type.encode(type.fromObject(model)).finish(),
    feeds,
    inputs: Object.fromEntries(
      feeds.map(([name, x]) => [name, array(x.values.map(Number), x.shape, TYPES[x.type][3])]),
    ),
  };
}

/** The outputs, as the device would hold them. */
export async function onnxRuntimeResults({ bytes, feeds }) {
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  const session = await ort.InferenceSession.create(bytes, {
    graphOptimizationLevel: "disabled",
    logSeverityLevel: 4,
  });
  try {
    const tensors = feeds.map(([name, x]) => [name, new ort.Tensor(TYPES[x.type][2], dataOf(x), x.shape)]);
    const results = Object.entries(await session.run(Object.fromEntries(tensors), { logSeverityLevel: 4 }));
    const dtypeOf = (type) => Object.values(TYPES).find(([, , name]) => name === type)[3];
    return Object.fromEntries(
      results.map(([name, { data, dims, type }]) => [name, array(data, dims, dtypeOf(type))]),
    );
  } finally {
    await session.release();
  }
}
