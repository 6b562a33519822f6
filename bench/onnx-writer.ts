// Writes ONNX models with seeded random weights, so that the benchmark needs neither Python nor a download.
// Field numbers are those of https://github.com/onnx/onnx/blob/main/onnx/onnx.proto
import protobuf from "protobufjs/minimal.js";

type Field = readonly [
  id: number,
  value: number | string | Uint8Array | Message | { readonly float: number },
];
type Message = readonly Field[];

function encode(message: Message, writer = protobuf.Writer.create()): protobuf.Writer {
  for (const [id, value] of message) {
    if (typeof value === "number") writer.uint32(id << 3).int64(value);
    else if (typeof value === "string") writer.uint32((id << 3) | 2).string(value);
    else if (value instanceof Uint8Array) writer.uint32((id << 3) | 2).bytes(value);
    else if ("float" in value) writer.uint32((id << 3) | 5).float(value.float);
    else encode(value, writer.uint32((id << 3) | 2).fork()).ldelim();
  }
  return writer;
}

const each = (id: number, values: readonly Field[1][]): Field[] => values.map((value) => [id, value]);

export const [FLOAT, INT64] = [1, 7];

type Attribute = number | string | readonly number[];

/** Its value's field, and then its type. */
function attributeFields(value: Attribute): Message {
  const [id, type] = typeof value === "number" ? [3, 2] : typeof value === "string" ? [4, 3] : [8, 7];
  return [...each(id, [value].flat()), [20, type]];
}

function valueInfo(name: string, shape?: readonly number[], type = FLOAT): Message {
  const dims = shape?.map((size): Message => [[1, size]]);
  const tensorType: Message = [[1, type], ...each(2, dims ? [each(1, dims)] : [])];
  return [
    [1, name],
    [2, [[1, tensorType]]],
  ];
}

let state = 1;

/** Uniform, with the given standard deviation and mean. */
export function noise(shape: readonly number[], deviation = 1, mean = 0): Float32Array<ArrayBuffer> {
  const values = new Float32Array(shape.reduce((a, b) => a * b, 1));
  for (let i = 0; i < values.length; i++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    values[i] = (state / 2 ** 31) * Math.sqrt(3) * deviation + mean;
  }
  return values;
}

/** Values are known by their names. */
export class OnnxWriter {
  readonly inputs: Record<string, readonly number[]> = {};
  private readonly graph: Field[] = [[2, "graph"]];

  input(name: string, shape: readonly number[], type = FLOAT): string {
    this.inputs[name] = shape;
    this.graph.push([11, valueInfo(name, shape, type)]);
    return name;
  }

  output(name: string, value: string): void {
    this.graph.push(
      [
        1,
        [
          [1, value],
          [2, name],
          [4, "Identity"],
        ],
      ],
      [12, valueInfo(name)],
    );
  }

  weight(shape: readonly number[], deviation: number, mean = 0): string {
    return this.tensor(shape, FLOAT, noise(shape, deviation, mean).buffer);
  }

  scalar(value: number): string {
    return this.weight([], 0, value);
  }

  floats(values: readonly number[]): string {
    return this.tensor([values.length], FLOAT, Float32Array.from(values).buffer);
  }

  integers(values: readonly number[]): string {
    return this.tensor([values.length], INT64, BigInt64Array.from(values, BigInt).buffer);
  }

  op(type: string, inputs: readonly string[], attributes: Record<string, Attribute> = {}): string {
    const name = `${type}_${this.graph.length}`;
    const written = Object.entries(attributes).map(
      ([key, value]): Message => [[1, key], ...attributeFields(value)],
    );
    this.graph.push([1, [...each(1, inputs), [2, name], [3, name], [4, type], ...each(5, written)]]);
    return name;
  }

  finish(): Uint8Array {
    return encode([
      [1, 8],
      [7, this.graph],
      [8, [[2, 17]]],
    ]).finish();
  }

  private tensor(shape: readonly number[], type: number, data: ArrayBuffer): string {
    const name = `weight_${this.graph.length}`;
    this.graph.push([5, [...each(1, shape), [2, type], [8, name], [9, new Uint8Array(data)]]]);
    return name;
  }
}
