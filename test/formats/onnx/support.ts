import { schema } from "../../../formats/onnx/proto.js";
import { readNpz } from "../../../index.js";
import { bytesIn } from "../../../ir/base/array.js";
import { fixture } from "../support.js";

/** Small models with ONNX Runtime's results, by name. */
export async function readCases(file) {
  const arrays = Object.entries(await readNpz(fixture(file)));
  const under = (prefix) =>
    Object.fromEntries(
      arrays.filter(([key]) => key.startsWith(prefix)).map(([key, x]) => [key.slice(prefix.length), x]),
    );
  return new Map(
    arrays
      .filter(([key]) => key.endsWith("/model"))
      .map(([key, { data }]) => {
        const name = key.split("/")[0];
        return [name, { model: data, inputs: under(`${name}/in/`), outputs: under(`${name}/out/`) }];
      }),
  );
}

export const CASES = await readCases("onnx/cases.npz");

/** ONNX Runtime works out positions in f32, which shows along thousands of elements. */
export const toleranceFor = (name) => (name === "resize a long axis" ? 1e-3 : 2e-5);

export function encode(model) {
  const type = schema.lookupType("Model");
  return type.encode(type.fromObject(model)).finish();
}

export const TYPES = { f32: 1, i64: 7, string: 8, bool: 9, f16: 10 };

/** A size is a number, a symbolic name, or undefined. */
export function input(name, sizes, elemType = TYPES.f32) {
  const dim = sizes.map((size) => (typeof size === "number" ? { dimValue: size } : { dimParam: size }));
  return { name, type: { tensorType: { elemType, shape: { dim } } } };
}

export function node(opType, inputs, outputs, attributes = {}, more = {}) {
  const field = (value) => (Array.isArray(value) ? "ints" : typeof value === "number" ? "i" : "g");
  const attribute = Object.entries(attributes).map(([name, value]) => ({ name, [field(value)]: value }));
  return { opType, input: inputs, output: outputs, attribute, ...more };
}

export const floats = (name, dims, values) => ({
  name,
  dims,
  dataType: TYPES.f32,
  rawData: bytesIn(Float32Array.from(values)),
});

export const integers = (name, values, dims = [values.length]) => ({
  name,
  dims,
  dataType: TYPES.i64,
  rawData: bytesIn(BigInt64Array.from(values, BigInt)),
});

export function external(name, dims, entries) {
  const externalData = Object.entries(entries).map(([key, value]) => ({ key, value: String(value) }));
  return { name, dims, dataType: TYPES.f32, dataLocation: 1, externalData };
}

export const graph = (inputs, nodes, initializer = [], outputs = ["y"]) => ({
  input: inputs,
  node: nodes,
  initializer,
  output: outputs.map((name) => ({ name })),
});

export const model = (main, { opset = 17, functions = [] } = {}) =>
  encode({ graph: main, opsetImport: [{ version: opset }], functions });
